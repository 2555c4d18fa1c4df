"""What our tools, which run in a container on a lab machine or in a pod, read of its GPUs and set."""

from vgpubench.schema.base import Frozen
from vgpubench.schema.jobs import Device


class Instance(Frozen):
    """A MIG GPU instance."""

    profile_id: int
    start: int
    """The first of the GPU's memory slices that it takes."""
    size: int
    """How many memory slices it takes."""
    compute_profiles: tuple[int, ...] | None = None
    """Its compute instances. None asks for one that fills it."""


class MigState(Frozen):
    """How one GPU is split."""

    uuid: str
    enabled: bool
    instances: tuple[Instance, ...] = ()


class MigProfile(Frozen):
    """A kind of GPU instance that one GPU offers."""

    id: int
    """NVML's. Two GPUs of one board may number a profile differently."""
    name: str
    """Such as `1g.10gb` or `1g.10gb+me`."""
    compute: int
    """How many compute slices it takes."""
    starts: tuple[int, ...]
    """The memory slices at which an instance can begin."""
    size: int
    """How many memory slices it takes."""


class GpuState(Frozen):
    """One whole GPU, or in a guest one vGPU."""

    device: Device
    address: str
    """On the PCI bus, such as `0000:3b:00.0`."""
    compute_capability: tuple[int, int]
    has_mig: bool
    mig: MigState
    profiles: tuple[MigProfile, ...] = ()
    """Read only from a physical GPU with MIG on, since some drivers list none while it is off."""
    slices: dict[int, Device] = {}
    """The MIG devices, by their instance's start, or by their index where a guest may not read that."""
    processes: int | None
    """How many compute on it or on its slices. None if NVML does not list them."""


class Gpus(Frozen):
    """All GPUs of a machine, as the tool prints them."""

    gpus: tuple[GpuState, ...]


class GivenDevice(Frozen):
    """A GPU or slice as an unprivileged container sees it. What could not be read is None."""

    device: Device
    board_uuid: str | None
    """That of the whole GPU."""
    address: str | None
    """The whole GPU's, on the PCI bus."""
    lacks_slice: bool = False
    """Whether it is a GPU in MIG mode, of which the container has no slice. Nothing can compute on that."""
    is_exclusive: bool | None = None
    """Whether its compute mode is EXCLUSIVE_PROCESS."""
    allocated_mib: int | None = None


class GivenGpus(Frozen):
    """All that a container was given of its machine's GPUs."""

    devices: tuple[GivenDevice, ...]
    has_mps_pipe: bool = False
    """Whether its environment leads CUDA to an MPS daemon."""
    mps_thread_percent: float | None = None
    """What that daemon gives each client, if it could be asked."""
