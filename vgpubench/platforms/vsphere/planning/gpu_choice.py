"""Chooses a scenario's hosts, and each tenant's GPU devices, from what the hosts offer. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import Board
from vgpubench.platforms.vsphere.planning import vgpu_types
from vgpubench.platforms.vsphere.planning.cloning import (
    DEVICE_GROUP_HARDWARE_VERSION,
    DYNAMIC_DIRECTPATH_HARDWARE_VERSION,
    clone_hardware_version,
)
from vgpubench.platforms.vsphere.planning.lookup import find_hosts, find_vm
from vgpubench.platforms.vsphere.state import (
    SHARED_DIRECT,
    DeviceGroup,
    EsxiHost,
    GpuDevice,
    Inventory,
    PhysicalGpu,
    VmState,
    pci_device_id,
)
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Vsphere
from vgpubench.spec.scenario import Scenario

_DYNAMIC_DIRECTPATH_API_VERSION = (7,)


class Unsuitable(VgpubenchError):
    """The lab is not set up for this scenario, though it may be for others."""


@dataclass(frozen=True)
class GpuChoice:
    """One of a scenario's hosts, and the GPU devices that its tenants get there."""

    host: EsxiHost
    devices_by_tenant: tuple[tuple[GpuDevice, ...], ...]
    pinned_gpu: str | None = None
    """The PCI address of the GPU that vGPUs must land on. With None the host places the first VM, and the others
    follow it."""
    device_group: DeviceGroup | None = None
    """The device group as which each tenant gets its devices."""
    warnings: tuple[Check, ...] = ()


def choose_gpus(
    scenario: Scenario, config: Vsphere, inventory: Inventory, ours: Sequence[VmState], lowest_hardware_version: int
) -> list[GpuChoice]:
    """A choice for each of the scenario's hosts, on the first of the lab's hosts that can hold their part of it.

    `ours` are the VMs that we may power off. `lowest_hardware_version` is the lowest that one of the VMs will have.
    """
    host_names, gpu_address = config.place_for(scenario.per_host[0].type)
    hosts = find_hosts(host_names, inventory)
    if len(hosts) < scenario.hosts:
        raise Unsuitable(
            f"This needs {scenario.hosts} hosts, and the lab has {len(hosts)}. List them as `vsphere.hosts`."
        )
    # Only clones are upgraded, so adopted VMs must already be new enough for a device group.
    can_have_device_group = not config.vms or lowest_hardware_version >= DEVICE_GROUP_HARDWARE_VERSION

    choices = []
    refusals = []
    for host in hosts:
        try:
            _check_listed_vms(config, host, inventory, needed=len(scenario.per_host))
            choice = _choose_on_host(scenario, host, gpu_address, inventory, ours, lowest_hardware_version)
        except VgpubenchError as refusal:
            refusals.append(refusal)
            continue
        if can_have_device_group:
            choice = replace(choice, device_group=_nvlink_group(host, choice.devices_by_tenant[0]))
        choices.append(choice)
        if len(choices) == scenario.hosts:
            return choices

    reasons = "\n".join(map(str, refusals))
    if all(isinstance(refusal, Unsuitable) for refusal in refusals):
        raise Unsuitable(reasons)
    raise VgpubenchError(reasons)


def _check_listed_vms(config: Vsphere, host: EsxiHost, inventory: Inventory, needed: int) -> None:
    """Refuse a host that has too few of the VMs that the lab lists. Those are never moved to another host."""
    if not config.vms:
        return
    listed_vms = [find_vm(name, "vms", inventory) for name in config.vms]
    on_host = [vm for vm in listed_vms if vm.host == host.ref]
    if len(on_host) < needed:
        raise Unsuitable(f"This needs {needed} VMs, and `vsphere.vms` names {len(on_host)} on {host.name}.")


def strangers_on(gpu: PhysicalGpu, host: EsxiHost, inventory: Inventory, ours: Sequence[VmState]) -> list[str]:
    """The names of the VMs that run on this GPU and are not among `ours`."""
    vms_by_ref = {vm.ref: vm for vm in inventory.vms}
    our_refs = {vm.ref for vm in ours}
    names = []

    # Those that the host lists on the GPU.
    for ref in gpu.vms:
        if ref in our_refs:
            continue
        listed_vm = vms_by_ref.get(ref)
        if listed_vm is None:
            names.append("a VM that this login cannot see")
        elif listed_vm.on or not listed_vm.is_readable:  # a host may still list a VM that is off
            names.append(listed_vm.name)

    # Those whose own devices show that they are on it.
    is_only_shared_gpu = host.shared_gpus == [gpu]
    for vm in inventory.others_running_on(host, ours):
        has_it_passed_through = any(device.address == gpu.address for device in vm.gpus)
        if has_it_passed_through or (is_only_shared_gpu and vm.has_vgpu):
            names.append(vm.name)
    return list(dict.fromkeys(names))


def nvlink_checks(choice: GpuChoice) -> list[Check]:
    """What a result must say about the link between the GPUs of one VM."""
    host = choice.host
    devices = choice.devices_by_tenant[0]
    if choice.device_group:
        return [Check(name="nvlink", outcome="pass", detail=f"each VM has the device group {choice.device_group.name}")]
    if not devices:
        return []
    are_vgpus = devices[0].is_vgpu
    if host.has_nvswitch and not are_vgpus:
        detail = (
            f"{host.name} has NVSwitches, and its GPUs are passed through without them, so they have no NVLink. "
            "Such a board is supported in passthrough only as a whole. Use whole vGPUs instead."
        )
        return [Check(name="nvlink", outcome="warn", detail=detail)]
    if len(devices) == 1:
        return []
    if are_vgpus:
        detail = (
            f"the {len(devices)} vGPUs of a VM on {host.name} are in no NVLink device group, so they may talk over "
            f"PCIe. A group needs linked GPUs, vSphere 8 and hardware version {DEVICE_GROUP_HARDWARE_VERSION}."
        )
        return [Check(name="nvlink", outcome="warn", detail=detail)]
    detail = (
        f"{host.name} does not say whether NVLink joins the {len(devices)} passthrough GPUs of a VM. "
        "`nvidia-smi topo -m` in the guest shows it."
    )
    return [Check(name="nvlink", outcome="unverified", detail=detail)]


def _choose_on_host(
    scenario: Scenario,
    host: EsxiHost,
    gpu_address: str | None,
    inventory: Inventory,
    ours: Sequence[VmState],
    lowest_hardware_version: int,
) -> GpuChoice:
    """The devices for one host's part of the scenario. Raises if the host cannot hold it."""
    if host.unusable_because:
        raise VgpubenchError(f"The host {host.name} {host.unusable_because}.")
    if scenario.board is None:
        no_devices = tuple(() for _ in scenario.per_host)
        return GpuChoice(host, no_devices)
    gpus = _gpus_of_board(host, scenario.board, gpu_address)
    if scenario.per_host[0].type == "passthrough":
        return _choose_passthrough(scenario, host, gpus, inventory, ours, lowest_hardware_version)
    return _choose_vgpus(scenario, host, gpus, inventory, ours)


def _gpus_of_board(host: EsxiHost, board: Board, gpu_address: str | None) -> list[PhysicalGpu]:
    """The host's GPUs of this board: all of them, or the one at the address that the lab file names."""
    installed = ", ".join(f"{gpu.name} at {gpu.address}" for gpu in host.gpus) or "no NVIDIA GPU"
    allowed = [gpu for gpu in host.gpus if gpu_address in (None, gpu.address)]
    if gpu_address and not allowed:
        raise VgpubenchError(f"{host.name} has no GPU at {gpu_address}. It has {installed}.")
    gpus = [gpu for gpu in allowed if gpu.device_id in board.pci_ids]
    if not gpus:
        where = f" at {gpu_address}" if gpu_address else ""
        raise Unsuitable(
            f"{host.name} has no {board.title}{where}. It has {installed}. --gpu runs a scenario on another board."
        )
    return gpus


def _free_gpus(
    gpus: Sequence[PhysicalGpu], needed: int, host: EsxiHost, inventory: Inventory, ours: Sequence[VmState]
) -> list[PhysicalGpu]:
    """Those of the GPUs that no stranger uses. Raises if they are fewer than `needed`."""
    free = []
    conflicts = []
    for gpu in gpus:
        strangers = strangers_on(gpu, host, inventory, ours)
        if strangers:
            conflicts.append(f"{gpu.address} is used by {', '.join(strangers)}")
        else:
            free.append(gpu)
    if len(free) < needed:
        raise VgpubenchError(
            f"Other VMs on the GPU would spoil the result: on {host.name}, {'; '.join(conflicts)}. "
            "Ask their owners to power them off, or use another GPU."
        )
    return free


def _choose_passthrough(
    scenario: Scenario,
    host: EsxiHost,
    gpus: Sequence[PhysicalGpu],
    inventory: Inventory,
    ours: Sequence[VmState],
    lowest_hardware_version: int,
) -> GpuChoice:
    """Whole GPUs for each tenant, from among `gpus`."""
    gpus_per_tenant = scenario.per_host[0].gpus
    needed = len(scenario.per_host) * gpus_per_tenant
    candidates = [gpu for gpu in gpus if gpu.is_passthrough]
    if len(candidates) < needed:
        raise Unsuitable(
            f"{host.name} has {len(candidates)} of the {needed} GPUs that this needs set to passthrough. Turn MIG "
            "off, then in the vSphere client open Configure > PCI Devices > Toggle Passthrough, or name "
            "another GPU under `vsphere.passthrough`."
        )
    chosen = _free_gpus(candidates, needed, host, inventory, ours)[:needed]

    # A dynamic device takes any free GPU with its device id, so it cannot honour a named one.
    same_board = [gpu for gpu in host.gpus if gpu.is_passthrough and gpu.device_id == chosen[0].device_id]
    is_named_among_several = len(candidates) < len(same_board)
    must_be_fixed = is_named_among_several or inventory.api_version < _DYNAMIC_DIRECTPATH_API_VERSION
    hardware_version = min(lowest_hardware_version, clone_hardware_version(host))
    is_too_old_for_dynamic = hardware_version < DYNAMIC_DIRECTPATH_HARDWARE_VERSION
    should_be_fixed = must_be_fixed or is_too_old_for_dynamic or _offers_virtual_functions_like(chosen[0], host)
    can_be_fixed = all(gpu.address in host.passthrough_offers for gpu in chosen)
    if must_be_fixed and not can_be_fixed:
        raise Unsuitable(f"{host.name} does not offer {chosen[0].address} to VMs. It may need a reboot.")

    if should_be_fixed and can_be_fixed:
        devices = [_fixed_device(gpu, host) for gpu in chosen]
    else:
        devices = [GpuDevice("dynamic", f"{gpu.device_id:04x}") for gpu in chosen]
    devices_by_tenant = []
    for first in range(0, needed, gpus_per_tenant):
        devices_by_tenant.append(tuple(devices[first : first + gpus_per_tenant]))
    return GpuChoice(host, tuple(devices_by_tenant))


def _fixed_device(gpu: PhysicalGpu, host: EsxiHost) -> GpuDevice:
    return GpuDevice("fixed", gpu.address, address=gpu.address, offer=host.passthrough_offers[gpu.address])


def _offers_virtual_functions_like(gpu: PhysicalGpu, host: EsxiHost) -> bool:
    """Whether a dynamic device could get another GPU's virtual function, which may have the same ids."""
    physical_addresses = {physical.address for physical in host.gpus}
    for address, offer in host.passthrough_offers.items():
        if address not in physical_addresses and pci_device_id(offer.pciDevice) == gpu.device_id:
            return True
    return False


def _choose_vgpus(
    scenario: Scenario, host: EsxiHost, gpus: Sequence[PhysicalGpu], inventory: Inventory, ours: Sequence[VmState]
) -> GpuChoice:
    """vGPUs for each tenant, and which of `gpus` they must land on."""
    board = scenario.board
    assert board is not None
    allowed = _shared_direct_gpus(host, gpus)

    devices_by_tenant = []
    for profile in scenario.per_host:
        type_name = vgpu_types.vgpu_type_for(profile, board, host)
        if type_name is None:
            mend = vgpu_types.missing_type_mend(host, allowed[0], profile, board)
            raise Unsuitable(f"{host.name} does not offer {profile.name}. {mend}")
        devices_by_tenant.append((GpuDevice("vgpu", type_name),) * profile.gpus)

    profile = scenario.per_host[0]
    capable = vgpu_types.gpus_that_can_run(profile, board, host)
    candidates = [gpu for gpu in allowed if gpu in capable]
    if not candidates:
        mend = vgpu_types.mig_mend(host, allowed[0], profile, board)
        raise Unsuitable(f"{allowed[0].address} on {host.name} cannot take {profile.name}. {mend}")
    is_mixed = vgpu_types.needs_mixed_size_mode(scenario.per_host)
    if is_mixed:
        if not vgpu_types.in_mixed_size_mode(candidates):
            raise Unsuitable(vgpu_types.mixed_size_mend(host, candidates[0], scenario.per_host))
        candidates = vgpu_types.in_mixed_size_mode(candidates)
    if len(candidates) < profile.gpus:
        raise Unsuitable(f"This needs {profile.gpus} GPUs for vGPUs, and {host.name} has {len(candidates)}.")
    free = _free_gpus(candidates, profile.gpus, host, inventory, ours)

    # With no GPU to avoid, the host chooses: before vSphere 8.0.3 only it knows which GPU is in the right MIG mode.
    must_avoid_a_gpu = len(free) < len(capable)
    pinned_gpu = None
    if must_avoid_a_gpu and profile.gpus == 1:
        pinned_gpu = free[0].address
    warnings = []
    if profile.type == "time-sliced":
        warnings = vgpu_types.time_slicing_checks(host, capable, len(scenario.per_host), is_one_type=not is_mixed)
    if is_mixed:
        warnings += vgpu_types.mixed_size_checks(board, scenario.per_host)
    return GpuChoice(host, tuple(devices_by_tenant), pinned_gpu, warnings=tuple(warnings))


def _shared_direct_gpus(host: EsxiHost, gpus: Sequence[PhysicalGpu]) -> list[PhysicalGpu]:
    """Those of the GPUs that are set up for vGPUs. Raises if none is."""
    shared = [gpu for gpu in gpus if not gpu.is_passthrough]
    if not shared:
        raise Unsuitable(
            f"The GPU of {host.name} is set to passthrough, so it offers no vGPU. In the vSphere client open "
            "Configure > PCI Devices > Toggle Passthrough."
        )
    shared_direct = [gpu for gpu in shared if gpu.graphics_type == SHARED_DIRECT]
    if not shared_direct:
        raise Unsuitable(
            f"The graphics type of {shared[0].address} on {host.name} is {shared[0].graphics_type or 'unknown'}, "
            "not sharedDirect. With NVIDIA's host driver installed, choose Shared Direct under "
            "Configure > Graphics in the vSphere client, for the host and for the device, "
            "or run `vgpubench host graphics`."
        )
    return shared_direct


def _nvlink_group(host: EsxiHost, devices: Sequence[GpuDevice]) -> DeviceGroup | None:
    """The host's device group that is exactly these devices, joined by NVLink."""
    if len(devices) < 2:
        return None
    for group in host.device_groups:
        if "nvlink" in group.name.lower() and group.gpus == tuple(devices):
            return group
    return None
