"""Means and ratios over repeats, with their 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, variance

from scipy.special import stdtrit

_QUANTILE = 0.975
"""The upper end of a two-sided 95% interval."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. A single repeat gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    def covers(self, value: float) -> bool:
        """Whether it has an interval, and the value lies in it."""
        if self.low is None or self.high is None:
            return False
        return self.low <= value <= self.high

    def scaled(self, factor: float) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(self.value * factor)
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class RepeatValues:
    """One value from each repeat."""

    values: Sequence[float] = ()
    bracket: float = 1.0
    """In Server mode, the true highest rate lies between the chosen rate and this many times it."""

    def scaled(self, factor: float) -> "RepeatValues":
        return RepeatValues([value * factor for value in self.values], self.bracket)

    @cached_property
    def variance_of_log_mean(self) -> float:
        """The variance of the mean of its logarithms. It is kept, because one baseline enters many ratios."""
        return variance(map(math.log, self.values)) / len(self.values)


def mean_of(repeat_values: RepeatValues) -> Estimate:
    """The mean, with Student's interval. The rate search's bracket widens it upwards."""
    mean = fmean(repeat_values.values)
    count = len(repeat_values.values)
    if count < 2:
        return Estimate(mean)
    half_width = _t_quantile(count - 1) * math.sqrt(variance(repeat_values.values) / count)
    return Estimate(mean, low=max(mean - half_width, 0), high=(mean + half_width) * repeat_values.bracket)


def ratio_of(top: RepeatValues, bottom: RepeatValues) -> Estimate | None:
    """The ratio of the means, with Welch's interval on logarithms. None if a repeat of `bottom` is zero."""
    if min(bottom.values) <= 0:
        return None
    ratio = fmean(top.values) / fmean(bottom.values)
    if len(top.values) < 2 or len(bottom.values) < 2 or min(top.values) <= 0:
        return Estimate(ratio)
    factor = math.exp(_welch_half_width(top, bottom))
    return Estimate(ratio, low=ratio / factor / bottom.bracket, high=ratio * factor * top.bracket)


def _welch_half_width(first: RepeatValues, second: RepeatValues) -> float:
    """Half the interval of the difference between the means of the logarithms."""
    first_variance = first.variance_of_log_mean
    second_variance = second.variance_of_log_mean
    total_variance = first_variance + second_variance
    if total_variance == 0:
        return 0
    # The Welch–Satterthwaite equation.
    first_term = (first_variance / total_variance) ** 2 / (len(first.values) - 1)
    second_term = (second_variance / total_variance) ** 2 / (len(second.values) - 1)
    degrees_of_freedom = 1 / (first_term + second_term)
    return _t_quantile(degrees_of_freedom) * math.sqrt(total_variance)


def _t_quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, _QUANTILE))
