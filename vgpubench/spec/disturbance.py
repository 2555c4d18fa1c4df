"""The limit on what other work may take of a tenant's cores."""

import os
from typing import Annotated, Literal

from pydantic import PlainValidator

from vgpubench.errors import InputError
from vgpubench.schema.jobs import USUAL_DISTURBANCE_LIMIT

LIMIT_VARIABLE = "VGPUBENCH_DISTURBANCE_LIMIT"
DEFAULT_PERCENT = 100 * USUAL_DISTURBANCE_LIMIT

_LOWEST_PERCENT = 1
"""Also refuses 0.1 from someone who means 10%."""
_SPELLINGS_OF_OFF = ("off", "no", "false")

_Limit = float | Literal["off"]


def _parse_limit(value: object) -> _Limit:
    text = str(value).strip().lower()
    if text in _SPELLINGS_OF_OFF:
        return "off"
    advice = f"{value!r} is no limit. Give a percentage from {_LOWEST_PERCENT} to 100, such as 20%, or off."
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(advice) from None
    if not _LOWEST_PERCENT <= percent <= 100:
        raise ValueError(advice)
    return percent


DisturbanceLimit = Annotated[_Limit, PlainValidator(_parse_limit, json_schema_input_type=float | str | bool)]
"""A percentage of the cores' time, or `off`."""


def limit_in_force(of_the_lab: _Limit) -> float | None:
    """The limit as a share of 1, or None if it is off. The environment's comes before the lab's."""
    limit = of_the_lab
    if os.environ.get(LIMIT_VARIABLE):
        try:
            limit = _parse_limit(os.environ[LIMIT_VARIABLE])
        except ValueError as error:
            raise InputError(f"{LIMIT_VARIABLE}: {error}") from error
    return None if limit == "off" else limit / 100
