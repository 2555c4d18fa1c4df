"""The report as PDF. All lengths are in points."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Block, Chart, Heading, Paragraph, Statements, Table
from vgpubench.report.canvas import GREY, INK, image
from vgpubench.report.outline import outline
from vgpubench.wording import printable

Flowable = Any
"""What ReportLab lays out on a page. It ships no types."""

_FONT = "DejaVuSans"
_BOLD_FONT = "DejaVuSans-Bold"
_PAGE_WIDTH = A4[0]
_MARGIN = 45
_FRAME_PADDING = 6
_TEXT_WIDTH = _PAGE_WIDTH - 2 * _MARGIN - 2 * _FRAME_PADDING
_HEADING_SIZES = {1: 18, 2: 13, 3: 9.5}
_SPACE_BEFORE_HEADINGS = {1: 0, 2: 16, 3: 8}
_NOTE_SIZE = 7.5
_CELL_SIZE = 7
_COLUMN_GAP = 8
_NARROWEST_TEXT_COLUMN = 50


def render(analysis: Analysis) -> bytes:
    """The whole report on A4 pages."""
    _register_fonts()
    file = io.BytesIO()
    document = platypus.SimpleDocTemplate(
        file,
        pagesize=A4,
        title="vgpubench report",
        author="",
        leftMargin=_MARGIN,
        rightMargin=_MARGIN,
        topMargin=_MARGIN,
        bottomMargin=_MARGIN,
    )
    document.build(_story(outline(analysis)), onLaterPages=_draw_page_number)
    return file.getvalue()


def _register_fonts() -> None:
    """Use Matplotlib's fonts, because PDF's own lack × and most accents."""
    for name in (_FONT, _BOLD_FONT):
        path = Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")
        pdfmetrics.registerFont(TTFont(name, path))


def _draw_page_number(canvas: Any, document: Any) -> None:
    canvas.setFont(_FONT, _CELL_SIZE)
    canvas.drawCentredString(_PAGE_WIDTH / 2, _MARGIN / 2, str(document.page))


def _story(blocks: Sequence[Block]) -> list[Flowable]:
    """The blocks as flowables, with each heading kept on the page of what follows it."""
    story: list[Flowable] = []
    pending: list[Flowable] = []
    for block in blocks:
        pending += _flowables(block)
        if isinstance(block, Heading):
            continue
        if isinstance(block, Chart | Paragraph):
            story.append(platypus.KeepTogether(pending))
        else:
            # A table or a list may run over several pages, so it only asks for room to begin.
            room = 90 if len(pending) > 1 else 60
            story += [platypus.CondPageBreak(room), *pending]
        pending = []
    return story


def _flowables(block: Block) -> list[Flowable]:
    match block:
        case Heading():
            size = _HEADING_SIZES[block.level]
            space_before = _SPACE_BEFORE_HEADINGS[block.level]
            return [_paragraph(block.text, size, fontName=_BOLD_FONT, spaceBefore=space_before, spaceAfter=6)]
        case Paragraph(style="label"):
            return [_paragraph(block.text, 8.5, backColor="#fff4d6", borderPadding=3, spaceAfter=10)]
        case Paragraph(style="note"):
            return [_paragraph(block.text, _NOTE_SIZE, textColor=GREY, spaceBefore=4)]
        case Paragraph():
            return [_paragraph(block.text, 9)]
        case Statements():
            return _list(block)
        case Chart():
            png = io.BytesIO(image(block.draw, "png"))
            picture = platypus.Image(png, width=390, height=650, kind="proportional", hAlign="LEFT")
            return [picture, _paragraph(block.caption, _NOTE_SIZE, textColor=GREY, spaceAfter=8)]
        case Table():
            return [_table(block)]


def _paragraph(text: str, size: float, bullet: str | None = None, **style: object) -> Flowable:
    """Plain text. `style` takes the attributes of ReportLab's `ParagraphStyle`."""
    defaults = {"fontName": _FONT, "fontSize": size, "leading": size * 1.35, "textColor": INK, "spaceAfter": 3}
    paragraph_style = ParagraphStyle("", **(defaults | style))
    return platypus.Paragraph(escape(printable(text)), paragraph_style, bullet)


def _list(statements: Statements) -> list[Flowable]:
    size = 10 if statements.leading else 8.5
    paragraphs = []
    for statement in statements.items:
        paragraphs.append(_paragraph(statement.text, size, "•", leftIndent=10, bulletFontName=_FONT, spaceAfter=4))
        for note in statement.notes:
            paragraphs.append(_paragraph(f"Note: {note}", _NOTE_SIZE, leftIndent=10, textColor=GREY))
    return paragraphs


def _table(table: Table) -> Flowable:
    cells = [_cells(table.headings, _BOLD_FONT, table.text_columns)]
    cells += [_cells(row, _FONT, table.text_columns) for row in table.rows]
    first_cell = (0, 0)
    last_heading = (-1, 0)
    last_cell = (-1, -1)
    style = [
        ("LINEBELOW", first_cell, last_cell, 0.3, "#d0d7de"),
        ("LINEBELOW", first_cell, last_heading, 0.6, GREY),
        ("VALIGN", first_cell, last_cell, "TOP"),
        ("LEFTPADDING", first_cell, last_cell, 0),
        ("RIGHTPADDING", first_cell, last_cell, _COLUMN_GAP),
    ]
    widths = _column_widths(table)
    return platypus.LongTable(cells, widths, style=style, repeatRows=1, hAlign="LEFT", spaceBefore=4, spaceAfter=8)


def _cells(row: Sequence[str], font: str, text_columns: int) -> list[Flowable]:
    cells = []
    for column, text in enumerate(row):
        alignment = TA_LEFT if column < text_columns else TA_RIGHT
        cells.append(_paragraph(text, _CELL_SIZE, fontName=font, alignment=alignment))
    return cells


def _column_widths(table: Table) -> list[float]:
    """Widths that fit the page. The widest column is narrowed step by step, and text wraps before numbers do."""
    widths = [_natural_width(table, column) for column in range(len(table.headings))]
    while sum(widths) > _TEXT_WIDTH:
        widest = max(widths[: table.text_columns])
        if widest <= _NARROWEST_TEXT_COLUMN:
            widest = max(widths)
        widths[widths.index(widest)] *= 0.97
    return widths


def _natural_width(table: Table, column: int) -> float:
    """The width at which no cell wraps. The heading may, though a long one not after every word."""
    heading_words = table.headings[column].split()
    widths = [pdfmetrics.stringWidth(word, _BOLD_FONT, _CELL_SIZE) for word in heading_words]
    widths += [pdfmetrics.stringWidth(printable(row[column]), _FONT, _CELL_SIZE) for row in table.rows]
    if len(heading_words) > 2:
        widths.append(40)
    return float(max(widths)) + _COLUMN_GAP + 1
