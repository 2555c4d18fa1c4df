"""A measurement in which LoadGen times some tenants at once, and how their logs are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, DamagedLog, loadgen_checks, read_logs
from vgpubench.kinds.common.serving.ceiling import harness_check
from vgpubench.kinds.common.serving.details import ServingDetails
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic
from vgpubench.kinds.reader import reader_of
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import NO_RATE_MEETS_BOUND, JobRecord, Metric, TimedRun


@dataclass(frozen=True, kw_only=True)
class TimedStep(Step):
    """A tuning trial, calibration, ceiling run, probe, repeat or drift check."""

    kind: str
    workloads: Sequence[AnyTenantWorkload]
    traffic: Sequence[Traffic]
    """For each of `workloads`."""

    @property
    def tenants(self) -> list[ReadyTenant]:
        return [workload.tenant for workload in self.workloads]

    def write_jobs(self, measurement_id: str) -> list[Job]:
        on_each(self.workloads, lambda workload: workload.upload_files())  # to all tenants at once
        restart = self.purpose in ("result", "reference", "drift")  # so that repeats are independent
        jobs = []
        for workload, traffic in zip(self.workloads, self.traffic, strict=True):
            jobs.append(workload.job(traffic, measurement_id, restart))
        return jobs

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = []
        for workload, traffic, job in zip(self.workloads, self.traffic, ended, strict=True):
            record = self._judge_job(workload, traffic, job)
            records.append(reader_of(self.kind).with_shared_fields(record))
        return records

    def _judge_job(self, workload: AnyTenantWorkload, traffic: Traffic, ended: EndedJob) -> JobRecord:
        logs = _Logs() if ended.outcome.error else _read_logs(ended.folder, workload, traffic)
        details = workload.details(
            ended,
            serving=workload.serving,
            loadgen=logs.result,
            rate_limit_qps=traffic.rate_limit_qps,
            tuning=workload.tuning,
            ceiling=workload.ceiling,
            bound_unmet=self.purpose == "result" and self.mode == "server" and traffic.mode == "single-stream",
        )
        record = ended.record(self.kind, workload.prepared.info, logs.error).with_details(details)
        if logs.result is None or logs.headline is None or logs.timed is None:
            return record

        metric = logs.headline
        checks = [*loadgen_checks(logs.result), *workload.own_checks(details)]
        if details.bound_unmet:
            metric = workload.no_rate()
            checks.append(_unmet_bound_check(details, workload))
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


def _read_logs(folder: Path, workload: AnyTenantWorkload, traffic: Traffic) -> _Logs:
    try:
        result = read_logs(folder / SUMMARY).result
    except DamagedLog as damage:
        return _Logs(error=f"LoadGen's log is damaged: {damage}")
    metric = workload.headline(traffic, result)
    if metric is None or not result.began or not result.ended:
        return _Logs(result, error="LoadGen's logs are incomplete. Is the disk full?")
    return _Logs(result, metric, TimedRun(began=result.began, ended=result.ended))


def _tuning_edge_check(edges: Sequence[str]) -> Check:
    detail = f"tuning chose {' and '.join(edges)}, so a better setting may lie beyond"
    return Check(name="tuning", outcome="warn", detail=detail)


def _unmet_bound_check(details: ServingDetails[Any], workload: AnyTenantWorkload) -> Check:
    """A Server rate of 0 is a true result only if even one query at a time breaks the bound."""
    bound, measured = workload.describe_bound(details)
    finding = f"{measured} with one query at a time"
    return Check.that(
        NO_RATE_MEETS_BOUND,
        details.latency_ms(workload.ruleset.percentile) > workload.bound_ms,
        otherwise=f"the search found no rate, yet {finding}",
        detail=f"no rate meets {bound}: {finding}",
    )
