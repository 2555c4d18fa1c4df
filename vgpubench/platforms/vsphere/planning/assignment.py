"""Assigns a VM, and a fast network adapter, to each of one host's tenants. Pure."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.ownership import Mark, is_adopted, members, number_of, pool_of, vm_name
from vgpubench.platforms.vsphere.planning.gpu_choice import Unsuitable
from vgpubench.platforms.vsphere.planning.lookup import find_on_host, find_vm
from vgpubench.platforms.vsphere.state import EsxiHost, FastNic, Inventory, VmState
from vgpubench.spec.lab import Vsphere
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class AssignedVm:
    """The member of the pool that a tenant gets."""

    name: str
    number: int
    existing: VmState | None
    """None if it must be cloned."""


def assign_clones(
    config: Vsphere, inventory: Inventory, pool_name: str, host: EsxiHost, needed: int, taken_numbers: Collection[int]
) -> list[AssignedVm]:
    """Assign the pool's VMs for this host, and then new clones with the lowest free numbers.

    `taken_numbers` are those of the VMs on the scenario's other hosts, and in other lanes.
    """
    available = [vm for vm in members(inventory.vms, pool_name) if number_of(vm) not in taken_numbers]
    assigned = []
    for vm in _reusable_vms(available, host)[:needed]:
        assigned.append(AssignedVm(vm.name, number_of(vm), vm))

    used_numbers = {*taken_numbers, *map(number_of, available)}
    free_numbers = (number for number in itertools.count(1) if number not in used_numbers)
    while len(assigned) < needed:
        number = next(free_numbers)
        name = vm_name(pool_name, number)
        _refuse_name_in_use(name, inventory)
        assigned.append(AssignedVm(name, number, None))

    assigned.sort(key=lambda vm: vm.number)
    highest_number = assigned[-1].number
    if config.addresses and highest_number > len(config.addresses):
        raise Unsuitable(f"`vsphere.addresses` has {len(config.addresses)} addresses, and {highest_number} are needed.")
    return assigned


def assign_listed_vms(
    config: Vsphere, inventory: Inventory, pool_name: str, host: EsxiHost, needed: int, taken_numbers: Collection[int]
) -> list[AssignedVm]:
    """Assign the first of `vsphere.vms` that are free on this host. A VM's number is its place in that list."""
    on_host = []
    for number, name in enumerate(config.vms, 1):
        vm = find_vm(name, "vms", inventory)
        if vm.is_template:
            raise VgpubenchError(f"`vsphere.vms`: {name} is a template.")
        if pool_of(vm) not in (None, pool_name):
            raise VgpubenchError(f"`vsphere.vms`: {name} belongs to the pool {pool_of(vm)}.")
        if vm.host == host.ref and number not in taken_numbers:
            on_host.append(AssignedVm(name, number, vm))
    if len(on_host) < needed:
        raise VgpubenchError(f"This needs {needed} VMs, and {len(on_host)} of `vsphere.vms` are free on {host.name}.")
    return on_host[:needed]


def assign_fast_nics(
    scenario: Scenario, config: Vsphere, host: EsxiHost, inventory: Inventory, ours: Sequence[VmState]
) -> Sequence[FastNic | None]:
    """Each tenant's fast adapter, if the scenario has `vm.nic`.

    Tenants share an SR-IOV adapter, and need a passthrough one each.
    """
    backing = scenario.vm.nic
    tenant_count = len(scenario.per_host)
    if backing is None:
        return [None] * tenant_count

    taken_addresses: set[str] = set()
    for vm in inventory.others_running_on(host, ours):
        taken_addresses.update(vm.passthrough_addresses)
    allowed = [nic for nic in host.nic_offers if nic.backing == backing and config.nic_address in (None, nic.address)]
    free = [nic for nic in allowed if nic.address not in taken_addresses]
    needed = tenant_count if backing == "passthrough" else 1
    if len(free) < needed:
        where = f" at {config.nic_address}" if config.nic_address else ""
        raise Unsuitable(
            f"{host.name} offers {len(free)} of the {needed} free {backing} network adapters{where} that this needs. "
            "In the vSphere client open Configure > PCI Devices, and choose Toggle Passthrough or Configure SR-IOV."
        )

    if backing == "passthrough":
        return free[:tenant_count]
    port_group = find_on_host(config.nic_network, "nic_network", inventory.networks_of(host))
    return [replace(free[0], network=port_group)] * tenant_count


def _reusable_vms(pool_members: Sequence[VmState], host: EsxiHost) -> list[VmState]:
    """Our clones on the host, then those that were made for it and can be moved back. One for each number."""
    on_host: dict[int, VmState] = {}
    for vm in pool_members:
        if vm.host == host.ref and not is_adopted(vm):
            on_host.setdefault(number_of(vm), vm)

    moved_away: dict[int, VmState] = {}
    for vm in pool_members:
        was_moved = vm.host != host.ref and vm.setting(Mark.HOST) == host.name
        if was_moved and host.reaches_datastores_of(vm) and number_of(vm) not in on_host:
            moved_away[number_of(vm)] = vm
    return [*on_host.values(), *moved_away.values()]


def _refuse_name_in_use(name: str, inventory: Inventory) -> None:
    for vm in inventory.vms:
        if vm.name != name:
            continue
        if not vm.is_readable:
            raise VgpubenchError(f"{name} is still being created, or cannot be read. Wait for vCenter, then try again.")
        raise VgpubenchError(
            f"A VM named {name} exists and is not ours, so it is left alone. Rename it, or set another `vsphere.pool`."
        )
