"""The one analysis that every report renders."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.effects import Effects, Peers
from vgpubench.analysis.findings import Finding, caveats, findings_of, headlines, main_comparison, missing_baselines
from vgpubench.analysis.row import Row
from vgpubench.analysis.rows import build_rows, is_lost
from vgpubench.analysis.verdicts import title
from vgpubench.errors import InputError
from vgpubench.schema.counting import reasons_not_counted
from vgpubench.schema.records import Measurement
from vgpubench.wording import listed

Readings = Mapping[str, Sequence[tuple[float, float]]]
"""By name: seconds since the first reading, and the value."""


@dataclass(frozen=True)
class Line:
    row: Row
    comparison: Comparison | None
    """With the main baseline."""
    effects: Effects
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> str | None:
        return self.findings[0].sentence if self.findings else None

    @property
    def caveats(self) -> tuple[str, ...]:
        return caveats(self.row, self.comparison)


@dataclass(frozen=True)
class Group:
    """Rows that can be set side by side."""

    title: str
    lines: tuple[Line, ...]
    missing: tuple[str, ...]
    """The baselines that it lacks, in sentences."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for line in self.lines for finding in line.findings]


@dataclass(frozen=True)
class NotCounted:
    measurement: str
    scenario: str
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    groups: tuple[Group, ...]
    not_counted: tuple[NotCounted, ...]
    damaged: tuple[str, ...]
    baseline: str | None = None
    """What the user asked to compare with."""
    telemetry: Callable[[Measurement], Readings] = lambda _: {}
    """The first tenant's. Only the charts ask for it."""

    @property
    def lines(self) -> list[Line]:
        return [line for group in self.groups for line in group.lines]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(line.row.label for line in self.lines)) or ["the campaign holds no result yet"]

    @property
    def headlines(self) -> list[Finding]:
        return [finding for group in self.groups for finding in headlines(group.findings)]


def analyse(measurements: Sequence[Measurement], baseline: str | None = None, damaged: Sequence[str] = ()) -> Analysis:
    reasons = reasons_not_counted(measurements)
    rows = build_rows(measurements, reasons)
    names = list(dict.fromkeys(row.scenario for row in rows))
    if baseline is not None and baseline not in names:
        raise InputError(f"--baseline: the campaign has no scenario {baseline!r}. It has: {listed(names, 50)}.")
    peers_of: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        variant = f" ({row.workload.variant})" if row.workload.variant else ""
        peers_of[f"{title(row.model)}{variant}, {title(row.mode)}"].append(row)
    return Analysis(
        groups=tuple(_group(name, peers, baseline) for name, peers in peers_of.items()),
        not_counted=tuple(
            NotCounted(m.id, m.scenario.name, tuple(reasons[m.id])) for m in measurements if is_lost(m, reasons[m.id])
        ),
        damaged=tuple(damaged),
        baseline=baseline,
    )


def _group(name: str, rows: Sequence[Row], baseline: str | None) -> Group:
    peers, lines = Peers(rows), []
    for row in rows:
        effects = peers.effects(row)
        main = main_comparison(row, effects) if baseline is None else peers.named(row, baseline)
        lines.append(Line(row, main, effects, tuple(findings_of(row, effects, main, baseline))))
    return Group(name, tuple(lines), tuple(missing_baselines([(line.row, line.effects) for line in lines])))
