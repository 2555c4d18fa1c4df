"""The two plans for an LLM scenario: its results, and its drift check."""

from collections.abc import Iterator, Sequence

from vgpubench.kinds.common.serving.keys import ServedMode
from vgpubench.kinds.common.serving.series import Series, unfinished_modes
from vgpubench.kinds.common.serving.tuning import cache_tunings
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.llm.models.prepared import PreparedLlm
from vgpubench.kinds.llm.steps.does_not_fit import DoesNotFitStep, why_it_does_not_fit
from vgpubench.kinds.llm.steps.engine_workload import EngineWorkload
from vgpubench.kinds.llm.steps.greedy import first_continuations
from vgpubench.kinds.step import Step
from vgpubench.schema.records import Measurement, WorkloadInfo


class LlmPlan(Plan):
    """What the two plans share."""

    def __init__(self, prepared: Sequence[PreparedLlm]) -> None:
        """`prepared` has one for each of the scenario's points."""
        self._prepared = prepared

    @property
    def workloads(self) -> list[WorkloadInfo]:
        return [llm.info for llm in self._prepared]

    def after_step(self, measurement: Measurement) -> None:
        cache_tunings(measurement)

    def _workloads_by_series(self, state: ScenarioState) -> Iterator[list[EngineWorkload]]:
        """For each series in this round's order, the workload of each tenant."""
        for positions in state.turn.in_order(state.scenario.assignments):
            workloads = []
            for tenant, position in zip(state.deployment.tenants, positions, strict=True):
                llm = self._prepared[position]
                reference = first_continuations(state.history, llm.info.model)
                workloads.append(EngineWorkload.untuned(tenant, llm, state.scenario.rules, reference))
            yield workloads


class ResultsPlan(LlmPlan):
    """Measures each workload in each of its modes, or records that it does not fit."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for workloads in self._workloads_by_series(state):
            points = [workload.prepared.llm.point for workload in workloads]
            for mode in unfinished_modes(state, points):
                step = _next_step_of(state, workloads, mode)
                if step is not None:
                    return step
        return None


class DriftPlan(LlmPlan):
    """Measures each workload that fits once more."""

    def next_step(self, state: ScenarioState) -> Step | None:
        for workloads in self._workloads_by_series(state):
            step = None if why_it_does_not_fit(workloads) else Series(state, workloads).next_drift_step()
            if step is not None:
                return step
        return None

    def problems(self, state: ScenarioState) -> list[str]:
        return []  # nobody asked for it, and the report says if it is missing


def _next_step_of(state: ScenarioState, workloads: Sequence[EngineWorkload], mode: ServedMode) -> Step | None:
    series = Series(state, workloads)
    reason = why_it_does_not_fit(workloads)
    if reason is None:
        return series.next_step(mode)
    point = workloads[0].prepared.llm.point
    if state.history.repeats_of(state.scenario, point, mode):
        return None  # it is a calculation, so there is nothing to repeat
    return DoesNotFitStep(
        series=series.id_of_results(mode),
        workload_title=point.title,
        purpose="result",
        mode=mode,
        title=mode,
        repeat=1,
        workloads=workloads,
        reason=reason,
    )
