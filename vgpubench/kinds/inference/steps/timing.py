"""Times inference on some seats at once, and judges each one's logs."""

from collections.abc import Sequence
from pathlib import Path

from vgpubench.campaign.checks import Load, harness_check, neighbour_check
from vgpubench.campaign.crew import Finished
from vgpubench.campaign.recorder import Recorder, Step, job_record
from vgpubench.hosts.host import on_each
from vgpubench.kinds.common.loadgen_logs import SUMMARY, DamagedLog, headline, loadgen_checks, read_logs
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.kinds.inference.steps.jobs import Seat, Traffic
from vgpubench.kinds.inference.steps.server_rate import unloaded_latency_ms
from vgpubench.schema.base import Check
from vgpubench.schema.records import UNMET_BOUND, JobRecord, Measurement, Metric

MAX_FAULTS = 2
"""The runs that may go wrong in one stage of preparation before it is given up."""


def time_inference(recorder: Recorder, step: Step, seats: Sequence[Seat], traffic: Sequence[Traffic]) -> Measurement:
    on_each(seats, Seat.stage)

    def write_jobs(identifier: str) -> list[InferenceJob]:
        restart = step.purpose in ("result", "drift")  # so that repeats are independent
        return [seat.job(sent, identifier, restart) for seat, sent in zip(seats, traffic, strict=True)]

    def judge(jobs: Sequence[InferenceJob], finished: Sequence[Finished], folder: Path) -> list[JobRecord]:
        loads = [_load(*parts) for parts in zip(seats, jobs, finished, strict=True)]
        return [_record(*parts, loads, folder, step) for parts in zip(seats, traffic, jobs, finished, strict=True)]

    return recorder.measure(step, [seat.tenant for seat in seats], write_jobs, judge)


def _load(seat: Seat, job: InferenceJob, done: Finished) -> Load:
    name, qps = seat.tenant.info.name, job.loadgen.qps if job.loadgen.mode == "server" else None
    if (trace := done.outcome.trace) is None:
        return Load(name, None, done.clock)
    return Load(name, (trace.loaded_from, trace.loaded_until), done.clock, trace.longest_idle_s, qps)


def _record(
    seat: Seat, traffic: Traffic, job: InferenceJob, done: Finished, loads: Sequence[Load], folder: Path, step: Step
) -> JobRecord:
    name, rules, is_result = seat.tenant.info.name, seat.rules, step.purpose == "result"
    error, result, metric = None, None, None
    if done.outcome.error is None:
        try:
            result = read_logs(folder / name / SUMMARY).result
            metric = headline(traffic.mode, result, rules.server_headline, rules.single_stream_headline)
            error = (
                None if metric and result.began and result.ended else "LoadGen's logs are incomplete. Is the disk full?"
            )
        except DamagedLog as damage:
            error = f"LoadGen's log is damaged: {damage}"
    record = job_record(name, seat.workload.info, done, error)
    inference = InferenceDetails(
        settings=job.loadgen,
        serving=job.serving,
        provider=job.provider,
        loadgen=result,
        trace=done.outcome.trace,
        rate_limit_qps=traffic.rate_limit_qps,
        tuning=seat.tuning,
        ceiling=seat.ceiling,
        bound_unmet=is_result and step.mode == "server" and traffic.mode == "single-stream",
    )
    checks = list(record.checks)
    if result and result.began and result.ended and metric:
        checks += loadgen_checks(result)
        own = next(load for load in loads if load.tenant == name)
        if others := [load for load in loads if load is not own]:
            checks.append(neighbour_check(own, result.began, result.ended, others))
        if inference.bound_unmet:
            title = f"{rules.server_headline} samples per second"
            metric = Metric(name=title, unit="samples/s", better="higher", value=0)
            checks.append(_bound_check(inference, seat))
        if is_result:
            checks.append(harness_check(metric, seat.ceiling))
    return record.model_copy(update={"metric": metric, "checks": tuple(checks), "inference": inference})


def _bound_check(inference: InferenceDetails, seat: Seat) -> Check:
    latency_ms = unloaded_latency_ms(inference, seat.rules)
    found = f"p{seat.rules.percentile:g} is {latency_ms:.3g} ms with one query at a time"
    if latency_ms > seat.bound_ms:
        return Check(name=UNMET_BOUND, outcome="pass", detail=f"no rate meets {seat.bound_ms:g} ms: {found}")
    return Check(name=UNMET_BOUND, outcome="fail", detail=f"the search found no rate, yet {found}")
