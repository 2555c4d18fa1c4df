"""Follows a Server rate's bracket after its search. Pure.

Each repeat confirms the lower end, and a failure lowers it. A confirmation cannot show that the search was unlucky or
slowed, so later rounds also make *limit checks*: probes at the upper end, which raise it if they keep the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vgpubench.kinds.common.rate_search import Probe, RateSearch

_FAILURES_TO_TRUST = 2
"""In so many turns a limit check must fail. Near the true rate, any one run fails about half of the time."""
_MAX_RAISES = 5
"""After so many, the upper end is no longer sought, and is the Offline rate's."""


@dataclass(frozen=True)
class RunAtRate:
    """What one probe or confirmation showed of a profile."""

    probe: Probe
    is_confirmation: bool
    kept_the_bound: bool


@dataclass(frozen=True)
class RateBracket:
    """The range in which one profile's highest rate lies."""

    search: RateSearch
    runs: Sequence[RunAtRate]
    """All probes and confirmations, the search's too, oldest first."""
    highest_offline_qps: float
    probes_are_as_hard: bool = False
    """Whether a probe's arrivals are chosen to be as hard to serve as a confirmation's."""

    @cached_property
    def qps(self) -> float | None:
        """The search's rate at first, then the last confirmation's, lowered if that failed. None if it cannot be."""
        confirmations = [run for run in self.runs if run.is_confirmation]
        if not confirmations:
            return self.search.best_qps
        last = confirmations[-1]
        if last.kept_the_bound:
            return last.probe.qps
        if last.probe.qps <= self.search.lowest_qps:
            return None
        failures = len([run for run in confirmations if not run.kept_the_bound])
        return max(self.search.lowered(last.probe, failures), self.search.lowest_qps)

    @property
    def limit_qps(self) -> float:
        """The upper end: the lowest rate that broke the bound, or a step above the Offline rate.

        One stall can fail a run. So a failure sets no limit if a run that was as hard kept the bound at that rate or
        above. If a limit check kept the bound, no failure of the search sets one, and the end is a step above that
        check. Each step is twice the last.
        """
        assert self.qps is not None
        kept_rates = self._rates_kept_in_checks
        evidence = self._checks if kept_rates else self.runs
        kept_qps = max([self.qps, *kept_rates])
        too_high = [self.highest_offline_qps * (1 + self.search.resolution)]
        for run in evidence:
            if not run.kept_the_bound:
                too_high.append(run.probe.qps)
            elif run.is_confirmation or self.probes_are_as_hard:
                kept_qps = max(kept_qps, run.probe.qps)

        doublings = max(len(kept_rates) - 1, 0)
        one_step_up_qps = kept_qps * (1 + self.search.resolution) ** (2**doublings)
        if 0 < len(kept_rates) < _MAX_RAISES:
            too_high.append(one_step_up_qps)
        return min((limit for limit in too_high if limit > kept_qps), default=one_step_up_qps)

    @property
    def needs_limit_check(self) -> bool:
        """Whether to probe the upper end before the next confirmation. A turn goes on until one such probe fails."""
        if self.qps is None or not self._checks_by_turn or len(self._rates_kept_in_checks) >= _MAX_RAISES:
            return False
        has_failed = [any(not check.kept_the_bound for check in checks) for checks in self._checks_by_turn]
        return not has_failed[-1] and sum(has_failed) < _FAILURES_TO_TRUST

    @cached_property
    def _checks_by_turn(self) -> list[list[RunAtRate]]:
        """For each confirmation, the probes above the chosen rate that were made between it and the next."""
        assert self.qps is not None
        turns: list[list[RunAtRate]] = []
        for run in self.runs:
            if run.is_confirmation:
                turns.append([])
            elif turns and run.probe.qps > self.qps:
                turns[-1].append(run)
        return turns

    @property
    def _checks(self) -> list[RunAtRate]:
        return [check for checks in self._checks_by_turn for check in checks]

    @property
    def _rates_kept_in_checks(self) -> set[float]:
        return {check.probe.qps for check in self._checks if check.kept_the_bound}
