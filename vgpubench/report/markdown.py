"""The report as Markdown, without its charts."""

import html
import re
from collections.abc import Sequence

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Block, Chart, Heading, Paragraph, Statements, Table
from vgpubench.report.outline import outline
from vgpubench.wording import printable

_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~$\#@]
    | (?<![^\W_])_ | _(?![^\W_])   # an underscore is markup only at the edge of a word
    | :(?=//) | (?<=www)\.         # these would make a link
    """,
    re.VERBOSE,
)


def render(analysis: Analysis) -> bytes:
    """The whole report but its charts."""
    blocks: list[Heading | Paragraph | Statements | Table] = []
    for block in outline(analysis):
        if isinstance(block, Chart):
            continue
        if _opens_section(block) and _opens_section(blocks[-1]):
            blocks.pop()  # that section held nothing but charts
        blocks.append(block)
    text = "\n\n".join(_markdown(block) for block in blocks)
    return f"{text}\n".encode()


def _opens_section(block: Block) -> bool:
    return isinstance(block, Heading) and block.level == 2


def _markdown(block: Heading | Paragraph | Statements | Table) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {_escaped(block.text)}"
        case Paragraph(style="label"):
            return f"> {_escaped(block.text)}"
        case Paragraph():
            return _escaped(block.text)
        case Statements():
            return _list(block)
        case Table():
            return _table(block)


def _list(statements: Statements) -> str:
    lines = []
    for statement in statements.items:
        lines.append(f"- {_escaped(statement.text)}")
        lines += [f"  - Note: {_escaped(note)}" for note in statement.notes]
    return "\n".join(lines)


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
