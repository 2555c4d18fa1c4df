"""The keys of an inference workload."""

from typing import Annotated, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from vgpubench.kinds.common.serving.keys import ServedMode, ServedWorkload
from vgpubench.kinds.inference.providers import own_provider, provider_of, provider_problem
from vgpubench.schema.providers import PROVIDERS, Provider
from vgpubench.spec.fields import ONE_OR_MANY, FilePath, duration_in, nearest, one_of, with_unit
from vgpubench.spec.lab import Lab
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import (
    BatchSize,
    DatasetName,
    Modes,
    OnOrOff,
    PrecisionName,
    Sweep,
    workload_types,
)

SERVING_KEYS = ("batch_size", "instances", "in_flight")


def _accuracy_target(percent: float) -> float:
    if percent not in (99, 99.9):
        raise ValueError(f"the target is 99 or 99.9, in percent of the FP32 score, not {percent:g}.")
    return percent


class InferenceWorkload(ServedWorkload):
    """A model that Triton serves."""

    KIND = "inference"
    MODES = get_args(ServedMode)
    MODELS = ("resnet50", "bert", "distilbert")
    MODEL_ALIASES = {"resnet": "resnet50", "bertlarge": "bert"}
    FILE_KEYS = {".onnx": "onnx", ".pt2": "torch_export"}
    SWEEP_KEYS = ("provider", "cuda_graphs", "precision", "dataset", *SERVING_KEYS)

    modes: Modes = ("offline", "server")
    accuracy: Annotated[float, with_unit("%"), AfterValidator(_accuracy_target)] | None = None
    """The accuracy target, in percent of the FP32 score."""
    precision: Sweep[PrecisionName] | None = None
    batch_size: Sweep[BatchSize] | None = None
    instances: Sweep[Annotated[int, Field(ge=1, le=64)]] | None = None
    in_flight: Sweep[Annotated[int, Field(ge=1, le=256)]] | None = None
    dataset: Sweep[DatasetName] | None = None
    """A path, `synthetic`, or one of the lab's `datasets`."""
    weights: FilePath | None = None
    """A folder with `config.json` and `model.safetensors`, instead of the hub's."""
    onnx: FilePath | None = None
    """Your own model, or MLPerf's reference file for `resnet50` or `bert`."""
    shapes: dict[str, Annotated[tuple[Annotated[int, Field(ge=1)], ...], ONE_OR_MANY]] | None = None
    """By input name, one sample's shape, where your model leaves it open."""
    latency_bound_ms: Annotated[float, duration_in("ms"), Field(gt=0, le=600_000)] | None = None
    """The Server bound, instead of the ruleset's."""
    provider: Sweep[Annotated[str, one_of(PROVIDERS)]] | None = None
    """What computes behind Triton, instead of the lab's provider."""
    torch_export: FilePath | None = None
    """Your own model, as `torch.export.save` wrote it."""
    cuda_graphs: Sweep[OnOrOff] | None = None
    """For the provider `tensorrt-plan`. Default: on."""
    latency_percentile: Annotated[float, with_unit("%"), Field(ge=50, le=99.9)] | None = None
    """The percentile of the latency that must keep the Server bound, instead of the ruleset's."""

    @property
    def is_built_in(self) -> bool:
        return self.model in self.MODELS

    @property
    def variant(self) -> str:
        parts = []
        if self.accuracy:
            parts.append(f"{self.accuracy:g}%")
        if self.latency_bound_ms:
            parts.append(f"bound {self.latency_bound_ms:g} ms")
        if self.latency_percentile:
            parts.append(f"p{self.latency_percentile:g}")
        return ", ".join(parts)

    @classmethod
    def check_scenario(cls, scenario: Scenario) -> None:
        super().check_scenario(scenario)
        if scenario.profiles[0].gpus > 1:
            raise Located(("tenants", 0, "gpus"), "one Triton serves on one GPU. Use more tenants.")
        for point in scenario.points_as(cls):
            provider = own_provider(point)
            if provider is None:
                continue
            problem = provider_problem(provider, point, scenario.on_cpu, scenario.uses_containers)
            if problem is not None:
                key = "provider" if point.workload.provider else "model"
                raise Located(("workloads", scenario.workloads.index(point.workload), key), f"{problem}.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self._refuse_model_of_other_kind()
        if "bf16" in (self.precision or ()):
            raise Located(("precision",), "inference is in fp32, fp16 or int8.")
        if self.onnx and self.torch_export:
            raise Located(("torch_export",), "set only one of onnx and torch_export.")
        if self.is_built_in:
            self._check_built_in_model()
        else:
            self._check_own_model()
        return self

    def _refuse_model_of_other_kind(self) -> None:
        for other in workload_types():
            if self.model in other.MODELS and not self.is_built_in:
                raise Located(("model",), f"{self.model} is only for {other.KIND}. Add `modes: {other.MODES[0]}`.")

    def _check_built_in_model(self) -> None:
        if self.torch_export:
            raise Located(("torch_export",), f"{self.model} is built in. Give your own model another name.")
        if self.shapes:
            raise Located(("shapes",), f"{self.model} has its own shapes.")

    def _check_own_model(self) -> None:
        if self.onnx is None and self.torch_export is None:
            hint = f"{nearest(self.model, self.MODELS)} Or name an .onnx or .pt2 file."
            raise Located(("model",), f"{self.model!r} is not known. {hint}")
        if self.weights or self.accuracy:
            key = "weights" if self.weights else "accuracy"
            raise Located((key,), "this is only for the built-in models.")
        if self.needs_server_rate and self.latency_bound_ms is None:
            raise Located(("model",), "your own model needs `latency_bound_ms` for Server mode, or `modes: offline`.")


WORKLOAD = InferenceWorkload
InferencePoint = Point[InferenceWorkload]


def providers_of(scenario: Scenario, lab: Lab) -> set[Provider]:
    """All the providers that the scenario's inference workloads use in this lab."""
    return {provider_of(point, scenario, lab) for point in scenario.points_as(InferenceWorkload)}
