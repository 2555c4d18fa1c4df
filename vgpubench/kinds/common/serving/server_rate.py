"""Decides each tenant's next Server rate from the records so far. Pure, so a resumed run decides alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.kinds.common.rate_bracket import RateBracket, RunAtRate
from vgpubench.kinds.common.rate_search import Probe, RateSearch, tail_ms, tolerated_late
from vgpubench.kinds.common.serving.details import details_of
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
    is_given_up: bool = False
    """Whether the lowest rate worth trying has failed, though one query at a time meets the bound."""
    check_qps: float | None = None
    """The rate of the next limit check, if one is still needed."""


def next_server_rate(
    measurements: Sequence[Measurement],
    peers: Sequence[int],
    offline_qps: float,
    bound_ms: float,
    rules: Ruleset,
    highest_offline_qps: float = 0,
) -> ServerRate:
    """The rate for the tenants at the positions `peers`, which have one profile and one model.

    `measurements` are the series' Server probes and results, oldest first, without those that went wrong.
    `offline_qps` steers the search and must not change. `highest_offline_qps` only widens the bracket.
    """
    search = RateSearch(offline_qps, bound_ms, rules.resolution, rules.probes, rules.aim)
    unloaded_latencies_ms = []
    runs = []
    for measurement in measurements:
        jobs = [measurement.jobs[position] for position in peers]
        if jobs[0].rate is None:
            unloaded_latencies_ms += [details_of(job).latency_ms(rules.percentile) for job in jobs]
            continue
        run = _run_at_rate(measurement, jobs, bound_ms, rules)
        runs.append(run)
        # Once this search is over, further probes only draw the load curve, or keep the neighbours company.
        if not run.is_confirmation and search.next_qps() is not None:
            search = search.with_probe(run.probe)

    # Disturbances only add latency, so one unloaded run within the bound reopens the search.
    if unloaded_latencies_ms and min(unloaded_latencies_ms) > bound_ms:
        return ServerRate(None)

    if not any(run.is_confirmation for run in runs):
        # Probes at ever lower rates take ever longer, so first see whether any rate can pass.
        if not unloaded_latencies_ms and _looks_hopeless(search):
            return ServerRate(None, is_settled=False)
        next_qps = search.next_qps()
        if next_qps is not None:
            return ServerRate(next_qps, is_settled=False)

    bracket = RateBracket(search, runs, max(offline_qps, highest_offline_qps), rules.typical_arrivals)
    if bracket.qps is None:
        return ServerRate(None, is_settled=False, is_given_up=bool(unloaded_latencies_ms))
    return ServerRate(bracket.qps, bracket.limit_qps, check_qps=bracket.check_qps)


def _run_at_rate(measurement: Measurement, jobs: Sequence[JobRecord], bound_ms: float, rules: Ruleset) -> RunAtRate:
    probe = _as_probe(jobs, rules)
    if measurement.purpose == "result":
        is_valid = not any(_is_invalid(job) for job in jobs)
        return RunAtRate(probe, is_confirmation=True, kept_the_bound=is_valid)
    return RunAtRate(probe, is_confirmation=False, kept_the_bound=probe.tail_ms <= bound_ms)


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
    full_length_queries = rules.full_server_queries(rate.qps)
    late_share = tolerated_late(full_length_queries, rules.percentile) / full_length_queries
    tails_ms = []
    for job in jobs:
        details = details_of(job)
        tails_ms.append(tail_ms(details.latencies_ms, details.queries, late_share))
    return Probe(rate.qps, max(tails_ms))
