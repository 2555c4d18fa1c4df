"""What the record of a served model's job holds, whatever served it."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from vgpubench.kinds.reader import reader_of, shared_value
from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings
from vgpubench.schema.records import ChosenRate, JobRecord

S = TypeVar("S", bound=Frozen)
"""A kind's serving settings, which are whole numbers that tuning chooses."""


class Trial(Frozen, Generic[S]):
    """One serving setting that tuning has tried."""

    serving: S
    score: float | None
    """Offline: the throughput. Server: the reciprocal of the tail latency in ms. None: out of memory."""


class Tuning(Frozen, Generic[S]):
    """A search for the best serving settings."""

    key: str
    """Equal for tenants of one device, workload, mode and ruleset, which share one search."""
    trials: tuple[Trial[S], ...] = ()
    """Settings that stand twice were measured again. Empty in a trial's own record."""


class ServingDetails(Frozen, Generic[S]):
    """How one tenant was served and loaded, and what LoadGen saw. Each kind adds its own in a subclass."""

    settings: LoadGenSettings | None = None
    """What LoadGen was told."""
    serving: S | None = None
    loadgen: LoadGenResult | None = None
    """What LoadGen's logs say."""
    rate_limit_qps: float | None = None
    """Server: the upper end of the search's bracket. The lower end is the rate that was sent."""
    tuning: Tuning[S] | None = None
    ceiling: float | None = None
    """What the harness reached with a model that does nothing, in the unit of the job's metric."""
    bound_unmet: bool = False
    """Server: even one query at a time breaks the bound, so that is what was sent, and the rate is 0."""

    @property
    @abstractmethod
    def queries(self) -> int:
        """How many queries LoadGen sent. The job must have run to its end."""

    @property
    def latencies_ms(self) -> Mapping[str, float]:
        """The latencies that Server mode bounds, by LoadGen's names for them. The job must have run to its end."""
        assert self.loadgen is not None
        return self.loadgen.latency_ms

    @property
    def chosen_rate(self) -> ChosenRate | None:
        """The rate at which queries were sent. None outside Server mode."""
        if self.settings is None or self.settings.mode != "server" or self.settings.qps is None:
            return None
        return ChosenRate(qps=self.settings.qps, limit_qps=self.rate_limit_qps)

    def latency_ms(self, percentile: float) -> float:
        """The bounded latency at a percentile from 50 to 99.9."""
        latency_ms = percentile_ms(self.latencies_ms, percentile)
        assert latency_ms is not None, "LoadGen logs p50 and p99.9"
        return latency_ms


def percentile_ms(logged_ms: Mapping[str, float], percentile: float) -> float | None:
    """The latency at a percentile that LoadGen logged, or between two that it did. None outside them.

    In a queue's tail, the latency grows in step with the logarithm of how rare it is.
    """
    by_percentile = {float(name[1:]): value for name, value in logged_ms.items() if name.startswith("p")}
    if percentile in by_percentile:
        return by_percentile[percentile]
    below = max((logged for logged in by_percentile if logged < percentile), default=None)
    above = min((logged for logged in by_percentile if logged > percentile), default=None)
    if below is None or above is None:
        return None
    way_between = math.log((100 - below) / (100 - percentile)) / math.log((100 - below) / (100 - above))
    return by_percentile[below] + (by_percentile[above] - by_percentile[below]) * way_between


def details_of(job: JobRecord) -> ServingDetails[Any]:
    """The details of a served model's job, of whichever kind."""
    if not isinstance(job.details, ServingDetails):
        job = reader_of(job.kind).read(job)
    details: ServingDetails[Any] = job.details
    return details


def min_duration_of(jobs: Sequence[JobRecord]) -> str | None:
    """The least duration that LoadGen was told for these jobs, as a condition of their result."""
    all_settings = [details_of(job).settings for job in jobs]
    return shared_value(f"{settings.min_duration_s:g} s" for settings in all_settings if settings)
