"""How a node's tenants get their pods. On CPUs they are just started, and on GPUs they must also be placed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.host import Host
from vgpubench.schema.base import Check
from vgpubench.schema.control import SharedGpuSetup
from vgpubench.schema.jobs import Device


class Unschedulable(VgpubenchError):
    """The scheduler finds no room for a pod. The message has its reason, and the mend."""

    def __init__(self, message: str, lacking: Sequence[str]) -> None:
        super().__init__(message)
        self.lacking = lacking
        """The resources of which the node has too little, such as `cpu` or `nvidia.com/gpu`."""


@dataclass(frozen=True)
class GpuRequest:
    """What a pod asks of NVIDIA's device plugin."""

    resources: Mapping[str, int] = field(default_factory=dict)
    """Empty for a pod that must see no GPU."""
    environment: Mapping[str, str] = field(default_factory=dict)
    brings_shared_memory: bool = False
    """Whether the plugin mounts `/dev/shm`, as it does under MPS."""


class RunningPod(Host, Protocol):
    """A pod of this run that has started. `run` is repeated while the API server is away."""

    def run_module(self, module: str, *arguments: str) -> str:
        """Run a module of `vgpubench.agent`, and return its standard output. Raises `VgpubenchError` if it fails."""

    def ending(self) -> str | None:
        """How it has ended, such as `was evicted: ...`. None while it runs."""

    def delete(self) -> None:
        """Delete it, and wait until its resources are free. Can be repeated."""


class PodStarter(Protocol):
    """Starts pods on one node for one scenario. Those that are left are deleted when the scenario's tenants are.

    Each method returns once the pod runs. It raises `Unschedulable` or another `VgpubenchError`, and then leaves no
    pod. Several threads may call them at once.
    """

    def start_tenant(self, position: int, request: GpuRequest) -> RunningPod:
        """The pod of the tenant at this position in `Scenario.per_host`, with its cores and memory."""

    def start_holder(self, request: GpuRequest) -> RunningPod:
        """A pod that holds devices, and next to no CPU or memory. `run_module` has pydantic, psutil and NVML there."""

    def close(self) -> None:
        """Delete all its pods. One that is still starting is deleted when it has started. Can be repeated."""


@dataclass(frozen=True)
class TenantPod:
    """One tenant's pod, and the devices that it was found to have."""

    pod: RunningPod
    devices: tuple[Device, ...] = ()
    """Its GPUs, or its slice."""
    gpu_address: str | None = None
    """Of the physical GPU."""
    share: float | None = None
    """Its part of the scenario's GPUs, if that is known better than `Scenario.share` knows it."""
    shared_gpu: SharedGpuSetup | None = None
    profile: Profile | None = None
    """What to record in place of the scenario's: a slice with its size, or the part that the plugin's MPS gives."""


class Placement(Protocol):
    """The pods of a scenario's tenants on one node."""

    @property
    def tenants(self) -> Sequence[TenantPod]:
        """In the order of `Scenario.per_host`."""

    def replace(self, positions: Sequence[int]) -> None:
        """Give new pods to these tenants, whose pods have ended and are deleted. The others keep theirs."""

    def checks(self) -> Sequence[Check]:
        """Whether the tenants are placed as planned. It is asked before and after each measurement."""
