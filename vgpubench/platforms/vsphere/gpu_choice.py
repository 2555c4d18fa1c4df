"""Picks a scenario's host, GPUs and devices from what the hosts advertise. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import Board
from vgpubench.gpus.profiles import Profile, parse_vgpu_type
from vgpubench.platforms.vsphere import gpu_modes
from vgpubench.platforms.vsphere.growth import DYNAMIC_HARDWARE, new_hardware_version
from vgpubench.platforms.vsphere.nvlink import GROUP_HARDWARE, nvlink_checks, nvlink_group
from vgpubench.platforms.vsphere.state import DeviceGroup, GpuDevice, Host, HostGpu, Inventory, Vm, same_host
from vgpubench.schema.base import Check
from vgpubench.spec.fields import nearest
from vgpubench.spec.lab import Vsphere
from vgpubench.spec.scenario import Scenario
from vgpubench.wording import listed

_DYNAMIC_API = (7,)


class Unsuitable(VgpubenchError):
    """The lab is not set up for this scenario, though it may be for others."""


@dataclass(frozen=True)
class GpuChoice:
    host: Host
    devices: tuple[tuple[GpuDevice, ...], ...]
    """For each of the host's tenants."""
    pin: str | None = None
    """The GPU that vGPUs must land on. None leaves the first VM's to the host; the others follow it."""
    group: DeviceGroup | None = None
    """The device group as which each tenant gets its devices."""
    warnings: tuple[Check, ...] = ()

    def link_checks(self) -> list[Check]:
        return nvlink_checks(self.host, self.devices[0], self.group)


def choose_gpus(
    scenario: Scenario, config: Vsphere, inventory: Inventory, ours: Sequence[Vm], hardware_version: int
) -> list[GpuChoice]:
    """The first of the lab's hosts that can hold their part of the scenario, as many as it has hosts.

    `hardware_version` is the lowest that one of the VMs will have.
    """
    (first, *_), count = scenario.per_host, len(scenario.per_host)
    names, address = config.place_for(first.kind)
    hosts = named_hosts(names, inventory)
    if len(hosts) < scenario.hosts:
        raise Unsuitable(
            f"This needs {scenario.hosts} hosts, and the lab has {len(hosts)}. List them as `vsphere.hosts`."
        )

    def on(host: Host) -> GpuChoice:
        if host.problem:
            raise VgpubenchError(f"The host {host.name} {host.problem}.")
        if scenario.board is None:
            return GpuChoice(host, ((),) * count)
        gpus = _boards(host, scenario.board, address)
        if first.kind != "passthrough":
            return _vgpu(host, gpus, scenario, inventory, ours)
        found = _passthrough(host, gpus, count * first.gpus, inventory, ours, hardware_version)
        return GpuChoice(host, tuple(found[start : start + first.gpus] for start in range(0, len(found), first.gpus)))

    chosen, refusals = [], []
    for host in hosts:
        try:
            choice = on(host)
            can_have_group = not config.vms or hardware_version >= GROUP_HARDWARE  # only clones are upgraded
            if can_have_group:
                choice = replace(choice, group=nvlink_group(host, choice.devices[0]))
            chosen.append(choice)
        except VgpubenchError as refusal:
            refusals.append(refusal)
        if len(chosen) == scenario.hosts:
            return chosen
    kind = Unsuitable if all(isinstance(refusal, Unsuitable) for refusal in refusals) else VgpubenchError
    raise kind("\n".join(map(str, refusals)))


def strangers_on(gpu: HostGpu, host: Host, inventory: Inventory, ours: Sequence[Vm]) -> list[str]:
    """The names of other VMs that run on this GPU."""
    known = {vm.ref: vm for vm in inventory.vms}
    own = {vm.ref for vm in ours}
    found = []
    for ref in gpu.vms:
        if ref in own:
            continue
        if ref not in known:
            found.append("a VM that this login cannot see")
        elif known[ref].on or known[ref].uuid is None:  # a host may still list a VM that is off
            found.append(known[ref].name)
    only_shared = [one.address for one in host.gpus if not one.passthrough] == [gpu.address]
    for vm in inventory.vms:
        if vm.on and vm.host == host.ref and vm.ref not in own:
            found += [vm.name for d in vm.gpus if d.address == gpu.address or (only_shared and d.backing == "vgpu")]
    return list(dict.fromkeys(found))


def named_hosts(names: Sequence[str], inventory: Inventory) -> list[Host]:
    if len(inventory.host_names) == 1 and (not names or not inventory.vcenter):
        return list(inventory.hosts)
    if not names:
        raise VgpubenchError(f"Set `vsphere.host` to one of: {listed(inventory.host_names, 20)}.")
    hosts = []
    for name in names:
        found = [host for host in inventory.hosts if same_host(name, host.name)]
        if not found:
            raise VgpubenchError(f"vCenter has no host {name!r}. {nearest(name, inventory.host_names[:200])}")
        hosts += found
    return hosts


def _boards(host: Host, board: Board, address: str | None) -> list[HostGpu]:
    has = ", ".join(f"{gpu.name} at {gpu.address}" for gpu in host.gpus) or "no NVIDIA GPU"
    gpus = [gpu for gpu in host.gpus if address in (None, gpu.address)]
    if address and not gpus:
        raise VgpubenchError(f"{host.name} has no GPU at {address}. It has {has}.")
    if not (gpus := [gpu for gpu in gpus if gpu.device_id in board.pci_ids]):
        raise Unsuitable(
            f"{host.name} has no {board.title}{f' at {address}' if address else ''}. It has {has}. "
            "--gpu runs a scenario on another board."
        )
    return gpus


def _free(gpus: list[HostGpu], needed: int, host: Host, inventory: Inventory, ours: Sequence[Vm]) -> list[HostGpu]:
    users = {gpu.address: strangers_on(gpu, host, inventory, ours) for gpu in gpus}
    if len(free := [gpu for gpu in gpus if not users[gpu.address]]) < needed:
        busy = "; ".join(f"{address} is used by {', '.join(names)}" for address, names in users.items() if names)
        raise VgpubenchError(
            f"Other VMs on the GPU would spoil the result: on {host.name}, {busy}. "
            "Ask their owners to power them off, or use another GPU."
        )
    return free


def _passthrough(
    host: Host, gpus: list[HostGpu], count: int, inventory: Inventory, ours: Sequence[Vm], hardware_version: int
) -> tuple[GpuDevice, ...]:
    enabled = [gpu for gpu in gpus if gpu.passthrough]
    if len(enabled) < count:
        raise Unsuitable(
            f"{host.name} has {len(enabled)} of the {count} GPUs that this needs set to passthrough. Turn MIG "
            "off, then in the vSphere client open Configure > PCI Devices > Toggle Passthrough, or name "
            "another GPU under `vsphere.passthrough`."
        )
    chosen = _free(enabled, count, host, inventory, ours)[:count]
    alike = [gpu for gpu in host.gpus if gpu.passthrough and gpu.device_id == chosen[0].device_id]
    offered = all(gpu.address in host.fixed_offers for gpu in chosen)
    # A dynamic device takes any free GPU of its kind, so it cannot honour a named one.
    must_be_fixed = inventory.api < _DYNAMIC_API or len(enabled) < len(alike)
    is_too_old = min(hardware_version, new_hardware_version(host)) < DYNAMIC_HARDWARE
    if offered and (must_be_fixed or is_too_old or _offers_virtual_functions(host, chosen[0])):
        return tuple(GpuDevice("fixed", g.address, g.address, host.fixed_offers[g.address]) for g in chosen)
    if must_be_fixed:
        raise Unsuitable(f"{host.name} does not offer {chosen[0].address} to VMs. It may need a reboot.")
    return tuple(GpuDevice("dynamic", f"{gpu.device_id:04x}") for gpu in chosen)


def _offers_virtual_functions(host: Host, like: HostGpu) -> bool:
    """Whether a dynamic device could get another GPU's virtual function, which may have the same ids."""
    physical = {gpu.address for gpu in host.gpus}
    for address, offer in host.fixed_offers.items():
        if address not in physical and offer.pciDevice.deviceId & 0xFFFF == like.device_id:
            return True
    return False


def _vgpu(host: Host, gpus: list[HostGpu], scenario: Scenario, inventory: Inventory, ours: Sequence[Vm]) -> GpuChoice:
    if not (shared := [gpu for gpu in gpus if not gpu.passthrough]):
        raise Unsuitable(
            f"The GPU of {host.name} is set to passthrough, so it offers no vGPU. In the vSphere client open "
            "Configure > PCI Devices > Toggle Passthrough."
        )
    if not (ready := [gpu for gpu in shared if gpu.graphics_type == "sharedDirect"]):
        raise Unsuitable(
            f"The graphics type of {shared[0].address} on {host.name} is {shared[0].graphics_type or 'unknown'}, "
            "not sharedDirect. With NVIDIA's host driver installed, choose Shared Direct under "
            "Configure > Graphics in the vSphere client, for the host and for the device, "
            "or run `vgpubench host graphics`."
        )
    assert scenario.board is not None
    devices = tuple(
        (GpuDevice("vgpu", _advertised(host, p, scenario.board, ready[0])),) * p.gpus for p in scenario.per_host
    )
    profile = scenario.per_host[0]
    takers = _able_to_take(host, profile, scenario.board)
    named_takers = [gpu for gpu in ready if gpu in takers]
    if not named_takers:
        mend = gpu_modes.mig_mend(host, ready[0], profile, scenario.board)
        raise Unsuitable(f"{ready[0].address} on {host.name} cannot take {profile.name}. {mend}")
    needed = len(devices[0])
    if len(named_takers) < needed:
        raise Unsuitable(f"This needs {needed} GPUs for vGPUs, and {host.name} has {len(named_takers)}.")
    free = _free(named_takers, needed, host, inventory, ours)
    # With nothing to avoid, the host chooses: before vSphere 8.0.3 only it knows which GPU is in the right MIG mode.
    pin = None
    if needed == 1 and len(free) < len(takers):
        pin = free[0].address
    warnings = []
    if profile.kind == "time-sliced":
        warnings = gpu_modes.time_slicing_checks(host, takers, len(devices))
    return GpuChoice(host, devices, pin, warnings=tuple(warnings))


def _able_to_take(host: Host, profile: Profile, board: Board) -> list[HostGpu]:
    """The GPUs on which the host could start this profile. If it names none as being in that mode, any may be."""
    shared = []
    for gpu in host.gpus:
        if gpu.device_id in board.pci_ids and gpu.graphics_type == "sharedDirect" and not gpu.passthrough:
            shared.append(gpu)
    in_mode = [gpu for gpu in shared if gpu_modes.is_in_mode_for(gpu, profile)]
    return in_mode or shared


def _advertised(host: Host, profile: Profile, board: Board, gpu: HostGpu) -> str:
    """The host's own spelling of a profile. Its prefix varies, so the name is matched and never built."""
    types = {name: parse_vgpu_type(name) for name in host.vgpu_types}
    boards = {name: kind for name, kind in types.items() if kind and kind.board in board.vgpu_boards}
    wanted = (profile.slice.compute if profile.slice else None, profile.memory_gb, profile.series, False)
    for name, kind in boards.items():
        if (kind.compute, kind.memory_gb, kind.series, kind.media) == wanted:
            return name
    same_mode = [name for name, kind in boards.items() if bool(kind.compute) == bool(profile.slice)]
    if not host.vgpu_types:
        mend = f"It offers no vGPU at all. {gpu_modes.AI_ENTERPRISE_MEND}"
    elif profile.series == "c" and gpu_modes.offers_only_graphics_types(host):
        mend = f"It offers only Q, B and A types. {gpu_modes.AI_ENTERPRISE_MEND}"
    elif boards and not same_mode:
        mend = gpu_modes.mig_mend(host, gpu, profile, board)
    else:
        mend = f"It offers: {', '.join(same_mode or host.vgpu_types)}. A newer host driver may add it."
    raise Unsuitable(f"{host.name} does not offer {profile.name}. {mend}")
