"""Decodes and crops images with Pillow, in PyTorch's loader workers."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from vgpubench.kinds.training.runner.image_files import ImageFiles
from vgpubench.kinds.training.runner.job import TrainingSettings

SMALLEST_CROP_SHARE = 0.08
WIDEST_CROP_ASPECT = 4 / 3
CENTRE_CROP_SHARE = 224 / 256
"""Of an image's short side."""

_Box = tuple[float, float, float, float]
"""The left, top, right and bottom of a crop."""


@dataclass(frozen=True)
class Order:
    """Which images make one batch."""

    positions: Sequence[int]
    seed: tuple[int, ...]
    """Of their crops and flips, which are thus the same with any number of workers."""


def image_loader(files: ImageFiles, orders: Iterable[Order], settings: TrainingSettings, augment: bool) -> Any:
    """An iterable of each order's uint8 images and their labels."""
    has_workers = settings.workers > 0
    return torch.utils.data.DataLoader(
        _Batches(files, settings.input_size, augment),
        batch_size=None,
        sampler=orders,
        num_workers=settings.workers,
        persistent_workers=has_workers,
        multiprocessing_context="fork" if has_workers else None,  # they inherit the open file
        pin_memory=settings.device == "cuda",
    )


class _Batches(torch.utils.data.Dataset):
    """Gives a batch for an order: with random crops and flips if it is to `augment`, and else each image's centre."""

    def __init__(self, files: ImageFiles, side: int, augment: bool) -> None:
        self._files = files
        self._side = side
        self._augment = augment

    def __getitem__(self, order: Order) -> tuple[Any, Any]:
        random = np.random.default_rng(order.seed)
        pixels = np.empty((len(order.positions), self._side, self._side, 3), np.uint8)
        labels = []
        for row, position in enumerate(order.positions):
            file, label = self._files.read(position)
            image = Image.open(io.BytesIO(file)).convert("RGB")
            pixels[row] = np.asarray(self._cropped(image, random))
            labels.append(label)
        return torch.from_numpy(pixels), torch.tensor(labels)

    def _cropped(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        box = _random_box(*image.size, random) if self._augment else _centre_box(*image.size)
        cropped = image.resize((self._side, self._side), Image.Resampling.BILINEAR, box)
        if self._augment and random.random() < 0.5:
            return cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return cropped


def _centre_box(image_width: int, image_height: int) -> _Box:
    side = CENTRE_CROP_SHARE * min(image_width, image_height)
    left = (image_width - side) / 2
    top = (image_height - side) / 2
    return left, top, left + side, top + side


def _random_box(image_width: int, image_height: int, random: np.random.Generator) -> _Box:
    area = image_width * image_height * random.uniform(SMALLEST_CROP_SHARE, 1)
    aspect = WIDEST_CROP_ASPECT ** random.uniform(-1, 1)
    width = min(math.sqrt(area * aspect), image_width)
    height = min(math.sqrt(area / aspect), image_height)
    left = random.uniform(0, image_width - width)
    top = random.uniform(0, image_height - height)
    return left, top, min(left + width, image_width), min(top + height, image_height)
