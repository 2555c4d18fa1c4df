"""The scoreboard's cells: how each result fares against the baseline that shows its layout's effect."""

from dataclasses import dataclass
from typing import Literal

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import Outcome
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.report import figures, wording
from vgpubench.report.recommendations.recommendation import claim

Status = Outcome | Literal["baseline", "no verdict"]

_SYMBOLS = {"better": "▲", "worse": "▼", "equal": "=", "open": "?"}
"""They tell the outcomes apart without colour."""

RowKey = tuple[str, str]
"""Of a row: a scenario, and what sets its results apart from the scenario's others."""


@dataclass(frozen=True)
class Score:
    """One cell: how one layout fares with one workload."""

    result: Result
    status: Status
    word: str
    """Such as `▲ better`."""
    figure: str
    """Such as `+21%`, or the result itself where it has no ratio."""
    hint: str
    """The result, its baseline and the interval, in a sentence or two."""
    gain: float | None = None
    baseline: Result | None = None
    """What its change is against, if that has a row too."""

    @property
    def is_a_verdict(self) -> bool:
        return self.status in _SYMBOLS


def scores_in(group: Group, analysis: Analysis) -> list[tuple[Score, Comparison | None]]:
    """Each of a group's results as a cell, with the comparison that it shows."""
    baselines = _baselines_of_others(group)
    scores = []
    for compared in group.compared:
        comparison = _scored_comparison(compared, analysis, is_a_baseline=compared.result in baselines)
        scores.append((_score(compared, comparison, analysis), comparison))
    return scores


def row_key(result: Result) -> RowKey:
    return result.scenario, wording.own_variant(result)


def _layout_comparison(compared: ComparedResult) -> Comparison | None:
    """The one that shows the layout's own effect, and not the platform's."""
    effects = compared.effects
    return effects.speedup if compared.result.is_distributed else effects.whole or compared.comparison


def _baselines_of_others(group: Group) -> set[Result]:
    baselines = set()
    for compared in group.compared:
        comparison = _layout_comparison(compared)
        if comparison is not None and comparison.baseline is not compared.result:
            baselines.add(comparison.baseline)
    return baselines


def _scored_comparison(compared: ComparedResult, analysis: Analysis, is_a_baseline: bool) -> Comparison | None:
    """With the named baseline, or else the layout's. A point of a sweep that has neither is compared along that."""
    if analysis.baseline is not None or compared.isolation is not None:
        return compared.comparison
    usual = _layout_comparison(compared)
    is_own_baseline = usual is None or usual.baseline is compared.result
    if is_own_baseline and compared.effects.sweeps and not is_a_baseline:
        return next(iter(compared.effects.sweeps.values()))
    return usual


def _score(compared: ComparedResult, comparison: Comparison | None, analysis: Analysis) -> Score:
    result = compared.result
    value = wording.headline(result)
    hint = f"{wording.headline_with_interval(result)}."
    if not result.counts or not result.fits:
        return Score(result, "no verdict", value, figure="", hint="; ".join(compared.caveats))
    if result.throughput == 0:
        is_worse = comparison is not None and comparison.decision is not None
        hint = "It cannot meet the latency bound at any rate."
        return Score(result, "worse" if is_worse else "no verdict", "misses the bound", figure="", hint=hint)
    if result.summary.harness_bound:
        return Score(result, "no verdict", "harness-bound", value, f"{hint} The harness may be the limit.")
    if comparison is not None and comparison.baseline is result:
        return Score(result, "baseline", "baseline", value, hint, gain=1)
    if comparison is None or comparison.ratio is None or comparison.decision is None:
        obstacle = comparison.obstacle if comparison else "no baseline was measured"
        return Score(result, "no verdict", "not compared", value, f"{hint} It is not compared: {obstacle}.")

    ratio = comparison.ratio
    is_of_totals = result.is_distributed and analysis.baseline is None
    unit = "" if is_of_totals else wording.per_gpu(result, comparison.baseline)
    against = f"than {_baseline_name(compared, comparison, analysis)}"
    hint += f" It {claim(result, ratio, unit, against)}."
    if compared.caveats:
        hint += f" Caveats: {'; '.join(compared.caveats)}"
    figure = f"{figures.change(ratio)} {unit if result.is_throughput else wording.quantity(result)}".rstrip()
    has_a_row = not analysis.is_against_earlier and row_key(comparison.baseline) != row_key(result)
    baseline = comparison.baseline if has_a_row else None
    if compared.has_less_hardware:
        return Score(result, "no verdict", "no verdict", figure, hint, comparison.gain, baseline)
    outcome = comparison.decision.outcome
    return Score(result, outcome, f"{_SYMBOLS[outcome]} {outcome}", figure, hint, comparison.gain, baseline)


def _baseline_name(compared: ComparedResult, comparison: Comparison, analysis: Analysis) -> str:
    if analysis.is_against_earlier:
        return f"in {analysis.baseline}"
    if compared.isolation is not None and comparison is compared.isolation.comparison:
        return "with its neighbours idle"
    return wording.name_in_group(comparison.baseline)
