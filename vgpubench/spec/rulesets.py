"""Durations, latency bounds and search budgets."""

import math
from typing import Literal, Self

from vgpubench.schema.base import Frozen


class ModelRules(Frozen):
    """What a ruleset asks of one model."""

    bound_ms: float | None
    """The Server mode's latency bound, or under a `bound_factor` its most. None where the scenario must give one."""
    library: int
    """How many samples LoadGen holds in memory and draws from."""
    offline_samples: int
    """The fewest samples of an Offline run."""


class TrainingRules(Frozen):
    """How long a training job is timed: after its warm-up, for at least these steps and seconds."""

    warmup_steps: int
    min_steps: int
    min_duration_s: float


class Ruleset(Frozen):
    """How long to measure, what a result must meet, and how much effort the searches before it may take."""

    name: str
    min_duration_s: float
    percentile: float
    """The percentile of the latency that must be within the bound in Server mode."""
    server_queries: int
    """The fewest queries of a Server run."""
    single_stream_queries: int
    """The fewest queries of a SingleStream run."""
    server_headline: Literal["scheduled", "completed", "target"]
    """A Server run's result: one of the two rates that LoadGen measures, or the rate that it was told to send."""
    typical_arrivals: bool = False
    """Whether a short Server run gets a seed with which its queries keep the target rate, in bursts of usual size."""
    bound_factor: float | None = None
    """If set, the Server bound is this many times the unloaded latency in the campaign's first scenario."""
    single_stream_headline: Literal["p90", "early-stopping"]
    """Whether a SingleStream run's result is the measured percentile or LoadGen's estimate of it."""
    models: dict[str, ModelRules]
    own_model: ModelRules
    """For a model that the user brings."""
    training: TrainingRules
    tuning_trials: int
    """How many serving settings are tried for each profile, model and mode."""
    warmup_s: float
    calibration_s: float
    """The length of the short run that finds a tenant's Offline rate."""
    offline_margin: float
    """Offline's expected rate over its calibrated one. Too low an expectation makes a run INVALID."""
    probes: int
    """How many short Server runs the rate search may make."""
    probe_queries: int
    """A probe aims at this many queries, and lasts between `probe_min_s` and `probe_max_s`."""
    probe_min_s: float
    probe_max_s: float
    resolution: float
    """The rate search ends once a passing and a failing rate differ by no more than this fraction."""
    aim: float
    """A probe passes below this part of the bound. Runs of a few dozen queries need the headroom."""

    @property
    def fewest_probe_queries(self) -> int:
        """A probe has this many queries, however long that takes."""
        return max(self.probe_queries // 50, 20)

    def full_server_queries(self, qps: float) -> int:
        """About how many queries a full Server run has at this rate."""
        return max(self.server_queries, round(qps * self.min_duration_s))

    def at_percentile(self, percentile: float | None) -> Self:
        """These rules for a workload that bounds its own percentile, if it does.

        A rarer tail gets more queries: so many that a run is as likely as before to have none in that tail. Early
        stopping then tolerates as many late ones. A commoner tail keeps the ruleset's counts.
        """
        if percentile is None:
            return self
        factor = max(math.log(self.percentile / 100) / math.log(percentile / 100), 1)
        changes = {
            "percentile": percentile,
            "server_queries": math.ceil(self.server_queries * factor),
            "probe_queries": math.ceil(self.probe_queries * factor),
        }
        return self.model_copy(update=changes)


_BERT = ModelRules(bound_ms=130, library=10_833, offline_samples=10_833)
_RESNET = ModelRules(bound_ms=15, library=1024, offline_samples=24_576)
_BERT_V1_1 = _BERT.model_copy(update={"offline_samples": 24_576})

_V4_1 = Ruleset(
    name="mlperf-v4.1",
    min_duration_s=600,
    percentile=99,
    server_queries=662,
    single_stream_queries=64,
    server_headline="completed",
    single_stream_headline="early-stopping",
    models={"resnet50": _RESNET, "bert": _BERT, "distilbert": _BERT},
    own_model=ModelRules(bound_ms=None, library=1024, offline_samples=1024),
    training=TrainingRules(warmup_steps=30, min_steps=100, min_duration_s=120),
    tuning_trials=12,
    warmup_s=10,
    calibration_s=30,
    offline_margin=1.03,
    probes=8,
    probe_queries=30_000,
    probe_min_s=20,
    probe_max_s=120,
    resolution=0.02,
    aim=1,
)
_V1_1 = _V4_1.model_copy(
    update={
        "name": "mlperf-v1.1",
        "server_queries": 270_336,
        "single_stream_queries": 1024,
        "server_headline": "scheduled",
        "single_stream_headline": "p90",
        "models": {"resnet50": _RESNET, "bert": _BERT_V1_1, "distilbert": _BERT_V1_1},
    }
)
_SCREEN = _V4_1.model_copy(
    update={
        "name": "screen",
        "min_duration_s": 60,
        "training": TrainingRules(warmup_steps=10, min_steps=20, min_duration_s=30),
        "tuning_trials": 6,
        "warmup_s": 5,
        "calibration_s": 10,
        "offline_margin": 1.1,
        "probe_queries": 10_000,
        "probe_min_s": 8,
        "probe_max_s": 30,
    }
)
_QUICK = Ruleset(
    name="quick",
    min_duration_s=2,
    percentile=90,
    server_queries=44,
    single_stream_queries=64,
    server_headline="target",
    typical_arrivals=True,
    bound_factor=7,
    single_stream_headline="p90",
    models={
        "resnet50": ModelRules(bound_ms=3000, library=16, offline_samples=16),
        "bert": ModelRules(bound_ms=60_000, library=8, offline_samples=8),
        "distilbert": ModelRules(bound_ms=8000, library=8, offline_samples=8),
    },
    own_model=ModelRules(bound_ms=None, library=16, offline_samples=16),
    training=TrainingRules(warmup_steps=2, min_steps=4, min_duration_s=3),
    tuning_trials=0,
    warmup_s=0.3,
    calibration_s=1,
    offline_margin=1.5,
    probes=3,
    probe_queries=44,
    probe_min_s=1.5,
    probe_max_s=4,
    resolution=0.1,
    aim=0.75,
)

RULESETS = {ruleset.name: ruleset for ruleset in (_V1_1, _V4_1, _SCREEN, _QUICK)}
