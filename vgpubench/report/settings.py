"""The tables of the systems and of the settings under which they were measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.conditions import host_details
from vgpubench.analysis.result import Result
from vgpubench.kinds.reader import DATA_FILE, HUB_NAME, SERVING, TRANSPORT
from vgpubench.report.blocks import Table, table_of_results
from vgpubench.report.wording import joined

_FACTS_OF_MODELS = ("weights", "data", HUB_NAME, DATA_FILE)
"""These are listed with the models that they hold for, and all others with the scenarios."""


def systems(analysis: Analysis) -> Table:
    """The name in MLPerf of each imported system that has a readable one. The CSV uses the former."""
    names = {}
    for result in analysis.results:
        if result.subject.readable_name is not None:
            names[result.subject.readable_name] = result.scenario
    return Table(("System", "Name in MLPerf"), list(names.items()), text_columns=2)


def serving(analysis: Analysis) -> Table:
    """The settings with which each profile served each workload."""
    results_by_row = {}
    for result in analysis.results:
        subject = result.subject
        for tenant in result.summary.per_tenant:
            if tenant.serving:
                workload = subject.workload.title
                row = (subject.scenario_title, workload, subject.mode_title, tenant.profile, tenant.serving)
                results_by_row[row] = result
    rows = [(result, row) for row, result in results_by_row.items()]
    return table_of_results(("Scenario", "Model", "Mode", "Profile", "Served with"), rows, text_columns=5)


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
        for value, own_results in results_by_value.items():
            if len(own_results) == len(all_results):
                holds_for = "all"
            elif name in _FACTS_OF_MODELS:
                holds_for = joined(_model_title(result, name) for result in own_results)
            else:
                holds_for = joined(_scenario_names(own_results, all_workloads))
            rows.append((name, value, holds_for))
    return Table(("Fact", "Value", "For"), rows, text_columns=3)


def _model_title(result: Result, fact: str) -> str:
    """A model that is swept over data sets has other data in each of its points."""
    swept_data = result.subject.workload.sweep.get("dataset")
    if swept_data is not None and fact in ("data", DATA_FILE):
        return f"{result.subject.model} ({swept_data})"
    return result.subject.model


def _workloads_by_scenario(shown: Sequence[Result]) -> dict[str, set[str]]:
    titles = defaultdict(set)
    for result in shown:
        titles[result.subject.scenario_title].add(result.subject.workload.title)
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
