"""Decides whether a measurement counts. The campaign and the analysis both ask `assess`, so they agree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from vgpubench.schema.base import Cause, Check
from vgpubench.schema.records import (
    ACCURACY_TARGET,
    AGREEMENT,
    LOADGEN_VERDICT,
    NO_RATE_MEETS_BOUND,
    JobRecord,
    Measurement,
)

_SUPERSEDED = "another repeat failed at this Server rate, so the rate was lowered for all of them"
_UNPAIRED = "its reference, with the neighbours idle, was not measured"
_RATE_CHECKS = (LOADGEN_VERDICT, NO_RATE_MEETS_BOUND)


class Status(Enum):
    """Whether a measurement counts, or else why not."""

    COUNTS = auto()
    INVALID_RATE = auto()
    """It ran well, but the rate that was chosen made it too slow or too short."""
    SUPERSEDED = auto()
    """It ran well, but another repeat at the same Server rate did not."""
    UNPAIRED = auto()
    """It ran well, but it is an isolation test's result, and lacks its reference."""
    INACCURATE = auto()
    """It ran well, but the model missed its accuracy target."""
    DISTURBED = auto()
    """Other work took a part of a tenant's cores or GPU, so its figures say nothing, whatever they are."""
    OUT_OF_MEMORY = auto()
    FAULT = auto()
    """Anything else went wrong, such as a failed request or an idle neighbour."""


@dataclass(frozen=True)
class Assessment:
    """A measurement with its status."""

    measurement: Measurement
    status: Status
    reasons: tuple[str, ...] = ()
    """Why it does not count, in words."""
    reference: Measurement | None = None
    """For an isolation test's result, the measurement with the neighbours idle."""

    @property
    def counts(self) -> bool:
        return self.status is Status.COUNTS

    @property
    def is_sound(self) -> bool:
        """Whether it counts, or lacks only its reference to do so."""
        return self.status in (Status.COUNTS, Status.UNPAIRED)

    @property
    def went_wrong(self) -> bool:
        """Whether the run failed or was disturbed. If not, its figures are true, and can steer a search."""
        return self.status in (Status.DISTURBED, Status.OUT_OF_MEMORY, Status.FAULT)


def assess(measurements: Iterable[Measurement]) -> list[Assessment]:
    """Give each measurement its status, from its own checks and from the others. The order is kept."""
    by_own_checks = [assess_alone(measurement) for measurement in measurements]
    accuracy_scores = AccuracyScores(by_own_checks)
    references = {each.measurement.pair: each for each in by_own_checks if each.measurement.purpose == "reference"}
    failed_rates = set()
    for assessment in by_own_checks:
        if assessment.status is Status.INVALID_RATE and _is_server_result(assessment.measurement):
            failed_rates.add(_series_and_rates(assessment.measurement))

    assessments = []
    for assessment in by_own_checks:
        measurement = assessment.measurement
        if assessment.counts and _is_server_result(measurement) and _series_and_rates(measurement) in failed_rates:
            assessment = Assessment(measurement, Status.SUPERSEDED, (_SUPERSEDED,))
        if assessment.counts and measurement.purpose == "result" and measurement.pair is not None:
            assessment = _with_reference(assessment, references.get(measurement.pair))
        if measurement.purpose == "result":
            assessment = _with_accuracy(assessment, accuracy_scores.missed_targets(measurement))
        assessments.append(assessment)
    return assessments


def assess_alone(measurement: Measurement) -> Assessment:
    """A measurement's status by its own checks. Other measurements may yet keep it from counting."""
    failed = [check for check in measurement.checks if check.outcome == "fail"]
    reasons = [check.detail for check in failed]
    for job in measurement.jobs:
        for check in job.checks:
            if check.outcome == "fail":
                failed.append(check)
                reasons.append(f"{', '.join(job.tenants)}: {check.detail}")
    return Assessment(measurement, _status_after(failed), tuple(reasons))


def _status_after(failed: Sequence[Check]) -> Status:
    """A disturbance comes first: it may be why another check failed, and a retake must not depend on the result."""
    causes = {check.cause for check in failed}
    if Cause.DISTURBANCE in causes:
        return Status.DISTURBED
    if Cause.OUT_OF_MEMORY in causes:
        return Status.OUT_OF_MEMORY
    names = {check.name for check in failed}
    if names - {*_RATE_CHECKS, ACCURACY_TARGET}:
        return Status.FAULT
    if ACCURACY_TARGET in names:
        return Status.INACCURATE
    return Status.INVALID_RATE if names else Status.COUNTS


def _with_reference(result: Assessment, reference: Assessment | None) -> Assessment:
    """A pair counts as a whole or not at all, so a result shares its reference's status."""
    if reference is None:
        return replace(result, status=Status.UNPAIRED, reasons=(_UNPAIRED,))
    reasons = tuple(f"with the neighbours idle, {reason}" for reason in reference.reasons)
    return replace(result, status=reference.status, reasons=reasons, reference=reference.measurement)


def _with_accuracy(assessment: Assessment, missed_targets: Sequence[str]) -> Assessment:
    if not missed_targets:
        return assessment
    status = Status.INACCURATE if assessment.counts else assessment.status
    return replace(assessment, status=status, reasons=(*assessment.reasons, *missed_targets))


def _is_server_result(measurement: Measurement) -> bool:
    """Whether it is a result at a rate that we chose. An imported result stands alone."""
    return measurement.purpose == "result" and measurement.mode == "server" and measurement.origin is None


def _series_and_rates(measurement: Measurement) -> tuple[object, ...]:
    rates = [job.rate.qps if job.rate else None for job in measurement.jobs]
    return (measurement.series, *rates)


class AccuracyScores:
    """The jobs of a campaign's accuracy measurements, without those that went wrong."""

    def __init__(self, assessments: Iterable[Assessment]) -> None:
        self._newest_first: dict[tuple[object, ...], list[JobRecord]] = defaultdict(list)
        for assessment in assessments:
            measurement = assessment.measurement
            if measurement.purpose == "accuracy" and not assessment.went_wrong:
                for job in measurement.jobs:
                    self._newest_first[_scored_model(measurement, job)].insert(0, job)

    def find(self, measurement: Measurement, job: JobRecord, precision: str | None = None) -> JobRecord | None:
        """Find the score for a timed job. Prefer labelled data, then the job's own data, then the newest."""
        precision = precision or job.workload.precision
        scored = self._newest_first[_scored_model(measurement, job)]
        in_precision = [accuracy_job for accuracy_job in scored if accuracy_job.workload.precision == precision]

        def preference(accuracy_job: JobRecord) -> tuple[bool, bool]:
            return _has_labels(accuracy_job), accuracy_job.workload.dataset == job.workload.dataset

        return max(in_precision, key=preference, default=None)

    def missed_targets(self, measurement: Measurement) -> list[str]:
        """What the accuracy measurements found wrong with a result's models."""
        details = []
        for job in measurement.jobs:
            accuracy_job = self.find(measurement, job)
            if accuracy_job is None or not _has_labels(accuracy_job):
                # Weights that fail in FP32 are scored in no other precision.
                accuracy_job = self.find(measurement, job, "fp32")
            if accuracy_job is not None:
                details += [check.detail for check in accuracy_job.checks if check.outcome == "fail"]
        return list(dict.fromkeys(details))


def _scored_model(measurement: Measurement, job: JobRecord) -> tuple[object, ...]:
    """Equal for the jobs that one accuracy measurement can speak for."""
    return (
        measurement.scenario.name,
        measurement.hardware,
        job.workload.model,
        job.workload.variant,
        job.workload.weights,
        job.provider,
    )


def _has_labels(accuracy_job: JobRecord) -> bool:
    return accuracy_job.accuracy is not None and accuracy_job.accuracy.metric != AGREEMENT
