"""Chooses what each of the report's charts shows.

Each function gives a list, which is empty if there is nothing to show.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from vgpubench.analysis.allocation import profile_title
from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.verdicts import tail_title
from vgpubench.report import figures, wording
from vgpubench.report.blocks import Chart
from vgpubench.report.plots import Bar, Bars, Line, Lines, Ratio, Ratios
from vgpubench.report.slices import Palette, end_to_end
from vgpubench.report.wording import name_in_group
from vgpubench.schema.records import DOES_NOT_FIT, Bound

_MOST_BASELINES = 3
_GPU_READINGS = {"board_power_w": "board power, W", "sm_clock_mhz": "SM clock, MHz", "gpu_percent": "GPU use, %"}
_CPU_READINGS = {"cpu_percent": "CPU use, %"}
"""The telemetry that is drawn, with the label of its axis."""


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
        if not is_lone_tenant and any(compared.result.fits for compared in compared_results):
            charts.append(_results_chart(compared_results, palette))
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
    lines_by_quantity = defaultdict(list)
    for result in group.results:
        gpus = result.allocation.gpus
        points = []
        too_slow = []
        for total in result.token_curve:
            point = total.divided_by(gpus or 1)
            points.append((point.user_tokens_per_s, point.tokens_per_s))
            if not point.keeps_bounds:
                too_slow.append(points[-1])
        if points:
            quantity = "tokens/s for each GPU" if gpus else "tokens/s in all"
            lines_by_quantity[quantity].append(Line(name_in_group(result), result, [points], hollow=too_slow))

    caption = (
        "Throughput against the speed of one reply, from the probes and the results. "
        "Up and to the right is better. A hollow point broke a bound."
    )
    charts = []
    for quantity, lines in lines_by_quantity.items():
        charts.append(Chart(Lines(lines, "tokens/s for each user", quantity), caption))
    return charts


def interference(group: Group) -> list[Chart]:
    """Each profile beside busy neighbours, against the same alone."""
    ratios = []
    for compared in group.compared:
        for profile, comparison in compared.effects.interference.items():
            if comparison.ratio:
                name = f"{profile} in {name_in_group(compared.result)}"
                ratios.append(_ratio(name, compared.result, comparison.ratio))
    if len(ratios) < 2:
        return []
    plot = Ratios(ratios, f"times the same profile's {wording.quantity(ratios[0].result)} alone")
    return [Chart(plot, "Interference: a tenant beside busy neighbours. Whiskers are 95% intervals.")]


def isolation(group: Group) -> list[Chart]:
    """Each held tenant's tails with its neighbours flat out, against the same with them idle."""
    ratios = []
    for compared in group.compared:
        if compared.isolation and compared.isolation.comparison.ratio:
            for tail in compared.isolation.tails:
                name = f"{name_in_group(compared.result)}, {tail_title(tail)}"
                ratios.append(_ratio(name, compared.result, tail.ratio))
    if not ratios:
        return []
    plot = Ratios(ratios, "times the same tail with the neighbours idle")
    return [Chart(plot, "Isolation: a held tenant's tail with its neighbours flat out. Whiskers are 95% intervals.")]


def speedup(group: Group) -> list[Chart]:
    """How distributed jobs scale, with one line from each smallest job."""
    gains_by_baseline: dict[Result, list[tuple[float, Estimate]]] = defaultdict(list)
    for compared in group.compared:
        comparison = compared.effects.speedup
        if comparison and comparison.gain_estimate:
            size = compared.result.ranks_at_one_task / comparison.baseline.ranks_at_one_task
            gains_by_baseline[comparison.baseline].append((size, comparison.gain_estimate))

    lines = []
    for baseline, gains in gains_by_baseline.items():
        points = []
        whiskers = []
        for size, gain in gains:
            points.append((size, gain.value))
            if gain.low is not None and gain.high is not None:
                whiskers.append((size, gain.low, gain.high))
        if len(points) > 1:
            lines.append(Line(f"from {name_in_group(baseline)}", baseline, [sorted(points)], whiskers=whiskers))
    if not lines:
        return []
    plot = Lines(lines, "ranks, in multiples of the smallest job's", "speed-up", has_diagonal=True)
    return [Chart(plot, "Speed-up, with 95% intervals. The broken line is ideal.")]


def telemetry(group: Group, analysis: Analysis) -> list[Chart]:
    """The readings through each result's last timed run."""
    readings_by_result = {}
    for result in group.results:
        if result.counts:
            readings_by_result[result] = analysis.telemetry(result.evidence.latest)
    is_on_gpu = group.results[0].evidence.latest.hardware == "gpu"
    quantities = _GPU_READINGS | _CPU_READINGS if is_on_gpu else _CPU_READINGS

    charts = []
    for column, axis_label in quantities.items():
        lines = []
        for result, readings in readings_by_result.items():
            if len(readings.get(column, ())) > 1:
                lines.append(Line(name_in_group(result), result, [sorted(readings[column])]))
        if lines:
            plot = Lines(lines, "seconds into the timed run", axis_label, has_markers=False)
            charts.append(Chart(plot, "Telemetry of the first tenant, in the last repeat."))
    return charts


def _ratio(name: str, result: Result, estimate: Estimate) -> Ratio:
    return Ratio(name, result, estimate, figures.factor(estimate))


def _results_chart(compared_results: Sequence[ComparedResult], palette: Palette) -> Chart:
    """Throughputs are drawn per GPU if the scenarios have different numbers of them."""
    shown = [compared.result for compared in compared_results]
    first = shown[0]
    gpu_counts = {result.allocation.gpus for result in shown if result.allocation.gpus}
    is_per_gpu = first.is_throughput and not first.is_distributed and len(gpu_counts) > 1
    unit, unit_scale = wording.shown_unit(first)

    def scale_of(result: Result) -> float:
        gpus = result.allocation.gpus
        return unit_scale / gpus if is_per_gpu and gpus else unit_scale

    baselines = []
    for baseline in _baselines_to_mark(compared_results):
        estimate = baseline.summary.estimate
        if estimate is not None and baseline.fits:
            baselines.append((f"baseline: {name_in_group(baseline)}", estimate.value * scale_of(baseline)))
    bars = [_result_bar(result, scale_of(result), palette) for result in shown]

    subject = "each scenario, divided by its GPUs" if is_per_gpu else "each scenario"
    captions = [f"{wording.capitalised(wording.quantity(first))} of {subject}."]
    if any(len(bar.segments) > 1 for bar in bars):
        captions.append("Each part of a bar is one tenant's.")
    if any(bar.estimate and bar.estimate.low is not None for bar in bars):
        captions.append("Whiskers are 95% intervals.")
    if baselines:
        captions.append("Broken lines are baselines.")
    axis_unit = f"{unit} per GPU" if is_per_gpu else unit
    better = "higher" if first.is_throughput else "lower"
    return Chart(
        Bars(bars, baselines, f"{wording.quantity(first)} in {axis_unit}, {better} is better"), " ".join(captions)
    )


def _baselines_to_mark(compared_results: Sequence[ComparedResult]) -> list[Result]:
    """The main and the bare-metal baselines. One that has a bar of its own is marked if it serves more than once."""
    uses: Counter[Result] = Counter()
    for compared in compared_results:
        if compared.result.is_distributed:
            continue
        baselines = []
        for comparison in (compared.comparison, compared.effects.bare_metal):
            if comparison and comparison.ratio:
                baselines.append(comparison.baseline)
        uses.update(dict.fromkeys(baselines, 1))
    with_bars = {compared.result for compared in compared_results}
    marked = [baseline for baseline, count in uses.items() if count > 1 or baseline not in with_bars]
    return marked[:_MOST_BASELINES]


def _result_bar(result: Result, scale: float, palette: Palette) -> Bar:
    """A throughput has a segment for each tenant. A latency has one, for the worst tenant."""
    summary = result.summary
    assert summary.estimate is not None
    name = name_in_group(result)
    if not result.fits:
        return Bar(name, result, segments=(), estimate=None, label=DOES_NOT_FIT)
    estimate = summary.estimate.scaled(scale)
    tenants = result.allocation.tenants
    if len(summary.per_tenant) < len(tenants):  # only their total is known
        widths = [(profile_title(tenants[0]), estimate.value)]
    elif result.is_throughput:
        widths = [(tenant.profile, tenant.value * scale) for tenant in summary.per_tenant]
    else:
        worst = max(summary.per_tenant, key=lambda tenant: tenant.value)
        widths = [(worst.profile, estimate.value)]

    label = figures.mean(estimate)
    if summary.harness_bound:
        label += ", harness-bound"
    elif estimate.low is not None:
        label += f" ({figures.interval(estimate)})"
    return Bar(name, result, end_to_end(widths, palette), estimate, label)


def _load_chart(group: Group, bound: Bound) -> Chart:
    """The time that this bound is on, from the results that bounded it at the same percentile."""
    lines = []
    for result in group.results:
        tails_ms: dict[str, dict[float, list[float]]] = defaultdict(dict)
        for point in result.load_curve:
            if (point.bound.name, point.bound.percentile) == (bound.name, bound.percentile):
                tails_ms[point.profile].setdefault(point.qps, []).append(point.tail_ms)
        for profile, tails_by_rate in tails_ms.items():
            name = name_in_group(result)
            if len(result.summary.per_profile) > 1:
                name += f", {profile}"
            points = [(qps, median(tails)) for qps, tails in tails_by_rate.items()]
            lines.append(Line(name, result, [sorted(points)]))

    x_label = f"{group.results[0].reader.rate_unit} sent to one tenant"
    y_label = f"p{bound.percentile:g} {bound.name}, ms"
    plot = Lines(lines, x_label, y_label, is_logarithmic=True, level=bound.limit_ms)
    title = wording.capitalised(bound.name)
    return Chart(plot, f"{title} against load, from the probes and the results. The broken line is the bound.")
