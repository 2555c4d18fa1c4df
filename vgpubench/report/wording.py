"""How numbers and names are written for people."""

import math

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.schema.records import DOES_NOT_FIT, Convergence, Metric

MISSING = "–"


def number(value: float | None) -> str:
    """Three significant digits or more, never with an exponent."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    decimals = max(2 - magnitude, 0)
    return f"{value:,.{decimals}f}"


def percent(share: float | None) -> str:
    """A part of 1, as a percentage."""
    return MISSING if share is None else f"{share:.1%}"


def metric_value(metric: Metric | None) -> str:
    """A metric's value with its unit."""
    if metric is None:
        return MISSING
    if metric.unit == "share":
        return percent(metric.value)
    return f"{number(metric.value)} {metric.unit}".strip()


def interval(estimate: Estimate | None) -> str:
    """Such as `98.2–103`."""
    if estimate is None or estimate.low is None:
        return MISSING
    return f"{number(estimate.low)}–{number(estimate.high)}"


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
    if _is_published_time(result):
        return f"{estimate.value:,.2f} {result.unit}"
    text = f"{number(estimate.value)} {result.unit}"
    if not result.summary.harness_bound:
        return text
    return f"≥ {text}" if result.is_throughput else f"≤ {text}"


def time_to_target(result: Result) -> str:
    """Such as `ResNet50: box reaches top-1 75.9% in 27.38 min.`"""
    target = target_of(result.summary.runs[0].convergence)
    return f"{result.subject.model_title}: {name_in_group(result)} reaches {target} in {headline(result)}."


def target_of(run: Convergence) -> str:
    return "its target" if run.target is None else f"{run.measure} {run.target:g}{run.unit}"


def headline_interval(result: Result) -> str:
    """The interval of a result's `headline`, with as many decimals as that has."""
    estimate = result.summary.estimate
    if estimate is not None and estimate.low is not None and _is_published_time(result):
        return f"{estimate.low:,.2f}–{estimate.high:,.2f}"
    return interval(estimate)


def _is_published_time(result: Result) -> bool:
    """Whether it is an imported time to quality, which MLPerf publishes to a hundredth of a minute."""
    return result.evidence.is_imported and bool(result.summary.runs)


def factor(estimate: Estimate | None) -> str:
    """Such as `1.210 (1.18–1.24)`."""
    if estimate is None:
        return MISSING
    if estimate.low is None:
        return f"{estimate.value:.3f}"
    return f"{estimate.value:.3f} ({estimate.low:.2f}–{estimate.high:.2f})"


def ratio(result: Result, comparison: Comparison | None) -> str:
    """A result over its baseline, or the word `baseline` if it is that itself."""
    if comparison is None:
        return MISSING
    if comparison.baseline is result:
        return "baseline"
    return factor(comparison.ratio)


def speedup(result: Result, comparison: Comparison | None) -> str:
    """Like `ratio`, but a shorter time gives a larger figure."""
    if comparison is None or comparison.baseline is result:
        return ratio(result, comparison)
    return factor(comparison.gain_estimate)


def decision(comparison: Comparison | None) -> str:
    """`better`, `worse`, `open`, or such as `equal within 3%`."""
    if comparison is None or comparison.decision is None:
        return MISSING
    if comparison.decision.outcome == "equal":
        return f"equal within {comparison.decision.tolerance_percent:g}%"
    return comparison.decision.outcome


def name_in_group(result: Result) -> str:
    """A result's scenario, with the part of its variant that its group's title does not give."""
    subject = result.subject
    rest = subject.variant.replace(subject.workload.variant, "", 1)
    rest = rest.replace(", , ", ", ").strip(", ")
    return f"{subject.scenario} ({rest})" if rest else subject.scenario


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."
