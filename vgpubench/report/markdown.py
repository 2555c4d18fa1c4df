"""The report as Markdown, without its charts."""

import html
import re
from collections.abc import Sequence

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Block, Chart, Heading, Paragraph, Statements, Table
from vgpubench.report.outline import outline
from vgpubench.report.summary import Summary
from vgpubench.wording import printable

_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~$\#@]
    | (?<![^\W_])_ | _(?![^\W_])   # an underscore is markup only at the edge of a word
    | :(?=//) | (?<=www)\.         # these would make a link
    | ^[-+](?=\ ) | (?<=^\d)[.)](?=\ ) | (?<=^\d\d)[.)](?=\ )   # and these a list
    """,
    re.VERBOSE,
)


def render(analysis: Analysis) -> bytes:
    """The whole report but its charts."""
    report = outline(analysis)
    paragraphs = ["# vgpubench report", *_summary(report.summary)]
    for section in report.sections:
        paragraphs.append(f"## {_escaped(section.title)}")
        paragraphs += [_markdown(block) for block in _without_charts(section.blocks)]
    text = "\n\n".join(paragraphs)
    return f"{text}\n".encode()


def _summary(summary: Summary) -> list[str]:
    paragraphs = [_list([f"{name}: {value}" for name, value in summary.facts])]
    if summary.label:
        paragraphs.append(f"> {_escaped(summary.label)}")
    if not summary.lines:
        return paragraphs

    lines = []
    for line in summary.lines:
        recommendation = line.recommendation
        workload = _escaped(f"{recommendation.workload} ({recommendation.certainty}):")
        rest = _escaped(f"{recommendation.reason} {line.doubt}".strip())
        lines.append(f"- {workload} **{_escaped(recommendation.headline)}** {rest}")
    paragraphs += ["## Recommendations", "\n".join(lines)]
    if summary.shared_doubt:
        paragraphs.append(_escaped(summary.shared_doubt))

    paragraphs += ["## Scoreboard", _table(summary.scoreboard.as_table())]
    if summary.scoreboard.caption:
        paragraphs.append(_escaped(summary.scoreboard.caption))
    return paragraphs


def _without_charts(blocks: Sequence[Block]) -> list[Heading | Paragraph | Statements | Table]:
    """Also without the headings of the parts that held nothing but charts."""
    kept: list[Heading | Paragraph | Statements | Table] = []
    heading = None
    for block in blocks:
        if isinstance(block, Heading):
            heading = block
        elif not isinstance(block, Chart):
            kept += [heading, block] if heading else [block]
            heading = None
    return kept


def _markdown(block: Heading | Paragraph | Statements | Table) -> str:
    match block:
        case Heading():
            return f"### {_escaped(block.text)}"
        case Paragraph():
            return _escaped(block.text)
        case Statements():
            return _list(block.items)
        case Table():
            return _table(block)


def _list(items: Sequence[str]) -> str:
    return "\n".join(f"- {_escaped(item)}" for item in items)


def _table(table: Table) -> str:
    number_columns = len(table.headings) - table.text_columns
    rule = "|" + "---|" * table.text_columns + "---:|" * number_columns
    rows = [_table_row(row) for row in table.rows]
    return "\n".join([_table_row(table.headings), rule, *rows])


def _table_row(cells: Sequence[str]) -> str:
    joined = " | ".join(_escaped(cell) for cell in cells)
    return f"| {joined} |"


def _escaped(text: str) -> str:
    """The text, so written that nothing in it is markup."""
    with_backslashes = _MARKUP.sub(r"\\\g<0>", printable(text))
    return html.escape(with_backslashes, quote=False)
