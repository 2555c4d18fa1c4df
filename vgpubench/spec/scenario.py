"""The scenario file: one way to share a GPU, and what to run on it."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import to_jsonable_python

from vgpubench.gpus.boards import AUTO, BOARDS, SHORT_NAMES, Board
from vgpubench.gpus.names import board_of_name, family_of
from vgpubench.gpus.placement import describe
from vgpubench.gpus.profiles import Profile, ProfileError, needs_a_board, parse_profile, time_sliced
from vgpubench.plugins import platform_names
from vgpubench.schema.sharing import SharingMode
from vgpubench.spec import sharing as shared
from vgpubench.spec.fields import ONE_OR_MANY, Name, Section, any_spelling, one_of, with_unit
from vgpubench.spec.parsing import Located
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.points import Point, points_of
from vgpubench.spec.rulesets import RULESETS, Ruleset
from vgpubench.spec.splits import check_hosts, check_split, gpu_share, physical_gpus
from vgpubench.spec.stopping import Tolerance
from vgpubench.spec.workload import AnyWorkload, ModelName, Workload

MAX_TENANTS = 64
MAX_REPEATS = 100
MAX_POINTS = 256
EFFORT_KEYS = ("repeats", "until")
"""The keys that say how often to measure. They bear on no measurement."""

W = TypeVar("W", bound=Workload)

GPU_NAMES = (*BOARDS, *SHORT_NAMES, AUTO)
"""The names that an editor offers for `gpu`."""

_SHARING_ALIASES = {"timeslicing": "time-slice", "timesliced": "time-slice"}
_SharingKey = Annotated[
    SharingMode, one_of(get_args(SharingMode), _SHARING_ALIASES), BeforeValidator(shared.refuse_mig)
]
_Verbatim = Annotated[str, StringConstraints(strip_whitespace=False)]
_OWN_SETTINGS = ("vgpubench.", "guestinfo.metadata", "guestinfo.userdata", "pcipassthru0.cfg.gpu-pci-id")
"""How the advanced VM settings that vgpubench writes itself begin, in lower case."""


def catalogue_name(text: str) -> str | None:
    """The board that `gpu` or `--gpu` names. `auto` means none, just as leaving `gpu` out does."""
    if text.strip().lower() == AUTO:
        return None
    return board_of_name(text).name


def _any_card_pattern() -> str:
    """For editors: a pattern for text with a board's family in it, in any letter case."""
    families = dict.fromkeys(family_of(board) for board in BOARDS.values())
    return "|".join(any_spelling(family) for family in families)


def _gpu(value: Any) -> Any:
    return catalogue_name(value) if isinstance(value, str) else value


_CardName = Annotated[str, Field(pattern=_any_card_pattern())]
_GpuKey = Annotated[str | None, BeforeValidator(_gpu, json_schema_input_type=Literal[GPU_NAMES] | _CardName | None)]


def _power_of_two(size: int) -> int:
    if size.bit_count() != 1:
        next_power = 2 ** size.bit_length()
        raise ValueError(f"ESXi needs a power of two, such as {next_power}.")
    return size


def _advanced_settings(settings: dict[str, str]) -> dict[str, str]:
    """Refuse a VM setting that vSphere would not take, or that is not the user's to set."""
    lowered = [key.lower() for key in settings]
    for key, value in settings.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.:-]*", key) or not value.isprintable():
            raise Located((key,), "not a VM setting: its name or value holds a character that vSphere forbids.")
        if key.lower().startswith(_OWN_SETTINGS):
            raise Located((key,), "vgpubench sets this itself.")
        if lowered.count(key.lower()) > 1:
            raise Located((key,), "set twice: vSphere ignores the case of these names.")
    return settings


class TenantGroup(Section):
    """Tenants that are alike."""

    misplaced_keys = {"sharing": "It belongs at the top of the file."}

    profile: str
    """A MIG profile, a vGPU type, `passthrough`, `whole` or `cpu`."""
    count: int = Field(1, ge=1, le=MAX_TENANTS)
    gpus: int = Field(1, ge=1, le=16)
    """Whole GPUs for each of them, for training."""
    model: ModelName | None = None
    """The one workload that these tenants run. Without it, every tenant runs each workload in turn."""
    thread_percent: Annotated[int, Field(ge=1, le=100), with_unit("%")] | None = None
    """Under `sharing: mps`, the most that each may use of the device's threads. An equal part, unless set."""
    memory_percent: Annotated[float, Field(ge=1, le=100), with_unit("%")] | None = None
    """Under `sharing: mps`, the most that each may use of the device's memory. An equal part, unless set."""


class VmSize(Section):
    """The cores and memory of each tenant."""

    vcpus: int | None = Field(None, ge=1, le=1024)
    memory_gb: Annotated[int, with_unit("g|gb|gib"), Field(ge=1, le=32768)] | None = None


class Vm(VmSize):
    """The size and settings of each tenant's VM."""

    mmio_gb: Annotated[int, with_unit("g|gb|gib"), Field(ge=1), AfterValidator(_power_of_two)] | None = None
    """`pciPassthru.64bitMMIOSizeGB`, instead of the board's."""
    nic: Annotated[str, one_of(("passthrough", "sr-iov"))] | None = None
    """A further, fast network adapter, for training."""
    settings: Annotated[dict[str, _Verbatim], AfterValidator(_advanced_settings)] = {}
    """Further advanced settings, passed on as they are written."""


@dataclass(frozen=True)
class PlannedTenant:
    """One tenant as the scenario asks for it."""

    profile: Profile
    model: str | None
    """The one workload that it runs, or None if it runs each in turn."""


class Scenario(Section):
    """One way to share a GPU, and what to run on it."""

    misplaced_keys = dict.fromkeys(("thread_percent", "memory_percent"), "It belongs in one of the `tenants`.")

    name: Name
    platform: Annotated[str, one_of(platform_names())]
    gpu: _GpuKey = None
    """A board. Outside vSphere, `auto` or no value takes the GPU that the machine has."""
    tenants: Annotated[tuple[TenantGroup, ...], ONE_OR_MANY, Field(min_length=1)]
    hosts: int = Field(1, ge=1, le=MAX_TENANTS)
    """The tenants are shared equally between this many machines."""
    vm: Vm = Vm()
    workloads: Annotated[tuple[AnyWorkload, ...], ONE_OR_MANY, Field(min_length=1)]
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)
    ruleset: Annotated[str, one_of(RULESETS)] | None = None
    """`mlperf-v4.1` on GPUs and `quick` on CPUs, unless set."""
    until: Tolerance | None = None
    """After the repeats, add rounds until each comparison is better, worse, or equal within this, such as `3%`."""
    sharing: _SharingKey | None = None
    """Puts all tenants on one GPU, one MIG slice or the same cores. Without it, each has a device of its own."""
    only_by_name: bool = False
    """Keeps it out of `run --all`."""

    @property
    def board(self) -> Board | None:
        """The catalogue's board that `gpu` names. None on CPUs, and where the board is read from the GPU."""
        return BOARDS[self.gpu] if self.gpu else None

    @property
    def planned_tenants(self) -> list[PlannedTenant]:
        """Every tenant, largest first. On several hosts they are alike, and fill the hosts in the file's order."""
        profiles = [self._profile(position) for position in range(len(self.tenants))]
        if self.sharing is not None:
            parts = shared.divide(self.sharing, self._requests(), self.hosts)
            profiles = [replace(profile, sharing=part) for profile, part in zip(profiles, parts, strict=True)]
        tenants = []
        for profile, group in zip(profiles, self.tenants, strict=True):
            tenants += [PlannedTenant(profile, group.model)] * group.count
        if self.hosts > 1:
            return tenants  # sorting would move models to other hosts, and give them other neighbours
        return sorted(tenants, key=_largest_first)

    @property
    def profiles(self) -> tuple[Profile, ...]:
        """Every tenant's profile, largest first."""
        return tuple(tenant.profile for tenant in self.planned_tenants)

    @property
    def per_host(self) -> tuple[Profile, ...]:
        """The profiles on each of its machines."""
        profiles = self.profiles
        return profiles[: len(profiles) // self.hosts]

    @property
    def devices_per_host(self) -> tuple[Profile, ...]:
        """The devices that each machine must provide: one for each tenant, or the one that all share."""
        if self.sharing is None:
            return self.per_host
        return (replace(self.per_host[0], sharing=None),)

    @property
    def layout(self) -> str:
        """Its tenants in words, such as `3 × 2g.20gb + 1g.10gb` or `4 × time slice of the GPU`."""
        return describe(profile.title for profile in self.profiles)

    @property
    def on_cpu(self) -> bool:
        return self.profiles[0].type == "cpu"

    @property
    def gpus(self) -> int | None:
        """The physical GPUs of all its hosts. None on CPUs."""
        on_each_host = physical_gpus(self.devices_per_host)
        return None if on_each_host is None else on_each_host * self.hosts

    def share(self, profile: Profile) -> float:
        """A tenant's part of the scenario's GPUs. For a MIG slice with no board, it is only an estimate."""
        of_the_device = gpu_share(profile, self.board, len(self.devices_per_host)) / self.hosts
        if profile.sharing is None:
            return of_the_device
        return of_the_device * profile.sharing.compute_share

    @property
    def uses_containers(self) -> bool:
        return keys_of(self.platform).uses_containers

    @property
    def can_use_rdma(self) -> bool:
        """Whether its tenants can reach an RDMA adapter: their host's, or one that their VM is given."""
        return keys_of(self.platform).has_rdma or self.vm.nic is not None

    @property
    def kind(self) -> str:
        """The kind of work, which all its workloads share."""
        return self.workloads[0].KIND

    @property
    def is_distributed(self) -> bool:
        """Whether one job can span several GPUs and tenants, which then exchange data."""
        return self.workloads[0].DISTRIBUTED

    @property
    def uses_rdma(self) -> bool:
        return any(workload.uses_rdma for workload in self.workloads)

    @property
    def mixed(self) -> bool:
        """Whether its tenants name their own models, and so run different workloads at the same time."""
        return self.tenants[0].model is not None

    @property
    def points(self) -> list[Point[Workload]]:
        """Each workload, once for every combination of its swept values."""
        return points_of(self.workloads)

    def points_as(self, workload_type: type[W]) -> list[Point[W]]:
        """Its points, for the kind of work that knows their keys."""
        return points_of([workload for workload in self.workloads if isinstance(workload, workload_type)])

    @property
    def assignments(self) -> list[list[int]]:
        """For each series, the point that each tenant runs, as a position in `points`."""
        tenants = self.planned_tenants
        models = [point.workload.model for point in self.points]
        if self.mixed:
            own_points = [models.index(str(tenant.model)) for tenant in tenants]
            return [own_points]
        return [[position] * len(tenants) for position in range(len(models))]

    @property
    def rules(self) -> Ruleset:
        """The ruleset that it names, or else the default for its hardware."""
        default = "quick" if self.on_cpu else "mlperf-v4.1"
        return RULESETS[self.ruleset or default]

    @property
    def warnings(self) -> list[str]:
        """A sentence on each key that is valid, but does nothing as the scenario stands."""
        sentences = []
        for workload in self.workloads:
            sentences += workload.warnings
        return list(dict.fromkeys(sentences))

    def resolved(self) -> dict[str, Any]:
        """The scenario in one canonical spelling, with its defaults. It is itself a valid scenario."""
        groups = []
        for tenant, count in self._counted_tenants():
            group: dict[str, Any] = {"profile": tenant.profile.name, "count": count}
            if tenant.model is not None:
                group["model"] = tenant.model
            if tenant.profile.gpus > 1:
                group["gpus"] = tenant.profile.gpus
            part = tenant.profile.sharing
            if part is not None and part.mode == "mps":
                group["thread_percent"] = part.thread_percent
                group["memory_percent"] = part.memory_percent
            groups.append(group)
        keys = self.model_dump(mode="json", exclude_none=True, exclude={"only_by_name"})
        keys["tenants"] = groups
        keys["workloads"] = [workload.resolved() for workload in self.workloads]
        keys["ruleset"] = self.rules.name
        return keys

    def _counted_tenants(self) -> list[tuple[PlannedTenant, int]]:
        """Equal tenants with their number. On several hosts their order matters, so only adjacent ones are joined."""
        if self.hosts > 1:
            return [(tenant, len(list(equals))) for tenant, equals in groupby(self.planned_tenants)]
        return list(Counter(self.planned_tenants).items())

    def _requests(self) -> list[shared.Request]:
        return [shared.Request(group.count, group.thread_percent, group.memory_percent) for group in self.tenants]

    def _profile(self, position: int) -> Profile:
        """The profile of the group at this position in `tenants`."""
        group = self.tenants[position]
        try:
            profile = parse_profile(group.profile, self.board)
            if keys_of(self.platform).uses_vms:
                profile = _profile_in_a_vm(profile, group.profile, self.board)
        except ProfileError as error:
            raise Located(("tenants", position, "profile"), str(error)) from error
        return replace(profile, gpus=group.gpus)

    @model_validator(mode="after")
    def _check_keys_together(self) -> Self:
        """Refuse a scenario whose keys are each valid, but which cannot exist as a whole."""
        self._check_tenant_count()
        shared.check_requests(self.sharing, self._requests())
        check_hosts(self.platform, self.board, self.profiles, self.hosts)
        self._check_sharing()
        check_split(self.platform, self.board, self.devices_per_host)
        self._check_point_count()
        self._check_no_result_repeats()
        self._check_named_models()
        if self.vm.nic and not keys_of(self.platform).uses_vms:
            raise Located(("vm", "nic"), "only a VM is given a network adapter. Remove this.")
        self._check_one_kind()
        self.workloads[0].check_scenario(self)
        return self

    @model_validator(mode="after")
    def _with_usual_repeats(self) -> Self:
        usual = [workload.usual_repeats for workload in self.workloads if workload.usual_repeats]
        if usual and "repeats" not in self.model_fields_set:
            object.__setattr__(self, "repeats", max(usual))  # it is frozen, and `Scenario()` would ignore a copy
        return self

    def _check_tenant_count(self) -> None:
        count = sum(group.count for group in self.tenants)
        if count > MAX_TENANTS:
            raise Located(("tenants",), f"{count} tenants are more than the limit of {MAX_TENANTS}.")

    def _check_sharing(self) -> None:
        if self.sharing is None:
            return
        shared.check_platform(self.sharing, self.platform)
        shared.check_tenants(self.sharing, self.board, self.per_host)
        if self.is_distributed:
            raise Located(("sharing",), f"{self.kind} needs a device for each tenant. Remove this line.")

    def _check_point_count(self) -> None:
        """Count the points without making them: a short file can sweep more than memory holds."""
        count = 0
        for workload in self.workloads:
            count += math.prod(len(values) for values in workload.sweeps.values())
        if count > MAX_POINTS:
            problem = f"{count} workloads and sweep points are more than the limit of {MAX_POINTS}."
            raise Located(("workloads",), problem)

    def _check_no_result_repeats(self) -> None:
        """Refuse two points that would give a result with the same title and mode."""
        seen: set[tuple[str, str]] = set()
        for point in self.points:
            results = {(point.title, mode) for mode in point.workload.modes}
            if not results.isdisjoint(seen):
                location = ("workloads", self._position_of(point.workload))
                problem = f"this repeats an earlier {point.workload.model} workload."
                if point.workload.model not in point.workload.MODELS:
                    problem += " If it is another model, give it a name of its own as `model`."
                raise Located(location, problem)
            seen |= results

    def _position_of(self, workload: Workload) -> int:
        """Its position in `workloads`. `index` would give that of an earlier, equal one."""
        return next(position for position, other in enumerate(self.workloads) if other is workload)

    def _check_named_models(self) -> None:
        """Refuse tenants that name their models unless they can all run together, one workload each."""
        named = [group.model for group in self.tenants]
        if not any(named):
            return
        if None in named:
            raise Located(("tenants", named.index(None)), "when one tenant names its model, all must.")
        workloads_per_model = Counter(workload.model for workload in self.workloads)
        if set(workloads_per_model) != set(named) or max(workloads_per_model.values()) > 1:
            raise Located(("workloads",), "there must be exactly one for each model that the tenants name.")
        if len(self.points) > len(self.workloads):
            raise Located(("workloads",), "mixed tenants run together, so their workloads cannot sweep.")
        if len({workload.modes for workload in self.workloads}) > 1:
            raise Located(("workloads",), "mixed tenants run together, so their modes must be the same.")

    def _check_one_kind(self) -> None:
        for position, workload in enumerate(self.workloads):
            if self.kind != workload.KIND:
                both = " and ".join(sorted([self.kind, workload.KIND], reverse=True))
                raise Located(("workloads", position), f"{both} need a scenario each.")


def set_up_keys(resolved: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a resolved scenario that bear on all its results: not what it runs, nor how often.

    Those at their defaults are left out, so that a scenario stays the same when a release adds a key.
    """
    keys = {key: value for key, value in resolved.items() if key not in ("workloads", *EFFORT_KEYS)}
    return _without_defaults(keys, Scenario)


def _without_defaults(keys: Mapping[str, Any], section: type[Section]) -> dict[str, Any]:
    kept = {}
    for key, value in keys.items():
        field = section.model_fields.get(key)
        default = None if field is None or field.is_required() else field.get_default(call_default_factory=True)
        if isinstance(default, Section) and isinstance(value, Mapping):
            value = _without_defaults(value, type(default))
            default = {}
        if value != to_jsonable_python(default):
            kept[key] = value
    return kept


def _profile_in_a_vm(profile: Profile, spelling: str, board: Board | None) -> Profile:
    """The profile as a VM can have it. There, `whole` means the largest time-sliced vGPU."""
    if profile.type == "mig" and board is None:
        raise ProfileError(f"{needs_a_board(spelling)} `{AUTO}` is for bare metal.")
    if profile.type != "whole" or board is None:
        return profile
    if not board.vgpu_sizes_gb:
        raise ProfileError(f"no vGPU type of the {board.title} is published. Use passthrough.")
    return time_sliced(board.vgpu_sizes_gb[-1])


def _largest_first(tenant: PlannedTenant) -> tuple[int, int, float, float, str]:
    profile = tenant.profile
    part = profile.sharing
    compute_share, memory_percent = (part.compute_share, part.memory_percent) if part else (1, 100)
    return -profile.compute, -profile.memory_gb, -compute_share, -memory_percent, tenant.model or ""
