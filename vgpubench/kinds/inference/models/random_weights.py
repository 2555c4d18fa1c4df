"""Checkpoints with seeded random weights for the built-in architectures, in the hub's layout. They need no download."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from vgpubench.kinds.inference.models.bert import CHECKPOINT_LAYOUTS

_Shapes = dict[str, tuple[int, ...]]

_MAX_POSITIONS = 512
_BATCH_NORM_PARAMETERS = ("weight", "bias", "running_mean", "running_var")
_SET_TO_ONE = ("running_var", "normalization.weight", "LayerNorm.weight", "layer_norm.weight")
"""The endings of the names of the normalisation layers' scales and variances."""


def write_resnet(folder: Path, depths: Sequence[int] = (3, 4, 6, 3), width: int = 64, classes: int = 1000) -> Path:
    """Write a ResNet checkpoint, by default ResNet50. `width` is the number of channels after the first convolution."""
    kernels: _Shapes = {"resnet.embedder.embedder": (width, 3, 7, 7)}
    in_channels = width
    for stage, depth in enumerate(depths):
        bottleneck_channels = width * 2**stage
        out_channels = 4 * bottleneck_channels
        for layer in range(depth):
            block = f"resnet.encoder.stages.{stage}.layers.{layer}"
            kernels[f"{block}.layer.0"] = (bottleneck_channels, in_channels, 1, 1)
            kernels[f"{block}.layer.1"] = (bottleneck_channels, bottleneck_channels, 3, 3)
            kernels[f"{block}.layer.2"] = (out_channels, bottleneck_channels, 1, 1)
            if layer == 0:
                kernels[f"{block}.shortcut"] = (out_channels, in_channels, 1, 1)
            in_channels = out_channels

    shapes: _Shapes = {"classifier.1.weight": (classes, in_channels), "classifier.1.bias": (classes,)}
    for module, kernel_shape in kernels.items():
        shapes[f"{module}.convolution.weight"] = kernel_shape
        for parameter in _BATCH_NORM_PARAMETERS:
            shapes[f"{module}.normalization.{parameter}"] = kernel_shape[:1]
    return _write_checkpoint(folder, {"model_type": "resnet", "depths": list(depths)}, shapes)


def write_bert(
    folder: Path, family: str = "bert", layers: int = 24, width: int = 1024, heads: int = 16, vocabulary: int = 30_522
) -> Path:
    """Write a checkpoint of the family `bert` or `distilbert`, by default BERT-Large."""
    layout = CHECKPOINT_LAYOUTS[family]
    shapes: _Shapes = {
        f"{layout.embeddings}.word_embeddings.weight": (vocabulary, width),
        f"{layout.embeddings}.position_embeddings.weight": (_MAX_POSITIONS, width),
    }
    if layout.has_token_types:
        shapes[f"{layout.embeddings}.token_type_embeddings.weight"] = (2, width)

    linear_layers: _Shapes = {"qa_outputs": (2, width)}
    layer_norms: _Shapes = {f"{layout.embeddings}.LayerNorm": (width,)}
    for number in range(layers):
        layer = f"{layout.layer_prefix}.{number}"
        for projection in (*layout.query_key_value, layout.attention_out):
            linear_layers[f"{layer}.{projection}"] = (width, width)
        linear_layers[f"{layer}.{layout.feed_forward_in}"] = (4 * width, width)
        linear_layers[f"{layer}.{layout.feed_forward_out}"] = (width, 4 * width)
        layer_norms[f"{layer}.{layout.attention_norm}"] = (width,)
        layer_norms[f"{layer}.{layout.output_norm}"] = (width,)
    for module, weight_shape in (linear_layers | layer_norms).items():
        shapes[f"{module}.weight"] = weight_shape
        shapes[f"{module}.bias"] = weight_shape[:1]

    config = {"model_type": family, layout.layers_key: layers, layout.heads_key: heads, "vocab_size": vocabulary}
    return _write_checkpoint(folder, config, shapes)


def _write_checkpoint(folder: Path, config: dict[str, Any], shapes: _Shapes) -> Path:
    random = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes.items():
        if name.endswith(_SET_TO_ONE):
            values = np.ones(shape)
        elif len(shape) > 1:
            # Each layer keeps the variance of its input, so that even a deep network's values stay within FP16.
            fan_in = np.prod(shape[1:])
            values = random.normal(0, fan_in**-0.5, shape)
        else:
            values = random.normal(0, 0.1, shape)
        weights[name] = values.astype(np.float32)

    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder
