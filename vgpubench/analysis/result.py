"""One result: a workload in one scenario and mode, over its repeats."""

import decimal
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vgpubench.analysis.allocation import Allocation, PlatformFacts
from vgpubench.analysis.conditions import SCHEDULER, conditions_of, scheduling_of
from vgpubench.analysis.convergence import notes_on
from vgpubench.analysis.summary import LoadPoint, Summary, WorkloadJobs, load_points, summarise
from vgpubench.analysis.token_curve import TokenPoint, token_points
from vgpubench.gpus.profiles import parse_profile
from vgpubench.kinds.reader import RecordReader, reader_of
from vgpubench.schema.jobs import USUAL_DISTURBANCE_LIMIT
from vgpubench.schema.records import (
    DOES_NOT_FIT,
    NO_RATE_MEETS_BOUND,
    TIME_TO_QUALITY,
    Accuracy,
    JobRecord,
    Measurement,
    Metric,
    WorkloadInfo,
)

_DOUBTFUL = ("warn", "unverified")
"""The outcomes of checks that leave a measurement counting, but must be stated."""
_HARDWARE_LABELS = {"cpu": "CPU", "rehearsal": "rehearsal on the CPU, not a GPU result"}
_IMPORTED_LABEL = "imported from MLPerf LoadGen logs; ratios and per-GPU figures are not MLPerf metrics"
_IMPORTED_TRAINING_LABEL = "imported from MLPerf Training logs; intervals and ratios are not MLPerf metrics"


@dataclass(frozen=True)
class Subject:
    """What a result is about. Its scenario, model, mode and variant are those of no other result."""

    kind: str
    scenario: str
    workload: WorkloadInfo
    mode: str
    variant: str
    """The accuracy target, sweep point or MLPerf round, and any condition that sets it apart from its like."""
    readable_name: str | None = None
    """Of an imported system, whose `scenario` is the name of its folder."""

    @property
    def scenario_title(self) -> str:
        return self.readable_name or self.scenario

    @property
    def model(self) -> str:
        return self.workload.model

    @property
    def model_title(self) -> str:
        return reader_of(self.kind).titles.get(self.model, self.model)

    @property
    def model_and_variant(self) -> str:
        """Such as `BERT (99.9%)`."""
        return f"{self.model_title} ({self.workload.variant})" if self.workload.variant else self.model_title

    @property
    def title(self) -> str:
        """Of its workload, such as `BERT (99.9%), Offline`. The results that share it can be set side by side."""
        return f"{self.model_and_variant}, {self.mode_title}"

    @property
    def mode_title(self) -> str:
        return reader_of(self.kind).titles.get(self.mode, self.mode)


@dataclass(frozen=True)
class Evidence:
    """The measurements that a result rests on, and how far it can be trusted."""

    repeats: tuple[WorkloadJobs, ...]
    """Those that count, or if none does, those that failed."""
    label: str
    """The words that must go with its figures in every output."""
    notes: tuple[str, ...]
    """Why no repeat counts, or else what could not be verified."""

    @cached_property
    def latest(self) -> Measurement:
        return self.repeats[-1].measurement

    @cached_property
    def latest_job(self) -> JobRecord:
        """The first of the latest measurement's jobs that ran this workload."""
        return self.repeats[-1].jobs[0]

    @property
    def measurement_ids(self) -> tuple[str, ...]:
        return tuple(repeat.measurement.id for repeat in self.repeats)

    @property
    def is_imported(self) -> bool:
        return self.latest.origin is not None

    @property
    def mlperf_round(self) -> str | None:
        return self.latest.origin.round if self.latest.origin else None


@dataclass(frozen=True, eq=False)
class Result:
    """A workload's figures in one scenario and mode, over the repeats that ran under equal conditions."""

    subject: Subject
    allocation: Allocation
    conditions: dict[str, str]
    metric: Metric | None
    """One job's headline, which gives the name, unit and direction of the estimate."""
    summary: Summary
    accuracy: Accuracy | None
    load_curve: tuple[LoadPoint, ...]
    token_curve: tuple[TokenPoint, ...]
    evidence: Evidence
    misfit: str | None
    """If it was not run because it does not fit its tenants' memory, and so has a rate of 0: why it does not."""
    pairs: tuple[WorkloadJobs, ...] = ()
    """In an isolation test, the repeats that count, each with its reference."""

    @property
    def scenario(self) -> str:
        return self.subject.scenario

    @property
    def reader(self) -> RecordReader:
        """How to read the records of its kind of work."""
        return reader_of(self.subject.kind)

    @property
    def scheduling(self) -> str | None:
        """The vGPU scheduler's policy, if its tenants were time-sliced vGPUs."""
        return self.conditions.get(SCHEDULER)

    @property
    def counts(self) -> bool:
        """Whether it has a value: a repeat counts, and of runs to a target quality, enough have converged."""
        return self.summary.estimate is not None

    @property
    def is_time_to_quality(self) -> bool:
        """Whether it is made of runs to a target quality that count. They need not have converged."""
        return bool(self.summary.runs)

    @property
    def never_converges(self) -> bool:
        """Whether its runs count, but too few of them reached their target to give a time."""
        return self.is_time_to_quality and not self.counts

    @property
    def fits(self) -> bool:
        return self.misfit is None

    @property
    def unit(self) -> str | None:
        return self.metric.unit if self.metric else None

    @property
    def is_throughput(self) -> bool:
        """Whether more is better. Such figures are summed over tenants and divided by GPUs."""
        return self.metric is not None and self.metric.better == "higher"

    @property
    def is_distributed(self) -> bool:
        """Whether its jobs have ranks. Such results are compared by how they scale, and not with a whole GPU."""
        return self.evidence.latest_job.ranks is not None

    @property
    def ranks(self) -> int:
        """The ranks of all its jobs, also of independent ones side by side. 0 unless it is distributed."""
        return (self.evidence.latest_job.ranks or 0) * len(self.summary.per_tenant)

    @property
    def ranks_at_one_task(self) -> int:
        """The ranks that could speed its value up. Jobs side by side add to a throughput, but shorten no time."""
        if self.is_time_to_quality:
            return self.evidence.latest_job.ranks or 0
        return self.ranks

    @property
    def throughput(self) -> float | None:
        estimate = self.summary.estimate
        return estimate.value if estimate and self.is_throughput else None


def rounded_bound(result: Result) -> float:
    """A harness-bound result to three digits, rounded so that it is still a bound."""
    assert result.summary.estimate is not None
    context = decimal.Context(prec=3, rounding=decimal.ROUND_FLOOR if result.is_throughput else decimal.ROUND_CEILING)
    return float(context.create_decimal(str(result.summary.estimate.value)))


def per_compute_slice(result: Result) -> float | None:
    """The throughput over the MIG compute slices in use."""
    allocation = result.allocation
    board = allocation.board
    if result.throughput is None:
        return None
    if board is None and allocation.is_mig and not result.evidence.is_imported:
        return result.throughput / sum(parse_profile(tenant.profile, None).compute for tenant in allocation.tenants)
    if board is None or not board.slices or not allocation.gpus or not allocation.share:
        return None
    if allocation.share < 1 and not allocation.is_mig:
        return None  # a time-sliced vGPU gets whatever time its neighbours leave
    return result.throughput / round(allocation.share * allocation.gpus * board.compute_slices)


def per_joule(result: Result) -> float | None:
    """The throughput over the boards' power. Mixed tenants have none, as the power is not one workload's."""
    if not result.throughput or not result.summary.power_w or result.allocation.is_mixed:
        return None
    return result.throughput / result.summary.power_w


def result_of(
    repeats: Sequence[WorkloadJobs],
    probes: Sequence[WorkloadJobs],
    accuracy_job: JobRecord | None,
    platform: PlatformFacts,
) -> Result:
    """Make a result from repeats that all count, or of which none does."""
    latest = repeats[-1]
    counted = () if latest.reasons else repeats
    conditions = conditions_of(latest.measurement, latest.jobs)
    accuracy = accuracy_job.accuracy if accuracy_job else latest.jobs[0].accuracy
    notes = latest.reasons or _caveats(counted, accuracy_job)
    summary = summarise(counted)
    if summary.runs:
        notes = (*notes_on(summary.runs, has_a_time=summary.estimate is not None), *notes)
    misfit = _misfit(latest) if counted else None
    if misfit is not None:
        notes = (f"{DOES_NOT_FIT}: {misfit}", *notes)
    evidence = Evidence(
        repeats=tuple(repeats),
        label=_label(latest, accuracy),
        notes=tuple(dict.fromkeys(notes)),
    )
    is_held = latest.measurement.held_job is not None
    on_curves = [] if is_held else [*probes, *counted]
    return Result(
        subject=_subject(latest),
        allocation=_allocation(latest, platform, conditions.get("board")),
        conditions=conditions,
        metric=_first_metric(repeats),
        summary=summary,
        accuracy=accuracy,
        load_curve=load_points(on_curves),
        token_curve=token_points(on_curves),
        evidence=evidence,
        misfit=misfit,
        pairs=tuple(counted) if is_held else (),
    )


def _misfit(repeat: WorkloadJobs) -> str | None:
    """Why its jobs do not fit, with each reason once. None if they were run."""
    reasons = []
    for job in repeat.jobs:
        check = job.check_named(DOES_NOT_FIT)
        if check is not None:
            reasons.append(check.detail.removeprefix(f"{DOES_NOT_FIT}: ").removesuffix("."))
    return "; ".join(dict.fromkeys(reasons)) if reasons else None


def _subject(repeat: WorkloadJobs) -> Subject:
    measurement = repeat.measurement
    mlperf_round = measurement.origin.round if measurement.origin else None
    return Subject(
        kind=measurement.kind,
        scenario=measurement.scenario.name,
        workload=repeat.workload,
        mode=measurement.mode,
        variant=", ".join(filter(None, [mlperf_round, repeat.workload.title_suffix])),
    )


def _allocation(repeat: WorkloadJobs, platform: PlatformFacts, board_name: str | None) -> Allocation:
    """An isolation test holds one tenant, but it is a test of the whole layout."""
    measurement = repeat.measurement
    return Allocation(
        platform=platform,
        board_name=board_name,
        gpus=measurement.scenario.gpus,
        tenants=measurement.tenants if measurement.held_job else repeat.tenants,
        all_tenants=measurement.tenants,
        has_unlisted_neighbours=measurement.origin is not None and measurement.origin.busy_neighbours,
    )


def _first_metric(repeats: Sequence[WorkloadJobs]) -> Metric | None:
    for repeat in repeats:
        for job in repeat.jobs:
            if job.metric is not None:
                return job.metric
    return None


def _caveats(repeats: Sequence[WorkloadJobs], accuracy_job: JobRecord | None) -> list[str]:
    """What the checks warned of or could not verify."""
    caveats = []
    for repeat in repeats:
        for measurement in filter(None, (repeat.measurement, repeat.reference)):
            caveats += [check.detail for check in measurement.checks if check.outcome in _DOUBTFUL]
    policies = [scheduling_of(repeat.measurement.tenants) for repeat in repeats]
    if any(policies) and not all(policies):
        caveats.append(f"the vGPU scheduler's policy is not known for {policies.count(None)} of the repeats")
    caveats += _caveats_of_jobs(repeats)
    caveats += _tolerated_disturbance(repeats)
    if accuracy_job is not None:
        caveats += [check.detail for check in accuracy_job.checks if check.outcome == "warn"]
    return caveats


def _tolerated_disturbance(repeats: Sequence[WorkloadJobs]) -> list[str]:
    """A caveat if a repeat counts only because the limit on other work was raised or off."""
    readings = [reading for repeat in repeats for job in repeat.jobs for reading in job.disturbance.values()]
    shares = [reading.taken_share for reading in readings if reading.exceeds(USUAL_DISTURBANCE_LIMIT)]
    if not shares:
        return []
    return [f"other work took up to {max(shares):.0%} of the cores' time, which the disturbance limit in force allowed"]


def _caveats_of_jobs(repeats: Sequence[WorkloadJobs]) -> list[str]:
    """Each caveat once, after the names of its tenants unless it holds for all."""
    latest = repeats[-1]
    all_tenants = latest.measurement.tenants if latest.reference else latest.tenants
    tenants_by_caveat: dict[str, list[str]] = defaultdict(list)
    for repeat in repeats:
        for job in repeat.supporting_jobs:
            for check in job.checks:
                # An unmet bound's detail holds each repeat's own latency, so only the latest is stated.
                is_latest_unmet_bound = check.name == NO_RATE_MEETS_BOUND and repeat is latest
                if check.outcome in _DOUBTFUL or is_latest_unmet_bound:
                    tenants_by_caveat[check.detail] += job.tenants

    caveats = []
    for caveat, tenants in tenants_by_caveat.items():
        names = dict.fromkeys(tenants)
        holds_for_all = len(names) == len(all_tenants)
        caveats.append(caveat if holds_for_all else f"{', '.join(names)}: {caveat}")
    return caveats


def _label(repeat: WorkloadJobs, accuracy: Accuracy | None) -> str:
    measurement = repeat.measurement
    if measurement.origin is not None:
        return _IMPORTED_TRAINING_LABEL if measurement.mode == TIME_TO_QUALITY else _IMPORTED_LABEL
    words = []
    if measurement.hardware in _HARDWARE_LABELS:
        words.append(_HARDWARE_LABELS[measurement.hardware])
    if measurement.ruleset == "quick":
        words.append("quick ruleset")
    if repeat.workload.synthetic:
        words.append("synthetic inputs")
    words += reader_of(measurement.kind).labels(repeat.jobs[0], accuracy)
    return "; ".join(words)
