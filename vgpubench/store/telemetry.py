"""Reads a job's telemetry file."""

import csv
import math
from pathlib import Path

from vgpubench.schema.jobs import TELEMETRY_FILE

_TIME = "time"


def read_telemetry(folder: Path) -> dict[str, list[tuple[float, float]]]:
    """Each column's points: the seconds since the first row, and the value. Empty if the file is missing or damaged."""
    try:
        with (folder / TELEMETRY_FILE).open(newline="", encoding="utf-8") as file:
            rows = [_numbers_of(row) for row in csv.DictReader(file)]
        return _points_by_column(rows)
    except (OSError, ValueError, TypeError, KeyError, csv.Error):
        return {}


def _numbers_of(row: dict[str, str]) -> dict[str, float]:
    """A row's values, without its empty cells."""
    return {column: float(cell) for column, cell in row.items() if cell}


def _points_by_column(rows: list[dict[str, float]]) -> dict[str, list[tuple[float, float]]]:
    columns: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for column, value in row.items():
            if column == _TIME:
                continue
            points = columns.setdefault(column, [])
            if math.isfinite(value):
                elapsed_s = row[_TIME] - rows[0][_TIME]
                points.append((elapsed_s, value))
    return columns
