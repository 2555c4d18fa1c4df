"""Trains until the model reaches its target, diverges or has used up its epochs."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import repeat
from pathlib import Path

import torch
from mlperf_logging.mllog import constants

from vgpubench.kinds.training.runner.divergence import DivergenceWatch, guessing_loss
from vgpubench.kinds.training.runner.image_files import drop_from_page_cache
from vgpubench.kinds.training.runner.job import (
    BEGIN_FILE,
    FINISHED_FILE,
    LOADED_FILE,
    STOP_FILE,
    QualityResult,
    TrainingJob,
    TrainingResult,
    classifies_images,
    measure_of,
)
from vgpubench.kinds.training.runner.ranks.batches import Batch, Task, synthetic_batch
from vgpubench.kinds.training.runner.ranks.checkpoints import Checkpoints
from vgpubench.kinds.training.runner.ranks.group import Group, StorageMeter
from vgpubench.kinds.training.runner.ranks.images import Images
from vgpubench.kinds.training.runner.ranks.mlperf_log import MlperfLog
from vgpubench.kinds.training.runner.ranks.sentences import Sentences
from vgpubench.kinds.training.runner.ranks.trainer import Trainer
from vgpubench.kinds.training.runner.schedule import Schedule
from vgpubench.schema.records import Convergence, Curve, RunOutcome

_WARM_UP_STEPS = 2
_READINGS_PER_EPOCH = 10
_MOST_STEPS_PER_READING = 50
"""The loss is read only now and then, because that makes a GPU's queue run empty."""
_MOST_LOSS_POINTS = 200


@dataclass
class _Progress:
    """How far the run has come. A checkpoint holds it."""

    steps: int = 0
    items: int = 0
    data_s: float = 0
    communication_s: float = 0
    evaluation_s: float = 0
    seconds: float = 0
    """At the last checkpoint."""
    loss: list[tuple[float, float]] = field(default_factory=list)
    quality: list[tuple[float, float]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    evaluated_samples: int = 0


class QualityRun:
    """One rank's part in a run to a target quality. Every decision rests on values that all ranks share."""

    def __init__(self, job: TrainingJob, group: Group) -> None:
        settings = job.settings
        assert settings.recipe is not None and job.checkpoints is not None
        self._settings = settings
        self._recipe = settings.recipe
        self._group = group
        self._log = MlperfLog(group)
        self._log.start(constants.INIT_START)
        self._trainer = Trainer(settings, group.device)
        self._task: Task = Images(settings, group) if classifies_images(settings.model) else Sentences(settings, group)
        self._schedule = Schedule(self._recipe, self._task.steps_per_epoch)
        self._checkpoints = Checkpoints(job.checkpoints, group)
        self._progress = _Progress()
        self._zero_s = 0.0
        """The wall clock's time from which the curves count."""
        steps_per_reading = math.ceil(self._task.steps_per_epoch / _READINGS_PER_EPOCH)
        self._steps_per_reading = min(steps_per_reading, _MOST_STEPS_PER_READING)
        loss_of_guessing = guessing_loss(self._task.target_counts(), self._recipe.label_smoothing)
        self._watch = DivergenceWatch(self._task.steps_per_epoch, self._steps_per_reading, loss_of_guessing)
        self._divergence: str | None = None
        self._untrained_norm = self._trainer.weights_norm()

    def measure(self) -> TrainingResult:
        """Warm up, make the run when the agent says so, and keep the device busy until the agent says to stop."""
        group = self._group
        self._log.settings(self._settings, group.size, self._task, self._schedule)
        checkpoint = self._checkpoints.load()
        first_state = checkpoint["trainer"] if checkpoint else copy.deepcopy(self._trainer.state())
        if checkpoint:
            self._continue_from(_Progress(**checkpoint["progress"]))
        first_epoch = self._progress.steps // self._task.steps_per_epoch
        drop_from_page_cache(Path(self._settings.images or self._settings.sentences or ""))
        self._log.event(constants.CACHE_CLEAR, True)

        loaded_from = time.time()
        self._warm_up()
        self._trainer.restore(first_state)
        torch.manual_seed(self._settings.seed + 1 + group.rank + first_epoch * group.size)  # for dropout
        group.wait_for_all()
        self._log.end(constants.INIT_STOP)

        # A continued run logs no `run_start`, so that no reader of its log can take it for a timed one.
        storage = StorageMeter()
        began = self._log.start("run_continued" if checkpoint else constants.RUN_START)
        self._zero_s = began - self._progress.seconds
        batches = group.with_heartbeat(self._task.epochs(first_epoch))
        outcome = self._train_to_target(batches, first_epoch)
        status = constants.SUCCESS if outcome == "converged" else constants.ABORTED
        ended = self._log.end(constants.RUN_STOP, status=status, outcome=outcome)
        storage_bytes = storage.bytes_so_far()

        group.tell_agent(FINISHED_FILE)
        self._checkpoints.remove()
        while not group.is_told(STOP_FILE):
            self._trainer.train(batches, steps=1)

        progress = self._progress
        quality = QualityResult(
            convergence=self._convergence(outcome, ended),
            scores=progress.scores,
            evaluation_s=progress.evaluation_s,
            evaluated_samples=progress.evaluated_samples,
            validation_samples=self._task.validation_samples,
            continued_after_epoch=first_epoch if checkpoint else None,
        )
        return TrainingResult(
            steps=progress.steps,
            seconds=ended - self._zero_s,
            items=progress.items,
            data_s=progress.data_s,
            communication_s=progress.communication_s,
            first_loss=progress.loss[0][1] if progress.loss else None,
            last_loss=progress.loss[-1][1] if progress.loss else None,
            weights=self._trainer.weights_digest(),
            began=began,
            ended=ended,
            loaded_from=loaded_from,
            loaded_until=time.time(),
            storage_bytes=storage_bytes,
            quality=quality,
        )

    def _continue_from(self, progress: _Progress) -> None:
        self._progress = progress
        for _, loss in progress.loss:
            self._watch.divergence_after(loss)

    def _warm_up(self) -> None:
        """Train on a synthetic batch until all tenants are ready. MLPerf forbids real data before the run."""
        batches = repeat(synthetic_batch(self._settings, self._group.device))
        self._trainer.train(batches, steps=1)  # it also picks kernels and builds the gradient buckets
        step_s = self._trainer.train(batches, _WARM_UP_STEPS).seconds / _WARM_UP_STEPS
        steps_left = self._recipe.max_epochs * self._task.steps_per_epoch - self._progress.steps
        self._group.tell_agent(LOADED_FILE, text=str(steps_left * step_s))
        while not self._group.is_told(BEGIN_FILE):
            self._trainer.train(batches, steps=1)

    def _train_to_target(self, batches: Iterator[Batch], epochs_done: int) -> RunOutcome:
        for epoch in range(epochs_done + 1, self._recipe.max_epochs + 1):
            self._log.start(constants.EPOCH_START, epoch_num=epoch)
            has_diverged = self._train_epoch(batches, last_step=epoch * self._task.steps_per_epoch)
            self._log.end(constants.EPOCH_STOP, epoch_num=epoch)
            if has_diverged:
                return "diverged"
            if self._evaluate(epoch) >= self._recipe.target:
                return "converged"
            if epoch < self._recipe.max_epochs and self._checkpoints.is_due():
                self._progress.seconds = self._elapsed_s()
                self._checkpoints.save({"trainer": self._trainer.state(), "progress": asdict(self._progress)})
        return "not converged"

    def _train_epoch(self, batches: Iterator[Batch], last_step: int) -> bool:
        """Train up to this step, or until the run diverges. Returns whether it has."""
        progress = self._progress
        while progress.steps < last_step:
            is_untrained = progress.steps == 0
            steps = 1 if is_untrained else min(self._steps_per_reading, last_step - progress.steps)
            rates = [self._schedule.learning_rate(progress.steps + step) for step in range(steps)]
            trained = self._trainer.train(batches, steps, rates)
            progress.steps += steps
            progress.items += trained.items
            progress.data_s += trained.data_s
            progress.communication_s += trained.communication_s

            loss = self._group.sum(trained.mean_loss) / self._group.size
            if math.isfinite(loss):
                progress.loss.append((self._elapsed_s(), loss))
            weight_growth = self._group.value_of_rank_0(self._trainer.weights_norm() / self._untrained_norm)
            self._divergence = self._watch.divergence_after(loss, weight_growth)
            if self._divergence is not None:
                return True
        return False

    def _evaluate(self, epoch: int) -> float:
        began = self._log.start(constants.EVAL_START, epoch_num=epoch)
        with self._trainer.evaluating() as network:
            evaluation = self._task.evaluate(network)
        ended = self._log.end(constants.EVAL_STOP, epoch_num=epoch)
        self._log.event(constants.EVAL_ACCURACY, evaluation.quality / 100, epoch_num=epoch)  # BLEU too is a part of 1

        progress = self._progress
        progress.evaluation_s += ended - began
        progress.quality.append((self._elapsed_s(), evaluation.quality))
        progress.scores = evaluation.scores
        progress.evaluated_samples = evaluation.samples_scored_once
        return evaluation.quality

    def _elapsed_s(self) -> float:
        return round(self._log.now() - self._zero_s, 3)

    def _convergence(self, outcome: RunOutcome, ended: float) -> Convergence:
        measure, unit = measure_of(self._settings.model)
        return Convergence(
            outcome=outcome,
            divergence=self._divergence,
            seconds=ended - self._zero_s,
            epochs=self._progress.steps / self._task.steps_per_epoch,
            measure=measure,
            unit=unit,
            target=self._recipe.target,
            quality=tuple(self._progress.quality),
            loss=_thinned(self._progress.loss),
        )


def _thinned(points: list[tuple[float, float]]) -> Curve:
    """Enough of the points to draw them, with the first and the last."""
    stride = max(math.ceil(len(points) / _MOST_LOSS_POINTS), 1)
    return (*points[:-1:stride], *points[-1:])
