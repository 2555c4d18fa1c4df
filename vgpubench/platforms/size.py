"""How many cores and how much memory a tenant gets, in a VM or a container. Pure."""

from dataclasses import dataclass

from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_MOST_VCPUS = 32
_MOST_MEMORY_GB = 64


@dataclass(frozen=True)
class Size:
    """The cores and memory of one tenant."""

    vcpus: int
    memory_gb: int

    def __str__(self) -> str:
        return f"{self.vcpus} vCPUs, {self.memory_gb} GB"


def fitting_size(scenario: Scenario, lab: Lab, cores: int, memory_gb: int, most_tenants: int) -> Size:
    """A tenant's size: the lab's, or else the scenario's, or else one at which `most_tenants` fit the machine.

    That last size is the same in every scenario, so that their tenants are treated alike.
    """
    tenants = max(most_tenants, len(scenario.per_host))
    fitting_vcpus = _equal_part(cores, tenants, _MOST_VCPUS)
    fitting_memory_gb = _equal_part(usable_gb(memory_gb), tenants, _MOST_MEMORY_GB)
    return Size(
        vcpus=lab.vm.vcpus or scenario.vm.vcpus or fitting_vcpus,
        memory_gb=lab.vm.memory_gb or scenario.vm.memory_gb or fitting_memory_gb,
    )


def _equal_part(total: int, tenants: int, most: int) -> int:
    """Each tenant's part of the total: at least 1, and no more than `most`."""
    return min(max(total // tenants, 1), most)


def usable_gb(total_gb: int) -> int:
    """The memory that is left for tenants, once the hypervisor and each VM's overhead have their share."""
    return total_gb - max(total_gb // 20, 4)
