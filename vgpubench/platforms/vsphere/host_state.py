"""Reads hosts, and what they offer to VMs, into `EsxiHost` values."""

from collections.abc import Sequence
from typing import Any

from pyVmomi import vim

from vgpubench.platforms.vsphere.session import Properties, Session
from vgpubench.platforms.vsphere.state import (
    NVIDIA_VENDOR_ID,
    DeviceGroup,
    DrsOverride,
    EsxiHost,
    FastNic,
    MoRef,
    NumaNode,
    PhysicalGpu,
    parse_version,
    pci_device_id,
)
from vgpubench.platforms.vsphere.vm_state import parse_gpu_device

_HOST_PATHS = (
    "name",
    "parent",
    "datastore",
    "network",
    "runtime.connectionState",
    "runtime.inMaintenanceMode",
    "hardware.cpuInfo",
    "hardware.memorySize",
    "hardware.pciDevice",
    "hardware.numaInfo",
    "config.product",
    "config.graphicsInfo",
    "config.graphicsConfig",
    "config.pciPassthruInfo",
    "config.sharedPassthruGpuTypes",
    "config.powerSystemInfo",
    "configManager.kernelModuleSystem",
)
# A PCI class id has the base class in its high byte, and the subclass in its low byte.
_NETWORK_BASE_CLASS = 0x02
_DISPLAY_BASE_CLASS = 0x03
_NVSWITCH_CLASS_ID = 0x0680


def read_hosts(session: Session, refs: Sequence[MoRef], api_version: tuple[int, ...]) -> tuple[EsxiHost, ...]:
    """Read these hosts and their clusters. `api_version` is that of the server that we are logged in to."""
    properties_by_host = session.read(refs, _HOST_PATHS)
    parents = [properties["parent"] for properties in properties_by_host.values()]
    compute_resources = _read_compute_resources(session, parents, api_version)

    hosts = []
    for ref, properties in properties_by_host.items():
        compute_resource = compute_resources.get(properties["parent"], {})
        config_target = _query_config_target(session, ref, properties, compute_resource)
        hosts.append(_parse_host(ref, properties, compute_resource, config_target))
    return tuple(hosts)


def _read_compute_resources(
    session: Session, refs: Sequence[MoRef], api_version: tuple[int, ...]
) -> dict[MoRef, Properties]:
    paths = ["resourcePool", "environmentBrowser", "configurationEx"]
    if api_version >= (7,):  # an older vCenter refuses the whole read
        paths.append("lifecycleManaged")

    # Clusters and standalone hosts are of different types, and one read takes one type.
    refs_by_type: dict[type, list[MoRef]] = {}
    for ref in dict.fromkeys(refs):
        refs_by_type.setdefault(type(ref), []).append(ref)
    compute_resources: dict[MoRef, Properties] = {}
    for refs_of_type in refs_by_type.values():
        compute_resources |= session.read(refs_of_type, paths)
    return compute_resources


def _query_config_target(session: Session, ref: MoRef, properties: Properties, compute_resource: Properties) -> Any:
    """The host's `ConfigTarget`, which lists the devices that it offers to VMs. Empty if it cannot be asked."""
    browser = compute_resource.get("environmentBrowser")
    if not browser or _unusable_because(properties):
        return vim.vm.ConfigTarget()
    return session.call("ask what the host offers", lambda: browser.QueryConfigTarget(ref), attempts=3)


def _parse_host(ref: MoRef, properties: Properties, compute_resource: Properties, config_target: Any) -> EsxiHost:
    product = properties.get("config.product")
    power = properties.get("config.powerSystemInfo")
    cpu = properties.get("hardware.cpuInfo")
    graphics = properties.get("config.graphicsConfig")
    cluster_config = compute_resource.get("configurationEx")
    drs = getattr(cluster_config, "drsConfig", None)
    virtual_functions = {offer.pciDevice.id for offer in config_target.sriov if offer.virtualFunction}
    return EsxiHost(
        ref=ref,
        name=properties["name"],
        unusable_because=_unusable_because(properties),
        api_version=parse_version(product.apiVersion) if product else (),
        build=f"{product.version} build {product.build}" if product else None,
        power_policy=power.currentPolicy.shortName if power else None,
        kernel_module_system=properties.get("configManager.kernelModuleSystem"),
        cores=cpu.numCpuCores if cpu else 0,
        threads=cpu.numCpuThreads if cpu else 0,
        memory_mb=properties.get("hardware.memorySize", 0) >> 20,
        numa_nodes=tuple(NumaNode(int(node.typeId), tuple(node.cpuID)) for node in _numa_nodes(properties)),
        datastores=tuple(properties.get("datastore", ())),
        networks=tuple(properties.get("network", ())),
        gpus=_physical_gpus(properties, virtual_functions),
        has_nvswitch=any(_is_nvswitch(device) for device in properties.get("hardware.pciDevice", ())),
        assignment_policy=graphics.sharedPassthruAssignmentPolicy if graphics else None,
        vgpu_types=_vgpu_types(properties, config_target),
        device_groups=_device_groups(config_target),
        passthrough_offers={offer.pciDevice.id: offer for offer in config_target.pciPassthrough},
        nic_offers=_nic_offers(config_target, virtual_functions),
        compute_resource=properties["parent"],
        root_resource_pool=compute_resource.get("resourcePool"),
        drs_enabled=bool(drs and drs.enabled),
        drs_allows_overrides=not drs or drs.enableVmBehaviorOverrides is not False,
        drs_overrides=_drs_overrides(cluster_config),
        is_image_managed=bool(compute_resource.get("lifecycleManaged")),
    )


def _unusable_because(properties: Properties) -> str | None:
    if properties.get("runtime.connectionState") != "connected":
        return "is not connected"
    if properties.get("runtime.inMaintenanceMode"):
        return "is in maintenance mode"
    return None


def _drs_overrides(cluster_config: Any) -> dict[MoRef, DrsOverride]:
    overrides = {}
    for vm_config in getattr(cluster_config, "drsVmConfig", ()):
        behavior = str(vm_config.behavior) if vm_config.behavior else None
        overrides[vm_config.key] = DrsOverride(enabled=vm_config.enabled is not False, behavior=behavior)
    return overrides


def _vgpu_types(properties: Properties, config_target: Any) -> tuple[str, ...]:
    """The names in any of the three lists in which the API gives vGPU types."""
    names = list(properties.get("config.sharedPassthruGpuTypes", ()))
    names += [offer.vgpu for offer in config_target.sharedGpuPassthroughTypes]
    names += [offer.profileName for offer in config_target.vgpuProfileInfo]
    return tuple(dict.fromkeys(names))


def _device_groups(config_target: Any) -> tuple[DeviceGroup, ...]:
    """The groups that hold GPUs and nothing else."""
    groups = []
    for offer in config_target.vendorDeviceGroupInfo:
        components = [parse_gpu_device(component.device) for component in offer.componentDeviceInfo]
        gpus = tuple(gpu for gpu in components if gpu)
        if len(gpus) == len(components):
            groups.append(DeviceGroup(offer.deviceGroupName, gpus))
    return tuple(groups)


def _nic_offers(config_target: Any, virtual_functions: set[str]) -> tuple[FastNic, ...]:
    """The physical network adapters that a VM can have by passthrough or SR-IOV."""
    nics = []
    for offer in config_target.pciPassthrough:
        if _is_physical_nic(offer, virtual_functions):
            nics.append(FastNic("passthrough", offer.pciDevice.id, offer=offer))
    for offer in config_target.sriov:
        if _is_physical_nic(offer, virtual_functions):
            nics.append(FastNic("sr-iov", offer.pciDevice.id, offer=offer))
    return tuple(nics)


def _is_physical_nic(offer: Any, virtual_functions: set[str]) -> bool:
    """Whether an offer is of a physical network adapter. A GPU with SR-IOV is in the same lists."""
    device = offer.pciDevice
    is_physical = device.id not in virtual_functions and not getattr(offer, "devicePool", None)
    return is_physical and _base_class(device) == _NETWORK_BASE_CLASS


def _physical_gpus(properties: Properties, virtual_functions: set[str]) -> tuple[PhysicalGpu, ...]:
    graphics_by_address = {info.pciId: info for info in properties.get("config.graphicsInfo", ())}
    passthrough_addresses = {info.id for info in properties.get("config.pciPassthruInfo", ()) if info.passthruActive}
    gpus = []
    for device in _gpu_pci_devices(properties.get("hardware.pciDevice", ()), virtual_functions):
        graphics = graphics_by_address.get(device.id)
        gpu = PhysicalGpu(
            address=device.id,
            device_id=pci_device_id(device),
            name=device.deviceName,
            graphics_type=graphics.graphicsType if graphics else None,
            is_passthrough=device.id in passthrough_addresses,
            vms=tuple(graphics.vm) if graphics else (),
            vgpu_mode=graphics.vgpuMode if graphics else None,
            numa_node=_numa_node_of(device.id, properties),
        )
        gpus.append(gpu)
    return tuple(gpus)


def _gpu_pci_devices(devices: Sequence[Any], virtual_functions: set[str]) -> list[Any]:
    """The first NVIDIA display device on each bus.

    A GPU's virtual functions have its ids and follow it on its bus, and not every host says which they are.
    """
    first_on_bus: dict[str, Any] = {}
    for device in sorted(devices, key=lambda device: device.id):
        is_gpu = device.vendorId == NVIDIA_VENDOR_ID and _base_class(device) == _DISPLAY_BASE_CLASS
        if is_gpu and device.id not in virtual_functions:
            bus = device.id.rpartition(":")[0]
            first_on_bus.setdefault(bus, device)
    return list(first_on_bus.values())


def _base_class(device: Any) -> int:
    return int(device.classId >> 8)


def _is_nvswitch(device: Any) -> bool:
    return bool(device.vendorId == NVIDIA_VENDOR_ID and device.classId == _NVSWITCH_CLASS_ID)


def _numa_nodes(properties: Properties) -> Sequence[Any]:
    numa = properties.get("hardware.numaInfo")
    return numa.numaNode if numa else ()


def _numa_node_of(pci_address: str, properties: Properties) -> int | None:
    nodes = _numa_nodes(properties)
    for node in nodes:
        if len(nodes) == 1 or pci_address in node.pciId:
            return int(node.typeId)
    return None
