"""How results, comparisons and names are written for people."""

from collections.abc import Iterable

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.result import Result, rounded_bound
from vgpubench.analysis.statistics import Estimate
from vgpubench.report import figures
from vgpubench.report.figures import MISSING
from vgpubench.schema.records import DOES_NOT_FIT, Convergence, Metric

_FEWEST_MINUTES = 2
"""A shorter time to quality is given in seconds."""


def metric_value(metric: Metric | None) -> str:
    """A metric's value with its unit."""
    if metric is None:
        return MISSING
    if metric.unit == "share":
        return figures.percent(metric.value)
    return f"{figures.rounded(metric.value)} {metric.unit}".strip()


def shown_unit(result: Result) -> tuple[str, float]:
    """The unit in which a result is shown, and what its values are multiplied by for that."""
    estimate = result.summary.estimate
    if result.is_time_to_quality and estimate is not None and estimate.value < _FEWEST_MINUTES:
        return ("min", 1) if result.evidence.is_imported else ("s", 60)
    return result.unit or "", 1


def headline(result: Result) -> str:
    """A result's mean with its unit. A harness-bound one is marked as a bound."""
    estimate = result.summary.estimate
    if result.never_converges:
        has_diverged = any(run.convergence.outcome == "diverged" for run in result.summary.runs)
        return "diverged" if has_diverged else "not converged"
    if estimate is None:
        return "does not count"
    if not result.fits:
        return DOES_NOT_FIT
    unit, scale = shown_unit(result)
    if _is_published_time(result):
        return f"{estimate.value:,.2f} {unit}"
    if result.evidence.is_imported:
        return f"{figures.number(estimate.value)} {unit}"
    if result.summary.harness_bound:
        return f"{'≥' if result.is_throughput else '≤'} {figures.rounded(rounded_bound(result))} {unit}"
    return f"{figures.mean(estimate.scaled(scale))} {unit}"


def headline_interval(result: Result) -> str:
    """The interval of a result's `headline`, in its unit and with its digits."""
    estimate = result.summary.estimate
    if estimate is None or not result.fits:
        return MISSING
    if estimate.low is not None and _is_published_time(result):
        return f"{estimate.low:,.2f}–{estimate.high:,.2f}"
    _, scale = shown_unit(result)
    return figures.interval(estimate.scaled(scale))


def headline_with_interval(result: Result) -> str:
    """Such as `24 samples/s (95% interval 19–29)`."""
    interval = headline_interval(result)
    return headline(result) if interval == MISSING else f"{headline(result)} (95% interval {interval})"


def _is_published_time(result: Result) -> bool:
    """Whether it is an imported time to quality, which MLPerf publishes to a hundredth of a minute."""
    return result.evidence.is_imported and bool(result.summary.runs)


def target_of(run: Convergence) -> str:
    return "its target" if run.target is None else f"{run.measure} {run.target:g}{run.unit}"


def ratio(result: Result, comparison: Comparison | None) -> str:
    """A result over its baseline, or the word `baseline` if it is that itself."""
    if comparison is None:
        return MISSING
    if comparison.baseline is result:
        return "baseline"
    return figures.factor(comparison.ratio)


def speedup(result: Result, comparison: Comparison | None) -> str:
    """Like `ratio`, but a shorter time gives a larger figure."""
    if comparison is None or comparison.baseline is result:
        return ratio(result, comparison)
    return figures.factor(comparison.gain_estimate)


def quantity(result: Result) -> str:
    """What a result measures: `throughput`, `time` or `latency`."""
    if result.is_throughput:
        return "throughput"
    return "time" if result.is_time_to_quality else "latency"


def difference(result: Result, ratio: Estimate) -> str:
    """Such as `21% more throughput`."""
    direction = "more" if ratio.value >= 1 else "less"
    return f"{figures.size_of_change(ratio)} {direction} {quantity(result)}"


def per_gpu(result: Result, baseline: Result) -> str:
    """`per GPU` if a ratio that is per GPU differs from that of the totals, and otherwise nothing."""
    gpus = result.allocation.gpus
    baseline_gpus = baseline.allocation.gpus
    return "per GPU" if result.is_throughput and gpus and baseline_gpus and gpus != baseline_gpus else ""


def decision(comparison: Comparison | None) -> str:
    """`better`, `worse`, `open`, or such as `equal within 3%`."""
    if comparison is None or comparison.decision is None:
        return MISSING
    if comparison.decision.outcome == "equal":
        return f"equal within {comparison.decision.tolerance_percent:g}%"
    return comparison.decision.outcome


def own_variant(result: Result) -> str:
    """The part of a result's variant that its group's title does not give, such as its point of a sweep."""
    subject = result.subject
    rest = subject.variant.replace(subject.workload.variant, "", 1)
    if subject.readable_name is not None:  # it has the MLPerf round where that matters
        rest = rest.removeprefix(result.evidence.mlperf_round or "")
    return rest.replace(", , ", ", ").strip(", ")


def name_in_group(result: Result) -> str:
    """A result's scenario, with its `own_variant`."""
    name = result.subject.scenario_title
    variant = own_variant(result)
    return f"{name} ({variant})" if variant else name


def workload_title(result: Result) -> str:
    return result.subject.title


def layout_name(result: Result) -> str:
    """How a result's scenario shares the hardware, such as `the whole GPU` or `7 × 1g.10gb`."""
    allocation = result.allocation
    if result.is_distributed:
        return counted(result.ranks or result.evidence.latest_job.ranks or 0, "rank")
    if allocation.share is None:
        return result.subject.scenario_title
    if allocation.is_whole_gpus:
        return "the whole GPU"
    if allocation.is_unsplit and not allocation.gpus:
        return "all cores as one tenant"
    if allocation.is_unsplit and allocation.is_mig:
        return f"one {allocation.first_profile} slice"
    return allocation.layout_of_one_gpu


def layout_title(result: Result) -> str:
    """The `layout_name` as a table has it, with the part of the GPU that it uses unless that is all."""
    title = layout_name(result).removeprefix("the ")
    allocation = result.allocation
    if allocation.gpus and allocation.is_partial and not allocation.is_mixed and not result.is_distributed:
        return f"{title}, {allocation.share:.0%} of the GPU"
    return title


def joined(names: Iterable[str], most: int = 4) -> str:
    """The distinct names, such as `a, b and c`. If several follow the first `most`, they are counted."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > most + 1:
        distinct = [*distinct[:most], f"{len(distinct) - most} more"]
    if len(distinct) < 2:
        return "".join(distinct)
    return f"{', '.join(distinct[:-1])} and {distinct[-1]}"


def counted(count: int, noun: str) -> str:
    """Such as `1 scenario` or `5,000 measurements`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def capitalised(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}"


def with_full_stop(text: str) -> str:
    return f"{text.removesuffix('.')}."


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return with_full_stop(capitalised(text))
