"""A user's own model in an ONNX file, of which nothing is known beforehand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import onnx_graph, trial
from vgpubench.kinds.inference.models.model import Model, ModelMetadata, cached_onnx_model, tolerance_of
from vgpubench.kinds.inference.models.model_inputs import ModelInput, has_mask, marking_tokens
from vgpubench.kinds.inference.models.onnx_wrapper import (
    OnnxWrapper,
    TrialSession,
    declared_shape,
    input_dtype,
    load_onnx,
    onnx_digest,
    required_inputs,
)
from vgpubench.kinds.inference.models.own_data import OwnSamples, Sample
from vgpubench.kinds.inference.models.shapes import Shape, feed_shape, is_plain_number, without_batch
from vgpubench.kinds.inference.runner.job import SEQUENCE, Tensor
from vgpubench.schema.base import Frozen, fingerprint

_FINDINGS_FILE = "findings.json"
_TRIAL_REVISION = 1
"""Raise this when a trial would find something else, or caches keep the old findings."""


class _Output(Frozen):
    """One output of the original graph."""

    name: str
    dtype: str
    shape: Shape
    """Of one sample. For an open output, a typical one."""
    is_open: bool


class _Findings(Frozen):
    """What trying a model on a few samples has shown."""

    outputs: tuple[_Output, ...]
    takes_batches: bool
    takes_padding: bool


class OnnxFile:
    """An ONNX file whose inputs and outputs are tensors of numbers. They need no batch dimension."""

    def __init__(self, path: Path, title: str) -> None:
        self._path = path
        self.title = title
        self.folder = path.parent
        model = load_onnx(path, external_data=False)
        inputs = []
        for value in required_inputs(model):
            rows = onnx_graph.table_rows(model.graph, value.name)
            inputs.append(ModelInput(value.name, input_dtype(value, path), declared_shape(value), rows))
        self.inputs = marking_tokens(inputs)
        self.positions = onnx_graph.positions(model.graph)
        self._stored_precision = onnx_graph.stored_precision(model)
        self._integer_operator = onnx_graph.integer_operator(model.graph)
        self._quantizes_dynamically = onnx_graph.quantizes_dynamically(model.graph)

    def model(self, samples: OwnSamples) -> Model:
        """The model to serve, with inputs that take these samples."""
        digest = onnx_digest(self._path)
        feed_shapes = [
            feed_shape(self.title, each.name, each.declared, samples.shapes[each.name]) for each in self.inputs
        ]

        def try_model(folder: Path) -> None:
            model = load_onnx(self._path, external_data=True)
            findings = _Trial(model, self._path, self.inputs, feed_shapes, samples, self._stored_precision).findings()
            (folder / _FINDINGS_FILE).write_text(findings.model_dump_json(), encoding="utf-8")

        trial_folder = cached("trials", fingerprint(digest, samples.key, feed_shapes, _TRIAL_REVISION), try_model)
        findings = _Findings.model_validate_json((trial_folder / _FINDINGS_FILE).read_bytes())

        def build() -> tuple[onnx.ModelProto, ModelMetadata]:
            wrapper = OnnxWrapper(self._path)
            self._add_inputs(wrapper, feed_shapes, findings.takes_batches)
            _add_outputs(wrapper, findings)
            metadata = ModelMetadata(
                signature=wrapper.finish(),
                weights_sha256=digest,
                input_names=tuple(each.name for each in self.inputs),
                batches=findings.takes_batches,
                takes_padding=findings.takes_padding,
                stored_precision=self._stored_precision,
                integer_operator=self._integer_operator,
                quantizes_dynamically=self._quantizes_dynamically,
            )
            return wrapper.model, metadata

        quantization = (self._stored_precision, self._integer_operator, self._quantizes_dynamically)
        return cached_onnx_model(f"file-{fingerprint(digest, feed_shapes, findings, quantization)}", build)

    def _add_inputs(self, wrapper: OnnxWrapper, feed_shapes: Sequence[Shape], takes_batches: bool) -> None:
        for position, (original, shape) in enumerate(zip(self.inputs, feed_shapes, strict=True)):
            tensor = Tensor(name=f"sample_input{position}", dtype=original.dtype, shape=without_batch(shape))
            if shape == (1, *tensor.shape):
                wrapper.add_input(tensor, original.name)
            elif takes_batches:
                wrapper.add_input(tensor, original.name, reshape_to=(-1, *shape[1:]))
            else:
                wrapper.add_input(tensor, original.name, reshape_to=shape)


def _add_outputs(wrapper: OnnxWrapper, findings: _Findings) -> None:
    for position, output in enumerate(findings.outputs):
        tensor = Tensor(name=f"sample_output{position}", dtype=output.dtype, shape=output.shape)
        if output.is_open:
            wrapper.add_open_output(tensor, output.name, has_batch=findings.takes_batches)
        else:
            wrapper.add_output(tensor, output.name)


class _Trial:
    """Runs the original graph on a few samples, alone and in a batch."""

    def __init__(
        self,
        model: onnx.ModelProto,
        path: Path,
        inputs: Sequence[ModelInput],
        feed_shapes: Sequence[Shape],
        samples: OwnSamples,
        stored_precision: str | None,
    ) -> None:
        self._graph = model.graph
        self._path = path
        self._inputs = inputs
        self._feed_shapes = feed_shapes
        self._varying = samples.varying
        self._samples = samples.for_trial()
        self._lengths = trial.lengths_of(self._samples, self._varying)
        self._tolerance = tolerance_of(stored_precision or "fp32", on_gpu=False)
        self._session = TrialSession(model, path)

    def findings(self) -> _Findings:
        singles = [self._run_alone(sample, length) for sample, length in zip(self._samples, self._lengths, strict=True)]
        shapes = self._output_shapes(singles)
        pair = self._run_pair(singles, shapes)

        takes_padding = self._takes_padding(singles[0], pair, shapes)

        outputs = []
        for position, (declared, shape) in enumerate(zip(self._graph.output, shapes, strict=True)):
            values = [single[position] for single in singles]
            sample_shape = trial.typical_shape(values) if shape is None else without_batch(shape)
            outputs.append(
                _Output(name=declared.name, dtype=values[0].dtype.name, shape=sample_shape, is_open=shape is None)
            )
        takes_batches = pair is not None and takes_padding
        return _Findings(outputs=tuple(outputs), takes_batches=takes_batches, takes_padding=takes_padding)

    def _takes_padding(self, alone: trial.Outputs, pair: trial.Outputs | None, shapes: Sequence[Shape | None]) -> bool:
        if not any(self._varying):
            return True
        if pair is None:
            return False
        has_only_open_outputs = all(shape is None for shape in shapes)
        if has_only_open_outputs or onnx_graph.quantizes_dynamically(self._graph):  # comparing would show nothing
            return has_mask(self._inputs)
        return trial.ignores_padding(alone, pair, shapes, self._tolerance)

    def _run_alone(self, sample: Sample, length: int) -> trial.Outputs:
        feed = {}
        for model_input, shape, values in zip(self._inputs, self._feed_shapes, sample, strict=True):
            feed[model_input.name] = values.reshape(shape)  # NumPy, too, reads SEQUENCE as the size that is left
        try:
            outputs = self._session.run(feed)
        except InputError as error:
            if length > self._lengths[0]:
                problem = f"{self._path} fails on a sequence of {length:,}, and runs on shorter ones."
                raise InputError(f"{problem} Cut them with `max_tokens`.\n{error}") from error
            raise
        for declared, output in zip(self._graph.output, outputs, strict=True):
            if not isinstance(output, np.ndarray) or not is_plain_number(output.dtype):
                raise InputError(
                    f"{self._path}: the output {declared.name!r} is not a tensor of numbers. "
                    "Export the model with tensors as its outputs, which for scikit-learn is `zipmap=False`."
                )
        return outputs

    def _output_shapes(self, singles: Sequence[trial.Outputs]) -> list[Shape | None]:
        """Each output's shape for one sample, or None if it is open."""
        again = self._run_alone(self._samples[0], self._lengths[0])
        shaped_by_values = onnx_graph.shaped_by_values(self._graph)
        shapes = []
        for position, declared in enumerate(self._graph.output):
            values = [single[position] for single in singles]
            shape = trial.output_shape(values, self._lengths)
            is_finite = np.isfinite(values[0]).all()
            is_random = is_finite and not trial.are_close(again[position], values[0], self._tolerance)
            # A few samples may all happen to give one shape, as when a detector finds as many boxes in each.
            may_vary = declared.name in shaped_by_values and not self._is_declared_fixed(declared)
            if shape is not None and (is_random or (may_vary and SEQUENCE not in shape)):
                shape = None
            shapes.append(shape)
        return shapes

    def _is_declared_fixed(self, output: onnx.ValueInfoProto) -> bool:
        """Whether the file gives the size of each dimension of an output, other than the batch."""
        dims = declared_shape(output)
        return output.type.tensor_type.HasField("shape") and None not in dims[self._starts_with_batch(output) :]

    def _starts_with_batch(self, output: onnx.ValueInfoProto) -> bool:
        """Whether the file gives an output's first dimension the name of an input's first."""
        first_dims = [value.type.tensor_type.shape.dim[:1] for value in self._graph.input]
        batch_names = {dims[0].dim_param for dims in first_dims if dims} - {""}
        return any(dim.dim_param in batch_names for dim in output.type.tensor_type.shape.dim[:1])

    def _run_pair(self, singles: Sequence[trial.Outputs], shapes: Sequence[Shape | None]) -> trial.Outputs | None:
        """The outputs for the shortest and the longest sample together. None if the model takes no batches."""
        feed = {}
        batch = trial.batch_of([self._samples[0], self._samples[-1]], self._varying)
        for model_input, whole, values in zip(self._inputs, self._feed_shapes, batch, strict=True):
            if model_input.declared[:1] != (None,) or whole[0] != 1:
                return None
            feed[model_input.name] = values.reshape(2, *whole[1:])
        try:
            pair = self._session.run(feed)
        except InputError:
            return None

        shaped_by_values = onnx_graph.shaped_by_values(self._graph)
        for position, (declared, shape) in enumerate(zip(self._graph.output, shapes, strict=True)):
            has_row_for_each = pair[position].shape[:1] == (2,)
            has_row_for_each &= all(single[position].shape[:1] == (1,) for single in singles)
            if shape is not None:
                has_row_for_each &= pair[position].shape[1:] == singles[-1][position].shape[1:]
            elif declared.name in shaped_by_values:
                has_row_for_each &= self._starts_with_batch(declared)
            if not has_row_for_each:
                return None
        return pair
