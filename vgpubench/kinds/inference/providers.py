"""Which provider serves a workload, and what each provider cannot do. Pure."""

from typing import TYPE_CHECKING

from vgpubench.errors import InputError
from vgpubench.kinds.inference.runner.job import PRECISIONS, InferenceProvider, Precision
from vgpubench.schema.providers import Provider
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

if TYPE_CHECKING:
    from vgpubench.kinds.inference.keys import InferencePoint

TENSORRT_PROVIDERS: tuple[Provider, ...] = ("tensorrt", "tensorrt-plan")
GPU_ONLY_PROVIDERS: tuple[Provider, ...] = ("cuda", *TENSORRT_PROVIDERS)


def provider_of(point: "InferencePoint", scenario: Scenario, lab: Lab) -> InferenceProvider:
    """The workload's own provider, or else the lab's. One that cannot serve it is refused, and never replaced."""
    provider = own_provider(point) or lab_provider(lab, scenario.uses_containers, scenario.on_cpu)
    problem = provider_problem(provider, point, scenario.on_cpu, scenario.uses_containers)
    if problem is not None:
        raise InputError(f"{scenario.name}, {point.title}: {problem}.")
    if lab.rehearsal and provider in GPU_ONLY_PROVIDERS:
        return "cpu"  # its records say both this and that they are a rehearsal
    return provider


def own_provider(point: "InferencePoint") -> InferenceProvider | None:
    """The provider that the workload names, or the only one that can read its file."""
    named: Provider | None = point.values.get("provider")
    if named is None and point.workload.torch_export is not None:
        return "pytorch"
    if named is None and point.workload.triton_model is not None:
        return "repository"
    return named


def lab_provider(lab: Lab, uses_containers: bool, on_cpu: bool) -> Provider:
    """The provider of workloads that name none."""
    if serves_with_pytorch(lab):
        return "pytorch"
    if on_cpu:
        return "cpu"
    default = lab.container.provider if uses_containers else "cuda"
    return lab.provider or default


def serves_with_pytorch(lab: Lab) -> bool:
    return (lab.provider or lab.container.provider) == "pytorch"


def precisions_of(provider: InferenceProvider) -> tuple[Precision, ...]:
    """The precisions in which it really computes. ONNX Runtime's CUDA provider would run an INT8 model in floats."""
    if provider in ("cuda", "pytorch"):
        return ("fp32", "fp16")
    return PRECISIONS


def provider_problem(
    provider: InferenceProvider, point: "InferencePoint", on_cpu: bool, uses_containers: bool
) -> str | None:
    """Why this provider cannot serve the workload on such tenants, with the mend. None if it can."""
    workload = point.workload
    if provider != "repository" and workload.triton_model is not None:
        return f"{workload.triton_model.name} names its own backend in its config.pbtxt. Leave out `provider`"
    if on_cpu and provider in GPU_ONLY_PROVIDERS:
        return f"the provider {provider} needs a GPU, and these tenants are CPU cores. Use `cpu` or `pytorch`"
    if not on_cpu and provider == "cpu":
        return "the provider cpu would leave the GPU idle. Use another provider, or tenants with `profile: cpu`"
    if not uses_containers and provider in TENSORRT_PROVIDERS:
        return (
            f"the provider {provider} needs NVIDIA's Triton image, which the local platform does not use. "
            "Use `cuda` or `pytorch`, or list this computer under the lab's `bare_metal`"
        )
    if provider == "pytorch" and workload.onnx is not None:
        return f"the provider pytorch cannot read {workload.onnx.name}. Give this workload another `provider`"
    if provider == "pytorch" and workload.hub is not None:
        return f"the provider pytorch cannot read the ONNX file of {workload.hub}. Give it another `provider`"
    if provider != "pytorch" and workload.torch_export is not None:
        return f"only the provider pytorch can read {workload.torch_export.name}, not {provider}"
    if provider != "tensorrt-plan" and "cuda_graphs" in point.values:
        return f"`cuda_graphs` is for the provider tensorrt-plan, not {provider}. Give that a workload of its own"
    if point.values.get("precision", "fp32") not in precisions_of(provider):
        able = "`cpu`" if on_cpu else "`tensorrt` or `tensorrt-plan`, in a lab"
        return f"the provider {provider} does not compute in INT8. Use `precision: fp16`, or the provider {able}"
    return None
