"""All that a tenant needs to run one workload."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vgpubench.errors import InputError
from vgpubench.kinds.inference.keys import SERVING_KEYS, InferencePoint
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.built_in import built_in_network
from vgpubench.kinds.inference.models.exported_files import FindPytorch, exported_references
from vgpubench.kinds.inference.models.model import Facts, Model
from vgpubench.kinds.inference.models.precision import fp16_model, int8_model
from vgpubench.kinds.inference.models.samples import Samples, reference_outputs, sample_library
from vgpubench.kinds.inference.models.sources import data_path, model_and_data
from vgpubench.kinds.inference.models.trivial import null_model, null_network
from vgpubench.kinds.inference.providers import TENSORRT_PROVIDERS, precisions_of
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.schema.providers import Provider
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Datasets
from vgpubench.spec.rulesets import ModelRules, Ruleset

_CALIBRATION_SAMPLES = 128
_LIBRARY_BYTES = 1 << 30


@dataclass(frozen=True)
class Prepared:
    info: WorkloadInfo
    rules: ModelRules
    model: Model
    samples: Samples
    references: Path
    provider: Provider = "cpu"
    on_gpu: bool = False
    reference_runtime: str = "ONNX Runtime"

    @property
    def facts(self) -> Facts:
        return self.model.facts

    @property
    def folders(self) -> tuple[Path, ...]:
        return self.model.folder, self.samples.folder, self.references

    @property
    def fixed_serving(self) -> dict[str, int]:
        """What the scenario or the model leaves no choice in."""
        fixed = {key: int(value) for key, value in self.info.fixed.items() if key in SERVING_KEYS}
        return fixed if self.facts.batches else fixed | {"batch_size": 1}

    @property
    def cuda_graphs(self) -> bool:
        return self.provider == "tensorrt-plan" and self.info.fixed.get("cuda_graphs") != "off"

    def doing_nothing(self) -> "Prepared":
        """The same samples and replies, with no work between them. No device has a part in it, so the CPU serves."""
        model = null_model(self.facts)
        references = reference_outputs(model, self.samples)
        if self.provider == "pytorch":  # its tenant may have no ONNX Runtime
            return Prepared(self.info, self.rules, null_network(self.facts), self.samples, references, "pytorch")
        return Prepared(self.info, self.rules, model, self.samples, references)


@dataclass(frozen=True)
class Supplies:
    """Where workloads get what their own keys do not name."""

    datasets: Datasets
    pytorch: FindPytorch
    progress: Progress
    proxy: Proxy = field(default_factory=dict)


class Source:
    """One point of a workload on one provider, which can be prepared in any of its precisions."""

    def __init__(
        self, point: InferencePoint, ruleset: Ruleset, provider: Provider, on_gpu: bool, supplies: Supplies
    ) -> None:
        workload = point.workload
        self.point = point
        self.provider = provider
        self._on_gpu = on_gpu
        self._progress = supplies.progress
        self._pytorch = supplies.pytorch
        self._proxy = supplies.proxy
        self._fp32, self.data = model_and_data(
            point, supplies.datasets, supplies.pytorch, supplies.progress, supplies.proxy
        )
        _check_batch_size(point, self._fp32.facts)
        rules = ruleset.models.get(workload.model, ruleset.own_model)
        sample_bytes = sum(
            math.prod(size if size > 0 else MAX_TOKENS for size in tensor.shape) * np.dtype(tensor.dtype).itemsize
            for tensor in self._fp32.facts.signature.inputs
        )
        self._library = self._samples(min(rules.library, max(_LIBRARY_BYTES // sample_bytes, 1)))
        self._rules = rules.model_copy(
            update={"bound_ms": workload.latency_bound_ms or rules.bound_ms, "library": self._library.count}
        )
        self.precisions = _precisions(point, provider, on_gpu, labelled=self.data.metric is not None)
        for precision in self.precisions:  # so that what is wrong with a model shows before any machine is changed
            self.timed(precision)

    def info(self, precision: Precision) -> WorkloadInfo:
        workload = self.point.workload
        return WorkloadInfo(
            model=workload.model,
            variant=workload.variant,
            precision=precision,
            weights=self._fp32.facts.weights_sha256,
            dataset=self.data.name,
            synthetic=self.data.size is None,
            sweep=self.point.swept,
            fixed={key: str(value) for key, value in self.point.values.items() if key != "dataset"},
            accuracy_target=workload.accuracy,
        )

    def timed(self, precision: Precision) -> Prepared:
        return self._prepared(precision, self._library)

    def scored(self, precision: Precision) -> Prepared:
        """With every labelled sample, or without labels the timed ones."""
        everything = self.data.size if self.data.metric else None
        return self._prepared(precision, self._samples(everything) if everything else self._library)

    def _samples(self, count: int) -> Samples:
        return sample_library(self._fp32, self.data, count, self._progress)

    def _prepared(self, precision: Precision, samples: Samples) -> Prepared:
        reference_runtime = "ONNX Runtime"
        if self.point.workload.torch_export is not None:
            model = self._fp32
            references = exported_references(model, samples, precision, self._pytorch)
            reference_runtime = "PyTorch"
        elif self.provider == "pytorch":
            workload = self.point.workload
            model = built_in_network(workload.model, workload.weights, self._fp32, self._progress, self._proxy)
            references = reference_outputs(self._fp32, samples)
        else:
            model = self._as_onnx(precision)
            references = reference_outputs(model, samples)
        info = self.info(precision)
        return Prepared(info, self._rules, model, samples, references, self.provider, self._on_gpu, reference_runtime)

    def _as_onnx(self, precision: Precision) -> Model:
        if precision == "fp16":
            return fp16_model(self._fp32, self._progress)
        if precision == "int8":
            calibration = self._samples(_CALIBRATION_SAMPLES)
            return int8_model(self._fp32, calibration, self.provider in TENSORRT_PROVIDERS, self._progress)
        return self._fp32


class Sources:
    """A study's scenarios share their workloads, whose data sets take seconds and much memory to load."""

    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._known: dict[str, Source] = {}

    def of(self, point: InferencePoint, ruleset: Ruleset, provider: Provider, on_gpu: bool) -> Source:
        key = fingerprint(point, ruleset, provider, on_gpu)
        if key not in self._known:
            self._known[key] = Source(point, ruleset, provider, on_gpu, self._supplies)
        return self._known[key]


def _check_batch_size(point: InferencePoint, facts: Facts) -> None:
    file = point.workload.onnx or point.workload.torch_export
    batch_size = point.values.get("batch_size", 1)
    if batch_size > 1 and not facts.batches:
        raise InputError(f"{file} takes one sample at a time, so its `batch_size` can only be 1.")
    if facts.largest_batch is not None and batch_size > facts.largest_batch:
        raise InputError(f"{file} was exported for a `batch_size` of at most {facts.largest_batch}.")


def _precisions(point: InferencePoint, provider: Provider, on_gpu: bool, labelled: bool) -> tuple[Precision, ...]:
    """Those to choose from."""
    if "precision" in point.values:
        return (point.values["precision"],)
    if point.workload.accuracy and labelled:
        return precisions_of(provider)
    return ("fp16",) if on_gpu else ("fp32",)


def describe_inputs(point: InferencePoint, datasets: Datasets, provider: Provider, on_gpu: bool) -> str:
    """The precision, data and provider that a `Source` would use, without fetching anything."""
    path = data_path(point, datasets)
    first, *others = _precisions(point, provider, on_gpu, labelled=path is not None)
    precision = f"the fastest precision that keeps {point.workload.accuracy:g}%" if others else first
    if path is None and first != "fp32":
        precision += ", accuracy unverified"
    return f"{precision}; {path or 'synthetic inputs'}; provider {provider}"
