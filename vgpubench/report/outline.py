"""What the HTML, PDF and Markdown reports say, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench._version import __version__
from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.report import charts, run_charts, settings, tables
from vgpubench.report.blocks import Block, Heading, Paragraph, Section, Statements, Table
from vgpubench.report.notes import notes_on
from vgpubench.report.slices import Palette, palette_of
from vgpubench.report.summary import Summary, summary_of

_METHOD = (
    "Throughput is the total of the tenants that ran at the same time, and its ratios are per physical GPU. Latency is "
    "the worst tenant's. In Offline mode all queries arrive at once. In Server mode they arrive at random, at the "
    "highest rate that keeps the latency bound.",
    "Intervals are 95% intervals over the repeats, on logarithms. In Server mode they also cover the gap between the "
    "highest rate that passed and the lowest that failed. Ratios are paired by round where they can be, and their "
    "intervals allow for the number of scenarios and for looking after every round.",
    "A comparison is equal if its whole interval lies within the tolerance. Otherwise it is better or worse if its "
    "interval lies wholly on one side of the baseline, and open if it does not.",
)
_METHOD_OF_RUNS = (
    "A time to quality is the mean of its runs without the fastest and the slowest. A run that never reached its "
    "target counts as the slowest."
)


@dataclass(frozen=True)
class Report:
    """The summary, and then the evidence."""

    summary: Summary
    sections: Sequence[Section]
    """None is empty. The first ones hold the summary's cost of virtualization and its caveats."""


def outline(analysis: Analysis) -> Report:
    palette = palette_of(analysis)
    summary = summary_of(analysis, palette)
    sections = []
    if summary.lines:
        sections.append(Section("Cost of virtualization", summary.virtualization.blocks))
    if summary.caveats:
        sections.append(Section("Caveats", [Statements(summary.caveats)]))
    models_with_telemetry = set()
    for group in analysis.groups:
        blocks = _group_blocks(group, analysis.baseline, palette)
        model = group.results[0].subject.model
        if model not in models_with_telemetry:  # one mode shows how the hardware fared
            models_with_telemetry.add(model)
            blocks += _part("Telemetry", charts.telemetry(group, analysis))
        sections.append(Section(group.title, blocks, group.results[0]))

    has_runs = any(result.is_time_to_quality for result in analysis.results)
    accuracy = _with_content([tables.accuracy(analysis)])
    if accuracy or not has_runs:
        sections.append(Section("Accuracy", accuracy or [Paragraph("No accuracy was measured.")]))
    not_counted = _with_content([tables.not_counted(analysis), Statements(analysis.damaged)])
    sections.append(Section("What did not count", not_counted or [Paragraph("Every measurement counts.")]))
    systems = _with_content([settings.systems(analysis), settings.settings(analysis), settings.serving(analysis)])
    if systems:
        sections.append(Section("System and settings", systems))
    method = [*_METHOD, _METHOD_OF_RUNS] if has_runs else _METHOD
    made_by = Paragraph(f"Made by vgpubench {__version__}.", "note")
    sections.append(Section("Method", [*map(Paragraph, method), made_by]))
    return Report(summary, sections)


def _group_blocks(group: Group, baseline: str | None, palette: Palette) -> list[Block]:
    """The evidence on one model and mode."""
    results: list[Block] = [
        *charts.results(group, palette),
        *charts.isolation(group),
        tables.results(group, baseline),
        tables.isolation(group),
        tables.further_metrics(group),
        tables.mixed_tenants(group),
    ]
    return [
        *_with_content(results),
        *_part("Notes", [notes_on(group)]),
        *_part("Scaling", [*charts.speedup(group), tables.scaling(group)]),
        *_part("The runs", [*run_charts.convergence(group), tables.quality_runs(group)]),
        *_part("Under load", [*charts.tokens_against_user_speed(group), *charts.latency_against_load(group)]),
        *_part("Other effects", [*charts.interference(group), tables.other_effects(group)]),
        *_part("Efficiency", [tables.per_resource(group)]),
    ]


def _part(heading: str, blocks: Sequence[Block]) -> list[Block]:
    """The blocks that have content, under a heading. Without any, nothing at all."""
    content = _with_content(blocks)
    return [Heading(heading), *content] if content else []


def _with_content(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if _has_content(block)]


def _has_content(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows)
    if isinstance(block, Statements):
        return bool(block.items)
    return True
