"""The built-in models in FP32, from the hub's checkpoint or from the folder that a workload names as `weights`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import hub
from vgpubench.kinds.inference.models.bert import bert_for_onnx, bert_for_pytorch
from vgpubench.kinds.inference.models.graph import Weights
from vgpubench.kinds.inference.models.model import (
    Model,
    ModelMetadata,
    NetworkConfig,
    Task,
    cached_onnx_model,
    cached_pytorch_model,
    signature_of,
)
from vgpubench.kinds.inference.models.resnet import resnet_for_onnx, resnet_for_pytorch
from vgpubench.kinds.inference.runner.pytorch.files import WEIGHTS_FILE
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint

_CHECKPOINT_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Architecture:
    """What a built-in model does, and how it is built from a checkpoint's `config.json` and weights."""

    model_type: str
    """As `config.json` states it."""
    task: Task
    for_onnx: Callable[[dict[str, Any], Weights], onnx.ModelProto]
    for_pytorch: Callable[[dict[str, Any], Weights], tuple[NetworkConfig, Weights]]


ARCHITECTURES = {
    "resnet50": Architecture("resnet", "images", resnet_for_onnx, resnet_for_pytorch),
    "bert": Architecture("bert", "questions", bert_for_onnx, bert_for_pytorch),
    "distilbert": Architecture("distilbert", "questions", bert_for_onnx, bert_for_pytorch),
}


def built_in_model(name: str, weights_folder: Path | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Model:
    """A built-in model as ONNX. Without a `weights_folder`, its checkpoint is downloaded on first use."""
    architecture = ARCHITECTURES[name]

    def build() -> tuple[onnx.ModelProto, ModelMetadata]:
        config_file, weights_file = _checkpoint_files(name, weights_folder, progress, proxy)
        with progress.task(f"Building {name} as ONNX"), _explaining_bad_checkpoint(name, weights_file.parent):
            config = _read_config(config_file, architecture)
            model = architecture.for_onnx(config, _read_weights(weights_file))
            metadata = ModelMetadata(
                signature=signature_of(model),
                weights_sha256=file_digest(weights_file),
                task=architecture.task,
                vocabulary=config.get("vocab_size"),
            )
        return model, metadata

    return cached_onnx_model(f"{name}-{_checkpoint_key(name, weights_folder)}", build)


def built_in_pytorch_model(
    name: str, weights_folder: Path | None, as_onnx: Model, progress: Progress, proxy: Proxy = NO_PROXY
) -> Model:
    """A built-in model for the `pytorch` provider. `as_onnx` is what `built_in_model` gave for the same weights."""
    architecture = ARCHITECTURES[name]

    def build(folder: Path) -> tuple[NetworkConfig, ModelMetadata]:
        config_file, weights_file = _checkpoint_files(name, weights_folder, progress, proxy)
        with progress.task(f"Building {name} for PyTorch"), _explaining_bad_checkpoint(name, weights_file.parent):
            config = _read_config(config_file, architecture)
            network_config, weights = architecture.for_pytorch(config, _read_weights(weights_file))
            np.savez(folder / WEIGHTS_FILE, **weights)  # type: ignore[arg-type]
        return network_config, as_onnx.metadata

    return cached_pytorch_model(as_onnx.folder.name, build)


def _checkpoint_key(name: str, weights_folder: Path | None) -> str:
    """Identifies the checkpoint without downloading it."""
    if weights_folder is None:
        return fingerprint(hub.REPOSITORIES[name])
    missing = [file for file in _CHECKPOINT_FILES if not (weights_folder / file).is_file()]
    if missing:
        raise InputError(f"The weights folder {weights_folder} has no {' and no '.join(missing)}.")
    return fingerprint([file_digest(weights_folder / file) for file in _CHECKPOINT_FILES])


def _checkpoint_files(name: str, weights_folder: Path | None, progress: Progress, proxy: Proxy) -> list[Path]:
    if weights_folder is None:
        return [hub.fetch(name, file, progress, proxy) for file in _CHECKPOINT_FILES]
    return [weights_folder / file for file in _CHECKPOINT_FILES]


def _read_config(file: Path, architecture: Architecture) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(file.read_bytes())
    if config["model_type"] != architecture.model_type:
        raise ValueError(f"its model_type is {config['model_type']!r}, not {architecture.model_type!r}")
    return config


def _read_weights(file: Path) -> Weights:
    return {name: values.astype(np.float32, copy=False) for name, values in load_file(file).items()}


@contextmanager
def _explaining_bad_checkpoint(name: str, folder: Path) -> Iterator[None]:
    """Turn the errors that a checkpoint of another model causes into a message that names its folder."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{folder} does not hold {name}: {error} is missing.") from error
    except (ValueError, TypeError, SafetensorError) as error:
        raise InputError(f"{folder} does not hold {name}: {error}.") from error
