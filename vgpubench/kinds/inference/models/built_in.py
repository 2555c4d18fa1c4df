"""The built-in models in FP32, from the hub's weights or a folder of the user's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import hub
from vgpubench.kinds.inference.models.bert import bert_for_pytorch, build_bert
from vgpubench.kinds.inference.models.graph import Weights
from vgpubench.kinds.inference.models.model import Facts, Model, cached_model, cached_network, signature_of
from vgpubench.kinds.inference.models.resnet import build_resnet, resnet_for_pytorch
from vgpubench.kinds.inference.runner.pytorch.files import WEIGHTS_FILE
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint

_SOURCES = ("config.json", "model.safetensors")
_ARCHITECTURES = {"resnet50": "resnet", "bert": "bert", "distilbert": "distilbert"}


def built_in_model(name: str, weights: Path | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Model:
    source: object = hub.REPOSITORIES[name]
    if weights is not None:
        if missing := [file for file in _SOURCES if not (weights / file).is_file()]:
            raise InputError(f"The weights folder {weights} has no {' and no '.join(missing)}.")
        source = [file_digest(weights / file) for file in _SOURCES]

    def build() -> tuple[onnx.ModelProto, Facts]:
        config_path, weights_path = _files(name, weights, progress, proxy)
        with progress.task(f"Building {name} as ONNX"), _reading(name, weights_path.parent):
            config, tensors = _load(name, config_path, weights_path)
            model = build_resnet(config, tensors) if name == "resnet50" else build_bert(config, tensors)
            return model, Facts(
                signature=signature_of(model),
                weights_sha256=file_digest(weights_path),
                task="images" if name == "resnet50" else "questions",
                vocabulary=config.get("vocab_size"),
            )

    return cached_model(f"{name}-{fingerprint(source)}", build)


def built_in_network(
    name: str, weights: Path | None, as_onnx: Model, progress: Progress, proxy: Proxy = NO_PROXY
) -> Model:
    """The model that `built_in_model` gave as ONNX, for the `pytorch` provider."""

    def build(folder: Path) -> tuple[dict[str, Any], Facts]:
        config_path, weights_path = _files(name, weights, progress, proxy)
        with progress.task(f"Building {name} for PyTorch"), _reading(name, weights_path.parent):
            convert = resnet_for_pytorch if name == "resnet50" else bert_for_pytorch
            description, tensors = convert(*_load(name, config_path, weights_path))
            np.savez(folder / WEIGHTS_FILE, **tensors)  # type: ignore[arg-type]
        return description, as_onnx.facts

    return cached_network(as_onnx.folder.name, build)


def _files(name: str, weights: Path | None, progress: Progress, proxy: Proxy) -> list[Path]:
    if weights is not None:
        return [weights / file for file in _SOURCES]
    return [hub.fetch(name, file, progress, proxy) for file in _SOURCES]


def _load(name: str, config_path: Path, weights_path: Path) -> tuple[dict[str, Any], Weights]:
    config = json.loads(config_path.read_bytes())
    if config["model_type"] != _ARCHITECTURES[name]:
        raise ValueError(f"its model_type is {config['model_type']!r}, not {_ARCHITECTURES[name]!r}")
    return config, {key: value.astype(np.float32, copy=False) for key, value in load_file(weights_path).items()}


@contextmanager
def _reading(name: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{folder} does not hold {name}: {error} is missing.") from error
    except (ValueError, TypeError, SafetensorError) as error:
        raise InputError(f"{folder} does not hold {name}: {error}.") from error
