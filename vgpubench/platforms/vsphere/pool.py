"""Our numbered VMs in one vCenter: reads them, plans for them, and has the plans carried out."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.keys import public_keys
from vgpubench.hosts.places import Place
from vgpubench.hosts.tenants import Unreachable
from vgpubench.platforms.vsphere import ownership
from vgpubench.platforms.vsphere.changes import CLONE_LIMIT_S, Changes
from vgpubench.platforms.vsphere.host_facts import read_host_facts, read_scheduler
from vgpubench.platforms.vsphere.inventory import read_inventory
from vgpubench.platforms.vsphere.planning.gpu_choice import nvlink_checks
from vgpubench.platforms.vsphere.planning.placement import placement_checks
from vgpubench.platforms.vsphere.planning.places import HostPlace, PlaceFinder
from vgpubench.platforms.vsphere.planning.plan import HostPlan
from vgpubench.platforms.vsphere.planning.planner import Planner
from vgpubench.platforms.vsphere.session import Session, wait_until
from vgpubench.platforms.vsphere.state import Inventory, MoRef, VmState
from vgpubench.platforms.vsphere.vm_state import read_vms
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.records import HostFacts
from vgpubench.spec.files import most_vsphere_tenants
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class Provisioned:
    """A scenario's running VMs, and the plans that made them so."""

    plans: tuple[HostPlan, ...]
    """One for each of the scenario's hosts."""
    vms: tuple[VmState, ...]
    """In the order of the scenario's tenants."""
    checks: tuple[Check, ...]
    """Of their placement, just after they were powered on."""


class Pool:
    """The pool that a lab file means. Making one logs in to vCenter."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        assert lab.vsphere is not None
        self.config = lab.vsphere
        self.name = ownership.pool_name_for(self.config)
        self.session = Session(self.config)
        self._lab = lab
        self._progress = progress
        self._changes = Changes(self.session, self.name, progress)
        self._provisioned_hosts: set[MoRef] = set()
        self._planning = threading.Lock()
        self._held_numbers: set[int] = set()
        """Of the VMs that lanes hold."""

    def close(self) -> None:
        """Log out."""
        self.session.close()

    # Reading

    def inventory(self) -> Inventory:
        """The inventory as it is now."""
        return read_inventory(self.session, self.config)

    def settled_inventory(self) -> Inventory:
        """The inventory once no task is at work on our VMs or the template.

        Tasks outlive a command that was killed, and a plan that did not wait for them would clone a VM twice.
        """
        inventory = self.inventory()
        tasks = self._unfinished_tasks(inventory)
        if not tasks:
            return inventory
        with self._progress.task(f"Waiting for {len(tasks)} tasks on our VMs or the template"):
            self.session.wait_for_tasks(dict.fromkeys(tasks, "wait for an earlier task"), CLONE_LIMIT_S)
        return self.inventory()

    def _unfinished_tasks(self, inventory: Inventory) -> list[MoRef]:
        recent_tasks: list[MoRef] = []
        for vm in inventory.vms:
            is_member = ownership.pool_of(vm) == self.name
            has_our_name = vm.name.startswith(ownership.VM_NAME_PREFIX + self.name)  # a clone has no marks yet
            if is_member or has_our_name or vm.name == self.config.template:
                recent_tasks += vm.recent_tasks
        states = self.session.read(recent_tasks, ["info.state"])
        return [task for task, properties in states.items() if properties["info.state"] in ("queued", "running")]

    def members(self, inventory: Inventory) -> list[VmState]:
        """The pool's VMs, by number."""
        return ownership.members(inventory.vms, self.name)

    def running_members(self, inventory: Inventory) -> list[VmState]:
        """Those of the pool's VMs that are on."""
        return [vm for vm in self.members(inventory) if vm.on]

    def host_facts(self, vms: Sequence[VmState]) -> list[HostFacts]:
        """The settings of each of these running VMs' hosts."""
        inventory = self.inventory()
        facts = []
        for vm in vms:
            host = inventory.host_of(vm)
            if host is None:
                raise VgpubenchError(f"The host of {vm.name} has left the inventory. Run the command again.")
            facts.append(read_host_facts(self.session, vm, host))
        return facts

    def guest_addresses(self, vms: Sequence[VmState], limit_s: float) -> list[str]:
        """Each VM's IP address: its static one, or else the one that VMware Tools reports within the limit."""
        if self.config.addresses:
            return [str(self.config.addresses[ownership.number_of(vm) - 1].ip) for vm in vms]
        refs = [vm.ref for vm in vms]
        addresses: dict[MoRef, str] = {}

        def poll() -> bool:
            for vm in read_vms(self.session, refs):
                if vm.address:
                    addresses[vm.ref] = vm.address
            return len(addresses) == len(vms)

        with self._progress.task("Waiting for the guests' addresses"):
            all_are_known = wait_until(poll, limit_s)
            if not all_are_known:
                names = ", ".join(vm.name for vm in vms if vm.ref not in addresses)
                raise VgpubenchError(
                    f"{names} reported no address. Check that the template has open-vm-tools and the network has "
                    "DHCP, or set `vsphere.addresses`."
                )
        return [addresses[ref] for ref in refs]

    # Planning

    def plans(self, scenario: Scenario, inventory: Inventory, lab: Lab | None = None) -> list[HostPlan]:
        """A plan for each of the scenario's hosts. Raises `Unsuitable` if the lab is not set up for it.

        `lab` is that of a place, which names one host and GPU.
        """
        vcpus = self._lab.vm.vcpus or scenario.vm.vcpus
        memory_gb = self._lab.vm.memory_gb or scenario.vm.memory_gb
        # Counting loads every scenario file, and only a size that is not given depends on it.
        most_tenants = len(scenario.per_host) if vcpus and memory_gb else self._most_tenants
        return Planner(
            scenario, lab or self._lab, inventory, self.name, self._ssh_keys, most_tenants, self._held_numbers
        ).plans()

    def named_places(self, scenarios: Sequence[Scenario]) -> dict[str, list[Place]]:
        """By scenario, each host and GPU that could take it now."""
        inventory = self.inventory()
        ours = [vm for vm in inventory.vms if ownership.pool_of(vm) == self.name or vm.name in self.config.vms]
        finder = PlaceFinder(self._lab, inventory, ours, self._most_tenants, partial(read_scheduler, self.session))
        return {scenario.name: finder.named_places(scenario) for scenario in scenarios}

    def checked_plans(self, scenario: Scenario, lab: Lab | None = None) -> list[HostPlan]:
        """Plans that can be carried out now. Raises if one of their preflight checks fails."""
        tasks_are_ours = bool(self._held_numbers)
        plans = self.plans(scenario, self.inventory() if tasks_are_ours else self.settled_inventory(), lab)
        if not self._ssh_keys and not self.config.vms:
            self._progress.warn("no SSH key was found, so nobody can log in to the VMs. Set `ssh.key_file`.")
        checks: list[Check] = []
        for plan in plans:
            checks += plan.checks
        enforce(checks, "Nothing was changed.", self._progress)
        return plans

    @cached_property
    def _ssh_keys(self) -> list[str]:
        return public_keys(self._lab.ssh.key_file)

    @cached_property
    def _most_tenants(self) -> int:
        return most_vsphere_tenants()

    # Provisioning

    def provision(self, scenario: Scenario) -> Provisioned:
        """Make the pool match the scenario, and check that its VMs run where they should."""
        return self._carry_out(self.checked_plans(scenario))

    @contextlib.contextmanager
    def provisioned_at(self, scenario: Scenario, place: HostPlace) -> Iterator[Provisioned]:
        """Give the scenario VMs of its own at this place, beside those of other lanes. They go off at the end."""
        plan = self._hold_vms(scenario, place)
        numbers = {desired.number for desired in plan.desired_vms}
        try:
            provisioned = self._carry_out([plan])
            if place.is_pinned:
                _refuse_unknown_gpu(provisioned.checks)
            yield provisioned
        except VgpubenchError:
            self._power_off_lane(numbers)
            raise
        else:
            self._power_off_lane(numbers)
        finally:
            with self._planning:
                self._held_numbers -= numbers

    def _hold_vms(self, scenario: Scenario, place: HostPlace) -> HostPlan:
        """Plan for one lane, and keep its VMs from the others."""
        with self._planning:
            self._refuse_lost_host(place)
            (plan,) = self.checked_plans(scenario, place.lab)
            # Those that are left running go off now, or another lane would find them on its GPU, or take them first.
            self._changes.power_off([vm for vm in plan.to_power_off if ownership.pool_of(vm) == self.name])
            self._held_numbers.update(desired.number for desired in plan.desired_vms)
        own_refs = [desired.existing.ref for desired in plan.desired_vms if desired.existing]
        return replace(plan, to_power_off=tuple(vm for vm in plan.to_power_off if vm.ref in own_refs))

    def _refuse_lost_host(self, place: HostPlace) -> None:
        for host in self.inventory().hosts:
            if host.name == place.host and host.unusable_because:
                raise Unreachable(f"The host {host.name} {host.unusable_because}.")

    def _power_off_lane(self, numbers: Collection[int]) -> None:
        try:
            vms = [vm for vm in self.members(self.inventory()) if ownership.number_of(vm) in numbers]
            self._changes.power_off(vms)
        except VgpubenchError as error:  # the next plan tries again
            self._progress.warn(f"the VMs are still on: {error}")

    def _carry_out(self, plans: Sequence[HostPlan]) -> Provisioned:
        self._provisioned_hosts.update(plan.host.ref for plan in plans)
        refs = self._changes.apply(plans)

        inventory = self.inventory()
        vms = inventory.vms_of(refs)
        checks = _placement_checks(vms, plans, inventory)
        enforce(checks, "The VMs are left as they are, for you to look at.", self._progress)
        return Provisioned(tuple(plans), tuple(vms), tuple(checks))

    def placement_checks(self, provisioned: Provisioned) -> list[Check]:
        """Check again that the VMs run where they were planned."""
        inventory = self.inventory()
        vms = inventory.vms_of([vm.ref for vm in provisioned.vms])
        return _placement_checks(vms, provisioned.plans, inventory)

    def power_off(self) -> None:
        """Power off our VMs on the hosts that we have provisioned. On others, another lab file may be using them."""
        vms = [vm for vm in self.members(self.inventory()) if vm.host in self._provisioned_hosts]
        self._changes.power_off(vms)

    # Tearing down

    def removable_members(self, inventory: Inventory) -> list[VmState]:
        """The pool's VMs. Raises if they may be a colleague's."""
        vms = self.members(inventory)
        with contextlib.suppress(InputError):  # an unreadable key file must not stand in the way of a teardown
            ownership.refuse_colleagues_pool(vms, self.config, self._ssh_keys)
        return vms

    def remove(self, vms: Sequence[VmState], inventory: Inventory) -> None:
        """Destroy those of the VMs that are our clones, and give the adopted ones back."""
        self._changes.remove(vms, inventory)


def enforce(checks: Sequence[Check], consequence: str, progress: Progress) -> None:
    """Raise if a check has failed, with `consequence` as the last line. Otherwise warn of those that did not pass."""
    failures = [f"{check.name.capitalize()}: {check.detail}" for check in checks if check.outcome == "fail"]
    if failures:
        raise VgpubenchError("\n".join([*dict.fromkeys(failures), consequence]))
    for check in checks:
        if check.outcome != "pass":
            progress.warn(check.detail)


def _refuse_unknown_gpu(checks: Sequence[Check]) -> None:
    """Two lanes could share a GPU unnoticed, on a host that does not say where their VMs are."""
    for check in checks:
        if check.name == "placement" and check.outcome == "unverified":
            raise VgpubenchError(f"No other scenario can run beside it: {check.detail}")


def _placement_checks(vms: Sequence[VmState], plans: Sequence[HostPlan], inventory: Inventory) -> list[Check]:
    """Check all of a scenario's hosts. `vms` are the tenants' in order, without any that has been deleted."""
    vms_per_host = len(plans[0].desired_vms)
    if len(vms) < vms_per_host * len(plans):
        return [Check(name="placement", outcome="fail", detail="a VM has disappeared.")]
    checks = []
    for position, plan in enumerate(plans):
        first = position * vms_per_host
        checks += placement_checks(vms[first : first + vms_per_host], plan.choice, inventory)
    for plan in plans:
        checks += nvlink_checks(plan.choice)
    return checks
