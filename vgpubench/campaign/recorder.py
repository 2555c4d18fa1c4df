"""Makes one measurement and writes its record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from vgpubench._version import __version__
from vgpubench.campaign.crew import Crew, Finished
from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.progress import Progress
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.counting import failures, is_sound
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import JobRecord, Measurement, Purpose, ScenarioInfo, Tenant, WorkloadInfo
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign

J = TypeVar("J", bound=Job)


@dataclass(frozen=True)
class Context:
    """What all measurements of one `run` share."""

    campaign: Campaign
    run: str
    progress: Progress
    history: list[Measurement]
    """Every record of the campaign, oldest first. Each new one is appended."""
    announce: Callable[[str], None]
    """Is told each measurement's title as it begins."""


@dataclass(frozen=True)
class Step:
    """A measurement's place in the campaign."""

    series: str
    subject: str
    purpose: Purpose
    mode: str
    title: str
    repeat: int | None = None
    gpus: int | None = None
    """The physical GPUs in use, if not all of the scenario's."""


@dataclass(frozen=True)
class Recorder:
    """For one scenario whose tenants are ready."""

    context: Context
    scenario: Scenario
    deployment: Deployment
    crew: Crew

    def series(self, providers: Sequence[str], *workloads: object) -> str:
        """`providers` has one for each of the scenario's tenants."""
        infos = [lasting(tenant.info) for tenant in self.deployment.tenants]
        tenants = list(zip(infos, providers, strict=True))
        layout = self.scenario.resolved() | {"workloads": None, "repeats": None}
        return fingerprint(layout, self.scenario.rules, self.deployment.hardware, tenants, workloads)

    def measure(
        self,
        step: Step,
        tenants: Sequence[ReadyTenant],
        write_jobs: Callable[[str], Sequence[J]],
        judge: Callable[[Sequence[J], Sequence[Finished], Path], Sequence[JobRecord]],
    ) -> Measurement:
        """`write_jobs` takes the measurement's id and gives each tenant's job. `judge` reads what they left."""
        context, scenario = self.context, self.scenario
        identifier = context.campaign.next_id("measurements", scenario.name, step.subject, step.mode, step.purpose)
        jobs = write_jobs(identifier)
        title = f"{scenario.name}, {step.subject}, {step.title}"
        context.announce(title)
        with context.campaign.draft() as folder, context.progress.task(title) as update:
            started, before = datetime.now(UTC), self.deployment.inspect(None)
            finished = self.crew.run(tenants, jobs, folder, update)
            measurement = Measurement(
                id=identifier,
                run=context.run,
                series=step.series,
                purpose=step.purpose,
                mode=step.mode,
                repeat=step.repeat,
                started=started,
                ended=datetime.now(UTC),
                hardware=self.deployment.hardware,
                scenario=_scenario_info(scenario, step.gpus),
                ruleset=scenario.rules.name,
                rules=scenario.rules.model_dump(mode="json"),
                tenants=tuple(
                    tenant.info.model_copy(update={"device": done.outcome.device or tenant.info.device})
                    for tenant, done in zip(tenants, finished, strict=True)
                ),
                checks=tuple(dict.fromkeys([*before, *self.deployment.inspect(_timed_s(finished))])),
                jobs=tuple(judge(jobs, finished, folder)),
                vgpubench=__version__,
            )
            context.campaign.commit(folder, measurement)
        context.history.append(measurement)
        context.progress.note(f"{title}: {_outcome(measurement)}")
        return measurement


def lasting(tenant: Tenant) -> dict[str, object]:
    """What stays the same when a scenario is provisioned again."""
    return tenant.model_dump(exclude={"vm": True, "host_facts": True, "device": {"uuid", "missing", "memory_mib"}})


def job_record(name: str, workload: WorkloadInfo, done: Finished, error: str | None = None) -> JobRecord:
    """What any job's record holds. `error` is what was found wrong with its files."""
    outcome, error = done.outcome, done.outcome.error or error
    return JobRecord(
        tenants=(name,),
        workload=workload,
        checks=(Check.that("completed", error is None, error or ""), *outcome.checks),
        telemetry=outcome.telemetry,
        clock_offset_s=done.clock.clock_offset_s if done.clock else None,
        versions=outcome.versions,
        folder=name,
    )


def _timed_s(finished: Sequence[Finished]) -> float:
    traces = [done.outcome.trace for done in finished if done.outcome.trace]
    trained = [rank.seconds for done in finished for rank in done.outcome.ranks]
    return max([0, *trained, *(trace.last_reply - trace.first_query for trace in traces)])


def _scenario_info(scenario: Scenario, gpus: int | None) -> ScenarioInfo:
    return ScenarioInfo(
        name=scenario.name,
        platform=scenario.platform,
        gpu=scenario.gpu,
        gpus=gpus or scenario.gpus,
        resolved=scenario.resolved(),
    )


def _outcome(measurement: Measurement) -> str:
    judged = measurement.purpose in ("result", "accuracy")
    if (reasons := failures(measurement)) and (judged or not is_sound(measurement)):
        return f"{'failed' if measurement.purpose != 'result' else 'does not count'}: {'; '.join(reasons)}"
    return ", ".join(_figure(job, measurement.purpose) for job in measurement.jobs)


def _figure(job: JobRecord, purpose: Purpose) -> str:
    if job.accuracy:
        return f"{job.accuracy.metric} {job.accuracy.percent:.2f}%"
    if (run := job.inference) and run.settings and run.loadgen:
        if purpose != "result" and run.settings.mode == "server":
            percentile = f"p{run.settings.percentile:g}"
            return f"{percentile} {run.loadgen.latency_ms[percentile]:.4g} ms at {run.settings.qps:.6g}/s"
        if run.bound_unmet:
            return "no rate meets the bound"
    return f"{job.metric.value:.6g} {job.metric.unit}" if job.metric else "done"
