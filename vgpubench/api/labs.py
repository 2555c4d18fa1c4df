"""Provisioning, and looking after the lab."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import Unreachable
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.registry import Platforms
from vgpubench.platforms.vsphere import overview
from vgpubench.platforms.vsphere.plan import outline
from vgpubench.spec.scenario import Scenario


def plan(scenario: Scenario, platforms: Platforms, vms_only: bool) -> list[str]:
    _warn_if_it_could_not_run(scenario, platforms)
    if scenario.platform == "local":
        return [f"{scenario.name} runs on this computer, and needs no provisioning."]
    title, steps = f"The plan for {scenario.name}:", []
    if scenario.platform == "vsphere" and platforms.lab.vsphere is None:
        title, steps = "With no vCenter to ask, this is the plan for an empty pool:", outline(scenario, platforms.lab)
    elif scenario.platform == "vsphere":
        plans = platforms.vsphere.pool.checked_plans(scenario)
        title = f"The plan for {scenario.name} on {', '.join(one.choice.host.name for one in plans)}:"
        steps = list(dict.fromkeys(step for one in plans for step in one.steps()))
    lines = [title, *(f"{number:3}. {step}" for number, step in enumerate(steps, 1))]
    if not steps and scenario.platform == "vsphere":
        lines.append("Nothing to change in the VMs.")
    if not vms_only:
        playbooks = platforms.machines.playbooks(scenario.profiles[0], in_vm=scenario.platform == "vsphere")
        lines.append(f"Where they are lacking: {', '.join(playbook.name for playbook in playbooks)}, and the image.")
    return lines


def provision(scenario: Scenario, platforms: Platforms, vms_only: bool) -> list[str]:
    _warn_if_it_could_not_run(scenario, platforms)
    if scenario.platform == "local" or (scenario.platform == "bare-metal" and vms_only):
        return [f"{scenario.name} has no VMs to provision."]
    if scenario.platform == "bare-metal":
        with platforms.bare_metal.provisioned(scenario) as found:
            return [f"{one.docker.host.name} is ready for {scenario.name}. `run` sets its MIG state." for one in found]
    vsphere = platforms.vsphere
    done = vsphere.provision_vms(scenario)
    if not vms_only:
        with vsphere.connected(done.vms) as guests:
            vsphere.set_up(guests, done, scenario)
    inventory = vsphere.pool.inventory()
    running = [overview.describe_vm(vm, inventory) for vm in vsphere.pool.members(inventory) if vm.on]
    changed = (
        "is provisioned"
        if any(one.steps() for one in done.plans)
        else "was already provisioned: nothing changed in the VMs"
    )
    return [*running, f"{scenario.name} {changed}."]


def _warn_if_it_could_not_run(scenario: Scenario, platforms: Platforms) -> None:
    """Its VMs may be wanted all the same."""
    reason = platforms.image_obstacle(scenario)
    if reason is not None:
        platforms.progress.warn(f"`run` will refuse {scenario.name}: {reason}.")


def status(platforms: Platforms) -> Iterator[str]:
    if platforms.lab.vsphere:
        pool = platforms.vsphere.pool
        inventory = pool.inventory()
        yield f"The pool {pool.name} has {len(pool.members(inventory))} VMs."
        yield from (overview.describe_vm(vm, inventory) for vm in pool.members(inventory))
        yield from overview.unreadable_vms(pool, inventory)
        yield from overview.other_pools(pool, inventory)
    for listed in platforms.lab.bare_metal:
        try:
            with platforms.bare_metal.connected(listed) as machine:
                changed = "its MIG state is changed by us" if mig.saved_states(machine) else "as we found it"
                yield f"{listed.address}: {len(machine.listed())} containers of ours; {changed}."
        except VgpubenchError as error:
            yield f"{listed.address}: {error}"
    if not platforms.lab.vsphere and not platforms.lab.bare_metal:
        yield "The lab is this computer, where nothing is provisioned."


def teardown(platforms: Platforms, agreed: Callable[[list[str]], None]) -> str:
    """`agreed` is shown what will go, and raises to keep it."""
    listing, closing, unreached = [], [], []
    with ExitStack() as held:
        if platforms.lab.vsphere:
            platforms.vsphere.claim()
            pool = platforms.vsphere.pool
            inventory = pool.settled_inventory()
            vms = pool.removable(inventory)
            listing += [overview.describe_vm(vm, inventory) for vm in vms]
            unreached += overview.unreadable_vms(pool, inventory)
            closing += [f"The pool {pool.name} is empty."] * (not unreached) + overview.other_pools(pool, inventory)
        machines = []
        for listed in platforms.lab.bare_metal:
            try:
                machine = held.enter_context(platforms.bare_metal.connected(listed, claimed=True))
            except Unreachable as error:
                unreached.append(str(error))
                continue
            if machine.listed() or mig.saved_states(machine) or machine.workspace.holds_files():
                machines.append(machine)
                listing.append(f"{listed.address}: our containers and files; its MIG state goes back to what it was")
        if listing:
            agreed(listing)
        if platforms.lab.vsphere:
            pool.remove(vms, inventory)
        for machine in machines:
            machine.clear()
            if mig.saved_states(machine):
                platforms.machines.image.bring_to(machine.workspace, machine.docker)
                mig.restore(machine)
            machine.workspace.empty()
    if unreached:
        raise VgpubenchError("\n".join([*closing, *unreached]))
    return "\n".join(closing) or "Nothing of ours is left."
