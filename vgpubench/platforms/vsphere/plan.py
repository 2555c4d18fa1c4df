"""Works out what must change for the pool to match a scenario. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.gpus.profiles import Profile
from vgpubench.platforms.size import Size, fitting_size
from vgpubench.platforms.vsphere import cloning
from vgpubench.platforms.vsphere.capacity import capacity_checks
from vgpubench.platforms.vsphere.gpu_choice import GpuChoice, choose_gpus
from vgpubench.platforms.vsphere.guestinfo import guestinfo
from vgpubench.platforms.vsphere.nic_choice import choose_nics
from vgpubench.platforms.vsphere.ownership import (
    OWNER,
    is_adopted,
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
    describe_devices,
    describe_settings,
    differences,
    start_order,
    vm_settings,
)
from vgpubench.platforms.vsphere.state import Host, Inventory, Named, Vm, same_host
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Lab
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
            if changes := differences(seat, seat.vm) if seat.vm else _all_of(seat):
                steps.append(f"configure {seat.name}: {'; '.join(changes)}")
        if names := [seat.name for seat in self.seats if drs_may_move(seat.vm, host)]:
            steps.append(f"turn DRS off for {', '.join(names)}")
        return steps + [f"power on {self.seats[i].name} ({self.seats[i].profile})" for i in self.start]


def drs_may_move(vm: Vm | None, host: Host) -> bool:
    return host.drs and (vm is None or host.drs_overrides.get(vm.ref, True))


def make_plans(
    scenario: Scenario, lab: Lab, inventory: Inventory, pool: str, keys: Sequence[str], most_tenants: int
) -> list[Plan]:
    """One for each of the scenario's hosts."""
    assert lab.vsphere is not None
    config, ours = lab.vsphere, members(inventory.vms, pool)
    models = [vm for vm in inventory.vms if vm.name in (config.vms or (config.template,))]
    at_hand = [*ours, *(vm for vm in models if config.vms and pool_of(vm) is None)]
    refuse_a_colleagues(ours, config, keys)
    oldest = min((vm.hardware_version for vm in models or ours), default=0)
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
        if clones := sum(vm is None for _, _, vm in places):
            source = cloning.clone_source(config, host, inventory)
            checks += [cloning.firmware_check(source.template), cloning.space_check(source, clones)]
        seats, nics = [], choose_nics(scenario, config, host, inventory, at_hand)
        for (name, slot, vm), profile, devices, nic in zip(
            places, scenario.per_host, choice.devices, nics, strict=True
        ):
            adopted = vm is not None and (is_adopted(vm) or pool_of(vm) is None)
            model = vm or (source.template if source else None)
            assert model is not None
            guest = {} if adopted else guestinfo(name, slot, config, lab.ssh.user, keys, fast_nic=nic is not None)
            network = cloning.network_for(config, host, inventory, model)
            if adopted:
                checks += [cloning.firmware_check(model), *_adoption_checks(model, network, host)]
            settings, adopt = (
                vm_settings(scenario, guest | {OWNER: owner_mark(keys)}, nic),
                adopted and pool_of(model) is None,
            )
            seats.append(Seat(name, slot, profile.name, devices, size, settings, network, vm, adopt, nic))
        plans.append(Plan(choice, tuple(seats), source, (), (), tuple(checks)))
    # The same pool may be at work on a host of another lab file.
    hosts = [one.ref for one in inventory.hosts if any(same_host(name, one.name) for name in config.all_hosts)]
    hosts += [plan.choice.host.ref for plan in plans]
    seated = [seat.vm for plan in plans for seat in plan.seats if seat.vm]
    spare = [vm for vm in ours if (vm.on or vm.suspended) and vm.host in hosts and vm not in seated]
    if not spare and all(_is_running(plan, inventory) for plan in plans):
        return plans
    stop = tuple(vm for vm in sorted([*seated, *spare], key=slot_of) if vm.on or vm.suspended)
    return [replace(plan, stop=() if i else stop, start=tuple(start_order(scenario))) for i, plan in enumerate(plans)]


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


def _adoption_checks(vm: Vm, network: Named | None, host: Host) -> list[Check]:
    lost = [*map(str, vm.gpus), *["resource limits"] * vm.limited]
    if network and network.key != vm.network:
        lost.append(f"the network {vm.network}")
    if host.drs and host.drs_overrides.get(vm.ref):
        lost.append("its DRS automation level")
    if pool_of(vm) is not None or not lost:
        return []
    return [Check(name="adoption", outcome="warn", detail=f"{vm.name} loses, also after teardown: {', '.join(lost)}.")]


def outline(scenario: Scenario, lab: Lab) -> list[str]:
    """The steps for an empty pool, as far as they can be known with no vCenter to ask."""
    vcpus, memory_gb = lab.vm.vcpus or scenario.vm.vcpus, lab.vm.memory_gb or scenario.vm.memory_gb
    size = str(Size(vcpus, memory_gb)) if vcpus and memory_gb else "a size that fits the host"
    names = [vm_name("POOL", position + 1) for position in range(len(scenario.seats))]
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


def _all_of(seat: Seat) -> list[str]:
    network = [f"network {seat.network.name}"] if seat.network else []
    network += [str(seat.fast_nic)] * bool(seat.fast_nic)
    return [*_hardware(seat.size, describe_devices(seat.devices)), *network, *describe_settings(seat.settings)]
