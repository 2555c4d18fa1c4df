"""Draws a plot as SVG with Matplotlib, for the PDF."""

import io
import math
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from vgpubench.report.plots import COLOURS, Bar, Bars, Line, Lines, Plot, Ratio, Ratios
from vgpubench.wording import printable

_INK = "#1b1f24"
_GREY = "#57606a"
_STYLE: Any = {
    "font.size": 7.5,
    "text.parse_math": False,
    "svg.hashsalt": "vgpubench",
    "svg.fonttype": "none",  # the PDF's typesetter sets the text, in whichever font has its script
    "text.color": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
}
_WIDTH_IN = 7.1
_ROW_HEIGHT_IN = 0.32
_LINES_HEIGHT_IN = 1.8
_AXIS_HEIGHT_IN = 0.4
_LEGEND_ROW_IN = 0.16
_LETTERS_IN_A_LINE = 110
_HALF_THICKNESS = 0.21
"""Of a bar, in rows."""
_BASELINE_STYLES = ("--", ":", "-.")
_MARKERS = "osD^vP<>"
_WIDEST_WHISKER = 3
"""In multiples of its bar. A longer one leaves the chart, so that the bars stay readable."""


def svg_of(plot: Plot) -> str:
    """Draw a plot, as one line of text. It needs no display, and leaves pyplot's state alone."""
    file = io.StringIO()
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as a glyph that its own font lacks
        _draw(plot).savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue().replace("\n", " ")


def _draw(plot: Plot) -> Figure:
    match plot:
        case Bars():
            return _draw_bars(plot)
        case Ratios():
            return _draw_ratios(plot)
        case Lines():
            return _draw_lines(plot)


def _draw_bars(plot: Bars) -> Figure:
    outlines = []
    fills = []
    keys: dict[str, Patch | Line2D] = {}
    right_ends = [1e-9]  # an axis needs some length, even if every result is 0
    for position, bar in enumerate(plot.rows):
        top = position - _HALF_THICKNESS
        bottom = position + _HALF_THICKNESS
        for segment in bar.segments:
            right = segment.left + segment.width
            outlines.append([(segment.left, top), (right, top), (right, bottom), (segment.left, bottom)])
            fills.append(segment.colour)
            keys[segment.profile] = Patch(color=segment.colour)
        if bar.estimate is not None:
            right_ends.append(min(bar.estimate.high or bar.estimate.value, _WIDEST_WHISKER * bar.estimate.value))
    styled_baselines = list(zip(plot.baselines, _BASELINE_STYLES, strict=False))
    for (name, _), style in styled_baselines:
        keys[name] = Line2D([], [], color=_GREY, linestyle=style, linewidth=0.8)

    figure, axes = _named_rows(plot.rows, keys)
    axes.add_collection(PolyCollection(outlines, facecolors=fills, edgecolors="white", linewidths=0.6), autolim=False)
    for (_, value), style in styled_baselines:
        axes.axvline(value, color=_GREY, linestyle=style, linewidth=0.8)
        right_ends.append(value)
    axes.set_xlim(0, 1.02 * max(right_ends))
    axes.set_xlabel(plot.axis_label)
    return figure


def _draw_ratios(plot: Ratios) -> Figure:
    figure, axes = _named_rows(plot.rows, {})
    axes.axvline(1, color=_GREY, linestyle="--", linewidth=0.8)
    axes.plot([row.estimate.value for row in plot.rows], range(len(plot.rows)), "o", color=COLOURS[0], markersize=4)
    furthest = 0.05
    for row in plot.rows:
        for end in (row.estimate.low, row.estimate.value, row.estimate.high):
            if end:
                furthest = max(furthest, abs(end - 1))
    reach = 1.1 * furthest
    axes.set_xlim(max(1 - reach, 0), 1 + reach)
    axes.set_xlabel(plot.axis_label)
    return figure


def _named_rows(rows: Sequence[Bar | Ratio], keys: dict[str, Patch | Line2D]) -> tuple[Figure, Axes]:
    """Rows from the top, each with its whisker, and its name and figure above it."""
    figure, axes = _figure_with_legend(_ROW_HEIGHT_IN * len(rows), keys, left_in=0.05)
    style: Any = {"transform": axes.get_yaxis_transform(), "bbox": {"facecolor": "white", "linewidth": 0, "pad": 0}}
    for position, row in enumerate(rows):
        above_the_bar = position - _HALF_THICKNESS - 0.1
        name = _shortened(row.name, _LETTERS_IN_A_LINE - len(row.label))
        axes.text(0, above_the_bar, f"{name}: {row.label}", **style)
        if row.estimate is not None and row.estimate.low is not None and row.estimate.high is not None:
            axes.plot([row.estimate.low, row.estimate.high], [position, position], "-|", color=_INK, linewidth=0.9)
    axes.set_ylim(len(rows) - 0.62, -0.66)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return figure, axes


def _draw_lines(plot: Lines) -> Figure:
    """Each line has its own marker, so that they can be told apart without colour."""
    styles = list(zip(plot.rows, cycle(COLOURS), cycle(_MARKERS)))
    keys: dict[str, Patch | Line2D] = {}
    for line, colour, marker in styles:
        keys[line.name] = Line2D([], [], color=colour, marker=marker, markersize=3.5, linewidth=1)
    figure, axes = _figure_with_legend(_LINES_HEIGHT_IN, keys, left_in=0.7)
    for line, colour, marker in styles:
        _draw_line(axes, line, colour, marker, plot.has_markers)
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
    return figure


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


def _figure_with_legend(height_in: float, keys: dict[str, Patch | Line2D], left_in: float) -> tuple[Figure, Axes]:
    """Axes of this height under a legend. The margins are fixed, because working them out would draw it twice."""
    labels = [f" {_shortened(name, _LETTERS_IN_A_LINE)}" for name in keys]  # one that starts with `_` would be hidden
    widest = max(map(len, labels), default=1) + 6
    columns = max(_LETTERS_IN_A_LINE // widest, 1)
    legend_height_in = 0.08 + _LEGEND_ROW_IN * math.ceil(len(keys) / columns)
    total_height_in = legend_height_in + height_in + _AXIS_HEIGHT_IN

    figure = Figure(figsize=(_WIDTH_IN, total_height_in))
    left = left_in / _WIDTH_IN
    axes = figure.add_axes((left, _AXIS_HEIGHT_IN / total_height_in, 0.97 - left, height_in / total_height_in))
    axes.xaxis.set_major_formatter(_with_thousands_separators())
    if keys:
        spacing: Any = {"borderaxespad": 0, "columnspacing": 1, "handletextpad": 0.6, "labelspacing": 0.3}
        figure.legend(list(keys.values()), labels, loc="upper left", ncols=columns, **spacing)
    return figure, axes


def _with_thousands_separators() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}")


def _shortened(text: str, length: int) -> str:
    """The text, cut to a length. The cut is near the start, because long names differ at their ends."""
    text = printable(text)
    if len(text) <= length:
        return text
    head = length // 4
    tail = length - head - 1
    return f"{text[:head]}…{text[-tail:]}"
