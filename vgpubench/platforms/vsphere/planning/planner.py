"""Works out what must change for the pool to match a scenario. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.size import fitting_size
from vgpubench.platforms.vsphere.ownership import (
    is_adopted,
    is_configured,
    members,
    number_of,
    owner_mark,
    pool_of,
    refuse_colleagues_pool,
)
from vgpubench.platforms.vsphere.planning import preflight
from vgpubench.platforms.vsphere.planning.assignment import (
    AssignedVm,
    assign_clones,
    assign_fast_nics,
    assign_listed_vms,
)
from vgpubench.platforms.vsphere.planning.cloning import (
    DEVICE_GROUP_HARDWARE_VERSION,
    DYNAMIC_DIRECTPATH_HARDWARE_VERSION,
    Cloning,
    clone_hardware_version,
    is_new_clone,
    minimum_disk_gb,
    plan_cloning,
)
from vgpubench.platforms.vsphere.planning.desired_vm import DesiredVm, differences, scenario_settings
from vgpubench.platforms.vsphere.planning.gpu_choice import GpuChoice, choose_gpus
from vgpubench.platforms.vsphere.planning.guestinfo import CloudInit, addressing_for
from vgpubench.platforms.vsphere.planning.lookup import find_on_host
from vgpubench.platforms.vsphere.planning.placement import placement_checks
from vgpubench.platforms.vsphere.planning.plan import HostPlan, start_order_for
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, VirtualNetwork, VmState, is_host_named
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


class Planner:
    """Makes the plans for one scenario from one reading of the inventory.

    `most_tenants` is the most that any scenario puts on a host, which decides a VM size that is not given.
    `held_numbers` are those of the VMs that other lanes hold. Those are neither used nor powered off.
    """

    def __init__(
        self,
        scenario: Scenario,
        lab: Lab,
        inventory: Inventory,
        pool_name: str,
        ssh_keys: Sequence[str],
        most_tenants: int,
        held_numbers: Collection[int] = (),
    ) -> None:
        assert lab.vsphere is not None
        self._scenario = scenario
        self._lab = lab
        self._config = lab.vsphere
        self._inventory = inventory
        self._pool_name = pool_name
        self._ssh_keys = tuple(ssh_keys)
        self._most_tenants = most_tenants
        self._held_numbers = held_numbers
        self._members = [vm for vm in members(inventory.vms, pool_name) if number_of(vm) not in held_numbers]
        self._listed_vms = [vm for vm in inventory.vms if vm.name in self._config.vms]
        to_adopt = [vm for vm in self._listed_vms if pool_of(vm) is None]
        self._ours = [*self._members, *to_adopt]

    def plans(self) -> list[HostPlan]:
        """A plan for each of the scenario's hosts."""
        refuse_colleagues_pool(self._members, self._config, self._ssh_keys)
        plans = []
        taken_numbers = set(self._held_numbers)
        choices = choose_gpus(
            self._scenario, self._config, self._inventory, self._ours, self._lowest_hardware_version()
        )
        for choice in choices:
            plan = self._plan_for_host(choice, taken_numbers)
            taken_numbers.update(desired.number for desired in plan.desired_vms)
            plans.append(plan)
        return self._with_restart(plans)

    def _lowest_hardware_version(self) -> int:
        """A new clone is upgraded, so only the VMs that we keep as they are can be too old for a device."""
        configured_members = [vm for vm in self._members if is_configured(vm)]
        kept_vms = self._listed_vms if self._config.vms else configured_members
        return min((vm.hardware_version for vm in kept_vms), default=DYNAMIC_DIRECTPATH_HARDWARE_VERSION)

    def _plan_for_host(self, choice: GpuChoice, taken_numbers: Collection[int]) -> HostPlan:
        """What one host's VMs should be, with the preflight checks. It does not power any VM off or on yet."""
        scenario = self._scenario
        host = choice.host
        assigned_vms = self._assign_vms(host, taken_numbers)
        size = fitting_size(scenario, self._lab, host.cores, host.memory_mb // 1024, self._most_tenants)
        other_vms = self._inventory.others_running_on(host, self._ours)
        checks = [
            preflight.host_memory_check(size, len(assigned_vms), host, other_vms),
            preflight.host_cores_check(size, len(assigned_vms), host),
            *preflight.drs_checks(host),
            *choice.warnings,
            *preflight.unified_memory_checks(scenario),
        ]

        cloning = None
        to_clone = [assigned for assigned in assigned_vms if assigned.existing is None]
        if to_clone:
            cloning = plan_cloning(self._config, host, self._inventory)
            checks += preflight.cloning_checks(cloning, len(to_clone))

        fast_nics = assign_fast_nics(scenario, self._config, host, self._inventory, self._ours)
        desired_vms = []
        for position, assigned in enumerate(assigned_vms):
            vm = assigned.existing
            desired = DesiredVm(
                name=assigned.name,
                number=assigned.number,
                existing=vm,
                profile_name=scenario.per_host[position].name,
                size=size,
                gpus=choice.devices_by_tenant[position],
                device_group=choice.device_group,
                fast_nic=fast_nics[position],
                network=self._network_for(vm, cloning, host),
                settings=scenario_settings(scenario, owner_mark(self._ssh_keys), fast_nics[position]),
            )
            if vm is not None and (is_adopted(vm) or desired.must_be_adopted):
                checks += preflight.adoption_checks(desired, vm)
            else:
                desired, warnings = self._with_needs_of_clone(desired, host)
                checks += warnings
            desired_vms.append(desired)
        return HostPlan(choice, tuple(desired_vms), cloning, tuple(checks))

    def _assign_vms(self, host: EsxiHost, taken_numbers: Collection[int]) -> list[AssignedVm]:
        needed = len(self._scenario.per_host)
        if self._config.vms:
            return assign_listed_vms(self._config, self._inventory, self._pool_name, host, needed, taken_numbers)
        return assign_clones(self._config, self._inventory, self._pool_name, host, needed, taken_numbers)

    def _network_for(self, vm: VmState | None, cloning: Cloning | None, host: EsxiHost) -> VirtualNetwork | None:
        """The network to move a VM to, or None if it keeps its own. Raises if its adapters will not do."""
        if vm is None:
            assert cloning is not None
            vm = cloning.template  # its clone will have the same adapters
        if vm.first_nic is None:
            raise VgpubenchError(f"{vm.name} has no network adapter. Add a VMXNET 3.")
        if len(vm.macs) > 1 and self._config.addresses:
            raise VgpubenchError(
                f"{vm.name} has {len(vm.macs)} network adapters, and a static address needs it to have one."
            )
        if not self._config.network:
            return None
        return find_on_host(self._config.network, "network", self._inventory.networks_of(host))

    def _with_needs_of_clone(self, desired: DesiredVm, host: EsxiHost) -> tuple[DesiredVm, list[Check]]:
        """Add what only our own clones get: cloud-init data, a hardware version and a disk size.

        Also return a warning if the disk is too small and cannot be extended.
        """
        vm = desired.existing
        addressing = addressing_for(desired.number, self._config)
        desired = replace(desired, cloud_init=CloudInit(desired.name, addressing, self._lab.ssh.user, self._ssh_keys))

        if desired.device_group:
            desired = replace(desired, minimum_hardware_version=DEVICE_GROUP_HARDWARE_VERSION)
        elif is_new_clone(vm):
            desired = replace(desired, minimum_hardware_version=clone_hardware_version(host))

        disk_gb = minimum_disk_gb(self._config, vm)
        if vm and vm.needs_larger_disk(disk_gb) and (vm.has_child_disk or vm.snapshot):
            return desired, [preflight.unextendable_disk_warning(vm, disk_gb)]
        return replace(desired, minimum_disk_gb=disk_gb), []

    def _with_restart(self, plans: list[HostPlan]) -> list[HostPlan]:
        """Make the plans power our VMs off and the scenario's on, unless exactly those already run as they should."""
        reused_vms = []
        for plan in plans:
            reused_vms += [desired.existing for desired in plan.desired_vms if desired.existing]
        surplus_vms = self._surplus_vms(plans, reused_vms)
        if not surplus_vms and all(self._already_runs(plan) for plan in plans):
            return plans

        vms_by_number = sorted([*reused_vms, *surplus_vms], key=number_of)
        to_power_off = tuple(vm for vm in vms_by_number if not vm.is_powered_off)
        start_order = tuple(start_order_for(self._scenario))
        first, *others = [replace(plan, start_order=start_order) for plan in plans]
        resource_pool_checks = preflight.resource_pool_checks(plans, self._inventory, to_power_off)
        first = replace(first, to_power_off=to_power_off, checks=(*first.checks, *resource_pool_checks))
        return [first, *others]

    def _surplus_vms(self, plans: Sequence[HostPlan], reused_vms: Sequence[VmState]) -> list[VmState]:
        """The pool's running or suspended VMs that the scenario does not use.

        Only this lab's hosts count, because the same pool may be at work on a host of another lab file.
        """
        lab_hosts = [host.ref for host in self._inventory.hosts if is_host_named(host.name, self._config.all_hosts)]
        lab_hosts += [plan.host.ref for plan in plans]
        return [vm for vm in self._members if not vm.is_powered_off and vm.host in lab_hosts and vm not in reused_vms]

    def _already_runs(self, plan: HostPlan) -> bool:
        """Whether each of the plan's VMs is ours, is as it should be, and runs where it should."""
        vms = []
        for desired in plan.desired_vms:
            if desired.existing is None or desired.must_be_adopted or differences(desired, desired.existing):
                return False
            vms.append(desired.existing)
        checks = placement_checks(vms, plan.choice, self._inventory)
        return all(check.outcome != "fail" for check in checks)
