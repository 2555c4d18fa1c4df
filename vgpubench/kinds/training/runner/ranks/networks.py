"""The networks that are trained: ResNet50 v1.5, and the translation Transformer in its base and big sizes."""

import math
from typing import Any, NamedTuple

import torch
from torch import nn

from vgpubench.kinds.training.runner.job import TrainingSettings

CLASSES = 1000

_STEM_CHANNELS = 64
_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_EXPANSION = 4
"""A bottleneck block puts out this many times the channels that it has inside."""


class _TransformerSize(NamedTuple):
    width: int
    heads: int
    dropout: float


_TRANSFORMER_SIZES = {
    "transformer-base": _TransformerSize(width=512, heads=8, dropout=0.1),
    "transformer-big": _TransformerSize(width=1024, heads=16, dropout=0.3),
}


def resnet50() -> Any:
    """With random weights."""
    layers = [
        *_convolution_and_norm(3, _STEM_CHANNELS, kernel_size=7, stride=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
    ]
    channels = _STEM_CHANNELS
    for stage, blocks in enumerate(_BLOCKS_PER_STAGE):
        width = _STEM_CHANNELS * 2**stage
        for block in range(blocks):
            halves_image = stage > 0 and block == 0
            layers.append(_Bottleneck(channels, width, stride=2 if halves_image else 1))
            channels = _EXPANSION * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


class _Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        out_channels = _EXPANSION * width
        self.path = nn.Sequential(
            *_convolution_and_norm(in_channels, width, kernel_size=1),
            nn.ReLU(inplace=True),
            *_convolution_and_norm(width, width, kernel_size=3, stride=stride),
            nn.ReLU(inplace=True),
            *_convolution_and_norm(width, out_channels, kernel_size=1),
        )
        nn.init.zeros_(self.path[-1].weight)  # each block starts as the identity, so no warm-up schedule is needed
        self.shortcut = nn.Identity()
        if in_channels != out_channels:
            projection = _convolution_and_norm(in_channels, out_channels, kernel_size=1, stride=stride)
            self.shortcut = nn.Sequential(*projection)

    def forward(self, x: Any) -> Any:
        return (self.path(x) + self.shortcut(x)).relu_()


def _convolution_and_norm(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> list[Any]:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels)]


class Translator(nn.Module):
    """An encoder-decoder Transformer. Both embeddings and the output share one matrix, whose gradient is dense."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        size = _TRANSFORMER_SIZES[settings.model]
        self.embedding = nn.Embedding(settings.vocabulary, size.width)
        nn.init.normal_(self.embedding.weight, std=size.width**-0.5)
        self.transformer = nn.Transformer(
            d_model=size.width,
            nhead=size.heads,
            num_encoder_layers=settings.layers,
            num_decoder_layers=settings.layers,
            dim_feedforward=4 * size.width,
            dropout=size.dropout,
            batch_first=True,
        )
        self.register_buffer("positions", _sinusoidal_positions(settings.input_size, size.width))
        self.register_buffer("causal_mask", nn.Transformer.generate_square_subsequent_mask(settings.input_size))

    def forward(self, source: Any, target: Any) -> Any:
        """The logits of the token that follows each of the target's."""
        decoded = self.transformer(
            self._embed(source), self._embed(target), tgt_mask=self.causal_mask, tgt_is_causal=True
        )
        return decoded @ self.embedding.weight.T

    def _embed(self, tokens: Any) -> Any:
        return self.embedding(tokens) * math.sqrt(self.embedding.embedding_dim) + self.positions


def _sinusoidal_positions(length: int, width: int) -> Any:
    frequencies = 10_000 ** -torch.linspace(0, 1, width // 2)
    angles = torch.arange(length)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)
