"""The keys of a hashing workload."""

from pydantic import Field

from vgpubench.spec.workload import Sweep, Workload


class HashingWorkload(Workload):
    KIND = "hashing"
    MODES = ("hashing",)
    MODELS = ("sha256", "md5")
    SWEEP_KEYS = ("block_kb",)

    block_kb: Sweep[int] = (64,)
    seconds: float = Field(0.3, gt=0)


WORKLOAD = HashingWorkload
