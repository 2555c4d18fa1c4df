"""Chooses the precision in which a workload is timed: the fastest that keeps its accuracy target."""

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.serving.identity import precision_series_id
from vgpubench.kinds.common.serving.timed import TimedStep
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.inference.details import has_outdated_int8
from vgpubench.kinds.inference.models.prepared import PreparedWorkload, WorkloadPreparer
from vgpubench.kinds.inference.runner.job import PRECISIONS, Precision
from vgpubench.kinds.inference.steps.accuracy import AccuracyStep, Fp32Scoring
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.kinds.series_ids import Member
from vgpubench.kinds.step import Step
from vgpubench.schema.counting import Assessment
from vgpubench.schema.records import AGREEMENT, Measurement, Purpose, WorkloadInfo


class PrecisionChoice:
    """The accuracy and speed measurements of one workload so far. They use one tenant."""

    def __init__(self, state: ScenarioState, tenant: ReadyTenant, preparer: WorkloadPreparer) -> None:
        self._state = state
        self._tenant = tenant
        self._preparer = preparer

    def next_step(self) -> Step | None:
        """The next measurement that the choice needs, or None if it can be made."""
        for precision in self._candidates():
            step = self.next_accuracy_step(precision) if self._needs_score(precision) else None
            if step is not None:
                return step
        passing = self._passing()
        if len(passing) > 1:
            for precision in passing:
                step = self._speed_step(precision)
                if self._speed_measurement(step) is None and not self._state.history.has_given_up(step):
                    return step
        return None

    def chosen(self) -> Precision | None:
        """The precision to time. None if each misses its target here, or if other work kept one from being timed."""
        passing = self._passing()
        if len(passing) > 1:
            history = self._state.history
            if any(history.stays_disturbed(history.in_series(self._speed_step(each).series)) for each in passing):
                return None
            return max(passing, key=self._speed)
        return passing[0] if passing else None

    def timed_precisions(self) -> list[Precision]:
        """The precisions in which this scenario's results were timed, on whatever data."""
        own = self._preparer.info("fp32")
        timed = set()
        for assessment in self._usable("result", in_any_scenario=False):
            for info in self._workloads_on_own_provider(assessment):
                if (info.point, info.weights) == (own.point, own.weights):
                    timed.add(info.precision)
        return [precision for precision in PRECISIONS if precision in timed]

    def next_accuracy_step(self, precision: Precision) -> Step | None:
        """The next measurement towards this precision's score. FP32, the reference, is scored first."""
        fp32_scoring = self._fp32_scoring(precision)
        if fp32_scoring is None:
            return self._accuracy_step("fp32", fp32=None)
        if self.deciding_scoring(precision) is not None:
            return None
        measurement = fp32_scoring.measurement
        return self._accuracy_step(precision, Fp32Scoring(measurement.jobs[0], self._state.folder_of(measurement)))

    def deciding_scoring(self, precision: Precision) -> Assessment | None:
        """The accuracy measurement that judges this precision, if there is one. It is FP32's if that has failed."""
        fp32_scoring = self._fp32_scoring(precision)
        if precision == "fp32" or fp32_scoring is None or not fp32_scoring.counts:
            return fp32_scoring
        return self._scoring(precision, in_any_scenario=False)

    def _candidates(self) -> tuple[Precision, ...]:
        """The precisions to choose from. An earlier scenario's choice holds, or ratios would compare precisions."""
        offered = self._preparer.precisions
        if len(offered) == 1:
            return offered
        chosen_earlier = []
        calibrations = self._usable("calibration", in_any_scenario=True)
        results = self._usable("result", in_any_scenario=True)
        for assessment in [*calibrations, *results]:
            workloads = self._workloads_on_own_provider(assessment)
            chosen_earlier += [_without_sweep(info) for info in workloads if "precision" not in info.fixed]
        for precision in offered:
            if _without_sweep(self._preparer.info(precision)) in chosen_earlier:
                return (precision,)
        return offered

    def _needs_score(self, precision: Precision) -> bool:
        """Without labels a precision is compared with FP32, so FP32 itself has no score."""
        if self._preparer.data.metric is not None:
            return True
        return precision != "fp32" and self._preparer.logs_answers

    def _passing(self) -> list[Precision]:
        return [precision for precision in self._candidates() if self._passes(precision)]

    def _passes(self, precision: Precision) -> bool:
        if not self._needs_score(precision):
            return True
        scoring = self.deciding_scoring(precision)
        if scoring is not None:
            return scoring.counts
        # Without a target, a score that could not be had stops nothing: the results say that it is unverified.
        return self._preparer.point.workload.accuracy is None or self._preparer.data.metric is None

    def _fp32_scoring(self, precision: Precision) -> Assessment | None:
        """The FP32 score with which this precision is compared. A smaller precision takes any scenario's."""
        scoring = self._scoring("fp32", in_any_scenario=precision != "fp32")
        if scoring is not None and not scoring.counts:  # it may have been another scenario's fault
            return self._scoring("fp32", in_any_scenario=False)
        return scoring

    def _scoring(self, precision: Precision, in_any_scenario: bool) -> Assessment | None:
        """The newest measurement that scored these weights, in this precision, on the same samples."""
        wanted = _without_sweep(self._preparer.info(precision))
        has_labels = self._preparer.data.metric is not None
        for assessment in reversed(self._usable("accuracy", in_any_scenario)):
            # Without labels the timed samples are scored, and the ruleset says how many those are.
            has_same_samples = has_labels or assessment.measurement.ruleset == self._state.scenario.rules.name
            scored = [_without_sweep(info) for info in self._workloads_on_own_provider(assessment)]
            if has_same_samples and wanted in scored:
                return assessment
        return None

    def _accuracy_step(self, precision: Precision, fp32: Fp32Scoring | None) -> Step | None:
        """None if such measurements have gone wrong too often."""
        step = AccuracyStep(
            series=self._series_id("accuracy", precision),
            workload_title=self._preparer.point.title,
            purpose="accuracy",
            mode="offline",
            title=f"{self._preparer.data.metric or AGREEMENT} in {precision}",
            workload=self._untuned(self._preparer.for_accuracy(precision)),
            data=self._preparer.data,
            fp32=fp32,
        )
        return None if self._state.history.has_given_up(step) else step

    def _speed_step(self, precision: Precision) -> Step:
        workload = self._untuned(self._preparer.for_performance(precision))
        return TimedStep(
            kind=self._state.scenario.kind,
            series=self._series_id("tuning", precision),
            workload_title=self._preparer.point.title,
            purpose="tuning",
            mode="offline",
            title=f"speed in {precision}",
            workloads=[workload],
            traffic=[workload.calibration()],
        )

    def _speed_measurement(self, step: Step) -> Measurement | None:
        for assessment in self._state.history.in_series(step.series):
            if not assessment.went_wrong:
                return assessment.measurement
        return None

    def _speed(self, precision: Precision) -> float:
        """Samples a second in a short Offline run, or 0 if that could not be made."""
        measurement = self._speed_measurement(self._speed_step(precision))
        metric = measurement.jobs[0].metric if measurement else None
        return metric.value if metric else 0

    def _untuned(self, workload: PreparedWorkload) -> TritonWorkload:
        return TritonWorkload.untuned(self._tenant, workload, self._state.scenario.rules)

    def _series_id(self, purpose: Purpose, precision: Precision) -> str:
        member = Member(self._tenant.info, self._preparer.info(precision), self._preparer.provider)
        return precision_series_id(self._state, member, purpose)

    def _usable(self, purpose: Purpose, in_any_scenario: bool) -> list[Assessment]:
        """The measurements with this purpose, on this kind of hardware, without those that went wrong."""
        completed = []
        for assessment in self._state.history.with_purpose(purpose):
            measurement = assessment.measurement
            is_alike = measurement.hardware == self._state.deployment.hardware
            is_in_scope = in_any_scenario or measurement.scenario.name == self._state.scenario.name
            if is_alike and is_in_scope and not assessment.went_wrong:
                completed.append(assessment)
        return completed

    def _workloads_on_own_provider(self, assessment: Assessment) -> list[WorkloadInfo]:
        """Providers round differently, so one's score and choice of precision say nothing of another's."""
        workloads = []
        for job in assessment.measurement.jobs:
            if job.provider == self._preparer.provider and not has_outdated_int8(assessment.measurement, job):
                workloads.append(job.workload)
        return workloads


def _without_sweep(info: WorkloadInfo) -> WorkloadInfo:
    """Serving settings change no score, so the points of a sweep share one."""
    return info.model_copy(update={"sweep": {}, "fixed": {}})
