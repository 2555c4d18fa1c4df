"""The report as text. The summary comes last, where a terminal shows it."""

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.findings import ComparedResult
from vgpubench.report import settings, tables
from vgpubench.report.plain_text import PlainText
from vgpubench.report.slices import palette_of
from vgpubench.report.summary import Summary, summary_of
from vgpubench.report.wording import name_in_group

_LAYOUT_COLUMNS_WIDTH = 44
_SCORE_WIDTH = 17
"""The characters that the scoreboard needs for a row's picture and name, and for each workload."""


def render(analysis: Analysis) -> bytes:
    """The tables, each verdict in a sentence, what does not count, and the summary."""
    text = PlainText()
    _add_tables(text, analysis)
    text.add_table(settings.systems(analysis))
    _add_verdicts(text, analysis)
    _add_not_counted(text, analysis)
    _add_summary(text, summary_of(analysis, palette_of(analysis)))
    return str(text).encode()


def end_of_a_run(analysis: Analysis) -> str:
    """The tables, what does not count, and the summary."""
    text = PlainText()
    _add_tables(text, analysis)
    _add_not_counted(text, analysis)
    _add_summary(text, summary_of(analysis, palette_of(analysis)))
    return str(text)


def _add_tables(text: PlainText, analysis: Analysis) -> None:
    for group in analysis.groups:
        text.add_line(group.title)
        text.add_table(tables.results(group, analysis.baseline))
        text.add_table(tables.isolation(group))
        text.add_table(tables.further_metrics(group))
        text.add_table(tables.mixed_tenants(group))
        text.add_table(tables.scaling(group))
    text.add_table(tables.accuracy(analysis))


def _add_verdicts(text: PlainText, analysis: Analysis) -> None:
    for compared in analysis.compared:
        _add_findings(text, compared)
    for finding in analysis.findings:
        if finding.topic == "best":
            text.add_line(finding.sentence)
    missing_baselines: list[str] = []
    for group in analysis.groups:
        missing_baselines += group.missing_baselines
    for missing in dict.fromkeys(missing_baselines):
        text.add_line(missing)
    text.add_line()


def _add_findings(text: PlainText, compared: ComparedResult) -> None:
    """A baseline has no findings, so its caveats stand under its name."""
    for finding in compared.findings:
        text.add_line(finding.sentence)
        for caveat in finding.caveats:
            text.add_indented(f"Note: {caveat}")
    if compared.caveats and not compared.findings:
        subject = compared.result.subject
        text.add_line(f"{name_in_group(compared.result)}, {subject.model}, {subject.mode}:")
        for caveat in compared.caveats:
            text.add_indented(f"Note: {caveat}")


def _add_not_counted(text: PlainText, analysis: Analysis) -> None:
    if analysis.not_counted:
        text.add_line("Measurements that do not count:")
        for entry in analysis.not_counted:
            text.add_indented(str(entry))
        text.add_line()


def _add_summary(text: PlainText, summary: Summary) -> None:
    for name, value in summary.facts:
        text.add_line(f"{name}: {value}")
    if summary.label:
        text.add_line(summary.label)
    if not summary.lines:
        return

    text.add_line()
    for line in summary.lines:
        recommendation = line.recommendation
        text.add_line(f"{recommendation.workload} [{recommendation.certainty}]: {recommendation.headline}")
        text.add_indented(recommendation.reason)
        if line.doubt:
            text.add_indented(line.doubt)
    if summary.shared_doubt:
        text.add_line(summary.shared_doubt)
    text.add_line()

    most_columns = max((text.width - _LAYOUT_COLUMNS_WIDTH) // _SCORE_WIDTH, 1)
    for part in summary.scoreboard.in_parts(most_columns):
        text.add_table(part.as_table())
    if summary.scoreboard.caption:
        text.add_line(summary.scoreboard.caption)
        text.add_line()

    cost = summary.virtualization
    text.add_line("Cost of virtualization")
    text.add_table(cost.table)
    if cost.remark:
        text.add_line(cost.remark)
    if summary.caveats:
        text.add_line()
    for caveat in summary.caveats:
        text.add_line(caveat)
