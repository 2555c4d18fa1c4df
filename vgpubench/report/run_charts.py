"""The charts of training runs on their way to a target quality."""

from collections.abc import Callable, Sequence

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.result import Result
from vgpubench.report.blocks import Chart
from vgpubench.report.plots import Line, Lines
from vgpubench.report.wording import name_in_group, target_of
from vgpubench.schema.records import Convergence, Curve

_LONGEST_IN_SECONDS = 300
_HIGHEST_LOSS = 100
"""In multiples of the lowest first loss. One that has exploded is drawn there, so that the others stay readable."""


def convergence(group: Group) -> list[Chart]:
    """The quality and the loss of every run against time. Empty if the group has no runs."""
    results = [result for result in group.results if result.is_time_to_quality]
    runs = [run.convergence for result in results for run in result.summary.runs]
    if not runs:
        return []
    longest_s = max(run.seconds for run in runs)
    unit, unit_s = ("seconds", 1) if longest_s <= _LONGEST_IN_SECONDS else ("minutes", 60)
    x_label = f"{unit} since the run's start"
    any_diverged = any(run.outcome == "diverged" for run in runs)
    cross = " A cross marks the last point of a run that diverged." if any_diverged else ""

    charts = []
    if any(run.quality for run in runs):
        first = runs[0]
        y_label = f"{first.measure}, {first.unit}" if first.unit else first.measure
        lines = _lines(results, lambda run: run.quality, unit_s)
        plot = Lines(lines, x_label, y_label, starts_at_zero=False, level=first.target)
        charts.append(Chart(plot, _quality_caption(runs) + cross))
    if any(run.loss for run in runs):
        ceiling = _HIGHEST_LOSS * min(run.loss[0][1] for run in runs if run.loss)
        lines = _lines(results, lambda run: _capped(run.loss, ceiling), unit_s)
        plot = Lines(lines, x_label, "training loss, logarithmic", is_logarithmic=True, has_markers=False)
        caption = "Training loss against time, with a line for each run."
        if any(loss > ceiling for run in runs for _, loss in run.loss):
            caption += f" No loss is drawn higher than {_HIGHEST_LOSS} times the first."
        charts.append(Chart(plot, caption + cross))
    return charts


def _quality_caption(runs: Sequence[Convergence]) -> str:
    caption = "Quality against time, with a line for each run."
    if runs[0].target is not None:
        caption += f" The broken line is the target, {target_of(runs[0])}."
    if not all(run.quality for run in runs):
        caption += " A run that stopped before its first evaluation has no line."
    return caption


def _capped(curve: Curve, ceiling: float) -> Curve:
    return tuple((seconds, min(value, ceiling)) for seconds, value in curve)


def _lines(results: Sequence[Result], curve_of: Callable[[Convergence], Curve], unit_s: float) -> list[Line]:
    """A line for each result, with a stroke for each of its runs."""
    lines = []
    for result in results:
        strokes = []
        crossed = []
        for run in result.summary.runs:
            points = [(seconds / unit_s, value) for seconds, value in curve_of(run.convergence)]
            if not points:
                continue
            strokes.append(points)
            if run.convergence.outcome == "diverged":
                crossed.append(points[-1])
        if strokes:
            lines.append(Line(name_in_group(result), result, strokes, crossed=crossed))
    return lines
