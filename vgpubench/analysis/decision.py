"""Decides a comparison: better, worse, equal within a tolerance, or still open."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from vgpubench.analysis.statistics import Estimate, RatioStatistics
from vgpubench.schema.records import MAX_ROUNDS

DEFAULT_TOLERANCE_PERCENT = 3.0
"""For results that were measured without `until`."""

Outcome = Literal["better", "worse", "equal", "open"]


@dataclass(frozen=True)
class Decision:
    """What the interval of a ratio allows us to say."""

    outcome: Outcome
    tolerance_percent: float
    statistics: RatioStatistics
    higher_is_better: bool

    @property
    def is_held_open_by_brackets(self) -> bool:
        """Whether it would be open even without noise, because the Server rates were not found closely enough."""
        has_brackets = self.statistics.brackets != (1, 1)
        return self.outcome == "open" and has_brackets and self._outcome_of(self.statistics.at_best()) == "open"

    @property
    def is_held_open_by_failures(self) -> bool:
        """Whether it would be equal, had every run reached its target."""
        by_interval = _outcome(self.statistics.estimate, self.tolerance_percent, self.higher_is_better)
        return self.outcome == "open" and by_interval == "equal"

    @property
    def needs_another_round(self) -> bool:
        """Whether `until` should add a round for it: to pair it, or to narrow its interval."""
        if self.statistics.value == 0 or self.statistics.rounds >= MAX_ROUNDS:
            return False
        is_held_open = self.is_held_open_by_brackets or self.is_held_open_by_failures
        return self.statistics.rounds < 2 or (self.outcome == "open" and not is_held_open)

    @cached_property
    def rounds_needed(self) -> int | None:
        """How many more rounds of `--until` would decide it, if its ratio and its noise stayed as they are.

        None if it is not open, if it is not paired over two rounds yet, or if `MAX_ROUNDS` would not do.
        """
        if self.outcome != "open" or self.statistics.rounds < 2 or self.statistics.noise is None:
            return None
        for rounds in range(self.statistics.rounds + 1, MAX_ROUNDS + 1):
            if self._outcome_of(self.statistics.after(rounds)) != "open":
                return rounds - self.statistics.rounds
        return None

    def _outcome_of(self, ratio: RatioStatistics) -> Outcome:
        return decide(ratio, self.tolerance_percent, self.higher_is_better).outcome


def decide(ratio: RatioStatistics, tolerance_percent: float, higher_is_better: bool) -> Decision:
    """Judge a ratio by its interval. A difference that is certain, but lies within the tolerance, counts as equal."""
    outcome = _outcome(ratio.estimate, tolerance_percent, higher_is_better)
    if outcome == "equal" and ratio.has_failed_runs:
        outcome = "open"
    return Decision(outcome, tolerance_percent, ratio, higher_is_better)


def _outcome(ratio: Estimate, tolerance_percent: float, higher_is_better: bool) -> Outcome:
    if ratio.value == 0:
        return "worse"  # it does not fit, or meets its latency bound at no rate
    if ratio.low is None or ratio.high is None:
        return "open"
    tolerance = tolerance_percent / 100
    if ratio.low >= 1 - tolerance and ratio.high <= 1 + tolerance:
        return "equal"
    if ratio.covers(1):
        return "open"
    is_higher = ratio.value > 1
    return "better" if is_higher == higher_is_better else "worse"
