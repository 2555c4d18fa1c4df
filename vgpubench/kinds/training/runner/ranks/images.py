"""Trains and evaluates on a folder's images: which of them make each batch, and which pipeline decodes them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.training.runner.image_files import ImageFiles
from vgpubench.kinds.training.runner.job import INDEX_FILE, TOP_1, VALIDATION_INDEX_FILE, TrainingSettings
from vgpubench.kinds.training.runner.ranks.batches import Batch, Evaluation, image_batch
from vgpubench.kinds.training.runner.ranks.dali import DaliPipeline
from vgpubench.kinds.training.runner.ranks.group import Group
from vgpubench.kinds.training.runner.ranks.image_loader import Order, image_loader


class Images:
    """The `Task` of classifying images. No image is read until a batch is asked for."""

    def __init__(self, settings: TrainingSettings, group: Group) -> None:
        assert settings.images is not None
        self._settings = settings
        self._group = group
        self._folder = Path(settings.images)
        self._training = ImageFiles(self._folder, INDEX_FILE, settings.cold_page_cache)
        self._dali = DaliPipeline(self._training, settings, group) if settings.dali else None
        self.training_samples = len(self._training)
        self.steps_per_epoch = self.training_samples // (settings.batch_size * group.size)
        self.validation_samples = len(self._validation) if settings.recipe else 0

    def target_counts(self) -> NDArray[np.int64]:
        return self._training.label_counts(self._settings.classes)

    def random_batches(self) -> Iterator[Batch]:
        """Images drawn at random, without end. A few files will do for any size of batch."""

        def orders() -> Iterator[Order]:
            random = np.random.default_rng([self._settings.seed, self._group.rank])
            for step in count():
                positions = random.integers(self.training_samples, size=self._settings.batch_size)
                yield Order(positions.tolist(), (self._settings.seed, self._group.rank, step))

        return self._training_batches(orders())

    def epochs(self, first: int) -> Iterator[Batch]:
        """Each epoch takes each image once, but for the few that would not fill the last batch."""
        settings = self._settings
        shape = (self.steps_per_epoch, self._group.size, settings.batch_size)

        def orders() -> Iterator[Order]:
            for epoch in count(first):
                shuffled = np.random.default_rng([settings.seed, epoch]).permutation(self.training_samples)
                by_step_and_rank = shuffled[: np.prod(shape)].reshape(shape)
                for step, positions in enumerate(by_step_and_rank[:, self._group.rank]):
                    yield Order(positions.tolist(), (settings.seed, self._group.rank, epoch, step))

        return self._training_batches(orders())

    def evaluate(self, network: Any) -> Evaluation:
        loader = self._validation_loader
        correct = 0
        scored: list[int] = []
        for (pixels, labels), order in zip(self._group.with_heartbeat(loader), loader.sampler, strict=True):
            batch = image_batch(pixels, labels, self._group.device)
            predictions = network(*batch.inputs).argmax(dim=1)
            correct += (predictions == batch.targets).sum()
            scored += order.positions
        of_all = self._group.gather(scored)
        percent = 100 * self._group.sum(int(correct)) / len(of_all)
        return Evaluation(percent, {TOP_1: percent}, of_all)

    def _training_batches(self, orders: Iterator[Order]) -> Iterator[Batch]:
        decoded: Iterable[tuple[Any, Any]]
        if self._dali is not None:
            decoded = self._dali.decode(orders)
        else:
            decoded = image_loader(self._training, orders, self._settings, self._settings.augment)
        for pixels, labels in decoded:
            yield image_batch(pixels, labels % self._settings.classes, self._group.device)

    @cached_property
    def _validation(self) -> ImageFiles:
        return ImageFiles(self._folder, VALIDATION_INDEX_FILE, self._settings.cold_page_cache)

    @cached_property
    def _validation_loader(self) -> Any:
        """This rank's share. It is decoded alike under either pipeline, so that their scores can be compared."""
        own = range(self._group.rank, self.validation_samples, self._group.size)
        size = self._settings.batch_size
        orders = [Order(own[start : start + size], seed=()) for start in range(0, len(own), size)]
        return image_loader(self._validation, orders, self._settings, augment=False)
