"""The three plans for an inference scenario: its results, its drift check, and its accuracy alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vgpubench.kinds.common.serving.series import Series, unfinished_modes
from vgpubench.kinds.common.serving.tuning import cache_tunings
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.inference.details import was_begun_by_gathering_release
from vgpubench.kinds.inference.models.prepared import PreparedWorkload, WorkloadPreparer
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.kinds.inference.steps.precision import PrecisionChoice
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.step import Step
from vgpubench.schema.records import Measurement, WorkloadInfo
from vgpubench.spec.scenario import Scenario


class InferencePlan(Plan):
    """What the three plans share."""

    def __init__(self, preparers: Sequence[WorkloadPreparer]) -> None:
        """`preparers` has one for each of the scenario's points."""
        self._preparers = preparers
        self._prepared: dict[tuple[WorkloadPreparer, Precision], PreparedWorkload] = {}

    @property
    def workloads(self) -> list[WorkloadInfo]:
        return [preparer.info("fp32") for preparer in self._preparers]

    def after_step(self, measurement: Measurement) -> None:
        cache_tunings(measurement)

    def _preparers_by_series(self, scenario: Scenario) -> Iterator[list[WorkloadPreparer]]:
        """For each series, the workload of each tenant."""
        for positions in scenario.assignments:
            yield [self._preparers[position] for position in positions]

    def _precision_choices(
        self, state: ScenarioState, preparers: Sequence[WorkloadPreparer]
    ) -> dict[WorkloadPreparer, PrecisionChoice]:
        """Each workload's precision is chosen on the first tenant that runs it."""
        choices = {}
        for tenant, preparer in zip(state.deployment.tenants, preparers, strict=True):
            if preparer not in choices:
                choices[preparer] = PrecisionChoice(state, tenant, preparer)
        return choices

    def _next_precision_step(self, state: ScenarioState, preparers: Sequence[WorkloadPreparer]) -> Step | None:
        """The next measurement towards choosing these workloads' precisions. None if no more are needed."""
        for choice in self._precision_choices(state, preparers).values():
            step = choice.next_step()
            if step is not None:
                return step
            if choice.chosen() is None:
                return None
        return None

    def _series(self, state: ScenarioState, preparers: Sequence[WorkloadPreparer]) -> Series | None:
        """These workloads in their chosen precisions. None if one fails its accuracy check in every precision."""
        chosen = {}
        for preparer, choice in self._precision_choices(state, preparers).items():
            precision = choice.chosen()
            if precision is None:
                return None
            if (preparer, precision) not in self._prepared:
                self._prepared[preparer, precision] = preparer.for_performance(precision)
            chosen[preparer] = self._prepared[preparer, precision]
        may_send_in_place = not was_begun_by_gathering_release(state.history.measurements)
        untuned = []
        for tenant, preparer in zip(state.deployment.tenants, preparers, strict=True):
            workload = TritonWorkload.untuned(tenant, chosen[preparer], state.scenario.rules)
            untuned.append(replace(workload, may_send_in_place=may_send_in_place))
        return Series(state, untuned)


class ResultsPlan(InferencePlan):
    """Measures each workload in each of its modes, one after another."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for preparers in state.turn.in_order(self._preparers_by_series(state.scenario)):
            step = self._next_step_of(state, preparers)
            if step is not None:
                return step
        return None

    def _next_step_of(self, state: ScenarioState, preparers: Sequence[WorkloadPreparer]) -> Step | None:
        """The precision is chosen first, and then the series takes each mode to its result."""
        modes = unfinished_modes(state, [preparer.point for preparer in preparers])
        if not modes:
            return None
        step = self._next_precision_step(state, preparers)
        if step is not None:
            return step
        series = self._series(state, preparers)
        if series is None:
            return None
        for mode in modes:
            step = series.next_step(mode)
            if step is not None:
                return step
        return None


class DriftPlan(InferencePlan):
    """Measures each workload once more."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for preparers in self._preparers_by_series(state.scenario):
            step = self._next_precision_step(state, preparers)
            if step is not None:
                return step
            series = self._series(state, preparers)
            step = series.next_drift_step() if series else None
            if step is not None:
                return step
        return None

    def problems(self, state: ScenarioState) -> list[str]:
        return []  # nobody asked for it, and the report says if it is missing


class AccuracyPlan(InferencePlan):
    """Scores each workload that has labelled data, in the precisions in which it was timed earlier."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for _, choice in self._labelled(state):
            for precision in choice.timed_precisions():
                step = choice.next_accuracy_step(precision)
                if step is not None:
                    return step
        return None

    def problems(self, state: ScenarioState) -> list[str]:
        """What could not be scored, or missed its target."""
        problems = []
        for preparer, choice in self._labelled(state):
            title = f"{state.scenario.name}, {preparer.point.title}"
            precisions = choice.timed_precisions()
            if not precisions:
                problems.append(f"{title}: the campaign has no timed result of these weights.")
            for precision in precisions:
                scoring = choice.deciding_scoring(precision)
                if scoring is None:
                    problems.append(f"{title}: {precision} could not be scored. The report says why.")
                elif not scoring.counts:
                    problems.append(f"{title}: {precision} failed its accuracy check.")
        return problems

    def _labelled(self, state: ScenarioState) -> Iterator[tuple[WorkloadPreparer, PrecisionChoice]]:
        for preparers in self._preparers_by_series(state.scenario):
            for preparer, choice in self._precision_choices(state, preparers).items():
                if preparer.data.metric is not None:
                    yield preparer, choice
