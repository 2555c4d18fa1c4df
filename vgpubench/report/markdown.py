"""The report as Markdown, without its charts."""

import re
from collections.abc import Sequence

from vgpubench.analysis.result import Analysis
from vgpubench.report.blocks import Block, Heading, Paragraph, Statements, Table
from vgpubench.report.outline import outline
from vgpubench.wording import printable


def render(analysis: Analysis) -> bytes:
    parts = list(filter(None, map(_block, outline(analysis))))
    # A section of nothing but charts has nothing left.
    kept = [part for part, after in zip(parts, [*parts[1:], ""], strict=True) if not part[:3] == after[:3] == "## "]
    return ("\n\n".join(kept) + "\n").encode()


def _block(block: Block) -> str | None:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_plain(text)}"
        case Paragraph(text, style):
            return f"{'> ' * (style == 'label')}{_plain(text)}"
        case Statements(items):
            return "\n".join(
                f"- {_plain(text)}" + "".join(f"\n  - Note: {_plain(note)}" for note in notes) for text, notes in items
            )
        case Table(headings, rows, text_columns):
            rule = "|" + "---|" * text_columns + "---:|" * (len(headings) - text_columns)
            return "\n".join([_row(headings), rule, *map(_row, rows)])
    return None


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    """An underscore inside a word is not markup, and names are full of them."""
    marked = re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
