"""The networks that are trained: ResNet50 v1.5, a ResNet of 8 layers, and the translation Transformer."""

import math
from typing import Any, NamedTuple

import torch
from torch import nn

from vgpubench.kinds.training.runner.job import TrainingSettings, classifies_images

_STEM_CHANNELS = 64
_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_EXPANSION = 4
"""A bottleneck block puts out this many times the channels that it has inside."""
_RESNET8_CHANNELS = (16, 32, 64)


class _TransformerSize(NamedTuple):
    width: int
    heads: int
    dropout: float


_TRANSFORMER_SIZES = {
    "transformer-small": _TransformerSize(width=128, heads=4, dropout=0.0),
    "transformer-base": _TransformerSize(width=512, heads=8, dropout=0.1),
    "transformer-big": _TransformerSize(width=1024, heads=16, dropout=0.3),
}


def network_for(settings: TrainingSettings, device: Any) -> Any:
    """The network that the settings name, with random weights, on the device."""
    if not classifies_images(settings.model):
        return Translator(settings).to(device)
    network = _resnet50(settings.classes) if settings.model == "resnet50" else _resnet8(settings.classes)
    memory_format = torch.channels_last if device.type == "cuda" else torch.contiguous_format
    return network.to(device, memory_format=memory_format)


def _resnet50(classes: int) -> Any:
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
            layers.append(_bottleneck(channels, width, stride=2 if halves_image else 1))
            channels = _EXPANSION * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def _resnet8(classes: int) -> Any:
    """The smallest of He et al.'s networks for small images: three blocks of two convolutions."""
    channels = _RESNET8_CHANNELS[0]
    layers = [*_convolution_and_norm(3, channels, kernel_size=3), nn.ReLU(inplace=True)]
    for width in _RESNET8_CHANNELS:
        stride = width // channels
        path = nn.Sequential(
            *_convolution_and_norm(channels, width, kernel_size=3, stride=stride),
            nn.ReLU(inplace=True),
            *_convolution_and_norm(width, width, kernel_size=3),
        )
        layers.append(_Residual(path, channels, width, stride))
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def _bottleneck(in_channels: int, width: int, stride: int) -> Any:
    out_channels = _EXPANSION * width
    path = nn.Sequential(
        *_convolution_and_norm(in_channels, width, kernel_size=1),
        nn.ReLU(inplace=True),
        *_convolution_and_norm(width, width, kernel_size=3, stride=stride),
        nn.ReLU(inplace=True),
        *_convolution_and_norm(width, out_channels, kernel_size=1),
    )
    nn.init.zeros_(path[-1].weight)  # each block starts as the identity, so no warm-up schedule is needed
    return _Residual(path, in_channels, out_channels, stride)


class _Residual(nn.Module):
    """Adds a block's input to what its path makes of it."""

    def __init__(self, path: Any, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.path = path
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
        torch.backends.mha.set_fastpath_enabled(False)  # evaluation would take a path that fails under autocast
        self.register_buffer("positions", _sinusoidal_positions(settings.input_size, size.width))
        self.register_buffer("causal_mask", nn.Transformer.generate_square_subsequent_mask(settings.input_size))

    def forward(self, source: Any, target: Any, padding: Any = None) -> Any:
        """The logits of the token that follows each of the target's. `padding` is true where the source has none."""
        return self.logits(self.decode(target, self.encode(source, padding), padding))

    def encode(self, source: Any, padding: Any) -> Any:
        return self.transformer.encoder(self._embed(source), src_key_padding_mask=padding)

    def decode(self, target: Any, memory: Any, padding: Any) -> Any:
        """The target's own padding is at its end, where the causal mask hides it."""
        length = target.shape[1]
        return self.transformer.decoder(
            self._embed(target),
            memory,
            tgt_mask=self.causal_mask[:length, :length],
            tgt_is_causal=True,
            memory_key_padding_mask=padding,
        )

    def logits(self, decoded: Any) -> Any:
        return decoded @ self.embedding.weight.T

    def _embed(self, tokens: Any) -> Any:
        return self.embedding(tokens) * math.sqrt(self.embedding.embedding_dim) + self.positions[: tokens.shape[1]]


def _sinusoidal_positions(length: int, width: int) -> Any:
    frequencies = 10_000 ** -torch.linspace(0, 1, width // 2)
    angles = torch.arange(length)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)
