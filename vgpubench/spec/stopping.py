"""How people write when a run should stop adding rounds: `until` and `--budget`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from vgpubench.errors import InputError

_LEAST_PERCENT = 0.1
_MOST_PERCENT = 50

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+"
_PERCENTAGE = re.compile(rf"±?(?P<number>{_NUMBER})\s*(?P<sign>%|percent)?", re.IGNORECASE)
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}


def parse_tolerance(written: object) -> float:
    """The percentage in text such as `3%`, or in a number. Raises `ValueError` if it is none, or ambiguous."""
    parts = _PERCENTAGE.fullmatch(str(written).strip())
    if parts is None:
        raise ValueError(f"{written!r} is not a percentage, such as 3% or 2.5%.")
    percent = float(parts["number"])
    if 0 < percent < 1 and not parts["sign"]:
        raise ValueError(f"{percent:g} is ambiguous. Write {percent:g}% or {100 * percent:g}%.")
    if not _LEAST_PERCENT <= percent <= _MOST_PERCENT:
        raise ValueError(f"it must be from {_LEAST_PERCENT}% to {_MOST_PERCENT}%, not {percent:g}%.")
    return percent


Tolerance = Annotated[
    float,
    BeforeValidator(parse_tolerance, json_schema_input_type=float | str),
    PlainSerializer(lambda percent: f"{percent:g}%"),
]
"""A percentage within which two results count as equal. It is stored with its sign."""


def parse_budget_s(written: str | timedelta) -> float:
    """The seconds in a time such as `2h`, `90 min` or `1h30m`. Raises `InputError` if it is none."""
    if isinstance(written, timedelta):
        seconds = written.total_seconds()
    else:
        text = written.strip().lower()
        parts = _DURATION_PART.findall(text)
        has_other_text = bool(_DURATION_PART.sub("", text))
        if not parts or has_other_text or any(unit not in _SECONDS_IN for _, unit in parts):
            raise InputError(f"--budget: {written!r} is not a time with its unit, such as 2h, 90m or 1h30m.")
        seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds <= 0:
        raise InputError("--budget must be more than 0.")
    return seconds
