"""Finds the highest Server rate that meets a latency bound. Pure.

In a queue the reciprocal of the tail latency falls almost linearly with the rate, and reaches zero
at the Offline rate. Each probe is aimed along that line, but kept where bisection could still
finish within the budget.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from scipy.special import bdtr

_FIRST_PROBE = 0.75
_LOWEST_RATE = 1 / 64
_CONFIDENCE = 0.99


@dataclass(frozen=True)
class Probe:
    qps: float
    tail_ms: float


@dataclass(frozen=True)
class RateSearch:
    offline_qps: float
    bound_ms: float
    resolution: float
    budget: int
    aim: float = 1.0
    probes: tuple[Probe, ...] = ()

    @property
    def _target_ms(self) -> float:
        return self.bound_ms * self.aim

    @property
    def lowest_qps(self) -> float:
        """Below it a tenant is idle between queries, so a lower rate would only take longer."""
        return self.offline_qps * _LOWEST_RATE

    @property
    def passed(self) -> Probe | None:
        """Disturbances only add latency, so a pass outweighs any failure at or below its rate."""
        passes = [probe for probe in self.probes if probe.tail_ms <= self._target_ms]
        return max(passes, key=lambda probe: probe.qps, default=None)

    def _first_failure(self, above_ms: float) -> Probe | None:
        floor = self.passed.qps if self.passed else 0
        failures = [probe for probe in self.probes if probe.tail_ms > above_ms and probe.qps > floor]
        return min(failures, key=lambda probe: (probe.qps, probe.tail_ms), default=None)

    @property
    def limit_qps(self) -> float:
        """The upper end of the bracket: the lowest rate that broke the bound, or the Offline rate."""
        failure = self._first_failure(self.bound_ms)
        return failure.qps if failure else self.offline_qps

    @property
    def best_qps(self) -> float:
        """The rate to confirm. If no probe passed, it is a guess below them all."""
        return self.passed.qps if self.passed else self._descend()

    def next_qps(self) -> float | None:
        """The next rate to probe, or None when the search is over."""
        left = self.budget - len(self.probes) - 1
        if left < 0:
            return None
        if (low := self.passed) is None:
            return self._descend()
        high = self._first_failure(self._target_ms) or Probe(self.offline_qps, math.inf)
        width, step = math.log(high.qps / low.qps), math.log1p(self.resolution) * (1 - 1e-9)
        closed = width <= step * (1 + 1e-6)
        if self._doubted(low, high, closed):
            return high.qps
        if closed:
            return None
        reach = step * 2**left
        if width <= 2 * step or width >= 2 * reach:
            return low.qps * math.exp(width / 2)
        guess = math.log(self._crossing(low, high) / low.qps)
        if guess > width - 1.5 * step:  # nearly as good a guess, and a pass there closes the bracket
            guess = width - step
        return low.qps * math.exp(min(max(guess, step, width - reach), width - step, reach))

    def lowered(self, failed: Probe, failures: int) -> float:
        """The rate to try after a confirmation failed. Each failure takes a larger step, up to a half."""
        along_the_line = self._crossing(failed, Probe(max(self.offline_qps, failed.qps), math.inf))
        at_most = failed.qps / min((1 + self.resolution) ** (2 ** min(failures - 1, 8)), 2)
        # One stall can make a tail huge, so the line is trusted only so far.
        return min(at_most, max(along_the_line, at_most * (1 - 2 * self.resolution)))

    def _descend(self) -> float:
        if (lowest := self._first_failure(self._target_ms)) is None:
            return self.offline_qps * _FIRST_PROBE
        guess = self._crossing(lowest, Probe(self.offline_qps, math.inf))
        return max(min(max(guess, lowest.qps / 2), lowest.qps * 0.85), self.lowest_qps)

    def _crossing(self, one: Probe, other: Probe) -> float:
        slope = 1 / one.tail_ms - 1 / other.tail_ms
        return one.qps + (other.qps - one.qps) * (1 / one.tail_ms - 1 / self._target_ms) / slope

    def _doubted(self, low: Probe, high: Probe, closed: bool) -> bool:
        """Whether a failure looks like a disturbance: later passes say that it should have passed."""
        if [probe.qps for probe in self.probes].count(high.qps) != 1:
            return False
        later = self.probes[self.probes.index(high) + 1 :]
        if not closed and (not later or any(probe.tail_ms > self._target_ms for probe in later)):
            return False
        expected_ms = low.tail_ms * (self.offline_qps - low.qps) / max(self.offline_qps - high.qps, 1e-9)
        return expected_ms < self._target_ms and high.tail_ms > 1.5 * expected_ms


@cache
def tolerated_late(queries: int, percentile: float) -> int:
    """How many of these queries LoadGen's early stopping lets exceed the bound."""
    low, high = 0, queries
    while low < high:
        middle = (low + high + 1) // 2
        if bdtr(middle, queries, 1 - percentile / 100) <= 1 - _CONFIDENCE:
            low = middle
        else:
            high = middle - 1
    return low


def tail_ms(latency_ms: Mapping[str, float], queries: int, late_share: float) -> float:
    """The latency that `late_share` of a run's queries exceeded, between the percentiles LoadGen logs."""
    points = [(1 - float(name[1:]) / 100, ms) for name, ms in latency_ms.items() if name.startswith("p")]
    rarest = 0.5 / queries
    points = sorted([(rarest, latency_ms["max"]), *(point for point in points if point[0] > rarest)])
    if late_share <= rarest:
        return latency_ms["max"]
    for (rare, slow), (common, fast) in pairwise(points):
        if late_share <= common:
            return slow + (fast - slow) * math.log(late_share / rare) / math.log(common / rare)
    return points[-1][1]
