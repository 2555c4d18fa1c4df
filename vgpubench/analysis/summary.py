"""Sums up the repeats of one result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from vgpubench.analysis.conditions import conditions_of
from vgpubench.analysis.row import LoadPoint, ProfileResult, Row, TenantResult, profile_title
from vgpubench.analysis.statistics import Sample, mean_of
from vgpubench.gpus.placement import describe
from vgpubench.schema.loadgen import LoadGenSettings
from vgpubench.schema.records import AGREEMENT, HARNESS, UNMET_BOUND, Accuracy, JobRecord, Measurement, Tenant


@dataclass(frozen=True)
class Part:
    """The jobs of one measurement that run one workload."""

    measurement: Measurement
    jobs: tuple[JobRecord, ...]
    reasons: Sequence[str]

    @property
    def tenants(self) -> tuple[Tenant, ...]:
        names = {name for job in self.jobs for name in job.tenants}
        return tuple(tenant for tenant in self.measurement.tenants if tenant.name in names)

    @property
    def by_profile(self) -> dict[str, list[JobRecord]]:
        titles, found = {tenant.name: profile_title(tenant) for tenant in self.tenants}, defaultdict(list)
        for job in self.jobs:
            found[titles[job.tenants[0]]].append(job)
        return found


def summarise(parts: Sequence[Part], probes: Sequence[Part], scored: JobRecord | None) -> Row:
    """`parts` all count, or none does. `scored` is the accuracy run that vouches for them."""
    last = parts[-1]
    setup, workload = last.measurement, last.jobs[0].workload
    metric = next((job.metric for part in parts for job in part.jobs if job.metric), None)
    counted = used = [] if last.reasons else list(parts)
    if counted and metric and setup.origin and setup.origin.submitter:  # MLPerf publishes the worst of several runs
        used = [(min if metric.better == "higher" else max)(counted, key=lambda part: _total(part.jobs))]
    sample = Sample([_total(part.jobs) for part in used], _headroom(last.jobs)) if used else None
    accuracy = scored.accuracy if scored else last.jobs[0].accuracy
    checks = [check for part in counted for job in part.jobs for check in job.checks]
    trained = [job.training.result for part in counted for job in part.jobs if job.training and job.training.result]
    notes = list(last.reasons)
    if sample:
        notes = [*_caveats(counted), *(c.detail for c in (scored.checks if scored else ()) if c.outcome == "warn")]
    return Row(
        record=setup,
        workload=workload,
        variant=", ".join(filter(None, [setup.origin.round if setup.origin else None, workload.details])),
        tenants=last.tenants,
        conditions=conditions_of(setup, last.jobs),
        label=_label(last, accuracy),
        metric=metric.name if metric else None,
        unit=metric.unit if metric else None,
        better=metric.better if metric else None,
        sample=sample,
        estimate=mean_of(sample) if sample else None,
        repeats=len(counted),
        harness_bound=any((check.name, check.outcome) == (HARNESS, "warn") for check in checks),
        per_tenant=_per_tenant(used),
        per_profile=_per_profile(used),
        p99_ms=_worst_p99([job for part in used for job in part.jobs]) if setup.mode != "offline" else None,
        power_w=_power_w(used),
        accuracy=accuracy,
        training=last.jobs[0].training,
        data_share=fmean(one.data_s / one.seconds for one in trained) if trained else None,
        communication_share=fmean(one.communication_s / one.seconds for one in trained) if trained else None,
        load=tuple(point for part in (*probes, *counted) for point in _load_points(part)),
        notes=tuple(dict.fromkeys(notes)),
        measurements=tuple(part.measurement.id for part in parts),
    )


def drift_note(later: Sequence[Part], row: Row) -> str | None:
    """A change counts if it is above 2%, and outside the repeats' own range."""
    if not later or row.sample is None or not (mean := fmean(values := row.sample.values)):
        return None
    value = _total(later[-1].jobs)
    if abs(value / mean - 1) <= 0.02 or min(values) <= value <= max(values):
        return None
    return f"measured again at the end of the run, its {row.metric} had drifted by {value / mean - 1:+.1%}"


def _total(jobs: Sequence[JobRecord]) -> float:
    metrics = [job.metric for job in jobs if job.metric]
    values = [metric.value for metric in metrics]
    return sum(values) if metrics[0].better == "higher" else max(values)


def _headroom(jobs: Sequence[JobRecord]) -> float:
    brackets = [
        (run.settings.qps, run.rate_limit_qps)
        for job in jobs
        if (run := job.inference) and run.settings and run.settings.qps and run.rate_limit_qps
    ]
    return sum(high for _, high in brackets) / sum(low for low, _ in brackets) if brackets else 1.0


def _per_tenant(parts: Sequence[Part]) -> tuple[TenantResult, ...]:
    jobs: dict[tuple[str, ...], list[JobRecord]] = defaultdict(list)
    for job in (job for part in parts for job in part.jobs):
        jobs[job.tenants].append(job)
    titles = {tenant.name: profile_title(tenant) for part in parts for tenant in part.tenants}
    return tuple(
        TenantResult(
            name=names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}",
            profile=describe(titles[name] for name in names),
            value=fmean(_total([job]) for job in found),
            serving=str(run.serving) if (run := found[-1].inference) and run.serving else None,
        )
        for names, found in jobs.items()
    )


def _per_profile(parts: Sequence[Part]) -> dict[str, ProfileResult]:
    repeats: dict[str, list[list[JobRecord]]] = defaultdict(list)
    for part in parts:
        for profile, jobs in part.by_profile.items():
            repeats[profile].append(jobs)

    def of_one_tenant(jobs: Sequence[JobRecord]) -> float:
        summed = jobs[0].metric is not None and jobs[0].metric.better == "higher"
        return _total(jobs) / (sum(len(job.tenants) for job in jobs) if summed else 1)

    return {
        profile: ProfileResult(
            sample=Sample(list(map(of_one_tenant, found)), _headroom(found[-1])),
            p99_ms=_worst_p99([job for jobs in found for job in jobs]),
            bound_ms=sent.latency_bound_ms if (sent := _sent(found[-1][0])) else None,
            bound_percentile=sent.percentile if sent else None,
        )
        for profile, found in repeats.items()
    }


def _sent(job: JobRecord) -> LoadGenSettings | None:
    return job.inference.settings if job.inference else None


def _worst_p99(jobs: Sequence[JobRecord]) -> float | None:
    found = [run.loadgen.latency_ms.get("p99") for job in jobs if (run := job.inference) and run.loadgen]
    return max((value for value in found if value is not None), default=None)


def _power_w(parts: Sequence[Part]) -> float | None:
    """Tenants that share a board all read its whole power, so their readings are averaged and not summed."""
    readings = [job.telemetry.mean.get("board_power_w") if job.telemetry else None for p in parts for job in p.jobs]
    if not readings or None in readings or parts[0].measurement.hardware != "gpu":
        return None
    gpus = parts[0].measurement.scenario.gpus or 1
    return fmean(watts or 0 for watts in readings) * gpus if gpus <= len(parts[0].jobs) else None


def _load_points(part: Part) -> Iterator[LoadPoint]:
    for profile, jobs in part.by_profile.items():
        runs = [job.inference for job in jobs if job.inference]
        if runs and (sent := runs[0].settings) and sent.mode == "server" and sent.qps:
            tails = [run.loadgen.latency_ms.get(f"p{sent.percentile:g}", 0) for run in runs if run.loadgen]
            if any(tails):
                yield LoadPoint(profile, sent.qps, max(tails), sent.percentile)


def _caveats(parts: Sequence[Part]) -> list[str]:
    doubtful, tenants = ("warn", "unverified"), defaultdict[str, dict[str, None]](dict)
    for part in parts:
        for job in part.jobs:
            for check in job.checks:
                if check.outcome in doubtful or (check.name == UNMET_BOUND and part is parts[-1]):
                    tenants[check.detail] |= dict.fromkeys(job.tenants)
    everyone = len(parts[-1].tenants)
    return [
        *(check.detail for part in parts for check in part.measurement.checks if check.outcome in doubtful),
        *(text if len(names) == everyone else f"{', '.join(names)}: {text}" for text, names in tenants.items()),
    ]


def _label(part: Part, accuracy: Accuracy | None) -> str:
    setup, workload, trained = part.measurement, part.jobs[0].workload, part.jobs[0].training is not None
    if setup.origin:
        return "imported from MLPerf LoadGen logs; ratios and per-GPU figures are not MLPerf metrics"
    unscored = accuracy is None or accuracy.metric == AGREEMENT
    words = [
        {"cpu": "CPU", "rehearsal": "rehearsal on the CPU, not a GPU result"}.get(setup.hardware),
        "quick ruleset" if setup.ruleset == "quick" else None,
        "synthetic inputs" if workload.synthetic else None,
        "accuracy unverified"
        if unscored and not trained and (workload.precision != "fp32" or workload.accuracy_target)
        else None,
        "training throughput, not an MLPerf result" if trained else "measured with MLPerf LoadGen, unverified",
    ]
    return "; ".join(filter(None, words))
