"""Searches batch size, instances and requests in flight. Pure.

It tries the settings one move away from the best so far, and repeats a move that helped. When none is left, it tries
those around the next best. So every search spends the same number of trials.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from vgpubench.kinds.inference.details import Trial
from vgpubench.kinds.inference.runner.job import Serving

_MAX_IN_FLIGHT_PER_INSTANCE = 4
_MIN_GAIN = 1.005
"""A later trial must be this much better to win. Less is noise."""


@dataclass(frozen=True)
class ServingSearch:
    """The limits of one search. Its state is the trials so far, which the records hold."""

    start: Serving
    fixed: Collection[str]
    """The settings that must stay as they are in `start`."""
    max_batch_size: int
    max_instances: int
    budget: int
    """The number of trials."""

    def next_serving(self, trials: Sequence[Trial]) -> Serving | None:
        """The settings to try next, or None if the search is over."""
        if len(trials) >= self.budget:
            return None
        if not trials:
            return self.start
        tried = {trial.serving for trial in trials}
        out_of_memory = [trial.serving for trial in trials if trial.score is None]
        for candidate in self._candidates(trials):
            is_too_large = any(_is_at_least(candidate, serving) for serving in out_of_memory)
            if candidate not in tried and not is_too_large and self._is_allowed(candidate):
                return candidate
        return None

    def _candidates(self, trials: Sequence[Trial]) -> Iterator[Serving]:
        """Settings that are worth a trial, the most promising first."""
        leader = best_trial(trials)
        if leader is None:  # all ran out of memory
            last = trials[-1].serving
            yield self._changed(last, batch_size=max(last.batch_size // 4, 1), instances=1)
            return

        former_leader = best_trial(trials[: trials.index(leader)])
        if former_leader is not None:
            moves = self._one_move_from(former_leader.serving)
            if leader.serving in moves:
                move_that_helped = moves.index(leader.serving)
                yield self._one_move_from(leader.serving)[move_that_helped]

        best_first = sorted(trials, key=lambda trial: -(trial.score or 0))
        for trial in (leader, *best_first):
            yield from self._one_move_from(trial.serving)

    def _one_move_from(self, serving: Serving) -> list[Serving]:
        return [
            self._changed(serving, batch_size=serving.batch_size * 2),
            self._changed(serving, batch_size=serving.batch_size // 2),
            self._changed(serving, instances=serving.instances + 1),
            self._changed(serving, instances=serving.instances - 1),
            self._changed(serving, in_flight=serving.in_flight - serving.instances),
            self._changed(serving, in_flight=serving.in_flight + serving.instances),
        ]

    def _changed(self, serving: Serving, **changes: int) -> Serving:
        """Change the settings that are not fixed. Each instance keeps its number of requests in flight."""
        if "instances" in changes and "instances" not in self.fixed:
            in_flight_per_instance = max(serving.in_flight // serving.instances, 1)
            changes["in_flight"] = changes["instances"] * in_flight_per_instance
        free_changes = {key: value for key, value in changes.items() if key not in self.fixed}
        return serving.model_copy(update=free_changes)

    def _is_allowed(self, serving: Serving) -> bool:
        is_within_limits = {
            "batch_size": 1 <= serving.batch_size <= self.max_batch_size,
            "instances": 1 <= serving.instances <= min(self.max_instances, serving.in_flight),
            "in_flight": serving.instances <= serving.in_flight <= _MAX_IN_FLIGHT_PER_INSTANCE * serving.instances,
        }
        return all(is_within or key in self.fixed for key, is_within in is_within_limits.items())


def best_trial(trials: Sequence[Trial]) -> Trial | None:
    """The trial with the highest score, or None if all ran out of memory."""
    leader = None
    score_to_beat = 0.0
    for trial in trials:
        if trial.score is not None and trial.score > score_to_beat:
            leader = trial
            score_to_beat = trial.score * _MIN_GAIN
    return leader


def _is_at_least(serving: Serving, other: Serving) -> bool:
    """Whether no setting is lower than the other's, so that it needs at least as much memory."""
    return all(value >= getattr(other, key) for key, value in serving)
