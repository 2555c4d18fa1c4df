"""What follows from one point of a training workload, and the points that a scenario's tenants cannot run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vgpubench.gpus.profiles import Profile
from vgpubench.kinds.training.recipes import MLPERF_BATCH_SIZE, recipe_of
from vgpubench.kinds.training.runner.job import Recipe
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import points_of
from vgpubench.spec.scenario import Scenario

if TYPE_CHECKING:
    from vgpubench.kinds.training.keys import TrainingPoint, TrainingWorkload

NCCL_KEYS = ("nccl_channels", "nccl_algorithm", "nccl_protocol")

_BATCH_SIZE = 64
_BATCH_TOKENS = 4096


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
    """As the scenario gives it: in images, synthetic sentences, or the tokens of real text."""
    strong_scaling: bool

    @property
    def all_ranks(self) -> int:
        """The ranks of each job."""
        return self.nodes * self.ranks

    @property
    def rank_batch_size(self) -> int:
        if self.strong_scaling:
            return self.batch_size // self.all_ranks
        return self.batch_size


def shape_of(point: TrainingPoint, profiles: Sequence[Profile]) -> JobShape:
    given = point.values
    tenants = given.get("nodes", len(profiles))
    return JobShape(
        tenants=tenants,
        nodes=1 if given.get("jobs") == "independent" else tenants,
        ranks=given.get("ranks", profiles[0].gpus),
        batch_size=_batch_size(point),
        strong_scaling=given.get("scaling") == "strong",
    )


def recipe_of_point(point: TrainingPoint) -> Recipe | None:
    """None if its throughput is measured."""
    workload = point.workload
    return recipe_of(workload.model, workload.target_quality, point.values) if workload.is_to_quality else None


def check_point(point: TrainingPoint, scenario: Scenario) -> None:
    """Raise `Located`, with one of the workload's keys, if the point cannot work."""
    _check_shape(point, scenario.profiles)
    _check_rdma(point, scenario)
    _check_gpu_keys(point, scenario)
    _check_warmup(point)


def _batch_size(point: TrainingPoint) -> int:
    workload = point.workload
    if workload.counts_tokens:
        return int(point.values.get("batch_tokens", _BATCH_TOKENS))
    follows_mlperf = workload.is_to_quality and workload.model == "resnet50"
    return int(point.values.get("batch_size", MLPERF_BATCH_SIZE if follows_mlperf else _BATCH_SIZE))


def _check_shape(point: TrainingPoint, profiles: Sequence[Profile]) -> None:
    shape = shape_of(point, profiles)
    profile = profiles[0]
    if shape.tenants > len(profiles):
        raise Located(("nodes",), f"each node is a tenant, and the scenario has {len(profiles)}.")
    if profile.type == "mig" and shape.nodes > 1:
        mend = "Set `jobs: independent`, or use whole GPUs."
        raise Located(("jobs",), f"NCCL cannot join the MIG slices of one GPU in one job. {mend}")
    if profile.type != "cpu" and shape.ranks > profile.gpus:
        mend = "Raise the tenants' `gpus`."
        raise Located(("ranks",), f"NCCL needs a GPU for each rank, and a tenant has {profile.gpus}. {mend}")
    if shape.strong_scaling and shape.batch_size % shape.all_ranks:
        problem = f"under strong scaling, {shape.all_ranks} ranks must share {shape.batch_size} equally."
        raise Located(("batch_tokens" if point.workload.counts_tokens else "batch_size",), problem)
    if point.workload.counts_tokens and shape.rank_batch_size < point.workload.sample_size:
        problem = f"each rank's batch must hold the longest sentence, of {point.workload.sample_size} tokens."
        raise Located(("batch_tokens",), problem)
    if point.workload.model == "resnet50" and shape.rank_batch_size == 1 and point.workload.sample_size <= 32:
        raise Located(("batch_size",), "batch normalisation needs more than one image of that size on each rank.")


def _check_warmup(point: TrainingPoint) -> None:
    recipe = recipe_of_point(point)
    if recipe is not None and recipe.warmup_unit == "epochs" and recipe.warmup >= recipe.max_epochs:
        problem = f"a warm-up of {recipe.warmup:g} epochs leaves none of the {recipe.max_epochs} for the decay."
        mend = "Raise `max_epochs`, or set a shorter one. If you meant steps, say so, as in `500 steps`."
        if "warmup" not in point.values:
            mend = "That is the default. Raise `max_epochs`, or set a shorter `warmup`."
        raise Located(("warmup",), f"{problem} {mend}")


def _check_gpu_keys(point: TrainingPoint, scenario: Scenario) -> None:
    for key in NCCL_KEYS:
        if key in point.values and scenario.on_cpu:
            raise Located((key,), "NCCL needs GPUs. CPUs train over Gloo.")
        if key in point.values and not _ever_has_several_ranks(point.workload, scenario):
            raise Located((key,), "a job of one rank exchanges nothing, so this would have no effect.")
    if "dali_cpu_percent" in point.values and scenario.on_cpu:
        raise Located(("dali_cpu_percent",), "without a GPU, the CPU decodes all images.")


def _ever_has_several_ranks(workload: TrainingWorkload, scenario: Scenario) -> bool:
    return any(shape_of(point, scenario.profiles).all_ranks > 1 for point in points_of([workload]))


def _check_rdma(point: TrainingPoint, scenario: Scenario) -> None:
    if "rdma" not in point.values:
        return
    if scenario.on_cpu:
        raise Located(("rdma",), "GPUDirect RDMA needs GPUs. CPUs train over Gloo.")
    if len(scenario.profiles) == 1 or point.values.get("jobs") == "independent":
        raise Located(("rdma",), "RDMA joins the nodes of one job, and here each job has one node.")
    if not scenario.can_use_rdma:
        raise Located(("rdma",), "RDMA needs bare metal, or VMs with `vm: {nic: passthrough}` or `sr-iov`.")
