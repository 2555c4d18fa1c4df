"""The rows as an Excel workbook."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from xlsxwriter import Workbook

from vgpubench.analysis.result import Analysis
from vgpubench.report.columns import COLUMNS, Cell, finding_cells, flat
from vgpubench.wording import printable


def render(analysis: Analysis) -> bytes:
    lines = [(line, flat(line)) for line in analysis.lines]
    keyed = [(line, {key: cells[key] for key in (*COLUMNS[:4], "label")}) for line, cells in lines]
    lost = [(one.measurement, "; ".join(one.reasons)) for one in analysis.not_counted]
    sheets: dict[str, Sequence[Mapping[str, Cell]]] = {
        "Results": [cells for _, cells in lines],
        "Findings": [key | cells for line, key in keyed for cells in finding_cells(line)],
        "Tenants": [key | asdict(one) | {"unit": line.row.unit} for line, key in keyed for one in line.row.per_tenant],
        "Not counted": [
            {"measurement": name, "reason": why} for name, why in lost + [("", d) for d in analysis.damaged]
        ],
    }
    out = io.BytesIO()
    with Workbook(out, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            _fill(book.add_worksheet(name), rows, book.add_format({"bold": True}))
    return out.getvalue()


def _fill(sheet: Any, rows: Sequence[Mapping[str, Cell]], bold: Any) -> None:
    for number, row in enumerate(rows, 1):
        if number == 1:
            sheet.write_row(0, 0, list(row), bold)
        for column, cell in enumerate(row.values()):
            if isinstance(cell, str):
                sheet.write_string(number, column, printable(cell))  # never a formula or a link
            else:
                sheet.write(number, column, cell)
    sheet.freeze_panes(1, 1)
    sheet.autofit(420)
