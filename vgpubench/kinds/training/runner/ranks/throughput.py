"""Times a fixed number of training steps."""

import math
import time
from collections.abc import Iterator
from itertools import repeat

import torch

from vgpubench.kinds.training.runner.job import (
    BEGIN_FILE,
    FINISHED_FILE,
    LOADED_FILE,
    STOP_FILE,
    TrainingResult,
    TrainingSettings,
)
from vgpubench.kinds.training.runner.ranks.batches import Batch, synthetic_batch
from vgpubench.kinds.training.runner.ranks.group import Group, StorageMeter
from vgpubench.kinds.training.runner.ranks.images import Images
from vgpubench.kinds.training.runner.ranks.trainer import Trainer, finite_or_none


def measure_throughput(settings: TrainingSettings, group: Group) -> TrainingResult:
    """Train without a pause, and time the steps between the agent's orders to begin and to stop."""
    trainer = Trainer(settings, group.device)
    torch.manual_seed(settings.seed + 1 + group.rank)  # the ranks have equal weights, and different data
    batches = _endless_batches(settings, group)
    first_step = trainer.train(batches, steps=1)  # it also picks kernels and builds the gradient buckets

    loaded_from = time.time()
    warm_up = trainer.train(batches, settings.warmup_steps)
    step_s = group.value_of_rank_0(warm_up.seconds / settings.warmup_steps)
    steps = max(settings.min_steps, math.ceil(settings.min_duration_s / step_s))
    group.tell_agent(LOADED_FILE, text=str(steps * step_s))
    while not group.is_told(BEGIN_FILE):
        trainer.train(batches, steps=1)

    storage = StorageMeter()
    began = time.time()
    timed = trainer.train(batches, steps)
    ended = time.time()
    storage_bytes = storage.bytes_so_far()
    group.tell_agent(FINISHED_FILE)
    while not group.is_told(STOP_FILE):
        trainer.train(batches, steps=1)
    loaded_until = time.time()

    return TrainingResult(
        steps=steps,
        seconds=timed.seconds,
        items=timed.items,
        data_s=timed.data_s,
        communication_s=timed.communication_s,
        first_loss=finite_or_none(first_step.last_loss),
        last_loss=finite_or_none(timed.last_loss),
        weights=trainer.weights_digest(),
        began=began,
        ended=ended,
        loaded_from=loaded_from,
        loaded_until=loaded_until,
        storage_bytes=storage_bytes,
    )


def _endless_batches(settings: TrainingSettings, group: Group) -> Iterator[Batch]:
    if settings.images is None:
        return repeat(synthetic_batch(settings, group.device))
    return Images(settings, group).random_batches()
