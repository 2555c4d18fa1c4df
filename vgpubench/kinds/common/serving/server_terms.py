"""The latency bound and the figure of a model's Server results, which hold for a whole campaign. Pure.

Results are comparable only on equal terms. So the campaign's first Server measurement of a model sets them for every
scenario, also in a later run, and a campaign that an earlier release began keeps that release's terms.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload
from vgpubench.kinds.history import ScenarioState
from vgpubench.schema.counting import Assessment
from vgpubench.schema.records import JobRecord, WorkloadInfo

_ROUND_NUMBERS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_TIGHTEST_BOUND_MS = 15
"""MLPerf's tightest. Below it, a short run would measure the operating system's pauses."""


def on_campaigns_terms(state: ScenarioState, workloads: Sequence[AnyTenantWorkload]) -> list[AnyTenantWorkload] | None:
    """The workloads with their Server bound and figure. None while a bound awaits an unloaded latency."""
    agreed = []
    for workload in workloads:
        earlier = _server_measurements(state, workload.prepared.info)
        bound_ms = _bound_ms(workload, earlier)
        if bound_ms is None:
            return None
        ruleset = workload.ruleset
        if earlier:
            first_headline = earlier[0].measurement.rules.get("server_headline", ruleset.server_headline)
            ruleset = ruleset.model_copy(update={"server_headline": first_headline})
        agreed.append(replace(workload, campaign_bound_ms=bound_ms, ruleset=ruleset))
    return agreed


def _server_measurements(state: ScenarioState, workload: WorkloadInfo) -> list[Assessment]:
    """The campaign's Server measurements of this model, under this ruleset and on this sort of hardware."""
    found = []
    for assessment in state.history.assessments:
        measurement = assessment.measurement
        is_alike = (
            measurement.mode == "server"
            and measurement.origin is None
            and measurement.ruleset == state.scenario.rules.name
            and measurement.hardware == state.deployment.hardware
        )
        if is_alike and _jobs_of(assessment, workload):
            found.append(assessment)
    return found


def _jobs_of(assessment: Assessment, workload: WorkloadInfo) -> list[JobRecord]:
    """The jobs that ran this model. The points of a sweep are compared with each other, so all of them do."""
    model = (workload.model, workload.variant, workload.weights)
    jobs = assessment.measurement.jobs
    return [job for job in jobs if (job.workload.model, job.workload.variant, job.workload.weights) == model]


def _bound_ms(workload: AnyTenantWorkload, earlier: Sequence[Assessment]) -> float | None:
    factor = workload.ruleset.bound_factor
    if factor is None or workload.prepared.has_own_bound:
        return workload.bound_ms

    unloaded_latencies_ms = []
    for assessment in earlier:
        for job in _jobs_of(assessment, workload.prepared.info):
            if job.bounds:
                return job.bounds[0].limit_ms
            if assessment.measurement.purpose == "probe" and not assessment.went_wrong:
                unloaded_latencies_ms.append(details_of(job).latency_ms(workload.ruleset.percentile))
    if not unloaded_latencies_ms:
        return None
    bound_ms = max(_rounded(factor * max(unloaded_latencies_ms)), _TIGHTEST_BOUND_MS)
    return min(bound_ms, workload.bound_ms)


def _rounded(value: float) -> float:
    """The nearest round number, so that campaigns on one machine mostly get the same bound."""
    decade = 10.0 ** math.floor(math.log10(value))
    nearest = min(_ROUND_NUMBERS, key=lambda number: abs(math.log(number * decade / value)))
    return round(nearest * decade, 3)
