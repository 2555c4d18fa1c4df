"""vSphere's inventory as plain values, from which plans are made with no further call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

MoRef: TypeAlias = Any
"""A managed object reference: pyvmomi's handle for a VM, a host or a task. Each value's `ref` is its own."""

GB = 1 << 30
NVIDIA_VENDOR_ID = 0x10DE
NO_LIMIT = -1
"""The API's value for a CPU or memory limit that is not set."""
SHARED_DIRECT = "sharedDirect"
"""The graphics type that vGPUs need."""


@dataclass(frozen=True)
class Datastore:
    """A datastore that is accessible."""

    ref: MoRef
    name: str
    free_bytes: int


@dataclass(frozen=True)
class VirtualNetwork:
    """A standard network or a distributed port group."""

    ref: MoRef
    name: str
    key: str
    """How a NIC's backing refers to it: a standard network's name, or a distributed port group's key."""
    switch_uuid: str | None = None
    """A distributed port group's switch. It is read only for the networks that the lab file names."""


@dataclass(frozen=True)
class Folder:
    """A folder that can hold VMs."""

    ref: MoRef
    name: str
    parent: MoRef


@dataclass(frozen=True)
class ResourcePool:
    """A vSphere resource pool. The bare word "pool" always means our pool of VMs."""

    ref: MoRef
    name: str
    compute_resource: MoRef
    """The cluster or standalone host that owns it."""
    unreserved_bytes: int | None = None
    """The memory that a VM in it could still reserve."""
    limit_bytes: int | None = None
    """The most memory that it may use."""


@dataclass(frozen=True)
class GpuDevice:
    """A VM's PCI device for a GPU: one that it has, or one that it should have."""

    backing: Literal["vgpu", "dynamic", "fixed"]
    """A vGPU, Dynamic DirectPath I/O, or DirectPath I/O to one PCI address."""
    selector: str
    """What the backing asks the host for: the vGPU type, the PCI device id in hexadecimal, or the PCI address."""
    address: str | None = field(default=None, compare=False)
    """The PCI address of the physical GPU that a passthrough device is on, where known."""
    virtual_device: Any = field(default=None, compare=False)
    """The `VirtualDevice` that this was read from."""
    offer: Any = field(default=None, compare=False)
    """For a fixed device that is still to be added: the host's `PciPassthroughInfo`."""

    @property
    def is_vgpu(self) -> bool:
        return self.backing == "vgpu"

    def __str__(self) -> str:
        return self.selector if self.is_vgpu else f"passthrough GPU {self.selector}"


@dataclass(frozen=True)
class DeviceGroup:
    """GPUs that a host gives to a VM as one unit, with the links between them."""

    name: str
    gpus: tuple[GpuDevice, ...]
    """Each one's `virtual_device` is the host's template for it."""


@dataclass(frozen=True)
class FastNic:
    """A passthrough or SR-IOV network adapter: one that a VM has, or one that a host offers."""

    backing: Literal["passthrough", "sr-iov"]
    address: str
    """The PCI address of the physical adapter."""
    virtual_device: Any = field(default=None, compare=False)
    """For one that a VM has: its `VirtualDevice`."""
    offer: Any = field(default=None, compare=False)
    """For one that a host offers: its `PciPassthroughInfo` or `SriovInfo`."""
    network: VirtualNetwork | None = field(default=None, compare=False)
    """For an SR-IOV adapter that is still to be added: its port group."""

    def __str__(self) -> str:
        return f"{self.backing} NIC {self.address}"


@dataclass(frozen=True)
class VmState:
    """A VM or a template as it was read. One whose configuration cannot be read has only a name, a host and tasks."""

    ref: MoRef
    name: str
    host: MoRef = None
    folder: MoRef = None
    resource_pool: MoRef = None
    uuid: str | None = None
    """None while the VM is being created, or cannot be read."""
    is_template: bool = False
    is_ubuntu_cloud_image: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    """Its advanced settings (`extraConfig`), with keys in lower case, as vSphere ignores their case."""

    on: bool = False
    suspended: bool = False
    tools_running: bool = False
    address: str | None = None
    """The guest's IP address, as VMware Tools reports it."""
    recent_tasks: tuple[MoRef, ...] = ()

    vcpus: int = 0
    cores_per_socket: int = 1
    cpu_limit_mhz: int = NO_LIMIT
    cpu_affinity: tuple[int, ...] = ()
    """The host's threads that it is bound to, if any."""
    memory_mb: int = 0
    reserved_mb: int = 0
    reserves_all_memory: bool = False
    memory_limit_mb: int = NO_LIMIT
    firmware: str = ""
    secure_boot: bool = False
    hardware_version: int = 0

    gpus: tuple[GpuDevice, ...] = ()
    device_group: str | None = None
    passthrough_addresses: tuple[str, ...] = ()
    """The PCI addresses of all its fixed passthrough devices, GPUs or not."""

    first_nic: Any = None
    """The `VirtualEthernetCard` of its first network adapter."""
    network_key: str | None = None
    """The `VirtualNetwork.key` of the first adapter's network."""
    macs: tuple[str, ...] = ()
    """One for each network adapter but the fast one. An adapter that has no address yet has an empty one."""
    fast_nic: FastNic | None = None
    """Only one that we added."""

    disks: tuple[Any, ...] = ()
    """Its `VirtualDisk` devices."""
    disk_bytes: int = 0
    """The capacity of all its disks."""
    used_bytes: int = 0
    """The space that it takes on its datastores."""
    has_thick_disk: bool = False
    """Whether a disk takes its whole size on the datastore."""
    has_child_disk: bool = False
    """Whether a disk has a parent, as in a linked clone or after a snapshot. It cannot be extended then."""
    datastores: tuple[MoRef, ...] = ()
    snapshot: MoRef = None

    @property
    def is_readable(self) -> bool:
        """False while the VM is being created, and while its host or datastore is offline."""
        return self.uuid is not None

    @property
    def is_powered_off(self) -> bool:
        """Neither running nor suspended."""
        return not self.on and not self.suspended

    @property
    def has_limits(self) -> bool:
        """Whether its CPU or memory is limited."""
        return self.cpu_limit_mhz > 0 or self.memory_limit_mb > 0

    @property
    def has_vgpu(self) -> bool:
        return any(device.is_vgpu for device in self.gpus)

    def setting(self, key: str) -> str:
        """An advanced setting's value, or an empty string. The key's case does not matter."""
        return self.settings.get(key.lower(), "")

    def needs_larger_disk(self, disk_gb: int) -> bool:
        """Whether its one disk is below this size. A VM with several was laid out by someone, and is left as it is."""
        return len(self.disks) == 1 and self.disk_bytes < disk_gb * GB


@dataclass(frozen=True)
class PhysicalGpu:
    """An NVIDIA GPU in a host."""

    address: str
    """Its PCI address."""
    device_id: int
    """Its PCI device id, which tells the board."""
    name: str
    graphics_type: str | None
    is_passthrough: bool
    vms: tuple[MoRef, ...]
    """The VMs that the host lists on it."""
    vgpu_mode: str | None
    """From vSphere 8.0.3 on: `sameSize`, `mixedSize`, `multiInstanceGpu` or `none`."""
    numa_node: int | None


@dataclass(frozen=True)
class NumaNode:
    """One of a host's NUMA nodes, with the numbers of its CPU threads."""

    number: int
    threads: tuple[int, ...]


@dataclass(frozen=True)
class DrsOverride:
    """A VM's own DRS setting, which overrides its cluster's."""

    enabled: bool
    behavior: str | None


@dataclass(frozen=True)
class EsxiHost:
    """An ESXi host, what it offers to VMs, and the settings of its cluster."""

    ref: MoRef
    name: str
    unusable_because: str | None
    """Such as "is in maintenance mode". None if it can run VMs."""
    api_version: tuple[int, ...]
    build: str | None
    power_policy: str | None
    """The API's short name for it."""
    kernel_module_system: MoRef

    cores: int
    threads: int
    memory_mb: int
    numa_nodes: tuple[NumaNode, ...]
    datastores: tuple[MoRef, ...]
    networks: tuple[MoRef, ...]

    gpus: tuple[PhysicalGpu, ...]
    has_nvswitch: bool
    assignment_policy: str | None
    """`performance` spreads vGPUs across GPUs, and `consolidation` fills one GPU first."""
    vgpu_types: tuple[str, ...]
    device_groups: tuple[DeviceGroup, ...]
    passthrough_offers: dict[str, Any]
    """By PCI address: the `PciPassthroughInfo` of each device that a VM can have as a fixed one."""
    nic_offers: tuple[FastNic, ...]

    compute_resource: MoRef
    """Its cluster, or the object that stands for one above a standalone host."""
    root_resource_pool: MoRef
    drs_enabled: bool
    drs_allows_overrides: bool
    drs_overrides: dict[MoRef, DrsOverride]
    """By VM."""
    is_image_managed: bool
    """Whether vSphere Lifecycle Manager keeps it to an image."""

    @property
    def shared_gpus(self) -> list[PhysicalGpu]:
        """The GPUs that are not set to passthrough. Only they can hold vGPUs."""
        return [gpu for gpu in self.gpus if not gpu.is_passthrough]

    def reaches_datastores_of(self, vm: VmState) -> bool:
        """Whether the host has every datastore that holds the VM's files."""
        return set(vm.datastores) <= set(self.datastores)

    def drs_may_move(self, vm: VmState | None) -> bool:
        """Whether DRS could move this VM off the host. None stands for a VM that is still to be cloned."""
        if not self.drs_enabled:
            return False
        if vm is None or vm.ref not in self.drs_overrides:
            return True
        return self.drs_overrides[vm.ref].enabled


@dataclass(frozen=True)
class Inventory:
    """What one vCenter, or one standalone host, held when it was read."""

    is_vcenter: bool
    api_version: tuple[int, ...]
    all_host_names: tuple[str, ...]
    hosts: tuple[EsxiHost, ...]
    """Those that the lab file names, and those that hold VMs of ours."""
    vms: tuple[VmState, ...]
    """Those on these hosts, the template, and any that may be ours."""
    datastores: tuple[Datastore, ...]
    networks: tuple[VirtualNetwork, ...]
    folders: tuple[Folder, ...]
    resource_pools: tuple[ResourcePool, ...]

    def host_of(self, vm: VmState) -> EsxiHost | None:
        """The VM's host, or None if that is not among `hosts`."""
        for host in self.hosts:
            if host.ref == vm.host:
                return host
        return None

    def vms_of(self, refs: Sequence[MoRef]) -> list[VmState]:
        """These VMs, in this order, without any that has been deleted."""
        vms_by_ref = {vm.ref: vm for vm in self.vms}
        return [vms_by_ref[ref] for ref in refs if ref in vms_by_ref]

    def networks_of(self, host: EsxiHost) -> list[VirtualNetwork]:
        """The networks that the host is connected to."""
        return [network for network in self.networks if network.ref in host.networks]

    def others_running_on(self, host: EsxiHost, ours: Sequence[VmState]) -> list[VmState]:
        """The VMs that run on the host and are not among `ours`."""
        our_refs = {vm.ref for vm in ours}
        return [vm for vm in self.vms if vm.on and vm.host == host.ref and vm.ref not in our_refs]


def parse_version(text: str) -> tuple[int, ...]:
    """`(7, 0, 3)` for "7.0.3"."""
    return tuple(int(part) for part in text.split(".") if part.isdigit())


def pci_device_id(pci_device: Any) -> int:
    """The device id of a `HostPciDevice`. The API's 16 bits are signed."""
    return int(pci_device.deviceId & 0xFFFF)


def is_host_named(host_name: str, names: Sequence[str]) -> bool:
    """Whether a host's name is among these, in any case."""
    return any(name.lower() == host_name.lower() for name in names)
