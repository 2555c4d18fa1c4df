"""How people write when a run should stop adding rounds: `until` and `--budget`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from vgpubench.errors import InputError
from vgpubench.spec.durations import time_in

_LEAST_PERCENT = 0.1
_MOST_PERCENT = 50

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+"
_PERCENTAGE = re.compile(rf"±?(?P<number>{_NUMBER})\s*(?P<sign>%|percent)?", re.IGNORECASE)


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
    seconds = written.total_seconds() if isinstance(written, timedelta) else time_in("s", written)
    if seconds is None:
        raise InputError(f"--budget: {written!r} is not a time with its unit, such as 2h, 90m or 1h30m.")
    if seconds <= 0:
        raise InputError("--budget must be more than 0.")
    return seconds
