"""The keys of a training workload, and the combinations that cannot work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self, get_args

from pydantic import Field, model_validator

from vgpubench.gpus.profiles import Profile
from vgpubench.kinds.training.runner.job import TRAINING, Architecture
from vgpubench.progress import Progress
from vgpubench.spec.fields import Interface, one_of
from vgpubench.spec.lab import Lab
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import BatchSize, DatasetName, OnOrOff, PrecisionName, Sweep, Workload

_BATCH_SIZE = 64
_IMAGE_SIZE = 224
_SENTENCE_TOKENS = 64


class TrainingWorkload(Workload):
    """A model that PyTorch trains."""

    KIND = "training"
    MODES = (TRAINING,)
    MODELS = get_args(Architecture)
    MODEL_ALIASES = {"resnet": "resnet50", "transformer": "transformer-base"}
    SWEEP_KEYS = (
        *("precision", "dataset", "batch_size", "jobs", "scaling"),
        *("interface", "rdma", "workers", "threads", "ranks", "nodes"),
    )
    DISTRIBUTED = True

    precision: Sweep[PrecisionName] | None = None
    batch_size: Sweep[BatchSize] | None = None
    dataset: Sweep[DatasetName] | None = None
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

    @property
    def variant(self) -> str:
        sizes = {"input_size": self.input_size, "layers": self.layers, "vocabulary": self.vocabulary}
        return ", ".join(f"{key} {size}" for key, size in sizes.items() if size)

    @property
    def uses_rdma(self) -> bool:
        return self.rdma is not None

    @property
    def sample_size(self) -> int:
        """`input_size`, or the model's usual one."""
        usual = _IMAGE_SIZE if self.model == "resnet50" else _SENTENCE_TOKENS
        return self.input_size or usual

    @classmethod
    def check_scenario(cls, scenario: Scenario) -> None:
        if scenario.mixed:
            raise Located(("tenants", 0, "model"), "in training, every tenant runs each workload in turn.")
        for point in scenario.points_as(cls):
            try:
                _check_shape(point, scenario.profiles)
                _check_rdma(point, scenario)
            except Located as problem:
                position = scenario.workloads.index(point.workload)
                raise Located(("workloads", position, *problem.location), str(problem)) from problem

    @classmethod
    def forecast(cls, scenario: Scenario, lab: Lab) -> list[str]:
        datasets = {point.values.get("dataset", "synthetic") for point in scenario.points_as(cls)}
        if datasets == {"synthetic"}:
            return []
        if "imagenet" in datasets and lab.datasets.imagenet is None:  # as in a shipped scenario, which is valid
            return ["it cannot run until the lab's `datasets.imagenet` is set."]
        # Its libraries are slow to import, and this module is loaded for every scenario of every kind.
        from vgpubench.kinds.training.kind import TrainingKind

        return TrainingKind(lab, Progress()).check(scenario)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.model not in self.MODELS:
            raise Located(("model",), f"{self.model} cannot be trained. Use one of: {', '.join(self.MODELS)}.")
        if "int8" in (self.precision or ()):
            raise Located(("precision",), "training is in fp32, fp16 or bf16.")
        if self.model == "resnet50":
            if self.layers or self.vocabulary:
                key = "layers" if self.layers else "vocabulary"
                raise Located((key,), "this is only for the Transformers.")
        elif self.workers or set(self.dataset or ()) - {"synthetic"}:
            key = "workers" if self.workers else "dataset"
            raise Located((key,), "the Transformers train on synthetic sentences.")
        return self


WORKLOAD = TrainingWorkload
TrainingPoint = Point[TrainingWorkload]


@dataclass(frozen=True)
class JobShape:
    """How one point of a workload spreads over the scenario's tenants."""

    tenants: int
    """How many of them take part."""
    nodes: int
    """The nodes of each job."""
    ranks: int
    """The ranks on each node."""
    batch_size: int
    """As the scenario gives it."""
    strong_scaling: bool

    @property
    def rank_batch_size(self) -> int:
        if self.strong_scaling:
            return self.batch_size // (self.nodes * self.ranks)
        return self.batch_size


def shape_of(point: TrainingPoint, profiles: Sequence[Profile]) -> JobShape:
    given = point.values
    tenants = given.get("nodes", len(profiles))
    return JobShape(
        tenants=tenants,
        nodes=1 if given.get("jobs") == "independent" else tenants,
        ranks=given.get("ranks", profiles[0].gpus),
        batch_size=given.get("batch_size", _BATCH_SIZE),
        strong_scaling=given.get("scaling") == "strong",
    )


def _check_shape(point: TrainingPoint, profiles: Sequence[Profile]) -> None:
    shape = shape_of(point, profiles)
    profile = profiles[0]
    all_ranks = shape.nodes * shape.ranks
    if shape.tenants > len(profiles):
        raise Located(("nodes",), f"each node is a tenant, and the scenario has {len(profiles)}.")
    if profile.type == "mig" and shape.nodes > 1:
        mend = "Set `jobs: independent`, or use whole GPUs."
        raise Located(("jobs",), f"NCCL cannot join the MIG slices of one GPU in one job. {mend}")
    if profile.type != "cpu" and shape.ranks > profile.gpus:
        mend = "Raise the tenants' `gpus`."
        raise Located(("ranks",), f"NCCL needs a GPU for each rank, and a tenant has {profile.gpus}. {mend}")
    if shape.strong_scaling and shape.batch_size % all_ranks:
        problem = f"under strong scaling, {all_ranks} ranks must share {shape.batch_size} equally."
        raise Located(("batch_size",), problem)
    if point.workload.model == "resnet50" and shape.rank_batch_size == 1 and point.workload.sample_size <= 32:
        raise Located(("batch_size",), "batch normalisation needs more than one image of that size on each rank.")


def _check_rdma(point: TrainingPoint, scenario: Scenario) -> None:
    if "rdma" not in point.values:
        return
    if scenario.on_cpu:
        raise Located(("rdma",), "GPUDirect RDMA needs GPUs. CPUs train over Gloo.")
    if len(scenario.profiles) == 1 or point.values.get("jobs") == "independent":
        raise Located(("rdma",), "RDMA joins the nodes of one job, and here each job has one node.")
    if not scenario.can_use_rdma:
        raise Located(("rdma",), "RDMA needs bare metal, or VMs with `vm: {nic: passthrough}` or `sr-iov`.")
