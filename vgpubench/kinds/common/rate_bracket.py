"""Follows a Server rate's bracket after its search. Pure.

Each repeat confirms the lower end, and a failure lowers it. A confirmation cannot show that the search was unlucky or
slowed, so the next round also makes *limit checks*: probes at the upper end, which raise it if they keep the bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vgpubench.kinds.common.rate_search import Probe, RateSearch

_FAILURES_TO_TRUST = 2
"""So many limit checks must fail. Near the true rate, any one run fails about half of the time."""
_MAX_KEPT_CHECKS = 5
"""Once so many rates have kept the bound in checks, the upper end is no longer sought."""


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
        above. If a limit check kept the bound, the search ran at a bad time, and only checks set a limit.
        """
        evidence = self._checks if self._rates_kept_in_checks else self.runs
        too_high = [run.probe.qps for run in evidence if not run.kept_the_bound]
        too_high.append(self.highest_offline_qps * (1 + self.search.resolution))
        return min((qps for qps in too_high if qps > self._highest_kept_qps), default=self._one_step_up_qps)

    @property
    def check_qps(self) -> float | None:
        """The rate of the next limit check: the upper end, or a step above a check that kept the bound.

        None once enough checks have failed, or too many have not.
        """
        failures = [check for check in self._checks if not check.kept_the_bound]
        if len(failures) >= _FAILURES_TO_TRUST or len(self._rates_kept_in_checks) >= _MAX_KEPT_CHECKS:
            return None
        return min(self.limit_qps, self._one_step_up_qps) if self._rates_kept_in_checks else self.limit_qps

    @cached_property
    def _highest_kept_qps(self) -> float:
        """Of the runs that are trusted to show that a rate can be kept."""
        assert self.qps is not None
        as_hard = [run for run in self.runs if run.is_confirmation or self.probes_are_as_hard]
        return max([self.qps, *self._rates_kept_in_checks, *(run.probe.qps for run in as_hard if run.kept_the_bound)])

    @property
    def _one_step_up_qps(self) -> float:
        """The first step is the search's resolution, and each is twice the last."""
        doublings = max(len(self._rates_kept_in_checks) - 1, 0)
        return self._highest_kept_qps * math.pow(1 + self.search.resolution, 2**doublings)

    @cached_property
    def _checks(self) -> list[RunAtRate]:
        """The probes since the first confirmation that were above the rate chosen then.

        A probe at the chosen rate only kept a neighbour company.
        """
        assert self.qps is not None
        first = next((position for position, run in enumerate(self.runs) if run.is_confirmation), len(self.runs))
        chosen_qps = self.qps
        checks = []
        for run in reversed(self.runs[first:]):
            if run.is_confirmation:
                chosen_qps = run.probe.qps
            elif run.probe.qps > chosen_qps:
                checks.append(run)
        return checks

    @cached_property
    def _rates_kept_in_checks(self) -> set[float]:
        return {check.probe.qps for check in self._checks if check.kept_the_bound}
