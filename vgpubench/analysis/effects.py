"""Chooses a result's baselines, so that each comparison isolates one effect."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from vgpubench.analysis.comparison import Comparison, compare_per_gpu, compare_tenants, compare_totals
from vgpubench.analysis.conditions import DECISIVE, SCHEDULER, differences, usual_scheduling
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate, Family
from vgpubench.analysis.sweep_points import unmatched_settings
from vgpubench.kinds.reader import SERVING

_Role = tuple[object, ...]
"""What a result can be the baseline for."""

_UNSPLIT: _Role = ("unsplit",)
_ONE_RANK: _Role = ("one rank",)


@dataclass(frozen=True)
class Effects:
    """A result's comparisons. Each is None or empty where the campaign lacks its baseline."""

    whole: Comparison | None = None
    """Against the whole GPU on the same platform: the gain or loss from partitioning."""
    bare_metal: Comparison | None = None
    """Against the whole GPU on bare metal."""
    virtualization: Comparison | None = None
    """VMs against the same layout on bare metal."""
    interference: dict[str, Comparison] = field(default_factory=dict)
    """By profile: a tenant beside busy neighbours against one alone."""
    speedup: Comparison | None = None
    """A distributed job's total against that of the fewest ranks. The speed-up is its `gain_estimate`."""
    efficiency: Estimate | None = None
    """The speed-up over the ideal one."""
    sweeps: dict[str, Comparison] = field(default_factory=dict)
    """By swept setting: against its first value, all else equal."""
    scheduler: Comparison | None = None
    """Time-sliced vGPUs against the same layout under the vGPU scheduler's default policy."""

    @property
    def worst_interference(self) -> Comparison | None:
        """The comparison of the profile that suffers most from its neighbours."""
        with_ratio = [comparison for comparison in self.interference.values() if comparison.ratio]
        return min(with_ratio, key=lambda comparison: comparison.gain, default=None)


class Baselines:
    """Finds baselines among the results of one model, accuracy target and mode."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.family = _family_of(results)
        self._by_scenario: dict[str, list[Result]] = defaultdict(list)
        self._by_role: dict[tuple[object, _Role], list[Result]] = defaultdict(list)
        seen = set()
        for result in results:
            if not result.counts:
                continue
            self._by_scenario[result.scenario].append(result)
            likeness = _likeness(result)
            for role in _roles(result):
                # Of results that are equally good baselines the first is chosen, so the search can skip the others.
                if (role, likeness) not in seen:
                    seen.add((role, likeness))
                    self._by_role[_source(result), role].append(result)

    def against_named(self, result: Result, scenario: str) -> Comparison | None:
        """Compare a result with the scenario that the user named."""
        if not result.counts:
            return None
        baseline = result if result.scenario == scenario else _nearest(result, self._by_scenario[scenario])
        if baseline is None:
            return None
        return compare_per_gpu(result, baseline, self.family, named_by_user=True)

    def effects(self, result: Result) -> Effects:
        """Compare a result with each baseline that the campaign has for it."""
        if not result.counts:
            return Effects()
        virtualization = None
        if result.allocation.platform.uses_vms:
            virtualization = self._against(result, self._on_bare_metal(result, _same_layout(result)))
        if result.is_distributed:
            speedup = self._speedup(result)
            return Effects(
                virtualization=virtualization,
                speedup=speedup,
                efficiency=_efficiency(result, speedup),
                sweeps=self._sweeps(result),
            )
        return Effects(
            whole=self._against(result, self._on_same_platform(result, _UNSPLIT)),
            bare_metal=self._against(result, self._on_bare_metal(result, _UNSPLIT)),
            virtualization=virtualization,
            interference=self._interference(result),
            scheduler=self._scheduler(result),
            sweeps=self._sweeps(result),
        )

    def _against(self, result: Result, baseline: Result | None) -> Comparison | None:
        return None if baseline is None else compare_per_gpu(result, baseline, self.family)

    def _on_same_platform(self, result: Result, role: _Role) -> Result | None:
        in_role = self._by_role[_source(result), role]
        platform = result.allocation.platform
        return _choose(result, [other for other in in_role if other.allocation.platform == platform])

    def _on_bare_metal(self, result: Result, role: _Role) -> Result | None:
        in_role = self._by_role[_source(result), role]
        return _choose(result, [other for other in in_role if other.allocation.platform.is_bare_metal])

    def _interference(self, result: Result) -> dict[str, Comparison]:
        if not result.allocation.has_neighbours or not result.fits:
            return {}
        comparisons = {}
        for profile in result.summary.per_profile:
            alone = self._on_same_platform(result, _alone(profile))
            if alone is not None:
                comparisons[profile] = compare_tenants(result, alone, self.family, profile)
        return comparisons

    def _scheduler(self, result: Result) -> Comparison | None:
        """Against best effort. Where that was not measured, against the policy that comes first by name."""
        if result.scheduling is None:
            return None
        by_policy = defaultdict(list)
        for other in self._by_role[_source(result), _same_layout(result)]:
            if other.scheduling is not None and other.allocation.gpus == result.allocation.gpus:
                by_policy[other.scheduling].append(other)
        usual = usual_scheduling(by_policy)
        baseline = _nearest(result, by_policy[usual])
        if baseline is None or usual == result.scheduling:
            return None
        return compare_totals(result, baseline, self.family, varied=(SCHEDULER,))

    def _sweeps(self, result: Result) -> dict[str, Comparison]:
        comparisons = {}
        for key in result.subject.workload.sweep:
            if key in result.reader.size_keys:
                continue
            first = self._along_sweep(result, [key])[0]
            if first is not result:
                condition = "data" if key == "dataset" else key
                comparisons[key] = compare_totals(result, first, self.family, varied=(key, condition, SERVING))
        return comparisons

    def _speedup(self, result: Result) -> Comparison | None:
        """Against the scenario's smallest job, or else another scenario's job of one rank."""
        size_keys = result.reader.size_keys
        sizes = self._along_sweep(result, size_keys)
        if len(sizes) == 1 and result.ranks > 1:
            smallest = self._on_same_platform(result, _ONE_RANK)
        else:
            smallest = min(sizes, key=lambda other: other.ranks)
        if smallest is None:
            return None
        return compare_totals(result, smallest, self.family, varied=size_keys)

    def _along_sweep(self, result: Result, keys: Collection[str]) -> list[Result]:
        """The scenario's results that differ from this one in no swept setting but these. It is among them."""
        held = {key: value for key, value in result.subject.workload.sweep.items() if key not in keys}
        matching = []
        for other in self._by_scenario[result.scenario]:
            # A setting that only one has, as synthetic input has no loader workers, is no difference.
            if not differences(held, other.subject.workload.sweep):
                matching.append(other)
        return matching


def _family_of(results: Sequence[Result]) -> Family:
    """Times to quality share no estimate of their noise, because most of it comes from each one's own settings."""
    if any(result.is_time_to_quality for result in results):
        with_interval = [result for result in results if result.counts and result.summary.repeats > 1]
        return Family(size=max(len(with_interval) - 1, 1))
    return Family.of([result.summary.repeat_values for result in results])


def _efficiency(result: Result, speedup: Comparison | None) -> Estimate | None:
    if speedup is None or speedup.gain_estimate is None:
        return None
    return speedup.gain_estimate.scaled(speedup.baseline.ranks_at_one_task / result.ranks_at_one_task)


def _roles(result: Result) -> list[_Role]:
    allocation = result.allocation
    roles = [_same_layout(result)]
    if allocation.is_unsplit:
        roles.append(_UNSPLIT)
    if len(allocation.all_tenants) == 1 and not allocation.has_neighbours:
        roles.append(_alone(allocation.layout))
    if result.ranks == 1:
        roles.append(_ONE_RANK)
    return roles


def _alone(profile: str) -> _Role:
    return ("alone", profile)


def _same_layout(result: Result) -> _Role:
    """Equal for one layout on any platform. A full-size vGPU and passthrough are both the whole GPU."""
    allocation = result.allocation
    if result.is_distributed:
        jobs = len(result.summary.per_tenant)
        return ("distributed", len(allocation.tenants), jobs, result.ranks)
    if allocation.is_whole_gpus:
        return ("whole GPUs",)
    counts = Counter((tenant.profile, tenant.sharing) for tenant in allocation.all_tenants)
    counts_per_gpu = tuple((profile, count / (allocation.gpus or 1)) for profile, count in counts.items())
    return ("split", counts_per_gpu, allocation.share, allocation.has_neighbours)


def _source(result: Result) -> tuple[object, ...]:
    """Equal for results that may be each other's baselines: ours on one sort of hardware, or one MLPerf submission."""
    measurement = result.evidence.latest
    if measurement.origin is None:
        return (measurement.hardware,)
    return (measurement.hardware, measurement.origin.submitter, measurement.origin.round)


def _likeness(result: Result) -> tuple[object, ...]:
    """Equal for results between which the choice of a baseline cannot decide."""
    allocation = result.allocation
    conditions = tuple(result.conditions.items())
    sweep = tuple(result.subject.workload.sweep.items())
    return (_source(result), allocation.platform, conditions, sweep, allocation.layout, allocation.gpus)


def _choose(result: Result, candidates: Sequence[Result]) -> Result | None:
    """The nearest candidate. For an imported result it must be alike: a submitter's other systems are no baselines."""
    baseline = _nearest(result, candidates)
    if baseline is not None and result.evidence.is_imported:
        differing = differences(result.conditions, baseline.conditions)
        if not DECISIVE.isdisjoint(differing):
            return None
    return baseline


def _nearest(result: Result, candidates: Sequence[Result]) -> Result | None:
    """The candidate that is most like a result. Of a sweep that has no like point, it is the best point."""

    def distance(candidate: Result) -> tuple[object, ...]:
        """What speaks against a candidate, the weightiest first."""
        differing = differences(result.conditions, candidate.conditions)
        return (
            len(DECISIVE.intersection(differing)),
            "provider" in differing,
            len(unmatched_settings(result, candidate)),
            not candidate.fits,
            SERVING in differing,
            candidate.allocation.is_mig,  # a 7g slice only stands in for a whole GPU
            candidate.allocation.gpus != result.allocation.gpus,
            candidate.allocation.first_profile == "passthrough",  # the splits are vGPUs, so a vGPU is nearer
            len(differing),
        )

    nearest = min(candidates, key=distance, default=None)
    if nearest is None or not unmatched_settings(result, nearest):
        return nearest
    return _best_point(result, nearest, candidates)


def _best_point(result: Result, nearest: Result, candidates: Iterable[Result]) -> Result:
    """The best point of the sweep that `nearest` belongs to, among those that match the result as well as it does."""
    unmatched = unmatched_settings(result, nearest)
    held = {key: value for key, value in nearest.subject.workload.sweep.items() if key not in unmatched}
    means = {}
    for candidate in candidates:
        estimate = candidate.summary.estimate
        is_in_the_sweep = candidate.scenario == nearest.scenario and not differences(
            held, candidate.subject.workload.sweep
        )
        is_alike = DECISIVE.isdisjoint(differences(nearest.conditions, candidate.conditions))
        if estimate is not None and is_in_the_sweep and is_alike:
            means[candidate] = estimate.value
    best = max if nearest.is_throughput else min
    return best(means, key=means.__getitem__)
