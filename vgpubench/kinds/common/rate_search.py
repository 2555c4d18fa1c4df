"""Finds the highest Server rate that meets a latency bound. Pure.

The search keeps a bracket: the highest rate that passed, and the lowest above it that failed. In a queue the
reciprocal of the tail latency falls almost linearly with the rate, and reaches zero at the Offline rate. Each probe is
aimed along that line, but kept where bisection could still close the bracket with the probes that are left.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Self

from scipy.special import bdtr

_FIRST_PROBE = 0.75
"""As a part of the Offline rate."""
_LOWEST_RATE = 1 / 64
_CONFIDENCE = 0.99
"""Of LoadGen's early stopping."""


@dataclass(frozen=True)
class Probe:
    """A rate that was sent, and the tail latency that it gave."""

    qps: float
    tail_ms: float


@dataclass(frozen=True)
class RateSearch:
    """One profile's search, with its probes so far."""

    offline_qps: float
    bound_ms: float
    resolution: float
    """The search ends when the bracket is this narrow, as a part of the rate."""
    budget: int
    """The most probes that it may make."""
    aim: float = 1.0
    """A probe passes below this part of the bound."""
    probes: tuple[Probe, ...] = ()

    def with_probe(self, probe: Probe) -> Self:
        return replace(self, probes=(*self.probes, probe))

    @property
    def lowest_qps(self) -> float:
        """The lowest rate worth trying. Below it a tenant is idle between queries, so a run only takes longer."""
        return self.offline_qps * _LOWEST_RATE

    @property
    def passed(self) -> Probe | None:
        """The highest probe that passed. Disturbances only add latency, so it outweighs any failure below it."""
        passes = [probe for probe in self.probes if probe.tail_ms <= self._target_ms]
        return max(passes, key=lambda probe: probe.qps, default=None)

    @property
    def best_qps(self) -> float:
        """The rate to confirm. If no probe passed, it is a guess below them all."""
        return self.passed.qps if self.passed else self._below_all_probes()

    def next_qps(self) -> float | None:
        """The next rate to probe, or None when the search is over."""
        if len(self.probes) >= self.budget:
            return None
        low = self.passed
        if low is None:
            return self._below_all_probes()
        high = self._lowest_failure(self._target_ms) or self._saturation

        # Widths are logarithms of ratios of rates. The tiny factors allow for rounding.
        width = math.log(high.qps / low.qps)
        final_width = math.log1p(self.resolution) * (1 - 1e-9)
        is_closed = width <= final_width * (1 + 1e-6)
        if self._failure_looks_like_a_stall(low, high, is_closed):
            return high.qps
        if is_closed:
            return None
        return low.qps * math.exp(self._step_into_bracket(low, high, width, final_width))

    def lowered(self, failed: Probe, failures: int) -> float:
        """The rate to try after a confirmation failed. Each failure takes a larger step down, up to a half."""
        doublings = min(failures - 1, 8)
        divisor = min((1 + self.resolution) ** (2**doublings), 2)
        highest_qps = failed.qps / divisor
        saturation = Probe(max(self.offline_qps, failed.qps), math.inf)
        # One stall can make a tail huge, so the line is trusted only so far.
        lowest_qps = highest_qps * (1 - 2 * self.resolution)
        return _clamp(self._qps_at_target(failed, saturation), lowest_qps, highest_qps)

    @property
    def _target_ms(self) -> float:
        return self.bound_ms * self.aim

    @property
    def _saturation(self) -> Probe:
        """At the Offline rate the queue grows without end."""
        return Probe(self.offline_qps, math.inf)

    def _lowest_failure(self, limit_ms: float) -> Probe | None:
        """The lowest probe above `passed` whose tail was over this limit."""
        passed_qps = self.passed.qps if self.passed else 0
        failures = [probe for probe in self.probes if probe.tail_ms > limit_ms and probe.qps > passed_qps]
        return min(failures, key=lambda probe: (probe.qps, probe.tail_ms), default=None)

    def _below_all_probes(self) -> float:
        """The rate to try while no probe has passed."""
        lowest = self._lowest_failure(self._target_ms)
        if lowest is None:
            return self.offline_qps * _FIRST_PROBE
        guess = _clamp(self._qps_at_target(lowest, self._saturation), lowest.qps / 2, lowest.qps * 0.85)
        return max(guess, self.lowest_qps)

    def _step_into_bracket(self, low: Probe, high: Probe, width: float, final_width: float) -> float:
        """How far above `low` to probe, as the logarithm of the ratio of the rates."""
        later_probes = self.budget - len(self.probes) - 1
        closable_width = final_width * 2**later_probes
        if width <= 2 * final_width or width >= 2 * closable_width:
            return width / 2

        step = math.log(self._qps_at_target(low, high) / low.qps)
        if step > width - 1.5 * final_width:  # nearly as good a guess, and a pass there closes the bracket
            step = width - final_width
        # Whichever way the probe goes, the part of the bracket that is left must be closable.
        shortest = max(final_width, width - closable_width)
        longest = min(width - final_width, closable_width)
        return _clamp(step, shortest, longest)

    def _qps_at_target(self, first: Probe, second: Probe) -> float:
        """The rate at which the line through two probes meets the target latency."""
        fall_between_probes = 1 / first.tail_ms - 1 / second.tail_ms
        fall_to_target = 1 / first.tail_ms - 1 / self._target_ms
        return first.qps + (second.qps - first.qps) * fall_to_target / fall_between_probes

    def _failure_looks_like_a_stall(self, low: Probe, high: Probe, is_closed: bool) -> bool:
        """Whether the failure `high` is worth a second probe, because later passes say that it should have passed."""
        probes_at_that_rate = [probe for probe in self.probes if probe.qps == high.qps]
        if len(probes_at_that_rate) != 1:
            return False
        later = self.probes[self.probes.index(high) + 1 :]
        later_ones_passed = bool(later) and all(probe.tail_ms <= self._target_ms for probe in later)
        if not is_closed and not later_ones_passed:
            return False
        expected_ms = low.tail_ms * (self.offline_qps - low.qps) / max(self.offline_qps - high.qps, 1e-9)
        return expected_ms < self._target_ms and high.tail_ms > 1.5 * expected_ms


def _clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@cache
def tolerated_late(queries: int, percentile: float) -> int:
    """How many of these queries LoadGen's early stopping lets exceed the bound."""

    def is_too_many(late: int) -> bool:
        return bool(bdtr(late, queries, 1 - percentile / 100) > 1 - _CONFIDENCE)

    fewest_too_many = bisect_left(range(queries + 1), True, key=is_too_many)
    return max(fewest_too_many - 1, 0)


def tail_ms(latency_ms: Mapping[str, float], queries: int, late_share: float) -> float:
    """The latency that `late_share` of a run's queries exceeded, between the percentiles that LoadGen logs."""
    share_of_slowest = 0.5 / queries
    if late_share <= share_of_slowest:
        return latency_ms["max"]

    # Each point is the share of the queries that were slower than a latency, and that latency.
    points = [(share_of_slowest, latency_ms["max"])]
    for name, milliseconds in latency_ms.items():
        if name.startswith("p"):
            slower_share = 1 - float(name.removeprefix("p")) / 100
            if slower_share > share_of_slowest:
                points.append((slower_share, milliseconds))
    points.sort()
    for (rare_share, slow_ms), (common_share, fast_ms) in pairwise(points):
        if late_share <= common_share:
            way_between = math.log(late_share / rare_share) / math.log(common_share / rare_share)
            return slow_ms + (fast_ms - slow_ms) * way_between
    return points[-1][1]
