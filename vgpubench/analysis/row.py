"""One result: a scenario, model, mode and variant, over its repeats."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from vgpubench.analysis.statistics import Estimate, Sample
from vgpubench.gpus.boards import BOARDS, Board
from vgpubench.gpus.placement import describe, takes_all_memory
from vgpubench.gpus.profiles import parse_profile
from vgpubench.schema.records import Accuracy, Better, Measurement, Tenant, WorkloadInfo
from vgpubench.spec.lab import Training


@dataclass(frozen=True)
class TenantResult:
    name: str
    profile: str
    value: float
    serving: str | None = None


@dataclass(frozen=True)
class ProfileResult:
    """One tenant of a profile: in each repeat, the mean throughput or the worst latency of its equals."""

    sample: Sample
    p99_ms: float | None
    bound_ms: float | None
    bound_percentile: float | None

    @property
    def p99_within_ms(self) -> float | None:
        """A bound on a lower percentile says nothing of p99."""
        bound_ms = self.bound_ms if (self.bound_percentile or 0) >= 99 else None
        return min(filter(None, (bound_ms, self.p99_ms)), default=None)


@dataclass(frozen=True)
class LoadPoint:
    """A Server probe or result, for the worst tenant of a profile."""

    profile: str
    qps: float
    tail_ms: float
    percentile: float


@dataclass(frozen=True, eq=False)
class Row:
    record: Measurement
    """The latest of its measurements."""
    workload: WorkloadInfo
    variant: str
    """Tells it from the scenario's other rows of this model and mode."""
    tenants: tuple[Tenant, ...]
    conditions: dict[str, str]
    label: str
    metric: str | None
    unit: str | None
    better: Better | None
    sample: Sample | None
    """Each counted repeat's total, or its worst latency. None if no repeat counts."""
    estimate: Estimate | None
    repeats: int
    harness_bound: bool
    per_tenant: tuple[TenantResult, ...]
    per_profile: dict[str, ProfileResult]
    p99_ms: float | None
    power_w: float | None
    accuracy: Accuracy | None
    training: Training | None
    data_share: float | None
    communication_share: float | None
    load: tuple[LoadPoint, ...]
    notes: tuple[str, ...]
    """Why no repeat counts, or else what could not be verified."""
    measurements: tuple[str, ...]

    @property
    def scenario(self) -> str:
        return self.record.scenario.name

    @property
    def model(self) -> str:
        return self.workload.model

    @property
    def mode(self) -> str:
        return self.record.mode

    @property
    def platform(self) -> str:
        return self.record.scenario.platform

    @property
    def gpus(self) -> int | None:
        return self.record.scenario.gpus

    @property
    def provider(self) -> str | None:
        return self.conditions.get("provider")

    @property
    def board_name(self) -> str | None:
        return self.conditions.get("board")

    @property
    def board(self) -> Board | None:
        """None for a card that is not in the catalogue."""
        return BOARDS.get(self.board_name or "")

    @cached_property
    def layout(self) -> str:
        return describe(map(profile_title, self.tenants))

    @cached_property
    def share(self) -> float | None:
        shares = [tenant.share for tenant in self.tenants if tenant.share is not None]
        return round(sum(shares), 9) if len(shares) == len(self.tenants) else None

    @cached_property
    def is_partial(self) -> bool:
        """It leaves room for another tenant, so it says nothing of what the split would give."""
        profiles = [tenant.profile for tenant in self.tenants[: len(self.tenants) // (self.gpus or 1)]]
        return self.share is not None and self.share < 1 and not (self.board and takes_all_memory(self.board, profiles))

    @property
    def mixed(self) -> bool:
        return len(self.tenants) < len(self.record.tenants)

    @property
    def is_sliced(self) -> bool:
        return self.tenants[0].profile[0].isdigit()

    @cached_property
    def is_unsplit(self) -> bool:
        """One tenant has all of each GPU, or all the cores."""
        return self.share == 1 and not self.mixed and len(self.tenants) <= (self.gpus or 1)

    @property
    def has_neighbours(self) -> bool:
        origin = self.record.origin
        return len(self.record.tenants) > (self.gpus or 1) or bool(origin and origin.busy_neighbours)

    @property
    def throughput(self) -> float | None:
        return self.estimate.value if self.estimate and self.better == "higher" else None

    @property
    def per_compute_slice(self) -> float | None:
        if self.throughput is not None and self.is_sliced and self.board is None and not self.record.origin:
            return self.throughput / sum(parse_profile(tenant.profile, None).compute for tenant in self.tenants)
        if self.throughput is None or not (self.board and self.board.slices and self.gpus and self.share):
            return None
        if self.share < 1 and not self.is_sliced:
            return None  # a time-sliced vGPU gets whatever time its neighbours leave
        return self.throughput / round(self.share * self.gpus * self.board.compute_slices)

    @property
    def per_joule(self) -> float | None:
        return self.throughput / self.power_w if self.throughput and self.power_w and not self.mixed else None

    @property
    def spread(self) -> float | None:
        """The largest range between equal tenants, over their mean."""
        equals = [[t.value for t in self.per_tenant if t.profile == profile] for profile in self.per_profile]
        return max(((max(v) - min(v)) / fmean(v) for v in equals if len(v) > 1 and max(v)), default=None)


def profile_title(tenant: Tenant) -> str:
    if tenant.profile == "cpu" and tenant.cores:
        return f"{tenant.cores} core{'s' * (tenant.cores > 1)}"
    return tenant.profile if tenant.gpus == 1 else f"{tenant.gpus}-GPU {tenant.profile}"
