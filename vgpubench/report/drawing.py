"""Draws a plot with Matplotlib, for the PDF. Names are left to the typesetter, which can set any script."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from vgpubench.analysis.statistics import Estimate
from vgpubench.report.plots import COLOURS, Bar, Bars, Line, Lines, Plot, Ratio, Ratios
from vgpubench.wording import printable

_INK = "#1b1f24"
_GREY = "#57606a"
_STYLE: Any = {
    "font.size": 7,
    "text.parse_math": False,
    "svg.hashsalt": "vgpubench",
    "text.color": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
}
_WIDTH_IN = 7.1
"""That of the page's text, so that a picture is never scaled."""
_ROW_HEIGHT_IN = 0.32
_LINES_HEIGHT_IN = 1.8
_AXIS_HEIGHT_IN = 0.4
_SPACE_ABOVE_IN = 0.06
_BAR_TOP = 0.52
_BAR_BOTTOM = 0.92
_BAR_MIDDLE = (_BAR_TOP + _BAR_BOTTOM) / 2
"""In parts of a row, from its top. The name stands above the bar."""
_WIDEST_WHISKER = 3
"""In multiples of its bar. A longer one leaves the chart, so that the bars stay readable."""
_BASELINE_STYLES = {"--": "– –", ":": "····", "-.": "– ·"}
_MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "*": "★", "<": "◀", ">": "▶"}
"""Matplotlib's styles of line and its markers, each with the characters that stand for it in a legend."""


class Key(NamedTuple):
    """One entry of a legend."""

    symbol: str
    colour: str
    name: str


class RowLabel(NamedTuple):
    """What is written above a row."""

    top_in: float
    """From the top of the picture."""
    name: str
    figure: str


@dataclass(frozen=True)
class Picture:
    """A chart that has been drawn, with the text that goes around it."""

    svg: str
    """On one line."""
    legend: Sequence[Key]
    row_labels: Sequence[RowLabel]
    caption: str


def picture_of(plot: Plot, caption: str) -> Picture:
    """Draw a plot. It needs no display, and leaves pyplot's state alone."""
    file = io.StringIO()
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as an axis with one value
        figure, legend = _draw(plot)
        figure.savefig(file, format="svg", metadata={"Date": None})
    row_labels = []
    if not isinstance(plot, Lines):
        rows: Sequence[Bar | Ratio] = plot.rows
        for position, row in enumerate(rows):
            row_labels.append(RowLabel(_SPACE_ABOVE_IN + position * _ROW_HEIGHT_IN, row.name, row.label))
    return Picture(file.getvalue().replace("\n", " "), legend, row_labels, caption)


def _draw(plot: Plot) -> tuple[Figure, list[Key]]:
    match plot:
        case Bars():
            return _draw_bars(plot)
        case Ratios():
            return _draw_ratios(plot), []
        case Lines():
            return _draw_lines(plot)


def _draw_bars(plot: Bars) -> tuple[Figure, list[Key]]:
    figure, axes = _rows_with_whiskers(plot.rows)
    outlines = []
    fills = []
    legend = []
    right_ends = [1e-9]  # an axis needs some length, even if every result is 0
    for position, bar in enumerate(plot.rows):
        top = position + _BAR_TOP
        bottom = position + _BAR_BOTTOM
        for segment in bar.segments:
            right = segment.left + segment.width
            outlines.append([(segment.left, top), (right, top), (right, bottom), (segment.left, bottom)])
            fills.append(segment.colour)
            legend.append(Key("■", segment.colour, segment.profile))
        if bar.estimate is not None:
            right_ends.append(_drawn_end(bar.estimate))
    axes.add_collection(PolyCollection(outlines, facecolors=fills, edgecolors="white", linewidths=0.6), autolim=False)

    for (name, value), (style, symbol) in zip(plot.baselines, _BASELINE_STYLES.items(), strict=False):
        axes.axvline(value, color=_GREY, linestyle=style, linewidth=0.8)
        legend.append(Key(symbol, _GREY, name))
        right_ends.append(value)
    axes.set_xlim(0, 1.02 * max(right_ends))
    axes.set_xlabel(printable(plot.axis_label))
    return figure, list(dict.fromkeys(legend))


def _draw_ratios(plot: Ratios) -> Figure:
    figure, axes = _rows_with_whiskers(plot.rows)
    axes.axvline(1, color=_GREY, linestyle="--", linewidth=0.8)
    furthest = 0.05
    for position, row in enumerate(plot.rows):
        axes.plot(row.estimate.value, position + _BAR_MIDDLE, "o", color=COLOURS[0], markersize=4)
        for end in (row.estimate.low, row.estimate.value, _drawn_end(row.estimate)):
            if end:
                furthest = max(furthest, abs(end - 1))
    reach = 1.1 * furthest
    axes.set_xlim(max(1 - reach, 0), 1 + reach)
    axes.set_xlabel(plot.axis_label)
    return figure


def _drawn_end(estimate: Estimate) -> float:
    """How far the axis must reach for an estimate."""
    return min(estimate.high or estimate.value, _WIDEST_WHISKER * estimate.value)


def _rows_with_whiskers(rows: Sequence[Bar | Ratio]) -> tuple[Figure, Axes]:
    """Rows from the top, which are empty but for their intervals."""
    figure, axes = _blank_figure(_ROW_HEIGHT_IN * len(rows), left_in=0.05)
    for position, row in enumerate(rows):
        middle = position + _BAR_MIDDLE
        if row.estimate is not None and row.estimate.low is not None and row.estimate.high is not None:
            axes.plot([row.estimate.low, row.estimate.high], [middle, middle], "-|", color=_INK, linewidth=0.9)
    axes.set_ylim(len(rows), 0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_position(("outward", 2))
    return figure, axes


def _draw_lines(plot: Lines) -> tuple[Figure, list[Key]]:
    """Each line has its own marker, so that they can be told apart without colour."""
    figure, axes = _blank_figure(_LINES_HEIGHT_IN, left_in=0.7)
    legend = []
    for line, colour, (marker, symbol) in zip(plot.rows, cycle(COLOURS), cycle(_MARKERS.items())):
        _draw_line(axes, line, colour, marker, plot.has_markers)
        legend.append(Key(symbol, colour, line.name))
    if plot.level is not None:
        axes.axhline(plot.level, color=_GREY, linestyle="--", linewidth=0.8)
    if plot.has_diagonal:
        largest = axes.dataLim.xmax
        axes.plot([1, largest], [1, largest], color=_GREY, linestyle="--", linewidth=0.8)

    axes.yaxis.set_major_formatter(_with_thousands_separators())
    if plot.is_logarithmic:
        _make_logarithmic(axes)
    elif plot.starts_at_zero:
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)
    axes.set_xlim(0, 1.04 * axes.dataLim.xmax or 1)
    axes.set_xlabel(plot.x_label)
    axes.set_ylabel(printable(plot.y_label))
    return figure, legend


def _draw_line(axes: Axes, line: Line, colour: str, marker: str, marks_every_point: bool) -> None:
    for points in line.strokes:
        step = 1 if marks_every_point else max(len(points) // 6, 1)
        axes.plot(*zip(*points, strict=True), color=colour, marker=marker, markevery=step, markersize=3.5, linewidth=1)
    for x, y in line.hollow:
        axes.plot(x, y, color=colour, marker=marker, markersize=4.5, markerfacecolor="white")
    for x, y in line.crossed:
        axes.plot(x, y, color=colour, marker="x", markersize=8, clip_on=False)
    for x, low, high in line.whiskers:
        axes.plot([x, x], [low, high], "-_", color=colour, linewidth=0.8)


def _make_logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    lowest, highest = axes.get_ylim()
    span = highest / lowest
    ticks_in_each_decade = (1, 2, 5) if span < 300 else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=ticks_in_each_decade))
    axes.yaxis.set_major_formatter(_with_thousands_separators())
    axes.yaxis.set_minor_formatter(_with_thousands_separators() if span < 3 else NullFormatter())


def _blank_figure(height_in: float, left_in: float) -> tuple[Figure, Axes]:
    """A figure with axes of this height. Its margins are fixed, because working them out would draw it twice."""
    total_height_in = _SPACE_ABOVE_IN + height_in + _AXIS_HEIGHT_IN
    figure = Figure(figsize=(_WIDTH_IN, total_height_in))
    left = left_in / _WIDTH_IN
    axes = figure.add_axes((left, _AXIS_HEIGHT_IN / total_height_in, 0.97 - left, height_in / total_height_in))
    axes.xaxis.set_major_formatter(_with_thousands_separators())
    return figure, axes


def _with_thousands_separators() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}")
