"""Builds the specs that adopt someone else's VM into the pool, and that give it back. It makes no call.

What the VM had before is kept in marks on the VM itself, so that any computer can give it back.
"""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from pyVmomi import SoapAdapter, VmomiSupport, vim

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere import specs
from vgpubench.platforms.vsphere.ownership import ALL_MARKS, Mark, is_configured, keys_that_we_set, membership_marks
from vgpubench.platforms.vsphere.planning.desired_vm import GPU_PIN_SETTING, DesiredVm, setting_changes
from vgpubench.platforms.vsphere.state import EsxiHost, GpuDevice, VirtualNetwork, VmState
from vgpubench.schema.base import Frozen

_XML_VERSION = VmomiSupport.newestVersions.GetName("vim")


class OriginalGpu(Frozen):
    """One of the VM's own GPU devices."""

    backing_xml: str
    sequence: int | None = None
    """Its place in the VM's device group."""


class OriginalNetwork(Frozen):
    """What the VM's first network adapter was connected to."""

    key: str
    switch_uuid: str | None
    start_connected: bool


class OriginalDrs(Frozen):
    """The VM's own DRS override."""

    enabled: bool
    behavior: str | None


class OriginalState(Frozen):
    """The value of `Mark.ORIGINAL_STATE`. The VM's size and its advanced settings have marks of their own."""

    on: bool
    gpus: tuple[OriginalGpu, ...]
    device_group: str | None
    cpu_limit_mhz: int
    memory_limit_mb: int
    network: OriginalNetwork | None
    drs: OriginalDrs | None


# Adopting


def adopt_spec(desired: DesiredVm, vm: VmState, pool_name: str, host: EsxiHost) -> Any:
    """A `ConfigSpec` that marks the VM as ours, and records what it has. It changes nothing else."""
    marks = membership_marks(pool_name, desired.number, vm.uuid or "")
    marks |= remembered_settings(vm, [GPU_PIN_SETTING, *desired.settings])
    marks[Mark.ADOPTED] = _size_mark(vm)
    marks[Mark.ORIGINAL_STATE] = _state_of(vm, host).model_dump_json()
    if vm.ref in host.drs_overrides:
        marks[Mark.HAD_DRS_OVERRIDE] = "TRUE"
    return specs.settings_spec(marks)


def remembered_settings(vm: VmState, keys_to_replace: Iterable[str]) -> dict[str, str]:
    """`Mark.ORIGINAL_SETTINGS`, with the VM's own values added for the keys that are replaced for the first time."""
    remembered = _original_settings(vm)
    already_replaced = {key.lower() for key in (*remembered, *ALL_MARKS, *keys_that_we_set(vm))}
    for key in keys_to_replace:
        value = vm.setting(key)
        if value and key.lower() not in already_replaced:
            remembered[key] = value
    return {Mark.ORIGINAL_SETTINGS: json.dumps(remembered)}


def _size_mark(vm: VmState) -> str:
    """The value of `Mark.ADOPTED`, which `_restore_size` reads: six numbers, of which the last two are 0 or 1."""
    values = (vm.vcpus, vm.cores_per_socket, vm.memory_mb, vm.reserved_mb, vm.reserves_all_memory, vm.secure_boot)
    return ",".join(f"{value:d}" for value in values)


def _state_of(vm: VmState, host: EsxiHost) -> OriginalState:
    drs = None
    if vm.ref in host.drs_overrides:
        override = host.drs_overrides[vm.ref]
        drs = OriginalDrs(enabled=override.enabled, behavior=override.behavior)
    return OriginalState(
        on=vm.on,
        gpus=tuple(_original_gpu(gpu) for gpu in vm.gpus),
        device_group=vm.device_group,
        cpu_limit_mhz=vm.cpu_limit_mhz,
        memory_limit_mb=vm.memory_limit_mb,
        network=_original_network(vm),
        drs=drs,
    )


def _original_gpu(gpu: GpuDevice) -> OriginalGpu:
    backing_xml = SoapAdapter.Serialize(gpu.virtual_device.backing, version=_XML_VERSION).decode()
    membership = gpu.virtual_device.deviceGroupInfo
    return OriginalGpu(backing_xml=backing_xml, sequence=membership.sequenceId if membership else None)


def _original_network(vm: VmState) -> OriginalNetwork | None:
    if vm.network_key is None:
        return None
    distributed_port = getattr(vm.first_nic.backing, "port", None)
    connectable = vm.first_nic.connectable
    return OriginalNetwork(
        key=vm.network_key,
        switch_uuid=distributed_port.switchUuid if distributed_port else None,
        start_connected=connectable is None or connectable.startConnected,
    )


# Giving back


def original_state(vm: VmState) -> OriginalState | None:
    """What the VM had when it was adopted. None for a clone, or for a VM that an earlier release adopted."""
    mark = vm.setting(Mark.ORIGINAL_STATE)
    if not mark:
        return None
    try:
        return OriginalState.model_validate_json(mark)
    except ValidationError as error:
        raise VgpubenchError(
            f"{vm.name} cannot be given back, because its advanced setting {Mark.ORIGINAL_STATE} is damaged. "
            "Remove that setting, and all but the VM's GPU, limits and network is given back."
        ) from error


def release_spec(vm: VmState) -> Any:
    """A `ConfigSpec` that gives an adopted VM what it had, and takes away our devices, settings and marks."""
    settings = dict.fromkeys((GPU_PIN_SETTING, *ALL_MARKS), "") | _original_settings(vm)
    spec = specs.settings_spec(setting_changes(vm, settings))
    _restore_size(spec, vm)
    if not is_configured(vm):  # we never got as far as its devices
        return spec

    specs.remove_gpus(spec, vm)
    specs.remove_fast_nic(spec, vm)
    original = original_state(vm)
    if original:
        spec.cpuAllocation = vim.ResourceAllocationInfo(limit=original.cpu_limit_mhz)
        spec.memoryAllocation.limit = original.memory_limit_mb
        _restore_gpus(spec, original)
        _restore_network(spec, vm, original.network)
    return spec


def drs_release_spec(host: EsxiHost, adopted_vms: Iterable[VmState]) -> Any:
    """A cluster's `ConfigSpecEx` that gives adopted VMs their own DRS overrides back, and removes ours."""
    changes = []
    for vm in adopted_vms:
        original = original_state(vm)
        if original and original.drs:
            changes.append(specs.drs_override_spec(host, vm, original.drs.enabled, original.drs.behavior))
        elif vm.ref in host.drs_overrides and not vm.setting(Mark.HAD_DRS_OVERRIDE):
            changes.append(vim.cluster.DrsVmConfigSpec(operation="remove", removeKey=vm.ref))
    return vim.cluster.ConfigSpecEx(drsVmConfigSpec=changes)


def _original_settings(vm: VmState) -> dict[str, str]:
    settings: dict[str, str] = json.loads(vm.setting(Mark.ORIGINAL_SETTINGS) or "{}")
    return settings


def _restore_size(spec: Any, vm: VmState) -> None:
    numbers = [int(number) for number in vm.setting(Mark.ADOPTED).split(",")]
    vcpus, cores_per_socket, memory_mb, reserved_mb, reserves_all_memory, secure_boot = numbers
    spec.numCPUs = vcpus
    spec.numCoresPerSocket = cores_per_socket
    spec.memoryMB = memory_mb
    spec.memoryReservationLockedToMax = bool(reserves_all_memory)
    spec.memoryAllocation = vim.ResourceAllocationInfo(reservation=reserved_mb)
    spec.bootOptions = vim.vm.BootOptions(efiSecureBootEnabled=bool(secure_boot))


def _restore_gpus(spec: Any, original: OriginalState) -> None:
    if original.device_group:
        specs.add_device_group(spec, original.device_group)
    devices = []
    for gpu in original.gpus:
        backing = SoapAdapter.Deserialize(gpu.backing_xml, vim.vm.device.VirtualDevice.BackingInfo)
        devices.append(specs.pci_device(backing, gpu.sequence))
    specs.add_devices(spec, devices)


def _restore_network(spec: Any, vm: VmState, original: OriginalNetwork | None) -> None:
    if original is None or vm.first_nic is None or vm.network_key == original.key:
        return
    network = VirtualNetwork(ref=None, name=original.key, key=original.key, switch_uuid=original.switch_uuid)
    nic = specs.connected_copy(vm.first_nic, network)
    nic.connectable.startConnected = original.start_connected
    specs.edit_device(spec, nic)
