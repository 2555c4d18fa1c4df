"""Reads the settings of a VM's host that bear on its speed: its power policy, NUMA nodes and vGPU scheduler."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.vgpu_names import parse_vgpu_type
from vgpubench.platforms.vsphere.planning.placement import physical_gpus_of
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost, PhysicalGpu, VmState
from vgpubench.schema.records import BEST_EFFORT, HostFacts

HIGH_PERFORMANCE = "High Performance"
NO_POWER_POLICY = "ESXi reports none, as when the server's firmware manages the power"
_POWER_POLICIES = {"static": HIGH_PERFORMANCE, "dynamic": "Balanced", "low": "Low Power", "custom": "Custom"}
"""The vSphere client's name for each of the API's."""

NODE_AFFINITY = "numa.nodeAffinity"
"""The advanced setting that binds a VM to NUMA nodes."""

_SCHEDULER_POLICIES = {
    0x00: BEST_EFFORT,
    0x01: "equal share",
    0x03: "equal share",
    0x11: "fixed share",
    0x13: "fixed share",
}
"""By the low byte of the driver's option `RmPVMRL`. Its higher bytes set the length of a time slice."""
_PLAIN_POLICIES = (0x00, 0x01, 0x11)
"""The values that choose a policy, and leave all else as it is by default."""
_DRIVER_OPTION = re.compile(r"(NVreg_RegistryDwords|pci|RmPVMRL)=([0-9a-fx:.]+(?![\w=]))?", re.IGNORECASE)
"""One of the three options that matter, and its value if that is a number or a PCI address."""


@dataclass(frozen=True)
class VgpuScheduler:
    """The policy by which one GPU's time-sliced vGPUs take turns, or the reason why it is not known."""

    policy: str | None = None
    unknown_because: str = ""
    option: str | None = None
    """The driver's option, if it sets more than the policy."""


def read_host_facts(session: Session, vm: VmState, host: EsxiHost) -> HostFacts:
    """What a result records of a running VM's host. A fact that cannot be read is missing, with its reason."""
    missing = {}
    gpus = physical_gpus_of(vm, host)

    if host.build is None:
        missing["esxi_build"] = "the host does not report its version"

    power = power_policy(host)
    if power is None:
        missing["power_policy"] = NO_POWER_POLICY

    scheduler = VgpuScheduler()
    if _is_time_sliced(vm):
        gpu_address = gpus[0].address if gpus else None
        scheduler = read_scheduler(session, host, gpu_address)
        if scheduler.policy is None:
            missing["vgpu_scheduler"] = scheduler.unknown_because

    vm_nodes = nodes_of_vm(vm, host)
    if vm_nodes is None:
        missing["tenant_numa_nodes"] = f"the VM has no `{NODE_AFFINITY}`, and ESXi does not say where it runs it"

    gpu_nodes = nodes_of_gpus(gpus)
    gpu_node = gpu_nodes[0] if len(gpu_nodes) == 1 else None
    if vm.gpus and gpu_node is None:
        missing["gpu_numa_node"] = _why_no_gpu_node(gpus, gpu_nodes)

    return HostFacts(
        esxi_build=host.build,
        vgpu_scheduler=scheduler.policy,
        vgpu_scheduler_option=scheduler.option,
        power_policy=power,
        tenant_numa_nodes=vm_nodes,
        gpu_numa_node=gpu_node,
        missing=missing,
    )


def power_policy(host: EsxiHost) -> str | None:
    """The host's power policy, as the vSphere client names it."""
    return _POWER_POLICIES.get(host.power_policy or "")


# NUMA


def nodes_of_vm(vm: VmState, host: EsxiHost) -> tuple[int, ...] | None:
    """The NUMA nodes that the VM is bound to. None if ESXi is free to choose among several."""
    if len(host.numa_nodes) == 1:
        return (host.numa_nodes[0].number,)
    if vm.cpu_affinity:
        nodes = [node.number for node in host.numa_nodes if set(node.threads) & set(vm.cpu_affinity)]
        return tuple(nodes) or None
    numbers = [word.strip() for word in vm.setting(NODE_AFFINITY).split(",")]
    if all(number.isdecimal() for number in numbers):
        return tuple(sorted(map(int, numbers)))
    return None


def nodes_of_gpus(gpus: Sequence[PhysicalGpu]) -> list[int]:
    """The NUMA nodes that these GPUs are attached to. Empty unless the host says so for each."""
    nodes = set()
    for gpu in gpus:
        if gpu.numa_node is None:
            return []
        nodes.add(gpu.numa_node)
    return sorted(nodes)


def _why_no_gpu_node(gpus: Sequence[PhysicalGpu], nodes: Sequence[int]) -> str:
    if not gpus:
        return "the host does not say which GPU the VM is on"
    if not nodes:
        return "the host does not say which node its GPU is attached to"
    return f"the VM's GPUs are on the nodes {', '.join(map(str, nodes))}"


# The vGPU scheduler


def read_scheduler(session: Session, host: EsxiHost, gpu_address: str | None) -> VgpuScheduler:
    """The scheduler of the GPU at this PCI address, from the options of NVIDIA's kernel modules."""
    if host.kernel_module_system is None:
        return VgpuScheduler(unknown_because=f"{host.name} does not list its kernel modules")
    try:
        purpose = f"read the driver's options on {host.name}"
        modules = session.call(purpose, host.kernel_module_system.QueryModules, attempts=2)
    except VgpubenchError as error:
        return VgpuScheduler(unknown_because=str(error))
    options = [module.optionString or "" for module in modules if module.name.startswith("nvidia")]
    if not options:
        return VgpuScheduler(unknown_because=f"{host.name} lists no NVIDIA kernel module")
    return parse_scheduler(" ".join(options), gpu_address)


def parse_scheduler(options: str, gpu_address: str | None) -> VgpuScheduler:
    """Parse options such as `NVreg_RegistryDwordsPerDevice=pci=0000:15:00.0;RmPVMRL=0x11`.

    `RmPVMRL` is for one GPU if it follows `pci=`, and for all others if it follows `NVreg_RegistryDwords=`.
    """
    default_value = "0"
    values_by_address = {}
    current_address = None
    for name, value in _DRIVER_OPTION.findall(options):
        if name.lower() == "nvreg_registrydwords":
            current_address = None
        elif name.lower() == "pci":
            current_address = _short_address(value)
        elif current_address:
            values_by_address[current_address] = value
        else:
            default_value = value

    if values_by_address and gpu_address is None:
        reason = "the policy is set for each GPU, and the host does not say which one it is"
        return VgpuScheduler(unknown_because=reason)
    value = values_by_address.get(_short_address(gpu_address or ""), default_value)
    try:
        number = int(value, 0)
        policy = _SCHEDULER_POLICIES[number & 0xFF]
    except (KeyError, ValueError):
        return VgpuScheduler(unknown_because=f"the driver's option RmPVMRL={value} names no known policy")
    return VgpuScheduler(policy, option=None if number in _PLAIN_POLICIES else f"RmPVMRL={number:#x}")


def _short_address(address: str) -> str:
    """A PCI address without the domain 0000, which the driver's options may leave out."""
    return address.lower().removeprefix("0000:")


def _is_time_sliced(vm: VmState) -> bool:
    if not vm.gpus or not vm.gpus[0].is_vgpu:
        return False
    vgpu_type = parse_vgpu_type(vm.gpus[0].selector)
    return vgpu_type is not None and vgpu_type.compute is None
