"""The keys of a training workload, and the combinations that cannot work."""

from collections.abc import Sequence
from typing import Annotated, Any, Self, get_args

from pydantic import Field, field_validator, model_validator

from vgpubench.kinds.training import fields
from vgpubench.kinds.training.points import NCCL_KEYS, check_point
from vgpubench.kinds.training.recipes import MLPERF_TARGETS, RECIPE_KEYS
from vgpubench.kinds.training.runner.job import TRAINING, Architecture, classifies_images, measure_of
from vgpubench.schema.records import TIME_TO_QUALITY
from vgpubench.spec.fields import Interface, one_of, with_unit
from vgpubench.spec.lab import Lab
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import BatchSize, OnOrOff, PrecisionName, Sweep, Workload

_IMAGE_SIZES = {"resnet50": 224, "resnet8": 32}
_SENTENCE_TOKENS = 64
_MOST_TOKENS_OF_REAL_SENTENCES = 128
_VOCABULARY = 32_768
_MLPERF_RUNS = 5

_ARCHITECTURES: tuple[str, ...] = get_args(Architecture)
_DALI_KEYS = ("dali_threads", "dali_prefetch", "dali_cpu_percent")
_IMAGE_FILE_KEYS = ("augment", "page_cache", "pipeline", *_DALI_KEYS)
_TEXT_KEYS = ("batch_tokens", "languages")
_QUALITY_KEYS = ("target", "checkpoint_minutes", *RECIPE_KEYS, *_TEXT_KEYS)
_KEYS_OF_OTHER_TOOLS = {
    "lr": "the key is `learning_rate`.",
    "epochs": "the key is `max_epochs`.",
    "momentum": "it cannot be set. SGD and LARS have a momentum of 0.9.",
    "seed": "it cannot be set. Each run gets a new seed, which its record holds.",
}


class TrainingWorkload(Workload):
    """A model that PyTorch trains."""

    KIND = "training"
    MODES = (TRAINING, TIME_TO_QUALITY)
    MODELS = ("resnet50", "transformer-base", "transformer-big")
    """The small ones are left out, so that users' own files for inference can have their names."""
    MODEL_ALIASES = {"resnet": "resnet50", "transformer": "transformer-base"}
    SWEEP_KEYS = (
        *("precision", "dataset", "batch_size", "batch_tokens", *RECIPE_KEYS, *_IMAGE_FILE_KEYS, "jobs", "scaling"),
        *("interface", "rdma", *NCCL_KEYS, "workers", "threads", "ranks", "nodes"),
    )
    DISTRIBUTED = True

    precision: Sweep[PrecisionName] | None = None
    batch_size: Sweep[BatchSize] | None = None
    dataset: Sweep[fields.DataName] | None = None
    jobs: Sweep[Annotated[str, one_of(("one", "independent"))]] | None = None
    """Whether the tenants train as one job, or each on its own."""
    nodes: Sweep[Annotated[int, Field(ge=1, le=64)]] | None = None
    """How many of the tenants train. Default: all."""
    ranks: Sweep[Annotated[int, Field(ge=1, le=256)]] | None = None
    """On each node. Default: one for each GPU."""
    scaling: Sweep[Annotated[str, one_of(("weak", "strong"))]] | None = None
    """Under strong scaling `batch_size` is the job's, and under weak scaling each rank's."""
    threads: Sweep[Annotated[int, Field(ge=1, le=1024)]] | None = None
    workers: Sweep[Annotated[int, Field(ge=0, le=256)]] | None = None
    """Each rank's loader processes."""
    interface: Sweep[Interface] | None = None
    """A network interface, or one of the lab's `training.interfaces`."""
    rdma: Sweep[OnOrOff] | None = None
    """GPUDirect RDMA."""
    input_size: int | None = Field(None, ge=8, le=4096)
    """An image's side in pixels, or a sentence's tokens."""
    layers: int | None = Field(None, ge=1, le=96)
    vocabulary: int | None = Field(None, ge=16, le=1_000_000)
    target: Annotated[float, Field(gt=0, le=100), with_unit("%|bleu")] | None = None
    """The quality at which a run stops: top-1 in percent, or uncased BLEU."""
    max_epochs: Sweep[Annotated[int, Field(ge=1, le=10_000)]] | None = None
    """A run that needs more has not converged. The polynomial schedule ends with them."""
    optimizer: Sweep[fields.OptimizerKey] | None = None
    learning_rate: Sweep[Annotated[float, Field(gt=0, le=1e6)]] | None = None
    """At the end of the warm-up."""
    warmup: Sweep[fields.Warmup] | None = None
    """Such as `2 epochs` or `4000 steps`."""
    schedule: Sweep[fields.ScheduleKey] | None = None
    weight_decay: Sweep[Annotated[float, Field(ge=0, le=1)]] | None = None
    label_smoothing: Sweep[Annotated[float, Field(ge=0, lt=1)]] | None = None
    checkpoint_minutes: Annotated[float, Field(ge=0), with_unit("m|min|minutes")] | None = None
    """The least time between two checkpoints. Each is made at the end of an epoch."""
    batch_tokens: Sweep[Annotated[int, Field(ge=8, le=10_000_000)]] | None = None
    """Takes the place of `batch_size` for real text."""
    languages: fields.Languages | None = None
    """From which into which to translate, such as `en-de`."""
    augment: Sweep[OnOrOff] | None = None
    """Random crops and flips of the training images."""
    page_cache: Sweep[Annotated[str, one_of(("warm", "cold"))]] | None = None
    """If it is `cold`, every image is read from storage."""
    pipeline: Sweep[Annotated[str, one_of(("pytorch", "dali"))]] | None = None
    """What decodes the training images."""
    dali_threads: Sweep[Annotated[int, Field(ge=1, le=256)]] | None = None
    dali_prefetch: Sweep[Annotated[int, Field(ge=1, le=64)]] | None = None
    """How many batches DALI prepares ahead."""
    dali_cpu_percent: Sweep[fields.Percent] | None = None
    """The part of the JPEGs whose decoding begins on the CPU. The GPU's hardware decoder takes the others."""
    nccl_channels: Sweep[Annotated[int, Field(ge=1, le=64)]] | None = None
    nccl_algorithm: Sweep[fields.NcclAlgorithmKey] | None = None
    nccl_protocol: Sweep[fields.NcclProtocolKey] | None = None

    @property
    def variant(self) -> str:
        sizes = {"input_size": self.input_size, "layers": self.layers, "vocabulary": self.vocabulary}
        parts = [f"{key} {size}" for key, size in sizes.items() if size]
        if self.is_to_quality:
            measure, unit = measure_of(self.model)
            parts.insert(0, f"{measure} {self.target_quality:g}{unit}")
        if self.languages:
            parts.append(self.languages)
        return ", ".join(parts)

    @property
    def usual_repeats(self) -> int | None:
        return _MLPERF_RUNS if self.is_to_quality else None

    @property
    def is_to_quality(self) -> bool:
        return TIME_TO_QUALITY in self.modes

    @property
    def classifies_images(self) -> bool:
        return classifies_images(self.model)

    @property
    def counts_tokens(self) -> bool:
        """Whether it trains on real text, whose batches are counted in tokens."""
        return self.is_to_quality and not self.classifies_images

    @property
    def target_quality(self) -> float:
        return self.target or MLPERF_TARGETS[self.model]

    @property
    def language_pair(self) -> tuple[str, str]:
        source, target = (self.languages or "en-de").split("-")
        return source, target

    @property
    def vocabulary_size(self) -> int:
        return self.vocabulary or _VOCABULARY

    @property
    def uses_rdma(self) -> bool:
        return self.rdma is not None

    @property
    def sample_size(self) -> int:
        """`input_size`, or the model's usual one."""
        tokens = _MOST_TOKENS_OF_REAL_SENTENCES if self.is_to_quality else _SENTENCE_TOKENS
        return self.input_size or _IMAGE_SIZES.get(self.model, tokens)

    @classmethod
    def check_scenario(cls, scenario: Scenario) -> None:
        if scenario.mixed:
            raise Located(("tenants", 0, "model"), "in training, every tenant runs each workload in turn.")
        for point in scenario.points_as(cls):
            try:
                check_point(point, scenario)
            except Located as problem:
                position = scenario.workloads.index(point.workload)
                raise Located(("workloads", position, *problem.location), str(problem)) from problem

    @classmethod
    def forecast(cls, scenario: Scenario, lab: Lab) -> list[str]:
        datasets = {point.values.get("dataset", fields.SYNTHETIC) for point in scenario.points_as(cls)}
        if datasets == {fields.SYNTHETIC}:
            return []
        for name in fields.LAB_DATA:
            if name in datasets and getattr(lab.datasets, name) is None:  # as in a shipped scenario, which is valid
                return [f"it cannot run until the lab's `datasets.{name}` is set."]
        # Its libraries are slow to import, and this module is loaded for every scenario of every kind.
        from vgpubench.kinds.training.data.checking import check_data

        return check_data(scenario, lab)

    @model_validator(mode="before")
    @classmethod
    def _has_no_key_of_other_tools(cls, keys: Any) -> Any:
        for key, mend in _KEYS_OF_OTHER_TOOLS.items():
            if isinstance(keys, dict) and key in keys:
                raise Located((key,), mend)
        return keys

    @field_validator("model")
    @classmethod
    def _in_own_spelling(cls, model: str) -> str:
        return fields.own_spelling(model, _ARCHITECTURES)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.model not in _ARCHITECTURES:
            raise Located(("model",), f"{self.model} cannot be trained. Use one of: {', '.join(_ARCHITECTURES)}.")
        if len(self.modes) > 1:
            raise Located(("modes",), f"give {TRAINING} and {TIME_TO_QUALITY} a workload each.")
        if "int8" in (self.precision or ()):
            raise Located(("precision",), "training is in fp32, fp16 or bf16.")
        if self.is_to_quality:
            self._check_quality_keys()
        else:
            self._refuse(_QUALITY_KEYS, f"this is only for `modes: {TIME_TO_QUALITY}`.")
        if self.classifies_images:
            self._check_image_keys()
        else:
            self._check_text_keys()
        return self

    def _check_quality_keys(self) -> None:
        if not self.dataset or fields.SYNTHETIC in self.dataset:
            example = fields.MNIST if self.classifies_images else fields.GETTEXT
            raise Located(
                ("dataset",), f"a target needs real data. Name a folder with a validation split, or {example}."
            )
        if self.target is None and self.model not in MLPERF_TARGETS:
            raise Located(("target",), f"MLPerf sets no target for {self.model}. Give one.")
        if self.target_quality < 1:
            measure, unit = measure_of(self.model)
            raise Located(("target",), f"{measure} goes from 0 to 100. Write {100 * self.target_quality:g}{unit}.")

    def _check_image_keys(self) -> None:
        self._refuse(("layers", "vocabulary", *_TEXT_KEYS), "this is only for the Transformers.")
        self._refuse_data(fields.TEXT_DATA, "text")
        if set(self.dataset or ()) <= {fields.SYNTHETIC}:
            self._refuse(_IMAGE_FILE_KEYS, "synthetic input is neither read nor decoded. Give a `dataset`.")
        if self.pipeline != ("dali",):
            self._refuse(_DALI_KEYS, "this needs a workload with `pipeline: dali` alone.")

    def _check_text_keys(self) -> None:
        self._refuse(("workers", *_IMAGE_FILE_KEYS), "this is only for images.")
        if self.is_to_quality:
            self._refuse(("batch_size",), "batches of real text are counted in tokens. Use `batch_tokens`.")
            self._refuse_data(fields.IMAGE_DATA, "images")
        elif set(self.dataset or ()) - {fields.SYNTHETIC}:
            problem = f"the Transformers train on synthetic sentences, except with `modes: {TIME_TO_QUALITY}`."
            raise Located(("dataset",), problem)

    def _refuse(self, keys: Sequence[str], problem: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise Located((key,), problem)

    def _refuse_data(self, names: Sequence[str], content: str) -> None:
        for name in self.dataset or ():
            if name in names:
                raise Located(("dataset",), f"{name} is {content}, which {self.model} cannot be trained on.")


WORKLOAD = TrainingWorkload
TrainingPoint = Point[TrainingWorkload]
