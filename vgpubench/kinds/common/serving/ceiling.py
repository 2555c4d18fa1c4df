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
"""The rates to try, as multiples of the Offline rate. No result is above that, so a higher ceiling changes nothing."""
_HARNESS_BOUND_SHARE = 0.7
"""A result above this part of the ceiling may have been held back by the harness."""


@dataclass(frozen=True)
class CeilingSearch:
    """How far one tenant's ceiling has been found."""

    ceiling: float | None
    """In the unit of the mode's metric. None until it is known, and 0 if no Server rate met the bound."""
    traffic: Traffic
    """What to send next. Once the ceiling is known, it only keeps the tenant loaded while its neighbours search."""


def search_ceiling(
    workload: AnyTenantWorkload, mode: Mode, earlier: Sequence[JobRecord], offline_qps: float
) -> CeilingSearch:
    """Read a tenant's search from its jobs in the ceiling runs so far, without those that went wrong."""
    if mode == "server":
        return _search_server_ceiling(workload, earlier, offline_qps)
    traffic = workload.calibration() if mode == "offline" else workload.single_stream()
    traffic = replace(traffic, min_duration_s=min(traffic.min_duration_s, _MAX_DURATION_S))
    measured = [job.metric.value for job in earlier if job.metric is not None]
    return CeilingSearch(measured[0] if measured else None, traffic)


def _search_server_ceiling(
    workload: AnyTenantWorkload, earlier: Sequence[JobRecord], offline_qps: float
) -> CeilingSearch:
    """Try ever lower rates, until one meets the latency bound."""
    for job in earlier:
        details = details_of(job)
        assert job.rate is not None and details.loadgen is not None
        if details.latency_ms(workload.ruleset.percentile) <= workload.bound_ms:
            # A short run under a loose bound passes even while its queue grows.
            served_share = (details.loadgen.completed_per_s or 0) / (details.loadgen.scheduled_per_s or 1)
            served_qps = job.rate.qps * min(served_share, 1)
            return CeilingSearch(served_qps * workload.units_per_query, workload.probe(job.rate.qps))
    if len(earlier) >= len(_SERVER_RATES):
        return CeilingSearch(0, workload.probe(offline_qps * _SERVER_RATES[-1]))
    return CeilingSearch(None, workload.probe(offline_qps * _SERVER_RATES[len(earlier)]))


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
