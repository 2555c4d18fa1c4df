"""Writes a run's log in MLPerf Training's format."""

import logging
import time
from typing import Any

from mlperf_logging.mllog import constants
from mlperf_logging.mllog.mllog import MLLogger

from vgpubench.kinds.training.runner.job import MLPERF_LOG, TrainingSettings, classifies_images
from vgpubench.kinds.training.runner.ranks.batches import Task
from vgpubench.kinds.training.runner.ranks.group import Group
from vgpubench.kinds.training.runner.ranks.optimizers import MOMENTUM
from vgpubench.kinds.training.runner.schedule import POLYNOMIAL_POWER, Schedule

_BENCHMARKS = {"resnet50": "resnet", "transformer-big": "transformer"}
"""MLPerf's names for its own models."""


class MlperfLog:
    """The log of rank 0. Those of the other ranks write nothing, and only tell the time."""

    def __init__(self, group: Group) -> None:
        logger = logging.Logger("mlperf")
        path = group.folder / MLPERF_LOG
        logger.addHandler(logging.FileHandler(path, encoding="utf-8") if group.rank == 0 else logging.NullHandler())
        self._mllog = MLLogger(logger, default_stack_offset=2)
        self._wall_clock_offset_s = time.time() - time.perf_counter()

    def now(self) -> float:
        """The wall clock's seconds, but without any jump that the clock makes during the run."""
        return time.perf_counter() + self._wall_clock_offset_s

    def start(self, key: str, **metadata: Any) -> float:
        """Log the start of an interval, and return its time."""
        now = self.now()
        self._mllog.start(key, metadata=metadata, time_ms=round(1000 * now))
        return now

    def end(self, key: str, **metadata: Any) -> float:
        """Log the end of an interval, and return its time."""
        now = self.now()
        self._mllog.end(key, metadata=metadata, time_ms=round(1000 * now))
        return now

    def event(self, key: str, value: object, **metadata: Any) -> None:
        self._mllog.event(key, value, metadata=metadata, time_ms=round(1000 * self.now()))

    def settings(self, settings: TrainingSettings, ranks: int, task: Task, schedule: Schedule) -> None:
        """Log what is trained, and how."""
        recipe = schedule.recipe
        rank_batch = settings.batch_size if classifies_images(settings.model) else settings.batch_tokens or 0
        values = {
            constants.SUBMISSION_BENCHMARK: _BENCHMARKS.get(settings.model, settings.model),
            constants.SEED: settings.seed,
            constants.GLOBAL_BATCH_SIZE: rank_batch * ranks,
            constants.GRADIENT_ACCUMULATION_STEPS: 1,
            constants.TRAIN_SAMPLES: task.training_samples,
            constants.EVAL_SAMPLES: task.validation_samples,
            constants.OPT_NAME: recipe.optimizer,
            constants.OPT_BASE_LR: recipe.learning_rate,
            constants.OPT_LR_WARMUP_STEPS: schedule.warmup_steps,
            constants.OPT_WEIGHT_DECAY: recipe.weight_decay,
            "opt_learning_rate_schedule": recipe.schedule,
            "label_smoothing": recipe.label_smoothing,
        }
        for key, value in (values | _optimizer_values(schedule)).items():
            self.event(key, value)


def _optimizer_values(schedule: Schedule) -> dict[str, float]:
    """The settings that MLPerf logs under the names of SGD and LARS."""
    recipe = schedule.recipe
    if recipe.optimizer == "adam":
        return {}
    values = {
        "base_learning_rate": recipe.learning_rate,
        "learning_rate_warmup_epochs": schedule.warmup_steps / schedule.steps_per_epoch,
        "momentum": MOMENTUM,
        "weight_decay": recipe.weight_decay,
    }
    if recipe.schedule == "polynomial":
        values["end_learning_rate"] = schedule.final_rate
        values["learning_rate_decay_poly_power"] = POLYNOMIAL_POWER
        values["learning_rate_decay_steps"] = schedule.decay_steps
    return {f"{recipe.optimizer}_opt_{name}": value for name, value in values.items()}
