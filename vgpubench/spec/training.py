"""The shape of a training job, and the combinations that cannot work."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.gpus.profiles import Profile
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import Point

_BATCH_SIZE = 64


@dataclass(frozen=True)
class Shape:
    tenants: int
    """That take part."""
    nodes: int
    """Of each job."""
    ranks: int
    """On each node."""
    batch_size: int
    """As the scenario gives it."""
    strong: bool

    @property
    def rank_batch_size(self) -> int:
        return self.batch_size // (self.nodes * self.ranks) if self.strong else self.batch_size


def shape_of(point: Point, profiles: Sequence[Profile]) -> Shape:
    given = point.values
    tenants = given.get("nodes", len(profiles))
    return Shape(
        tenants=tenants,
        nodes=1 if given.get("jobs") == "independent" else tenants,
        ranks=given.get("ranks", profiles[0].gpus),
        batch_size=given.get("batch_size", _BATCH_SIZE),
        strong=given.get("scaling") == "strong",
    )


def check_training(point: Point, position: int, profiles: Sequence[Profile], has_rdma: bool) -> None:
    shape, first = shape_of(point, profiles), profiles[0]

    def refuse(key: str, problem: str) -> None:
        raise Located(("workloads", position, key), problem)

    if shape.tenants > len(profiles):
        refuse("nodes", f"each node is a tenant, and the scenario has {len(profiles)}.")
    if first.kind == "mig" and shape.nodes > 1:
        refuse(
            "jobs", "NCCL cannot join the MIG slices of one GPU in one job. Set `jobs: independent`, or use whole GPUs."
        )
    if first.kind != "cpu" and shape.ranks > first.gpus:
        refuse("ranks", f"NCCL needs a GPU for each rank, and a tenant has {first.gpus}. Raise the tenants' `gpus`.")
    if shape.strong and shape.batch_size % (shape.nodes * shape.ranks):
        refuse(
            "batch_size",
            f"under strong scaling, {shape.nodes * shape.ranks} ranks must share {shape.batch_size} equally.",
        )
    if point.workload.model == "resnet50" and shape.rank_batch_size == 1 and (point.workload.input_size or 224) <= 32:
        refuse("batch_size", "batch normalisation needs more than one image of that size on each rank.")
    if "rdma" in point.values:
        if first.kind == "cpu":
            refuse("rdma", "GPUDirect RDMA needs GPUs. CPUs train over Gloo.")
        if len(profiles) == 1 or point.values.get("jobs") == "independent":
            refuse("rdma", "RDMA joins the nodes of one job, and here each job has one node.")
        if not has_rdma:
            refuse("rdma", "RDMA needs bare metal, or VMs with `vm: {nic: passthrough}` or `sr-iov`.")
