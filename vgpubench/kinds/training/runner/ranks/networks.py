"""ResNet50 v1.5, and the translation Transformer in its base and big sizes."""

import math
from typing import Any

import torch
from torch import nn

from vgpubench.kinds.training.runner.job import TrainingSettings

CLASSES = 1000
_TRANSFORMERS = {"transformer-base": (512, 8, 0.1), "transformer-big": (1024, 16, 0.3)}
"""Width, heads and dropout."""


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Any]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            *(*_convolution(inputs, width, 1), nn.ReLU(inplace=True)),
            *(*_convolution(width, width, 3, stride), nn.ReLU(inplace=True)),
            *_convolution(width, 4 * width, 1),
        )
        nn.init.zeros_(self.path[-1].weight)  # each block starts as the identity, so no warm-up schedule is needed
        self.shortcut = nn.Sequential(*(_convolution(inputs, 4 * width, 1, stride) if inputs != 4 * width else ()))

    def forward(self, x: Any) -> Any:
        return (self.path(x) + self.shortcut(x)).relu_()


def resnet50() -> Any:
    layers, inputs = [*_convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(_Bottleneck(inputs, 64 << stage, 2 if stage and not block else 1))
            inputs = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, CLASSES))


class Translator(nn.Module):
    """Both embeddings and the output share one matrix, whose gradient is dense."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        width, heads, dropout = _TRANSFORMERS[settings.model]
        self.embedding = nn.Embedding(settings.vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.core = nn.Transformer(width, heads, settings.layers, settings.layers, 4 * width, dropout, batch_first=True)
        angles = torch.arange(settings.input_size)[:, None] * 10_000 ** -torch.linspace(0, 1, width // 2)
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], dim=1))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(settings.input_size))

    def forward(self, source: Any, target: Any) -> Any:
        scale = math.sqrt(self.embedding.embedding_dim)
        embedded = (self.embedding(tokens) * scale + self.positions for tokens in (source, target))
        return self.core(*embedded, tgt_mask=self.mask, tgt_is_causal=True) @ self.embedding.weight.T
