"""What busy neighbours do to a held tenant's tail latency."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean

from vgpubench.analysis.allocation import profile_title
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import DEFAULT_TOLERANCE_PERCENT, decide
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate, Family, RatioStatistics, RepeatValues, ratio_of
from vgpubench.analysis.summary import WorkloadJobs, is_harness_bound, summarise
from vgpubench.schema.records import Bound


@dataclass(frozen=True)
class Tail:
    """One bounded time of the held tenant, such as its latency or its first token's, in each pair of measurements."""

    name: str
    percentile: float
    limit_ms: float
    idle_ms: tuple[float, ...]
    flat_out_ms: tuple[float, ...]
    statistics: RatioStatistics
    """Of the time with the neighbours flat out, over that with them idle."""

    @property
    def ratio(self) -> Estimate:
        return self.statistics.estimate

    @property
    def mean_idle_ms(self) -> float:
        return fmean(self.idle_ms)

    @property
    def mean_flat_out_ms(self) -> float:
        return fmean(self.flat_out_ms)

    def over_the_limit(self, values_ms: Sequence[float]) -> int:
        """How many of these values break its bound."""
        return len([value_ms for value_ms in values_ms if value_ms > self.limit_ms])


@dataclass(frozen=True)
class Isolation:
    """The outcome of one isolation test."""

    tenant: str
    profile: str
    qps: float
    load_percent: float
    """The rate at which the tenant was held, and the part of its Server rate that this is."""
    tails: tuple[Tail, ...]
    """The first is the result's own figure."""
    comparison: Comparison
    """The result over its references. If the harness may have been the limit, it has no ratio."""


def isolations_of(results: Sequence[Result]) -> dict[Result, Isolation]:
    """The outcome of each of these results that is a test's. Their intervals are widened so that all hold at once."""
    tested = [result for result in results if result.pairs]
    intervals = sum(len(result.evidence.latest_job.bounds) for result in tested if len(result.pairs) > 1)
    family = Family(size=max(intervals, 1))
    return {result: _isolation(result, family) for result in tested}


def _isolation(result: Result, family: Family) -> Isolation:
    job = result.evidence.latest_job
    assert job.hold is not None and job.rate is not None
    (tenant,) = result.pairs[-1].tenants
    references = [pair.with_neighbours_idle() for pair in result.pairs]
    tails = []
    for position, bound in enumerate(job.bounds):
        idle_ms = _measured_ms(references, position)
        flat_out_ms = _measured_ms(result.pairs, position)
        if idle_ms and flat_out_ms:
            tails.append(_tail(bound, idle_ms, flat_out_ms, family, result.summary.until_percent is not None))
    return Isolation(
        tenant=tenant.name,
        profile=profile_title(tenant),
        qps=job.rate.qps,
        load_percent=job.hold.load_percent,
        tails=tuple(tails),
        comparison=_comparison(result, references, tails[0]),
    )


def _measured_ms(repeats: Sequence[WorkloadJobs], position: int) -> tuple[float, ...]:
    """What each repeat measured for the bound at this position. Empty if any lacks it."""
    values_ms = tuple(repeat.jobs[0].bounds[position].measured_ms or 0 for repeat in repeats)
    return values_ms if all(values_ms) else ()


def _tail(
    bound: Bound, idle_ms: tuple[float, ...], flat_out_ms: tuple[float, ...], family: Family, is_sequential: bool
) -> Tail:
    """Each pair gives one ratio, also where a round has several. Their mean is geometric, as their interval is."""
    pairs = [str(number) for number in range(len(idle_ms))]
    top = RepeatValues(flat_out_ms, rounds=pairs)
    bottom = RepeatValues(idle_ms, rounds=pairs)
    statistics = ratio_of(top, bottom, family, is_sequential)
    statistics = replace(statistics, value=geometric_mean(flat_out_ms) / geometric_mean(idle_ms))
    return Tail(bound.name, bound.percentile, bound.limit_ms, idle_ms, flat_out_ms, statistics)


def _comparison(result: Result, references: Sequence[WorkloadJobs], tail: Tail) -> Comparison:
    """The baseline is the same result with its neighbours idle."""
    evidence = replace(result.evidence, repeats=tuple(references))
    idle = replace(result, summary=summarise(references), evidence=evidence, pairs=())
    obstacle = _harness_obstacle(result)
    if obstacle is not None:
        return Comparison(idle, None, obstacle=obstacle)
    tolerance_percent = result.summary.until_percent or DEFAULT_TOLERANCE_PERCENT
    return Comparison(idle, tail.ratio, decision=decide(tail.statistics, tolerance_percent, higher_is_better=False))


def _harness_obstacle(result: Result) -> str | None:
    """Which tenants' harnesses may have been the limit. A neighbour is then not flat out."""
    if result.summary.harness_bound:
        return "the held tenant is harness-bound"
    names: list[str] = []
    for pair in result.pairs:
        for job in pair.measurement.jobs:
            if is_harness_bound(job):
                names += job.tenants
    if not names:
        return None
    return f"the harness may have kept {', '.join(dict.fromkeys(names))} from running flat out"
