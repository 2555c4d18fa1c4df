"""Reads LoadGen's summary and detail logs, in every format from v0.5 on."""

import json
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vgpubench.schema.base import Check
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import LOADGEN_VERDICT, Metric
from vgpubench.text import decode

SUMMARY = "mlperf_log_summary.txt"
DETAIL = "mlperf_log_detail.txt"

_MODES = {"offline": "offline", "server": "server", "singlestream": "single-stream"}
_MODES |= {"multistream": "multi-stream", "multistreamfree": "multi-stream"}
_CONDITIONS = (
    "performance constraints satisfied",
    "min duration satisfied",
    "min queries satisfied",
    "early stopping satisfied",
)
_PERCENTILE = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?:th)? percentile latency \(ns\)")
_MAX_ERRORS = 10


class DamagedLog(ValueError):
    pass


@dataclass(frozen=True)
class Log:
    mode: str
    result: LoadGenResult
    fields: dict[str, str]
    """Every `label : value` line of the summary, by its label in lower case."""
    version: str | None = None
    """LoadGen's, such as `4.1`. Logs before v1.0 do not tell their round."""

    def number(self, label: str) -> float | None:
        return _number(self.fields, label)

    def early_stopping_ms(self, percentile: int) -> float | None:
        return _early_stopping_ms(self.fields, percentile)


def detail_of(summary: Path) -> Path | None:
    detail = summary.with_name(summary.name.replace("summary", "detail"))
    return detail if detail != summary and detail.is_file() else None


def read_logs(summary: Path) -> Log:
    """Read a summary, and the detail log beside it if there is one."""
    try:
        detail = detail_of(summary)
        return parse_logs(_text(summary), _text(detail) if detail else "")
    except OSError as error:
        raise DamagedLog(f"it cannot be read: {error.strerror}") from error


def _text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return decode(data)
    except UnicodeDecodeError:
        return data.decode("latin-1")  # only free text, such as a system's name, is not ASCII


def parse_logs(summary: str, detail: str = "") -> Log:
    fields: dict[str, str] = {}
    for line in summary.splitlines():
        label, colon, value = line.partition(":")
        if colon:
            fields.setdefault(" ".join(label.lower().strip(" *\t").split()), value.strip())
    mode = _MODES.get(fields.get("scenario", "").lower().replace(" ", ""))
    verdict = fields.get("result is", "").upper()
    if mode is None or verdict not in ("VALID", "INVALID"):
        raise DamagedLog("it states no scenario and result")
    if not any(map(_PERCENTILE.fullmatch, fields)):
        raise DamagedLog("it is cut short")
    errors, window = _detail(detail)
    if not errors and (stated := re.search(r"^\s*[0-9]+ ERRORS? encountered", summary, re.MULTILINE)):
        errors = [stated[0].strip()]
    result = LoadGenResult(
        valid=verdict == "VALID",
        unmet=tuple(name for name in _CONDITIONS if fields.get(name, "").upper() == "NO"),
        errors=tuple(errors[:_MAX_ERRORS]),
        samples_per_s=_number(fields, "samples per second"),
        scheduled_per_s=_number(fields, "scheduled samples per second"),
        completed_per_s=_number(fields, "completed samples per second"),
        latency_ms=_latencies(fields),
        early_stopping_p90_ms=_early_stopping_ms(fields, 90),
        began=window.get("power_begin"),
        ended=window.get("power_end"),
    )
    version = re.search(r'"loadgen_version", "value": "([0-9]+\.[0-9]+)', detail)
    return Log(mode, result, fields, version[1] if version else None)


def loadgen_checks(result: LoadGenResult) -> list[Check]:
    unmet = ", ".join(name.removesuffix(" satisfied") for name in result.unmet) or "see its log"
    errors = f"LoadGen logged an error: {'; '.join(result.errors)}"
    return [
        Check.that(LOADGEN_VERDICT, result.valid, f"LoadGen says INVALID (not met: {unmet})"),
        Check.that("loadgen-errors", not result.errors, errors),
    ]


def headline(
    mode: str,
    result: LoadGenResult,
    server: Literal["scheduled", "completed"],
    single_stream: Literal["p90", "early-stopping"],
) -> Metric | None:
    """The figure that a round of MLPerf publishes for this mode, if the log has it."""
    if mode == "single-stream":
        name, value = "p90 latency", result.latency_ms.get("p90")
        if single_stream == "early-stopping":
            name, value = "early-stopping p90 latency", result.early_stopping_p90_ms
        return None if value is None else Metric(name=name, unit="ms", better="lower", value=value)
    name, value = "samples per second", result.samples_per_s
    if mode == "server":
        name = f"{server} {name}"
        value = result.scheduled_per_s if server == "scheduled" else result.completed_per_s
    return None if value is None else Metric(name=name, unit="samples/s", better="higher", value=value)


def _number(fields: dict[str, str], label: str, divisor: float = 1) -> float | None:
    if not label or label not in fields:
        return None
    try:
        value = float(fields[label])
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise DamagedLog(f"{label!r} is {fields[label][:40]!r}, which is not a measurement")
    return value / divisor


def _early_stopping_ms(fields: dict[str, str], percentile: int) -> float | None:
    pattern = re.compile(rf"early stopping {percentile}(\.0+)?th percentile estimate")
    return _number(fields, next(filter(pattern.fullmatch, fields), ""), divisor=1e6)


def _latencies(fields: dict[str, str]) -> dict[str, float]:
    labels = {name: f"{name} latency (ns)" for name in ("min", "mean", "max")}
    for label in fields:
        if found := _PERCENTILE.fullmatch(label):
            labels[f"p{float(found[1]):g}"] = label
    values = {name: _number(fields, label, divisor=1e6) for name, label in labels.items()}
    return {name: value for name, value in values.items() if value is not None}


def _detail(text: str) -> tuple[list[str], dict[str, float]]:
    errors, window = [], {}
    for line in text.splitlines():
        if not line.startswith(":::MLLOG"):
            if "ERROR :" in line:
                errors.append(line.partition("ERROR :")[2].strip())
        elif '"is_error": true' in line or '"power_' in line:
            try:
                entry = json.loads(line.removeprefix(":::MLLOG"))
                if entry["metadata"]["is_error"]:
                    errors.append(str(entry["value"]))
                elif entry["key"] in ("power_begin", "power_end"):
                    moment = datetime.strptime(entry["value"], "%m-%d-%Y %H:%M:%S.%f")
                    window[entry["key"]] = moment.replace(tzinfo=UTC).timestamp()  # the agent sets TZ=UTC
            except (ValueError, KeyError, TypeError):
                errors.append(f"a damaged line in the detail log: {line[:120]}")
    return errors, window
