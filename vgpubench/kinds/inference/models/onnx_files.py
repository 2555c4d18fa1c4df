"""A user's own model in an ONNX file, of which nothing is known beforehand."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import Model, ModelMetadata, cached_onnx_model
from vgpubench.kinds.inference.models.onnx_wrapper import (
    OnnxWrapper,
    TrialSession,
    declared_shape,
    has_dynamic_batch,
    load_onnx,
    onnx_digest,
    required_inputs,
)
from vgpubench.kinds.inference.models.shapes import (
    SampleShapes,
    Shape,
    fits,
    is_plain_number,
    refuse_unknown_inputs,
    shape_mismatch,
    shape_needed,
    smallest_shape,
)
from vgpubench.kinds.inference.models.synthetic import random_input
from vgpubench.kinds.inference.runner.job import Tensor
from vgpubench.schema.base import fingerprint

_FeedShapes = dict[str, Shape]
"""By input name, the whole shape of the array that the original graph is fed, with any batch dimension."""


class OnnxFile:
    """An ONNX file whose inputs and outputs are tensors of numbers. They need no batch dimension."""

    def __init__(self, model_name: str, path: Path) -> None:
        self._model_name = model_name
        self._path = path
        self.input_names = [value.name for value in required_inputs(load_onnx(path, external_data=False))]

    def model(self, shapes: SampleShapes) -> Model:
        """The model to serve. `shapes` must cover each input whose samples have a dynamic dimension."""
        digest = onnx_digest(self._path)

        def build() -> tuple[onnx.ModelProto, ModelMetadata]:
            wrapper = OnnxWrapper(self._path)
            refuse_unknown_inputs(self._path, shapes, self.input_names)
            takes_batches = _add_inputs_and_outputs(wrapper, shapes)
            metadata = ModelMetadata(
                signature=wrapper.finish(),
                weights_sha256=digest,
                input_names=tuple(self.input_names),
                batches=takes_batches,
            )
            return wrapper.model, metadata

        return cached_onnx_model(f"file-{fingerprint(self._model_name, digest, shapes)}", build)


def _add_inputs_and_outputs(wrapper: OnnxWrapper, shapes: SampleShapes) -> bool:
    """Try the model, and wrap each of its inputs and outputs. Returns whether it takes batches."""
    feed_shapes = {}
    for value in wrapper.original_inputs:
        feed_shapes[value.name] = _feed_shape(wrapper.path, value, shapes.get(value.name))

    session = TrialSession(wrapper.model, wrapper.path)
    outputs = _trial_outputs(wrapper, session, feed_shapes)
    takes_batches = _takes_batches(wrapper, session, feed_shapes, outputs)

    for position, value in enumerate(wrapper.original_inputs):
        feed_shape = feed_shapes[value.name]
        tensor = Tensor(name=f"sample_input{position}", dtype=wrapper.dtype_of(value), shape=_sample_shape(feed_shape))
        if feed_shape == (1, *tensor.shape):
            wrapper.add_input(tensor, value.name)
        elif takes_batches:
            wrapper.add_input(tensor, value.name, reshape_to=(-1, *feed_shape[1:]))
        else:
            wrapper.add_input(tensor, value.name, reshape_to=feed_shape)

    for position, (name, output) in enumerate(outputs):
        tensor = Tensor(name=f"sample_output{position}", dtype=output.dtype.name, shape=_sample_shape(output.shape))
        wrapper.add_output(tensor, name)
    return takes_batches


def _feed_shape(path: Path, value: onnx.ValueInfoProto, sample_shape: Shape | None) -> Shape:
    """The shape in which an original input takes one sample. `sample_shape` is the workload's or the data's."""
    declared = declared_shape(value)
    if sample_shape is None:
        if None in declared[1:]:
            raise shape_needed(path, value.name, declared)
        return smallest_shape(declared)

    batch_of_one = (1, *sample_shape)
    if fits(batch_of_one, declared):
        return batch_of_one
    if fits(sample_shape, declared):
        return sample_shape
    if sample_shape == (1,) and declared == ():  # a scalar
        return ()
    raise shape_mismatch(path, value.name, declared, sample_shape)


def _sample_shape(feed_shape: Shape) -> Shape:
    """The shape without a leading batch of one. Triton needs a dimension besides the batch, so a scalar gets one."""
    has_batch = feed_shape[:1] == (1,)
    shape = feed_shape[1:] if has_batch else feed_shape
    return shape or (1,)


def _trial_outputs(
    wrapper: OnnxWrapper, session: TrialSession, feed_shapes: _FeedShapes
) -> list[tuple[str, NDArray[Any]]]:
    """The name of each original output, with its value for one random sample."""
    names = [value.name for value in wrapper.model.graph.output]
    outputs = list(zip(names, session.run(_random_feed(wrapper, feed_shapes)), strict=True))
    for name, output in outputs:
        if not isinstance(output, np.ndarray) or not is_plain_number(output.dtype) or output.size == 0:
            raise InputError(f"{wrapper.path}: the output {name!r} is not a tensor of numbers with a fixed shape.")
    return outputs


def _takes_batches(
    wrapper: OnnxWrapper,
    session: TrialSession,
    feed_shapes: _FeedShapes,
    outputs_for_one: list[tuple[str, NDArray[Any]]],
) -> bool:
    """Whether every input declares a batch dimension, and two samples then give two rows of every output."""
    for value in wrapper.original_inputs:
        if not has_dynamic_batch(value) or feed_shapes[value.name][0] != 1:
            return False

    shapes_for_two = {name: (2, *shape[1:]) for name, shape in feed_shapes.items()}
    try:
        outputs_for_two = session.run(_random_feed(wrapper, shapes_for_two))
    except InputError:
        return False

    for (_, single), double in zip(outputs_for_one, outputs_for_two, strict=True):
        if single.shape[:1] != (1,) or double.shape != (2, *single.shape[1:]):
            return False
    return True


def _random_feed(wrapper: OnnxWrapper, feed_shapes: _FeedShapes) -> dict[str, NDArray[Any]]:
    feed = {}
    for value in wrapper.original_inputs:
        feed[value.name] = random_input(value.name, wrapper.dtype_of(value), feed_shapes[value.name])
    return feed
