"""Prepares a workload for a tenant: its model in one precision, its samples, and their reference outputs."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vgpubench.errors import InputError
from vgpubench.kinds.inference.keys import SERVING_KEYS, InferencePoint
from vgpubench.kinds.inference.models.built_in import built_in_pytorch_model
from vgpubench.kinds.inference.models.exported_files import FindPytorch, exported_references
from vgpubench.kinds.inference.models.loading import data_path, load_model_and_dataset
from vgpubench.kinds.inference.models.model import Model, ModelMetadata
from vgpubench.kinds.inference.models.null import null_model, null_pytorch_model
from vgpubench.kinds.inference.models.own_data import BUILT_IN_LENGTHS, LengthRange, OwnDataset
from vgpubench.kinds.inference.models.precision import fp16_model, int8_model
from vgpubench.kinds.inference.models.samples import Samples, no_references, reference_outputs, sample_library
from vgpubench.kinds.inference.providers import TENSORRT_PROVIDERS, precisions_of
from vgpubench.kinds.inference.runner.job import SEQUENCE, InferenceProvider, Precision, Signature
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Datasets
from vgpubench.spec.rulesets import ModelRules, Ruleset

_INT8_CALIBRATION_SAMPLES = 128
_NEVER_COMPUTED_IN = ("fp8", "fp4")
_MAX_LIBRARY_BYTES = 2**30
"""A tenant holds the samples of a timed run in memory, so large samples get a smaller library than the ruleset's."""


@dataclass(frozen=True)
class PreparedWorkload:
    """One workload in one precision, with all the files that a tenant needs to serve it."""

    info: WorkloadInfo
    model_rules: ModelRules
    model: Model
    samples: Samples
    references: Path
    """The folder with the right outputs for the first few samples."""
    provider: InferenceProvider = "cpu"
    on_gpu: bool = False
    reference_runtime: str = "ONNX Runtime"
    """What computed the reference outputs."""
    has_own_bound: bool = False
    """Whether the scenario gave the Server bound."""
    own_percentile: float | None = None
    """The percentile that the bound is on, if the scenario gave one."""
    lengths: LengthRange = BUILT_IN_LENGTHS
    """Of its sequences, if it takes any."""
    hub_name: str | None = None
    data_file: str | None = None
    """These two say where the user's own model and its samples came from."""

    @property
    def metadata(self) -> ModelMetadata:
        """The model's inputs, outputs and limits."""
        return self.model.metadata

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders to copy to a tenant."""
        return self.model.folder, self.samples.folder, self.references

    @property
    def fixed_serving(self) -> dict[str, int]:
        """The serving settings that tuning may not change, because the scenario or the model fixes them."""
        fixed = {key: int(value) for key, value in self.info.fixed.items() if key in SERVING_KEYS}
        if not self.metadata.batches:
            fixed["batch_size"] = 1
        repository = self.metadata.repository
        if repository is not None and repository.instances is not None:
            fixed["instances"] = repository.instances
        return fixed

    @property
    def cuda_graphs(self) -> bool:
        """Whether Triton serves it with CUDA graphs. A graph has one shape, so it cannot have an open output."""
        if self.metadata.signature.open_outputs:
            return False
        return self.provider == "tensorrt-plan" and self.info.fixed.get("cuda_graphs") != "off"

    def with_null_model(self) -> "PreparedWorkload":
        """The same samples with the null model, served on the CPU, to measure the harness's ceiling."""
        as_onnx = null_model(self.metadata)
        references = reference_outputs(as_onnx, self.samples)
        with_onnx = PreparedWorkload(self.info, self.model_rules, as_onnx, self.samples, references, "cpu")
        if self.provider == "pytorch":  # its tenant may have no ONNX Runtime
            return replace(with_onnx, model=null_pytorch_model(self.metadata), provider="pytorch")
        return with_onnx


@dataclass(frozen=True)
class PreparationContext:
    """What preparing a workload needs besides the workload's own keys."""

    datasets: Datasets
    """The lab's data sets."""
    pytorch: FindPytorch
    """Called only for a `torch.export` file."""
    progress: Progress
    proxy: Proxy = field(default_factory=dict)
    """For downloads from the hub."""


class WorkloadPreparer:
    """Prepares one point of a workload for one provider, in any precision. All that it builds is cached on disk.

    Creating it builds the model in every precision that the point may use, so that a fault in a model or a data set
    shows before any machine is changed.
    """

    def __init__(
        self,
        point: InferencePoint,
        ruleset: Ruleset,
        provider: InferenceProvider,
        on_gpu: bool,
        context: PreparationContext,
    ) -> None:
        self.point = point
        self.provider = provider
        self._on_gpu = on_gpu
        self._progress = context.progress
        self._find_pytorch = context.pytorch
        self._proxy = context.proxy

        self._fp32_model, self.data, self._lengths = load_model_and_dataset(
            point, context.datasets, context.pytorch, context.progress, context.proxy
        )
        metadata = self._fp32_model.metadata
        _check_serving(point, metadata)
        _check_stored_precision(point, provider, metadata)

        rules = ruleset.models.get(point.workload.model, ruleset.own_model)
        samples_that_fit = max(_MAX_LIBRARY_BYTES // _sample_bytes(metadata.signature, self._lengths.longest), 1)
        self._performance_samples = self._samples(min(rules.library, samples_that_fit))
        own_data = None if point.workload.is_built_in else data_path(point, context.datasets)
        self._own_data_file = own_data.name if own_data else None
        self._data_name = self.data.name
        if isinstance(self.data, OwnDataset):
            self._data_name = self.data.name_for(self._performance_samples.count)
        bound_ms = point.workload.latency_bound_ms or rules.bound_ms
        self._rules = rules.model_copy(update={"bound_ms": bound_ms, "library": self._performance_samples.count})

        self.precisions = _candidate_precisions(point, provider, on_gpu, labelled=self.data.metric is not None)
        if self.is_served_as_stored:
            self.precisions = ("fp32",)  # the one that needs no conversion
        for precision in self.precisions:
            self.for_performance(precision)

    @property
    def is_served_as_stored(self) -> bool:
        """Whether the model is in a precision of its own, which is not converted."""
        return self.provider == "repository" or self._fp32_model.metadata.stored_precision is not None

    @property
    def logs_answers(self) -> bool:
        """Whether LoadGen's accuracy mode would see any of its outputs. It sees no open one."""
        return bool(self._fp32_model.metadata.signature.outputs)

    @property
    def notes(self) -> list[str]:
        """What was found of the user's own model and its data, that bears on reading its results."""
        if self.point.workload.is_built_in:
            return []
        metadata = self._fp32_model.metadata
        notes = [f"its samples are: {self._data_name}."]
        if metadata.repository is not None:
            notes.append(f"Triton's model {metadata.repository.name} is measured. Whether it loads shows on a tenant.")
        elif metadata.stored_precision is not None:
            notes.append(f"its file is in {metadata.stored_precision}, and is served as it is.")
        elif _precision_depends_on_file(self.point):
            notes.append(f"its file is in fp32, and is served in {self.precisions[0]}.")
        inputs = metadata.signature.inputs
        pads_nothing = not metadata.takes_padding and not any(tensor.is_text for tensor in inputs)
        if pads_nothing and any(SEQUENCE in tensor.shape for tensor in inputs):
            notes.append("its sequences cannot be padded into a batch, so each is a request.")
        elif not metadata.batches:
            notes.append("it takes one sample in each request.")
        rows = _likely_fixed_batch(metadata)
        if rows is not None:
            notes.append(
                f"all its tensors have {rows} rows, which count as one sample. If they are a batch, each rate is "
                f"{rows} times what results say. Export it with the batch open to have them counted."
            )
        return notes

    def info(self, precision: Precision) -> WorkloadInfo:
        """How a record describes the workload in this precision."""
        stored_precision = self._fp32_model.metadata.stored_precision
        return self.point.info(
            precision=stored_precision if self.is_served_as_stored else precision,
            weights=self._fp32_model.metadata.weights_sha256,
            dataset=self._data_name,
            synthetic=self.data.size is None,
            accuracy_target=self.point.workload.accuracy,
        )

    def for_performance(self, precision: Precision) -> PreparedWorkload:
        """The workload for LoadGen's performance mode, with as many samples as the ruleset holds in memory."""
        return self._prepare(precision, self._performance_samples)

    def for_accuracy(self, precision: Precision) -> PreparedWorkload:
        """The workload for LoadGen's accuracy mode: with the whole data set, if that has labels."""
        if self.data.metric is None or self.data.size is None:
            return self._prepare(precision, self._performance_samples)
        return self._prepare(precision, self._samples(self.data.size))

    def _samples(self, count: int) -> Samples:
        return sample_library(self._fp32_model, self.data, count, self._progress)

    def _prepare(self, precision: Precision, samples: Samples) -> PreparedWorkload:
        workload = self.point.workload
        # The `pytorch` provider converts an FP32 model as it loads it, so only ONNX models are converted here.
        if workload.torch_export is not None:
            model = self._fp32_model
            references = exported_references(model, samples, precision, self._find_pytorch)
            reference_runtime = "PyTorch"
        elif self.provider == "repository":
            model = self._fp32_model
            references = no_references(model)
            reference_runtime = "Triton"
        elif self.provider == "pytorch":
            model = built_in_pytorch_model(
                workload.model, workload.weights, self._fp32_model, self._progress, self._proxy
            )
            references = reference_outputs(self._fp32_model, samples)
            reference_runtime = "ONNX Runtime"
        else:
            model = self._onnx_model(precision)
            references = reference_outputs(model, samples)
            reference_runtime = "ONNX Runtime"
        return PreparedWorkload(
            info=self.info(precision),
            model_rules=self._rules,
            model=model,
            samples=samples,
            references=references,
            provider=self.provider,
            on_gpu=self._on_gpu,
            reference_runtime=reference_runtime,
            has_own_bound=workload.latency_bound_ms is not None,
            own_percentile=workload.latency_percentile,
            lengths=self._lengths,
            hub_name=workload.hub,
            data_file=self._own_data_file,
        )

    def _onnx_model(self, precision: Precision) -> Model:
        if precision == "fp16":
            return fp16_model(self._fp32_model, self._progress)
        if precision == "int8":
            calibration = self._samples(_INT8_CALIBRATION_SAMPLES)
            for_tensorrt = self.provider in TENSORRT_PROVIDERS
            return int8_model(self._fp32_model, calibration, for_tensorrt, self._progress)
        return self._fp32_model


class PreparerCache:
    """Lets scenarios with the same workload share a preparer, as a data set takes seconds and much memory to load."""

    def __init__(self, context: PreparationContext) -> None:
        self._context = context
        self._by_key: dict[str, WorkloadPreparer] = {}

    def of(
        self, point: InferencePoint, ruleset: Ruleset, provider: InferenceProvider, on_gpu: bool
    ) -> WorkloadPreparer:
        """The `WorkloadPreparer` for these arguments, which is created on first use."""
        key = fingerprint(point, ruleset, provider, on_gpu)
        if key not in self._by_key:
            self._by_key[key] = WorkloadPreparer(point, ruleset, provider, on_gpu, self._context)
        return self._by_key[key]


def describe_inputs(point: InferencePoint, datasets: Datasets, provider: InferenceProvider, on_gpu: bool) -> str:
    """One line on the precision, data and provider that the point would run with. It loads and fetches nothing."""
    path = data_path(point, datasets)
    if provider == "repository":
        return f"as configured in {point.workload.triton_model}; {path or 'synthetic inputs'}"
    if _precision_depends_on_file(point):
        return f"{path or 'synthetic inputs'}; provider {provider}"
    precisions = _candidate_precisions(point, provider, on_gpu, labelled=path is not None)
    if len(precisions) > 1:
        precision = f"the fastest precision that keeps {point.workload.accuracy:g}%"
    else:
        precision = precisions[0]
    if path is None and precisions[0] != "fp32":
        precision += ", accuracy unverified"
    return f"{precision}; {path or 'synthetic inputs'}; provider {provider}"


def _precision_depends_on_file(point: InferencePoint) -> bool:
    """Whether the point names no precision for an ONNX file of the user's, which may have one of its own."""
    workload = point.workload
    is_own_onnx = not workload.is_built_in and (workload.onnx is not None or workload.hub is not None)
    return is_own_onnx and "precision" not in point.values


def _likely_fixed_batch(metadata: ModelMetadata) -> int | None:
    """The size of a first dimension that all tensors share, as in a model that was exported for one batch size."""
    signature = metadata.signature
    if metadata.batches or not signature.outputs or all(len(tensor.shape) < 2 for tensor in signature.inputs):
        return None
    first_sizes = {tensor.shape[0] for tensor in (*signature.inputs, *signature.outputs)}
    if len(first_sizes) > 1 or max(first_sizes) <= 1:
        return None
    return max(first_sizes)


def _candidate_precisions(
    point: InferencePoint, provider: InferenceProvider, on_gpu: bool, labelled: bool
) -> tuple[Precision, ...]:
    """The precisions to choose from. There are several only if an accuracy target can decide between them."""
    if "precision" in point.values:
        return (point.values["precision"],)
    if point.workload.accuracy and labelled:
        return precisions_of(provider)
    return ("fp16",) if on_gpu else ("fp32",)


def _check_serving(point: InferencePoint, metadata: ModelMetadata) -> None:
    file = point.workload.model_file
    batch_size = point.values.get("batch_size", 1)
    if batch_size > 1 and not metadata.batches:
        raise InputError(f"{file} takes one sample at a time, so its `batch_size` can only be 1.")
    if metadata.largest_batch is not None and batch_size > metadata.largest_batch:
        made = "was exported" if metadata.repository is None else "is configured"
        raise InputError(f"{file} {made} for a `batch_size` of at most {metadata.largest_batch}.")
    calls_other_models = metadata.repository is not None and metadata.repository.instances is not None
    if calls_other_models and "instances" in point.values:
        raise InputError(f"{file} calls other models, and each has its own `instance_group`. Leave out `instances`.")


def _check_stored_precision(point: InferencePoint, provider: InferenceProvider, metadata: ModelMetadata) -> None:
    """A file that is not in FP32 is not converted, or its results would be labelled with the wrong precision."""
    stored = metadata.stored_precision
    if stored is None:
        return
    file = point.workload.model_file
    if point.values.get("precision", stored) != stored:
        raise InputError(f"{file} is in {stored} already. Leave out `precision`, or name the model's FP32 file.")
    if stored == "int8" and stored not in precisions_of(provider):
        raise InputError(
            f"{file} is in int8, which the provider {provider} would compute in floats. Name its FP32 file."
        )
    if stored in _NEVER_COMPUTED_IN:
        raise InputError(
            f"{file} is in {stored}, which every provider would compute in wider floats. Name its FP32 file."
        )
    if metadata.integer_operator is not None and provider in TENSORRT_PROVIDERS:
        raise InputError(
            f"{file} was quantized for CPUs, and TensorRT lacks its operator {metadata.integer_operator}. "
            "Name its FP32 file, and set `precision: int8`."
        )


def _sample_bytes(signature: Signature, longest: int) -> int:
    """The size of one sample's inputs, with sequences at their full length."""
    total = 0
    for tensor in signature.inputs:
        total += math.prod(tensor.sample_shape(longest)) * np.dtype(tensor.dtype).itemsize
    return total
