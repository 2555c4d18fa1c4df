"""A tenant's part of a device that several tenants use at once."""

from typing import Literal

from vgpubench.schema.base import Frozen

SharingMode = Literal["time-slice", "mps"]


class Sharing(Frozen):
    """How a tenant shares one GPU, one MIG slice or one set of cores with its neighbours."""

    mode: SharingMode
    compute_share: float
    """Its part of the device when all its neighbours are busy, as a part of 1."""
    memory_percent: float
    """Its part of the device's memory. MPS enforces it. Under `time-slice` it is only what the tenant plans with."""
    thread_percent: int | None = None
    """Under MPS, the most that it may use of the device's threads."""


def memory_part(sharing: Sharing | None) -> float:
    """A tenant's part of the memory of the device that it sees, as a part of 1."""
    return 1 if sharing is None else sharing.memory_percent / 100
