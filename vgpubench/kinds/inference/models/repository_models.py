"""A user's own model in a Triton repository, which is served by whichever backend it names.

Only the tenant has that backend, so the model is not tried here. It is known by its configuration, and by its
graph if that is in an ONNX file.
"""

import math
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig
from tritonclient.utils import triton_to_np_dtype

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import onnx_graph
from vgpubench.kinds.inference.models.model import Model, ModelMetadata, RepositoryMetadata, cached_model
from vgpubench.kinds.inference.models.model_inputs import TEXT, ModelInput, Role, has_mask, marking_tokens
from vgpubench.kinds.inference.models.own_data import OwnSamples
from vgpubench.kinds.inference.models.repository_files import ENSEMBLE, StoredModel, read_models
from vgpubench.kinds.inference.models.repository_onnx import checked_graph
from vgpubench.kinds.inference.models.shapes import DeclaredShape, Shape, feed_shape, format_shape, smallest_shape
from vgpubench.kinds.inference.runner.job import REPOSITORY_ARCHIVE, SEQUENCE, Signature, Tensor
from vgpubench.schema.base import fingerprint

_MIN_HIDDEN_SIZE = 32
"""An output of `[-1, n]` is taken to have a row for each token if n is at least this. A narrower one is left open."""


class RepositoryModel:
    """A model in a Triton repository, with the models that it calls."""

    def __init__(self, path: Path) -> None:
        self.stored = read_models(path)
        self._config = self.stored[0].config
        self.title = str(self.stored[0].config_file)
        self.folder = self.stored[0].folder
        required = [entry for entry in self._config.input if not entry.optional] or list(self._config.input)
        if not required or not self._config.output:
            raise InputError(
                f"{self.title} lists no `input` or no `output`, and leaves them to Triton. Add them: a running "
                f"server shows them at /v2/models/{self.folder.name}/config."
            )
        self._declared = [self._declared_shape(entry) for entry in required]
        graph = checked_graph(self.stored)
        self.inputs = marking_tokens([self._model_input(entry, graph) for entry in required])
        self.positions = None if graph is None else onnx_graph.positions(graph)

    def model(self, samples: OwnSamples) -> Model:
        """The repository's files in the cache, with a signature that takes these samples."""
        feed_shapes = []
        for each, declared in zip(self.inputs, self._declared, strict=True):
            if each.dtype == TEXT:
                feed_shapes.append(smallest_shape(declared))
            else:
                feed_shapes.append(feed_shape(self.title, each.name, declared, samples.shapes[each.name]))
        has_batch = self._has_batch(feed_shapes, samples)
        takes_text = any(each.dtype == TEXT for each in self.inputs)
        takes_padding = not takes_text and (not any(samples.varying) or has_mask(self.inputs))

        inputs = []
        for each, shape in zip(self.inputs, feed_shapes, strict=True):
            is_text = each.dtype == TEXT
            sample_shape = samples.shapes[each.name]
            is_batch_of_samples = has_batch and not is_text and shape == (1, *sample_shape)
            tensor = Tensor(
                name=each.name,
                dtype="uint8" if is_text else each.dtype,
                shape=sample_shape,
                whole_shape=None if is_batch_of_samples else shape,
                is_text=is_text,
            )
            inputs.append(tensor)

        files = {file.relative_to(self.folder.parent).as_posix(): file for each in self.stored for file in each.files()}
        repository = self._repository_metadata()
        content = {name: file_digest(file) for name, file in files.items()}
        is_batched = all(tensor.whole_shape is None for tensor in inputs)
        metadata = ModelMetadata(
            signature=self._signature(tuple(inputs), has_batch, samples),
            weights_sha256=fingerprint(content, repository.configs),
            batches=is_batched and takes_padding and self._config.max_batch_size != 1,
            largest_batch=self._config.max_batch_size or None,
            takes_padding=takes_padding,
            repository=repository,
        )

        def write_files(folder: Path) -> ModelMetadata:
            with tarfile.open(folder / REPOSITORY_ARCHIVE, "w", dereference=True) as archive:
                for name, file in files.items():
                    archive.add(file, name)
            return metadata

        return cached_model(f"repository-{fingerprint(metadata)}", write_files)

    def _declared_shape(self, entry: Any) -> DeclaredShape:
        """An input's or output's whole shape. Where Triton batches, its `dims` leave the batch out."""
        if not entry.dims:
            raise InputError(f"{self.title}: {entry.name!r} has no `dims`. Add them, with -1 for an open one.")
        dims = tuple(size if size > 0 else None for size in entry.dims)
        return (None, *dims) if self._config.max_batch_size > 0 else dims

    def _model_input(self, entry: Any, graph: onnx.GraphProto | None) -> ModelInput:
        declared = self._declared_shape(entry)
        dtype = _dtype_of(entry)
        if dtype is None or entry.is_shape_tensor:
            kind = "a shape tensor" if entry.is_shape_tensor else DataType.Name(entry.data_type)
            raise InputError(
                f"{self.title}: the input {entry.name!r} is {kind}, which cannot be generated or read. "
                "Put the model in an ensemble that takes floats, integers or a string."
            )
        if dtype == TEXT and math.prod(smallest_shape(declared)) > 1:
            problem = f"{self.title}: the input {entry.name!r} takes {format_shape(declared)} strings"
            raise InputError(f"{problem}, and a sample can have one. Give it `dims: [-1]`.")
        is_lone_open_dimension = declared == (None,)  # it is no batch, as the model says that it takes none
        table_rows = None if graph is None else onnx_graph.table_rows(graph, entry.name)
        return ModelInput(entry.name, dtype, (1, None) if is_lone_open_dimension else declared, table_rows)

    def _has_batch(self, feed_shapes: list[Shape], samples: OwnSamples) -> bool:
        """Whether Triton batches the model, or else every tensor has an open first dimension before a sample's own."""
        if self._config.max_batch_size > 0:
            return True
        for each, declared, shape in zip(self.inputs, self._declared, feed_shapes, strict=True):
            if declared[0] is not None or shape != (1, *samples.shapes[each.name]):
                return False
        return all(self._declared_shape(entry)[0] is None for entry in self._config.output)

    def _signature(self, inputs: tuple[Tensor, ...], has_batch: bool, samples: OwnSamples) -> Signature:
        outputs = []
        open_outputs = []
        for entry in self._config.output:
            declared = self._declared_shape(entry)
            dims = declared[1:] if has_batch else declared
            dtype = _dtype_of(entry)
            shape = self._output_shape(dims, samples) if has_batch or None not in dims else None
            if dtype is None or dtype == TEXT:
                open_outputs.append(Tensor(name=entry.name, dtype="uint8", shape=(1,)))
            elif shape is None:
                open_outputs.append(Tensor(name=entry.name, dtype=dtype, shape=(math.prod(smallest_shape(dims)),)))
            else:
                whole_shape = None if has_batch else shape
                outputs.append(Tensor(name=entry.name, dtype=dtype, shape=shape, whole_shape=whole_shape))
        return Signature(inputs=inputs, outputs=tuple(outputs), open_outputs=tuple(open_outputs))

    def _output_shape(self, dims: DeclaredShape, samples: OwnSamples) -> Shape | None:
        """One sample's shape, or None if it is open. A text model's hidden states have a row for each token."""
        if not dims or None in dims[1:]:
            return None
        if dims[0] is not None:
            return smallest_shape(dims)
        per_token = smallest_shape(dims[1:])
        token_shapes = {samples.shapes[each.name] for each in self.inputs if each.role is Role.TOKEN_IDS}
        if len(token_shapes) != 1 or math.prod(per_token) < _MIN_HIDDEN_SIZE:
            return None
        (token_shape,) = token_shapes
        return (SEQUENCE if SEQUENCE in token_shape else token_shape[-1], *per_token)

    def _repository_metadata(self) -> RepositoryMetadata:
        instances = None
        if len(self.stored) > 1:
            instances = max(sum(group.count or 1 for group in each.config.instance_group) or 1 for each in self.stored)
        return RepositoryMetadata(
            name=self.folder.name,
            configs={each.name: _config_text(each) for each in self.stored},
            instances=instances,
            merges_requests=any(each.config.HasField("dynamic_batching") for each in self.stored),
        )


def _dtype_of(entry: Any) -> str | None:
    """None for a type that NumPy lacks."""
    if entry.data_type == DataType.TYPE_STRING:
        return TEXT
    if entry.data_type in (DataType.TYPE_INVALID, DataType.TYPE_BF16):
        return None
    return str(np.dtype(triton_to_np_dtype(DataType.Name(entry.data_type).removeprefix("TYPE_"))).name)


def _config_text(model: StoredModel) -> str:
    """Its configuration in one spelling, with its backend named."""
    config = ModelConfig()
    config.CopyFrom(model.config)
    if model.backend != ENSEMBLE:
        config.backend = model.backend
    text: str = text_format.MessageToString(config, as_utf8=False, use_short_repeated_primitives=True)
    return text
