"""The CPUs and memory that a node's tenants ask for, and the cores to which they are pinned. Pure."""

from collections.abc import Collection, Sequence

from vgpubench.platforms.cores import Cores, first_threads_first, threads_of
from vgpubench.platforms.kubernetes.api.objects import Json, name_of
from vgpubench.platforms.kubernetes.nodes import allocatable_cpus, allocatable_gb
from vgpubench.platforms.size import Size, fitting_size, usable_gb
from vgpubench.schema.base import Check
from vgpubench.spec.files import most_vsphere_tenants
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_MOST_DEFAULT_MEMORY_GB = 64


def usable_cpus(node: Json) -> int:
    """The CPUs that tenants without a size divide. The rest is left for the node's own pods, which we cannot see."""
    offered = allocatable_cpus(node)
    if offered <= 2:
        return offered
    left = offered - max(offered // 16, 1)
    return left - left % 2


def divides_the_node(scenario: Scenario, lab: Lab) -> bool:
    """Whether its tenants get equal parts of the node, as on bare metal, instead of a VM's size."""
    return scenario.on_cpu and not (lab.vm.vcpus or scenario.vm.vcpus)


def size_obstacle(scenario: Scenario, lab: Lab, node: Json) -> str | None:
    """Why the tenants cannot fit the node even if it is empty. Unlike a hypervisor, it is never oversubscribed."""
    count = len(scenario.per_host)
    vcpus = lab.vm.vcpus or scenario.vm.vcpus or 1
    memory_gb = lab.vm.memory_gb or scenario.vm.memory_gb or 1
    offered_cpus = allocatable_cpus(node)
    offered_gb = allocatable_gb(node)
    if count * vcpus <= offered_cpus and count * memory_gb <= offered_gb:
        return None
    needs = f"it needs {count} × {vcpus} CPUs and {count} × {memory_gb} GB"
    obstacle = f"{needs}, and {name_of(node)} offers {offered_cpus} CPUs and {offered_gb} GB"
    if count > min(offered_cpus, offered_gb):
        return obstacle
    fitting = _equal_part(node, count)
    smaller = f"vcpus: {min(vcpus, fitting.vcpus)}, memory_gb: {min(memory_gb, fitting.memory_gb)}"
    return f"{obstacle}. Set `vm: {{{smaller}}}` in the lab file"


def tenant_size(scenario: Scenario, lab: Lab, node: Json, physical_cores: int, memory_gb: int) -> Size:
    """The size that a VM or a container would have on this machine, unless the node offers less."""
    count = len(scenario.per_host)
    if divides_the_node(scenario, lab):
        usual = _equal_part(node, count)
        usual = Size(usual.vcpus, min(usual.memory_gb, _MOST_DEFAULT_MEMORY_GB))
    else:
        in_a_vm = fitting_size(scenario, lab, physical_cores, memory_gb, most_vsphere_tenants())
        most = _equal_part(node, max(count, most_vsphere_tenants()))
        usual = Size(min(in_a_vm.vcpus, most.vcpus), min(in_a_vm.memory_gb, most.memory_gb))
    return Size(
        vcpus=lab.vm.vcpus or scenario.vm.vcpus or usual.vcpus,
        memory_gb=lab.vm.memory_gb or scenario.vm.memory_gb or usual.memory_gb,
    )


def _equal_part(node: Json, tenants: int) -> Size:
    return Size(max(usable_cpus(node) // tenants, 1), max(usable_gb(allocatable_gb(node)) // tenants, 1))


def planned_threads(
    cores: Cores, allowed: Collection[int], taken: Collection[int], tenants: int, each: int, whole_cores: bool
) -> list[tuple[int, ...]]:
    """Each tenant's hardware threads, chosen as on bare metal. Those that other runs have `taken` come last."""
    ordered = threads_of(cores) if whole_cores else first_threads_first(cores)
    ordered = [thread for thread in ordered if thread in allowed]
    ordered.sort(key=lambda thread: thread in taken)
    return [tuple(sorted(ordered[position * each : (position + 1) * each])) for position in range(tenants)]


def pinned_threads(planned: Sequence[int], allowed: Sequence[int], vcpus: int) -> tuple[int, ...]:
    """The threads for a tenant's agent, of those that its pod is `allowed`.

    A static CPU manager allows a pod just its own. Any other allows it the whole node, and only limits its time. It
    would then start a thread for each of the node's cores, and be throttled in bursts.
    """
    still_allowed = [thread for thread in planned if thread in allowed]
    if len(still_allowed) == vcpus:
        return tuple(still_allowed)
    return tuple(allowed[:vcpus])


def shared_cores_check(cores: Cores, planned: Sequence[int], pinned: Sequence[int]) -> Check | None:
    """A warning if a tenant has fewer physical cores than it would have in a VM or on bare metal.

    A static CPU manager gives it all threads of some cores, where those give it one thread of each.
    """
    planned_cores = sum(not set(core).isdisjoint(planned) for core in cores)
    pinned_cores = sum(not set(core).isdisjoint(pinned) for core in cores)
    if pinned_cores >= planned_cores:
        return None
    finding = f"a tenant's {len(pinned)} CPUs are threads of {pinned_cores} physical cores"
    return Check(name="cores", outcome="warn", detail=f"{finding}, where bare metal would give it {planned_cores}")
