"""Reads LoadGen's summary and detail logs, in every format from v0.5 on."""

import json
import math
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from vgpubench.schema.base import Check
from vgpubench.schema.loadgen import LoadGenResult, TokenBounds
from vgpubench.schema.records import LOADGEN_VERDICT, Metric
from vgpubench.text import decode

SUMMARY = "mlperf_log_summary.txt"
DETAIL = "mlperf_log_detail.txt"

_MODE_OF_SCENARIO = {
    "offline": "offline",
    "server": "server",
    "singlestream": "single-stream",
    "multistream": "multi-stream",
    "multistreamfree": "multi-stream",
}
"""LoadGen calls a mode a scenario."""
_VALIDITY_CONDITIONS = (
    "performance constraints satisfied",
    "min duration satisfied",
    "min queries satisfied",
    "early stopping satisfied",
)
_PERCENTILE_LABEL = re.compile(r"(?P<percentile>[0-9]+(?:\.[0-9]+)?)(?:th)? percentile latency \(ns\)")
_STATISTIC = r"(?:(?P<name>min|mean|max)|(?P<percentile>[0-9]+\.[0-9]+) percentile)"
_TTFT_LABEL = re.compile(rf"{_STATISTIC} first token latency \(ns\)")
_TPOT_LABEL = re.compile(rf"{_STATISTIC} time (?:to|per) output token \(ns\)")
_TOKEN_RATE_LABELS = ("tokens per second", "completed tokens per second", "tps w/o loadgen overhead")
"""SingleStream's other rate, "with overhead", counts the last reply's tokens but not its time, and so is too high."""
"""In Offline, Server and SingleStream. A rate that LoadGen only inferred from the samples has another label."""
_ERROR_COUNT = re.compile(r"^\s*[0-9]+ ERRORS? encountered", re.MULTILINE)
_VERSION = re.compile(r'"loadgen_version", "value": "(?P<version>[0-9]+\.[0-9]+)')
_BOUNDED_SHARE = re.compile(r'"effective_target_latency_percentile", "value": (?P<share>0\.[0-9]+)')

# From v1.0 on, each line of the detail log is JSON after a prefix. Earlier ones are plain text.
_JSON_PREFIX = ":::MLLOG"
_PLAIN_ERROR_MARK = "ERROR :"

_MAX_ERRORS = 10
_NS_PER_MS = 1e6


class DamagedLog(ValueError):
    """A log that gives no result. The message is a clause that says why, such as "it is cut short"."""


@dataclass(frozen=True)
class Log:
    """The logs of one LoadGen run."""

    mode: str
    result: LoadGenResult
    fields: dict[str, str]
    """Every `label : value` line of the summary, by its label in lower case."""
    version: str | None = None
    """LoadGen's version, such as `4.1`. Logs before v1.0 do not state it."""
    token_bounds: TokenBounds | None = None
    """A language model's Server bounds. Only the detail log states their percentile, so without it there are none."""

    def number(self, label: str) -> float | None:
        """The summary's number with this label, if it has one."""
        return _number(self.fields, label)

    def early_stopping_ms(self, percentile: int) -> float | None:
        """LoadGen's early-stopping estimate of this latency percentile, if the summary has one."""
        return _early_stopping_ms(self.fields, percentile)


@dataclass
class _Detail:
    """What is taken from the detail log."""

    errors: list[str] = field(default_factory=list)
    began: float | None = None
    ended: float | None = None


def detail_of(summary: Path) -> Path | None:
    """The detail log beside a summary, if there is one."""
    detail = summary.with_name(summary.name.replace("summary", "detail"))
    if detail == summary or not detail.is_file():
        return None
    return detail


def read_logs(summary: Path) -> Log:
    """Read a summary, and the detail log beside it if there is one. Raises `DamagedLog`."""
    try:
        detail = detail_of(summary)
        summary_text = _read_text(summary)
        detail_text = _read_text(detail) if detail else ""
    except OSError as error:
        raise DamagedLog(f"it cannot be read: {error.strerror}") from error
    return parse_logs(summary_text, detail_text)


def parse_logs(summary_text: str, detail_text: str = "") -> Log:
    """Parse the text of a summary and of its detail log. Raises `DamagedLog`."""
    fields = _summary_fields(summary_text)
    scenario = fields.get("scenario", "").lower().replace(" ", "")
    verdict = fields.get("result is", "").upper()
    if scenario not in _MODE_OF_SCENARIO or verdict not in ("VALID", "INVALID"):
        raise DamagedLog("it states no scenario and result")
    if not any(_PERCENTILE_LABEL.fullmatch(label) for label in fields):
        raise DamagedLog("it is cut short")

    detail = _parse_detail(detail_text)
    errors = detail.errors or _errors_counted_in(summary_text)
    result = LoadGenResult(
        valid=verdict == "VALID",
        unmet=tuple(condition for condition in _VALIDITY_CONDITIONS if fields.get(condition, "").upper() == "NO"),
        errors=tuple(errors[:_MAX_ERRORS]),
        samples_per_s=_number(fields, "samples per second"),
        scheduled_per_s=_number(fields, "scheduled samples per second"),
        completed_per_s=_number(fields, "completed samples per second"),
        latency_ms=_latencies_ms(fields),
        tokens_per_s=_tokens_per_s(fields),
        ttft_ms=_token_latencies_ms(fields, _TTFT_LABEL),
        tpot_ms=_token_latencies_ms(fields, _TPOT_LABEL),
        early_stopping_p90_ms=_early_stopping_ms(fields, 90),
        began=detail.began,
        ended=detail.ended,
    )
    version_match = _VERSION.search(detail_text)
    version = version_match["version"] if version_match else None
    token_bounds = _token_bounds(fields, detail_text) if scenario == "server" else None
    return Log(_MODE_OF_SCENARIO[scenario], result, fields, version, token_bounds)


def loadgen_checks(result: LoadGenResult) -> list[Check]:
    """The checks that LoadGen found the run VALID, and that it logged no error."""
    unmet = ", ".join(condition.removesuffix(" satisfied") for condition in result.unmet) or "see its log"
    errors = "; ".join(result.errors)
    return [
        Check.that(LOADGEN_VERDICT, result.valid, f"LoadGen says INVALID (not met: {unmet})"),
        Check.that("loadgen-errors", not result.errors, f"LoadGen logged an error: {errors}"),
    ]


def headline(
    mode: str,
    result: LoadGenResult,
    server: Literal["scheduled", "completed"],
    single_stream: Literal["p90", "early-stopping"],
) -> Metric | None:
    """The figure that MLPerf publishes for this mode, or None if the log lacks it.

    MLPerf's rounds differ in the figure for two modes, so `server` and `single_stream` say which to take.
    """
    if mode == "single-stream":
        if single_stream == "early-stopping":
            return _latency_metric("early-stopping p90 latency", result.early_stopping_p90_ms)
        return _latency_metric("p90 latency", result.latency_ms.get("p90"))
    if mode == "server":
        if server == "scheduled":
            return _rate_metric("scheduled samples per second", result.scheduled_per_s)
        return _rate_metric("completed samples per second", result.completed_per_s)
    return _rate_metric("samples per second", result.samples_per_s)


def _latency_metric(name: str, latency_ms: float | None) -> Metric | None:
    if latency_ms is None:
        return None
    return Metric(name=name, unit="ms", better="lower", value=latency_ms)


def _rate_metric(name: str, samples_per_s: float | None) -> Metric | None:
    if samples_per_s is None:
        return None
    return Metric(name=name, unit="samples/s", better="higher", value=samples_per_s)


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return decode(data)
    except UnicodeDecodeError:
        return data.decode("latin-1")  # only free text, such as a system's name, is not ASCII


def _summary_fields(summary_text: str) -> dict[str, str]:
    """The `label : value` lines. A label that stands twice keeps its first value."""
    fields: dict[str, str] = {}
    for line in summary_text.splitlines():
        label, colon, value = line.partition(":")
        if colon:
            words = label.lower().strip(" *\t").split()
            fields.setdefault(" ".join(words), value.strip())
    return fields


def _errors_counted_in(summary_text: str) -> list[str]:
    """The summary only counts errors. Its line stands in for them where the detail log is missing."""
    match = _ERROR_COUNT.search(summary_text)
    return [match[0].strip()] if match else []


def _number(fields: dict[str, str], label: str) -> float | None:
    if label not in fields:
        return None
    try:
        value = float(fields[label])
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or value < 0:
        raise DamagedLog(f"{label!r} is {fields[label][:40]!r}, which is not a measurement")
    return value


def _milliseconds(fields: dict[str, str], label: str) -> float | None:
    nanoseconds = _number(fields, label)
    return None if nanoseconds is None else nanoseconds / _NS_PER_MS


def _early_stopping_ms(fields: dict[str, str], percentile: int) -> float | None:
    if "ttft early stopping result" in fields:
        return None  # its estimates are of the tokens' times, and none is of the latency
    for label in fields:
        if re.fullmatch(rf"early stopping {percentile}(\.0+)?th percentile estimate", label):
            return _milliseconds(fields, label)
    return None


def _latencies_ms(fields: dict[str, str]) -> dict[str, float]:
    """The summary's latencies, by `min`, `mean`, `max`, and percentiles such as `p99.9`."""
    labels = {name: f"{name} latency (ns)" for name in ("min", "mean", "max")}
    for label in fields:
        match = _PERCENTILE_LABEL.fullmatch(label)
        if match:
            percentile = float(match["percentile"])
            labels[f"p{percentile:g}"] = label

    latencies_ms = {}
    for name, label in labels.items():
        latency_ms = _milliseconds(fields, label)
        if latency_ms is not None:
            latencies_ms[name] = latency_ms
    return latencies_ms


def _tokens_per_s(fields: dict[str, str]) -> float | None:
    for label in _TOKEN_RATE_LABELS:
        if label in fields:
            return _number(fields, label)
    return None


def _token_bounds(fields: dict[str, str], detail_text: str) -> TokenBounds | None:
    ttft_bound_ms = _milliseconds(fields, "ttft_latency (ns)")
    tpot_bound_ms = _milliseconds(fields, "tpot_latency (ns)")
    bounded = _BOUNDED_SHARE.search(detail_text)
    if ttft_bound_ms is None or tpot_bound_ms is None or bounded is None:
        return None
    percentile = round(100 * float(bounded["share"]), 6)
    return TokenBounds(percentile=percentile, ttft_bound_ms=ttft_bound_ms, tpot_bound_ms=tpot_bound_ms)


def _token_latencies_ms(fields: dict[str, str], pattern: re.Pattern[str]) -> dict[str, float]:
    """The times to the first token, or for each later one, by the names that `_latencies_ms` gives.

    A negative time is left out. LoadGen can log one in a VALID run, if a reply ended before its first token was told.
    """
    latencies_ms = {}
    for label, text in fields.items():
        match = pattern.fullmatch(label)
        if match is None or text.startswith("-"):
            continue
        latency_ms = _milliseconds(fields, label)
        assert latency_ms is not None
        name = match["name"] or f"p{float(match['percentile']):g}"
        latencies_ms[name] = latency_ms
    return latencies_ms


def _parse_detail(detail_text: str) -> _Detail:
    detail = _Detail()
    for line in detail_text.splitlines():
        if line.startswith(_JSON_PREFIX):
            _parse_json_line(line, detail)
        elif _PLAIN_ERROR_MARK in line:
            _, _, message = line.partition(_PLAIN_ERROR_MARK)
            detail.errors.append(message.strip())
    return detail


def _parse_json_line(line: str, detail: _Detail) -> None:
    """Add to `detail` an error, or an end of the timed window, which LoadGen logs for power meters."""
    if '"is_error": true' not in line and '"power_' not in line:
        return  # the other lines are not used, so damage to them does not matter
    try:
        entry = json.loads(line.removeprefix(_JSON_PREFIX))
        if entry["metadata"]["is_error"]:
            detail.errors.append(str(entry["value"]))
        elif entry["key"] == "power_begin":
            detail.began = _timestamp(entry["value"])
        elif entry["key"] == "power_end":
            detail.ended = _timestamp(entry["value"])
    except (ValueError, KeyError, TypeError):
        detail.errors.append(f"a damaged line in the detail log: {line[:120]}")


def _timestamp(text: str) -> float:
    moment = datetime.strptime(text, "%m-%d-%Y %H:%M:%S.%f")
    return moment.replace(tzinfo=UTC).timestamp()  # LoadGen writes local time, and the agent sets TZ=UTC
