"""Reads VMs into `VmState` values."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim

from vgpubench.platforms.vsphere.ownership import Mark
from vgpubench.platforms.vsphere.session import Properties, Session
from vgpubench.platforms.vsphere.state import NO_LIMIT, NVIDIA_VENDOR_ID, FastNic, GpuDevice, MoRef, VmState

_VM_PATHS = (
    "name",
    "parent",
    "runtime.host",
    "runtime.powerState",
    "config",
    "summary.storage",
    "datastore",
    "snapshot",
    "guest.ipAddress",
    "guest.net",
    "guest.toolsRunningStatus",
    "recentTask",
    "resourcePool",
)
_DOCKER_BRIDGE_ADDRESS = "172.17.0.1"
_LINK_LOCAL_PREFIXES = ("169.254.", "fe80")
_PciPassthrough = vim.vm.device.VirtualPCIPassthrough


def read_vms(session: Session, refs: Sequence[MoRef]) -> tuple[VmState, ...]:
    """Read these VMs in one call. One that has been deleted is left out."""
    vms = session.read(refs, _VM_PATHS)
    return tuple(_parse_vm(ref, properties) for ref, properties in vms.items())


def display_name(properties: Properties) -> str:
    """An object's name as the vSphere client shows it. The API escapes %, / and \\."""
    return unquote(properties["name"])


def parse_gpu_device(device: Any) -> GpuDevice | None:
    """The GPU that a `VirtualDevice` stands for, or None if it is any other device."""
    backing = device.backing
    if isinstance(backing, _PciPassthrough.VmiopBackingInfo):
        return GpuDevice("vgpu", backing.vgpu or "", virtual_device=device)
    if isinstance(backing, _PciPassthrough.DynamicBackingInfo):
        for allowed in backing.allowedDevice:
            if allowed.vendorId == NVIDIA_VENDOR_ID:
                address = backing.assignedId or None
                return GpuDevice("dynamic", f"{allowed.deviceId:04x}", address=address, virtual_device=device)
    if isinstance(backing, _PciPassthrough.DeviceBackingInfo) and backing.vendorId == NVIDIA_VENDOR_ID:
        return GpuDevice("fixed", backing.id, address=backing.id, virtual_device=device)
    return None


def _parse_vm(ref: MoRef, properties: Properties) -> VmState:
    name = display_name(properties)
    host = properties.get("runtime.host")
    recent_tasks = tuple(properties.get("recentTask", ()))
    config = properties.get("config")
    if config is None:
        return VmState(ref, name, host, recent_tasks=recent_tasks)

    settings = {option.key.lower(): str(option.value or "") for option in config.extraConfig}
    devices = config.hardware.device
    disks = [device for device in devices if isinstance(device, vim.vm.device.VirtualDisk)]
    fast_nic = _fast_nic_at(settings.get(Mark.NIC), devices)
    nics = _ordinary_nics(devices, fast_nic)
    storage = properties.get("summary.storage")
    snapshots = properties.get("snapshot")
    power_state = properties["runtime.powerState"]
    return VmState(
        ref=ref,
        name=name,
        host=host,
        folder=properties.get("parent"),
        resource_pool=properties.get("resourcePool"),
        uuid=config.instanceUuid or config.uuid,
        is_template=config.template,
        is_ubuntu_cloud_image=_is_ubuntu_cloud_image(config.vAppConfig),
        settings=settings,
        on=power_state == "poweredOn",
        suspended=power_state == "suspended",
        tools_running=properties.get("guest.toolsRunningStatus") == "guestToolsRunning",
        address=_ip_address(properties),
        recent_tasks=recent_tasks,
        vcpus=config.hardware.numCPU,
        cores_per_socket=config.hardware.numCoresPerSocket or 1,
        cpu_limit_mhz=_limit(config.cpuAllocation),
        cpu_affinity=tuple(config.cpuAffinity.affinitySet) if config.cpuAffinity else (),
        memory_mb=config.hardware.memoryMB,
        reserved_mb=_reservation(config.memoryAllocation),
        reserves_all_memory=bool(config.memoryReservationLockedToMax),
        memory_limit_mb=_limit(config.memoryAllocation),
        firmware=config.firmware or "bios",
        secure_boot=bool(config.bootOptions and config.bootOptions.efiSecureBootEnabled),
        hardware_version=int((config.version or "0").removeprefix("vmx-")),
        gpus=_gpu_devices(devices),
        device_group=_device_group_name(config),
        passthrough_addresses=tuple(device.backing.id for device in devices if _is_fixed_passthrough(device)),
        first_nic=nics[0] if nics else None,
        network_key=_network_key(nics[0]) if nics else None,
        macs=tuple((nic.macAddress or "").lower() for nic in nics),
        fast_nic=fast_nic,
        disks=tuple(disks),
        disk_bytes=sum(disk.capacityInKB for disk in disks) * 1024,
        used_bytes=storage.committed if storage else 0,
        has_thick_disk=any(getattr(disk.backing, "thinProvisioned", None) is False for disk in disks),
        has_child_disk=any(getattr(disk.backing, "parent", None) for disk in disks),
        datastores=tuple(properties.get("datastore", ())),
        snapshot=snapshots.currentSnapshot if snapshots else None,
    )


def _limit(allocation: Any) -> int:
    if allocation is None or allocation.limit is None:
        return NO_LIMIT
    return int(allocation.limit)


def _reservation(allocation: Any) -> int:
    if allocation is None or allocation.reservation is None:
        return 0
    return int(allocation.reservation)


def _is_ubuntu_cloud_image(vapp_config: Any) -> bool:
    """Whether the VM was imported from Ubuntu's OVA, which names the product and declares cloud-init's properties."""
    if vapp_config is None:
        return False
    is_ubuntu = any((product.name or "").startswith("Ubuntu") for product in vapp_config.product)
    has_cloud_init = any(vapp_property.id == "seedfrom" for vapp_property in vapp_config.property)
    return is_ubuntu and has_cloud_init


def _ip_address(properties: Properties) -> str | None:
    """The guest's address. VMware Tools can name Docker's bridge as the main one, so a virtual NIC's comes first."""
    candidates: list[str] = []
    for guest_nic in properties.get("guest.net", ()):
        is_virtual_nic = guest_nic.deviceConfigId > 0
        if is_virtual_nic:
            ipv4_addresses = [address for address in guest_nic.ipAddress if "." in address]
            candidates += ipv4_addresses
    candidates.append(properties.get("guest.ipAddress", ""))

    for address in candidates:
        if address and address != _DOCKER_BRIDGE_ADDRESS and not address.startswith(_LINK_LOCAL_PREFIXES):
            return address
    return None


def _gpu_devices(devices: Sequence[Any]) -> tuple[GpuDevice, ...]:
    gpus = []
    for device in devices:
        gpu = parse_gpu_device(device)
        if gpu:
            gpus.append(gpu)
    return tuple(gpus)


def _device_group_name(config: Any) -> str | None:
    if not config.deviceGroups or not config.deviceGroups.deviceGroup:
        return None
    return getattr(config.deviceGroups.deviceGroup[0], "deviceGroupName", None)


def _is_fixed_passthrough(device: Any) -> bool:
    return isinstance(device.backing, _PciPassthrough.DeviceBackingInfo)


def _fast_nic_at(address: str | None, devices: Sequence[Any]) -> FastNic | None:
    """The passthrough or SR-IOV device that is backed by the physical adapter at this PCI address."""
    for device in devices:
        if _is_fixed_passthrough(device) and device.backing.id == address:
            return FastNic("passthrough", device.backing.id, virtual_device=device)
        sriov_backing = getattr(device, "sriovBacking", None)
        physical_function = getattr(sriov_backing, "physicalFunctionBacking", None)
        if physical_function and physical_function.id == address:
            return FastNic("sr-iov", physical_function.id, virtual_device=device)
    return None


def _ordinary_nics(devices: Sequence[Any], fast_nic: FastNic | None) -> list[Any]:
    """The VM's network adapters in order, without the fast one that we added."""
    nics = [device for device in devices if isinstance(device, vim.vm.device.VirtualEthernetCard)]
    if fast_nic:
        nics = [nic for nic in nics if nic is not fast_nic.virtual_device]
    return sorted(nics, key=lambda nic: nic.key)


def _network_key(nic: Any) -> str | None:
    distributed_port = getattr(nic.backing, "port", None)
    key = distributed_port.portgroupKey if distributed_port else getattr(nic.backing, "deviceName", None)
    return unquote(key) if key else None
