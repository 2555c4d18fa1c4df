"""What each tenant's harness reaches with a model that does nothing. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.kinds.inference.steps.jobs import Seat, Traffic
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import JobRecord

_MAX_S = 10
_SERVER_RATES = (3, 2.1, 1.5, 1, 0.7)
"""Times the tenant's Offline rate. No result is above that rate, so a higher ceiling would change nothing."""


@dataclass(frozen=True)
class Ceiling:
    traffic: Traffic
    """What to send next, for this tenant's sake or as company for the others."""
    value: float | None
    """None until it is known. 0 if no Server rate met the bound."""


def plan_ceiling(seat: Seat, mode: Mode, earlier: Sequence[JobRecord], offline_qps: float) -> Ceiling:
    """`earlier` are this tenant's jobs in the sound ceiling runs so far."""
    if mode != "server":
        traffic = seat.calibration() if mode == "offline" else seat.single_stream()
        traffic = replace(traffic, min_duration_s=min(traffic.min_duration_s, _MAX_S))
        return Ceiling(traffic, next((job.metric.value for job in earlier if job.metric), None))
    for run in (job.inference for job in earlier):
        assert run and run.settings and run.settings.qps and run.loadgen
        if run.loadgen.latency_ms[f"p{seat.rules.percentile:g}"] <= seat.bound_ms:
            # A short run under a loose bound passes even while its queue grows.
            kept_up = min((run.loadgen.completed_per_s or 0) / (run.loadgen.scheduled_per_s or 1), 1)
            return Ceiling(seat.probe(run.settings.qps), run.settings.qps * kept_up)
    traffic = seat.probe(offline_qps * _SERVER_RATES[min(len(earlier), len(_SERVER_RATES) - 1)])
    return Ceiling(traffic, 0 if len(earlier) >= len(_SERVER_RATES) else None)
