"""What the record of an inference job holds, beside what every job's record does."""

from vgpubench.kinds.inference.runner.job import HarnessCounters, Serving
from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings
from vgpubench.schema.records import Bound, JobRecord, Measurement


class Trial(Frozen):
    """One serving setting that tuning has tried."""

    serving: Serving
    score: float | None
    """Offline: samples a second. Server: the reciprocal of the tail latency in ms. None: out of memory."""


class Tuning(Frozen):
    """A search for the best serving settings."""

    key: str
    """Equal for tenants of one device, workload, mode and ruleset, which share one search."""
    trials: tuple[Trial, ...] = ()
    """Settings that stand twice were measured again. Empty in a trial's own record."""


class InferenceDetails(Frozen):
    """How one tenant was served and loaded, and what LoadGen and the harness saw."""

    settings: LoadGenSettings | None = None
    """What LoadGen was told."""
    serving: Serving | None = None
    provider: str | None = None
    loadgen: LoadGenResult | None = None
    """What LoadGen's logs say."""
    trace: HarnessCounters | None = None
    """What the harness counted. It is not LoadGen's trace log, which stays off."""
    rate_limit_qps: float | None = None
    """Server: the upper end of the search's bracket. The lower end is the rate that was sent."""
    tuning: Tuning | None = None
    ceiling: float | None = None
    """What the harness reached with a model that does nothing, in the unit of the job's metric."""
    bound_unmet: bool = False
    """Server: even one query at a time breaks the bound, so that is what was sent, and the rate is 0."""
    unmet_bound: Bound | None = None
    """That bound. LoadGen's settings do not hold it, and nor do the records of early releases."""

    def latency_ms(self, percentile: float) -> float:
        """The latency at one of the percentiles that LoadGen logs. The job must have run to its end."""
        assert self.loadgen is not None
        return self.loadgen.latency_ms[f"p{percentile:g}"]


def details_of(job: JobRecord) -> InferenceDetails:
    """The details of an inference job's record."""
    return InferenceDetails.model_validate(job.details)


def has_outdated_int8(measurement: Measurement, job: JobRecord) -> bool:
    """Whether a job was stored as INT8 by a release that did not compute it as we do.

    In format 1, `tensorrt` ran the layers that are not INT8 in FP32, and `cuda` ran all layers in floats.
    """
    is_int8_on_gpu = job.workload.precision == "int8" and job.provider in ("tensorrt", "cuda")
    return measurement.format_version == 1 and is_int8_on_gpu
