"""Groups a campaign's measurements into results: one for each scenario, workload, mode and set of conditions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from vgpubench.analysis.allocation import PlatformFacts, layout_of
from vgpubench.analysis.conditions import HOST_CONDITIONS, conditions_of
from vgpubench.analysis.result import Result, result_of
from vgpubench.analysis.summary import WorkloadJobs
from vgpubench.analysis.system_names import with_readable_names
from vgpubench.schema.counting import AccuracyScores, Assessment, Status
from vgpubench.schema.records import ISOLATION, Purpose

_NOTABLE_DRIFT = 0.02
_CHANGE_WITH_THE_CARD = ("host", "NUMA")
_BEFORE_A_RESULT = ("calibration", "probe", "reference")

_Key = tuple[object, ...]


def should_have_counted(assessment: Assessment) -> bool:
    """Whether a measurement was meant to count and does not. A probe may miss its bound, and a trial lack memory."""
    purpose = assessment.measurement.purpose
    if purpose in ("result", "accuracy"):
        return not assessment.counts
    if purpose == "tuning" and assessment.status is Status.OUT_OF_MEMORY:
        return False
    return assessment.went_wrong


def gather_results(assessments: Sequence[Assessment], platforms: Mapping[str, PlatformFacts]) -> list[Result]:
    """A campaign's results, in the order of a report."""
    accuracy_scores = AccuracyScores(assessments)
    probes = _by_series_and_mode(assessments, "probe")

    def make_result(repeats: Sequence[WorkloadJobs]) -> Result:
        latest = repeats[-1]
        measurement = latest.measurement
        platform = measurement.scenario.platform
        return result_of(
            repeats,
            probes=probes[measurement.series, measurement.mode, latest.workload.point],
            accuracy_job=accuracy_scores.find(measurement, latest.jobs[0]),
            platform=platforms.get(platform, PlatformFacts(platform)),
        )

    results = []
    for attempts in _attempts_by_subject(assessments):
        alike = _under_equal_conditions(attempts)
        own_results = [make_result(repeats) for repeats in alike.values()]
        results += _told_apart(own_results, [dict(conditions) for conditions in alike])
    results = _with_drift_notes(results, assessments)
    return _in_report_order(with_readable_names(results))


def _by_workload(assessment: Assessment) -> Iterator[WorkloadJobs]:
    jobs_by_point = defaultdict(list)
    for job in assessment.measurement.measured_jobs:
        jobs_by_point[job.workload.point].append(job)
    for jobs in jobs_by_point.values():
        yield WorkloadJobs(assessment.measurement, tuple(jobs), assessment.reasons, assessment.reference)


def _by_series_and_mode(assessments: Sequence[Assessment], purpose: Purpose) -> dict[_Key, list[WorkloadJobs]]:
    """The measurements of one purpose that did not go wrong, by their series, mode and workload."""
    grouped: dict[_Key, list[WorkloadJobs]] = defaultdict(list)
    for assessment in assessments:
        measurement = assessment.measurement
        if measurement.purpose == purpose and not assessment.went_wrong:
            for workload_jobs in _by_workload(assessment):
                grouped[measurement.series, measurement.mode, workload_jobs.workload.point].append(workload_jobs)
    return grouped


def _attempts_by_subject(assessments: Sequence[Assessment]) -> list[list[WorkloadJobs]]:
    """For each scenario, workload, mode and MLPerf round: its repeats, and the failures that kept it from any.

    A workload that was never timed, because its tuning or its accuracy run failed, gets that failure alone. So
    does its Server mode, if that has a tuning of its own that failed.
    """
    attempts: dict[_Key, list[WorkloadJobs]] = defaultdict(list)
    timed: set[_Key] = set()
    last_early_failure: dict[_Key, WorkloadJobs] = {}
    last_failed_server_trial: dict[_Key, WorkloadJobs] = {}
    for assessment in assessments:
        measurement = assessment.measurement
        purpose = measurement.purpose
        is_attempt = purpose == "result" or (purpose in _BEFORE_A_RESULT and assessment.went_wrong)
        failed_tuning = purpose == "tuning" and assessment.went_wrong
        failed_accuracy = purpose == "accuracy" and not assessment.counts
        mlperf_round = measurement.origin.round if measurement.origin else None
        for workload_jobs in _by_workload(assessment):
            workload = (measurement.scenario.name, workload_jobs.workload.point)
            if is_attempt:
                attempts[workload, measurement.mode, mlperf_round].append(workload_jobs)
                timed.add(workload)
            elif failed_tuning or failed_accuracy:
                last_early_failure[workload] = workload_jobs
                if failed_tuning and measurement.mode == "server":
                    last_failed_server_trial[workload] = workload_jobs

    for workload_key, failure in last_failed_server_trial.items():
        if workload_key in timed:
            attempts.setdefault((workload_key, "server", None), [failure])
    never_timed = [[failure] for workload, failure in last_early_failure.items() if workload not in timed]
    return [*_with_steps_under_isolation(attempts), *never_timed]


def _with_steps_under_isolation(attempts: Mapping[_Key, list[WorkloadJobs]]) -> list[list[WorkloadJobs]]:
    """An isolation test has steps in modes that nobody asked for, and those modes get no result of their own.

    If such steps kept the test from any attempt, the last failure stands for it.
    """
    kept: dict[_Key, list[WorkloadJobs]] = {}
    last_failures: dict[_Key, WorkloadJobs] = {}
    for (workload, mode, mlperf_round), own in attempts.items():
        if not all(_only_prepares_isolation(attempt) for attempt in own):
            kept[workload, mode, mlperf_round] = own
            continue
        key = (workload, ISOLATION, mlperf_round)
        last_failures[key] = max(own[-1], last_failures.get(key, own[-1]), key=lambda each: each.measurement.id)
    for subject, failure in last_failures.items():
        as_isolation = failure.measurement.model_copy(update={"mode": ISOLATION})
        kept.setdefault(subject, [replace(failure, measurement=as_isolation)])
    return list(kept.values())


def _only_prepares_isolation(attempt: WorkloadJobs) -> bool:
    measurement = attempt.measurement
    if measurement.purpose == "result":
        return False
    asked_for = []
    for keys in measurement.scenario.resolved.get("workloads", ()):
        if keys.get("model") == attempt.workload.model:
            asked_for += keys.get("modes", ())
    return ISOLATION in asked_for and measurement.mode not in asked_for


def _under_equal_conditions(attempts: Sequence[WorkloadJobs]) -> dict[tuple[tuple[str, str], ...], list[WorkloadJobs]]:
    """The repeats that may be averaged, by their conditions. A series of which none counts keeps its failures."""
    counted = [attempt for attempt in attempts if not attempt.reasons]
    all_conditions = _joined_over_places(counted, [_conditions_and_place(repeat) for repeat in counted])
    undisputed = _undisputed_host_conditions(all_conditions)

    alike = defaultdict(list)
    for repeat, conditions in zip(counted, all_conditions, strict=True):
        key = tuple((name, value) for name, value in conditions.items() if name not in undisputed)
        alike[key].append(repeat)

    counted_series = {repeat.measurement.series for repeat in counted}
    counted_bases = {repeat.measurement.base_series for repeat in counted}
    for attempt in attempts:
        series = attempt.measurement.series
        was_made_good = attempt.measurement.purpose == "calibration" and series in counted_bases
        if series not in counted_series and not was_made_good:
            alike[(("series", series),)].append(attempt)
    return alike


def _conditions_and_place(repeat: WorkloadJobs) -> dict[str, str]:
    """The conditions, and what may differ between two results but not between the repeats of one."""
    measurement = repeat.measurement
    hosts = dict.fromkeys(tenant.host for tenant in measurement.tenants)
    return {
        **conditions_of(measurement, repeat.jobs),
        "layout": layout_of(measurement.tenants),
        "platform": measurement.scenario.platform,
        "host": ", ".join(hosts),
        "series": measurement.series,
    }


def _joined_over_places(repeats: Sequence[WorkloadJobs], all_conditions: list[dict[str, str]]) -> list[dict[str, str]]:
    """Give the repeats of a series that rotates over cards one value for what changes with the card."""
    rotating = {repeat.measurement.series for repeat in repeats if repeat.measurement.place is not None}
    for series in rotating:
        of_series = [conditions for conditions in all_conditions if conditions["series"] == series]
        for name in _CHANGE_WITH_THE_CARD:
            values = sorted({conditions[name] for conditions in of_series if name in conditions})
            if values:
                for conditions in of_series:
                    conditions[name] = ", ".join(values)
    return all_conditions


def _undisputed_host_conditions(all_conditions: Sequence[Mapping[str, str]]) -> list[str]:
    """The host's conditions on which no two repeats disagree. A repeat that lacks one is not set apart by that."""
    return [name for name in HOST_CONDITIONS if not _differs(name, all_conditions)]


def _differs(name: str, all_conditions: Sequence[Mapping[str, str]]) -> bool:
    known_values = {conditions[name] for conditions in all_conditions if name in conditions}
    return len(known_values) > 1


def _told_apart(results: Sequence[Result], grouped_by: Sequence[Mapping[str, str]]) -> list[Result]:
    """The results of one subject, each with the conditions that set it apart added to its variant."""
    if len(results) == 1:
        return list(results)
    all_conditions = []
    names: dict[str, str] = {}
    for result, key in zip(results, grouped_by, strict=True):
        conditions = key if result.summary.repeats else result.conditions
        all_conditions.append(conditions)
        names.update(conditions)
    differing = [name for name in names if name != "series" and _differs(name, all_conditions)]

    suffixes = []
    for conditions in all_conditions:
        suffixes.append(", ".join(f"{name} {conditions[name]}" for name in differing if name in conditions))
    uses = Counter(suffixes)

    renamed = []
    for number, (result, suffix) in enumerate(zip(results, suffixes, strict=True), start=1):
        parts = [result.subject.variant, suffix]
        if uses[suffix] > 1:
            parts.append(f"set-up {number}")
        subject = replace(result.subject, variant=", ".join(filter(None, parts)))
        renamed.append(replace(result, subject=subject))
    return renamed


def _with_drift_notes(results: Sequence[Result], assessments: Sequence[Assessment]) -> list[Result]:
    """Note where a baseline had drifted by the end of the run. One mode is measured again, and speaks for all."""
    calibrations = _by_series_and_mode(assessments, "calibration")
    notes = {}
    for key, checks in _by_series_and_mode(assessments, "drift").items():
        later = checks[-1]
        subject = (later.measurement.base_series, later.workload.point)
        note = _drift_note(later, _values_before_drift(key, later.measurement.place, results, calibrations))
        if note is not None:
            notes[subject] = note

    noted = []
    for result in results:
        note = notes.get((result.evidence.latest.base_series, result.subject.workload.point))
        if note is not None and result.counts:
            evidence = replace(result.evidence, notes=(*result.evidence.notes, note))
            result = replace(result, evidence=evidence)
        noted.append(result)
    return noted


def _values_before_drift(
    drift_check: _Key, card: str | None, results: Sequence[Result], calibrations: Mapping[_Key, Sequence[WorkloadJobs]]
) -> Sequence[float]:
    """What a drift check has measured again: the result of its mode, or if there is none, its series' calibration.

    Only what was measured on the same card counts.
    """
    for result in reversed(results):
        key = (result.evidence.latest.series, result.subject.mode, result.subject.workload.point)
        if key == drift_check and result.counts:
            repeats = result.summary.repeat_values
            return [value for value, own_card in zip(repeats.values, repeats.cards, strict=True) if own_card == card]

    series, _, point = drift_check
    values = []
    for (own_series, _, own_point), calibrated in calibrations.items():
        if (own_series, own_point) == (series, point):
            values += [calibration.total for calibration in calibrated if calibration.measurement.place == card]
    return values


def _drift_note(later: WorkloadJobs, values: Sequence[float]) -> str | None:
    """A sentence, if the later value is off by more than 2% and lies outside the earlier ones' own range."""
    metric = later.jobs[0].metric
    if metric is None or not any(values):
        return None
    drift = later.total / fmean(values) - 1
    if abs(drift) <= _NOTABLE_DRIFT or min(values) <= later.total <= max(values):
        return None
    return f"measured again at the end of the run, its {metric.name} had drifted by {drift:+.1%}"


def _in_report_order(results: Sequence[Result]) -> list[Result]:
    """Models in the order in which they were measured, then their variants, then their modes."""
    models = list(dict.fromkeys(result.subject.model for result in results))

    def position(result: Result) -> tuple[object, ...]:
        subject = result.subject
        mode_order = result.reader.mode_order
        if subject.mode in mode_order:
            mode_position = (0, mode_order.index(subject.mode), subject.mode)
        else:
            mode_position = (1, 0, subject.mode)
        return models.index(subject.model), subject.workload.variant, mode_position

    return sorted(results, key=position)
