"""Carries out plans, and removes VMs. A VM is changed only after it has been read again and found to be ours."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyVmomi import vim

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere import adoption, specs
from vgpubench.platforms.vsphere.faults import POWER_ON_MEND
from vgpubench.platforms.vsphere.ownership import is_adopted, pool_of
from vgpubench.platforms.vsphere.planning.desired_vm import GPU_PIN_SETTING, DesiredVm, differences
from vgpubench.platforms.vsphere.planning.plan import HostPlan
from vgpubench.platforms.vsphere.session import TASK_LIMIT_S, Session, wait_until
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, MoRef, VmState
from vgpubench.platforms.vsphere.vm_state import read_vms
from vgpubench.progress import Progress

CLONE_LIMIT_S = 3600
LISTING_LIMIT_S = 30.0
"""How long to wait for a host to list a VM on its GPU."""
_SHUTDOWN_LIMIT_S = 120


class Changes:
    """Makes every change to one pool's VMs."""

    def __init__(self, session: Session, pool_name: str, progress: Progress) -> None:
        self._session = session
        self._pool_name = pool_name
        self._progress = progress

    # Provisioning

    def apply(self, plans: Sequence[HostPlan]) -> list[MoRef]:
        """Carry out a scenario's plans. Return its running VMs, in the order of the tenants."""
        for plan in plans:  # the first plan powers off the VMs of every host, so all must be ours by then
            self._adopt(plan)
        refs = []
        for plan in plans:
            refs += self._apply_on_host(plan)
        return refs

    def _apply_on_host(self, plan: HostPlan) -> list[MoRef]:
        self.power_off(plan.to_power_off)
        refs = self._clone_missing(plan)

        vms = []
        for desired, ref in zip(plan.desired_vms, refs, strict=True):
            vms.append(self._configure(desired, ref, plan))
        movable_vms = [vm for vm in vms if plan.host.drs_may_move(vm)]
        if movable_vms:
            self._change_drs(plan.host, "turn DRS off for our VMs", specs.drs_off_spec(plan.host, movable_vms))

        self._power_on_all(plan, vms)
        return refs

    def _adopt(self, plan: HostPlan) -> None:
        """Put our marks on those of `vsphere.vms` that have none yet. No other change is made to an unmarked VM."""
        for desired in plan.desired_vms:
            vm = desired.existing
            if vm is not None and desired.must_be_adopted:
                spec = adoption.adopt_spec(desired, vm, self._pool_name, plan.host)
                self._run_task("adopt", vm, vm.ref.ReconfigVM_Task, spec)

    def _clone_missing(self, plan: HostPlan) -> list[MoRef]:
        """Make the missing VMs, all at once. Return every VM of the plan, in its order."""
        refs_by_number = {desired.number: desired.existing.ref for desired in plan.desired_vms if desired.existing}
        cloning = plan.cloning
        if cloning is not None:
            missing = [desired for desired in plan.desired_vms if desired.existing is None]
            purposes = {}
            numbers = {}
            with self._progress.task(f"Cloning {len(missing)} of {cloning.template.name}"):
                for desired in missing:
                    purpose = f"clone {desired.name}"
                    spec = specs.clone_spec(desired, self._pool_name, cloning, plan.host)
                    start = partial(cloning.template.ref.CloneVM_Task, cloning.folder, desired.name, spec)
                    task = self._session.call(purpose, start)
                    purposes[task] = purpose
                    numbers[task] = desired.number
                clones = self._session.task_results(purposes, CLONE_LIMIT_S)
            for task, number in numbers.items():
                refs_by_number[number] = clones.get(task)  # None if vCenter has forgotten the task
        return [refs_by_number[desired.number] for desired in plan.desired_vms]

    def _configure(self, desired: DesiredVm, ref: MoRef, plan: HostPlan) -> VmState:
        """Move, upgrade and reconfigure a VM as far as it needs. Return it as it is then."""
        host = plan.host
        vm = self._read_one(desired, ref)
        if vm.host != host.ref:
            resource_pool = plan.cloning.resource_pool if plan.cloning else host.root_resource_pool
            destination = vim.vm.RelocateSpec(host=host.ref, pool=resource_pool)
            self._run_task("move", vm, ref.RelocateVM_Task, destination, limit_s=CLONE_LIMIT_S)
        if vm.hardware_version < desired.minimum_hardware_version:
            self._run_task("upgrade", vm, ref.UpgradeVM_Task, f"vmx-{desired.minimum_hardware_version}")
            vm = self._read_one(desired, ref)
        if differences(desired, vm):
            marks = adoption.remembered_settings(vm, desired.settings) if is_adopted(vm) else {}
            self._run_task("configure", vm, ref.ReconfigVM_Task, specs.configure_spec(desired, vm, marks))

        vm = self._read_one(desired, ref)
        lacking = differences(desired, vm)
        if vm.host != host.ref:
            lacking.append(f"the host {host.name}")
        if lacking:
            raise VgpubenchError(f"vSphere accepted the changes to {vm.name}, yet it lacks: {'; '.join(lacking)}.")
        return vm

    def _power_on_all(self, plan: HostPlan, vms: Sequence[VmState]) -> None:
        """Power the VMs on in the plan's order. Where the plan names no GPU, the others follow the first VM."""
        if not plan.start_order:
            return
        listing = _GpuListing(self._session, plan.host)
        have_vgpus = any(device.is_vgpu for device in plan.desired_vms[0].gpus)
        if have_vgpus:
            listing.wait_until_unlisted([vm.ref for vm in plan.to_power_off])

        gpu_address = plan.choice.pinned_gpu
        for position in plan.start_order:
            vm = vms[position]
            self._power_on(plan.desired_vms[position], vm, plan.host, gpu_address)
            if have_vgpus and gpu_address is None:
                gpu_address = listing.gpu_address_of(vm.ref)

        if have_vgpus:
            listing.wait_until_listed([vm.ref for vm in vms])

    def _power_on(self, desired: DesiredVm, vm: VmState, host: EsxiHost, gpu_address: str | None) -> None:
        """Power a VM on. If it has one vGPU, first pin that to the GPU at `gpu_address`, or else remove its pin."""
        has_one_vgpu = len(desired.gpus) == 1 and desired.gpus[0].is_vgpu
        pin = gpu_address if gpu_address and has_one_vgpu else ""
        if vm.setting(GPU_PIN_SETTING) != pin:
            self._run_task("set the GPU of", vm, vm.ref.ReconfigVM_Task, specs.settings_spec({GPU_PIN_SETTING: pin}))
        self._run_task("power on", vm, vm.ref.PowerOnVM_Task, host.ref)
        started = self._read_one(desired, vm.ref)
        if not started.on:
            raise VgpubenchError(f"{vm.name} went off again after it was powered on. {POWER_ON_MEND}")

    # Powering off and removing

    def power_off(self, vms: Sequence[VmState]) -> None:
        """Power the VMs off. Their guests are asked first, as cutting the power could lose a driver or an image."""
        refs = [vm.ref for vm in vms]
        shutting_down = []
        for vm in self._read_ours(refs):
            if vm.on and vm.tools_running:
                self._progress.note(f"Shutting down {vm.name}")
                with contextlib.suppress(VgpubenchError):  # its power is cut below
                    self._session.call(f"shut down {vm.name}", vm.ref.ShutdownGuest)
                    shutting_down.append(vm.ref)

        def all_have_shut_down() -> bool:
            return not any(vm.on for vm in read_vms(self._session, shutting_down))

        wait_until(all_have_shut_down, _SHUTDOWN_LIMIT_S)
        for vm in self._read_ours(refs):
            if not vm.is_powered_off:
                self._run_task("power off", vm, vm.ref.PowerOffVM_Task)

    def remove(self, vms: Sequence[VmState], inventory: Inventory) -> None:
        """Destroy our clones, and give adopted VMs back."""
        self.power_off(vms)
        for host in inventory.hosts:
            # Clones need nothing here, because vCenter drops the override of a VM that is destroyed.
            adopted_vms = [vm for vm in vms if is_adopted(vm) and vm.host == host.ref]
            spec = adoption.drs_release_spec(host, adopted_vms)
            if spec.drsVmConfigSpec:
                self._change_drs(host, "give the VMs their DRS settings back", spec)

        to_power_on = []
        for vm in self._read_ours([vm.ref for vm in vms]):
            if not is_adopted(vm):
                self._run_task("destroy", vm, vm.ref.Destroy_Task)
                continue
            original = adoption.original_state(vm)
            self._run_task("release", vm, vm.ref.ReconfigVM_Task, adoption.release_spec(vm))
            if original and original.on:
                to_power_on.append(vm)

        for vm in to_power_on:
            try:
                self._run_task("power on", vm, vm.ref.PowerOnVM_Task)
            except VgpubenchError as error:  # it is given back all the same, and no longer ours to mend
                self._progress.warn(f"{vm.name} was running when it was adopted, and is now off. {error}")

    # Calls

    def _read_ours(self, refs: Sequence[MoRef]) -> Sequence[VmState]:
        """These VMs as they are now, without any that has been deleted. Raises if one is not in our pool."""
        vms = read_vms(self._session, refs)
        for vm in vms:
            if pool_of(vm) != self._pool_name:
                raise VgpubenchError(f"{vm.name} does not carry our mark, so it is left alone.")
        return vms

    def _read_one(self, desired: DesiredVm, ref: MoRef | None) -> VmState:
        """One VM as it is now. Raises if it has been deleted, or is not in our pool."""
        vms = self._read_ours([ref]) if ref else []
        if not vms:
            raise VgpubenchError(f"{desired.name} has disappeared. Run the command again.")
        return vms[0]

    def _run_task(
        self, verb: str, vm: VmState, method: Callable[..., MoRef], *arguments: Any, limit_s: float = TASK_LIMIT_S
    ) -> None:
        self._progress.note(f"{verb.capitalize()} {vm.name}")
        self._session.run_task(f"{verb} {vm.name}", partial(method, *arguments), limit_s)

    def _change_drs(self, host: EsxiHost, purpose: str, spec: Any) -> None:
        keep_other_settings = True
        start = partial(host.compute_resource.ReconfigureComputeResource_Task, spec, keep_other_settings)
        self._session.run_task(purpose, start)


class _GpuListing:
    """A host's list of the VMs on each GPU. vCenter may learn of a change to it some time after a task has ended."""

    def __init__(self, session: Session, host: EsxiHost) -> None:
        self._session = session
        self._host = host
        self._gpu_addresses: dict[MoRef, str] = {}
        self._is_worth_waiting = len(host.shared_gpus) > 1  # with one GPU there is nowhere else to be

    def gpu_address_of(self, vm_ref: MoRef) -> str | None:
        """The PCI address of the GPU that a running VM is on, or None if the host does not say."""
        self.wait_until_listed([vm_ref])
        return self._gpu_addresses.get(vm_ref)

    def wait_until_listed(self, vm_refs: Sequence[MoRef]) -> None:
        """Wait for running VMs to appear. A host that does not list them in time is not waited for again."""

        def poll() -> bool:
            self._read()
            return all(ref in self._gpu_addresses for ref in vm_refs)

        if self._is_worth_waiting:
            self._is_worth_waiting = wait_until(poll, LISTING_LIMIT_S)

    def wait_until_unlisted(self, vm_refs: Sequence[MoRef]) -> None:
        """Wait for VMs that were powered off to go. An entry from before would pass for a VM's new place."""

        def poll() -> bool:
            self._read()
            return not any(ref in self._gpu_addresses for ref in vm_refs)

        if self._is_worth_waiting and vm_refs:
            wait_until(poll, LISTING_LIMIT_S)

    def _read(self) -> None:
        gpus = self._session.read_property(self._host.ref, "config.graphicsInfo") or ()
        self._gpu_addresses = {}
        for gpu in gpus:
            for vm_ref in gpu.vm:
                self._gpu_addresses[vm_ref] = gpu.pciId
