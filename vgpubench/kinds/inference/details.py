"""What the record of an inference job holds, beside what every job's record does."""

from collections.abc import Iterable, Mapping, Sequence

from vgpubench.kinds.common.serving.details import ServingDetails
from vgpubench.kinds.inference.runner.job import GATHERED, IN_PLACE, HarnessCounters, Serving
from vgpubench.schema.records import Bound, JobRecord, Measurement

_BEFORE_SHAPES = ", shapes: "


class InferenceDetails(ServingDetails[Serving]):
    """How Triton served one tenant, and what LoadGen and the harness saw."""

    provider: str | None = None
    trace: HarnessCounters | None = None
    """What the harness counted. It is not LoadGen's trace log, which stays off."""
    unmet_bound: Bound | None = None
    """The bound of `bound_unmet`. LoadGen's settings do not hold it, and nor do the records of early releases."""
    own_percentile: float | None = None
    """The workload's `latency_percentile`."""
    hub_name: str | None = None
    """The workload's `hub`."""
    data_file: str | None = None
    """The name of the file or folder that held the samples of the user's own model."""

    @property
    def queries(self) -> int:
        assert self.trace is not None
        return self.trace.samples


def details_of(job: JobRecord) -> InferenceDetails:
    """The details of an inference job's record."""
    return InferenceDetails.model_validate(job.details)


def was_sent_in_place(job: JobRecord) -> bool:
    """Whether Triton read the job's samples in place, so that the harness copied none of its whole passes."""
    return any(check.name == IN_PLACE for check in job.checks)


def was_begun_by_gathering_release(measurements: Iterable[Measurement]) -> bool:
    """Whether a campaign has Offline runs of a release that gathered every sample, and whose records do not say so.

    Such a campaign goes on gathering, so that its ceilings still hold and its results stay comparable.
    """
    for measurement in measurements:
        if measurement.origin is not None:
            continue
        for job in measurement.jobs:
            if job.kind != "inference" or job.metric is None:
                continue
            settings = details_of(job).settings
            if settings is not None and settings.mode == "offline":
                return not any(check.name in (IN_PLACE, GATHERED) for check in job.checks)
    return False


def name_with_shapes(name: str, shapes: Mapping[str, Sequence[int]]) -> str:
    """The name of generated data, with its samples' shapes. Results on other shapes are then never mixed with these."""
    if not shapes or _BEFORE_SHAPES in name:
        return name
    described = [f"{input_name} {'×'.join(map(str, shape))}" for input_name, shape in sorted(shapes.items())]
    return name + _BEFORE_SHAPES + ", ".join(described)


def has_outdated_int8(measurement: Measurement, job: JobRecord) -> bool:
    """Whether a job was stored as INT8 by a release that did not compute it as we do.

    In format 1, `tensorrt` ran the layers that are not INT8 in FP32, and `cuda` ran all layers in floats.
    """
    is_int8_on_gpu = job.workload.precision == "int8" and job.provider in ("tensorrt", "cuda")
    return measurement.format_version == 1 and is_int8_on_gpu
