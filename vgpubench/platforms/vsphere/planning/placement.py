"""Checks that running VMs are where they were planned, alone on their GPU. Pure."""

from collections.abc import Mapping, Sequence

from vgpubench.platforms.vsphere.faults import POWER_ON_MEND
from vgpubench.platforms.vsphere.planning.desired_vm import describe_devices
from vgpubench.platforms.vsphere.planning.gpu_choice import GpuChoice, strangers_on
from vgpubench.platforms.vsphere.state import EsxiHost, GpuDevice, Inventory, PhysicalGpu, VmState
from vgpubench.schema.base import Cause, Check


def reported_gpu_address(vm: VmState, host: EsxiHost) -> str | None:
    """The PCI address of the VM's first physical GPU, if the host or the VM's device says."""
    for gpu in host.gpus:
        if vm.ref in gpu.vms:
            return gpu.address
    return vm.gpus[0].address if vm.gpus else None


def physical_gpus_of(vm: VmState, host: EsxiHost) -> list[PhysicalGpu]:
    """All the running VM's physical GPUs, as far as they are known."""
    if vm.has_vgpu and len(host.shared_gpus) == 1:
        return host.shared_gpus  # there is nowhere else to be
    passthrough_addresses = {device.address for device in vm.gpus}
    return [gpu for gpu in host.gpus if gpu.address in passthrough_addresses or vm.ref in gpu.vms]


def placement_checks(vms: Sequence[VmState], choice: GpuChoice, inventory: Inventory) -> list[Check]:
    """Check one host's VMs against the choice. `vms` are the tenants' in order, as `inventory` has them."""
    hosts_by_ref = {host.ref: host for host in inventory.hosts}
    host = hosts_by_ref.get(choice.host.ref, choice.host)
    for vm, devices in zip(vms, choice.devices_by_tenant, strict=True):
        problem = _problem_with(vm, devices, host)
        if problem:
            return [Check(name="placement", outcome="fail", detail=problem)]
    if not vms[0].gpus:
        return []

    are_vgpus = vms[0].has_vgpu
    gpu_by_vm_name: dict[str, str | None] = {}
    used_addresses: set[str] = set()
    for vm in vms:
        if are_vgpus and len(host.shared_gpus) == 1:
            gpu_by_vm_name[vm.name] = host.shared_gpus[0].address
        else:
            gpu_by_vm_name[vm.name] = reported_gpu_address(vm, host)
        used_addresses.update(gpu.address for gpu in physical_gpus_of(vm, host))

    checks = [_gpu_check(gpu_by_vm_name, are_vgpus, choice.pinned_gpu, host)]
    used_gpus = [gpu for gpu in host.gpus if gpu.address in used_addresses]
    if used_gpus:
        checks.append(_no_stranger_check(used_gpus, host, inventory, vms))
    return checks


def _problem_with(vm: VmState, devices: tuple[GpuDevice, ...], host: EsxiHost) -> str | None:
    """What is wrong, unless the VM runs on this host with these devices."""
    if not vm.on:
        return f"{vm.name} is not running. Perhaps someone powered it off. {POWER_ON_MEND}"
    if vm.host != host.ref:
        return f"{vm.name} is no longer on {host.name}."
    if vm.gpus != devices:
        return f"{vm.name} no longer has its {describe_devices(devices)}."
    return None


def _gpu_check(
    gpu_by_vm_name: Mapping[str, str | None], must_share_gpu: bool, pinned_gpu: str | None, host: EsxiHost
) -> Check:
    """Whether each VM's GPU is known and, if they must share one, whether they do."""
    known = {name: address for name, address in gpu_by_vm_name.items() if address}
    addresses = sorted(set(known.values()))
    misplacement = _misplacement(addresses, pinned_gpu) if must_share_gpu else None
    if misplacement:
        places = ", ".join(f"{name} on {address}" for name, address in known.items())
        detail = (
            f"the VMs are {misplacement} ({places}), which would give a false result. Leave only one GPU of "
            f"{host.name} able to take these profiles: put the others in another MIG mode, or set them to "
            "passthrough."
        )
        return Check(name="placement", outcome="fail", detail=detail)
    if None in gpu_by_vm_name.values():
        detail = f"{host.name} does not say which GPU each VM is on. Check with `nvidia-smi vgpu` in its shell."
        return Check(name="placement", outcome="unverified", detail=detail)
    return Check(name="placement", outcome="pass", detail=f"on {', '.join(addresses)} of {host.name}")


def _misplacement(addresses: Sequence[str], pinned_gpu: str | None) -> str | None:
    """What is wrong with VMs that must share one GPU, and are on the GPUs at these addresses."""
    if len(addresses) > 1:
        return f"spread over {len(addresses)} GPUs"
    if pinned_gpu and addresses and addresses[0] != pinned_gpu:
        return f"not on {pinned_gpu}"
    return None


def _no_stranger_check(
    gpus: Sequence[PhysicalGpu], host: EsxiHost, inventory: Inventory, ours: Sequence[VmState]
) -> Check:
    strangers = []
    for gpu in gpus:
        strangers += strangers_on(gpu, host, inventory, ours)
    if not strangers:
        return Check(name="no-stranger", outcome="pass", detail="no other VM uses the GPU")
    detail = f"other VMs use the GPU: {', '.join(strangers)}. Power them off, or use another GPU."
    return Check(name="no-stranger", outcome="fail", detail=detail, cause=Cause.DISTURBANCE)
