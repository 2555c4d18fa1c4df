"""The places that the lab's hosts offer a scenario: one for each GPU that its VMs can be pinned to. Pure."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.vgpu_names import parse_vgpu_type
from vgpubench.hosts.places import A_LITTLE, ALL_OF_IT, Place, across_hosts, part_of
from vgpubench.platforms.size import fitting_size
from vgpubench.platforms.vsphere.planning.cloning import DYNAMIC_DIRECTPATH_HARDWARE_VERSION
from vgpubench.platforms.vsphere.planning.gpu_choice import choose_gpus
from vgpubench.platforms.vsphere.planning.lookup import find_hosts
from vgpubench.platforms.vsphere.planning.preflight import reservable_gb
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, PhysicalGpu, VmState
from vgpubench.spec.lab import GpuPlace, Lab, Vsphere
from vgpubench.spec.scenario import Scenario

_POOL = "the pool"


@dataclass(frozen=True, eq=False, kw_only=True)
class HostPlace(Place):
    lab: Lab
    """The lab, narrowed to this host and GPU."""
    is_pinned: bool
    """Whether the host has other GPUs to which its VMs must not go."""


def whole_pool() -> Place:
    """The place of a scenario that is provisioned as by `provision`, which powers off all our other VMs."""
    return Place(holds={_POOL: ALL_OF_IT})


class PlaceFinder:
    """Finds places in one reading of the inventory.

    `ours` are the VMs that we may power off. `scheduler_of` gives the vGPU scheduler of a host's GPU, by its address.
    """

    def __init__(
        self,
        lab: Lab,
        inventory: Inventory,
        ours: Sequence[VmState],
        most_tenants: int,
        scheduler_of: Callable[[EsxiHost, str | None], Hashable],
    ) -> None:
        assert lab.vsphere is not None
        self._lab = lab
        self._config = lab.vsphere
        self._inventory = inventory
        self._ours = ours
        self._most_tenants = most_tenants
        self._scheduler_of = scheduler_of

    def named_places(self, scenario: Scenario) -> list[Place]:
        """None for a scenario that spans hosts or GPUs, or has a fast adapter: those cannot be pinned."""
        if scenario.hosts > 1 or (scenario.gpus or 1) > 1 or scenario.vm.nic:
            return []
        host_names, gpu_address = self._config.place_for(scenario.per_host[0].type)
        hosts = [host for host in find_hosts(host_names, self._inventory) if not host.unusable_because]
        if self._config.addresses:  # a clone keeps its address, and stays on its host
            hosts = hosts[: max(len(self._config.addresses) // self._most_tenants, 1)]
        return across_hosts([self._places_on(host, gpu_address, scenario, len(hosts)) for host in hosts])

    def _places_on(self, host: EsxiHost, gpu_address: str | None, scenario: Scenario, host_count: int) -> list[Place]:
        tenants = len(scenario.per_host)
        size = fitting_size(scenario, self._lab, host.cores, host.memory_mb // 1024, self._most_tenants)
        free_gb = reservable_gb(host, self._inventory.others_running_on(host, self._ours))
        vm_count = self._most_vms(host, host_count)
        cores = host.cores if scenario.on_cpu else tenants * size.vcpus
        holds = {
            _POOL: A_LITTLE,
            f"the cores of {host.name}": part_of(cores, host.cores),
            f"the memory of {host.name}": part_of(tenants * size.memory_gb, free_gb),
        }
        if vm_count is not None:
            holds[f"the VMs on {host.name}"] = part_of(tenants, vm_count)

        places: list[Place] = []
        for gpus in self._sets_of_gpus(host, gpu_address, scenario):
            address = gpus[0].address if len(gpus) == 1 else None
            lab = _narrowed(self._lab, host.name, address)
            if not self._can_hold(scenario, lab):
                continue
            is_time_sliced = scenario.per_host[0].type == "time-sliced"
            scheduler = self._scheduler_of(host, address) if is_time_sliced else None
            place = HostPlace(
                name=f"{host.name} {address}" if address else host.name,
                host=host.name,
                holds=holds | {f"the GPU {gpu.address} of {host.name}": ALL_OF_IT for gpu in gpus},
                likeness=(host.build, host.power_policy, host.cores, host.threads, size, _device_ids(gpus), scheduler),
                has_guests=True,
                lab=lab,
                is_pinned=address is not None and len(host.shared_gpus) > 1 and not gpus[0].is_passthrough,
            )
            places.append(place)
        return places

    def _sets_of_gpus(self, host: EsxiHost, gpu_address: str | None, scenario: Scenario) -> list[list[PhysicalGpu]]:
        """Each GPU alone. If only the host knows which are in the scenario's mode, it chooses among all of them."""
        if scenario.on_cpu:
            return [[]]
        is_passthrough = scenario.per_host[0].type == "passthrough"
        if gpu_address is None and not is_passthrough and _hides_mixed_modes(host):
            return [host.shared_gpus]
        return [[gpu] for gpu in host.gpus if gpu_address in (None, gpu.address)]

    def _can_hold(self, scenario: Scenario, lab: Lab) -> bool:
        assert lab.vsphere is not None
        try:
            choose_gpus(scenario, lab.vsphere, self._inventory, self._ours, DYNAMIC_DIRECTPATH_HARDWARE_VERSION)
        except VgpubenchError:
            return False
        return True

    def _most_vms(self, host: EsxiHost, host_count: int) -> int | None:
        """How many VMs the pool can have on the host. None if it can clone any number."""
        if self._config.vms:
            return len([vm for vm in self._inventory.vms if vm.name in self._config.vms and vm.host == host.ref])
        if self._config.addresses:
            return len(self._config.addresses) // host_count
        return None


def _narrowed(lab: Lab, host_name: str, gpu_address: str | None) -> Lab:
    """The lab as if it named this host and GPU for every mode. Its other hosts stay listed, as they are still ours."""
    assert lab.vsphere is not None
    here = GpuPlace.model_construct(host=host_name, gpu_address=gpu_address)
    changes = {"host": host_name, "hosts": lab.vsphere.all_hosts, "mig": here, "time_sliced": here, "passthrough": here}
    config: Vsphere = lab.vsphere.model_copy(update=changes)
    return lab.model_copy(update={"vsphere": config})


def _hides_mixed_modes(host: EsxiHost) -> bool:
    """Whether some of its GPUs have MIG on and some off. Before vSphere 8.0.3 it does not say which."""
    if all(gpu.vgpu_mode for gpu in host.shared_gpus):
        return False
    vgpu_types = [parse_vgpu_type(name) for name in host.vgpu_types]
    return len({vgpu_type.compute is None for vgpu_type in vgpu_types if vgpu_type}) > 1


def _device_ids(gpus: Sequence[PhysicalGpu]) -> frozenset[int]:
    return frozenset(gpu.device_id for gpu in gpus)
