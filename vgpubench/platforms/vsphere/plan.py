"""Works out what must change for the pool to match a scenario. Pure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vgpubench.gpus.profiles import Profile
from vgpubench.platforms.size import Size, fitting_size
from vgpubench.platforms.vsphere import cloning, growth
from vgpubench.platforms.vsphere.capacity import capacity_checks, resource_pool_checks
from vgpubench.platforms.vsphere.gpu_choice import GpuChoice, choose_gpus
from vgpubench.platforms.vsphere.guestinfo import Guest, interface_for
from vgpubench.platforms.vsphere.nic_choice import choose_nics
from vgpubench.platforms.vsphere.nvlink import GROUP_HARDWARE
from vgpubench.platforms.vsphere.ownership import (
    OWNER,
    is_adopted,
    is_configured,
    members,
    owner_mark,
    pool_of,
    refuse_a_colleagues,
    slot_of,
    vm_name,
)
from vgpubench.platforms.vsphere.placement import placement_checks
from vgpubench.platforms.vsphere.places import adopted_places, pooled_places
from vgpubench.platforms.vsphere.seats import (
    Seat,
    describe_gpus,
    describe_settings,
    differences,
    has_unified_memory,
    start_order,
    vm_settings,
)
from vgpubench.platforms.vsphere.state import Host, Inventory, Vm, same_host
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Lab, Vsphere
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class Plan:
    choice: GpuChoice
    seats: tuple[Seat, ...]
    """In the order of the scenario's tenants."""
    source: cloning.Source | None
    stop: tuple[Vm, ...]
    start: tuple[int, ...]
    """Positions in `seats`. Slices never move, so all start together, on an empty GPU, or none does."""
    checks: tuple[Check, ...]

    def steps(self) -> list[str]:
        host, steps = self.choice.host, [f"power off {vm.name}" for vm in self.stop]
        for seat in self.seats:
            if seat.vm is None and self.source:
                kind = "linked" if self.source.linked else "full"
                steps.append(f"clone {seat.name} from {self.source.template.name} ({kind})")
            elif seat.adopt:
                steps.append(f"adopt {seat.name}")
        steps += [f"move {s.name} back to {host.name}" for s in self.seats if s.vm and s.vm.host != host.ref]
        for seat in self.seats:
            if changes := differences(seat, seat.vm) if seat.vm else _all_of(seat, self.source):
                steps.append(f"configure {seat.name}: {'; '.join(changes)}")
        if names := [seat.name for seat in self.seats if drs_may_move(seat.vm, host)]:
            steps.append(f"turn DRS off for {', '.join(names)}")
        return steps + [f"power on {self.seats[i].name} ({self.seats[i].profile})" for i in self.start]


def drs_may_move(vm: Vm | None, host: Host) -> bool:
    override = host.drs_overrides.get(vm.ref) if vm else None
    return host.drs and (override is None or override.enabled)


def make_plans(
    scenario: Scenario, lab: Lab, inventory: Inventory, pool: str, keys: Sequence[str], most_tenants: int
) -> list[Plan]:
    """One for each of the scenario's hosts."""
    assert lab.vsphere is not None
    config, ours = lab.vsphere, members(inventory.vms, pool)
    models = [vm for vm in inventory.vms if vm.name in (config.vms or (config.template,))]
    at_hand = [*ours, *(vm for vm in models if config.vms and pool_of(vm) is None)]
    refuse_a_colleagues(ours, config, keys)
    # A new clone is upgraded, so only the VMs that we keep as they are can be too old for a device.
    kept = models if config.vms else [vm for vm in ours if is_configured(vm)]
    oldest = min((vm.hardware_version for vm in kept), default=growth.DYNAMIC_HARDWARE)
    plans: list[Plan] = []
    for choice in choose_gpus(scenario, config, inventory, at_hand, oldest):
        host, needed = choice.host, len(scenario.per_host)
        if config.vms:
            places = adopted_places(config, inventory, pool, host, needed)
        else:
            taken = [seat.slot for plan in plans for seat in plan.seats]
            places = pooled_places(config, inventory, pool, host, needed, taken)
        size = fitting_size(scenario, lab, host.cores, host.memory_mb // 1024, most_tenants)
        checks, source = capacity_checks(size, needed, host, inventory, at_hand) + _drs_checks(host), None
        checks += [*choice.warnings, *_unified_memory_checks(scenario)]
        if clones := sum(vm is None for _, _, vm in places):
            source = cloning.clone_source(config, host, inventory)
            checks += [cloning.template_firmware_check(source.template), cloning.space_check(source, clones)]
        seats, nics = [], choose_nics(scenario, config, host, inventory, at_hand)
        for (name, slot, vm), profile, devices, nic in zip(
            places, scenario.per_host, choice.devices, nics, strict=True
        ):
            adopted = vm is not None and (is_adopted(vm) or pool_of(vm) is None)
            model = vm or (source.template if source else None)
            assert model is not None
            seat = Seat(
                name=name,
                slot=slot,
                profile=profile.name,
                devices=devices,
                size=size,
                settings=vm_settings(scenario, {OWNER: owner_mark(keys)}, nic),
                network=cloning.network_for(config, host, inventory, model),
                vm=vm,
                adopt=adopted and pool_of(model) is None,
                fast_nic=nic,
                group=choice.group,
            )
            if adopted:
                checks += [cloning.firmware_check(model), *_adoption_checks(seat)]
            else:
                guest = Guest(name, interface_for(slot, config), lab.ssh.user, tuple(keys))
                seat, warnings = _grown(replace(seat, guest=guest), config, host)
                checks += warnings
            seats.append(seat)
        plans.append(Plan(choice, tuple(seats), source, (), (), tuple(checks)))
    # The same pool may be at work on a host of another lab file.
    hosts = [one.ref for one in inventory.hosts if any(same_host(name, one.name) for name in config.all_hosts)]
    hosts += [plan.choice.host.ref for plan in plans]
    seated = [seat.vm for plan in plans for seat in plan.seats if seat.vm]
    spare = [vm for vm in ours if (vm.on or vm.suspended) and vm.host in hosts and vm not in seated]
    if not spare and all(_is_running(plan, inventory) for plan in plans):
        return plans
    stop = tuple(vm for vm in sorted([*seated, *spare], key=slot_of) if vm.on or vm.suspended)
    start = tuple(start_order(scenario))
    first, *others = [replace(plan, start=start) for plan in plans]
    pool_checks = resource_pool_checks(_reservations_gb(plans), inventory, stop)
    return [replace(first, stop=stop, checks=(*first.checks, *pool_checks)), *others]


def _grown(seat: Seat, config: Vsphere, host: Host) -> tuple[Seat, list[Check]]:
    """A clone's seat with the hardware version and disk that it must have, and a warning if it cannot."""
    vm = seat.vm
    hardware_version = 0
    if seat.group:
        hardware_version = GROUP_HARDWARE
    elif vm is None or not is_configured(vm):
        hardware_version = growth.new_hardware_version(host)
    seat = replace(seat, hardware_version=hardware_version)
    disk_gb = growth.wanted_disk_gb(config, vm)
    if vm and (vm.linked or vm.snapshot) and growth.needs_larger_disk(vm, disk_gb):
        return seat, [growth.fixed_disk_check(vm, disk_gb)]
    return replace(seat, disk_gb=disk_gb), []


def _reservations_gb(plans: Sequence[Plan]) -> Counter[Any]:
    """The memory that the VMs will reserve, by resource pool."""
    reservations: Counter[Any] = Counter()
    for plan in plans:
        host = plan.choice.host
        for seat in plan.seats:
            if seat.vm and seat.vm.host == host.ref:
                resource_pool = seat.vm.resource_pool
            elif plan.source:
                resource_pool = plan.source.resource_pool
            else:
                resource_pool = host.root_pool
            reservations[resource_pool] += seat.size.memory_gb
    return reservations


def _is_running(plan: Plan, inventory: Inventory) -> bool:
    vms = [seat.vm for seat in plan.seats if seat.vm and not seat.adopt and not differences(seat, seat.vm)]
    return len(vms) == len(plan.seats) and all(
        c.outcome != "fail" for c in placement_checks(vms, plan.choice, inventory)
    )


def _drs_checks(host: Host) -> list[Check]:
    if not host.drs or host.drs_overridable:
        return []
    mend = "Enable VM automation under the cluster's DRS advanced options."
    return [Check(name="DRS", outcome="warn", detail=f"The cluster ignores VM overrides, so DRS may move ours. {mend}")]


def _unified_memory_checks(scenario: Scenario) -> list[Check]:
    profile = scenario.profiles[0]
    if not scenario.is_distributed or profile.kind != "time-sliced" or has_unified_memory(scenario):
        return []
    detail = (
        f"NCCL may not start on {profile.name}, because a time-sliced vGPU has unified memory only if it is the "
        "whole GPU. If it fails with `operation not supported`, train on whole GPUs or MIG slices."
    )
    return [Check(name="unified memory", outcome="warn", detail=detail)]


def _adoption_checks(seat: Seat) -> list[Check]:
    if not (seat.adopt and seat.vm and seat.vm.suspended):
        return []
    detail = f"{seat.name} is suspended. Adopting it powers it off, and its suspended state is lost."
    return [Check(name="adoption", outcome="warn", detail=detail)]


def outline(scenario: Scenario, lab: Lab) -> list[str]:
    """The steps for an empty pool, as far as they can be known with no vCenter to ask."""
    vcpus, memory_gb = lab.vm.vcpus or scenario.vm.vcpus, lab.vm.memory_gb or scenario.vm.memory_gb
    size = str(Size(vcpus, memory_gb)) if vcpus and memory_gb else "a size that fits the host"
    names = [vm_name("POOL", position + 1) for position in range(len(scenario.profiles))]
    settings = describe_settings(vm_settings(scenario, {"guestinfo.metadata": ""}))
    settings += [f"a {scenario.vm.nic} NIC"] * bool(scenario.vm.nic)
    order = [first + i for first in range(0, len(names), len(scenario.per_host)) for i in start_order(scenario)]
    return [
        *(f"clone {name} from the template" for name in names),
        *(
            f"configure {name}: {'; '.join([*_hardware(size, _unadvertised(profile)), *settings])}"
            for name, profile in zip(names, scenario.profiles, strict=True)
        ),
        *(f"power on {names[i]} ({scenario.profiles[i].name})" for i in order),
    ]


def _unadvertised(profile: Profile) -> str:
    one = {"cpu": "no GPU", "passthrough": "a passthrough GPU"}.get(profile.kind, f"vGPU {profile.name}")
    return one if profile.gpus == 1 else f"{profile.gpus} × {one.removeprefix('a ')}"


def _hardware(size: Size | str, devices: str) -> list[str]:
    return [str(size), "all memory reserved", "EFI without Secure Boot", devices]


def _all_of(seat: Seat, source: cloning.Source | None) -> list[str]:
    """What a new clone must be given, in words."""
    words = _hardware(seat.size, describe_gpus(seat))
    if source and source.template.hardware_version < seat.hardware_version:
        words.append(f"hardware version {seat.hardware_version}")
    if source and growth.needs_larger_disk(source.template, seat.disk_gb):
        words.append(f"a disk of {seat.disk_gb} GB")
    if seat.network:
        words.append(f"network {seat.network.name}")
    if seat.fast_nic:
        words.append(str(seat.fast_nic))
    return [*words, *describe_settings(seat.settings), "cloud-init data"]
