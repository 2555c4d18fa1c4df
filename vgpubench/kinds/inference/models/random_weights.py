"""Seeded random weights for the built-in architectures, in the layout of the hub's. They need no download."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from vgpubench.kinds.inference.models.bert import FAMILIES

Shapes = dict[str, tuple[int, ...]]

_POSITIONS = 512
_NORMALISATION_PARTS = ("weight", "bias", "running_mean", "running_var")


def write_resnet(folder: Path, depths: Sequence[int] = (3, 4, 6, 3), width: int = 64, classes: int = 1000) -> Path:
    """The defaults give ResNet50. `width` is the number of channels after the first convolution."""
    kernels = {"resnet.embedder.embedder": (width, 3, 7, 7)}
    channels = width
    for stage, depth in enumerate(depths):
        narrow = width << stage
        wide = 4 * narrow
        for layer in range(depth):
            block = f"resnet.encoder.stages.{stage}.layers.{layer}"
            kernels[f"{block}.layer.0"] = (narrow, channels, 1, 1)
            kernels[f"{block}.layer.1"] = (narrow, narrow, 3, 3)
            kernels[f"{block}.layer.2"] = (wide, narrow, 1, 1)
            if layer == 0:
                kernels[f"{block}.shortcut"] = (wide, channels, 1, 1)
            channels = wide

    shapes: Shapes = {"classifier.1.weight": (classes, channels), "classifier.1.bias": (classes,)}
    for name, shape in kernels.items():
        shapes[f"{name}.convolution.weight"] = shape
        for part in _NORMALISATION_PARTS:
            shapes[f"{name}.normalization.{part}"] = shape[:1]
    return _write(folder, {"model_type": "resnet", "depths": list(depths)}, shapes)


def write_bert(
    folder: Path, family: str = "bert", layers: int = 24, width: int = 1024, heads: int = 16, vocabulary: int = 30_522
) -> Path:
    """The defaults give BERT-Large. `family` is `bert` or `distilbert`."""
    names = FAMILIES[family]
    embeddings = f"{family}.embeddings"
    shapes: Shapes = {
        f"{embeddings}.word_embeddings.weight": (vocabulary, width),
        f"{embeddings}.position_embeddings.weight": (_POSITIONS, width),
    }
    if family == "bert":
        shapes[f"{embeddings}.token_type_embeddings.weight"] = (2, width)

    products: Shapes = {"qa_outputs": (2, width)}
    norms: Shapes = {f"{embeddings}.LayerNorm": (width,)}
    for number in range(layers):
        layer = f"{names.layer}.{number}"
        for projection in (*names.projections, names.attention_out):
            products[f"{layer}.{projection}"] = (width, width)
        products[f"{layer}.{names.expand}"] = (4 * width, width)
        products[f"{layer}.{names.contract}"] = (width, 4 * width)
        norms[f"{layer}.{names.attention_norm}"] = (width,)
        norms[f"{layer}.{names.output_norm}"] = (width,)
    for name, shape in (products | norms).items():
        shapes[f"{name}.weight"] = shape
        shapes[f"{name}.bias"] = shape[:1]
    config = {"model_type": family, names.depth: layers, names.heads: heads, "vocab_size": vocabulary}
    return _write(folder, config, shapes)


def _write(folder: Path, config: dict[str, Any], shapes: Shapes) -> Path:
    """Each layer keeps the size of its input, so that even a deep network's values stay within FP16."""
    random = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes.items():
        if name.endswith(("running_var", "orm.weight", "normalization.weight")):
            values = np.ones(shape)
        elif len(shape) > 1:
            values = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        else:
            values = random.normal(0, 0.1, shape)
        weights[name] = values.astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder
