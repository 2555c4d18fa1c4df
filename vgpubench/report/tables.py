"""The report's tables of results. One that has nothing to show has no rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.convergence import QualityRun, minutes_of
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result, per_compute_slice, per_joule
from vgpubench.analysis.verdicts import tail_title
from vgpubench.kinds.reader import P99_MS, TRANSPORT
from vgpubench.report import figures, wording
from vgpubench.report.blocks import Table, table_of_results
from vgpubench.report.figures import MISSING, number, percent, rounded
from vgpubench.report.wording import name_in_group, ratio

_LATENCY_KEY = re.compile(r"p(?P<percentile>[0-9_]+)_ms")
"""The metrics that the main table has: the p99 latency, and that at the workload's own percentile."""


def results(group: Group, baseline: str | None) -> Table:
    """Each result with its ratios: to the baseline that the user named, or else to the usual ones."""
    latencies = _latency_headings(group)
    headings = ["Scenario", "Tenants", "Result", "95% interval", *latencies.values(), "Repeats"]
    if baseline is None:
        is_on_cpus = all(result.evidence.latest.hardware == "cpu" for result in group.results)
        headings += ["÷ whole" if is_on_cpus else "÷ whole GPU", "÷ bare metal", "Speed-up"]
    else:
        headings.append("÷ baseline")
    headings += ["÷ neighbours idle", "Decision"]

    rows = []
    for compared in group.compared:
        result = compared.result
        metrics = result.summary.metrics
        row = [
            name_in_group(result),
            _layout_and_share(result),
            wording.headline(result),
            wording.headline_interval(result),
            *[rounded(metrics[key].value) if key in metrics else MISSING for key in latencies],
            str(result.summary.repeats),
        ]
        if baseline is None:
            effects = compared.effects
            row += [ratio(result, effects.whole), ratio(result, effects.bare_metal)]
            row.append(wording.speedup(result, effects.speedup))
        else:
            row.append(ratio(result, compared.comparison))
        row.append(ratio(result, compared.isolation.comparison if compared.isolation else None))
        row.append(_decision(compared, baseline))
        rows.append((result, row))
    return table_of_results(headings, rows, text_columns=2)


def _decision(compared: ComparedResult, baseline: str | None) -> str:
    """A distributed job's is on its speed-up. A result with part of the GPU gets none against one that has all."""
    if compared.result.is_distributed and baseline is None:
        return wording.decision(compared.effects.speedup)
    return MISSING if compared.has_less_hardware else wording.decision(compared.comparison)


def _latency_headings(group: Group) -> dict[str, str]:
    """By the metric's key. A workload's own percentile comes first, as that is the one that its bound is on."""
    headings = {}
    for result in group.results:
        for key in result.summary.metrics:
            latency = _LATENCY_KEY.fullmatch(key)
            if latency is not None and key != P99_MS:
                headings[key] = f"p{latency['percentile'].replace('_', '.')} ms"
    return headings | {P99_MS: "p99 ms"}


def further_metrics(group: Group) -> Table:
    """What a kind of work measures beside its headline. Distributed jobs and isolation tests have their own tables."""
    shown = [result for result in group.results if result.fits and not (result.is_distributed or result.pairs)]
    names = _metric_names(shown)
    rows = [(result, [name_in_group(result), *_metric_cells(result, names)]) for result in shown]
    return table_of_results(["Scenario", *names.values()], _with_any_value(rows), text_columns=1)


def per_resource(group: Group) -> Table:
    """What each result makes of its slices and its power, and how evenly its tenants fare."""
    rows = []
    for result in group.results:
        if not result.fits:
            continue
        per_slice = rounded(per_compute_slice(result))
        spread = percent(result.summary.tenant_spread)
        rows.append((result, [name_in_group(result), per_slice, rounded(per_joule(result)), spread]))
    headings = ("Scenario", "Per compute slice", "Per joule", "Spread between equal tenants")
    return table_of_results(headings, _with_any_value(rows), text_columns=1)


def mixed_tenants(group: Group) -> Table:
    """Each tenant's result, for the scenarios whose tenants run different models."""
    rows = []
    for result in group.results:
        if result.allocation.is_mixed:
            for tenant in result.summary.per_tenant:
                value = f"{rounded(tenant.value)} {result.unit}" if result.fits else wording.headline(result)
                rows.append((result, (name_in_group(result), tenant.name, tenant.profile, value)))
    return table_of_results(("Scenario", "Tenant", "Profile", "Result"), rows, text_columns=3)


def isolation(group: Group) -> Table:
    """Each held tenant's tails, with its neighbours idle and with them flat out."""
    rows = []
    for compared in group.compared:
        test = compared.isolation
        if test is None:
            continue
        for tail in test.tails:
            row = (
                name_in_group(compared.result),
                f"{test.tenant}, {test.profile}",
                f"{rounded(test.qps)} {compared.result.reader.rate_unit} ({test.load_percent:g}% of Server)",
                tail_title(tail),
                rounded(tail.mean_idle_ms),
                rounded(tail.mean_flat_out_ms),
                number(tail.limit_ms),
                figures.factor(tail.ratio if test.comparison.ratio else None),
            )
            rows.append((compared.result, row))
    headings = ("Scenario", "Held tenant", "Held at", "Tail", "Idle ms", "Flat out ms", "Bound ms", "Ratio")
    return table_of_results(headings, rows, text_columns=4)


def scaling(group: Group) -> Table:
    """How well each distributed job uses its ranks, with its further metrics."""
    shown = [compared for compared in group.compared if compared.result.is_distributed and compared.result.counts]
    names = _metric_names([compared.result for compared in shown])
    rows = []
    for compared in shown:
        result = compared.result
        row = [
            name_in_group(result),
            result.evidence.latest_job.facts.get(TRANSPORT, MISSING),
            str(result.ranks),
            figures.factor(compared.effects.efficiency),
            *_metric_cells(result, names),
            ratio(result, compared.effects.virtualization),
        ]
        rows.append((result, row))
    headings = ("Scenario", "Transport", "Ranks", "Efficiency", *names.values(), "VM ÷ bare metal")
    return table_of_results(headings, rows, text_columns=2)


def quality_runs(group: Group) -> Table:
    """Each run towards a target quality, and whether it is among those that give the result."""
    rows = []
    for result in group.results:
        for position, run in enumerate(result.summary.runs, start=1):
            convergence = run.convergence
            best = convergence.best_quality
            row = (
                name_in_group(result),
                str(position),
                convergence.outcome,
                _whether_averaged(run, result.summary.runs),
                _run_length(convergence.seconds),
                MISSING if convergence.epochs is None else f"{round(convergence.epochs, 2):g}",
                MISSING if best is None else f"{best:.2f}{convergence.unit}",
            )
            rows.append((result, row))
    headings = ("Scenario", "Run", "Outcome", "Averaged", "Stopped after", "Epochs", "Best quality")
    return table_of_results(headings, rows, text_columns=4)


def _run_length(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds < 60 else f"{seconds / 60:,.2f} min"


def _whether_averaged(run: QualityRun, all_runs: Sequence[QualityRun]) -> str:
    averaged = [minutes_of(each.convergence) for each in all_runs if each.is_averaged]
    if run.is_averaged or not averaged:
        return "yes" if run.is_averaged else "no"
    return "no, fastest" if minutes_of(run.convergence) <= min(averaged) else "no, slowest"


def other_effects(group: Group) -> Table:
    """The comparisons that the table of results has no column for."""
    rows = []
    for compared in group.compared:
        for effect, comparison in _other_comparisons(compared).items():
            if comparison.ratio is None:
                continue
            row = (
                name_in_group(compared.result),
                effect,
                name_in_group(comparison.baseline),
                wording.decision(comparison),
                f"{figures.change(comparison.ratio)} {wording.quantity(compared.result)}",
                figures.change_interval(comparison.ratio),
            )
            rows.append((compared.result, row))
    return table_of_results(("Scenario", "Effect", "Against", "Decision", "Change", "95% interval"), rows, 4)


def _other_comparisons(compared: ComparedResult) -> dict[str, Comparison]:
    """By the effect that each shows."""
    result = compared.result
    effects = compared.effects
    comparisons = {}
    for profile, comparison in effects.interference.items():
        comparisons[f"busy neighbours, on {profile}"] = comparison
    if effects.scheduler is not None:
        comparisons[f"the scheduler's policy {result.scheduling}"] = effects.scheduler
    for key, comparison in effects.sweeps.items():
        comparisons[f"{key} {result.subject.workload.sweep[key]}"] = comparison
    return comparisons if result.fits else {}


def not_counted(analysis: Analysis) -> Table:
    """The measurements that were meant to count and do not."""
    rows = [(entry.measurement, "; ".join(entry.reasons)) for entry in analysis.not_counted]
    ids = [entry.measurement for entry in analysis.not_counted]
    return Table(("Measurement", "Reason"), rows, text_columns=2, measurements=ids)


def accuracy(analysis: Analysis) -> Table:
    """Each model's score. Ours hold for all modes, and an imported one for its own."""
    results_by_row: dict[Sequence[str], Result] = {}
    for result in analysis.results:
        score = result.accuracy
        if score is None:
            continue
        subject = result.subject
        row = (
            subject.scenario_title,
            subject.workload.title,
            subject.mode_title if result.evidence.is_imported else MISSING,
            subject.workload.precision or MISSING,
            score.metric,
            f"{score.percent:.2f}%",
            percent(score.percent / score.fp32_percent) if score.fp32_percent else MISSING,
        )
        results_by_row.setdefault(row, result)
    headings = ("Scenario", "Model", "Mode", "Precision", "Measure", "Score", "Of FP32")
    table = table_of_results(headings, [(result, row) for row, result in results_by_row.items()], text_columns=5)
    return replace(table, holds_for_all_modes="Mode" not in table.headings)


def _layout_and_share(result: Result) -> str:
    allocation = result.allocation
    if not allocation.share:
        return MISSING
    if allocation.gpus and allocation.share < 1:
        return f"{allocation.layout}, {allocation.share:.0%} of the GPU"
    return allocation.layout


def _metric_names(shown: Sequence[Result]) -> dict[str, str]:
    """By their keys, the names of these results' further metrics. The main table has the latencies."""
    names = {}
    for result in shown:
        for key, metric in result.summary.metrics.items():
            if not _LATENCY_KEY.fullmatch(key):
                names[key] = metric.name
    return names


def _metric_cells(result: Result, names: Mapping[str, str]) -> list[str]:
    return [wording.metric_value(result.summary.metrics.get(key)) for key in names]


def _with_any_value(rows: Sequence[tuple[Result, Sequence[str]]]) -> list[tuple[Result, Sequence[str]]]:
    """The rows that have something after their name."""
    return [(result, row) for result, row in rows if set(row[1:]) - {MISSING}]
