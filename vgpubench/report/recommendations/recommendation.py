"""A recommendation, and what all of them say of a comparison: how sure it is, and what is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Group
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.report import figures, wording

Certainty = Literal["clear", "likely", "equal", "open", "no verdict"]
"""A difference is only `likely` if noise cannot explain it, but something that its interval leaves out could."""

MOST_NAMED = 3
_ONE_SEARCH = "The interval leaves out how much another search for the Server rates would differ."


@dataclass(frozen=True)
class Recommendation:
    """What to do about one workload, and how sure that is."""

    workload: str
    """Such as `BERT, Offline`."""
    certainty: Certainty
    headline: str
    """Such as `Use 7 × 1g.10gb.`"""
    reason: str
    """The gain and its interval."""
    doubts: Sequence[str]
    """Sentences."""
    result: Result
    rests_on: Sequence[Result]
    """The results whose caveats apply to it."""


def certainty_of(result: Result, comparison: Comparison) -> Certainty:
    decision = comparison.decision
    if decision is None:
        return "no verdict"
    if decision.outcome == "equal" or decision.outcome == "open":
        return decision.outcome
    statistics = decision.statistics
    if statistics.value == 0:
        return "clear"
    is_unpaired = statistics.rounds == 0
    has_another_explanation = is_unpaired or statistics.cards_may_explain_it or bool(comparison.differences)
    return "likely" if has_another_explanation or _rests_on_one_search(result) else "clear"


def doubts_about(result: Result, comparison: Comparison, can_add_rounds: bool = True) -> list[str]:
    """Why a comparison that has a ratio is open, and what else could explain it."""
    decision = comparison.decision
    assert decision is not None and comparison.ratio is not None
    if comparison.ratio.value == 0:
        return []
    doubts = []
    has_interval = comparison.ratio.low is not None
    if not has_interval and result.evidence.is_imported:
        doubts.append("Each side is one published run, so there is no interval, and noise is not ruled out.")
    elif not has_interval and min(result.summary.repeats, comparison.baseline.summary.repeats) < 2:
        doubts.append("There is no interval yet, because that takes two repeats on each side.")
    elif not has_interval:
        doubts.append("These repeats give no interval, so noise is not ruled out.")
    elif decision.outcome == "open":
        doubts.append("Noise could explain the difference.")
        if can_add_rounds and not result.evidence.is_imported:
            doubts.append(verdicts.effort_left(decision))
    doubts += verdicts.remarks_on(result, comparison)
    if has_interval and _rests_on_one_search(result):
        doubts.append(_ONE_SEARCH)
    return doubts


def claim(result: Result, ratio: Estimate, unit: str = "", against: str = "") -> str:
    """What is said of a result, such as `gives 21% more throughput per GPU than the whole GPU (95% interval …)`."""
    if not result.fits:
        return "does not fit"
    if ratio.value == 0:
        return "cannot meet the latency bound at any rate"
    verbs = {"throughput": "gives", "time": "takes", "latency": "has"}
    words = [verbs[wording.quantity(result)], wording.difference(result, ratio), unit, against]
    return " ".join(filter(None, words)) + in_brackets(ratio)


def in_brackets(ratio: Estimate) -> str:
    """After a space, a ratio's interval. Empty if it has none."""
    return "" if ratio.low is None else f" (95% interval {figures.change_interval(ratio)})"


def unique_layout_name(result: Result, group: Group) -> str:
    """A result's layout. If another result on its platform has the same, also its scenario and settings."""
    layout = wording.layout_name(result)
    for other in group.results:
        is_a_peer = other.allocation.platform == result.allocation.platform and not other.evidence.is_imported
        if other is not result and is_a_peer and wording.layout_name(other) == layout:
            return f"{layout} as in {wording.name_in_group(result)}"
    return layout


def _rests_on_one_search(result: Result) -> bool:
    return result.subject.mode == "server" and not result.evidence.is_imported
