"""What the HTML, PDF and Markdown reports say, and in which order."""

from collections.abc import Sequence

from vgpubench._version import __version__
from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.findings import Finding, Topic
from vgpubench.report import charts, tables
from vgpubench.report.blocks import Block, Heading, Paragraph, Statement, Statements, Table
from vgpubench.report.canvas import Palette
from vgpubench.report.wording import sentence, time_to_target

_TOPIC_HEADINGS: dict[Topic, str] = {
    "named": "Against the baseline",
    "best": "The best layout",
    "partition": "Partition gain or loss",
    "virtualization": "Virtualization cost",
    "interference": "Interference",
    "isolation": "Isolation",
    "scheduler": "The vGPU scheduler",
    "scaling": "Scaling",
    "sweep": "Sweeps",
    "convergence": "What did not converge",
    "other": "Other results",
}
_NOTHING_COMPARED = "No two results are alike enough to compare. `report --baseline NAME` compares them anyway."
_METHOD = (
    "Throughput is the total of tenants that ran at the same time, and its ratios are per physical GPU. Latency is the "
    "worst tenant's. Intervals are 95%, on logarithms, and are widened by the search's bracket in Server mode. Ratios "
    "are paired by round where they can be, and their intervals allow for the number of scenarios and for the looks "
    "that --until takes. A comparison is better, worse, equal within its tolerance, or still open."
)
_METHOD_OF_RUNS = (
    "A time to quality is the mean of its runs without the fastest and the slowest. A run that never reached its "
    "target counts as the slowest."
)
_MOST_OPENING_TIMES = 3


def outline(analysis: Analysis) -> list[Block]:
    """All the blocks of a report. None is empty."""
    palette = charts.palette_of(analysis)
    blocks = _opening(analysis)
    blocks += _section("Layouts", charts.layouts(analysis, palette))
    for group in analysis.groups:
        blocks += _group_section(group, analysis.baseline, palette)
    blocks += _section("Telemetry", charts.telemetry(analysis))
    has_runs = any(result.is_time_to_quality for result in analysis.results)
    blocks += _section("Accuracy", [tables.accuracy(analysis)], None if has_runs else "No accuracy was measured.")
    blocks += _section("What did not count", [_not_counted(analysis)], if_empty="Every measurement counts.")
    blocks += _section("System and settings", [tables.settings(analysis), tables.serving(analysis)])
    method = f"{_METHOD} {_METHOD_OF_RUNS}" if has_runs else _METHOD
    blocks.append(Paragraph(f"{method} Made by vgpubench {__version__}.", "note"))
    return blocks


def _opening(analysis: Analysis) -> list[Block]:
    """The title, the labels, and the main verdicts."""
    blocks: list[Block] = [Heading("vgpubench report", level=1)]
    blocks += [Paragraph(sentence(label), "label") for label in analysis.labels]
    opening_findings = analysis.opening_findings
    statements = _statements(opening_findings)
    with_a_time = [result for result in analysis.results if result.is_time_to_quality and result.counts]
    if all(finding.topic == "convergence" for finding in opening_findings):
        times = [Statement(time_to_target(result)) for result in with_a_time[:_MOST_OPENING_TIMES]]
        statements = times + statements
    if statements:
        blocks.append(Statements(statements, leading=True))
    is_one_time = len(with_a_time) == len(analysis.results) == 1
    if analysis.groups and not opening_findings and not is_one_time:
        blocks.append(Paragraph(_NOTHING_COMPARED))
    return blocks


def _group_section(group: Group, baseline: str | None, palette: Palette) -> list[Block]:
    """Everything on one model and mode."""
    blocks: list[Block] = [
        *charts.results(group, palette),
        tables.results(group, baseline),
        tables.isolation(group),
        tables.further_metrics(group),
        tables.mixed_tenants(group),
        tables.per_resource(group),
        tables.scaling(group),
    ]
    charts_by_topic = {
        "interference": charts.interference(group),
        "isolation": charts.isolation(group),
        "scaling": charts.speedup(group),
    }
    for topic, heading in _TOPIC_HEADINGS.items():
        findings = [finding for finding in group.findings if finding.topic == topic]
        content: list[Block] = [*charts_by_topic.get(topic, []), Statements(_statements(findings))]
        blocks += _section(heading, content, level=3)
    blocks += _section("The runs", [*charts.convergence(group), tables.quality_runs(group)], level=3)
    blocks += charts.tokens_against_user_speed(group)
    blocks += charts.latency_against_load(group)
    blocks += [Paragraph(text, "note") for text in group.missing_baselines]
    return _section(group.title, blocks)


def _not_counted(analysis: Analysis) -> Statements:
    texts = [*map(str, analysis.not_counted), *analysis.damaged]
    return Statements([Statement(text) for text in texts])


def _statements(findings: Sequence[Finding]) -> list[Statement]:
    return [Statement(finding.sentence, finding.caveats) for finding in findings]


def _section(heading: str, blocks: Sequence[Block], if_empty: str | None = None, level: int = 2) -> list[Block]:
    """The blocks that have content, under a heading. Without any, the text `if_empty`, or else nothing at all."""
    content = [block for block in blocks if _has_content(block)]
    if content:
        return [Heading(heading, level), *content]
    if if_empty is not None:
        return [Heading(heading, level), Paragraph(if_empty)]
    return []


def _has_content(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows)
    if isinstance(block, Statements):
        return bool(block.items)
    return True
