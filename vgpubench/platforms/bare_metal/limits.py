"""The cores and memory to which a machine's tenants are held: those that their VMs would have."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice

from vgpubench.hosts.host import script
from vgpubench.hosts.workspace import Workspace
from vgpubench.platforms.cores import Cores, cores_of_tenants, first_threads_first, takes_turns_on_cores, threads_of
from vgpubench.platforms.size import Size, fitting_size
from vgpubench.spec.files import most_vsphere_tenants
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_KIB_IN_GB = 1 << 20


@dataclass(frozen=True)
class Capacity:
    """What a machine has."""

    cores: list[list[int]]
    """Each physical core's hardware threads."""
    memory_gb: int

    @property
    def threads(self) -> int:
        return sum(map(len, self.cores))


@dataclass(frozen=True)
class Limits:
    """What each of a scenario's tenants on one machine may use."""

    size: Size
    cores: list[tuple[int, ...]]
    """Each tenant's hardware threads."""


def read_capacity(workspace: Workspace) -> Capacity:
    """Ask a machine for its cores and memory."""
    facts = workspace.run(script("grep MemTotal /proc/meminfo; LC_ALL=C lscpu -p=CPU,SOCKET,CORE"))
    lines = facts.check("read the cores and memory").text.splitlines()
    memory_kib = next(int(line.split()[1]) for line in lines if line.startswith("MemTotal"))
    by_core = defaultdict(list)
    for line in lines:
        if line[:1].isdigit():
            thread, _, core = line.partition(",")
            by_core[core].append(int(thread))
    return Capacity(list(by_core.values()), memory_kib // _KIB_IN_GB)


def limits_of(scenario: Scenario, lab: Lab, capacity: Capacity, own_cores: Cores | None = None) -> Limits:
    """Each tenant gets a VM's size. CPU tenants that are given no size share the whole machine instead.

    Tenants that take turns on the cores each get all those that they would otherwise have divided.
    `own_cores` are those of the scenario's lane, if it does not have the whole machine.
    """
    count = len(scenario.per_host)
    take_turns = takes_turns_on_cores(scenario.profiles[0])
    size_is_given = lab.vm.vcpus or scenario.vm.vcpus
    if scenario.on_cpu and not size_is_given and (take_turns or count <= capacity.threads):
        equal_part = Size(max(capacity.threads // count, 1), max(capacity.memory_gb // count, 1))
        return Limits(equal_part, cores_of_tenants(capacity.cores, scenario.per_host))
    size = fitting_size(scenario, lab, len(capacity.cores), capacity.memory_gb, most_vsphere_tenants())
    threads = cycle(first_threads_first(own_cores or capacity.cores))
    threads_each = min(size.vcpus, capacity.threads)
    shares = []
    for _ in range(count):
        own_threads = sorted(islice(threads, threads_each))
        shares.append(tuple(own_threads))
    if take_turns:
        all_their_threads = tuple(sorted(set(threads_of(shares))))
        shares = [all_their_threads] * count
    return Limits(size, shares)
