"""A model's folder in the user's cache, and the metadata that is stored with it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnx

from vgpubench.cache import cached
from vgpubench.kinds.inference.models.onnx_graph import all_tensors
from vgpubench.kinds.inference.runner.job import EXACT_TOLERANCE, MODEL_FILE, SEQUENCE, Signature, Tensor
from vgpubench.kinds.inference.runner.pytorch.files import NETWORK_FILE
from vgpubench.schema.base import Frozen

Task = Literal["images", "questions", "other"]
"""Image classification, question answering, or whatever the user's own model does."""
NetworkConfig = dict[str, Any]
"""Tells the `pytorch` provider which of its networks to construct, and with which sizes."""

GRAPH_REVISION = 2
"""Raise this when a builder's output changes, or caches keep serving the old graph."""

_MAX_INLINE_WEIGHT_BYTES = 1800 * 2**20
"""A larger model keeps its weights in a second file, because a protobuf message cannot exceed 2 GB."""
_WEIGHTS_FILE = "model.weights"
_METADATA_FILE = "model.json"
_TOLERANCES = {"fp32": 3e-2, "fp16": 5e-2}
"""GPUs multiply FP32 matrices in TF32, and every provider rounds the smaller types in its own way."""
_QUANTIZED_TOLERANCE = 0.25


class RepositoryMetadata(Frozen):
    """What is known of a model in the user's Triton repository."""

    name: str
    configs: dict[str, str]
    """By name, the `config.pbtxt` of this model and of those that it calls."""
    instances: int | None = None
    """For several models, whose instances are not tuned: the most that one of them has."""
    merges_requests: bool = False
    """Whether one of them has a dynamic batcher."""


class ModelMetadata(Frozen):
    """A model's inputs, outputs and limits. The fields' names are part of cached files and of cache keys."""

    signature: Signature
    weights_sha256: str
    task: Task = "other"
    vocabulary: int | None = None
    """For question answering: how many token ids the model knows."""
    input_names: tuple[str, ...] = ()
    """The inputs' names in the user's own file."""
    batches: bool = True
    """False if the model takes one sample at a time."""
    largest_batch: int | None = None
    """The limit that a `torch.export` program, or a Triton configuration, sets on its batch size."""
    takes_padding: bool = True
    """False if padding a sequence would change its outputs."""
    stored_precision: str | None = None
    """Set if the user's file is not in FP32. Such a model is served as it is."""
    integer_operator: str | None = None
    """Set if the user's file was quantized for CPUs: one of the operators that show it."""
    quantizes_dynamically: bool = False
    """If so, a sample's outputs depend on the rest of its batch, and can be checked only when it is sent alone."""
    repository: RepositoryMetadata | None = None


@dataclass(frozen=True)
class Model:
    """A model in the cache. The folder's name is its cache key, so equal names mean equal models."""

    folder: Path
    metadata: ModelMetadata

    @property
    def path(self) -> Path:
        """Its ONNX file. A model for the `pytorch` provider has none."""
        return self.folder / MODEL_FILE


def cached_onnx_model(key: str, build: Callable[[], tuple[onnx.ModelProto, ModelMetadata]]) -> Model:
    """The ONNX model with this key. `build` is called only if the cache lacks it."""

    def write_files(folder: Path) -> ModelMetadata:
        model, metadata = build()
        save_onnx(model, folder / MODEL_FILE)
        return metadata

    return cached_model(key, write_files)


def cached_pytorch_model(key: str, build: Callable[[Path], tuple[NetworkConfig, ModelMetadata]]) -> Model:
    """The `pytorch` provider's model with this key. If the cache lacks it, `build` writes its weights to a folder."""

    def write_files(folder: Path) -> ModelMetadata:
        network_config, metadata = build(folder)
        (folder / NETWORK_FILE).write_text(json.dumps(network_config), encoding="utf-8")
        return metadata

    return cached_model(f"pytorch-{key}", write_files)


def cached_model(key: str, write_files: Callable[[Path], ModelMetadata]) -> Model:
    """The model with this key. If the cache lacks it, `write_files` puts it into a folder."""

    def build(folder: Path) -> None:
        metadata = write_files(folder)
        (folder / _METADATA_FILE).write_text(metadata.model_dump_json(exclude_none=True), encoding="utf-8")

    folder = cached("models", f"{key}-{GRAPH_REVISION}", build)
    metadata = ModelMetadata.model_validate_json((folder / _METADATA_FILE).read_bytes())
    return Model(folder, metadata)


def tolerance_of(precision: str, on_gpu: bool) -> float:
    """The relative error that an output in this precision may have against its reference."""
    if precision == "fp32" and not on_gpu:
        return EXACT_TOLERANCE
    return _TOLERANCES.get(precision, _QUANTIZED_TOLERANCE)


def needs_external_data(model: onnx.ModelProto) -> bool:
    """Whether the model's weights are too large to be stored inside its ONNX file."""
    weight_bytes = sum(len(tensor.raw_data) for tensor in all_tensors(model))
    return weight_bytes > _MAX_INLINE_WEIGHT_BYTES


def save_onnx(model: onnx.ModelProto, path: Path) -> None:
    """Write an ONNX file. A large model's weights move out of `model`, into a second file beside it."""
    onnx.save(
        model, path, save_as_external_data=needs_external_data(model), location=_WEIGHTS_FILE, convert_attribute=True
    )


def signature_of(model: onnx.ModelProto) -> Signature:
    """The inputs and outputs of a built-in model, in which only the batch and the sequence length are dynamic."""
    inputs = tuple(_tensor_of(value) for value in model.graph.input)
    outputs = tuple(_tensor_of(value) for value in model.graph.output)
    return Signature(inputs=inputs, outputs=outputs)


def _tensor_of(value: onnx.ValueInfoProto) -> Tensor:
    tensor_type = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type)
    sample_dims = tensor_type.shape.dim[1:]
    return Tensor(name=value.name, dtype=dtype.name, shape=tuple(dim.dim_value or SEQUENCE for dim in sample_dims))
