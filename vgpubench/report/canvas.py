"""What all charts share: blank figures, colours, labels, and the bytes of a finished figure."""

import io
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from vgpubench.wording import printable

Palette = Mapping[str, str]
"""A colour for each name."""

INK = "#1b1f24"
GREY = "#57606a"
BLUE = "#0072B2"
_COLOURS = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8a8a8a", "#F0E442")
"""Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness."""
_DARK_COLOURS = (BLUE, "#009E73", "#D55E00")

_WIDTH_IN = 6.0
_RIGHT_EDGE = 0.96
"""Of the axes, as a part of the figure's width."""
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


def colours(names: Iterable[str]) -> dict[str, str]:
    """Give each distinct name a colour, in turn."""
    return dict(zip(dict.fromkeys(names), cycle(_COLOURS)))


def text_colour_on(background: str) -> str:
    """A colour for text that can be read on one of the palette's."""
    return "white" if background in _DARK_COLOURS else INK


def with_thousands_separators() -> FuncFormatter:
    """Writes an axis's numbers as in `12,500`."""
    return FuncFormatter(lambda value, _: f"{value:,.10g}")


def blank_figure(
    height_in: float, left_in: float = 0.1, above_in: float = 0.1, below_in: float = 0.5
) -> tuple[Figure, Axes]:
    """A figure with axes of this height. Its margins are fixed, because working them out would draw it twice."""
    total_height_in = height_in + above_in + below_in
    figure = Figure(figsize=(_WIDTH_IN, total_height_in))
    left = left_in / _WIDTH_IN
    bottom = below_in / total_height_in
    axes = figure.add_axes((left, bottom, _RIGHT_EDGE - left, height_in / total_height_in))
    return figure, axes


def shortened(text: str, length: int = 78) -> str:
    """The text, cut to a length. The cut is near the start, because long names differ at their ends."""
    text = printable(text)
    if len(text) <= length:
        return text
    head = length // 4
    tail = length - head - 1
    return f"{text[:head]}…{text[-tail:]}"


def legend_label(text: str, length: int = 70) -> str:
    """A name for a legend. It starts with a space, as Matplotlib hides a label that starts with an underscore."""
    return f" {shortened(text, length)}"


def image(draw: Callable[[], Figure], format: Literal["svg", "png"]) -> bytes:
    """Draw a figure in our style. It needs no display, and leaves pyplot's state alone."""
    file = io.BytesIO()
    metadata = {"Date": None} if format == "svg" else None
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as a glyph that the font lacks
        draw().savefig(file, format=format, dpi=200, metadata=metadata)
    return file.getvalue()
