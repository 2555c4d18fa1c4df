"""How the records of LLM jobs are read."""

from collections.abc import Sequence

from vgpubench.kinds.common.serving.details import min_duration_of
from vgpubench.kinds.llm.details import LlmDetails, details_of
from vgpubench.kinds.reader import (
    DURATION,
    EACH_TOKEN,
    FIRST_TOKEN,
    LATENCY,
    P99_METRICS,
    REQUESTS_PER_S,
    SERVING,
    TOKENS_PER_S,
    USER_TOKENS_PER_S,
    RecordReader,
    shared_value,
    three_digits,
)
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import (
    DOES_NOT_FIT,
    NO_RATE_MEETS_BOUND,
    Accuracy,
    Bound,
    JobRecord,
    Measurement,
    NamedMetric,
    Purpose,
    WorkloadInfo,
)

_MS_PER_S = 1000


class LlmReader(RecordReader):
    """Reads the records of jobs that an LLM engine served under LoadGen, and of imported MLPerf logs with tokens."""

    titles = {"offline": "Offline", "server": "Server", "single-stream": "SingleStream", "isolation": "Isolation"}
    mode_order = ("offline", "server", "single-stream", "isolation")
    rate_unit = "requests/s"
    has_samples_per_joule = False

    def read(self, job: JobRecord) -> JobRecord:
        return job.with_details(details_of(job))

    def with_shared_fields(self, job: JobRecord) -> JobRecord:
        details = details_of(job)
        shared_fields = {
            "metrics": _metrics(details.loadgen) if details.loadgen else {},
            "bounds": _bounds(details),
            "rate": details.chosen_rate,
            "facts": {SERVING: str(details.serving)} if details.serving else {},
            "provider": details.engine,
        }
        return job.model_copy(update=shared_fields)

    def conditions(self, measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str | None]:
        """The engine is the provider. Its version stands under its name in a job's `versions`."""
        conditions = super().conditions(measurement, jobs)
        conditions[DURATION] = min_duration_of(jobs)
        conditions["engine version"] = shared_value(job.versions.get(job.provider) for job in jobs if job.provider)
        if jobs[0].check_named(DOES_NOT_FIT):
            conditions["memory"] = "too small"  # so that its 0 is never averaged with a repeat that ran
        return conditions

    def settings(self, jobs: Sequence[JobRecord]) -> dict[str, str]:
        """One condition: the serving settings that the scenario fixed. Those that tuning chose differ by profile."""
        parts = [f"{key} {value}" for key, value in super().settings(jobs).items()]
        return {SERVING: ", ".join(parts) or "none fixed"}

    def labels(self, job: JobRecord, accuracy: Accuracy | None) -> list[str]:
        if job.check_named(DOES_NOT_FIT):
            return ["what does not fit was not run"]
        return ["measured with MLPerf LoadGen, unverified"]

    def service_name(self, workload: WorkloadInfo) -> str:
        """The model with its lengths, as in `Llama-3.1-8B/1024in/128out`. A rate of tokens holds only for those."""
        parts = [part.replace(" ", "") for part in workload.variant.split(",")]
        lengths = [part for part in parts if part and not part.startswith((FIRST_TOKEN, EACH_TOKEN))]
        return "/".join([workload.model, *lengths])

    def progress_text(self, job: JobRecord, purpose: Purpose) -> str:
        if job.check_named(DOES_NOT_FIT):
            return DOES_NOT_FIT
        if job.check_named(NO_RATE_MEETS_BOUND):
            return "no rate meets the bounds"
        tails = []
        for bound in job.bounds:
            if bound.measured_ms is not None:
                tails.append(f"{bound.name} {three_digits(bound.measured_ms)} ms")
        if (purpose != "result" or job.hold) and job.rate is not None and tails:
            return f"p{job.bounds[0].percentile:g} {' and '.join(tails)} at {three_digits(job.rate.qps)} requests/s"
        return super().progress_text(job, purpose)


READER = LlmReader()


def _metrics(result: LoadGenResult) -> dict[str, NamedMetric]:
    """The rate of requests and the tokens' times. In Offline mode all requests arrive at once, so it has no times."""
    if result.samples_per_s is not None:
        return {REQUESTS_PER_S: _request_rate(result.samples_per_s)}
    metrics = {}
    all_latencies_ms = {LATENCY: result.latency_ms, FIRST_TOKEN: result.ttft_ms, EACH_TOKEN: result.tpot_ms}
    for name, latencies_ms in all_latencies_ms.items():
        if "p99" in latencies_ms:
            metrics[P99_METRICS[name]] = _tail(name, latencies_ms["p99"])
    if result.completed_per_s is not None:
        metrics[REQUESTS_PER_S] = _request_rate(result.completed_per_s)
    if result.tpot_ms.get("mean"):
        speed = _MS_PER_S / result.tpot_ms["mean"]
        metrics[USER_TOKENS_PER_S] = NamedMetric(
            name="Each user", unit=TOKENS_PER_S, better="higher", value=speed, combine="mean"
        )
    return metrics


def _request_rate(requests_per_s: float) -> NamedMetric:
    return NamedMetric(name="Requests", unit="requests/s", better="higher", value=requests_per_s, combine="sum")


def _tail(name: str, p99_ms: float) -> NamedMetric:
    return NamedMetric(name=f"{name} p99", unit="ms", better="lower", value=p99_ms, combine="worst")


def _bounds(details: LlmDetails) -> tuple[Bound, ...]:
    """The bound on the first token, then that on each later one."""
    settings = details.settings or details.logged_bounds
    is_offline = details.settings is not None and details.settings.mode == "offline"
    if settings is None or is_offline:
        return ()
    result = details.loadgen
    limits_and_latencies = (
        (FIRST_TOKEN, settings.ttft_bound_ms, result.ttft_ms if result else {}),
        (EACH_TOKEN, settings.tpot_bound_ms, result.tpot_ms if result else {}),
    )
    bounds = []
    for name, limit_ms, latencies_ms in limits_and_latencies:
        if limit_ms is not None:
            measured_ms = latencies_ms.get(f"p{settings.percentile:g}")
            bounds.append(Bound(name=name, percentile=settings.percentile, limit_ms=limit_ms, measured_ms=measured_ms))
    return tuple(bounds)
