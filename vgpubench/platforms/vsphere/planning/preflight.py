"""The checks that a plan gets before anything is changed: capacity, firmware, disks and DRS. Pure."""

import math
from collections import Counter
from collections.abc import Sequence

from vgpubench.platforms.size import Size, usable_gb
from vgpubench.platforms.vsphere.planning.cloning import SOFTWARE_BYTES, Cloning
from vgpubench.platforms.vsphere.planning.desired_vm import DesiredVm, can_have_unified_memory
from vgpubench.platforms.vsphere.planning.plan import HostPlan
from vgpubench.platforms.vsphere.state import GB, EsxiHost, Inventory, MoRef, VmState
from vgpubench.schema.base import Check
from vgpubench.spec.scenario import Scenario

_EFI_MEND = (
    "A GPU needs EFI, and a system installed under BIOS would not boot with it. Reinstall it with EFI. "
    "If it is a cloud image that boots with both, choose EFI under VM Options > Boot Options."
)


def reservable_gb(host: EsxiHost, other_vms: Sequence[VmState]) -> int:
    """The memory that the host can reserve for our VMs, beside what the other running VMs have reserved."""
    reserved_mb = 0
    for vm in other_vms:
        reserved_mb += vm.memory_mb if vm.reserves_all_memory else vm.reserved_mb
    reserved_gb = math.ceil(reserved_mb / 1024)
    return max(usable_gb(host.memory_mb // 1024) - reserved_gb, 0)


def host_memory_check(size: Size, vm_count: int, host: EsxiHost, other_vms: Sequence[VmState]) -> Check:
    """Whether the host can reserve all our VMs' memory."""
    free_gb = reservable_gb(host, other_vms)
    needed_gb = vm_count * size.memory_gb
    if needed_gb <= free_gb:
        return Check(name="memory", outcome="pass", detail=f"{needed_gb} GB to reserve, of {free_gb} GB")
    fitting_gb = max(free_gb // vm_count, 1)
    detail = (
        f"{vm_count} × {size.memory_gb} GB must be reserved, and {host.name} can reserve {free_gb} GB. "
        f"Set `vm: {{memory_gb: {fitting_gb}}}` or less in the lab file."
    )
    return Check(name="memory", outcome="fail", detail=detail)


def host_cores_check(size: Size, vm_count: int, host: EsxiHost) -> Check:
    """Whether a VM can start on the host at all, and whether each vCPU has a core of its own."""
    fitting_vcpus = max(host.cores // vm_count, 1)
    mend = f"`vm: {{vcpus: {fitting_vcpus}}}` in the lab file fits."
    if size.vcpus > host.threads:
        detail = f"A VM of {size.vcpus} vCPUs cannot start on the {host.threads} threads of {host.name}. {mend}"
        return Check(name="cores", outcome="fail", detail=detail)
    load = f"{vm_count} × {size.vcpus} vCPUs on the {host.cores} cores of {host.name}"
    if vm_count * size.vcpus > host.cores:
        return Check(name="cores", outcome="warn", detail=f"{load} oversubscribe it. {mend}")
    return Check(name="cores", outcome="pass", detail=load)


def resource_pool_checks(
    plans: Sequence[HostPlan], inventory: Inventory, to_power_off: Sequence[VmState]
) -> list[Check]:
    """Whether each resource pool can reserve our VMs' memory. Those in `to_power_off` give theirs back first."""
    reservations_gb = _reservations_gb(plans)
    mend = "Lower `vm.memory_gb` in the lab file, or give the resource pool more memory."
    checks = []
    for resource_pool in inventory.resource_pools:
        needed_gb = reservations_gb[resource_pool.ref]
        if not needed_gb or not resource_pool.limit_bytes or resource_pool.unreserved_bytes is None:
            continue
        limit_gb = resource_pool.limit_bytes // GB
        returned_mb = sum(vm.memory_mb for vm in to_power_off if vm.on and vm.resource_pool == resource_pool.ref)
        free_gb = resource_pool.unreserved_bytes // GB + returned_mb // 1024
        need = f"{needed_gb} GB must be reserved, and the resource pool {resource_pool.name}"
        if needed_gb > limit_gb:
            checks.append(Check(name="memory", outcome="fail", detail=f"{need} is limited to {limit_gb} GB. {mend}"))
        elif needed_gb > free_gb:
            # vCenter's figure can be out of date, so it does not stop the work.
            checks.append(Check(name="memory", outcome="warn", detail=f"{need} has {free_gb} GB unreserved. {mend}"))
    return checks


def drs_checks(host: EsxiHost) -> list[Check]:
    """A warning if turning DRS off for our VMs would have no effect."""
    if not host.drs_enabled or host.drs_allows_overrides:
        return []
    mend = "Enable VM automation under the cluster's DRS advanced options."
    return [Check(name="DRS", outcome="warn", detail=f"The cluster ignores VM overrides, so DRS may move ours. {mend}")]


def unified_memory_checks(scenario: Scenario) -> list[Check]:
    """A warning if the tenants must exchange data through NCCL, on vGPUs that cannot have unified memory."""
    profile = scenario.profiles[0]
    if not scenario.is_distributed or profile.type != "time-sliced" or can_have_unified_memory(scenario):
        return []
    detail = (
        f"NCCL may not start on {profile.name}, because a time-sliced vGPU has unified memory only if it is the "
        "whole GPU. If it fails with `operation not supported`, train on whole GPUs or MIG slices."
    )
    return [Check(name="unified memory", outcome="warn", detail=detail)]


def cloning_checks(cloning: Cloning, clone_count: int) -> list[Check]:
    """Whether the template's clones can boot with EFI, and whether the datastore has room for them."""
    return [_template_firmware_check(cloning.template), _datastore_check(cloning, clone_count)]


def adoption_checks(desired: DesiredVm, vm: VmState) -> list[Check]:
    """Whether a VM that someone else made boots with EFI, and a warning if adopting it loses its state."""
    checks = [_firmware_check(vm)]
    if desired.must_be_adopted and vm.suspended:
        detail = f"{vm.name} is suspended. Adopting it powers it off, and its suspended state is lost."
        checks.append(Check(name="adoption", outcome="warn", detail=detail))
    return checks


def unextendable_disk_warning(vm: VmState, disk_gb: int) -> Check:
    """The warning for a VM of ours whose disk is too small and cannot grow."""
    detail = (
        f"{vm.name} has a disk of {vm.disk_bytes // GB} GB, not {disk_gb} GB, and vSphere cannot extend the disk of "
        "a linked clone or of a VM with snapshots. After `vgpubench teardown`, the next provision makes full clones."
    )
    return Check(name="disk", outcome="warn", detail=detail)


def _reservations_gb(plans: Sequence[HostPlan]) -> Counter[MoRef]:
    """The memory that the VMs will reserve, by resource pool."""
    reservations_gb: Counter[MoRef] = Counter()
    for plan in plans:
        for desired in plan.desired_vms:
            if desired.existing and desired.existing.host == plan.host.ref:
                resource_pool = desired.existing.resource_pool
            elif plan.cloning:
                resource_pool = plan.cloning.resource_pool
            else:
                resource_pool = plan.host.root_resource_pool
            reservations_gb[resource_pool] += desired.size.memory_gb
    return reservations_gb


def _firmware_check(vm: VmState) -> Check:
    if vm.firmware == "efi":
        return Check(name="firmware", outcome="pass", detail=f"{vm.name} boots with EFI")
    return Check(name="firmware", outcome="fail", detail=f"{vm.name} has {vm.firmware.upper()} firmware. {_EFI_MEND}")


def _template_firmware_check(template: VmState) -> Check:
    # Ubuntu's cloud image is imported with BIOS firmware, but its disk boots with either.
    if template.is_ubuntu_cloud_image:
        detail = f"{template.name} is Ubuntu's cloud image, so its clones can boot with EFI"
        return Check(name="firmware", outcome="pass", detail=detail)
    return _firmware_check(template)


def _datastore_check(cloning: Cloning, clone_count: int) -> Check:
    needed_gb = math.ceil(clone_count * _bytes_per_clone(cloning) / GB)
    free_gb = cloning.datastore.free_bytes // GB
    space = f"{clone_count} new VMs need {needed_gb} GB, and {cloning.datastore.name} has {free_gb} GB free"
    if needed_gb <= free_gb:
        return Check(name="datastore", outcome="pass", detail=space)
    mend = "Free space, name another `vsphere.datastore`, or give the template a full-size disk and a snapshot."
    return Check(name="datastore", outcome="fail", detail=f"{space}. {mend}")


def _bytes_per_clone(cloning: Cloning) -> int:
    """The space that a clone takes on the datastore, once our software is installed in it."""
    if cloning.linked:
        return min(SOFTWARE_BYTES, cloning.disk_bytes)
    if cloning.template.has_thick_disk:
        return cloning.disk_bytes
    return min(SOFTWARE_BYTES + cloning.template.used_bytes, cloning.disk_bytes)
