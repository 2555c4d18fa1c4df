"""Finds the faults in a scenario's models and data that `run` would find, with no machine of the lab."""

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.common.pytorch import has_pytorch
from vgpubench.kinds.inference.keys import InferencePoint, InferenceWorkload
from vgpubench.kinds.inference.models.exported_files import refuse_other_file
from vgpubench.kinds.inference.models.loading import check_data_alone, data_path
from vgpubench.kinds.inference.models.prepared import PreparerCache, WorkloadPreparer
from vgpubench.kinds.inference.models.repository_config import (
    EMBEDDED_BACKENDS,
    NVIDIAS_BACKENDS,
    refuse_what_cannot_be_served,
)
from vgpubench.kinds.inference.models.repository_files import read_models
from vgpubench.kinds.inference.providers import provider_of
from vgpubench.progress import Progress
from vgpubench.spec.lab import Container, Lab, uses_gpu
from vgpubench.spec.scenario import Scenario


def check_workloads(scenario: Scenario, lab: Lab, preparers: PreparerCache, progress: Progress) -> list[str]:
    """Prepare each point as `run` does, and say what was found. Raises `InputError` as that would.

    A built-in model's weights are not fetched for this, and nor is PyTorch.
    """
    lines = []
    for point in scenario.points_as(InferenceWorkload):
        try:
            notes = _check_point(point, scenario, lab, preparers, progress)
        except InputError:
            raise
        except VgpubenchError as error:  # such as no network, which says nothing of the scenario
            notes = [f"not checked. {' '.join(str(error).split())}"]
        lines += [f"{point.workload.model}: {note}" for note in notes]
    return list(dict.fromkeys(lines))


def _check_point(
    point: InferencePoint, scenario: Scenario, lab: Lab, preparers: PreparerCache, progress: Progress
) -> list[str]:
    workload = point.workload
    provider_of(point, scenario, lab)
    if workload.is_built_in and workload.weights is None and workload.onnx is None:
        path = data_path(point, lab.datasets)
        if path is not None:
            library = scenario.rules.models[workload.model].library
            check_data_alone(workload, path, library, progress, lab.download_proxy)
        return []
    if workload.torch_export is not None and not has_pytorch("reading", lab.download_proxy):
        refuse_other_file(workload.torch_export)
        return ["not checked, as PyTorch is not installed yet. `vgpubench fetch` installs it."]
    return checked_preparer(point, scenario, lab, preparers).notes


def checked_preparer(point: InferencePoint, scenario: Scenario, lab: Lab, preparers: PreparerCache) -> WorkloadPreparer:
    """The point's preparer. Raises `InputError` if the scenario's tenants cannot serve it."""
    provider = provider_of(point, scenario, lab)
    on_gpu = uses_gpu(scenario, lab)
    if point.workload.triton_model is not None:
        refuse_what_cannot_be_served(read_models(point.workload.triton_model), on_gpu, _backends(scenario, lab))
    return preparers.of(point, scenario.rules, provider, on_gpu)


def _backends(scenario: Scenario, lab: Lab) -> tuple[str, ...] | None:
    """Those of the Triton that the scenario's tenants run. None for an image other than the default."""
    if not scenario.uses_containers:
        return EMBEDDED_BACKENDS
    default = Container()
    is_default = (lab.container.triton_image, lab.container.triton_tag) == (default.triton_image, default.triton_tag)
    return NVIDIAS_BACKENDS if is_default else None
