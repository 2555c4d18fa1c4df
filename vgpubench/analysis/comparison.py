"""Divides one result by another, or says why not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from vgpubench.analysis.conditions import DECISIVE, differences
from vgpubench.analysis.convergence import ratio_of_times
from vgpubench.analysis.decision import DEFAULT_TOLERANCE_PERCENT, Decision, decide
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate, Family, RepeatValues, ratio_of

_ALONE = Family()


@dataclass(frozen=True)
class Comparison:
    """A result over its baseline."""

    baseline: Result
    ratio: Estimate | None
    differences: tuple[str, ...] = ()
    """The conditions in which the two differ, in words."""
    obstacle: str | None = None
    """Why there is no ratio."""
    decision: Decision | None = None
    """None if there is no ratio, or if the result is its own baseline."""

    @property
    def gain(self) -> float:
        """The ratio, turned so that more is better for a latency too."""
        assert self.ratio is not None
        if self.baseline.is_throughput or self.ratio.value == 0:
            return self.ratio.value
        return 1 / self.ratio.value

    @property
    def gain_estimate(self) -> Estimate | None:
        """The `gain` with its interval. None if there is no ratio."""
        if self.ratio is None or self.baseline.is_throughput:
            return self.ratio
        return self.ratio.inverted()


def compare_per_gpu(
    result: Result, baseline: Result, family: Family = _ALONE, *, named_by_user: bool = False
) -> Comparison:
    """Compare throughputs per physical GPU, or latencies as they are. Both results must count.

    A baseline that the user named is compared even if a decisive condition differs.
    """
    differing = differences(result.conditions, baseline.conditions)
    if result.is_throughput and bool(result.allocation.gpus) != bool(baseline.allocation.gpus):
        differing["gpus"] = "that only one has a known count of GPUs, so totals are divided"
        both_values = (result.summary.repeat_values, baseline.summary.repeat_values)
    else:
        both_values = (_per_gpu(result), _per_gpu(baseline))
    return _compare(result, baseline, both_values, differing, family, named_by_user)


def compare_with_earlier(result: Result, earlier: Result) -> Comparison:
    """Compare with a result of another campaign. Never by round: if that is a copy, its rounds are our own records."""
    without_rounds = replace(earlier.summary.repeat_values, rounds=())
    unpaired = replace(earlier, summary=replace(earlier.summary, repeat_values=without_rounds))
    return compare_per_gpu(result, unpaired, named_by_user=True)


def compare_totals(result: Result, baseline: Result, family: Family, varied: Collection[str]) -> Comparison:
    """Compare totals, to find the effect of the conditions that are `varied`. Those are not stated as differences."""
    differing = differences(result.conditions, baseline.conditions)
    for name in varied:
        differing.pop(name, None)
    both_values = (result.summary.repeat_values, baseline.summary.repeat_values)
    return _compare(result, baseline, both_values, differing, family)


def compare_tenants(result: Result, baseline: Result, family: Family, profile: str) -> Comparison:
    """Compare one tenant of a profile that both results have."""
    own_values = result.summary.per_profile[profile].repeat_values
    baseline_values = baseline.summary.per_profile[profile].repeat_values
    differing = differences(result.conditions, baseline.conditions)
    without_pooling = Family(family.size)  # the pooled variance is that of totals
    return _compare(result, baseline, (own_values, baseline_values), differing, without_pooling)


def _per_gpu(result: Result) -> RepeatValues:
    gpus = result.allocation.gpus or 1
    if gpus > 1 and result.is_throughput:
        return result.summary.repeat_values.scaled(1 / gpus)
    return result.summary.repeat_values


def _compare(
    result: Result,
    baseline: Result,
    both_values: tuple[RepeatValues, RepeatValues],
    differing: Mapping[str, str],
    family: Family,
    named_by_user: bool = False,
) -> Comparison:
    own_values, baseline_values = both_values
    if baseline is result:
        is_exact = min(own_values.values) > 0 and not result.summary.harness_bound
        return Comparison(baseline, Estimate(1.0) if is_exact else None)

    decisive = [text for name, text in differing.items() if name in DECISIVE]
    obstacle = None
    if not baseline.fits:
        obstacle = f"{baseline.scenario} does not fit"
    elif result.unit != baseline.unit or result.is_throughput != baseline.is_throughput:
        obstacle = f"they differ in their unit ({result.unit} against {baseline.unit})"
    elif decisive and not named_by_user:
        obstacle = f"they differ in {'; '.join(decisive)}"
    elif min(baseline_values.values) <= 0:
        obstacle = f"{baseline.scenario} cannot meet the latency bound at any rate"
    elif result.summary.harness_bound:
        obstacle = f"{result.scenario} is harness-bound"
    elif baseline.summary.harness_bound:
        obstacle = f"{baseline.scenario} is harness-bound"
    stated = tuple(differing.values())
    if obstacle is not None:
        return Comparison(baseline, None, stated, obstacle)

    until_percent = result.summary.until_percent or baseline.summary.until_percent
    divide = ratio_of_times if result.is_time_to_quality else ratio_of
    ratio = divide(own_values, baseline_values, family, is_sequential=until_percent is not None)
    decision = decide(ratio, until_percent or DEFAULT_TOLERANCE_PERCENT, higher_is_better=result.is_throughput)
    return Comparison(baseline, ratio.estimate, stated, decision=decision)
