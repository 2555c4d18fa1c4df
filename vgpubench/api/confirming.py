"""A piece of advice as scenarios: the files that would confirm it, and the layouts to apply."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vgpubench.analysis.advice import BOUND_KEYS, USUAL_PERCENTILE, Prediction, ServicePlan
from vgpubench.analysis.allocation import is_mig_profile
from vgpubench.analysis.packing import GpuPlan
from vgpubench.analysis.result import Result
from vgpubench.api.scenario_files import ADVICE_FOLDER, refuse_foreign_file, write_scenario
from vgpubench.plugins import kind_module
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import Tenant
from vgpubench.spec.points import points_of
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import default_workload_type, parse_workload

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
            path = campaign_folder / ADVICE_FOLDER / f"{scenario.name}.yaml"
        elif number == 1:
            path = output
        else:
            path = output.with_stem(f"{output.stem}-{number}")
        scenarios_by_path[path] = scenario

    for path in scenarios_by_path:
        refuse_foreign_file(path, _HEADER)
    for path, scenario in scenarios_by_path.items():
        write_scenario(path, scenario, _HEADER)
    return list(scenarios_by_path)


def layout_scenario(gpu_plan: GpuPlan, prediction: Prediction) -> Scenario | None:
    """A scenario with all the GPU's shares, spare ones too, and any workload. None if no scenario can have them."""
    tenants = [_tenant_keys(use.profile, prediction.measured_tenants) for use in gpu_plan]
    keys = {"name": "layout", "tenants": tenants, "workloads": {"model": default_workload_type().MODELS[0]}}
    try:
        return Scenario.model_validate(_set_up_keys(gpu_plan, prediction) | keys)
    except ValidationError:
        return None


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

    scenarios = []
    for plans in plans_by_kind.values():
        scenarios += _keys_of_one_kind(gpu_plan, plans, prediction)
    return scenarios


def _keys_of_one_kind(gpu_plan: GpuPlan, plans: Mapping[int, ServicePlan], prediction: Prediction) -> list[_Keys]:
    """A scenario for each mode of these services, which are given by their positions."""
    online_first = sorted(plans, key=lambda service: list(plans[service].service.bounds_ms.values()), reverse=True)
    workloads = {service: _workload(plans[service], plans.values()) for service in online_first}
    workloads_by_model = {workload["model"]: workload for workload in workloads.values()}
    modes = dict.fromkeys(plans[service].service.mode for service in online_first)

    tenants = _tenants(gpu_plan, workloads, prediction.measured_tenants)
    shared_keys = _set_up_keys(gpu_plan, prediction) | {"tenants": tenants}
    scenarios = []
    for mode in modes:
        in_this_mode = [workload | {"modes": mode} for workload in workloads_by_model.values()]
        scenarios.append(shared_keys | {"workloads": in_this_mode})
    return scenarios


def _set_up_keys(gpu_plan: GpuPlan, prediction: Prediction) -> _Keys:
    """Where and how the GPU's tenants were measured."""
    measured = prediction.results[0].evidence.latest.scenario
    keys: _Keys = {"platform": measured.platform, "gpu": measured.gpu}
    for key in ("vm", "ruleset"):
        if measured.resolved.get(key):
            keys[key] = measured.resolved[key]
    tenant = prediction.measured_tenants.get(gpu_plan[0].profile)
    if tenant is not None and tenant.sharing is not None:
        keys["sharing"] = tenant.sharing.mode
    return keys


def _tenant_keys(profile: str, measured: Mapping[str, Tenant]) -> _Keys:
    """A profile of a plan as a scenario spells it. One that was not measured is a spare MIG slice."""
    tenant = measured.get(profile)
    if tenant is None:
        return {"profile": profile}
    keys: _Keys = {"profile": tenant.profile}
    if tenant.sharing is not None and tenant.sharing.mode == "mps":
        keys["thread_percent"] = tenant.sharing.thread_percent
        keys["memory_percent"] = tenant.sharing.memory_percent
    return keys


def _tenants(gpu_plan: GpuPlan, workloads: Mapping[int, _Keys], measured: Mapping[str, Tenant]) -> list[_Keys]:
    """A tenant for each slice of these services. Other shares get a load too, or neighbours would take their time."""
    first_workload = next(iter(workloads.values()))
    tenants = []
    for use in gpu_plan:
        workload = None if use.service is None else workloads.get(use.service)
        keys = _tenant_keys(use.profile, measured)
        is_shared = use.profile in measured and measured[use.profile].sharing is not None
        if workload is None and is_mig_profile(keys["profile"]) and not is_shared:
            continue
        tenants.append(keys | {"model": (workload or first_workload)["model"]})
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
