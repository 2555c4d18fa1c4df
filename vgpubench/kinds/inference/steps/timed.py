"""A measurement in which LoadGen times some tenants at once, and how their logs are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, DamagedLog, headline, loadgen_checks, read_logs
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.reader import READER
from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.kinds.inference.steps.ceiling import harness_check
from vgpubench.kinds.inference.steps.tenant_workload import TenantWorkload, Traffic
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import NO_RATE_MEETS_BOUND, Bound, JobRecord, Metric, TimedRun
from vgpubench.spec.rulesets import Ruleset


@dataclass(frozen=True, kw_only=True)
class TimedStep(Step):
    """A tuning trial, calibration, ceiling run, probe, repeat or drift check."""

    workloads: Sequence[TenantWorkload]
    traffic: Sequence[Traffic]
    """For each of `workloads`."""

    @property
    def tenants(self) -> list[ReadyTenant]:
        return [workload.tenant for workload in self.workloads]

    def write_jobs(self, measurement_id: str) -> list[Job]:
        on_each(self.workloads, TenantWorkload.upload_files)  # to all tenants at once
        restart = self.purpose in ("result", "drift")  # so that repeats are independent
        jobs = []
        for workload, traffic in zip(self.workloads, self.traffic, strict=True):
            jobs.append(workload.job(traffic, measurement_id, restart))
        return jobs

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = []
        for workload, traffic, job in zip(self.workloads, self.traffic, ended, strict=True):
            record = self._judge_job(workload, traffic, job)
            records.append(READER.with_shared_fields(record))
        return records

    def _judge_job(self, workload: TenantWorkload, traffic: Traffic, ended: EndedJob) -> JobRecord:
        job: InferenceJob = ended.job.details
        logs = _Logs() if ended.outcome.error else _read_logs(ended.folder, traffic, workload.ruleset)
        details = InferenceDetails(
            settings=job.loadgen,
            serving=job.serving,
            provider=job.provider,
            loadgen=logs.result,
            trace=ended.outcome.details,
            rate_limit_qps=traffic.rate_limit_qps,
            tuning=workload.tuning,
            ceiling=workload.ceiling,
            bound_unmet=self.purpose == "result" and self.mode == "server" and traffic.mode == "single-stream",
        )
        record = ended.record(InferenceWorkload.KIND, workload.prepared.info, logs.error).with_details(details)
        if logs.result is None or logs.headline is None or logs.timed is None:
            return record

        metric = logs.headline
        checks = loadgen_checks(logs.result)
        if details.bound_unmet:
            name = f"{workload.ruleset.server_headline} samples per second"
            metric = Metric(name=name, unit="samples/s", better="higher", value=0)
            checks.append(_unmet_bound_check(details, workload))
            record = record.with_details(_with_unmet_bound(details, workload))
        if self.purpose == "result":
            checks.append(harness_check(metric, workload.ceiling))
            if workload.tuning_edges:
                checks.append(_tuning_edge_check(workload.tuning_edges))
        return record.model_copy(update={"metric": metric, "timed": logs.timed}).with_checks(*checks)


@dataclass(frozen=True)
class _Logs:
    """What could be read of one job's LoadGen logs, and why that is not all."""

    result: LoadGenResult | None = None
    headline: Metric | None = None
    timed: TimedRun | None = None
    error: str | None = None


def _read_logs(folder: Path, traffic: Traffic, rules: Ruleset) -> _Logs:
    try:
        result = read_logs(folder / SUMMARY).result
    except DamagedLog as damage:
        return _Logs(error=f"LoadGen's log is damaged: {damage}")
    metric = _headline(traffic, result, rules)
    if metric is None or not result.began or not result.ended:
        return _Logs(result, error="LoadGen's logs are incomplete. Is the disk full?")
    return _Logs(result, metric, TimedRun(began=result.began, ended=result.ended))


def _headline(traffic: Traffic, result: LoadGenResult, rules: Ruleset) -> Metric | None:
    if rules.server_headline != "target":
        return headline(traffic.mode, result, rules.server_headline, rules.single_stream_headline)
    measured = headline(traffic.mode, result, "completed", rules.single_stream_headline)
    if measured is None or traffic.mode != "server":
        return measured
    return measured.model_copy(update={"name": "target samples per second", "value": traffic.qps})


def _tuning_edge_check(edges: Sequence[str]) -> Check:
    detail = f"tuning chose {' and '.join(edges)}, so a better setting may lie beyond"
    return Check(name="tuning", outcome="warn", detail=detail)


def _unmet_bound_check(details: InferenceDetails, workload: TenantWorkload) -> Check:
    """A Server rate of 0 is a true result only if even one query at a time breaks the bound."""
    latency_ms = details.latency_ms(workload.ruleset.percentile)
    finding = f"p{workload.ruleset.percentile:g} is {latency_ms:.3g} ms with one query at a time"
    return Check.that(
        NO_RATE_MEETS_BOUND,
        latency_ms > workload.bound_ms,
        otherwise=f"the search found no rate, yet {finding}",
        detail=f"no rate meets {workload.bound_ms:g} ms: {finding}",
    )


def _with_unmet_bound(details: InferenceDetails, workload: TenantWorkload) -> InferenceDetails:
    percentile = workload.ruleset.percentile
    measured_ms = details.latency_ms(percentile)
    bound = Bound(name="latency", percentile=percentile, limit_ms=workload.bound_ms, measured_ms=measured_ms)
    return details.model_copy(update={"unmet_bound": bound})
