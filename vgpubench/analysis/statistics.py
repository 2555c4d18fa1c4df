"""95% intervals over repeats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from scipy.special import stdtrit

_QUANTILE = 0.975


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None

    def covers(self, value: float) -> bool:
        return self.low is not None and self.high is not None and self.low <= value <= self.high

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low and self.low * factor, self.high and self.high * factor)


@dataclass(frozen=True)
class Sample:
    values: Sequence[float]
    headroom: float = 1.0
    """Server: the true highest rate lies between the chosen rate and this many times it."""

    def scaled(self, factor: float) -> "Sample":
        return Sample([value * factor for value in self.values], self.headroom)


def mean_of(sample: Sample) -> Estimate:
    mean, count = fmean(sample.values), len(sample.values)
    if count < 2:
        return Estimate(mean)
    half = float(stdtrit(count - 1, _QUANTILE)) * math.sqrt(variance(sample.values) / count)
    return Estimate(mean, max(mean - half, 0), (mean + half) * sample.headroom)


def ratio_of(top: Sample, bottom: Sample) -> Estimate | None:
    """The ratio of the means, with Welch's interval on logarithms. None if `bottom` is zero."""
    if min(bottom.values) <= 0:
        return None
    ratio = fmean(top.values) / fmean(bottom.values)
    if min(len(top.values), len(bottom.values)) < 2 or min(top.values) <= 0:
        return Estimate(ratio)
    parts = [(variance(map(math.log, s.values)) / len(s.values), len(s.values) - 1) for s in (top, bottom)]
    spread, factor = sum(part for part, _ in parts), 1.0
    if spread > 0:
        freedom = 1 / sum((part / spread) ** 2 / degrees for part, degrees in parts)
        factor = math.exp(float(stdtrit(freedom, _QUANTILE)) * math.sqrt(spread))
    return Estimate(ratio, ratio / factor / bottom.headroom, ratio * factor * top.headroom)
