"""Writes measured figures with the digits that their noise supports."""

import math

from vgpubench.analysis.statistics import Estimate

MISSING = "–"
_MINUS = "\N{MINUS SIGN}"

_USUAL_DIGITS = 3
"""Of a figure whose noise is not known."""
_FEWEST_DIGITS = 2
_MOST_DIGITS = 4
_WIDE_RATIO_INTERVAL = 0.05
"""From this width on, a ratio's third decimal is noise, and so is a tenth of a percent."""


def number(value: float | None) -> str:
    """Three significant digits or all the whole ones, never with an exponent. It suits a figure that was given."""
    if value is None:
        return MISSING
    decimals = max(_USUAL_DIGITS - 1 - _magnitude(value), 0) if value else 0
    return f"{value:,.{decimals}f}"


def rounded(value: float | None, digits: int = _USUAL_DIGITS) -> str:
    """A measured figure to so many significant digits, such as `28,100`, never with an exponent."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    short_value = float(f"{value:.{digits}g}")
    decimals = max(digits - 1 - _magnitude(short_value), 0)
    return f"{short_value:,.{decimals}f}"


def mean(estimate: Estimate) -> str:
    """An estimate's value, down to the digit that its interval leaves in doubt."""
    return rounded(estimate.value, _supported_digits(estimate))


def interval(estimate: Estimate | None) -> str:
    """Such as `98.2–103.4`."""
    if estimate is None or estimate.low is None:
        return MISSING
    digits = _supported_digits(estimate)
    return f"{rounded(estimate.low, digits)}–{rounded(estimate.high, digits)}"


def percent(share: float | None) -> str:
    """A part of 1, as a percentage."""
    return MISSING if share is None else f"{share:.1%}"


def factor(ratio: Estimate | None) -> str:
    """Such as `1.21 (1.18–1.24)`."""
    if ratio is None:
        return MISSING
    if _is_vague(ratio):
        return f"{rounded(ratio.value, _FEWEST_DIGITS)} ({interval(ratio)})"
    decimals = 2 if _is_wide(ratio) else 3
    value = f"{ratio.value:.{decimals}f}"
    if ratio.low is None:
        return value
    return f"{value} ({ratio.low:.{decimals}f}–{ratio.high:.{decimals}f})"


def change(ratio: Estimate) -> str:
    """How far a ratio is from 1, such as `+21%`."""
    return _signed_percent(ratio.value, ratio)


def size_of_change(ratio: Estimate) -> str:
    """The `change` without its sign."""
    return change(ratio).lstrip(f"+{_MINUS}")


def change_interval(ratio: Estimate) -> str:
    """Such as `+18% to +24%`."""
    if ratio.low is None or ratio.high is None:
        return MISSING
    return f"{_signed_percent(ratio.low, ratio)} to {_signed_percent(ratio.high, ratio)}"


def _signed_percent(value: float, ratio: Estimate) -> str:
    """A value or an end of `ratio`. One that is near 0 keeps a decimal, so that its sign shows."""
    percentage = 100 * (value - 1)
    if _is_vague(ratio):
        percentage = float(f"{percentage:.{_FEWEST_DIGITS}g}")
    is_rough = _is_wide(ratio) or (ratio.low is None and abs(percentage) >= 10)
    decimals = 0 if is_rough and abs(percentage) >= 1 else 1
    sign = _MINUS if round(percentage, decimals) < 0 else "+"
    return f"{sign}{abs(percentage):,.{decimals}f}%"


def _is_wide(ratio: Estimate) -> bool:
    return ratio.low is not None and ratio.high is not None and ratio.high - ratio.low >= _WIDE_RATIO_INTERVAL


def _is_vague(ratio: Estimate) -> bool:
    """Whether its interval spans more than a factor of three, so that two digits say all that is known."""
    return ratio.low is not None and ratio.high is not None and ratio.high > 3 * ratio.low


def _supported_digits(estimate: Estimate) -> int:
    """Down to the first digit of the interval's half-width, or to its second if the first is 1 or 2."""
    if estimate.low is None or estimate.high is None or estimate.low == estimate.high or not estimate.value:
        return _USUAL_DIGITS
    half_width = (estimate.high - estimate.low) / 2
    last_place = _magnitude(half_width / 3)
    digits = _magnitude(estimate.value) - last_place + 1
    return min(max(digits, _FEWEST_DIGITS), _MOST_DIGITS)


def _magnitude(value: float) -> int:
    """The power of ten of a number's first digit."""
    return math.floor(math.log10(abs(value)))
