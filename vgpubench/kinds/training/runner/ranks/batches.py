"""The batches that a rank trains on, and the synthetic ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from vgpubench.kinds.training.runner.job import TrainingSettings, classifies_images

# ImageNet's usual recipe, with one mean and deviation for all three channels.
_PIXEL_MEAN = 114
_PIXEL_DEVIATION = 58


class Batch(NamedTuple):
    """One step's data, on the device."""

    inputs: tuple[Any, ...]
    targets: Any
    items: int
    """Its images, or its target tokens without the padding."""


@dataclass(frozen=True)
class Evaluation:
    """What a model scores on the validation split, over all ranks."""

    quality: float
    """The score that is held against the target."""
    scores: dict[str, float]
    """All scores, by the key of their metric."""
    positions: Sequence[int]
    """Of the samples that were scored."""

    @property
    def samples_scored_once(self) -> int:
        return list(Counter(self.positions).values()).count(1)


class Task(Protocol):
    """Real data, as one rank trains and evaluates on it."""

    steps_per_epoch: int
    training_samples: int
    validation_samples: int

    def target_counts(self) -> NDArray[np.int64]:
        """How often each of the network's outputs is the target in the training split."""

    def epochs(self, first: int) -> Iterator[Batch]:
        """This rank's batches of one epoch after another, without end. The seed decides their order."""

    def evaluate(self, network: Any) -> Evaluation:
        """Score the network. All ranks do so together, and each sample is scored by one of them."""


def synthetic_batch(settings: TrainingSettings, device: Any) -> Batch:
    """Random images or sentences."""
    if classifies_images(settings.model):
        side = settings.input_size
        pixels = torch.randint(256, (settings.batch_size, side, side, 3), dtype=torch.uint8)
        labels = torch.randint(settings.classes, (settings.batch_size,))
        return image_batch(pixels, labels, device)
    # The decoder reads the target sentence, and must predict each next token of it.
    shape = (2, settings.batch_size, settings.input_size + 1)
    source, target = torch.randint(settings.vocabulary, shape).to(device)
    inputs = (source[:, 1:], target[:, :-1])
    return Batch(inputs, target[:, 1:], items=settings.batch_size * settings.input_size)


def image_batch(pixels: Any, labels: Any, device: Any) -> Batch:
    """Move uint8 images to the device, and normalise them there."""
    channels_first = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
    if device.type == "cpu":
        channels_first = channels_first.contiguous()  # on a GPU they stay last in memory, as the network's do
    normalised = channels_first.float().sub_(_PIXEL_MEAN).div_(_PIXEL_DEVIATION)
    return Batch((normalised,), labels.to(device, non_blocking=True), items=len(labels))
