"""Samples the tenant's device and CPU while a run is timed."""

import csv
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from vgpubench.agent.cpu_times import CoreTimes, Unreadable, read_core_times
from vgpubench.schema.jobs import Telemetry

_INTERVAL_S = 1.0
_TIME_COLUMN = "time"

Readings = dict[str, float | None]
"""One row of telemetry, by column. A reading that failed is None."""


class Sampler:
    """Takes readings each second while `active` is set.

    It has a thread of its own, so that a reading that fails or hangs cannot end a run.
    """

    def __init__(self, read: Callable[[], Readings], file: Path) -> None:
        self._read = read
        self._file = file
        self._rows: list[Readings] = []
        self._stopped = threading.Event()
        self._errors: dict[str, str] = {}
        self.active = threading.Event()
        threading.Thread(target=self._sample, daemon=True).start()

    def stop(self, reasons: dict[str, str]) -> Telemetry:
        """Write the rows to the file, and sum them up. `reasons` says why readings failed, by column."""
        self._stopped.set()
        rows = list(self._rows)  # the thread may still add one
        if not rows:
            return Telemetry(missing=self._errors or {"all": "the run ended before the first reading"})
        self._write(rows)

        mean = {}
        peak = {}
        missing = dict(self._errors)
        for column in rows[0]:
            if column == _TIME_COLUMN:
                continue
            cells = [row[column] for row in rows]
            values = [cell for cell in cells if cell is not None]
            if values:
                mean[column] = fmean(values)
                peak[column] = max(values)
            else:
                missing[column] = reasons.get(column, "no reading")
        return Telemetry(mean=mean, peak=peak, missing=missing)

    def _sample(self) -> None:
        while not self._stopped.wait(_INTERVAL_S):
            try:
                if self.active.is_set():
                    self._rows.append({_TIME_COLUMN: round(time.time(), 2), **self._read()})
            except Exception as error:
                self._errors["all"] = repr(error)

    def _write(self, rows: list[Readings]) -> None:
        try:
            with self._file.open("w", newline="") as file:
                writer = csv.DictWriter(file, fieldnames=list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
        except OSError as error:
            self._errors["file"] = str(error)


class CpuMeter:
    """Measures how busy some cores are, whoever uses them."""

    def __init__(self, cores: set[int]) -> None:
        self._cores = cores
        self._last: CoreTimes | None = None

    def busy_percent(self) -> float | None:
        """Since the last call. None at the first, and where the cores' times cannot be read."""
        before = self._last
        try:
            now = read_core_times(self._cores)
        except Unreadable:
            return None
        self._last = now
        if before is None or now.total_s == before.total_s:
            return None
        idle_share = (now.idle_s - before.idle_s) / (now.total_s - before.total_s)
        return round(100 * max(1 - idle_share, 0), 1)
