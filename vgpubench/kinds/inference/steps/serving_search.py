"""Searches batch size, instances and requests in flight. Pure.

It tries the neighbours of the best setting so far, repeating a move that helped, and when none is
left those of the next best. So every search spends the same number of trials.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from vgpubench.kinds.inference.details import Trial
from vgpubench.kinds.inference.runner.job import Serving

_MAX_DEPTH = 4
"""Requests in flight for each instance."""
_GAIN = 1.005
"""A later trial must be this much better to win. Less is noise."""


@dataclass(frozen=True)
class ServingSearch:
    start: Serving
    fixed: Collection[str]
    max_batch_size: int
    max_instances: int
    budget: int

    def next(self, trials: Sequence[Trial]) -> Serving | None:
        if len(trials) >= self.budget:
            return None
        if not trials:
            return self.start
        tried = {trial.serving for trial in trials}
        too_large = [trial.serving for trial in trials if trial.score is None]
        for candidate in self._candidates(trials):
            if (
                candidate not in tried
                and self._allowed(candidate)
                and not any(_covers(candidate, s) for s in too_large)
            ):
                return candidate
        return None

    def _candidates(self, trials: Sequence[Trial]) -> Iterator[Serving]:
        if (leader := best(trials)) is None:
            last = trials[-1].serving
            yield self._moved(last, batch_size=max(last.batch_size // 4, 1), instances=1)
            return
        earlier = best(trials[: trials.index(leader)])
        if earlier and leader.serving in (moves := self._neighbours(earlier.serving)):
            yield self._neighbours(leader.serving)[moves.index(leader.serving)]
        for trial in (leader, *sorted(trials, key=lambda trial: -(trial.score or 0))):
            yield from self._neighbours(trial.serving)

    def _neighbours(self, at: Serving) -> list[Serving]:
        return [
            self._moved(at, batch_size=at.batch_size * 2),
            self._moved(at, batch_size=at.batch_size // 2),
            self._moved(at, instances=at.instances + 1),
            self._moved(at, instances=at.instances - 1),
            self._moved(at, in_flight=at.in_flight - at.instances),
            self._moved(at, in_flight=at.in_flight + at.instances),
        ]

    def _moved(self, at: Serving, **changes: int) -> Serving:
        if "instances" in changes and "instances" not in self.fixed:
            changes["in_flight"] = changes["instances"] * max(at.in_flight // at.instances, 1)
        return at.model_copy(update={key: value for key, value in changes.items() if key not in self.fixed})

    def _allowed(self, serving: Serving) -> bool:
        holds = {
            "batch_size": 1 <= serving.batch_size <= self.max_batch_size,
            "instances": 1 <= serving.instances <= min(self.max_instances, serving.in_flight),
            "in_flight": serving.instances <= serving.in_flight <= _MAX_DEPTH * serving.instances,
        }
        return all(held or key in self.fixed for key, held in holds.items())


def best(trials: Sequence[Trial]) -> Trial | None:
    leader, to_beat = None, 0.0
    for trial in trials:
        if trial.score is not None and trial.score > to_beat:
            leader, to_beat = trial, trial.score * _GAIN
    return leader


def _covers(one: Serving, other: Serving) -> bool:
    return all(value >= getattr(other, key) for key, value in one)
