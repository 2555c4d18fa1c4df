"""Times as people write them, such as `20ms`, `2 s` or `1h30m`."""

import re
from decimal import Decimal

_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([^\W\d_]+)\s*")
_SECONDS_IN = {
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), Decimal("0.000001")),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Decimal(3600)),
    **dict.fromkeys(("d", "day", "days"), Decimal(86_400)),
}


def time_in(unit: str, text: str) -> float | None:
    """A time that carries its own unit, in `unit`. None if the text is no such time.

    Where milliseconds are asked for, `5m` is none: it is more likely a slip for `5ms` than five minutes.
    """
    text = text.strip().lower()
    parts = _PART.findall(text)
    has_other_text = bool(_PART.sub("", text))
    if not parts or has_other_text:
        return None
    seconds = Decimal(0)
    for number, own_unit in parts:
        if own_unit not in _SECONDS_IN or (unit, own_unit) == ("ms", "m"):
            return None
        seconds += Decimal(number) * _SECONDS_IN[own_unit]
    return float(seconds / _SECONDS_IN[unit])


def milliseconds(text: str) -> float:
    """The milliseconds in a plain number of them, or in a time with its unit. Raises `ValueError` for other text."""
    with_its_unit = time_in("ms", text)
    return float(text) if with_its_unit is None else with_its_unit
