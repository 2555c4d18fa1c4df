"""Draws the charts that have one line for each scenario."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.token_curve import TokenPoint
from vgpubench.report.canvas import GREY, blank_figure, colours, legend_label, with_thousands_separators
from vgpubench.schema.records import Bound, Convergence, Curve

Curves = Mapping[str, Sequence[tuple[float, float]]]
"""The x and y of each line's points, by its name."""
Runs = Mapping[str, Sequence[Convergence]]
"""The runs of each result, by its name."""

_LONGEST_IN_SECONDS = 300
_MARKERS = "osD^vP<>X*"
_MOST_MARKED_POINTS = 29
_LONGEST_NAME_IN_TWO_COLUMNS = 32


def latency_against_load(curves: Curves, bound: Bound, rate_unit: str) -> Figure:
    """Tail latency on a logarithmic axis, with a broken line at the bound."""
    figure, axes = _draw_curves(_by_x(curves), mark_every_point=True)
    axes.axhline(bound.limit_ms, color=GREY, linestyle="--", linewidth=1)
    _make_logarithmic(axes)
    axes.set_xlabel(f"{rate_unit} sent to one tenant")
    axes.set_ylabel(f"p{bound.percentile:g} {bound.name}, ms")
    return figure


def tokens_against_user_speed(points_by_name: Mapping[str, Sequence[TokenPoint]], quantity: str) -> Figure:
    """Throughput against the speed of one reply. Each line runs from its lightest load to its heaviest."""
    curves = {}
    for name, points in points_by_name.items():
        curves[name] = [(point.user_tokens_per_s, point.tokens_per_s) for point in points]
    figure, axes = _draw_curves(curves, mark_every_point=True)
    lines = list(axes.lines)
    for line, points in zip(lines, points_by_name.values(), strict=True):
        too_slow = [point for point in points if not point.keeps_bounds]
        axes.plot(
            [point.user_tokens_per_s for point in too_slow],
            [point.tokens_per_s for point in too_slow],
            color=line.get_color(),
            linestyle="none",
            marker=line.get_marker(),
            markersize=5,
            markerfacecolor="white",
        )
    axes.set_xlim(0, 1.05 * axes.dataLim.xmax)
    axes.set_ylim(0, 1.08 * axes.dataLim.ymax)
    axes.set_xlabel("tokens/s for each user")
    axes.set_ylabel(quantity)
    return figure


def over_time(curves: Curves, quantity: str) -> Figure:
    """One reading of the telemetry through a timed run."""
    most_points = max(len(points) for points in curves.values())
    figure, axes = _draw_curves(_by_x(curves), mark_every_point=most_points <= _MOST_MARKED_POINTS, height_in=1.4)
    highest = 0.0
    for points in curves.values():
        highest = max(highest, *(value for _, value in points))
    axes.set_ylim(0, 1.1 * highest or 1)
    axes.set_xlabel("seconds into the timed run")
    axes.set_ylabel(quantity)
    return figure


def speedup(speedups: Mapping[str, Sequence[tuple[float, Estimate]]]) -> Figure:
    """Speed-up against size, with intervals and the ideal line. Each line's smallest job has the size 1."""
    curves = {}
    for name, points in speedups.items():
        curves[name] = [(size, estimate.value) for size, estimate in points]
    figure, axes = _draw_curves(_by_x(curves), mark_every_point=True)

    sizes = set()
    for name, colour in colours(speedups).items():
        for size, estimate in speedups[name]:
            sizes.add(size)
            if estimate.low is not None and estimate.high is not None:
                axes.plot([size, size], [estimate.low, estimate.high], "-_", color=colour, linewidth=1)
    largest = max(sizes)
    axes.plot([1, largest], [1, largest], color=GREY, linestyle="--", linewidth=1)
    axes.set_xticks(sorted(sizes))
    axes.set_xlim(0.9, largest * 1.03)
    axes.set_ylim(bottom=0)
    axes.set_xlabel("ranks, in multiples of the smallest job's")
    axes.set_ylabel("speed-up")
    return figure


def quality_against_time(runs_by_name: Runs) -> Figure:
    """Each run's evaluations, with a broken line at the target."""
    figure, axes = _draw_runs(runs_by_name, lambda run: run.quality, mark_every_point=True)
    first = next(iter(runs_by_name.values()))[0]
    if first.target is not None:
        axes.axhline(first.target, color=GREY, linestyle="--", linewidth=1)
    axes.set_ylabel(f"{first.measure}, {first.unit}" if first.unit else first.measure)
    return figure


def loss_against_time(runs_by_name: Runs) -> Figure:
    """Each run's training loss on a logarithmic axis. One that has exploded leaves the chart at the top."""
    first_losses = []
    for runs in runs_by_name.values():
        first_losses += [run.loss[0][1] for run in runs if run.loss]
    ceiling = 100 * min(first_losses)

    def shown_loss(run: Convergence) -> Curve:
        return tuple((seconds, min(loss, ceiling)) for seconds, loss in run.loss)

    figure, axes = _draw_runs(runs_by_name, shown_loss, mark_every_point=False)
    _make_logarithmic(axes)
    if axes.dataLim.ymax >= ceiling:
        axes.set_ylim(top=ceiling)
    axes.set_ylabel("training loss, logarithmic")
    return figure


def _draw_runs(
    runs_by_name: Runs, curve_of: Callable[[Convergence], Curve], mark_every_point: bool
) -> tuple[Figure, Axes]:
    """A line for each run, in the colour and with the marker of its result."""
    longest_s = max(max(run.seconds for run in runs) for runs in runs_by_name.values())
    unit, unit_s = ("seconds", 1) if longest_s <= _LONGEST_IN_SECONDS else ("minutes", 60)
    figure, axes = _draw_curves(dict.fromkeys(runs_by_name, ()), mark_every_point=True)
    legend_lines = list(axes.lines)
    for legend_line, runs in zip(legend_lines, runs_by_name.values(), strict=True):
        colour = legend_line.get_color()
        for run in runs:
            times = [seconds / unit_s for seconds, _ in curve_of(run)]
            values = [value for _, value in curve_of(run)]
            marked = None if mark_every_point else [len(times) - 1]
            if times:
                marker = legend_line.get_marker()
                axes.plot(times, values, color=colour, marker=marker, markevery=marked, markersize=3, linewidth=0.8)
            if times and run.outcome == "diverged":
                axes.plot(times[-1], values[-1], color=colour, marker="x", markersize=8, clip_on=False)
    axes.set_xlim(0, 1.03 * longest_s / unit_s)
    axes.set_xlabel(f"{unit} since the run's start")
    return figure, axes


def _make_logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    lowest, highest = axes.get_ylim()
    span = highest / lowest
    ticks_in_each_decade = (1, 2, 5) if span < 300 else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=ticks_in_each_decade))
    axes.yaxis.set_major_formatter(with_thousands_separators())
    axes.yaxis.set_minor_formatter(with_thousands_separators() if span < 3 else NullFormatter())


def _by_x(curves: Curves) -> Curves:
    return {name: sorted(points) for name, points in curves.items()}


def _draw_curves(curves: Curves, mark_every_point: bool, height_in: float = 2.2) -> tuple[Figure, Axes]:
    """The lines under their legend. Each has its own marker, so that they can be told apart without colour."""
    longest_name = max(len(name) for name in curves)
    legend_columns = 2 if longest_name <= _LONGEST_NAME_IN_TWO_COLUMNS else 1
    legend_rows = math.ceil(len(curves) / legend_columns)
    figure, axes = blank_figure(height_in, left_in=0.8, above_in=0.2 + 0.19 * legend_rows)
    palette = colours(curves)
    for name, marker in zip(curves, cycle(_MARKERS)):
        points = curves[name]
        axes.plot(
            [x for x, _ in points],
            [y for _, y in points],
            color=palette[name],
            marker=marker,
            markevery=1 if mark_every_point else max(len(points) // 6, 1),
            markersize=4,
            linewidth=1.2,
            label=legend_label(name),
        )
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(with_thousands_separators())
    axes.yaxis.set_major_formatter(with_thousands_separators())
    figure.legend(loc="upper left", ncols=legend_columns, borderaxespad=0, labelspacing=0.3, handletextpad=0.2)
    return figure, axes
