"""The report's tables. One that has nothing to show has no rows."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.conditions import host_details
from vgpubench.analysis.convergence import QualityRun, minutes_of
from vgpubench.analysis.result import Result, per_compute_slice, per_joule
from vgpubench.analysis.verdicts import tail_title
from vgpubench.kinds.reader import DATA_FILE, HUB_NAME, P99_MS, SERVING, TRANSPORT
from vgpubench.report import wording
from vgpubench.report.blocks import Table
from vgpubench.report.wording import MISSING, name_in_group, number, percent, ratio
from vgpubench.wording import listed

_FACTS_OF_MODELS = ("weights", "data", HUB_NAME, DATA_FILE)
"""These are listed with the models that they hold for, and all others with the scenarios."""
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
            wording.headline_interval(result) if result.fits else MISSING,
            *[number(metrics[key].value) if key in metrics else MISSING for key in latencies],
            str(result.summary.repeats),
        ]
        if baseline is None:
            effects = compared.effects
            row += [ratio(result, effects.whole), ratio(result, effects.bare_metal)]
            row.append(wording.speedup(result, effects.speedup))
        else:
            row.append(ratio(result, compared.comparison))
        row.append(ratio(result, compared.isolation.comparison if compared.isolation else None))
        row.append(wording.decision(compared.comparison))
        rows.append(row)
    return Table(headings, rows, text_columns=2).without_empty_columns()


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
    rows = [[name_in_group(result), *_metric_cells(result, names)] for result in shown]
    return Table(["Scenario", *names.values()], _with_any_value(rows), text_columns=1)


def per_resource(group: Group) -> Table:
    """What each result makes of its slices and its power, and how evenly its tenants fare."""
    rows = []
    for result in group.results:
        if not result.fits:
            continue
        per_slice = number(per_compute_slice(result))
        spread = percent(result.summary.tenant_spread)
        rows.append([name_in_group(result), per_slice, number(per_joule(result)), spread])
    headings = ("Scenario", "Per compute slice", "Per joule", "Spread between equal tenants")
    return Table(headings, _with_any_value(rows), text_columns=1).without_empty_columns()


def mixed_tenants(group: Group) -> Table:
    """Each tenant's result, for the scenarios whose tenants run different models."""
    rows = []
    for result in group.results:
        if result.allocation.is_mixed:
            for tenant in result.summary.per_tenant:
                value = f"{number(tenant.value)} {result.unit}" if result.fits else wording.headline(result)
                rows.append((name_in_group(result), tenant.name, tenant.profile, value))
    return Table(("Scenario", "Tenant", "Profile", "Result"), rows, text_columns=3)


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
                f"{number(test.qps)} {compared.result.reader.rate_unit} ({test.load_percent:g}% of Server)",
                tail_title(tail),
                number(tail.mean_idle_ms),
                number(tail.mean_flat_out_ms),
                number(tail.limit_ms),
                wording.factor(tail.ratio if test.comparison.ratio else None),
            )
            rows.append(row)
    headings = ("Scenario", "Held tenant", "Held at", "Tail", "Idle ms", "Flat out ms", "Bound ms", "Ratio")
    return Table(headings, rows, text_columns=4)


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
            wording.factor(compared.effects.efficiency),
            *_metric_cells(result, names),
            ratio(result, compared.effects.virtualization),
        ]
        rows.append(row)
    headings = ("Scenario", "Transport", "Ranks", "Efficiency", *names.values(), "VM ÷ bare metal")
    return Table(headings, rows, text_columns=2).without_empty_columns()


def quality_runs(group: Group) -> Table:
    """Each run towards a target quality, and whether it is among those that give the result."""
    rows = []
    for result in group.results:
        for position, run in enumerate(result.summary.runs, start=1):
            convergence = run.convergence
            best = convergence.best_quality
            row = (
                name_in_group(result) if position == 1 else "",
                str(position),
                convergence.outcome,
                _whether_averaged(run, result.summary.runs),
                _run_length(convergence.seconds),
                MISSING if convergence.epochs is None else f"{round(convergence.epochs, 2):g}",
                MISSING if best is None else f"{best:.2f}{convergence.unit}",
            )
            rows.append(row)
    headings = ("Scenario", "Run", "Outcome", "Averaged", "Stopped after", "Epochs", "Best quality")
    return Table(headings, rows, text_columns=4)


def _run_length(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds < 60 else f"{seconds / 60:,.2f} min"


def _whether_averaged(run: QualityRun, all_runs: Sequence[QualityRun]) -> str:
    averaged = [minutes_of(each.convergence) for each in all_runs if each.is_averaged]
    if run.is_averaged or not averaged:
        return "yes" if run.is_averaged else "no"
    return "no, fastest" if minutes_of(run.convergence) <= min(averaged) else "no, slowest"


def accuracy(analysis: Analysis) -> Table:
    """Each model's score. Ours hold for all modes, and an imported one for its own."""
    rows = []
    for result in analysis.results:
        score = result.accuracy
        if score is None:
            continue
        subject = result.subject
        row = (
            subject.scenario,
            subject.workload.title,
            subject.mode_title if result.evidence.is_imported else MISSING,
            subject.workload.precision or MISSING,
            score.metric,
            f"{score.percent:.2f}%",
            percent(score.percent / score.fp32_percent) if score.fp32_percent else MISSING,
        )
        rows.append(row)
    headings = ("Scenario", "Model", "Mode", "Precision", "Measure", "Score", "Of FP32")
    return Table(headings, list(dict.fromkeys(rows)), text_columns=5).without_empty_columns()


def serving(analysis: Analysis) -> Table:
    """The settings with which each profile served each workload."""
    rows = []
    for result in analysis.results:
        subject = result.subject
        for tenant in result.summary.per_tenant:
            if tenant.serving:
                workload = subject.workload.title
                rows.append((subject.scenario, workload, subject.mode_title, tenant.profile, tenant.serving))
    return Table(("Scenario", "Model", "Mode", "Profile", "Served with"), list(dict.fromkeys(rows)), text_columns=5)


def settings(analysis: Analysis) -> Table:
    """Each fact of the systems and their settings once, with what it holds for."""
    all_results = analysis.results
    results_by_fact: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    for result in all_results:
        for name, value in _facts(result).items():
            if value:
                results_by_fact[name].setdefault(value, []).append(result)

    all_workloads = _workloads_by_scenario(all_results)
    rows = []
    for name, results_by_value in results_by_fact.items():
        heading = name
        for value, own_results in results_by_value.items():
            if len(own_results) == len(all_results):
                holds_for = "all"
            elif name in _FACTS_OF_MODELS:
                holds_for = listed([_model_title(result, name) for result in own_results], 4)
            else:
                holds_for = listed(_scenario_names(own_results, all_workloads), 4)
            rows.append((heading, value, holds_for))
            heading = ""  # a fact is named only beside its first value
    return Table(("Fact", "Value", "For"), rows, text_columns=3)


def _model_title(result: Result, fact: str) -> str:
    """A model that is swept over data sets has other data in each of its points."""
    swept_data = result.subject.workload.sweep.get("dataset")
    if swept_data is not None and fact in ("data", DATA_FILE):
        return f"{result.subject.model} ({swept_data})"
    return result.subject.model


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


def _with_any_value(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The rows that have something after their name."""
    return [row for row in rows if set(row[1:]) - {MISSING}]


def _workloads_by_scenario(shown: Sequence[Result]) -> dict[str, set[str]]:
    titles = defaultdict(set)
    for result in shown:
        titles[result.scenario].add(result.subject.workload.title)
    return titles


def _scenario_names(shown: Sequence[Result], all_workloads: Mapping[str, set[str]]) -> list[str]:
    """Each of these results' scenarios: by its name if all its workloads are among them, and otherwise with those."""
    names = []
    for scenario, titles in _workloads_by_scenario(shown).items():
        if titles == all_workloads[scenario]:
            names.append(scenario)
        else:
            names += [f"{scenario}: {title}" for title in sorted(titles)]
    return names


def _facts(result: Result) -> dict[str, str | None]:
    """What `settings` shows of one result."""
    measurement = result.evidence.latest
    job = result.evidence.latest_job
    allocation = result.allocation
    swept = result.subject.workload.sweep
    conditions = {name: value for name, value in result.conditions.items() if name not in swept}
    job_facts = {name: value for name, value in job.facts.items() if name not in (SERVING, TRANSPORT)}
    hosts = dict.fromkeys(tenant.host for tenant in allocation.tenants)
    is_imported = result.evidence.is_imported
    return {
        "platform": allocation.platform.name,
        "host": None if is_imported else ", ".join(hosts),
        "device": _device_name(result),
        **conditions,
        **job_facts,
        **host_details(allocation.all_tenants),
        "versions": _other_versions(result),
        "date": None if is_imported else f"{measurement.started:%Y-%m-%d}",
    }


def _device_name(result: Result) -> str | None:
    """The first tenant's device, unless the card or the board already goes by that name."""
    device = result.allocation.tenants[0].device
    if device is None or device.name in (result.conditions.get("card"), result.allocation.board_name):
        return None
    return device.name


def _other_versions(result: Result) -> str:
    """The versions that are not among the conditions."""
    versions = result.evidence.latest_job.versions
    others = [f"{name} {version}" for name, version in versions.items() if name not in result.reader.compared_versions]
    return ", ".join(others)
