"""Scores a workload through LoadGen's accuracy mode, and picks its precision."""

from collections.abc import Callable, Sequence
from pathlib import Path

from vgpubench.campaign.crew import Finished
from vgpubench.campaign.recorder import Recorder, Step, job_record
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.inference.models.prepared import Source
from vgpubench.kinds.inference.models.scoring import agreement, read_answers
from vgpubench.kinds.inference.runner.job import PRECISIONS, InferenceJob, Precision
from vgpubench.kinds.inference.steps.jobs import Seat
from vgpubench.kinds.inference.steps.timing import MAX_FAULTS, time_inference
from vgpubench.schema.base import Check
from vgpubench.schema.counting import failures, is_sound
from vgpubench.schema.records import (
    ACCURACY_TARGET,
    AGREEMENT,
    Accuracy,
    JobRecord,
    Measurement,
    Purpose,
    WorkloadInfo,
)

_PLAUSIBLE_PERCENT = 20
"""A target is relative to the FP32 score, so a broken model would meet it. Working ones score 75 to 94."""


class Examiner:
    """For one workload, on one of its tenants."""

    def __init__(self, recorder: Recorder, tenant: ReadyTenant, source: Source) -> None:
        self._recorder = recorder
        self._tenant = tenant
        self._source = source

    def precision(self) -> Precision | None:
        """The one to time. None if it misses its target here, which the records then say."""
        offered = self._source.precisions
        if len(offered) > 1:
            # The first scenario's choice holds for the campaign, or its ratios would compare precisions.
            timed = self._workloads_on_own_provider(self._records(("calibration", "result"), anywhere=True))
            chosen = [_unswept(one) for one in timed if "precision" not in one.fixed]
            earlier = next((p for p in offered if _unswept(self._source.info(p)) in chosen), None)
            offered = (earlier,) if earlier else offered
        passing = [precision for precision in offered if self.passes(precision)]
        return max(passing, key=self._speed) if len(passing) > 1 else next(iter(passing), None)

    def timed_precisions(self) -> list[Precision]:
        """Those in which this scenario's results were timed, on whatever data."""
        info, results = self._source.info("fp32"), self._records(("result",), anywhere=False)
        timed = self._workloads_on_own_provider(results)
        found = {one.precision for one in timed if (one.point, one.weights) == (info.point, info.weights)}
        return [precision for precision in PRECISIONS if precision in found]

    def passes(self, precision: Precision) -> bool:
        """Without a target, a score that cannot be had stops nothing: the results say that it is unverified."""
        source = self._source
        if source.data.metric is None and precision == "fp32":
            return True
        if (run := self.score(precision)) is None:
            return not (source.point.workload.accuracy and source.data.metric)
        return not failures(run)

    def score(self, precision: Precision) -> Measurement | None:
        """The run that judges it, which is FP32's if that has already failed. None if the runs went wrong."""
        reference = self._scored("fp32", None, anywhere=precision != "fp32")
        if reference and failures(reference):  # it may have been another scenario's fault
            reference = self._scored("fp32", None, anywhere=False)
        if precision == "fp32" or reference is None or failures(reference):
            return reference
        return self._scored(precision, reference, anywhere=False)

    def _records(self, purposes: Sequence[str], anywhere: bool) -> list[Measurement]:
        recorder = self._recorder
        return [
            m
            for m in recorder.context.history
            if m.purpose in purposes and m.hardware == recorder.deployment.hardware and is_sound(m)
            if anywhere or m.scenario.name == recorder.scenario.name
        ]

    def _workloads_on_own_provider(self, records: Sequence[Measurement]) -> list[WorkloadInfo]:
        """Providers round differently, so one's score and choice of precision say nothing of another's."""
        jobs = [job for record in records for job in record.jobs if not record.has_outdated_int8(job)]
        return [job.workload for job in jobs if job.provider == self._source.provider]

    def _step(self, precision: Precision, purpose: Purpose, title: str) -> Step:
        info = self._source.info(precision)
        providers = [self._source.provider] * len(self._recorder.deployment.tenants)
        series = self._recorder.series(providers, purpose, info)
        return Step(series, info.title, purpose, "offline", f"{title} in {precision}")

    def _speed(self, precision: Precision) -> float:
        seat = Seat.untuned(self._tenant, self._source.timed(precision), self._recorder.scenario.rules)
        step = self._step(precision, "tuning", "speed")
        earlier = next((m for m in self._records(("tuning",), anywhere=False) if m.series == step.series), None)
        run = earlier or _until_sound(lambda: time_inference(self._recorder, step, [seat], [seat.calibration()]))
        return run.jobs[0].metric.value if run and run.jobs[0].metric else 0

    def _scored(self, precision: Precision, fp32: Measurement | None, anywhere: bool) -> Measurement | None:
        wanted = _unswept(self._source.info(precision))
        for earlier in reversed(self._records(("accuracy",), anywhere)):
            # Without labels the timed samples are scored, and the ruleset says how many those are.
            same_samples = self._source.data.metric or earlier.ruleset == self._recorder.scenario.rules.name
            scored = [_unswept(info) for info in self._workloads_on_own_provider([earlier])]
            if same_samples and wanted in scored:
                return earlier
        seat = Seat.untuned(self._tenant, self._source.scored(precision), self._recorder.scenario.rules)

        def judge(jobs: Sequence[InferenceJob], finished: Sequence[Finished], folder: Path) -> list[JobRecord]:
            return [self._judge(seat, jobs[0], finished[0], folder, fp32)]

        step = self._step(precision, "accuracy", self._source.data.metric or AGREEMENT)
        return _until_sound(
            lambda: self._recorder.measure(
                step, [self._tenant], lambda id: [seat.job(seat.accuracy(), id, False)], judge
            )
        )

    def _judge(
        self, seat: Seat, job: InferenceJob, done: Finished, folder: Path, fp32: Measurement | None
    ) -> JobRecord:
        name, info = self._tenant.info.name, seat.workload.info
        ran = {"inference": InferenceDetails(settings=job.loadgen, serving=job.serving, provider=job.provider)}
        try:
            answers = read_answers(folder / name, seat.workload.samples.count)
        except ValueError as error:
            return job_record(name, info, done, f"LoadGen's accuracy log is damaged: {error}").model_copy(update=ran)
        record, accuracy = job_record(name, info, done), self._accuracy(seat, answers, fp32)
        checks = (*record.checks, *accuracy_checks(accuracy, info.precision, info.accuracy_target))
        return record.model_copy(update=ran | {"accuracy": accuracy, "checks": checks})

    def _accuracy(self, seat: Seat, answers: Sequence[bytes], fp32: Measurement | None) -> Accuracy | None:
        data = self._source.data
        if data.metric:
            percent, reference = data.score(answers), fp32.jobs[0].accuracy if fp32 else None
            fp32_percent = reference.percent if reference else percent
            return Accuracy(metric=data.metric, percent=percent, fp32_percent=fp32_percent, samples=len(answers))
        if fp32 is None:
            return None  # this run is the reference
        logs = self._recorder.context.campaign.folder_of(fp32) / str(fp32.jobs[0].folder)
        try:
            percent = agreement(seat.workload.facts, answers, read_answers(logs, len(answers)))
        except ValueError as error:
            raise VgpubenchError(f"The accuracy log in {logs} is damaged: {error}. Remove {logs.parent}.") from error
        return Accuracy(metric=AGREEMENT, percent=percent, samples=len(answers))


def accuracy_checks(accuracy: Accuracy | None, precision: str | None, target: float | None) -> list[Check]:
    if accuracy is None or accuracy.fp32_percent is None:
        return []
    found = f"{accuracy.metric} is {accuracy.percent:.2f}% in {precision}"
    if accuracy.fp32_percent < _PLAUSIBLE_PERCENT:
        broken = (
            f"{accuracy.metric} is only {accuracy.fp32_percent:.2f}% in FP32, so the model or its labels are broken"
        )
        return [Check(name=ACCURACY_TARGET, outcome="fail" if target else "warn", detail=broken)]
    if target is None:
        return []
    needed = f"{target:g}% of FP32's {accuracy.fp32_percent:.2f}%"
    met = accuracy.percent >= accuracy.fp32_percent * target / 100
    return [Check.that(ACCURACY_TARGET, met, f"{found}, below {needed}", f"{found}, at least {needed}")]


def _unswept(info: WorkloadInfo) -> WorkloadInfo:
    """Serving settings change no score, so the points of a sweep share one."""
    return info.model_copy(update={"sweep": {}, "fixed": {}})


def _until_sound(measure: Callable[[], Measurement]) -> Measurement | None:
    return next(filter(is_sound, (measure() for _ in range(MAX_FAULTS))), None)
