"""Builds the specifications that vSphere's methods take."""

import copy
import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from pyVmomi import vim

from vgpubench.platforms.vsphere import ownership
from vgpubench.platforms.vsphere.cloning import Source
from vgpubench.platforms.vsphere.seats import PIN, Seat, setting_changes
from vgpubench.platforms.vsphere.state import NVIDIA, FastNic, GpuDevice, Host, Named, Vm

_Change = vim.vm.device.VirtualDeviceSpec
_Pci = vim.vm.device.VirtualPCIPassthrough


def settings_spec(settings: Mapping[str, str]) -> Any:
    return vim.vm.ConfigSpec(extraConfig=[vim.option.OptionValue(key=k, value=v) for k, v in settings.items()])


def _marks(pool: str, slot: int, identity: str) -> dict[str, str]:
    return {ownership.POOL: pool, ownership.SLOT: str(slot), ownership.UUID: identity}


def clone_spec(seat: Seat, pool: str, source: Source, host: Host) -> Any:
    """The marks travel in the call that creates the VM, so no crash can leave an unmarked clone."""
    identity = str(uuid.uuid4())
    inherited = {key: "" for key in ownership.MARKS if source.template.settings.get(key)}
    config = settings_spec(inherited | _marks(pool, seat.slot, identity) | {ownership.HOST: host.name})
    config.instanceUuid = identity
    config.annotation = f"Made by vgpubench for the pool {pool}. `vgpubench teardown` removes it."
    config.vAppConfigRemoved = True  # or cloud-init prefers an OVA's properties to our guestinfo
    location = vim.vm.RelocateSpec(host=host.ref, pool=source.resource_pool, datastore=source.datastore.ref)
    spec = vim.vm.CloneSpec(location=location, config=config, powerOn=False, template=False)
    if source.linked:
        location.diskMoveType, spec.snapshot = "createNewChildDiskBacking", source.template.snapshot
    return spec


def adopt_spec(seat: Seat, vm: Vm, pool: str, host: Host) -> Any:
    before = (vm.vcpus, vm.cores_per_socket, vm.memory_mb, vm.reserved_mb, vm.memory_locked, vm.secure_boot)
    marks = _marks(pool, seat.slot, vm.uuid or "") | _former(vm, [PIN, *seat.settings])
    marks |= {ownership.OWN_DRS: "TRUE"} if vm.ref in host.drs_overrides else {}
    return settings_spec(marks | {ownership.ADOPTED: ",".join(str(int(value)) for value in before)})


def _former(vm: Vm, replaced: Iterable[str]) -> dict[str, str]:
    """The mark that remembers the VM's own settings, with those added that are replaced for the first time."""
    former = json.loads(vm.settings.get(ownership.FORMER) or "{}")
    not_its_own = {key.lower() for key in (*former, *ownership.MARKS, *vm.settings.get(ownership.KEYS, "").split(","))}
    own = {key: value for key in replaced if (value := vm.settings.get(key.lower())) and key.lower() not in not_its_own}
    return {ownership.FORMER: json.dumps(former | own)}


def release_spec(vm: Vm) -> Any:
    """Gives an adopted VM back: its own size, and none of our devices, settings or marks."""
    vcpus, per_socket, memory_mb, reserved_mb, locked, secure = map(int, vm.settings[ownership.ADOPTED].split(","))
    former = json.loads(vm.settings.get(ownership.FORMER) or "{}")
    spec = settings_spec(setting_changes(vm, dict.fromkeys((PIN, *ownership.MARKS), "") | former))
    spec.numCPUs, spec.numCoresPerSocket, spec.memoryMB = vcpus, per_socket, memory_mb
    spec.memoryReservationLockedToMax = bool(locked)
    spec.memoryAllocation = vim.ResourceAllocationInfo(reservation=reserved_mb)
    spec.bootOptions = vim.vm.BootOptions(efiSecureBootEnabled=bool(secure))
    if vm.settings.get(ownership.SCENARIO):  # otherwise we never got as far as its devices
        spec.deviceChange = _removals([*vm.gpus, vm.fast_nic])
    return spec


def configure_spec(seat: Seat, vm: Vm) -> Any:
    former = _former(vm, seat.settings) if ownership.is_adopted(vm) else {}
    spec = settings_spec(setting_changes(vm, seat.settings | former))
    spec.numCPUs, spec.memoryMB = seat.size.vcpus, seat.size.memory_gb * 1024
    if seat.size.vcpus % vm.cores_per_socket:
        spec.numCoresPerSocket = 1
    spec.firmware = "efi"
    spec.bootOptions = vim.vm.BootOptions(efiSecureBootEnabled=False)  # NVIDIA's installer builds an unsigned module
    spec.memoryReservationLockedToMax = True
    spec.memoryAllocation = vim.ResourceAllocationInfo(reservation=spec.memoryMB, limit=-1)
    if vm.limited:
        spec.cpuAllocation = vim.ResourceAllocationInfo(limit=-1)
    added = []
    if vm.gpus != seat.devices:
        spec.deviceChange += _removals(vm.gpus)
        added += [_Pci(backing=_backing(device)) for device in seat.devices]
    if vm.fast_nic != seat.fast_nic:
        spec.deviceChange += _removals([vm.fast_nic])
        added += [_fast_nic(seat.fast_nic)] if seat.fast_nic else []
    for number, device in enumerate(added, 1):
        device.key = -number
        spec.deviceChange.append(_Change(operation="add", device=device))
    if seat.network and vm.network != seat.network.key:
        spec.deviceChange.append(_Change(operation="edit", device=_moved(vm.nic, seat.network)))
    return spec


def drs_spec(host: Host, off: Iterable[Vm] = (), forget: Iterable[Vm] = ()) -> Any:
    changes = [
        vim.cluster.DrsVmConfigSpec(
            operation="edit" if vm.ref in host.drs_overrides else "add",
            info=vim.cluster.DrsVmConfigInfo(key=vm.ref, enabled=False),
        )
        for vm in off
    ]
    changes += [vim.cluster.DrsVmConfigSpec(operation="remove", removeKey=vm.ref) for vm in forget]
    return vim.cluster.ConfigSpecEx(drsVmConfigSpec=changes)


def _removals(devices: Iterable[GpuDevice | FastNic | None]) -> list[Any]:
    return [_Change(operation="remove", device=one.device) for one in devices if one]


def _fast_nic(nic: FastNic) -> Any:
    if nic.network is None:
        return _Pci(backing=_offered(nic.device))
    card = vim.vm.device.VirtualSriovEthernetCard
    function = card.SriovBackingInfo(physicalFunctionBacking=_offered(nic.device))
    return _moved(card(sriovBacking=function, allowGuestOSMtuChange=True, addressType="generated"), nic.network)


def _backing(device: GpuDevice) -> Any:
    if device.backing == "vgpu":
        return _Pci.VmiopBackingInfo(vgpu=device.value)
    if device.backing == "dynamic":
        allowed = _Pci.AllowedDevice(vendorId=NVIDIA, deviceId=int(device.value, 16))
        return _Pci.DynamicBackingInfo(deviceName="", allowedDevice=[allowed])
    return _offered(device.device)


def _offered(offer: Any) -> Any:
    pci = offer.pciDevice
    return _Pci.DeviceBackingInfo(
        deviceName=pci.deviceName,
        id=pci.id,
        deviceId=f"{pci.deviceId & 0xFFFF:x}",  # hexadecimal, as in the VM's .vmx file
        systemId=offer.systemId,
        vendorId=pci.vendorId,
    )


def _moved(nic: Any, network: Named) -> Any:
    card, nic = vim.vm.device.VirtualEthernetCard, copy.copy(nic)
    if network.switch_uuid:
        port = vim.dvs.PortConnection(portgroupKey=network.key, switchUuid=network.switch_uuid)
        nic.backing = card.DistributedVirtualPortBackingInfo(port=port)
    else:
        nic.backing = card.NetworkBackingInfo(deviceName=network.key, network=network.ref)
    nic.connectable = vim.vm.device.VirtualDevice.ConnectInfo(startConnected=True, allowGuestControl=True)
    return nic
