"""Searches batch size, instances and requests in flight. Pure.

It tries the settings one move away from the best so far, and repeats a move that helped. When none is left, it tries
those around the next best. So every search spends the same number of trials.

The highest of a dozen noisy scores is partly luck. So the best settings are then measured again, and the winner is the
one whose worse score is the highest.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from vgpubench.kinds.inference.details import Trial
from vgpubench.kinds.inference.runner.job import Serving

FINALISTS = 2
"""How many of the best settings are measured again."""

_MAX_BATCH_SIZE = 2048
_MAX_INSTANCES = 8
_MAX_IN_FLIGHT_PER_INSTANCE = 4
_MIN_GAIN = 1.005
"""A later trial must be this much better to win. Less is noise."""

_BATCH_SIZE = "batch size"
_INSTANCES = "number of instances"
_IN_FLIGHT = "number of requests in flight for each instance"


@dataclass(frozen=True)
class ServingSearch:
    """The limits of one search. Its state is the trials so far, which the records hold."""

    start: Serving
    fixed: Collection[str]
    """The settings that must stay as they are in `start`."""
    budget: int
    """The number of settings to try."""
    largest_batch: int | None = None
    """The most that the model takes, if it has a limit."""
    cores: int | None = None
    """On CPUs, where more instances than cores cannot help."""

    def next_serving(self, trials: Sequence[Trial]) -> Serving | None:
        """The settings to measure next, or None if the search is over."""
        first_trials, second_trials = _first_and_second(trials)
        if not second_trials:
            untried = self._next_untried(first_trials)
            if untried is not None:
                return untried
        if len(second_trials) >= FINALISTS and best_trial(second_trials) is not None:
            return None
        measured_twice = {trial.serving for trial in second_trials}
        finalist = best_trial([trial for trial in first_trials if trial.serving not in measured_twice])
        return finalist.serving if finalist else None

    def edges(self, trials: Sequence[Trial]) -> list[str]:
        """In words, each setting that was varied, and whose best value may lie beyond those that were tried.

        A limit of the model or the hardware is no such edge, and neither is a lack of memory.
        """
        winner = winner_of(trials)
        if winner is None:
            return []
        best = winner.serving
        can_rise = {
            _BATCH_SIZE: 2 * best.batch_size <= (self.largest_batch or math.inf),
            _INSTANCES: best.instances < (self.cores or math.inf),
            _IN_FLIGHT: True,
        }
        if "in_flight" in self.fixed:
            can_rise[_INSTANCES] &= best.instances < best.in_flight

        edges = []
        for name, value in self._searched_values(best).items():
            tried = {self._searched_values(trial.serving)[name] for trial in trials}
            if len(tried) == 1:
                continue
            if value == max(tried) and can_rise[name]:
                edges.append(f"the highest {name} that it tried ({value})")
            elif value == min(tried) and value > 1:
                edges.append(f"the lowest {name} that it tried ({value})")
        return edges

    def _searched_values(self, serving: Serving) -> dict[str, int]:
        values = {_BATCH_SIZE: serving.batch_size, _INSTANCES: serving.instances}
        if "in_flight" not in self.fixed:
            values[_IN_FLIGHT] = serving.in_flight // serving.instances
        return values

    def _next_untried(self, trials: Sequence[Trial]) -> Serving | None:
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
        max_batch_size = min(self.largest_batch or _MAX_BATCH_SIZE, _MAX_BATCH_SIZE)
        max_instances = self.cores or _MAX_INSTANCES
        is_within_limits = {
            "batch_size": 1 <= serving.batch_size <= max_batch_size,
            "instances": 1 <= serving.instances <= min(max_instances, serving.in_flight),
            "in_flight": serving.instances <= serving.in_flight <= _MAX_IN_FLIGHT_PER_INSTANCE * serving.instances,
        }
        return all(is_within or key in self.fixed for key, is_within in is_within_limits.items())


def winner_of(trials: Sequence[Trial]) -> Trial | None:
    """The winner of a finished search, with the worse of its two scores. None if all ran out of memory.

    An earlier release measured nothing twice, and its best trial stands.
    """
    first_trials, second_trials = _first_and_second(trials)
    if not second_trials:
        return best_trial(first_trials)
    first_scores = {trial.serving: trial.score or 0 for trial in first_trials}
    finalists = []
    for trial in second_trials:
        if trial.score is not None:
            finalists.append(Trial(serving=trial.serving, score=min(trial.score, first_scores[trial.serving])))
    return best_trial(finalists)


def _first_and_second(trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
    """The trials of new settings, and those that measured settings again."""
    first_trials: dict[Serving, Trial] = {}
    second_trials = []
    for trial in trials:
        if trial.serving in first_trials:
            second_trials.append(trial)
        else:
            first_trials[trial.serving] = trial
    return list(first_trials.values()), second_trials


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
