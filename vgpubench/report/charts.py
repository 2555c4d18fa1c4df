"""Chooses what each of the report's charts shows. `bars` and `curves` draw them.

Each function gives a list, which is empty if there is nothing to show.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from statistics import median
from typing import TypeVar

from vgpubench.analysis.allocation import Allocation, profile_title
from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.verdicts import tail_title
from vgpubench.gpus.placement import place
from vgpubench.report import bars, curves
from vgpubench.report.bars import Bar, Segment
from vgpubench.report.blocks import Chart
from vgpubench.report.canvas import Palette, colours
from vgpubench.report.wording import name_in_group, target_of
from vgpubench.schema.records import DOES_NOT_FIT, Bound

T = TypeVar("T")

_MOST_BARS = 16
_MOST_CURVES = 10
_RESULTS_IN_A_CHART = 6
"""Of runs to a target quality, where each result has a line for each run."""
_GPU_READINGS = {"board_power_w": "board power, W", "sm_clock_mhz": "SM clock, MHz", "gpu_percent": "GPU use, %"}
_CPU_READINGS = {"cpu_percent": "CPU use, %"}
"""The telemetry that is drawn, with the label of its axis."""


def palette_of(analysis: Analysis) -> Palette:
    """A colour for each profile, which it keeps through the report."""
    profiles = []
    for result in analysis.results:
        profiles += [profile_title(tenant) for tenant in result.allocation.all_tenants]
    return colours(profiles)


def layouts(analysis: Analysis, palette: Palette) -> list[Chart]:
    """How each scenario splits a GPU, or the cores."""
    allocations = {}
    for result in analysis.results:
        if result.allocation.share and not result.is_distributed:
            allocations[result.scenario] = result.allocation
    if not allocations:
        return []
    shown = []
    for scenario, allocation in islice(allocations.items(), _MOST_BARS):
        gpus = allocation.gpus or 1
        name = f"{scenario}, each of {gpus} GPUs" if gpus > 1 else scenario
        shown.append(Bar(name, _layout_segments(allocation)))
    caption = "A slice's width is its part of the memory, or of the cores. Grey is not measured in that scenario."
    return [Chart(partial(bars.layouts, shown, palette), caption + _cut_note(len(allocations), _MOST_BARS))]


def results(group: Group, palette: Palette) -> list[Chart]:
    """The results that count, in one chart for each unit. A lone tenant gets none, and isolation has its own."""
    by_unit = defaultdict(list)
    for compared in group.compared:
        if compared.result.counts and compared.isolation is None:
            by_unit[compared.result.unit].append(compared)

    charts = []
    for compared_results in by_unit.values():
        first = compared_results[0].result
        is_lone_tenant = len(compared_results) == 1 and len(first.summary.per_tenant) == 1
        if is_lone_tenant or not any(compared.result.fits for compared in compared_results):
            continue
        caption = f"{group.title}."
        if any(len(compared.result.summary.repeat_values.values) > 1 for compared in compared_results):
            caption += " Whiskers are 95% intervals."
        if not first.is_distributed:
            caption += " Broken lines are baselines."
        caption += _cut_note(len(compared_results), _MOST_BARS)
        charts.append(_results_chart(compared_results[:_MOST_BARS], palette, caption))
    return charts


def latency_against_load(group: Group) -> list[Chart]:
    """Each profile's tail latency at the rates that were tried, in one chart for each time that is bounded."""
    first_bounds: dict[str, Bound] = {}
    for result in group.results:
        for point in result.load_curve:
            first_bounds.setdefault(point.bound.name, point.bound)
    return [_load_chart(group, bound) for bound in first_bounds.values()]


def tokens_against_user_speed(group: Group) -> list[Chart]:
    """Each scenario's tokens a second against the speed of one reply: for each GPU, or else in all."""
    on_known_gpus = {}
    in_all = {}
    for result in group.results:
        if not result.token_curve:
            continue
        gpus = result.allocation.gpus
        if gpus:
            on_known_gpus[name_in_group(result)] = [point.divided_by(gpus) for point in result.token_curve]
        else:
            in_all[name_in_group(result)] = list(result.token_curve)

    charts = []
    for quantity, points_by_name in {"tokens/s for each GPU": on_known_gpus, "tokens/s in all": in_all}.items():
        if points_by_name:
            draw = partial(curves.tokens_against_user_speed, _first_curves(points_by_name), quantity)
            caption = (
                "Throughput against the speed of one reply, from the probes and the results. "
                "Up and to the right is better. A hollow point broke a bound."
            )
            charts.append(Chart(draw, caption + _cut_note(len(points_by_name), _MOST_CURVES)))
    return charts


def interference(group: Group) -> list[Chart]:
    """Each profile beside busy neighbours, against the same alone."""
    ratios = []
    for compared in group.compared:
        for profile, comparison in compared.effects.interference.items():
            if comparison.ratio:
                ratios.append((f"{profile} in {name_in_group(compared.result)}", comparison.ratio))
    if len(ratios) < 2:
        return []
    is_latency = any(result.counts and not result.is_throughput for result in group.results)
    measure = "latency" if is_latency else "throughput"
    draw = partial(bars.ratios, ratios[:_MOST_BARS], f"% of the same profile's {measure} alone")
    caption = "Interference: a tenant beside busy neighbours, with 95% intervals."
    return [Chart(draw, caption + _cut_note(len(ratios), _MOST_BARS))]


def isolation(group: Group) -> list[Chart]:
    """Each held tenant's tails with its neighbours flat out, against the same with them idle."""
    ratios = []
    for compared in group.compared:
        if compared.isolation and compared.isolation.comparison.ratio:
            for tail in compared.isolation.tails:
                ratios.append((f"{name_in_group(compared.result)}, {tail_title(tail)}", tail.ratio))
    if not ratios:
        return []
    draw = partial(bars.ratios, ratios[:_MOST_BARS], "% of the same tail with the neighbours idle")
    caption = "Isolation: a held tenant's tail with its neighbours flat out, with 95% intervals."
    return [Chart(draw, caption + _cut_note(len(ratios), _MOST_BARS))]


def speedup(group: Group) -> list[Chart]:
    """How distributed jobs scale, with one line from each smallest job."""
    points_by_baseline: dict[Result, list[tuple[float, Estimate]]] = defaultdict(list)
    for compared in group.compared:
        comparison = compared.effects.speedup
        if comparison and comparison.gain_estimate:
            size = compared.result.ranks_at_one_task / comparison.baseline.ranks_at_one_task
            points_by_baseline[comparison.baseline].append((size, comparison.gain_estimate))

    speedups = {}
    for baseline, points in points_by_baseline.items():
        if len(points) > 1:
            speedups[f"from {name_in_group(baseline)}"] = points
    if not speedups:
        return []
    caption = "Speed-up, with 95% intervals. The broken line is ideal."
    return [Chart(partial(curves.speedup, _first_curves(speedups)), caption)]


def convergence(group: Group) -> list[Chart]:
    """The quality and the loss of every run against time. Many results are spread over several charts."""
    with_runs = [result for result in group.results if result.is_time_to_quality]
    charts = []
    for first in range(0, len(with_runs), _RESULTS_IN_A_CHART):
        runs_by_name = {}
        all_runs = []
        for result in with_runs[first : first + _RESULTS_IN_A_CHART]:
            own_runs = [run.convergence for run in result.summary.runs]
            runs_by_name[name_in_group(result)] = own_runs
            all_runs += own_runs
        any_diverged = any(run.outcome == "diverged" for run in all_runs)
        cross = " A cross marks the last point of a run that diverged." if any_diverged else ""
        if any(run.quality for run in all_runs):
            caption = "Quality against time, with a line for each run."
            if all_runs[0].target is not None:
                caption += f" The broken line is the target, {target_of(all_runs[0])}."
            if not all(run.quality for run in all_runs):
                caption += " A run that stopped before its first evaluation has no line."
            charts.append(Chart(partial(curves.quality_against_time, runs_by_name), caption + cross))
        if any(run.loss for run in all_runs):
            caption = "Training loss against time, with a line for each run."
            charts.append(Chart(partial(curves.loss_against_time, runs_by_name), caption + cross))
    return charts


def telemetry(analysis: Analysis) -> list[Chart]:
    """The readings through a timed run, in each model's first mode."""
    first_groups: dict[str, Group] = {}
    for group in analysis.groups:
        first_groups.setdefault(group.results[0].subject.model, group)
    charts = []
    for group in first_groups.values():
        charts += _telemetry_of_group(group, analysis)
    return charts


def _telemetry_of_group(group: Group, analysis: Analysis) -> list[Chart]:
    readings_by_name = {}
    for result in group.results:
        if result.counts:
            readings_by_name[name_in_group(result)] = analysis.telemetry(result.evidence.latest)
    is_on_gpu = group.results[0].evidence.latest.hardware == "gpu"
    quantities = _GPU_READINGS | _CPU_READINGS if is_on_gpu else _CPU_READINGS

    charts = []
    for column, axis_label in quantities.items():
        points_by_name = {}
        for name, readings in readings_by_name.items():
            if len(readings.get(column, ())) > 1:
                points_by_name[name] = readings[column]
        if points_by_name:
            draw = partial(curves.over_time, _first_curves(points_by_name), axis_label)
            caption = f"{group.title}: the first tenant, in the last repeat."
            charts.append(Chart(draw, caption + _cut_note(len(points_by_name), _MOST_CURVES)))
    return charts


def _results_chart(compared_results: Sequence[ComparedResult], palette: Palette, caption: str) -> Chart:
    """Throughputs are drawn per GPU if the scenarios have different numbers of them."""
    shown = [compared.result for compared in compared_results]
    first = shown[0]
    gpu_counts = {result.allocation.gpus for result in shown if result.allocation.gpus}
    is_per_gpu = first.is_throughput and not first.is_distributed and len(gpu_counts) > 1

    def bar_of(result: Result) -> Bar:
        gpus = result.allocation.gpus
        return _result_bar(result, scale=1 / gpus if is_per_gpu and gpus else 1)

    baselines = []
    for baseline in _baselines_to_mark(compared_results):
        estimate = bar_of(baseline).estimate
        if estimate is not None:
            baselines.append((baseline.scenario, estimate.value))
    unit = f"{first.unit} per GPU" if is_per_gpu else first.unit
    better = "higher" if first.is_throughput else "lower"
    result_bars = [bar_of(result) for result in shown]
    return Chart(partial(bars.stacked, result_bars, baselines, f"{unit}, {better} is better", palette), caption)


def _baselines_to_mark(compared_results: Sequence[ComparedResult]) -> list[Result]:
    """The main and the bare-metal baselines. One that has a bar of its own is marked if it serves more than once."""
    uses: Counter[Result] = Counter()
    for compared in compared_results:
        if compared.result.is_distributed:
            continue
        for comparison in (compared.comparison, compared.effects.bare_metal):
            if comparison and comparison.ratio:
                uses[comparison.baseline] += 1
    with_bars = [compared.result for compared in compared_results]
    marked = [baseline for baseline, count in uses.items() if count > 1 or baseline not in with_bars]
    return marked[: len(bars.BASELINE_STYLES)]


def _result_bar(result: Result, scale: float) -> Bar:
    """A throughput has a segment for each tenant. A latency has one, for the worst tenant."""
    summary = result.summary
    assert summary.estimate is not None
    if not result.fits:
        return Bar(f"{name_in_group(result)}: {DOES_NOT_FIT}", segments=())
    tenants = result.allocation.tenants
    if len(summary.per_tenant) < len(tenants):  # only their total is known
        widths = [(profile_title(tenants[0]), summary.estimate.value * scale)]
    elif result.is_throughput:
        widths = [(tenant.profile, tenant.value * scale) for tenant in summary.per_tenant]
    else:
        worst = max(summary.per_tenant, key=lambda tenant: tenant.value)
        widths = [(worst.profile, summary.estimate.value * scale)]
    return Bar(name_in_group(result), _end_to_end(widths), summary.estimate.scaled(scale))


def _layout_segments(allocation: Allocation) -> list[Segment]:
    """One GPU's tenants. MIG slices of a known board stand where the board would place them."""
    tenants = allocation.on_one_gpu(allocation.all_tenants) or allocation.all_tenants[:1]
    board = allocation.board
    if board is not None and not allocation.is_shared:
        slices = {mig_slice.name: mig_slice for mig_slice in board.slices}
        if all(tenant.profile in slices for tenant in tenants):
            placement = place(board, [slices[tenant.profile] for tenant in tenants])
            if placement:
                units = board.placement_units
                return [
                    Segment(placed.slice.name, placed.start / units, placed.slice.size / units) for placed in placement
                ]
    return _end_to_end([(profile_title(tenant), min(allocation.part_of_one_gpu(tenant), 1)) for tenant in tenants])


def _end_to_end(widths: Sequence[tuple[str, float]]) -> list[Segment]:
    """Segments of these profiles and widths, each starting where the last ended."""
    segments = []
    left = 0.0
    for profile, width in widths:
        segments.append(Segment(profile, left, width))
        left += width
    return segments


def _load_chart(group: Group, bound: Bound) -> Chart:
    """The time that this bound is on, from the results that bounded it at the same percentile."""
    tails_ms: dict[str, dict[float, list[float]]] = defaultdict(dict)
    for result in group.results:
        for point in result.load_curve:
            if (point.bound.name, point.bound.percentile) != (bound.name, bound.percentile):
                continue
            name = name_in_group(result)
            if len(result.summary.per_profile) > 1:
                name += f", {point.profile}"
            tails_ms[name].setdefault(point.qps, []).append(point.tail_ms)

    medians = {}
    for name, tails_by_rate in tails_ms.items():
        medians[name] = [(qps, median(tails)) for qps, tails in tails_by_rate.items()]
    draw = partial(curves.latency_against_load, _first_curves(medians), bound, group.results[0].reader.rate_unit)
    title = bound.name[:1].upper() + bound.name[1:]
    caption = f"{title} against load, from the probes and the results. The broken line is the bound."
    return Chart(draw, caption + _cut_note(len(medians), _MOST_CURVES))


def _first_curves(points_by_name: Mapping[str, Sequence[T]]) -> dict[str, Sequence[T]]:
    return dict(islice(points_by_name.items(), _MOST_CURVES))


def _cut_note(count: int, limit: int) -> str:
    """The end of a caption, if not everything is drawn."""
    return f" The first {limit} of {count} are drawn." if count > limit else ""
