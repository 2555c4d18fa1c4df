"""Builds the specifications ("specs") with which vSphere's methods clone and reconfigure a VM. It makes no call."""

import copy
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from pyVmomi import vim

from vgpubench.platforms.vsphere.ownership import ALL_MARKS, Mark, membership_marks
from vgpubench.platforms.vsphere.planning.cloning import Cloning
from vgpubench.platforms.vsphere.planning.desired_vm import DesiredVm, setting_changes
from vgpubench.platforms.vsphere.state import (
    GB,
    NO_LIMIT,
    NVIDIA_VENDOR_ID,
    DeviceGroup,
    EsxiHost,
    FastNic,
    GpuDevice,
    VirtualNetwork,
    VmState,
    pci_device_id,
)

_DeviceChange = vim.vm.device.VirtualDeviceSpec
_PciPassthrough = vim.vm.device.VirtualPCIPassthrough
_NEW_GROUP_KEY = -1
"""What a request adds has a negative key, until the host gives it a real one."""


# Whole requests


def settings_spec(settings: Mapping[str, str]) -> Any:
    """A `ConfigSpec` that writes these advanced settings. An empty value removes one."""
    options = [vim.option.OptionValue(key=key, value=value) for key, value in settings.items()]
    return vim.vm.ConfigSpec(extraConfig=options)


def clone_spec(desired: DesiredVm, pool_name: str, cloning: Cloning, host: EsxiHost) -> Any:
    """A `CloneSpec`. Our marks travel in the call that creates the VM, so no crash can leave an unmarked clone."""
    instance_uuid = str(uuid.uuid4())
    marks = {key: "" for key in ALL_MARKS if cloning.template.setting(key)}  # the template may once have been ours
    marks |= membership_marks(pool_name, desired.number, instance_uuid)
    marks[Mark.HOST] = host.name

    config = settings_spec(marks)
    config.instanceUuid = instance_uuid
    config.annotation = f"Made by vgpubench for the pool {pool_name}. `vgpubench teardown` removes it."
    config.vAppConfigRemoved = True  # or cloud-init prefers an OVA's properties to our guestinfo

    location = vim.vm.RelocateSpec(host=host.ref, pool=cloning.resource_pool, datastore=cloning.datastore.ref)
    spec = vim.vm.CloneSpec(location=location, config=config, powerOn=False, template=False)
    if cloning.linked:
        location.diskMoveType = "createNewChildDiskBacking"
        spec.snapshot = cloning.template.snapshot
    return spec


def configure_spec(desired: DesiredVm, vm: VmState, further_marks: Mapping[str, str]) -> Any:
    """A `ConfigSpec` that makes the VM what it should be, in one request."""
    settings = {**desired.all_settings(vm), **further_marks}
    must_grow = vm.needs_larger_disk(desired.minimum_disk_gb)
    if must_grow:
        settings[Mark.GROWN_FROM] = str(vm.disk_bytes)
    spec = settings_spec(setting_changes(vm, settings))

    _set_size(spec, desired, vm)
    spec.firmware = "efi"
    spec.bootOptions = vim.vm.BootOptions(efiSecureBootEnabled=False)  # NVIDIA's installer builds an unsigned module
    _replace_gpus_and_fast_nic(spec, desired, vm)
    if desired.network and vm.network_key != desired.network.key:
        edit_device(spec, connected_copy(vm.first_nic, desired.network))
    if must_grow:
        edit_device(spec, _extended_copy(vm.disks[0], desired.minimum_disk_gb))
    return spec


def _set_size(spec: Any, desired: DesiredVm, vm: VmState) -> None:
    """Set the vCPUs and the memory, with all memory reserved and no limit."""
    spec.numCPUs = desired.size.vcpus
    fills_its_sockets = desired.size.vcpus % vm.cores_per_socket == 0
    if not fills_its_sockets:
        spec.numCoresPerSocket = 1
    spec.memoryMB = desired.size.memory_gb * 1024
    spec.memoryReservationLockedToMax = True
    spec.memoryAllocation = vim.ResourceAllocationInfo(reservation=spec.memoryMB, limit=NO_LIMIT)
    if vm.has_limits:
        spec.cpuAllocation = vim.ResourceAllocationInfo(limit=NO_LIMIT)


def _replace_gpus_and_fast_nic(spec: Any, desired: DesiredVm, vm: VmState) -> None:
    """Replace those that are not as they should be. All removals come before the additions."""
    new_devices = []
    if not desired.gpus_match(vm):
        remove_gpus(spec, vm)
        if desired.device_group:
            add_device_group(spec, desired.device_group.name)
            new_devices += _devices_of_group(desired.device_group)
        else:
            new_devices += [pci_device(_gpu_backing(gpu)) for gpu in desired.gpus]
    if vm.fast_nic != desired.fast_nic:
        remove_fast_nic(spec, vm)
        if desired.fast_nic:
            new_devices.append(_fast_nic_device(desired.fast_nic))
    add_devices(spec, new_devices)


def drs_off_spec(host: EsxiHost, vms: Iterable[VmState]) -> Any:
    """A cluster's `ConfigSpecEx` that keeps DRS from moving these VMs."""
    changes = [drs_override_spec(host, vm, enabled=False) for vm in vms]
    return vim.cluster.ConfigSpecEx(drsVmConfigSpec=changes)


def drs_override_spec(host: EsxiHost, vm: VmState, enabled: bool, behavior: str | None = None) -> Any:
    """A `DrsVmConfigSpec` that gives the VM this override, whether or not it has one."""
    operation = "edit" if vm.ref in host.drs_overrides else "add"
    override = vim.cluster.DrsVmConfigInfo(key=vm.ref, enabled=enabled, behavior=behavior)
    return vim.cluster.DrsVmConfigSpec(operation=operation, info=override)


# Additions to a `ConfigSpec`


def add_devices(spec: Any, devices: Iterable[Any]) -> None:
    """Add these devices. It numbers them, so it can be called only once for a spec."""
    for number, device in enumerate(devices, 1):
        device.key = -number
        spec.deviceChange.append(_DeviceChange(operation="add", device=device))


def add_device_group(spec: Any, name: str) -> None:
    """Make this the VM's one device group. The same spec must add its devices."""
    group = vim.vm.VirtualDeviceGroups.VendorDeviceGroup(groupInstanceKey=_NEW_GROUP_KEY, deviceGroupName=name)
    spec.deviceGroups = vim.vm.VirtualDeviceGroups(deviceGroup=[group])


def edit_device(spec: Any, device: Any) -> None:
    """Replace one of the VM's devices with this changed copy of it."""
    spec.deviceChange.append(_DeviceChange(operation="edit", device=device))


def remove_gpus(spec: Any, vm: VmState) -> None:
    """Remove the VM's GPUs, and their device group, which must go in the same request."""
    for gpu in vm.gpus:
        spec.deviceChange.append(_DeviceChange(operation="remove", device=gpu.virtual_device))
    if vm.device_group:
        spec.deviceGroups = vim.vm.VirtualDeviceGroups()


def remove_fast_nic(spec: Any, vm: VmState) -> None:
    """Remove the fast network adapter that we added, if any."""
    if vm.fast_nic:
        spec.deviceChange.append(_DeviceChange(operation="remove", device=vm.fast_nic.virtual_device))


# Devices


def pci_device(backing: Any, sequence: int | None = None) -> Any:
    """A new PCI device. With a `sequence`, it has that place in the device group that the same request adds."""
    device = _PciPassthrough(backing=backing)
    if sequence is not None:
        device.deviceGroupInfo = vim.vm.device.VirtualDevice.DeviceGroupInfo(
            groupInstanceKey=_NEW_GROUP_KEY, sequenceId=sequence
        )
    return device


def connected_copy(nic: Any, network: VirtualNetwork) -> Any:
    """A copy of a `VirtualEthernetCard` that connects to this network when the VM starts."""
    card_type = vim.vm.device.VirtualEthernetCard
    connected = copy.copy(nic)
    if network.switch_uuid:
        port = vim.dvs.PortConnection(portgroupKey=network.key, switchUuid=network.switch_uuid)
        connected.backing = card_type.DistributedVirtualPortBackingInfo(port=port)
    else:
        connected.backing = card_type.NetworkBackingInfo(deviceName=network.key, network=network.ref)
    connected.connectable = vim.vm.device.VirtualDevice.ConnectInfo(startConnected=True, allowGuestControl=True)
    return connected


def _extended_copy(disk: Any, size_gb: int) -> Any:
    extended = copy.copy(disk)
    extended.capacityInBytes = size_gb * GB
    extended.capacityInKB = size_gb * GB // 1024
    return extended


def _devices_of_group(group: DeviceGroup) -> list[Any]:
    """A new group's devices, made from the host's templates for them."""
    devices = []
    for position, gpu in enumerate(group.gpus):
        membership = gpu.virtual_device.deviceGroupInfo
        sequence = membership.sequenceId if membership else position
        devices.append(pci_device(gpu.virtual_device.backing, sequence))
    return devices


def _fast_nic_device(nic: FastNic) -> Any:
    physical_adapter = _fixed_backing(nic.offer)
    if nic.network is None:  # only SR-IOV has a port group
        return pci_device(physical_adapter)
    card_type = vim.vm.device.VirtualSriovEthernetCard
    sriov_backing = card_type.SriovBackingInfo(physicalFunctionBacking=physical_adapter)
    card = card_type(sriovBacking=sriov_backing, allowGuestOSMtuChange=True, addressType="generated")
    return connected_copy(card, nic.network)


def _gpu_backing(gpu: GpuDevice) -> Any:
    if gpu.is_vgpu:
        return _PciPassthrough.VmiopBackingInfo(vgpu=gpu.selector)
    if gpu.backing == "dynamic":
        allowed = _PciPassthrough.AllowedDevice(vendorId=NVIDIA_VENDOR_ID, deviceId=int(gpu.selector, 16))
        return _PciPassthrough.DynamicBackingInfo(deviceName="", allowedDevice=[allowed])
    return _fixed_backing(gpu.offer)


def _fixed_backing(offer: Any) -> Any:
    """The backing for the one physical device in a host's offer."""
    physical = offer.pciDevice
    return _PciPassthrough.DeviceBackingInfo(
        deviceName=physical.deviceName,
        id=physical.id,
        deviceId=f"{pci_device_id(physical):x}",  # hexadecimal, as in the VM's .vmx file
        systemId=offer.systemId,
        vendorId=physical.vendorId,
    )
