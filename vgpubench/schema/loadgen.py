"""What MLPerf's LoadGen is told, and what its logs say."""

from typing import Literal

from vgpubench.schema.base import Frozen

Mode = Literal["offline", "server", "single-stream"]
Answers = Literal["class", "outputs"]
"""What LoadGen's accuracy log gets: the first output's argmax as int32, or all outputs without their padding."""
OFFLINE_SLACK = 1.1
"""LoadGen issues this many times the expected rate for the minimum duration."""


class Seeds(Frozen):
    library: int
    samples: int
    schedule: int


class LoadGenSettings(Frozen):
    mode: Mode
    min_duration_s: float
    min_queries: int
    qps: float | None
    """Server: the rate to send. Offline: the rate expected, or None to take it from the warm-up."""
    latency_bound_ms: float | None
    percentile: float
    seeds: Seeds
    answers: Answers | None = None
    """Set for LoadGen's accuracy mode."""
    ttft_bound_ms: float | None = None
    tpot_bound_ms: float | None = None
    """For a language model, these two bound the first token and each later one, in place of `latency_bound_ms`."""
    is_background: bool = False
    """Whether the run is there to load a neighbour. Its filler then never drains."""


class TokenBounds(Frozen):
    """The bounds by which LoadGen judged a language model in Server mode."""

    percentile: float
    ttft_bound_ms: float
    tpot_bound_ms: float


class LoadGenResult(Frozen):
    """What LoadGen's logs say."""

    valid: bool
    unmet: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    samples_per_s: float | None = None
    scheduled_per_s: float | None = None
    completed_per_s: float | None = None
    latency_ms: dict[str, float] = {}
    """By `min`, `mean`, `max`, and percentiles such as `p50` and `p99.9`."""
    tokens_per_s: float | None = None
    ttft_ms: dict[str, float] = {}
    tpot_ms: dict[str, float] = {}
    """For a language model: the time to the first token and for each later one, by the names of `latency_ms`."""
    early_stopping_p90_ms: float | None = None
    began: float | None = None
    ended: float | None = None
    """The timed window, in seconds on the tenant's wall clock."""
