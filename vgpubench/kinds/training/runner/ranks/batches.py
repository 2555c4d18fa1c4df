"""What a rank trains on: one synthetic batch, or images that loader workers decode and augment."""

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

# ImageNet's usual recipe, with one mean and deviation for all three channels.
_PIXEL_MEAN = 114
_PIXEL_DEVIATION = 58
_SMALLEST_CROP_SHARE = 0.08
_WIDEST_CROP_ASPECT = 4 / 3


def endless_batches(settings: TrainingSettings, device: Any) -> Iterator[Batch]:
    """The batches for the model that the settings name, on the device."""
    if settings.model != "resnet50":
        return repeat(_random_sentences(settings, device))
    if settings.images is None:
        return repeat(_random_images(settings, device))
    images = _AugmentedImages(Path(settings.images), settings.input_size)
    loader = torch.utils.data.DataLoader(
        images, settings.batch_size, num_workers=settings.workers, pin_memory=device.type == "cuda"
    )
    return (_image_batch(pixels, labels, device) for pixels, labels in loader)


def _random_sentences(settings: TrainingSettings, device: Any) -> Batch:
    """The decoder reads the target sentence, and must predict each next token of it."""
    shape = (2, settings.batch_size, settings.input_size + 1)
    source, target = torch.randint(settings.vocabulary, shape).to(device)
    inputs = (source[:, 1:], target[:, :-1])
    return inputs, target[:, 1:]


def _random_images(settings: TrainingSettings, device: Any) -> Batch:
    side = settings.input_size
    pixels = torch.randint(256, (settings.batch_size, side, side, 3), dtype=torch.uint8)
    labels = torch.randint(CLASSES, (settings.batch_size,))
    return _image_batch(pixels, labels, device)


def _image_batch(pixels: Any, labels: Any, device: Any) -> Batch:
    """Move uint8 images to the device, and normalise them there."""
    channels_first = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
    if device.type == "cpu":
        channels_first = channels_first.contiguous()  # on a GPU they stay last in memory, as the network's do
    normalised = channels_first.float().sub_(_PIXEL_MEAN).div_(_PIXEL_DEVIATION)
    return (normalised,), labels.to(device, non_blocking=True)


class _AugmentedImages(torch.utils.data.IterableDataset):
    """Random images without end, each with a random crop and flip."""

    def __init__(self, folder: Path, side: int) -> None:
        self._folder = folder
        self._side = side

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        random = np.random.default_rng(torch.initial_seed())  # each worker has its own seed
        index = np.load(self._folder / INDEX_FILE)
        all_files = np.memmap(self._folder / IMAGES_FILE, mode="r")
        while True:
            start, length, label = index[random.integers(len(index))].tolist()
            file = io.BytesIO(all_files[start : start + length].tobytes())
            image = Image.open(file).convert("RGB")
            box = _random_box(image.width, image.height, random)
            pixels = np.asarray(image.resize((self._side, self._side), Image.Resampling.BILINEAR, box))
            direction = random.choice([1, -1])
            yield torch.from_numpy(pixels[:, ::direction].copy()), label % CLASSES


def _random_box(image_width: int, image_height: int, random: np.random.Generator) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of a crop."""
    area = image_width * image_height * random.uniform(_SMALLEST_CROP_SHARE, 1)
    aspect = _WIDEST_CROP_ASPECT ** random.uniform(-1, 1)
    width = min(math.sqrt(area * aspect), image_width)
    height = min(math.sqrt(area / aspect), image_height)
    left = random.uniform(0, image_width - width)
    top = random.uniform(0, image_height - height)
    return left, top, min(left + width, image_width), min(top + height, image_height)
