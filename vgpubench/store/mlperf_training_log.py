"""Reads the log of one run of MLPerf Training, in the formats from v0.6 on."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vgpubench.errors import InputError

_MARK = ":::MLL"
_START_BYTES = 1024 * 1024
_WANTED_KEYS = ("submission_benchmark", "run_start", "run_stop", "eval_accuracy")
_WANTED_KEY = re.compile(rf"\b({'|'.join(_WANTED_KEYS)})\b")
_EVENT = re.compile(r":::MLLOG +|:::MLL (?P<seconds>[0-9]{1,12}(?:\.[0-9]+)?) (?P<key>\w+) ?:\s+")
"""What stands before an event's JSON. Only in v0.6 does it hold the time and the key."""
_LATEST_SECONDS = 1e11
"""A later time is no date that Python can hold."""


@dataclass(frozen=True)
class Evaluation:
    seconds: float
    """Since `run_start`."""
    value: float | None
    """None where it is no single number. Mask R-CNN has two."""
    epoch: float | None


@dataclass(frozen=True)
class TrainingLog:
    """What a log says of its run."""

    benchmark: str | None
    began: float
    ended: float | None
    """The times of `run_start` and `run_stop`, in seconds since 1970. A log that was cut short has no `run_stop`."""
    succeeded: bool
    evaluations: tuple[Evaluation, ...]


@dataclass(frozen=True)
class _Event:
    key: str
    seconds: float
    value: Any
    metadata: dict[str, Any]


def is_training_log(path: Path) -> bool:
    """Whether the file's start has an event of MLPerf Training. LoadGen's detail log has the same mark."""
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES).decode("latin-1")
    except OSError:
        return False
    return _MARK in start and re.search(r"\b(submission_benchmark|run_start|run_continued)\b", start) is not None


def read_training_log(path: Path) -> TrainingLog:
    """The run that ends at the first `run_stop`. Raises `InputError` if the log has no `run_start` before that.

    Where several ranks log `run_start`, the last one counts, as it does for MLPerf's own `result_summarizer`.
    """
    benchmark = None
    start = None
    stop = None
    accuracies = []
    for event in _events(path):
        if event.key == "submission_benchmark" and isinstance(event.value, str):
            benchmark = event.value
        elif event.key == "eval_accuracy":
            accuracies.append(event)  # some submitters log the last one after `run_stop`
        elif event.key == "run_start" and stop is None:
            start = event
        elif event.key == "run_stop" and stop is None:
            stop = event
    if start is None:
        raise InputError(f"{path} has no `run_start` in the log format of MLPerf Training v0.6 or later.")
    if stop is not None and stop.seconds <= start.seconds:
        raise InputError(f"{path} has a `run_stop` that is not later than its `run_start`.")

    evaluations = []
    for event in accuracies:
        if event.seconds >= start.seconds:
            epoch = _number(event.metadata.get("epoch_num"))
            evaluations.append(Evaluation(round(event.seconds - start.seconds, 3), _number(event.value), epoch))
    return TrainingLog(
        benchmark=benchmark,
        began=start.seconds,
        ended=stop.seconds if stop else None,
        succeeded=stop is not None and str(stop.metadata.get("status")).lower() == "success",
        evaluations=tuple(evaluations),
    )


def _events(path: Path) -> Iterator[_Event]:
    """The wanted events. Any output of the job stands between them, so the file is read as MLPerf's tools read it."""
    try:
        with path.open(encoding="latin-1") as file:
            for number, line in enumerate(file, start=1):
                if _MARK in line and _WANTED_KEY.search(line):
                    yield from _events_in(line, f"{path}:{number}")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error


def _events_in(line: str, where: str) -> Iterator[_Event]:
    """A launcher may put a rank's number before an event, and two ranks' events on one line."""
    for opening in _EVENT.finditer(line):
        try:
            fields, _ = json.JSONDecoder().raw_decode(line, opening.end())
            key = opening["key"] or fields["key"]
            seconds = float(opening["seconds"] or float(fields["time_ms"]) / 1000)
            event = _Event(key, seconds, fields.get("value"), dict(fields.get("metadata") or {}))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"{where}: this event is damaged.") from error
        if not 0 <= event.seconds < _LATEST_SECONDS:
            raise InputError(f"{where}: this event's time is no date.")
        yield event


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
