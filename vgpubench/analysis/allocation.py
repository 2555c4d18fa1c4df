"""The hardware that a result's tenants had."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vgpubench.gpus.boards import BOARDS, Board
from vgpubench.gpus.placement import describe, fills_the_board
from vgpubench.gpus.profiles import shared_title
from vgpubench.schema.records import Tenant
from vgpubench.schema.sharing import SharingMode


@dataclass(frozen=True)
class PlatformFacts:
    """All that the analysis knows of a platform. The defaults serve for one that is not installed."""

    name: str
    title: str | None = None
    """How a verdict names it, as in "the whole GPU on vSphere"."""
    uses_vms: bool = False
    is_bare_metal: bool = False

    @property
    def label(self) -> str:
        """Its title, or its name if it has none."""
        return self.title or self.name


@dataclass(frozen=True)
class Allocation:
    """Which tenants ran a workload, and how much of the scenario's GPUs or cores they had."""

    platform: PlatformFacts
    board_name: str | None
    """The catalogue's name for the GPU, or else the card's own."""
    gpus: int | None
    """The scenario's physical GPUs. None on CPUs, and where an imported result does not say."""
    tenants: tuple[Tenant, ...]
    """Those that ran this workload."""
    all_tenants: tuple[Tenant, ...]
    """Those of the whole scenario."""
    has_unlisted_neighbours: bool = False
    """An imported result's other slices ran other models, and its logs do not list them."""

    @property
    def board(self) -> Board | None:
        """None for a card that is not in the catalogue."""
        return BOARDS.get(self.board_name or "")

    @property
    def first_profile(self) -> str:
        """The profile of its largest tenant."""
        return self.tenants[0].profile

    @cached_property
    def layout(self) -> str:
        """Such as `3 × 2g.20gb + 1g.10gb`."""
        return layout_of(self.tenants)

    @cached_property
    def layout_of_one_gpu(self) -> str:
        """How the scenario splits each of its GPUs, whatever its tenants ran."""
        return layout_of(self.on_one_gpu(self.all_tenants) or self.all_tenants)

    @cached_property
    def share(self) -> float | None:
        """The tenants' part of the scenario's GPUs, or of the cores. None if a tenant's is not known."""
        shares = [tenant.share for tenant in self.tenants if tenant.share is not None]
        if len(shares) < len(self.tenants):
            return None
        return round(sum(shares), 9)

    @cached_property
    def is_partial(self) -> bool:
        """Whether it leaves room for another tenant, and so says nothing of what a full split would give."""
        if self.share is None:
            return False
        if self.is_shared:
            return self.share < 1
        profiles = [tenant.profile for tenant in self.on_one_gpu(self.tenants)]
        return not fills_the_board(self.board, profiles, self.share)

    @property
    def is_full_split(self) -> bool:
        """Whether several tenants share all the hardware."""
        return bool(self.share) and not self.is_partial and not self.is_unsplit

    @property
    def is_mixed(self) -> bool:
        """Whether the scenario's other tenants ran another workload."""
        return len(self.tenants) < len(self.all_tenants)

    @property
    def is_mig(self) -> bool:
        """Whether each tenant has a MIG slice of its own."""
        return is_mig_profile(self.first_profile) and not self.is_shared

    @property
    def is_shared(self) -> bool:
        """Whether its tenants have parts of one device, by time or under MPS."""
        return self.sharing_mode is not None

    @property
    def sharing_mode(self) -> SharingMode | None:
        sharing = self.tenants[0].sharing
        return sharing.mode if sharing else None

    @cached_property
    def is_unsplit(self) -> bool:
        """Whether one tenant has all of each GPU, or all the cores. A 7g slice has."""
        if self.is_mixed or self.is_shared:
            return False
        return self.share == 1 and len(self.tenants) <= (self.gpus or 1)

    @property
    def is_whole_gpus(self) -> bool:
        """Whether its tenants have whole GPUs, without MIG."""
        return self.is_unsplit and bool(self.gpus) and not self.is_mig

    @property
    def has_neighbours(self) -> bool:
        """Whether a tenant shared its GPU, or the cores, with others that were busy."""
        return len(self.all_tenants) > (self.gpus or 1) or self.has_unlisted_neighbours

    def on_one_gpu(self, tenants: Sequence[Tenant]) -> Sequence[Tenant]:
        """Those of these tenants that are on the first GPU. All of a scenario's GPUs are split alike."""
        return tenants[: len(tenants) // (self.gpus or 1)]

    def part_of_one_gpu(self, tenant: Tenant) -> float:
        """A tenant's size, in GPUs or in whole machines."""
        return (tenant.share or 1) * (self.gpus or 1)


def is_mig_profile(name: str) -> bool:
    """Whether a profile's canonical name is one like `2g.20gb`."""
    return name[0].isdigit()


def profile_title(tenant: Tenant) -> str:
    """How reports name a tenant's profile, such as `2g.20gb`, `4 cores`, `2-GPU whole` or `time slice of the GPU`."""
    device = _device_title(tenant)
    return device if tenant.sharing is None else shared_title(device, tenant.sharing)


def _device_title(tenant: Tenant) -> str:
    if tenant.profile == "cpu" and tenant.cores:
        return "1 core" if tenant.cores == 1 else f"{tenant.cores} cores"
    if tenant.gpus == 1:
        return tenant.profile
    return f"{tenant.gpus}-GPU {tenant.profile}"


def layout_of(tenants: Sequence[Tenant]) -> str:
    """The tenants' profiles in words."""
    return describe(profile_title(tenant) for tenant in tenants)
