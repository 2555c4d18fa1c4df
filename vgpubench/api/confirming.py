"""The scenario files that would confirm a piece of advice."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from vgpubench.analysis.advice import BOUND_KEYS, USUAL_PERCENTILE, Prediction, ServicePlan
from vgpubench.analysis.allocation import is_mig_profile
from vgpubench.analysis.packing import GpuPlan
from vgpubench.analysis.result import Result
from vgpubench.api.reporting import write_output
from vgpubench.errors import InputError
from vgpubench.plugins import kind_module
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import ScenarioInfo
from vgpubench.spec.points import points_of
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import parse_workload

_HEADER = b"# Written by `vgpubench advise`. It confirms one GPU's part of a prediction.\n"

_Keys = dict[str, Any]
"""A scenario or a workload, as a file would spell it."""


def write_scenarios(
    prediction: Prediction, campaign_folder: Path, output: Path | None, progress: Progress
) -> list[Path]:
    """Write a file for each way in which a GPU is used. A file that advise did not write is never replaced."""
    scenarios_by_path = {}
    for number, scenario in enumerate(_scenarios(prediction, progress), start=1):
        if output is None:
            path = campaign_folder / "advice" / f"{scenario.name}.yaml"
        elif number == 1:
            path = output
        else:
            path = output.with_stem(f"{output.stem}-{number}")
        scenarios_by_path[path] = scenario

    for path in scenarios_by_path:
        _refuse_foreign_file(path)
    for path, scenario in scenarios_by_path.items():
        text = io.StringIO()
        YAML().dump(scenario.resolved(), text)
        write_output(path, _HEADER + text.getvalue().encode())
    return list(scenarios_by_path)


def _refuse_foreign_file(path: Path) -> None:
    try:
        is_foreign = path.is_file() and not path.read_bytes().startswith(_HEADER)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if is_foreign:
        raise InputError(f"{path} exists. Remove it, or name another --output.")


def _scenarios(prediction: Prediction, progress: Progress) -> list[Scenario]:
    scenarios = []
    for gpu_plan in prediction.gpu_plans:
        for keys in _scenario_keys(gpu_plan, prediction):
            name = f"advised-{fingerprint(keys)[:6]}"
            try:
                scenarios.append(Scenario.model_validate({"name": name, **keys}))
            except ValidationError as error:
                progress.warn(f"no scenario file can confirm this: {error.errors()[0]['msg']}")
    return scenarios


def _scenario_keys(gpu_plan: GpuPlan, prediction: Prediction) -> list[_Keys]:
    """One GPU's scenarios. Tenants run together in one kind of work and one mode, so each of those takes one."""
    plans_by_kind: dict[str, dict[int, ServicePlan]] = defaultdict(dict)
    for service in sorted({use.service for use in gpu_plan if use.service is not None}):
        plan = prediction.service_plans[service]
        plans_by_kind[plan.results[0].subject.kind][service] = plan

    measured = prediction.results[0].evidence.latest.scenario
    scenarios = []
    for plans in plans_by_kind.values():
        scenarios += _keys_of_one_kind(gpu_plan, plans, measured)
    return scenarios


def _keys_of_one_kind(gpu_plan: GpuPlan, plans: Mapping[int, ServicePlan], measured: ScenarioInfo) -> list[_Keys]:
    """A scenario for each mode of these services, which are given by their positions."""
    online_first = sorted(plans, key=lambda service: list(plans[service].service.bounds_ms.values()), reverse=True)
    workloads = {service: _workload(plans[service], plans.values()) for service in online_first}
    workloads_by_model = {workload["model"]: workload for workload in workloads.values()}
    modes = dict.fromkeys(plans[service].service.mode for service in online_first)

    shared_keys: _Keys = {
        "platform": measured.platform,
        "gpu": measured.gpu,
        "tenants": _tenants(gpu_plan, workloads, is_on_gpu=bool(measured.gpus)),
    }
    for key in ("vm", "ruleset"):
        if measured.resolved.get(key):
            shared_keys[key] = measured.resolved[key]

    scenarios = []
    for mode in modes:
        in_this_mode = [workload | {"modes": mode} for workload in workloads_by_model.values()]
        scenarios.append(shared_keys | {"workloads": in_this_mode})
    return scenarios


def _tenants(gpu_plan: GpuPlan, workloads: Mapping[int, _Keys], is_on_gpu: bool) -> list[_Keys]:
    """A tenant for each slice of these services. Other shares get a load too, or neighbours would take their time."""
    first_workload = next(iter(workloads.values()))
    tenants = []
    for use in gpu_plan:
        workload = None if use.service is None else workloads.get(use.service)
        if workload is None and is_on_gpu and is_mig_profile(use.profile):
            continue
        model = (workload or first_workload)["model"]
        tenants.append({"profile": use.profile if is_on_gpu else "cpu", "model": model})
    return tenants


def _workload(plan: ServicePlan, plans_on_the_gpu: Iterable[ServicePlan]) -> _Keys:
    """The workload that was measured, under the tightest bounds that a service of its model has on this GPU."""
    result = plan.results[0]
    workload = _as_measured(result)
    limits_ms = defaultdict(list)
    percentiles = []
    for other in plans_on_the_gpu:
        if other.results[0].subject.model == result.subject.model:
            for name, limit_ms in other.service.bounds_ms.items():
                limits_ms[BOUND_KEYS[name]].append(limit_ms)
            if other.service.bound_ms is not None:
                percentiles.append(other.service.percentile)
    workload |= {key: min(values) for key, values in limits_ms.items()}
    if percentiles and (max(percentiles) != USUAL_PERCENTILE or "latency_percentile" in workload):
        workload["latency_percentile"] = max(percentiles)
    takes_a_provider = "provider" in kind_module(result.subject.kind, "keys").WORKLOAD.model_fields
    if takes_a_provider and plan.provider not in (None, "cpu"):  # the lab's may be another by now
        workload["provider"] = plan.provider
    return workload


def _as_measured(result: Result) -> _Keys:
    """A result's workload, with each sweep narrowed to the value that it had."""
    subject = result.subject
    stored = result.evidence.latest.scenario.resolved.get("workloads", ())
    for point in points_of([parse_workload(keys) for keys in stored]):
        if point.title == subject.workload.title and subject.mode in point.workload.modes:
            return point.workload.resolved() | point.values
    # An imported result has no scenario, and MLPerf puts the accuracy target into the model's name.
    model, has_target, decimals = subject.model.partition("-99")
    return {"model": model, "accuracy": f"99{decimals}" if has_target else None}
