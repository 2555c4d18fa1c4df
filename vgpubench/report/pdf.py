"""The report as PDF."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from vgpubench.analysis.result import Analysis
from vgpubench.report.blocks import Block, Chart, Heading, Paragraph, Statements, Table
from vgpubench.report.canvas import GREY, INK, image
from vgpubench.report.outline import outline
from vgpubench.wording import printable

_FONT, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
_MARGIN = 45
_WIDTH = A4[0] - 2 * _MARGIN - 12
_CELL_PT = 7
_GAP = 8


def render(analysis: Analysis) -> bytes:
    for name in (_FONT, _BOLD):  # PDF's own fonts lack × and most accents
        pdfmetrics.registerFont(TTFont(name, Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")))
    out, margins = io.BytesIO(), {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    document = platypus.SimpleDocTemplate(out, pagesize=A4, title="vgpubench report", author="", **margins)
    story: list[Any] = []
    held: list[Any] = []
    for block in outline(analysis):  # a heading stays with what follows it
        held += _flow(block)
        if isinstance(block, Chart | Paragraph):
            story, held = [*story, platypus.KeepTogether(held)], []
        elif not isinstance(block, Heading):
            story, held = [*story, platypus.CondPageBreak(60 + 30 * (len(held) > 1)), *held], []
    document.build(story, onLaterPages=_number)
    return out.getvalue()


def _number(page: Any, document: Any) -> None:
    page.setFont(_FONT, _CELL_PT)
    page.drawCentredString(A4[0] / 2, _MARGIN / 2, str(document.page))


def _text(text: str, size: float, bullet: str | None = None, **style: object) -> Any:
    settings = {"fontName": _FONT, "fontSize": size, "leading": size * 1.35, "textColor": INK, "spaceAfter": 3} | style
    return platypus.Paragraph(escape(printable(text)), ParagraphStyle("", **settings), bullet)


def _flow(block: Block) -> Iterator[Any]:
    match block:
        case Heading(text, level):
            yield _text(text, (18, 13, 9.5)[level - 1], fontName=_BOLD, spaceBefore=(0, 16, 8)[level - 1], spaceAfter=6)
        case Paragraph(text, "label"):
            yield _text(text, 8.5, backColor="#fff4d6", borderPadding=3, spaceAfter=10)
        case Paragraph(text, style):
            yield _text(text, 7.5, textColor=GREY, spaceBefore=4) if style == "note" else _text(text, 9)
        case Statements(items, leading):
            for text, notes in items:
                yield _text(text, 10 if leading else 8.5, "•", leftIndent=10, bulletFontName=_FONT, spaceAfter=4)
                yield from (_text(f"Note: {note}", 7.5, leftIndent=10, textColor=GREY) for note in notes)
        case Chart(draw, caption):
            picture = platypus.Image(io.BytesIO(image(draw, "png")), 390, 650, kind="proportional", hAlign="LEFT")
            yield from (picture, _text(caption, 7.5, textColor=GREY, spaceAfter=8))
        case Table():
            yield _table(block)


def _table(table: Table) -> Any:
    def width(column: int) -> float:
        words = [pdfmetrics.stringWidth(word, _BOLD, _CELL_PT) for word in table.headings[column].split()]
        cells = [pdfmetrics.stringWidth(printable(row[column]), _FONT, _CELL_PT) for row in table.rows]
        return float(max(*words, *cells, 40 * (len(words) > 2))) + _GAP + 1

    widths = list(map(width, range(len(table.headings))))
    while sum(widths) > _WIDTH:  # text wraps before figures do
        flexible = widths[: table.text_columns] if max(widths[: table.text_columns]) > 50 else widths
        widths[widths.index(max(flexible))] *= 0.97
    cells = [
        [
            _text(cell, _CELL_PT, fontName=_FONT if number else _BOLD, alignment=2 * (column >= table.text_columns))
            for column, cell in enumerate(row)
        ]
        for number, row in enumerate([table.headings, *table.rows])
    ]
    everywhere = (0, 0), (-1, -1)
    style: list[tuple[object, ...]] = [
        ("LINEBELOW", *everywhere, 0.3, "#d0d7de"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.6, GREY),
    ]
    style += [
        (key, *everywhere, found) for key, found in {"VALIGN": "TOP", "LEFTPADDING": 0, "RIGHTPADDING": _GAP}.items()
    ]
    return platypus.LongTable(cells, widths, style=style, repeatRows=1, hAlign="LEFT", spaceBefore=4, spaceAfter=8)
