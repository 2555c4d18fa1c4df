"""Decides each tenant's next Server rate from the records so far. Pure, so a resumed run decides alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.kinds.common.rate_search import Probe, RateSearch, tail_ms, tolerated_late
from vgpubench.kinds.inference.details import details_of
from vgpubench.schema.records import JobRecord, Measurement
from vgpubench.spec.rulesets import Ruleset

_HOPELESS_FACTOR = 5
"""A first probe this many times over the bound suggests that no rate will meet it."""


@dataclass(frozen=True)
class ServerRate:
    """The rate at which to load a tenant next."""

    qps: float | None
    """None: one query at a time, the lightest load there is."""
    limit_qps: float | None = None
    """The lowest rate that is known to be too high."""
    is_settled: bool = True
    """Whether the search is over. Then the next run confirms the rate at full length, and otherwise it is a probe."""


def next_server_rate(
    measurements: Sequence[Measurement], peers: Sequence[int], offline_qps: float, bound_ms: float, rules: Ruleset
) -> ServerRate:
    """The rate for the tenants at the positions `peers`, which have one profile and one model.

    `measurements` are the series' Server probes and results, oldest first, without those that went wrong.
    """
    search = RateSearch(offline_qps, bound_ms, rules.resolution, rules.probes, rules.aim)
    unloaded_latencies_ms = []
    for measurement in measurements:
        jobs = [measurement.jobs[position] for position in peers]
        if jobs[0].rate is None:
            unloaded_latencies_ms += [details_of(job).latency_ms(rules.percentile) for job in jobs]
        # Once this search is over, its tenants take part in further probes only to keep their neighbours company.
        elif measurement.purpose == "probe" and search.next_qps() is not None:
            search = search.with_probe(_as_probe(jobs, rules))

    # Disturbances only add latency, so one unloaded run within the bound reopens the search.
    if unloaded_latencies_ms and min(unloaded_latencies_ms) > bound_ms:
        return ServerRate(None)
    # Probes at ever lower rates take ever longer, so first see whether any rate can pass.
    if not unloaded_latencies_ms and _looks_hopeless(search):
        return ServerRate(None, is_settled=False)
    next_qps = search.next_qps()
    if next_qps is not None:
        return ServerRate(next_qps, is_settled=False)
    results = [measurement for measurement in measurements if measurement.purpose == "result"]
    return _rate_to_confirm(search, results, peers, rules)


def _rate_to_confirm(
    search: RateSearch, results: Sequence[Measurement], peers: Sequence[int], rules: Ruleset
) -> ServerRate:
    """The rate that the search found, lowered once for each result in which LoadGen found these tenants INVALID."""
    qps = search.best_qps
    limit_qps = search.limit_qps
    failures = 0
    for result in results:
        jobs = [result.jobs[position] for position in peers]
        if jobs[0].rate is not None and any(_is_invalid(job) for job in jobs):
            failed = _as_probe(jobs, rules)
            failures += 1
            qps = search.lowered(failed, failures)
            limit_qps = failed.qps
    if qps < search.lowest_qps:
        return ServerRate(None)
    return ServerRate(qps, max(limit_qps, qps))


def _is_invalid(job: JobRecord) -> bool:
    result = details_of(job).loadgen
    return result is not None and not result.valid


def _looks_hopeless(search: RateSearch) -> bool:
    if not search.probes or any(probe.tail_ms <= search.bound_ms for probe in search.probes):
        return False
    return len(search.probes) > 1 or search.probes[0].tail_ms > _HOPELESS_FACTOR * search.bound_ms


def _as_probe(jobs: Sequence[JobRecord], rules: Ruleset) -> Probe:
    """The jobs' rate, and their worst latency at the percentile to which early stopping holds a full-length run."""
    rate = jobs[0].rate
    assert rate is not None
    full_length_queries = max(rules.server_queries, round(rate.qps * rules.min_duration_s))
    late_share = tolerated_late(full_length_queries, rules.percentile) / full_length_queries
    tails_ms = []
    for job in jobs:
        details = details_of(job)
        assert details.loadgen is not None and details.trace is not None
        tails_ms.append(tail_ms(details.loadgen.latency_ms, details.trace.samples, late_share))
    return Probe(rate.qps, max(tails_ms))
