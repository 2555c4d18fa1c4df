"""The scoreboard: each layout against each workload."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.choices import choices_in
from vgpubench.analysis.result import Result
from vgpubench.report import wording
from vgpubench.report.blocks import Table
from vgpubench.report.figures import MISSING
from vgpubench.report.plots import Segment
from vgpubench.report.scores import RowKey, Score, row_key, scores_in
from vgpubench.report.slices import Palette, slices_as_text, slices_of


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
    scores_by_row: dict[RowKey, dict[int, Score]] = defaultdict(dict)
    baseline_of_row: dict[RowKey, RowKey] = {}
    with_choices_first = sorted(analysis.groups, key=lambda group: not choices_in(group))
    for position, group in enumerate(with_choices_first):
        first = group.results[0]
        columns.append(Column(first.subject.model_and_variant, first.subject.mode_title, first))
        for score, comparison in scores_in(group, analysis):
            key = row_key(score.result)
            scores_by_row[key][position] = score
            if comparison is not None and not analysis.is_against_earlier:
                baseline_of_row.setdefault(key, row_key(comparison.baseline))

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


def _scenario_title(result: Result, with_platform: bool) -> str:
    """An imported system's readable name has its platform already."""
    name = wording.name_in_group(result)
    if with_platform and result.subject.readable_name is None:
        return f"{name}, {result.allocation.platform.label}"
    return name


def _other_baselines(scores: Iterable[Score], baseline_above: RowKey | None) -> str:
    """Such as `, against whole`, if a row's changes are not all against the baseline above it."""
    names = []
    for score in scores:
        if score.baseline is not None and row_key(score.baseline) != baseline_above:
            names.append(wording.name_in_group(score.baseline))
    return f", against {wording.joined(names)}" if names else ""


def _blocks(
    scores_by_row: Mapping[RowKey, Mapping[int, Score]], baseline_of_row: Mapping[RowKey, RowKey]
) -> list[list[RowKey]]:
    """The rows by their baseline. Blocks that have verdicts come first."""

    def has_a_verdict(key: RowKey) -> bool:
        return any(score.is_a_verdict for score in scores_by_row[key].values())

    def standing(key: RowKey) -> tuple[bool, bool, float]:
        gains = [score.gain for score in scores_by_row[key].values() if score.gain is not None]
        return baseline_of_row.get(key) == key, has_a_verdict(key), fmean(gains or [0])

    blocks: dict[RowKey | None, list[RowKey]] = defaultdict(list)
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
