"""Searches a tenant's serving settings. Pure.

It tries the settings one move away from the best so far, and repeats a move that helped. When none is left, it tries
those around the next best. So every search spends the same number of trials.

The highest of a dozen noisy scores is partly luck. So the best settings are then measured again, and the winner is the
one whose worse score is the highest.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

from vgpubench.kinds.common.serving.details import S, Trial
from vgpubench.schema.base import Frozen

FINALISTS = 2
"""How many of the best settings are measured again."""

_MIN_GAIN = 1.005
"""A later trial must be this much better to win. Less is noise."""


@dataclass(frozen=True)
class ServingSearch(ABC, Generic[S]):
    """The limits of one search. Its state is the trials so far, which the records hold."""

    start: S
    fixed: Collection[str]
    """The settings that must stay as they are in `start`."""
    budget: int
    """The number of settings to try."""

    @abstractmethod
    def one_move_from(self, serving: S) -> list[S]:
        """The neighbouring settings. The same move has the same position in every such list."""

    @abstractmethod
    def much_smaller_than(self, serving: S) -> S:
        """What to try while all trials have run out of memory."""

    @abstractmethod
    def is_allowed(self, serving: S) -> bool:
        """Whether the settings that are not fixed are within their limits."""

    @abstractmethod
    def searched_values(self, serving: S) -> dict[str, int]:
        """The quantities that the moves change, by their names in a sentence."""

    @abstractmethod
    def can_rise(self, serving: S) -> dict[str, bool]:
        """For each of those, whether the model and the hardware would allow a higher value."""

    def next_serving(self, trials: Sequence[Trial[S]]) -> S | None:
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

    def edges(self, trials: Sequence[Trial[S]]) -> list[str]:
        """In words, each setting that was varied, and whose best value may lie beyond those that were tried.

        A limit of the model or the hardware is no such edge, and neither is a lack of memory.
        """
        winner = winner_of(trials)
        if winner is None:
            return []
        best = winner.serving
        can_rise = self.can_rise(best)

        edges = []
        for name, value in self.searched_values(best).items():
            tried = {self.searched_values(trial.serving)[name] for trial in trials}
            if len(tried) == 1:
                continue
            if value == max(tried) and can_rise[name]:
                edges.append(f"the highest {name} that it tried ({value})")
            elif value == min(tried) and value > 1:
                edges.append(f"the lowest {name} that it tried ({value})")
        return edges

    def _next_untried(self, trials: Sequence[Trial[S]]) -> S | None:
        if len(trials) >= self.budget:
            return None
        if not trials:
            return self.start
        tried = {trial.serving for trial in trials}
        out_of_memory = [trial.serving for trial in trials if trial.score is None]
        for candidate in self._candidates(trials):
            is_too_large = any(_is_at_least(candidate, serving) for serving in out_of_memory)
            if candidate not in tried and not is_too_large and self.is_allowed(candidate):
                return candidate
        return None

    def _candidates(self, trials: Sequence[Trial[S]]) -> Iterator[S]:
        """Settings that are worth a trial, the most promising first."""
        leader = best_trial(trials)
        if leader is None:  # all ran out of memory
            yield self.much_smaller_than(trials[-1].serving)
            return

        former_leader = best_trial(trials[: trials.index(leader)])
        if former_leader is not None:
            moves = self.one_move_from(former_leader.serving)
            if leader.serving in moves:
                move_that_helped = moves.index(leader.serving)
                yield self.one_move_from(leader.serving)[move_that_helped]

        best_first = sorted(trials, key=lambda trial: -(trial.score or 0))
        for trial in (leader, *best_first):
            yield from self.one_move_from(trial.serving)


def winner_of(trials: Sequence[Trial[S]]) -> Trial[S] | None:
    """The winner of a finished search, with the worse of its two scores. None if all ran out of memory.

    An earlier release measured nothing twice, and its best trial stands.
    """
    first_trials, second_trials = _first_and_second(trials)
    if not second_trials:
        return best_trial(first_trials)
    first_scores = {trial.serving: trial.score or 0 for trial in first_trials}
    finalists: list[Trial[S]] = []
    for trial in second_trials:
        if trial.score is not None:
            finalists.append(Trial(serving=trial.serving, score=min(trial.score, first_scores[trial.serving])))
    return best_trial(finalists)


def _first_and_second(trials: Sequence[Trial[S]]) -> tuple[list[Trial[S]], list[Trial[S]]]:
    """The trials of new settings, and those that measured settings again."""
    first_trials: dict[S, Trial[S]] = {}
    second_trials = []
    for trial in trials:
        if trial.serving in first_trials:
            second_trials.append(trial)
        else:
            first_trials[trial.serving] = trial
    return list(first_trials.values()), second_trials


def best_trial(trials: Sequence[Trial[S]]) -> Trial[S] | None:
    """The trial with the highest score, or None if all ran out of memory."""
    leader = None
    score_to_beat = 0.0
    for trial in trials:
        if trial.score is not None and trial.score > score_to_beat:
            leader = trial
            score_to_beat = trial.score * _MIN_GAIN
    return leader


def _is_at_least(serving: Frozen, other: Frozen) -> bool:
    """Whether no setting is lower than the other's, so that it needs at least as much memory."""
    return all(value >= getattr(other, key) for key, value in serving)
