"""The rows as CSV."""

import csv
import io

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.columns import COLUMNS, Cell, rows_of
from vgpubench.wording import printable

_FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs text that starts with one of these."""


def render(analysis: Analysis) -> bytes:
    """A line of headings, and then one line for each result."""
    rows = rows_of(analysis)
    further_columns = rows[0].further if rows else {}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([_text(column) for column in (*COLUMNS, *further_columns)])
    for row in rows:
        writer.writerow([_text(cell) for cell in row.as_dict().values()])
    return text.getvalue().encode()


def _text(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if not isinstance(cell, str):
        return f"{cell:.10g}"
    if cell.lstrip().startswith(_FORMULA_STARTS):
        return printable(f"'{cell}")
    return printable(cell)
