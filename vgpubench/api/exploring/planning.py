"""Finds the hardware in the lab, and the ways in which it could be shared for a model. Nothing is changed."""

from collections.abc import Mapping, Sequence

from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.api.exploring.plan import ExplorationPlan, Setting
from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.boards import Board
from vgpubench.gpus.profiles import time_sliced
from vgpubench.kinds.interface import Kind
from vgpubench.platforms.interface import FoundHardware, Platform
from vgpubench.spec.fields import choose
from vgpubench.spec.overrides import board_named
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.stopping import parse_tolerance

_DEFAULT_TOLERANCE_PERCENT = 2
_TENANTS_ON_A_GPU = (4, 2, 7)
"""For MPS and time-slicing, in the order in which they are screened. Seven is the most that MIG has."""
_MOST_VGPUS = 8
_MOST_TENANTS_ON_CORES = 16


def plan_exploration(
    request: ExploreRequest, platforms: Mapping[str, Platform], kinds: Mapping[str, Kind]
) -> ExplorationPlan:
    """Raises `InputError` if the request is wrong, and `VgpubenchError` if the lab offers nothing to compare."""
    workload = request.workload()
    until_percent = _tolerance_percent(request.until)
    ruleset = None if request.ruleset is None else _chosen("--ruleset", request.ruleset, list(RULESETS))
    platform, hardware = _find_hardware(request, platforms)
    computes_on_cpu = hardware.cores is not None or platforms[platform].lab.rehearsal
    setting = Setting(
        platform=platform,
        gpu=hardware.board.name if hardware.board else None,
        workload=workload.resolved(),
        ruleset=ruleset or ("quick" if computes_on_cpu else "screen"),
        until_percent=until_percent,
    )

    sieve = _Sieve(setting, platforms[platform], kinds[workload.KIND])
    baseline = sieve.first_usable(_baselines(hardware), hardware.title)
    usable_slices = sieve.usable(_single_slices(hardware.board))
    choices = Choices(
        baseline=baseline,
        board=setting.gpu,
        slices=tuple(candidate.profiles[0] for candidate in usable_slices),
        equal_shares=tuple(sieve.usable(_equal_shares(hardware))),
        layouts=hardware.layouts,
    )
    left_out = sieve.left_out()
    if hardware.board is None and hardware.cores is None:
        left_out.append(f"Left out MIG: the catalogue lacks {hardware.title}, so its layouts are not known.")
    if len(choices.candidates()) < 2:
        raise VgpubenchError("\n".join([f"There is no way to share {hardware.title} for this model.", *left_out]))
    return ExplorationPlan(
        setting=setting, hardware=f"{hardware.title} ({platform})", choices=choices, left_out=tuple(left_out)
    )


def _tolerance_percent(until: str | float | None) -> float:
    try:
        return _DEFAULT_TOLERANCE_PERCENT if until is None else parse_tolerance(until)
    except ValueError as error:
        raise InputError(f"--until: {error}") from error


def _chosen(flag: str, text: str, choices: Sequence[str]) -> str:
    try:
        return choose(text, choices)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


# The hardware


def _find_hardware(request: ExploreRequest, platforms: Mapping[str, Platform]) -> tuple[str, FoundHardware]:
    """The first platform that has the requested board, or any hardware, and that hardware. A GPU comes before cores."""
    board = None if request.gpu is None else board_named(request.gpu)
    if request.platform is None:
        names = sorted(platforms, key=_preference)
    else:
        names = [_chosen("--platform", request.platform, list(platforms))]

    titles = []
    for name in names:
        found = sorted(platforms[name].find_hardware(), key=lambda hardware: hardware.cores is not None)
        for hardware in found:
            if board is None or hardware.board == board:
                return name, hardware
            titles.append(f"{hardware.title} ({name})")
    if board is None or not titles:
        raise VgpubenchError(
            f"The lab has nothing to explore on {' or '.join(names)}. `vgpubench init` writes a lab file."
        )
    raise VgpubenchError(f"The lab has no {board.title}. It has {', '.join(dict.fromkeys(titles))}.")


def _preference(platform: str) -> tuple[bool, bool]:
    """The lab's machines come before this computer, and bare metal, which has most ways to share, comes first."""
    keys = keys_of(platform)
    return not keys.uses_containers, not keys.is_bare_metal


# The candidates, whether or not the platform has them


def _baselines(hardware: FoundHardware) -> list[Candidate]:
    """The whole of it, and then what may stand in for that on a GPU whose mode the platform cannot change."""
    if hardware.cores is not None:
        return [Candidate(("cpu",))]
    return [Candidate(("whole",)), *_single_slices(hardware.board)[:1], Candidate(("passthrough",))]


def _single_slices(board: Board | None) -> list[Candidate]:
    if board is None:
        return []
    return [Candidate((mig_slice.name,)) for mig_slice in board.slices]


def _equal_shares(hardware: FoundHardware) -> list[Candidate]:
    """Each way of sharing comes once before any comes again, since a short budget leaves out the last."""
    candidates = []
    if hardware.cores is not None:
        for count in _core_splits(hardware.cores):
            candidates += [Candidate(("cpu",) * count, sharing) for sharing in (None, "time-slice")]
        return candidates

    for count in dict.fromkeys([*hardware.tenant_counts, *_TENANTS_ON_A_GPU]):
        candidates += [Candidate(("whole",) * count, sharing) for sharing in ("mps", "time-slice")]
    if hardware.board is not None:
        size_by_count_gb = {hardware.board.memory_gb // size_gb: size_gb for size_gb in hardware.board.vgpu_sizes_gb}
        for count, size_gb in sorted(size_by_count_gb.items()):
            if 1 < count <= _MOST_VGPUS:
                candidates.append(Candidate((time_sliced(size_gb).name,) * count))
    return candidates


def _core_splits(cores: int) -> list[int]:
    """The numbers of tenants that leave no core over, or else two."""
    return [count for count in range(2, _MOST_TENANTS_ON_CORES + 1) if cores % count == 0] or [2]


class _Sieve:
    """Tells which candidates the platform has, the lab can host, and the model fits."""

    def __init__(self, setting: Setting, platform: Platform, kind: Kind) -> None:
        self._setting = setting
        self._platform = platform
        self._kind = kind
        self._titles_by_reason: dict[str, list[str]] = {}

    def first_usable(self, baselines: Sequence[Candidate], hardware: str) -> Candidate:
        """Raises if none is, with the reason against the first. That may be a fault in the workload."""
        for candidate in baselines:
            if self._exists(candidate) and self._obstacle(candidate) is None:
                return candidate
        raise VgpubenchError(f"Cannot explore {hardware}: {self._obstacle(baselines[0])}.")

    def usable(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those that the platform does not have at all are passed over in silence."""
        kept = []
        for candidate in filter(self._exists, candidates):
            reason = self._obstacle(candidate)
            if reason is None:
                kept.append(candidate)
            else:
                self._titles_by_reason.setdefault(reason, []).append(candidate.title)
        return kept

    def left_out(self) -> list[str]:
        return [f"Left out {', '.join(titles)}: {reason}." for reason, titles in self._titles_by_reason.items()]

    def _exists(self, candidate: Candidate) -> bool:
        try:
            self._setting.scenario(Entry(candidate))
        except InputError:
            return False
        return True

    def _obstacle(self, candidate: Candidate) -> str | None:
        scenario = self._setting.scenario(Entry(candidate))
        reason = self._platform.obstacle(scenario, self._kind.software(scenario)) or self._kind.misfit(scenario)
        return None if reason is None else reason.rstrip(".")
