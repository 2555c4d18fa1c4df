"""The rows as an Excel workbook."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from xlsxwriter import Workbook

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.columns import Cell, finding_cells, rows_of
from vgpubench.wording import printable

_KEY_COLUMNS = ("scenario", "model", "mode", "variant", "label")
"""These tie a finding or a tenant to its result."""
_WIDEST_COLUMN_PX = 420

_Sheet = Sequence[Mapping[str, Cell]]


def render(analysis: Analysis) -> bytes:
    """A workbook with sheets for the results, the findings, the tenants, and what did not count."""
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True})
        for name, rows in _sheets(analysis).items():
            _fill(workbook.add_worksheet(name), rows, bold)
    return file.getvalue()


def _sheets(analysis: Analysis) -> dict[str, _Sheet]:
    results = []
    findings = []
    tenants = []
    for row, compared in zip(rows_of(analysis), analysis.compared, strict=True):
        cells = row.as_dict()
        results.append(cells)
        key = {column: cells[column] for column in _KEY_COLUMNS}
        for finding in compared.findings:
            findings.append({**key, **finding_cells(finding)})
        for tenant in compared.result.summary.per_tenant:
            tenants.append({**key, **asdict(tenant), "unit": row.unit})

    not_counted = []
    for entry in analysis.not_counted:
        not_counted.append({"measurement": entry.measurement, "reason": "; ".join(entry.reasons)})
    for damage in analysis.damaged:
        not_counted.append({"measurement": "", "reason": damage})
    return {"Results": results, "Findings": findings, "Tenants": tenants, "Not counted": not_counted}


def _fill(worksheet: Any, rows: _Sheet, heading_format: Any) -> None:
    if rows:
        worksheet.write_row(0, 0, list(rows[0]), heading_format)
    for row_number, row in enumerate(rows, start=1):
        for column, cell in enumerate(row.values()):
            if isinstance(cell, str):
                worksheet.write_string(row_number, column, printable(cell))  # never a formula or a link
            else:
                worksheet.write(row_number, column, cell)
    worksheet.freeze_panes(1, 1)
    worksheet.autofit(_WIDEST_COLUMN_PX)
