"""The harness's ceiling: what it reaches in a tenant with a model that does nothing. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic
from vgpubench.schema.base import Check
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import HARNESS, JobRecord, Metric

_MAX_DURATION_S = 10
_SERVER_RATES = (3, 2.1, 1.5, 1, 0.7)
"""The rates to try first, as multiples of the Offline rate, which no result exceeds."""
_HARNESS_BOUND_SHARE = 0.7
"""A result above this part of the ceiling may have been held back by the harness."""
_NEEDED_OVER_RESULT = 1.5
"""A ceiling of this many times a result clears it, even if the harness falls a little behind."""
_TRIES_AT_NEEDED_RATE = 2
"""One pause of the machine can fail a probe, but nothing lets a harness pass that is too slow."""


@dataclass(frozen=True)
class CeilingSearch:
    """How far one tenant's ceiling has been found."""

    ceiling: float | None
    """In the unit of the mode's metric. None until it is known, and 0 if no Server rate met the bound."""
    traffic: Traffic
    """What to send next. Once the ceiling is known, it only keeps the tenant loaded while its neighbours search."""


def search_ceiling(
    workload: AnyTenantWorkload,
    mode: Mode,
    earlier: Sequence[JobRecord],
    offline_qps: float,
    result_qps: float | None = None,
) -> CeilingSearch:
    """Read a tenant's search from its jobs in the ceiling runs so far, without those that went wrong.

    `result_qps` is the rate of its Server repeats, once that has been found.
    """
    if mode == "server":
        return _search_server_ceiling(workload, earlier, offline_qps, result_qps)
    traffic = workload.calibration() if mode == "offline" else workload.single_stream()
    traffic = replace(traffic, min_duration_s=min(traffic.min_duration_s, _MAX_DURATION_S))
    measured = [job.metric.value for job in earlier if job.metric is not None]
    return CeilingSearch(measured[0] if measured else None, traffic)


def _search_server_ceiling(
    workload: AnyTenantWorkload, earlier: Sequence[JobRecord], offline_qps: float, result_qps: float | None
) -> CeilingSearch:
    """Try ever lower rates, until one meets the latency bound. Then try the rate that the result needs, if higher."""
    sent_qps = []
    best_sent_qps = offline_qps * _SERVER_RATES[-1]
    best_served_qps = 0.0
    for job in earlier:
        assert job.rate is not None
        sent_qps.append(job.rate.qps)
        served_qps = _served_within_bound(workload, job)
        if served_qps > best_served_qps:
            best_sent_qps = job.rate.qps
            best_served_qps = served_qps

    if best_served_qps == 0 and len(earlier) < len(_SERVER_RATES):
        return CeilingSearch(None, workload.probe(offline_qps * _SERVER_RATES[len(earlier)]))
    if result_qps is not None and result_qps > _HARNESS_BOUND_SHARE * best_served_qps:
        needed_qps = result_qps * _NEEDED_OVER_RESULT
        if sent_qps.count(needed_qps) < _TRIES_AT_NEEDED_RATE:
            return CeilingSearch(None, workload.probe(needed_qps))
    return CeilingSearch(best_served_qps * workload.units_per_query, workload.probe(best_sent_qps))


def _served_within_bound(workload: AnyTenantWorkload, job: JobRecord) -> float:
    """The queries a second that a Server run completed, or 0 if it broke the latency bound."""
    details = details_of(job)
    assert job.rate is not None and details.loadgen is not None
    if details.latency_ms(workload.ruleset.percentile) > workload.bound_ms:
        return 0
    # A short run under a loose bound passes even while its queue grows.
    served_share = (details.loadgen.completed_per_s or 0) / (details.loadgen.scheduled_per_s or 1)
    return job.rate.qps * min(served_share, 1)


def harness_check(metric: Metric, ceiling: float | None) -> Check:
    """Warn of a result so near the ceiling that it is only a bound on what the tenant can do."""
    if ceiling is None:
        return Check(name=HARNESS, outcome="unverified", detail="the harness's ceiling could not be measured")
    if ceiling == 0:
        detail = "harness-bound: even a model that does nothing broke the latency bound"
        return Check(name=HARNESS, outcome="warn", detail=detail)
    share = metric.value / ceiling if metric.better == "higher" else ceiling / metric.value
    if share > _HARNESS_BOUND_SHARE:
        detail = f"harness-bound: a model that does nothing reaches only {ceiling:.4g} {metric.unit}"
        return Check(name=HARNESS, outcome="warn", detail=detail)
    return Check(name=HARNESS, outcome="pass", detail=f"at {share:.1%} of the harness's ceiling")
