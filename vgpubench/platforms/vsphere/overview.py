"""The lines in which `status`, `provision` and `teardown` say what is in the lab. Pure."""

from collections import Counter
from collections.abc import Iterable

from vgpubench.platforms.vsphere.ownership import Mark, is_adopted, pool_of, unreadable_members
from vgpubench.platforms.vsphere.planning.placement import reported_gpu_address
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, VmState


def describe_vms(vms: Iterable[VmState], inventory: Inventory) -> list[str]:
    """A line for each VM: its state, scenario, devices, size and place."""
    return [_describe_vm(vm, inventory.host_of(vm)) for vm in vms]


def describe_unreadable_vms(pool_name: str, inventory: Inventory) -> list[str]:
    """A line for each VM that has one of the pool's names, and whose marks cannot be read."""
    reason = "cannot be read, so it is left alone. Its host or datastore may be offline."
    return [f"{vm.name} {reason}" for vm in unreadable_members(inventory.vms, pool_name)]


def describe_other_pools(pool_name: str, inventory: Inventory) -> list[str]:
    """A line for each pool that is not ours."""
    sizes = Counter(pool_of(vm) for vm in inventory.vms)
    lines = []
    for name, size in sizes.items():
        if name not in (None, pool_name):
            lines.append(f"The pool {name} ({size} VMs) is someone else's, unless `vsphere.pool` names it.")
    return lines


def _describe_vm(vm: VmState, host: EsxiHost | None) -> str:
    facts = [
        "on" if vm.on else "off",
        vm.setting(Mark.SCENARIO) or "not configured",
        ", ".join(map(str, vm.gpus)) or "no GPU",
    ]
    if vm.fast_nic:
        facts.append(str(vm.fast_nic))
    facts.append(f"{vm.vcpus} vCPUs, {vm.memory_mb / 1024:g} GB")
    if host:
        facts.append(_describe_place(vm, host))
    if vm.on and vm.address:
        facts.append(vm.address)
    if is_adopted(vm):
        facts.append("adopted, so never destroyed")
    return f"{vm.name}: {'; '.join(facts)}"


def _describe_place(vm: VmState, host: EsxiHost) -> str:
    gpu_address = reported_gpu_address(vm, host)
    if vm.on and gpu_address:
        return f"{host.name} {gpu_address}"
    return host.name
