"""The keys of an inference workload."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from vgpubench.kinds.common.serving.keys import ServedMode, ServedWorkload
from vgpubench.kinds.inference.providers import own_provider, provider_of, provider_problem
from vgpubench.kinds.inference.runner.job import InferenceProvider
from vgpubench.kinds.inference.sources import (
    TRITON_CONFIG,
    names_hub_model,
    names_local_model,
    parse_hub_model,
    source_of,
)
from vgpubench.progress import Progress
from vgpubench.schema.providers import PROVIDERS
from vgpubench.spec.fields import (
    ONE_OR_MANY,
    PERCENTILE,
    FilePath,
    beside_the_file,
    duration_in,
    nearest,
    one_of,
    with_unit,
)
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
    all_models,
    file_key,
    own_model_name,
    workload_types,
)

SERVING_KEYS = ("batch_size", "instances", "in_flight")

_SOURCE_KEYS = ("onnx", "torch_export", "hub", "triton_model")
"""A model of the user's own has one of these."""
_KEYS_OF_ANY_SERVED_MODEL = {"model", "modes", "dataset", "precision", "isolation_load"}
_DATA_OF_NO_LANGUAGE_MODEL = (".txt", ".npy", ".npz")
_SUFFIXES_OF_OTHER_FORMATS = (".pt", ".pth", ".safetensors", ".engine", ".plan", ".trt", ".h5", ".keras", ".pb")


def _model_file(path: Path, info: ValidationInfo) -> Path:
    """A file in the Hugging Face cache is a link to a nameless one. Its tokenizer and weights are beside the link."""
    resolved = beside_the_file(path, info)
    if resolved.suffix.lower() == path.suffix.lower():
        return resolved
    return beside_the_file(path.parent, info) / path.name


def _model_folder(path: Path) -> Path:
    return path.parent if path.name == TRITON_CONFIG else path


def _hub_name(text: str) -> str:
    return str(parse_hub_model(text))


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
    onnx: Annotated[Path, AfterValidator(_model_file)] | None = None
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
    latency_percentile: Annotated[float, PERCENTILE, Field(ge=50, le=99.9)] | None = None
    """The percentile of the latency that must keep the Server bound, instead of the ruleset's."""
    hub: Annotated[str, AfterValidator(_hub_name)] | None = None
    """Your own ONNX model on the Hugging Face hub: `org/name`, or `org/name/file.onnx`."""
    triton_model: Annotated[FilePath, AfterValidator(_model_folder)] | None = None
    """Your own model, as its folder in a Triton model repository."""
    tokenizer: FilePath | None = None
    """For a `dataset` of texts: your model's `tokenizer.json`, or its folder, if that is not beside the model."""
    max_tokens: Annotated[int, Field(ge=1, le=8192)] | None = None
    """The length at which your model's sequences are cut. Default: the longest that it takes."""

    @classmethod
    def claims(cls, keys: Mapping[str, Any], folder: Path) -> bool:
        """A hub name or a folder may also be a language model, but that needs keys of its own, or prompts."""
        given = {key for key, value in keys.items() if value is not None}
        model = str(keys.get("model", "")).strip()
        if not given <= set(cls.model_fields) or model in all_models():
            return False
        if not names_hub_model(model, folder) and not names_local_model(model, folder):
            return False
        if "dataset" not in given or not given <= _KEYS_OF_ANY_SERVED_MODEL:
            return True
        datasets = keys["dataset"] if isinstance(keys["dataset"], list | tuple) else [keys["dataset"]]
        return any(PurePath(str(name)).suffix.lower() in _DATA_OF_NO_LANGUAGE_MODEL for name in datasets)

    @classmethod
    def forecast(cls, scenario: Scenario, lab: Lab) -> list[str]:
        points = scenario.points_as(cls)
        has_files = any(each.workload.model_file or each.workload.weights or each.workload.dataset for each in points)
        if not has_files and not any(dict(lab.datasets).values()):
            providers_of(scenario, lab)
            return []
        # Its libraries are slow to import, and this module is loaded for every scenario of every kind.
        from vgpubench.kinds.inference.kind import InferenceKind

        return InferenceKind(lab, Progress()).check(scenario)

    @property
    def model_file(self) -> Path | str | None:
        """The file, folder or hub name that it gives for its model."""
        return self.onnx or self.torch_export or self.hub or self.triton_model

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

    @model_validator(mode="before")
    @classmethod
    def _model_may_be_its_source(cls, keys: Any, info: ValidationInfo) -> Any:
        """If `model` is a hub name or a folder, give that under its own key, and name the model after it."""
        if not isinstance(keys, dict) or not isinstance(keys.get("model"), str):
            return keys
        text = keys["model"].strip()
        folder = (info.context or {}).get("folder", Path.cwd())
        source_keys = [key for key in _SOURCE_KEYS if keys.get(key) is not None]
        if source_keys and ("/" in text or file_key(text) is not None):
            raise Located((source_keys[0],), "`model` already names a file.")
        if source_keys or text in all_models():
            return keys
        try:
            source = source_of(text, folder)
        except ValueError as error:
            raise Located(("model",), str(error)) from error
        if source is None:
            return keys
        return keys | {"model": own_model_name(source.name), source.key: source.value}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self._refuse_model_of_other_kind()
        if "bf16" in (self.precision or ()):
            raise Located(("precision",), "inference is in fp32, fp16 or int8.")
        source_keys = [key for key in _SOURCE_KEYS if getattr(self, key)]
        if len(source_keys) > 1:
            raise Located((source_keys[1],), f"set only one of {source_keys[0]} and {source_keys[1]}.")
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
        for key in ("torch_export", "hub", "triton_model"):
            if getattr(self, key):
                raise Located((key,), f"{self.model} is built in. Give your own model another name.")
        for key in ("tokenizer", "max_tokens"):
            if getattr(self, key):
                raise Located((key,), "this is only for your own model.")
        if self.shapes:
            raise Located(("shapes",), f"{self.model} has its own shapes.")

    def _check_own_model(self) -> None:
        if self.model_file is None and PurePath(self.model).suffix.lower() in _SUFFIXES_OF_OTHER_FORMATS:
            mend = "Export it to ONNX or with `torch.export`, or name its folder in a Triton repository."
            raise Located(("model",), f"{self.model} is in a format that cannot be served by itself. {mend}")
        if self.model_file is None:
            hint = nearest(self.model, self.MODELS)
            hint += " Or name an .onnx or .pt2 file, a hub name or a Triton model's folder."
            raise Located(("model",), f"{self.model!r} is not known. {hint}")
        if self.weights or self.accuracy:
            key = "weights" if self.weights else "accuracy"
            raise Located((key,), "this is only for the built-in models.")
        if self.triton_model and self.precision:
            raise Located(("precision",), "a model in a Triton repository is served as it is. Leave this out.")
        if self.needs_server_rate and self.latency_bound_ms is None:
            problem = "your own model needs `latency_bound_ms` for Server mode, or `modes: offline`."
            problem += " As flags, those are --latency-bound-ms and --mode offline."
            if self.hub is not None:
                problem += " A language model needs `input_tokens` and `output_tokens`."
            raise Located(("model",), problem)


WORKLOAD = InferenceWorkload
InferencePoint = Point[InferenceWorkload]


def providers_of(scenario: Scenario, lab: Lab) -> set[InferenceProvider]:
    """All the providers that the scenario's inference workloads use in this lab."""
    return {provider_of(point, scenario, lab) for point in scenario.points_as(InferenceWorkload)}
