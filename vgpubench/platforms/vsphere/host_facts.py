"""The settings of a VM's host that bear on its speed, as a result records them."""

from collections.abc import Sequence

from vgpubench.gpus.profiles import parse_vgpu_type
from vgpubench.platforms.vsphere.placement import physical_gpus_of
from vgpubench.platforms.vsphere.scheduler import read_scheduler
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost, PhysicalGpu, Vm
from vgpubench.schema.records import HostFacts

HIGH_PERFORMANCE = "High Performance"
NODE_AFFINITY = "numa.nodeAffinity"
NO_POWER_POLICY = "ESXi reports none, as when the server's firmware manages the power"
_POWER_POLICIES = {"static": HIGH_PERFORMANCE, "dynamic": "Balanced", "low": "Low Power", "custom": "Custom"}


def read_host_facts(session: Session, vm: Vm, host: EsxiHost) -> HostFacts:
    missing = {}
    gpus = physical_gpus_of(vm, host)

    if host.build is None:
        missing["esxi_build"] = "the host does not report its version"

    power = power_policy(host)
    if power is None:
        missing["power_policy"] = NO_POWER_POLICY

    vgpu_scheduler = None
    if _is_time_sliced(vm):
        scheduler = read_scheduler(session, host, gpus[0].address if gpus else None)
        vgpu_scheduler = scheduler.policy
        if vgpu_scheduler is None:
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
        vgpu_scheduler=vgpu_scheduler,
        power_policy=power,
        tenant_numa_nodes=vm_nodes,
        gpu_numa_node=gpu_node,
        missing=missing,
    )


def power_policy(host: EsxiHost) -> str | None:
    """The host's power policy, as the vSphere client names it."""
    return _POWER_POLICIES.get(host.power_policy or "")


def nodes_of_vm(vm: Vm, host: EsxiHost) -> tuple[int, ...] | None:
    """The NUMA nodes that the VM is bound to. None if ESXi is free to choose among several."""
    if len(host.numa_nodes) == 1:
        return (host.numa_nodes[0].number,)
    if vm.cpu_affinity:
        nodes = [node.number for node in host.numa_nodes if set(node.threads) & set(vm.cpu_affinity)]
        return tuple(nodes) or None
    affinity = vm.settings.get(NODE_AFFINITY.lower(), "")
    numbers = [word.strip() for word in affinity.split(",")]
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


def _is_time_sliced(vm: Vm) -> bool:
    if not vm.gpus or not vm.gpus[0].is_vgpu:
        return False
    parsed = parse_vgpu_type(vm.gpus[0].selector)
    return parsed is not None and parsed.compute is None
