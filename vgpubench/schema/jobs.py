"""What an agent is asked to run, and what it says of the run."""

from typing import Any, Literal

from vgpubench.schema.base import Cause, Check, Frozen


class Job(Frozen):
    """One tenant's part of a measurement."""

    runner: str
    """The module whose class `Runner` runs it."""
    details: Any = None
    """What that runner needs to know. Nothing else reads it."""
    starts_alone: bool = False
    """Whether the tenants must start their engines one after another, because a start times the GPU."""


class Load(Frozen):
    """When a tenant was kept busy, in seconds on its own wall clock."""

    loaded_from: float
    loaded_until: float
    timed_s: float
    """The length of the timed run, which lies between the two."""
    longest_idle_s: float = 0
    poisson_qps: float | None = None
    """The mean rate of its queries if they arrive at random, which leaves gaps between them."""


class Device(Frozen):
    """What did the work. A field that could not be read is None, and `missing` says why."""

    kind: Literal["cpu", "gpu"]
    name: str
    uuid: str | None = None
    driver: str | None = None
    memory_mib: int | None = None
    power_limit_w: float | None = None
    ecc: bool | None = None
    pci_id: int | None = None
    """Tells the physical card, also from inside a vGPU guest."""
    virtual: bool | None = None
    mig_slices: int | None = None
    missing: dict[str, str] = {}


TELEMETRY_FILE = "telemetry.csv"


class Telemetry(Frozen):
    """Readings during the timed run, by the columns of `TELEMETRY_FILE`. Power is the whole board's."""

    mean: dict[str, float] = {}
    peak: dict[str, float] = {}
    missing: dict[str, str] = {}


USUAL_DISTURBANCE_LIMIT = 0.1
"""The share of a tenant's cores that other work may take, unless the lab sets another."""


class Disturbance(Frozen):
    """What others took of a tenant's cores during its timed run, as shares of the cores' time.

    The shares are None if they could not be read, and `missing` then says why.
    """

    others_share: float | None = None
    """The CPU time of processes that are not ours."""
    steal_share: float | None = None
    """The time for which a hypervisor kept the cores waiting."""
    resolution_share: float | None = None
    """How far their sum may be off, because the kernel counts in ticks."""
    missing: str | None = None

    @property
    def taken_share(self) -> float:
        """What other processes and the hypervisor took together."""
        return (self.others_share or 0) + (self.steal_share or 0)

    def exceeds(self, limit: float) -> bool:
        """Whether more than this share was taken, beyond what the reading may err."""
        return self.taken_share > limit + (self.resolution_share or 0)


class JobOutcome(Frozen):
    """What an agent says of a job that has ended."""

    error: str | None = None
    cause: Cause | None = None
    """Of the error."""
    checks: tuple[Check, ...] = ()
    load: Load | None = None
    details: Any = None
    """What the runner tells its own kind. Nothing else reads it."""
    device: Device | None = None
    telemetry: Telemetry | None = None
    disturbance: Disturbance | None = None
    versions: dict[str, str] = {}
