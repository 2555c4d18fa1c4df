"""What files may ask of each platform."""

from dataclasses import dataclass

from vgpubench.plugins import platform_module
from vgpubench.schema.sharing import SharingMode
from vgpubench.spec.fields import Section


@dataclass(frozen=True)
class PlatformKeys:
    """What a platform allows in a scenario. Each platform has one, named `KEYS` in its module `keys`."""

    profile_types: tuple[str, ...]
    """The types of profile that its tenants can have."""
    title: str | None = None
    """How a verdict names it, as in "the whole GPU on vSphere"."""
    is_bare_metal: bool = False
    """Whether its results are the reference for those of every platform, and for the cost of virtualization."""
    uses_containers: bool = True
    """Whether tenants run in our container images. Otherwise their software is installed on this computer."""
    uses_vms: bool = False
    """Whether tenants are VMs. Their GPUs are then planned from the catalogue, so a scenario must name its board."""
    has_rdma: bool = False
    """Whether tenants see their host's RDMA adapters without being given one."""
    spans_hosts: bool = True
    sharing_modes: tuple[SharingMode, ...] = ()
    """The ways in which it can put several tenants on one device."""
    provision_s: float = 60
    """A rough figure for making a scenario's tenants ready, without first installs."""
    layout_change_s: float = 0
    """How much of that goes to changing from another scenario's layout. Where it is much, rounds are fewer."""
    lab_section: type[Section] | None = None
    """The keys of a plug-in's own section in the lab file, which is named after it. `Lab.section` gives the values."""


def keys_of(platform: str) -> PlatformKeys:
    keys: PlatformKeys = platform_module(platform, "keys").KEYS
    return keys
