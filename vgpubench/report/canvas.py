"""Blank figures, colours, and a figure's bytes."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from vgpubench.wording import printable

WIDTH_IN = 6.0
INK, GREY = "#1b1f24", "#57606a"
MARKERS = "osD^vP<>X*"
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8a8a8a", "#F0E442")
"""Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness."""
_STYLE: Any = {
    "font.size": 9.5,
    "text.parse_math": False,
    "svg.hashsalt": "vgpubench",
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}
THOUSANDS = FuncFormatter(lambda value, _: f"{value:,.10g}")


def colours(names: Iterable[str]) -> dict[str, str]:
    return {name: _COLOURS[position % len(_COLOURS)] for position, name in enumerate(dict.fromkeys(names))}


def blank(height_in: float, left_in: float = 0.1, above_in: float = 0.1, below_in: float = 0.5) -> tuple[Figure, Axes]:
    """Margins are fixed, because working them out would draw every chart twice."""
    total = height_in + above_in + below_in
    figure = Figure(figsize=(WIDTH_IN, total))
    left = left_in / WIDTH_IN
    return figure, figure.add_axes((left, below_in / total, 0.96 - left, height_in / total))


def short(text: str, length: int = 78) -> str:
    """Long names differ at their ends."""
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 4]}…{text[length // 4 + 1 - length :]}"


def image(draw: Callable[[], Figure], kind: str) -> bytes:
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
        out = io.BytesIO()
        draw().savefig(out, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None)
    return out.getvalue()
