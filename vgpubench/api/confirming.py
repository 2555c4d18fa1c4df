"""The scenario files that would confirm a piece of advice."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from vgpubench.analysis.advice import Prediction, ServicePlan
from vgpubench.analysis.allocation import is_mig_profile
from vgpubench.analysis.packing import GpuPlan
from vgpubench.analysis.result import Result
from vgpubench.api.reporting import write_output
from vgpubench.errors import InputError
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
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
    """One GPU's scenarios. Tenants run together in one mode, so batch work and online services take one each."""
    plans = prediction.service_plans
    services = sorted({use.service for use in gpu_plan if use.service is not None})
    # Of two services of one model, the later one's workload is kept below: that is the one with the tighter bound.
    services.sort(key=lambda service: plans[service].service.bound_ms or 0, reverse=True)
    workloads = {service: _workload(plans[service]) for service in services}
    workloads_by_model = {workload["model"]: workload for workload in workloads.values()}
    modes = dict.fromkeys(plans[service].service.mode for service in services)

    measured = prediction.results[0].evidence.latest.scenario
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
    """A tenant for each slice in use. Other spare shares get a load too, or their neighbours would take their time."""
    first_workload = next(iter(workloads.values()))
    tenants = []
    for use in gpu_plan:
        if use.service is None and is_on_gpu and is_mig_profile(use.profile):
            continue
        workload = first_workload if use.service is None else workloads[use.service]
        tenants.append({"profile": use.profile if is_on_gpu else "cpu", "model": workload["model"]})
    return tenants


def _workload(plan: ServicePlan) -> _Keys:
    """The workload that was measured, under the service's own bound."""
    workload = _as_measured(plan.results[0])
    if plan.service.bound_ms is not None:
        workload["latency_bound_ms"] = plan.service.bound_ms
    if plan.provider not in (None, "cpu"):  # the lab's may be another by now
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
