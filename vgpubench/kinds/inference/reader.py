"""How the records of inference jobs are read."""

from collections.abc import Sequence

from vgpubench.kinds.common.serving.details import min_duration_of, percentile_ms
from vgpubench.kinds.inference.details import (
    InferenceDetails,
    details_of,
    has_outdated_int8,
    name_with_shapes,
    was_sent_in_place,
)
from vgpubench.kinds.reader import (
    DATA_FILE,
    DURATION,
    HUB_NAME,
    LATENCY,
    P99_MS,
    SERVING,
    RecordReader,
    shared_value,
    three_digits,
)
from vgpubench.schema.records import (
    AGREEMENT,
    Accuracy,
    Bound,
    JobRecord,
    Measurement,
    NamedMetric,
    Purpose,
    WorkloadInfo,
)


class InferenceReader(RecordReader):
    """Reads the records of jobs that Triton served under LoadGen, and of imported MLPerf logs."""

    titles = {
        "resnet50": "ResNet50",
        "bert": "BERT",
        "distilbert": "DistilBERT",
        "offline": "Offline",
        "server": "Server",
        "single-stream": "SingleStream",
        "isolation": "Isolation",
        "multi-stream": "MultiStream",
    }
    mode_order = ("offline", "server", "single-stream", "isolation")
    lists_bounds = False  # the ruleset or the variant names the one bound, and `p99_ms` is what was measured
    compared_versions = {"triton": "Triton", "torch": "PyTorch"}

    def read(self, job: JobRecord) -> JobRecord:
        return job.with_details(details_of(job))

    def with_shared_fields(self, job: JobRecord) -> JobRecord:
        details = details_of(job)
        facts = {SERVING: details.serving, HUB_NAME: details.hub_name, DATA_FILE: details.data_file}
        shared_fields = {
            "metrics": _latency_metrics(details),
            "bounds": _latency_bounds(details),
            "rate": details.chosen_rate,
            "facts": {name: str(value) for name, value in facts.items() if value is not None},
            "provider": details.provider,
        }
        return job.model_copy(update=shared_fields)

    def workload_as_named_today(self, measurement: Measurement, workload: WorkloadInfo) -> WorkloadInfo:
        """Earlier releases left the workload's `shapes` out of the name of generated data."""
        if not workload.synthetic or workload.dataset is None:
            return workload
        stated_shapes = []
        for keys in measurement.scenario.resolved.get("workloads", ()):
            if keys.get("model") == workload.model:
                stated_shapes.append(keys.get("shapes") or {})
        if not stated_shapes or any(shapes != stated_shapes[0] for shapes in stated_shapes):
            return workload
        return workload.model_copy(update={"dataset": name_with_shapes(workload.dataset, stated_shapes[0])})

    def conditions(self, measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str | None]:
        conditions = super().conditions(measurement, jobs)
        if has_outdated_int8(measurement, jobs[0]):
            conditions["precision"] = "int8 with fp32"
        conditions[DURATION] = min_duration_of(jobs)
        if measurement.mode != "offline" and measurement.origin is None:  # the other modes have a choice of figures
            conditions["figure"] = shared_value(job.metric.name for job in jobs if job.metric)
        if measurement.mode == "offline" and measurement.origin is None:
            conditions["samples"] = shared_value("in place" if was_sent_in_place(job) else "gathered" for job in jobs)
        return conditions

    def applied_bounds(self, job: JobRecord) -> Sequence[Bound]:
        unmet_bound = details_of(job).unmet_bound
        return [unmet_bound] if unmet_bound else job.bounds

    def settings(self, jobs: Sequence[JobRecord]) -> dict[str, str]:
        """One condition: the serving settings that the scenario fixed, and whether the others were tuned."""
        parts = [f"{key} {value}" for key, value in super().settings(jobs).items()]
        is_tuned = any(details_of(job).tuning for job in jobs)
        parts.append("tuned" if is_tuned else "untuned")
        return {SERVING: ", ".join(parts)}

    def is_outdated(self, measurement: Measurement) -> bool:
        return any(has_outdated_int8(measurement, job) for job in measurement.jobs)

    def labels(self, job: JobRecord, accuracy: Accuracy | None) -> list[str]:
        workload = job.workload
        needs_score = workload.precision != "fp32" or workload.accuracy_target is not None
        has_score = accuracy is not None and accuracy.metric != AGREEMENT
        labels = ["accuracy unverified"] if needs_score and not has_score else []
        return [*labels, "measured with MLPerf LoadGen, unverified"]

    def progress_text(self, job: JobRecord, purpose: Purpose) -> str:
        if (purpose != "result" or job.hold) and job.rate is not None:
            (bound,) = job.bounds
            measured = "unknown" if bound.measured_ms is None else f"{three_digits(bound.measured_ms)} ms"
            return f"p{bound.percentile:g} {measured} at {three_digits(job.rate.qps)}/s (bound {bound.limit_ms:g} ms)"
        if details_of(job).bound_unmet:
            return "no rate meets the bound"
        if purpose == "probe" and job.metric is not None and job.metric.unit == "ms":
            return f"{super().progress_text(job, purpose)} with one query at a time"
        return super().progress_text(job, purpose)


READER = InferenceReader()


def _latency_metrics(details: InferenceDetails) -> dict[str, NamedMetric]:
    """The 99th percentile of the latency, and the workload's own. Offline has none, as its samples arrive at once."""
    result = details.loadgen
    if result is None or result.samples_per_s is not None or "p99" not in result.latency_ms:
        return {}
    metrics = {P99_MS: _tail(details, 99)}
    if details.own_percentile is not None:
        key = f"p{details.own_percentile:g}_ms".replace(".", "_")
        metrics[key] = _tail(details, details.own_percentile)
    return metrics


def _tail(details: InferenceDetails, percentile: float) -> NamedMetric:
    name = f"p{percentile:g} latency"
    return NamedMetric(name=name, unit="ms", better="lower", value=details.latency_ms(percentile), combine="worst")


def _latency_bounds(details: InferenceDetails) -> tuple[Bound, ...]:
    settings = details.settings
    if settings is None or settings.latency_bound_ms is None:
        return ()
    latency_ms = details.loadgen.latency_ms if details.loadgen else {}
    bound = Bound(
        name=LATENCY,
        percentile=settings.percentile,
        limit_ms=settings.latency_bound_ms,
        measured_ms=percentile_ms(latency_ms, settings.percentile),
    )
    return (bound,)
