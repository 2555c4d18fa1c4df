"""Chooses what each of the report's charts shows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from statistics import median
from typing import TypeVar

from vgpubench.analysis.effects import ranks_of
from vgpubench.analysis.result import Analysis, Group
from vgpubench.analysis.row import Row, profile_title
from vgpubench.analysis.statistics import Estimate
from vgpubench.report import bars, curves
from vgpubench.report.blocks import Chart
from vgpubench.report.canvas import colours
from vgpubench.report.figures import scenario

T = TypeVar("T")

_BARS = 16
_LINES = 10
_READINGS = {"board_power_w": "board power, W", "sm_clock_mhz": "SM clock, MHz", "gpu_percent": "GPU use, %"}


def palette_of(analysis: Analysis) -> dict[str, str]:
    """A profile keeps its colour through the report."""
    return colours(profile_title(tenant) for line in analysis.lines for tenant in line.row.record.tenants)


def layouts(analysis: Analysis, palette: Mapping[str, str]) -> Iterator[Chart]:
    rows = {row.scenario: row for line in analysis.lines if (row := line.row).share and not row.training}
    named = [(name + (f", each of {row.gpus} GPUs" if (row.gpus or 1) > 1 else ""), row) for name, row in rows.items()]
    if named:
        caption = "A slice's width is its part of the memory, or of the cores. Grey is not measured in that scenario."
        yield Chart(partial(bars.layouts, named[:_BARS], palette), caption + _cut(len(named), _BARS))


def results(group: Group, palette: Mapping[str, str]) -> Iterator[Chart]:
    counted = [line for line in group.lines if line.row.estimate]
    for unit in dict.fromkeys(line.row.unit for line in counted):
        if len(lines := [line for line in counted if line.row.unit == unit]) > 1 or len(lines[0].row.per_tenant) > 1:
            intervals = any(line.row.estimate and line.row.estimate.low is not None for line in lines)
            caption = f"{group.title}." + " Whiskers are 95% intervals." * intervals
            caption += " Broken lines are baselines." * (not lines[0].row.training)
            yield Chart(partial(bars.throughput, lines[:_BARS], palette), caption + _cut(len(lines), _BARS))


def load(group: Group) -> Iterator[Chart]:
    rows = [line.row for line in group.lines if line.row.load]
    if not rows:
        return
    percentile = rows[0].load[0].percentile
    tails: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for point in (point for point in row.load if point.percentile == percentile):
            name = f"{scenario(row)}, {point.profile}" if len(row.per_profile) > 1 else scenario(row)
            tails[name][point.qps].append(point.tail_ms)
    series = {name: [(qps, median(found)) for qps, found in points.items()] for name, points in tails.items()}
    bound_ms = next((one.bound_ms for one in rows[0].per_profile.values()), None)
    caption = "Latency against load, from the search's probes and the results. The broken line is the bound."
    yield Chart(
        partial(curves.latency_against_load, _first(series), percentile, bound_ms), caption + _cut(len(series), _LINES)
    )


def interference(group: Group) -> Iterator[Chart]:
    found = [
        (f"{profile} in {scenario(line.row)}", comparison.ratio)
        for line in group.lines
        for profile, comparison in line.effects.interference.items()
        if comparison.ratio
    ]
    if len(found) > 1:
        measure = "latency" if group.lines[0].row.better == "lower" else "throughput"
        draw = partial(bars.ratios, found[:_BARS], f"% of the same profile's {measure} alone")
        yield Chart(
            draw, "Interference: a tenant beside busy neighbours, with 95% intervals." + _cut(len(found), _BARS)
        )


def speedup(group: Group) -> Iterator[Chart]:
    series: dict[Row, list[tuple[float, Estimate]]] = defaultdict(list)
    for line in group.lines:
        if (found := line.effects.speedup) and found.ratio:
            series[found.baseline].append((ranks_of(line.row) / ranks_of(found.baseline), found.ratio))
    if named := {f"from {scenario(row)}": points for row, points in series.items() if len(points) > 1}:
        yield Chart(partial(curves.speedup, _first(named)), "Speed-up, with 95% intervals. The broken line is ideal.")


def telemetry(analysis: Analysis) -> Iterator[Chart]:
    """Of each model's first mode."""
    for group in (next(found) for _, found in groupby(analysis.groups, lambda group: group.lines[0].row.model)):
        readings = {scenario(row): analysis.telemetry(row.record) for line in group.lines if (row := line.row).sample}
        on_gpu = group.lines[0].row.record.hardware == "gpu"
        for name, quantity in ((_READINGS if on_gpu else {}) | {"cpu_percent": "CPU use, %"}).items():
            if series := {row: found[name] for row, found in readings.items() if len(found.get(name, ())) > 1}:
                caption = f"{group.title}: the first tenant, in the last repeat.{_cut(len(series), _LINES)}"
                yield Chart(partial(curves.over_time, _first(series), quantity), caption)


def _first(series: Mapping[str, Sequence[T]]) -> dict[str, Sequence[T]]:
    return dict(islice(series.items(), _LINES))


def _cut(count: int, limit: int) -> str:
    return f" The first {limit} of {count} are drawn." if count > limit else ""
