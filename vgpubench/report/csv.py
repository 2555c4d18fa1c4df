"""The rows as CSV."""

import csv
import io

from vgpubench.analysis.result import Analysis
from vgpubench.report.columns import COLUMNS, Cell, flat
from vgpubench.wording import printable


def render(analysis: Analysis) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_text, flat(line).values()) for line in analysis.lines)
    return out.getvalue().encode()


def _text(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str):
        # A spreadsheet would run such text as a formula.
        return printable(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell)
    return f"{cell:.10g}"
