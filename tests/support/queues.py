"""Takes the real inference steps through a model of a queue, which stands in for Triton and LoadGen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from tests.support.tenants import preparation_context
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.kinds.common.arrivals import gaps_of
from vgpubench.kinds.common.rate_search import tolerated_late
from vgpubench.kinds.history import History, ScenarioState
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.prepared import PreparerCache
from vgpubench.kinds.inference.runner.job import HarnessCounters
from vgpubench.kinds.inference.steps.plans import ResultsPlan
from vgpubench.kinds.step import EndedJob
from vgpubench.kinds.turn import Turn
from vgpubench.schema.jobs import Device, JobOutcome
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import Measurement, ScenarioInfo, Tenant
from vgpubench.spec.scenario import Scenario

_NULL_MODEL_MS = 0.01
_LINK = SimpleNamespace(upload=str)


@dataclass
class QueueCampaign:
    """A campaign in which each tenant serves one query at a time."""

    weights: Path
    """Of a tiny ResNet."""
    measurements: list = field(default_factory=list)
    runs: int = 0
    preparers: PreparerCache = field(default_factory=lambda: PreparerCache(preparation_context()))
    scenario_keys: dict = field(default_factory=dict)
    """These replace the usual ones."""
    slowdown: float = 1
    """How much longer a query takes beside a tenant that runs flat out."""
    null_model_ms: float = _NULL_MODEL_MS
    before_storing: Callable = lambda measurement: measurement
    """May change a record, as the campaign's own checks would, or raise to interrupt the run."""

    def run(self, name, service_ms, tenants=1, repeats=2, plan=ResultsPlan, resume=False, **workload):
        """Follow a plan to its end, and return its measurements. `service_ms` may be a function of the job."""
        keys = {"model": "resnet50", "weights": str(self.weights), "modes": "server"} | workload
        layout = [{"profile": "cpu", "count": tenants}]
        scenario = Scenario.model_validate(
            {"name": name, "platform": "local", "tenants": layout, "workloads": [keys], "repeats": repeats}
            | self.scenario_keys
        )
        points = scenario.points_as(InferenceWorkload)
        followed = plan([self.preparers.of(point, scenario.rules, "cpu", on_gpu=False) for point in points])
        deployment = Deployment(tuple(_tenant(position, tenants) for position in range(tenants)), "cpu")
        if not resume:
            self.runs += 1
        earlier = list(self.measurements)
        recent = []
        while True:
            history = History(f"{self.runs:06d}", earlier, recent)
            state = ScenarioState(scenario, deployment, history, Path, Turn(history.run_id, repeats))
            step = followed.next_step(state)
            if step is None:
                return recent
            assert len(recent) < 60, "the plan does not end"
            recent.append(self.before_storing(self._measure(step, state, service_ms)))
            self.measurements.append(recent[-1])

    def _measure(self, step, state, service_ms):
        measurement_id = f"{len(self.measurements) + 1:06d}-{state.scenario.name}"
        ended = []
        logs = []
        written = step.write_jobs(measurement_id)
        for tenant, job in zip(step.tenants, written, strict=False):
            own_ms = service_ms(job.details) if callable(service_ms) else service_ms
            if any(other.details.loadgen.is_background for other in written if other is not job):
                own_ms *= self.slowdown
            result, samples = _served(job.details.loadgen, self.null_model_ms if step.purpose == "ceiling" else own_ms)
            trace = HarnessCounters(**dict.fromkeys(HarnessCounters.model_fields, 0) | {"samples": samples})
            ended.append(EndedJob(tenant.info.name, job, JobOutcome(details=trace), None, Path()))
            logs.append(SimpleNamespace(result=result))
        with patch("vgpubench.kinds.common.serving.timed.read_logs", side_effect=logs):
            jobs = step.judge(ended)
        scenario = state.scenario
        now = datetime(2026, 1, 1, tzinfo=UTC)
        return Measurement(
            id=measurement_id,
            run=state.history.run_id,
            series=step.series,
            purpose=step.purpose,
            mode=step.mode,
            round_id=state.turn.round_id if step.purpose == "result" else None,
            started=now,
            ended=now,
            hardware="cpu",
            scenario=ScenarioInfo(name=scenario.name, platform="local", resolved=scenario.resolved()),
            ruleset=scenario.rules.name,
            rules=scenario.rules.model_dump(mode="json"),
            tenants=tuple(tenant.info for tenant in step.tenants),
            jobs=tuple(jobs),
            vgpubench="0",
        )


def _tenant(position, tenants):
    device = Device(kind="cpu", name="a queue")
    info = Tenant(
        name=tenant_name(position), profile="cpu", host="here", cores=4 // tenants, share=1 / tenants, device=device
    )
    return ReadyTenant(info, _LINK, on_gpu=False)


def _served(settings, service_ms):
    """What LoadGen would log, and how many samples it would send."""
    queries = max(settings.min_queries, round((settings.qps or 0) * settings.min_duration_s))
    latencies_ms = np.full(queries, service_ms)
    figures = {"valid": True, "early_stopping_p90_ms": service_ms}
    if settings.mode == "offline":
        figures["samples_per_s"] = 1000 / service_ms
    elif settings.mode == "server":
        (gaps_ms,) = gaps_of([settings.seeds.schedule], queries) * 1000 / settings.qps
        surplus_ms = np.cumsum([0, *(service_ms - gaps_ms)])
        latencies_ms = service_ms + surplus_ms - np.minimum.accumulate(surplus_ms)
        late = (latencies_ms > settings.latency_bound_ms).sum()
        figures["valid"] = bool(late <= tolerated_late(queries, settings.percentile))
        figures["scheduled_per_s"] = 1000 / gaps_ms.mean()
        figures["completed_per_s"] = 1000 * (queries - 1) / (gaps_ms.sum() + latencies_ms[-1])
    logged_ms = {f"p{share:g}": np.percentile(latencies_ms, share) for share in (50, 90, 95, 97, 99, 99.9)}
    logged_ms |= {"mean": latencies_ms.mean(), "max": latencies_ms.max()}
    return LoadGenResult(latency_ms=logged_ms, began=1, ended=2, **figures), queries
