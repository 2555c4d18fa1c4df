"""The scoreboard: each layout against each workload."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.choices import choices_in
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import Outcome
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.report import figures, wording
from vgpubench.report.blocks import Table
from vgpubench.report.figures import MISSING
from vgpubench.report.plots import Segment
from vgpubench.report.recommendations.recommendation import claim
from vgpubench.report.slices import Palette, slices_as_text, slices_of

Status = Outcome | Literal["baseline", "no verdict"]

_SYMBOLS = {"better": "▲", "worse": "▼", "equal": "=", "open": "?"}
"""They tell the outcomes apart without colour."""

_Key = tuple[str, str]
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


@dataclass(frozen=True)
class Column:
    """One workload: a model in a mode."""

    model: str
    mode: str
    result: Result


@dataclass(frozen=True)
class Row:
    """One layout, as one scenario had it."""

    layout: str
    scenario: str
    slices: Sequence[Segment]
    scores: Sequence[Score | None]
    """One for each column. None where it was not measured."""
    result: Result
    starts_a_block: bool
    """Whether it is the first of the rows that share a baseline."""


@dataclass(frozen=True)
class Scoreboard:
    """Layouts against workloads. Each baseline stands above its rows, and those from the best to the worst."""

    columns: Sequence[Column]
    rows: Sequence[Row]
    caption: str

    def in_parts(self, most_columns: int) -> list["Scoreboard"]:
        """The same in narrow parts, each with the rows that have a score in it. Only the last has the caption."""
        parts = []
        for first in range(0, len(self.columns), most_columns):
            shown = slice(first, first + most_columns)
            rows = []
            for row in self.rows:
                if any(row.scores[shown]):
                    rows.append(replace(row, scores=row.scores[shown]))
            is_last = first + most_columns >= len(self.columns)
            parts.append(Scoreboard(self.columns[shown], rows, self.caption if is_last else ""))
        return parts

    def as_table(self) -> Table:
        """The same as text, with each picture in characters."""
        headings = ["Slices", "Layout", *(f"{column.model}, {column.mode}" for column in self.columns)]
        rows = []
        for row in self.rows:
            scores = [_score_as_text(score) for score in row.scores]
            rows.append([slices_as_text(row.slices), f"{row.layout} · {row.scenario}", *scores])
        return Table(headings, rows, text_columns=len(headings))


def scoreboard_of(analysis: Analysis, palette: Palette) -> Scoreboard:
    """A column for each model and mode, and a row for each scenario and point of a sweep."""
    columns = []
    scores_by_row: dict[_Key, dict[int, Score]] = defaultdict(dict)
    baseline_of_row: dict[_Key, _Key] = {}
    with_choices_first = sorted(analysis.groups, key=lambda group: not choices_in(group))
    for position, group in enumerate(with_choices_first):
        first = group.results[0]
        columns.append(Column(first.subject.model_and_variant, first.subject.mode_title, first))
        baselines = _baselines_of_others(group)
        for compared in group.compared:
            key = _key(compared.result)
            comparison = _scored_comparison(compared, analysis, is_a_baseline=compared.result in baselines)
            scores_by_row[key][position] = _score(compared, comparison, analysis)
            if comparison is not None and not analysis.is_against_earlier:
                baseline_of_row.setdefault(key, _key(comparison.baseline))

    platforms = {result.allocation.platform for result in analysis.results}
    rows = []
    for block in _blocks(scores_by_row, baseline_of_row):
        is_headed = baseline_of_row.get(block[0]) == block[0]
        for key in block:
            scores = scores_by_row[key]
            result = next(iter(scores.values())).result
            name = _scenario_title(result, with_platform=len(platforms) > 1)
            row = Row(
                layout=wording.layout_title(result),
                scenario=name + _other_baselines(scores.values(), block[0] if is_headed else None),
                slices=slices_of(result.allocation, palette),
                scores=[scores.get(position) for position in range(len(columns))],
                result=result,
                starts_a_block=key == block[0],
            )
            rows.append(row)
    return Scoreboard(columns, rows, _caption(analysis, rows))


def _score_as_text(score: Score | None) -> str:
    """Text is narrow, so it gives only the changes. The tables of results have the rest."""
    if score is None:
        return MISSING
    has_a_change = score.gain is not None and score.status != "baseline"
    return f"{score.word} {score.figure}" if has_a_change else score.word


def _key(result: Result) -> _Key:
    return result.scenario, wording.own_variant(result)


def _scenario_title(result: Result, with_platform: bool) -> str:
    """An imported system's readable name has its platform already."""
    name = wording.name_in_group(result)
    if with_platform and result.subject.readable_name is None:
        return f"{name}, {result.allocation.platform.label}"
    return name


def _other_baselines(scores: Iterable[Score], baseline_above: _Key | None) -> str:
    """Such as `, against whole`, if a row's changes are not all against the baseline above it."""
    names = []
    for score in scores:
        if score.baseline is not None and _key(score.baseline) != baseline_above:
            names.append(wording.name_in_group(score.baseline))
    return f", against {wording.joined(names)}" if names else ""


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
    has_a_row = not analysis.is_against_earlier and _key(comparison.baseline) != _key(result)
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


def _blocks(
    scores_by_row: Mapping[_Key, Mapping[int, Score]], baseline_of_row: Mapping[_Key, _Key]
) -> list[list[_Key]]:
    """The rows by their baseline. Blocks that have verdicts come first."""

    def has_a_verdict(key: _Key) -> bool:
        return any(score.status in _SYMBOLS for score in scores_by_row[key].values())

    def standing(key: _Key) -> tuple[bool, bool, float]:
        gains = [score.gain for score in scores_by_row[key].values() if score.gain is not None]
        return baseline_of_row.get(key) == key, has_a_verdict(key), fmean(gains or [0])

    blocks: dict[_Key | None, list[_Key]] = defaultdict(list)
    for key in scores_by_row:
        blocks[baseline_of_row.get(key)].append(key)
    sorted_blocks = [sorted(block, key=standing, reverse=True) for block in blocks.values()]
    return sorted(sorted_blocks, key=lambda block: (any(map(has_a_verdict, block)), len(block)), reverse=True)


def _caption(analysis: Analysis, rows: Sequence[Row]) -> str:
    statuses = {score.status for row in rows for score in row.scores if score}
    if analysis.is_against_earlier:
        sentences = [f"Each change is against the same result in {analysis.baseline}."]
    elif "baseline" in statuses:
        sentences = ["Each change is against the baseline above it, unless its row names another."]
    else:
        sentences = []
    if any(compared.isolation for compared in analysis.compared) and analysis.baseline is None:
        sentences.append("In Isolation mode, the change is what busy neighbours do to a tenant's tail.")
    if any((result.allocation.gpus or 1) > 1 and result.is_throughput for result in analysis.results):
        sentences.append("A throughput is the total of all of a row's GPUs.")
    if "equal" in statuses:
        sentences.append("Equal means that the whole 95% interval lies within the tolerance.")
    if "open" in statuses:
        sentences.append("Open means that noise could explain the difference.")
    if any(compared.has_less_hardware for compared in analysis.compared):
        sentences.append("A layout that leaves room for another tenant gets no verdict.")
    if any(result.allocation.is_mig for result in analysis.results):
        sentences.append("A slice's width is its part of the memory.")
    if any(result.subject.mode == "server" for result in analysis.results):
        sentences.append("Offline is batch work, and Server is random arrivals within a latency bound.")
    return " ".join(sentences)
