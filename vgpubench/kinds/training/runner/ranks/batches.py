"""What a rank trains on: one synthetic batch, or images decoded and augmented by loader workers."""

import io
import math
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from vgpubench.kinds.training.runner.job import IMAGES_FILE, INDEX_FILE, TrainingSettings
from vgpubench.kinds.training.runner.ranks.networks import CLASSES

Batch = tuple[tuple[Any, ...], Any]
"""The model's inputs, and the targets."""


def batches(settings: TrainingSettings, device: Any) -> Iterator[Batch]:
    count, size = settings.batch_size, settings.input_size
    if settings.model != "resnet50":
        source, target = torch.randint(settings.vocabulary, (2, count, size + 1)).to(device)
        return repeat(((source[:, 1:], target[:, :-1]), target[:, 1:]))
    if settings.images is None:
        pixels = torch.randint(256, (count, size, size, 3), dtype=torch.uint8)
        return repeat(_on_device(pixels, torch.randint(CLASSES, (count,)), device))
    images = _Images(Path(settings.images), size)
    loader = torch.utils.data.DataLoader(images, count, num_workers=settings.workers, pin_memory=device.type == "cuda")
    return (_on_device(pixels, labels, device) for pixels, labels in loader)


def _on_device(pixels: Any, labels: Any, device: Any) -> Batch:
    planes = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
    if device.type == "cpu":
        planes = planes.contiguous()
    return (planes.float().sub_(114).div_(58),), labels.to(device, non_blocking=True)


class _Images(torch.utils.data.IterableDataset):
    """Endless, each a random crop and flip, as in ImageNet's usual recipe."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._size = size

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        random = np.random.default_rng(torch.initial_seed())  # each worker has its own
        index, files = np.load(self._folder / INDEX_FILE), np.memmap(self._folder / IMAGES_FILE, mode="r")
        while True:
            start, length, label = index[random.integers(len(index))].tolist()
            image = Image.open(io.BytesIO(files[start : start + length].tobytes())).convert("RGB")
            area, aspect = image.width * image.height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
            width, height = min(math.sqrt(area * aspect), image.width), min(math.sqrt(area / aspect), image.height)
            left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
            box = left, top, min(left + width, image.width), min(top + height, image.height)
            pixels = np.asarray(image.resize((self._size, self._size), Image.Resampling.BILINEAR, box))
            yield torch.from_numpy(pixels[:, :: random.choice([1, -1])].copy()), label % CLASSES
