"""The line on a model and mode whose results give nothing to choose between."""

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.choices import uncompared_splits
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.report import wording
from vgpubench.report.recommendations.recommendation import MOST_NAMED, Recommendation
from vgpubench.report.wording import joined, name_in_group


def without_a_choice(group: Group, named_baseline: str | None) -> Recommendation:
    """A lone result's figure, or else why there is no recommendation."""
    first = group.results[0]
    if len(group.compared) == 1 and _trouble_with(first) is None:
        name = name_in_group(first) if first.evidence.is_imported else wording.capitalised(wording.layout_name(first))
        headline = f"{name}: {wording.headline_with_interval(first)}."
        return Recommendation(group.title, "no verdict", headline, _lone_reason(first), (), first, (first,))

    troubled = [result for result in group.results if _trouble_with(result)]
    if troubled:
        cause = troubled[0]
        reason = f"{_trouble_with(cause)}{_figures_of_the_others(group)}"
    else:
        cause = (uncompared_splits(group) or [first])[0]
        (compared,) = [each for each in group.compared if each.result is cause]
        reason = _why_nothing_is_compared(compared, named_baseline)
    return Recommendation(group.title, "no verdict", "No recommendation.", reason, (), cause, (cause,))


def _lone_reason(result: Result) -> str:
    if result.is_time_to_quality:
        return f"That is the time to reach {wording.target_of(result.summary.runs[0].convergence)}."
    return "Nothing was measured beside it."


def _trouble_with(result: Result) -> str | None:
    """A sentence on why a result cannot enter a ratio. None if it can."""
    name = name_in_group(result)
    if result.never_converges:
        return f"Too few runs of {name} reached the target."
    if not result.counts:
        return f"No measurement of {name} counts."
    if not result.fits:
        return f"The model does not fit {name}."
    if result.throughput == 0:
        return f"{name} cannot meet the latency bound at any rate."
    if result.summary.harness_bound:
        return f"The harness may be the limit for {name}, at {wording.headline(result)}."
    return None


def _figures_of_the_others(group: Group) -> str:
    """After a space, a sentence with the results that have no trouble. Empty if all have."""
    sound = [result for result in group.results if _trouble_with(result) is None]
    figures = [f"{wording.headline(result)} for {name_in_group(result)}" for result in sound]
    return f" The rest gave {joined(figures, MOST_NAMED)}." if figures else ""


def _why_nothing_is_compared(compared: ComparedResult, named_baseline: str | None) -> str:
    result = compared.result
    comparison = compared.comparison
    if comparison is not None and comparison.obstacle is not None:
        return (
            f"{name_in_group(result)} is not compared with {name_in_group(comparison.baseline)}: {comparison.obstacle}."
        )
    if named_baseline is not None and comparison is None:
        return f"{named_baseline} has no result to compare with."
    if result.is_distributed:
        return "No job was measured beside a smaller one on its platform."
    whole = "a whole GPU" if result.allocation.gpus else "one tenant with all the cores"
    return f"No full split was measured beside {whole}."
