"""All that a tenant needs to run one workload."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vgpubench.errors import InputError
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.jobs import PRECISIONS, Precision
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Datasets
from vgpubench.spec.points import Point
from vgpubench.spec.rulesets import ModelRules, Ruleset
from vgpubench.spec.workload import SERVING_KEYS
from vgpubench.workloads.bert import MAX_TOKENS
from vgpubench.workloads.models import Facts, Model
from vgpubench.workloads.precision import fp16_model, int8_model
from vgpubench.workloads.samples import Samples, reference_outputs, sample_library
from vgpubench.workloads.sources import data_path, model_and_data
from vgpubench.workloads.synthetic import Synthetic
from vgpubench.workloads.trivial import null_model, smoke_test_model

_CALIBRATION_SAMPLES = 128
_LIBRARY_BYTES = 1 << 30


@dataclass(frozen=True)
class Prepared:
    info: WorkloadInfo
    rules: ModelRules
    model: Model
    samples: Samples
    references: Path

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

    def doing_nothing(self) -> "Prepared":
        """The same samples and replies, with no work between them."""
        model = null_model(self.facts)
        return replace(self, model=model, references=reference_outputs(model, self.samples))


class Source:
    """One point of a workload, which can be prepared in any precision."""

    def __init__(self, point: Point, ruleset: Ruleset, datasets: Datasets, on_cpu: bool, progress: Progress) -> None:
        workload = point.workload
        self.point = point
        self._progress = progress
        self._fp32, self.data = model_and_data(point, datasets, progress)
        if point.values.get("batch_size", 1) > 1 and not self._fp32.facts.batches:
            raise InputError(f"{workload.onnx} takes one sample at a time, so its `batch_size` can only be 1.")
        rules = ruleset.models.get(workload.model, ruleset.own_model)
        sample_bytes = sum(
            math.prod(size if size > 0 else MAX_TOKENS for size in tensor.shape) * np.dtype(tensor.dtype).itemsize
            for tensor in self._fp32.facts.signature.inputs
        )
        self._library = self._samples(min(rules.library, max(_LIBRARY_BYTES // sample_bytes, 1)))
        self._rules = rules.model_copy(
            update={"bound_ms": workload.latency_bound_ms or rules.bound_ms, "library": self._library.count}
        )
        self.precisions = _precisions(point, on_cpu, labelled=self.data.metric is not None)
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
        model = self._fp32
        if precision == "fp16":
            model = fp16_model(model, self._progress)
        elif precision == "int8":
            model = int8_model(model, self._samples(_CALIBRATION_SAMPLES), self._progress)
        return Prepared(self.info(precision), self._rules, model, samples, reference_outputs(model, samples))


class Sources:
    """A study's scenarios share their workloads, whose data sets take seconds and much memory to load."""

    def __init__(self, datasets: Datasets, progress: Progress) -> None:
        self._datasets = datasets
        self._progress = progress
        self._known: dict[str, Source] = {}

    def of(self, point: Point, ruleset: Ruleset, on_cpu: bool) -> Source:
        if (key := fingerprint(point, ruleset, on_cpu)) not in self._known:
            self._known[key] = Source(point, ruleset, self._datasets, on_cpu, self._progress)
        return self._known[key]


def _precisions(point: Point, on_cpu: bool, labelled: bool) -> tuple[Precision, ...]:
    """Those to choose from."""
    if "precision" in point.values:
        return (point.values["precision"],)
    if point.workload.accuracy and labelled:
        return PRECISIONS
    return ("fp32",) if on_cpu else ("fp16",)


def describe_inputs(point: Point, datasets: Datasets, on_cpu: bool) -> str:
    """The precision and data that a `Source` would use, without fetching anything."""
    path = data_path(point, datasets)
    first, *others = _precisions(point, on_cpu, labelled=path is not None)
    precision = f"the fastest precision that keeps {point.workload.accuracy:g}%" if others else first
    if path is None:
        return f"{precision}{', accuracy unverified' * (first != 'fp32')}; synthetic inputs"
    return f"{precision}; {path}"


def smoke_test(progress: Progress) -> Prepared:
    """Shows that a tenant can serve at all."""
    model = smoke_test_model()
    samples = sample_library(model, Synthetic(model.facts), 8, progress)
    info = WorkloadInfo(model="smoke-test", precision="fp32")
    rules = ModelRules(bound_ms=None, library=8, offline_samples=8)
    return Prepared(info, rules, model, samples, reference_outputs(model, samples))
