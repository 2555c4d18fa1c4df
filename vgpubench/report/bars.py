"""Draws the charts that have one horizontal bar, or one point, for each scenario."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from vgpubench.analysis.statistics import Estimate
from vgpubench.report.canvas import (
    BLUE,
    GREY,
    INK,
    Palette,
    blank_figure,
    legend_label,
    shortened,
    text_colour_on,
    with_thousands_separators,
)

BASELINE_STYLES = ("--", ":", "-.")
"""A chart shows as many baselines as there are styles of line."""

_ROW_HEIGHT_IN = 0.46
_HALF_THICKNESS = 0.23
"""Of a bar, in rows."""
_UNUSED_COLOUR = "#eaeef2"
_LEGEND_COLUMNS = 4
_LETTER_WIDTH = 0.012
"""Of a label in a layout, as a part of the bar's width."""


@dataclass(frozen=True)
class Segment:
    """One tenant's piece of a bar."""

    profile: str
    left: float
    width: float


@dataclass(frozen=True)
class Bar:
    """One scenario's bar."""

    name: str
    segments: Sequence[Segment]
    estimate: Estimate | None = None
    """Of the bar's whole length. Its interval is drawn as a whisker."""


@dataclass(frozen=True)
class _Rectangle:
    row: int
    left: float
    width: float
    colour: str


def stacked(bars: Sequence[Bar], baselines: Sequence[tuple[str, float]], axis_label: str, palette: Palette) -> Figure:
    """Results stacked by tenant, with a broken line at each named baseline."""
    colours_used = {}
    rectangles = []
    for row, bar in enumerate(bars):
        for segment in bar.segments:
            colours_used[segment.profile] = palette[segment.profile]
            rectangles.append(_Rectangle(row, segment.left, segment.width, palette[segment.profile]))

    extra_legend_rows = len(baselines)
    if len(colours_used) > _LEGEND_COLUMNS:
        extra_legend_rows += 1
    figure, axes = _named_rows([bar.name for bar in bars], above_in=0.34 + 0.2 * extra_legend_rows)
    _draw_rectangles(axes, rectangles)

    right_ends = [1e-9]  # an axis needs some length, even if every result is 0
    for row, bar in enumerate(bars):
        if bar.estimate is not None:
            _draw_whisker(axes, row, bar.estimate)
            right_ends.append(bar.estimate.high or bar.estimate.value)
    right_ends += [value for _, value in baselines]
    _draw_baselines(axes, baselines)
    axes.set_xlim(0, max(right_ends) * 1.03)
    axes.set_xlabel(axis_label)

    keys = [Patch(color=colour, label=legend_label(profile, 18)) for profile, colour in colours_used.items()]
    figure.legend(
        handles=keys[: 2 * _LEGEND_COLUMNS],
        loc="upper left",
        ncols=_LEGEND_COLUMNS,
        borderaxespad=0,
        columnspacing=1,
        handletextpad=0.2,
    )
    return figure


def ratios(named_ratios: Sequence[tuple[str, Estimate]], axis_label: str) -> Figure:
    """Ratios as percentages with whiskers, on an axis that has 100% in the middle."""
    figure, axes = _named_rows([name for name, _ in named_ratios])
    percentages = [ratio.scaled(100) for _, ratio in named_ratios]
    axes.axvline(100, color=GREY, linestyle="--", linewidth=1)
    axes.plot([percentage.value for percentage in percentages], range(len(percentages)), "o", color=BLUE)
    furthest = 5.0
    for row, percentage in enumerate(percentages):
        _draw_whisker(axes, row, percentage)
        for end in (percentage.low, percentage.value, percentage.high):
            if end:
                furthest = max(furthest, abs(end - 100))
    reach = 1.1 * furthest
    axes.set_xlim(max(100 - reach, 0), 100 + reach)
    axes.set_xlabel(axis_label)
    return figure


def layouts(bars: Sequence[Bar], palette: Palette) -> Figure:
    """One GPU of each scenario, as a bar of length 1. A segment is labelled if its name fits."""
    figure, axes = _named_rows([bar.name for bar in bars], below_in=0.05)
    rectangles = []
    for row, bar in enumerate(bars):
        rectangles.append(_Rectangle(row, left=0, width=1, colour=_UNUSED_COLOUR))
        for segment in bar.segments:
            colour = palette[segment.profile]
            rectangles.append(_Rectangle(row, segment.left, segment.width, colour))
            if segment.width > _LETTER_WIDTH * len(segment.profile):
                middle = segment.left + segment.width / 2
                label = shortened(segment.profile)
                axes.text(middle, row + 0.02, label, ha="center", va="center", size=8.5, color=text_colour_on(colour))
    _draw_rectangles(axes, rectangles)
    axes.set_xlim(0, 1)
    axes.set_axis_off()
    return figure


def _named_rows(names: Sequence[str], above_in: float = 0.05, below_in: float = 0.5) -> tuple[Figure, Axes]:
    """Empty rows, from the top. Each name stands above its row, so that it has the full width, on a phone too."""
    figure, axes = blank_figure(_ROW_HEIGHT_IN * len(names), above_in=above_in, below_in=below_in)
    background = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    for row, name in enumerate(names):
        above_the_bar = row - _HALF_THICKNESS - 0.08
        axes.text(0, above_the_bar, shortened(name), transform=axes.get_yaxis_transform(), size=9, bbox=background)
    axes.set_ylim(len(names) - 0.62, -0.62)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_formatter(with_thousands_separators())
    axes.locator_params(axis="x", nbins=6)
    return figure, axes


def _draw_rectangles(axes: Axes, rectangles: Sequence[_Rectangle]) -> None:
    """They are one collection, which is far quicker to draw than a patch for each."""
    outlines = []
    for rectangle in rectangles:
        left = rectangle.left
        right = left + rectangle.width
        top = rectangle.row - _HALF_THICKNESS
        bottom = rectangle.row + _HALF_THICKNESS
        outlines.append([(left, top), (right, top), (right, bottom), (left, bottom)])
    fills = [rectangle.colour for rectangle in rectangles]
    axes.add_collection(PolyCollection(outlines, facecolors=fills, edgecolors="white"), autolim=False)


def _draw_whisker(axes: Axes, row: int, estimate: Estimate) -> None:
    if estimate.low is not None and estimate.high is not None:
        axes.plot([estimate.low, estimate.high], [row, row], "-|", color=INK, linewidth=1.2)


def _draw_baselines(axes: Axes, baselines: Sequence[tuple[str, float]]) -> None:
    """The broken lines, with a legend of their own just above the axes."""
    lines = []
    for (name, value), style in zip(baselines, BASELINE_STYLES, strict=False):
        lines.append(axes.axvline(value, color=GREY, linestyle=style, linewidth=1, label=legend_label(name)))
    if lines:
        axes.legend(
            handles=lines,
            loc="lower left",
            bbox_to_anchor=(-0.015, 1),
            borderaxespad=0,
            labelspacing=0.2,
            handletextpad=0.2,
        )
