"""Compares a campaign with an earlier one, result by result."""

from collections import defaultdict
from dataclasses import dataclass, replace

from vgpubench.analysis.comparison import compare
from vgpubench.analysis.findings import finding
from vgpubench.analysis.result import Analysis, Group, Line
from vgpubench.analysis.row import Row
from vgpubench.analysis.verdicts import change_verdict, verdict


@dataclass(frozen=True)
class Regressions:
    clear: tuple[str, ...]
    unclear: tuple[str, ...]
    """Results that could not be judged, or that fell below the limit without an interval to show it."""
    compared: int


def against(now: Analysis, earlier: Analysis, name: str) -> Analysis:
    """Each result's main baseline becomes the same result in `earlier`."""
    before = _counted(earlier)

    def line_of(line: Line) -> Line:
        row, found = line.row, before[_key(line.row)]
        old = next((one for one in found if one.variant == row.variant), found[-1] if found else None)
        if old is None or row.sample is None:
            comparison, sentence = None, verdict(row, None, f"the same in {name}")
        else:
            comparison = compare(row, old, asked=True)
            sentence = change_verdict(row, comparison, name)
        return replace(line, comparison=comparison, findings=(finding("named", row, sentence or "", comparison),))

    groups = tuple(Group(group.title, tuple(map(line_of, group.lines)), ()) for group in now.groups)
    return replace(now, groups=groups, baseline=name)


def regressions(compared: Analysis, earlier: Analysis, percent: float) -> Regressions:
    """Clear: below `percent` of the earlier performance, with an interval that rules out no change."""
    clear: list[str] = []
    unclear, count, before = [], 0, _counted(earlier)
    for line in compared.lines:
        comparison, sentence = line.comparison, line.verdict or ""
        if comparison is None or (ratio := comparison.ratio) is None:
            unclear += [sentence] * bool(before[_key(line.row)])
            continue
        count += 1
        if 100 * comparison.gain < percent:
            certain = ratio.value == 0 or (ratio.low is not None and not ratio.covers(1))
            (clear if certain else unclear).append(sentence)
    present = {_key(line.row) for line in compared.lines}
    gone = [rows[0] for key, rows in before.items() if rows and key not in present]
    unclear += [f"{row.scenario}, {row.workload.title}, {row.mode} was not measured again." for row in gone]
    return Regressions(tuple(clear), tuple(unclear), count)


def _key(row: Row) -> tuple[object, ...]:
    return row.scenario, row.workload.point, row.mode


def _counted(analysis: Analysis) -> dict[tuple[object, ...], list[Row]]:
    rows = defaultdict(list)
    for row in (line.row for line in analysis.lines if line.row.sample):
        rows[_key(row)].append(row)
    return rows
