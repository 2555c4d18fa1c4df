"""The three plans for an inference scenario: its results, its drift check, and its accuracy alone."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.inference.keys import InferencePoint
from vgpubench.kinds.inference.models.prepared import Prepared, Source
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.kinds.inference.steps.precision import PrecisionChoice
from vgpubench.kinds.inference.steps.series import Series
from vgpubench.kinds.inference.steps.tuning import cache_tunings
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.step import Step
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement, WorkloadInfo
from vgpubench.spec.scenario import Scenario


class InferencePlan(Plan):
    """What the three plans share."""

    def __init__(self, sources: Sequence[Source]) -> None:
        """`sources` has one for each of the scenario's points."""
        self._sources = sources
        self._prepared: dict[tuple[Source, Precision], Prepared] = {}

    @property
    def workloads(self) -> list[WorkloadInfo]:
        return [source.info("fp32") for source in self._sources]

    def after_step(self, measurement: Measurement) -> None:
        cache_tunings(measurement)

    def _sources_by_series(self, scenario: Scenario) -> Iterator[list[Source]]:
        """For each series, the workload of each tenant."""
        for positions in scenario.assignments:
            yield [self._sources[position] for position in positions]

    def _precision_choices(self, state: ScenarioState, sources: Sequence[Source]) -> dict[Source, PrecisionChoice]:
        """Each workload's precision is chosen on the first tenant that runs it."""
        choices = {}
        for tenant, source in zip(state.deployment.tenants, sources, strict=True):
            if source not in choices:
                choices[source] = PrecisionChoice(state, tenant, source)
        return choices

    def _next_in_series(
        self, state: ScenarioState, sources: Sequence[Source], next_step: Callable[[Series], Step | None]
    ) -> Step | None:
        """Choose each workload's precision, and then ask the series for its next step."""
        timed = {}
        for source, choice in self._precision_choices(state, sources).items():
            step = choice.next_step()
            if step is not None:
                return step
            precision = choice.chosen()
            if precision is None:
                return None  # it fails its accuracy check, so its speed would mean nothing
            if (source, precision) not in self._prepared:
                self._prepared[source, precision] = source.timed(precision)
            timed[source] = self._prepared[source, precision]
        return next_step(Series(state, [timed[source] for source in sources]))


class ResultsPlan(InferencePlan):
    """Measures each workload in each of its modes, one after another."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for sources in self._sources_by_series(state.scenario):
            point = sources[0].point
            for mode in point.workload.loadgen_modes:
                if _was_finished_before(state, point, mode):
                    continue
                step = self._next_in_series(state, sources, partial(Series.next_step, mode=mode))
                if step is not None:
                    return step
        return None


class DriftPlan(InferencePlan):
    """Measures each workload once more."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for sources in self._sources_by_series(state.scenario):
            step = self._next_in_series(state, sources, Series.next_drift_step)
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
        for source, choice in self._labelled(state):
            title = f"{state.scenario.name}, {source.point.title}"
            precisions = choice.timed_precisions()
            if not precisions:
                problems.append(f"{title}: the campaign has no timed result of these weights.")
            for precision in precisions:
                run = choice.deciding_run(precision)
                if run is None:
                    problems.append(f"{title}: {precision} could not be scored. The report says why.")
                elif not run.counts:
                    problems.append(f"{title}: {precision} failed its accuracy check.")
        return problems

    def _labelled(self, state: ScenarioState) -> Iterator[tuple[Source, PrecisionChoice]]:
        for sources in self._sources_by_series(state.scenario):
            for source, choice in self._precision_choices(state, sources).items():
                if source.data.metric is not None:
                    yield source, choice


def _was_finished_before(state: ScenarioState, point: InferencePoint, mode: Mode) -> bool:
    """Whether a result had all its repeats before the run was resumed, on whatever hardware."""
    history = state.history
    earlier = [record for record in history.results(state.scenario, point, mode) if not history.is_recent(record)]
    return history.count_repeats(earlier).counted >= state.scenario.repeats
