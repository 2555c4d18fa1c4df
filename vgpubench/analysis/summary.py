"""Sums up the figures of one result's repeats."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from vgpubench.analysis.allocation import profile_title
from vgpubench.analysis.convergence import QualityRun, averaged_runs, minutes_of, time_to_quality
from vgpubench.analysis.statistics import Estimate, RepeatValues, mean_of
from vgpubench.gpus.placement import describe
from vgpubench.kinds.reader import P99_METRICS, SERVING, reader_of
from vgpubench.schema.records import (
    EPOCHS_TO_TARGET,
    HARNESS,
    Bound,
    Convergence,
    JobRecord,
    Measurement,
    NamedMetric,
    Tenant,
    WorkloadInfo,
)


@dataclass(frozen=True)
class WorkloadJobs:
    """The jobs of one measurement that ran the same workload. Unless tenants are mixed, these are all its jobs."""

    measurement: Measurement
    jobs: tuple[JobRecord, ...]
    reasons: tuple[str, ...]
    """Why the measurement does not count. Empty if it does."""
    reference: Measurement | None = None
    """In an isolation test, the measurement with the neighbours idle. `jobs` then has only the held job."""

    @property
    def workload(self) -> WorkloadInfo:
        return self.jobs[0].workload

    @property
    def tenants(self) -> tuple[Tenant, ...]:
        names: set[str] = set()
        for job in self.jobs:
            names.update(job.tenants)
        return tuple(tenant for tenant in self.measurement.tenants if tenant.name in names)

    @property
    def supporting_jobs(self) -> tuple[JobRecord, ...]:
        """All the jobs on which its figure rests: in an isolation test, the neighbours' and the reference's too."""
        if self.reference is None:
            return self.jobs
        return (*self.measurement.jobs, *self.reference.jobs)

    @property
    def total(self) -> float:
        """The jobs' headline metrics as one figure."""
        return _total(self.jobs)

    def slowest_run(self) -> Convergence:
        """Of its runs to a target quality. Of independent jobs side by side, the slowest speaks for all."""
        return max((job.convergence for job in self.jobs if job.convergence), key=minutes_of)

    def with_neighbours_idle(self) -> "WorkloadJobs":
        """In an isolation test, the jobs of its reference."""
        assert self.reference is not None, "a result counts only with its reference"
        return WorkloadJobs(self.reference, self.reference.jobs, reasons=())

    def by_profile(self) -> dict[str, list[JobRecord]]:
        """The jobs, by the title of their first tenant's profile."""
        titles = {tenant.name: profile_title(tenant) for tenant in self.tenants}
        jobs_by_profile = defaultdict(list)
        for job in self.jobs:
            jobs_by_profile[titles[job.tenants[0]]].append(job)
        return jobs_by_profile


@dataclass(frozen=True)
class TenantResult:
    """The mean headline of one tenant, or of the tenants that ran one distributed job."""

    name: str
    profile: str
    value: float
    serving: str | None = None


@dataclass(frozen=True)
class ProfileResult:
    """What one tenant of a profile achieves."""

    repeat_values: RepeatValues
    """In each repeat, the mean throughput or the worst latency of the profile's tenants."""
    p99s_ms: dict[str, float]
    """The worst 99th percentile of each time that was measured, by the name that a bound on it has."""
    bounds: tuple[Bound, ...]

    def is_known_to_keep(self, name: str, limit_ms: float, percentile: float = 99) -> bool:
        """Whether this percentile of its queries keeps a limit. A lower percentile says nothing of that."""
        known_ms = [bound.limit_ms for bound in self.bounds if bound.name == name and bound.percentile >= percentile]
        if self.p99s_ms.get(name) and percentile <= 99:
            known_ms.append(self.p99s_ms[name])
        return any(kept_ms <= limit_ms for kept_ms in known_ms)


@dataclass(frozen=True)
class LoadPoint:
    """The tail latency of a profile's worst tenant, at the rate of one Server probe or result."""

    profile: str
    qps: float
    tail_ms: float
    bound: Bound
    """It says which time this is, and at which percentile."""


@dataclass(frozen=True)
class Summary:
    """The figures of the repeats that count. The defaults describe a result of which none does."""

    repeats: int = 0
    repeat_values: RepeatValues = field(default_factory=RepeatValues)
    """Each repeat's total throughput, its worst latency, or its time to quality, which may be `NEVER`."""
    estimate: Estimate | None = None
    until_percent: float | None = None
    """The latest `until` under which a repeat was made."""
    harness_bound: bool = False
    """Whether the harness may have been the limit, which makes the estimate only a bound."""
    metrics: dict[str, NamedMetric] = field(default_factory=dict)
    """The further metrics, each combined over jobs and repeats."""
    per_tenant: tuple[TenantResult, ...] = ()
    per_profile: dict[str, ProfileResult] = field(default_factory=dict)
    power_w: float | None = None
    runs: tuple[QualityRun, ...] = ()
    """The repeats of a time to quality. If too many of them never converged, there is no `estimate`."""

    @property
    def tenant_spread(self) -> float | None:
        """The largest range between tenants of one profile, over their mean."""
        spreads = []
        for profile in self.per_profile:
            values = [tenant.value for tenant in self.per_tenant if tenant.profile == profile]
            if len(values) > 1 and max(values) > 0:
                spreads.append((max(values) - min(values)) / fmean(values))
        return max(spreads, default=None)


def summarise(repeats: Sequence[WorkloadJobs]) -> Summary:
    """Sum up repeats that all count."""
    if not repeats:
        return Summary()
    if repeats[-1].jobs[0].convergence is not None:
        return _summarise_runs(repeats)
    used = _official_repeats(repeats)
    repeat_values = _repeat_values([repeat.total for repeat in used], used)
    return _summary(repeats, used, repeat_values, mean_of(repeat_values))


def _summarise_runs(repeats: Sequence[WorkloadJobs]) -> Summary:
    """Sum up runs to a target quality. The further figures are those of the runs that are averaged."""
    convergences = [repeat.slowest_run() for repeat in repeats]
    times = _repeat_values([minutes_of(convergence) for convergence in convergences], repeats)
    estimate = time_to_quality(times)
    averaged = averaged_runs(times.values) if estimate else []
    runs = []
    for position, (repeat, convergence) in enumerate(zip(repeats, convergences, strict=True)):
        runs.append(QualityRun(repeat.measurement.id, convergence, is_averaged=position in averaged))
    if estimate is None:
        metrics = _combined_metrics([repeat.jobs for repeat in repeats])
        metrics.pop(EPOCHS_TO_TARGET, None)  # only the lucky runs have it
        return Summary(repeats=len(repeats), repeat_values=times, metrics=metrics, runs=tuple(runs))
    used = [repeats[position] for position in averaged]
    return replace(_summary(repeats, used, times, estimate), runs=tuple(runs))


def _repeat_values(values: Sequence[float], repeats: Sequence[WorkloadJobs]) -> RepeatValues:
    rounds = [repeat.measurement.round_id for repeat in repeats]
    cards = [repeat.measurement.place for repeat in repeats]
    return RepeatValues(values, _bracket(repeats[-1].jobs), rounds, cards)


def _summary(
    repeats: Sequence[WorkloadJobs], used: Sequence[WorkloadJobs], repeat_values: RepeatValues, estimate: Estimate
) -> Summary:
    """`used` are those of the repeats that give the estimate."""
    return Summary(
        repeats=len(repeats),
        repeat_values=repeat_values,
        estimate=estimate,
        until_percent=_latest_until_percent(repeats),
        harness_bound=any(is_harness_bound(job) for repeat in repeats for job in repeat.jobs),
        metrics=_combined_metrics([repeat.jobs for repeat in used]),
        per_tenant=_per_tenant(used),
        per_profile=_per_profile(used),
        power_w=_power_w(used),
    )


def load_points(measured: Sequence[WorkloadJobs]) -> tuple[LoadPoint, ...]:
    """One point for each bound and each profile of each measurement that ran at a chosen rate."""
    points = []
    for workload_jobs in measured:
        for profile, jobs in workload_jobs.by_profile().items():
            rate = jobs[0].rate
            for bounds in zip(*(job.bounds for job in jobs if job.bounds), strict=False):
                tails_ms = [bound.measured_ms for bound in bounds if bound.measured_ms]
                if rate is not None and rate.qps > 0 and tails_ms:
                    points.append(LoadPoint(profile, rate.qps, max(tails_ms), bounds[0]))
    return tuple(points)


def is_harness_bound(job: JobRecord) -> bool:
    """Whether the job came so near the harness's ceiling that the harness may have been the limit."""
    return any(check.name == HARNESS and check.outcome == "warn" for check in job.checks)


def _total(jobs: Sequence[JobRecord]) -> float:
    """The sum of the jobs' throughputs, or the worst of their latencies."""
    metrics = [job.metric for job in jobs if job.metric]
    values = [metric.value for metric in metrics]
    return sum(values) if metrics[0].better == "higher" else max(values)


def _is_throughput(job: JobRecord) -> bool:
    return job.metric is not None and job.metric.better == "higher"


def _official_repeats(repeats: Sequence[WorkloadJobs]) -> Sequence[WorkloadJobs]:
    """The repeats that give the result: all of ours, but only the worst of a submitter's, as MLPerf publishes it."""
    latest = repeats[-1]
    origin = latest.measurement.origin
    if origin is None or not origin.submitter:
        return repeats
    worst = min if _is_throughput(latest.jobs[0]) else max
    return [worst(repeats, key=lambda repeat: repeat.total)]


def _latest_until_percent(repeats: Sequence[WorkloadJobs]) -> float | None:
    for repeat in reversed(repeats):
        if repeat.measurement.scenario.until_percent is not None:
            return repeat.measurement.scenario.until_percent
    return None


def _bracket(jobs: Sequence[JobRecord]) -> float:
    """The upper end of the rate search's bracket, over the rate that was chosen."""
    chosen_qps = 0.0
    limit_qps = 0.0
    for job in jobs:
        if job.rate and job.rate.qps and job.rate.limit_qps:
            chosen_qps += job.rate.qps
            limit_qps += job.rate.limit_qps
    return limit_qps / chosen_qps if chosen_qps else 1.0


def _combined_metrics(repeats: Sequence[Sequence[JobRecord]]) -> dict[str, NamedMetric]:
    """Each further metric as one value, by its own rule. `repeats` holds the jobs of each repeat."""
    described: dict[str, NamedMetric] = {}
    values: dict[str, list[float]] = defaultdict(list)
    repeats_with: dict[str, set[int]] = defaultdict(set)
    for number, jobs in enumerate(repeats):
        for job in jobs:
            for key, metric in _further_metrics(job).items():
                described[key] = metric
                values[key].append(metric.value)
                repeats_with[key].add(number)

    combined = {}
    for key, metric in described.items():
        if metric.combine == "sum":
            value = sum(values[key]) / len(repeats_with[key])
        elif metric.combine == "mean":
            value = fmean(values[key])
        elif metric.better == "lower":
            value = max(values[key])
        else:
            value = min(values[key])
        combined[key] = metric.model_copy(update={"value": value})
    return combined


def _further_metrics(job: JobRecord) -> dict[str, NamedMetric]:
    """A job's named metrics. Each bound adds what was measured and its limit, if the job's kind lists them."""
    if not reader_of(job.kind).lists_bounds:
        return job.metrics
    metrics = dict(job.metrics)
    for bound in job.bounds:
        bounded = f"{bound.name} p{bound.percentile:g}"
        for name, value_ms in ((bounded, bound.measured_ms), (f"{bounded} bound", bound.limit_ms)):
            if value_ms is not None:
                key = re.sub(r"\W+", "_", f"{name} ms".lower())
                metric = NamedMetric(name=name, unit="ms", better="lower", value=value_ms, combine="worst")
                metrics.setdefault(key, metric)
    return metrics


def _per_tenant(repeats: Sequence[WorkloadJobs]) -> tuple[TenantResult, ...]:
    jobs_by_tenants: dict[tuple[str, ...], list[JobRecord]] = defaultdict(list)
    titles = {}
    for repeat in repeats:
        for job in repeat.jobs:
            jobs_by_tenants[job.tenants].append(job)
        for tenant in repeat.tenants:
            titles[tenant.name] = profile_title(tenant)

    results = []
    for names, jobs in jobs_by_tenants.items():
        result = TenantResult(
            name=names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}",
            profile=describe(titles[name] for name in names),
            value=fmean(_total([job]) for job in jobs),
            serving=jobs[-1].facts.get(SERVING),
        )
        results.append(result)
    return tuple(results)


def _per_profile(repeats: Sequence[WorkloadJobs]) -> dict[str, ProfileResult]:
    repeats_by_profile: dict[str, list[list[JobRecord]]] = defaultdict(list)
    for repeat in repeats:
        for profile, jobs in repeat.by_profile().items():
            repeats_by_profile[profile].append(jobs)
    measurements = [repeat.measurement for repeat in repeats]
    return {profile: _profile_result(own_repeats, measurements) for profile, own_repeats in repeats_by_profile.items()}


def _profile_result(repeats: Sequence[Sequence[JobRecord]], measurements: Sequence[Measurement]) -> ProfileResult:
    """`repeats` holds, for each repeat, the jobs of one profile."""
    values = []
    for jobs in repeats:
        value = _total(jobs)
        if _is_throughput(jobs[0]):
            value /= sum(len(job.tenants) for job in jobs)
        values.append(value)
    metrics = _combined_metrics(repeats)
    latest = repeats[-1]
    rounds = [measurement.round_id for measurement in measurements]
    cards = [measurement.place for measurement in measurements]
    return ProfileResult(
        repeat_values=RepeatValues(values, _bracket(latest), rounds, cards),
        p99s_ms={name: metrics[key].value for name, key in P99_METRICS.items() if key in metrics},
        bounds=latest[0].bounds,
    )


def _power_w(repeats: Sequence[WorkloadJobs]) -> float | None:
    """The power of all the boards. Tenants that share a board each read all of its power, so readings are averaged."""
    first = repeats[0]
    gpus = first.measurement.scenario.gpus or 1
    every_board_was_read = gpus <= len(first.jobs)
    if first.measurement.hardware != "gpu" or not every_board_was_read:
        return None
    readings_w = []
    for repeat in repeats:
        for job in repeat.jobs:
            if job.telemetry is None or "board_power_w" not in job.telemetry.mean:
                return None
            readings_w.append(job.telemetry.mean["board_power_w"])
    return fmean(readings_w) * gpus
