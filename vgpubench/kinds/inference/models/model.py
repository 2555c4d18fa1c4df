"""A cached model with a known signature."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnx

from vgpubench.cache import cached
from vgpubench.kinds.inference.runner.job import MODEL_FILE, SEQUENCE, Signature, Tensor
from vgpubench.kinds.inference.runner.pytorch.files import NETWORK_FILE
from vgpubench.schema.base import Frozen

Task = Literal["images", "questions", "other"]

GRAPH_REVISION = 2
"""Raise this when a builder's output changes, or caches keep serving the old graph."""
PROTOBUF_BYTES = 1800 << 20
"""A larger model keeps its weights in a second file, as protobuf ends at 2 GB."""

_FACTS_FILE = "model.json"


class Facts(Frozen):
    signature: Signature
    weights_sha256: str
    task: Task = "other"
    vocabulary: int | None = None
    input_names: tuple[str, ...] = ()
    """The inputs' names in the user's own file."""
    batches: bool = True
    """False if the model takes one sample at a time."""
    largest_batch: int | None = None
    """The limit that an exported program sets on its batches."""


@dataclass(frozen=True)
class Model:
    folder: Path
    facts: Facts

    @property
    def path(self) -> Path:
        """Its ONNX file. A model for the `pytorch` provider has none."""
        return self.folder / MODEL_FILE


def cached_model(key: str, build: Callable[[], tuple[onnx.ModelProto, Facts]]) -> Model:
    """An ONNX model."""

    def write(folder: Path) -> Facts:
        model, facts = build()
        save(model, folder / MODEL_FILE)
        return facts

    return _cached(key, write)


def cached_network(key: str, build: Callable[[Path], tuple[dict[str, Any], Facts]]) -> Model:
    """A model for the `pytorch` provider. `build` writes the weights, and returns the network's description."""

    def write(folder: Path) -> Facts:
        description, facts = build(folder)
        (folder / NETWORK_FILE).write_text(json.dumps(description), encoding="utf-8")
        return facts

    return _cached(f"pytorch-{key}", write)


def _cached(key: str, write: Callable[[Path], Facts]) -> Model:
    def write_with_facts(folder: Path) -> None:
        (folder / _FACTS_FILE).write_text(write(folder).model_dump_json(exclude_none=True), encoding="utf-8")

    folder = cached("models", f"{key}-{GRAPH_REVISION}", write_with_facts)
    return Model(folder, Facts.model_validate_json((folder / _FACTS_FILE).read_bytes()))


def is_large(model: onnx.ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in model.graph.initializer) > PROTOBUF_BYTES


def save(model: onnx.ModelProto, path: Path) -> None:
    onnx.save(model, path, save_as_external_data=is_large(model), location="weights.bin")


def signature_of(model: onnx.ModelProto) -> Signature:
    def tensor(value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        return Tensor(
            name=value.name,
            dtype=onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name,
            shape=tuple(size.dim_value or SEQUENCE for size in kind.shape.dim[1:]),
        )

    return Signature(inputs=tuple(map(tensor, model.graph.input)), outputs=tuple(map(tensor, model.graph.output)))
