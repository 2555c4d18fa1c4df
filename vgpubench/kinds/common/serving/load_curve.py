"""Chooses the probes that complete a profile's curve of latency against load, after its rate search. Pure."""

from collections.abc import Sequence
from itertools import pairwise

from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic
from vgpubench.schema.records import Measurement

CURVE_POINTS = 5

_LIGHT_LOAD = 0.3
"""As a part of the Offline rate."""
_IDLE_LOAD = 0.15
"""A lighter load than this shows nothing new, and its probe takes long."""
_LEAST_OVERLOAD = 1.1
_OVERLOAD_STEP = 2
_MAX_OVERLOADS = 3
_LOOSEST_BOUND_MS = 30_000
"""The queue that breaks a looser bound would take so long to drain that the job would count as stalled."""


def next_curve_probe(
    workload: AnyTenantWorkload,
    probes: Sequence[Measurement],
    peers: Sequence[int],
    settled_qps: float | None,
    offline_qps: float,
) -> Traffic | None:
    """The next probe for the tenants at the positions `peers`, or None if their curve is complete.

    A complete curve has a light load, a highest load that breaks the bound, and `CURVE_POINTS` rates in all.
    """
    tails_ms = _tails_by_rate(probes, peers, workload.ruleset.percentile)

    light_qps = offline_qps * _LIGHT_LOAD
    if settled_qps is not None:
        below_settled_qps = max(settled_qps * 0.6, min(settled_qps, offline_qps * _IDLE_LOAD))
        light_qps = min(light_qps, below_settled_qps)
    if not any(qps <= light_qps * 1.2 for qps in tails_ms):
        return workload.curve_probe(light_qps)

    overloads = [qps for qps in tails_ms if qps > offline_qps]
    is_past_the_bound = tails_ms[max(tails_ms)] > workload.bound_ms
    if not is_past_the_bound and len(overloads) < _MAX_OVERLOADS and workload.bound_ms <= _LOOSEST_BOUND_MS:
        return _overload(workload, offline_qps, overloads)

    if len(tails_ms) < CURVE_POINTS:
        return workload.curve_probe(_middle_of_widest_gap(list(tails_ms), offline_qps))
    return None


def _tails_by_rate(probes: Sequence[Measurement], peers: Sequence[int], percentile: float) -> dict[float, float]:
    """The worst tenant's latency at each rate that was probed. Of two probes at one rate, the better is kept."""
    tails_ms: dict[float, float] = {}
    for probe in probes:
        jobs = [probe.jobs[position] for position in peers]
        rate = jobs[0].rate
        if rate is not None:
            tail_ms = max(details_of(job).latency_ms(percentile) for job in jobs)
            tails_ms[rate.qps] = min(tail_ms, tails_ms.get(rate.qps, tail_ms))
    return tails_ms


def _overload(workload: AnyTenantWorkload, offline_qps: float, earlier_overloads: Sequence[float]) -> Traffic:
    """A probe so far above the Offline rate that its queue ends up holding twice the bound's worth of work."""
    rules = workload.ruleset
    bound_s = workload.bound_ms / 1000
    duration_s = min(max(4 * bound_s, rules.probe_min_s), rules.probe_max_s)
    qps = offline_qps * max(1 + 2 * bound_s / duration_s, _LEAST_OVERLOAD)
    if earlier_overloads:  # the tenant is faster than its Offline rate said
        qps = max(qps, max(earlier_overloads) * _OVERLOAD_STEP)
    return workload.curve_probe(qps, duration_s)


def _middle_of_widest_gap(rates: Sequence[float], offline_qps: float) -> float:
    """Above the Offline rate the latency only tells how long the probe was, so no gap is sought there."""
    ends = sorted({min(qps, offline_qps) for qps in rates})
    if len(ends) == 1:
        ends.append(offline_qps)
    low, high = max(pairwise(ends), key=lambda gap: gap[1] - gap[0])
    return (low + high) / 2
