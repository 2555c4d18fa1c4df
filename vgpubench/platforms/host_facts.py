"""Reads a Linux machine's CPU frequency governors and NUMA nodes from sysfs."""

from collections.abc import Collection
from dataclasses import dataclass, field

from vgpubench.hosts.host import Host, script
from vgpubench.schema.pci import pci_address
from vgpubench.schema.records import HostFacts

_READ = """cd "$1" || exit 1
grep -Hs . devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor devices/system/node/node[0-9]*/cpulist \
    bus/pci/devices/*/numa_node
exit 0"""


@dataclass(frozen=True)
class HostSettings:
    """One reading of a machine, from which the facts of any of its tenants follow."""

    governors: dict[int, str] = field(default_factory=dict)
    """By hardware thread."""
    thread_nodes: dict[int, int] = field(default_factory=dict)
    device_nodes: dict[str, int] = field(default_factory=dict)
    """By PCI address. The kernel gives -1 for a device whose node it was not told."""
    failure: str | None = None
    """Why nothing could be read."""

    def facts(self, cores: Collection[int], gpu_address: str | None) -> HostFacts:
        """The facts of a tenant on these hardware threads. Without a GPU, `gpu_address` is None."""
        missing = {}

        power_policy = None
        if all(core in self.governors for core in cores):
            power_policy = ", ".join(sorted({self.governors[core] for core in cores}))
        else:
            missing["power_policy"] = self.failure or "the kernel has no frequency governor for the tenant's cores"

        tenant_nodes = None
        if all(core in self.thread_nodes for core in cores):
            tenant_nodes = tuple(sorted({self.thread_nodes[core] for core in cores}))
        else:
            missing["tenant_numa_nodes"] = self.failure or "the kernel lists no NUMA node for the tenant's cores"

        gpu_node = None
        if gpu_address is not None:
            listed_node = self.device_nodes.get(pci_address(gpu_address))
            if listed_node is None:
                missing["gpu_numa_node"] = self.failure or f"the kernel lists no NUMA node for {gpu_address}"
            elif listed_node < 0:
                missing["gpu_numa_node"] = "the firmware assigns the GPU to no NUMA node"
            else:
                gpu_node = listed_node

        return HostFacts(
            power_policy=power_policy, tenant_numa_nodes=tenant_nodes, gpu_numa_node=gpu_node, missing=missing
        )


def read_host_settings(host: Host, sysfs: str = "/sys") -> HostSettings:
    """Read a machine with one command. If that fails, the settings are empty and say why."""
    done = host.run(script(_READ, sysfs))
    if not done.ok:
        return HostSettings(failure=f"{sysfs} cannot be read: {done.err.strip()}")
    governors = {}
    thread_nodes = {}
    device_nodes = {}
    for line in done.text.splitlines():
        path, _, value = line.rpartition(":")
        match path.split("/"):
            case [*_, thread, "cpufreq", "scaling_governor"]:
                governors[int(thread.removeprefix("cpu"))] = value
            case [*_, node, "cpulist"]:
                for number in _numbers_in(value):
                    thread_nodes[number] = int(node.removeprefix("node"))
            case [*_, address, "numa_node"]:
                device_nodes[address] = int(value)
    return HostSettings(governors, thread_nodes, device_nodes)


def _numbers_in(cpu_list: str) -> list[int]:
    """The numbers in the kernel's notation, such as `0-3,8`."""
    numbers: list[int] = []
    for span in cpu_list.split(","):
        first, _, last = span.partition("-")
        numbers += range(int(first), int(last or first) + 1)
    return numbers
