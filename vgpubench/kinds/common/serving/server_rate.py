"""Decides each tenant's next Server rate from the records so far. Pure, so a resumed run decides alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from vgpubench.kinds.common.rate_search import Probe, RateSearch, tail_ms, tolerated_late
from vgpubench.kinds.common.serving.details import details_of
from vgpubench.schema.records import JobRecord, Measurement
from vgpubench.spec.rulesets import Ruleset

_HOPELESS_FACTOR = 5
"""A first probe this many times over the bound suggests that no rate will meet it."""
_MAX_LIMIT_CHECKS = 4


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
        run = _outcome_at_rate(measurement, jobs, bound_ms, rules)
        runs.append(run)
        # Once this search is over, further probes only draw the load curve, or keep the neighbours company.
        if not run.is_confirmation and search.next_qps() is not None:
            search = search.with_probe(run.probe)

    # Disturbances only add latency, so one unloaded run within the bound reopens the search.
    if unloaded_latencies_ms and min(unloaded_latencies_ms) > bound_ms:
        return ServerRate(None)

    confirmations = [run for run in runs if run.is_confirmation]
    if not confirmations:
        # Probes at ever lower rates take ever longer, so first see whether any rate can pass.
        if not unloaded_latencies_ms and _looks_hopeless(search):
            return ServerRate(None, is_settled=False)
        next_qps = search.next_qps()
        if next_qps is not None:
            return ServerRate(next_qps, is_settled=False)

    qps = _rate_to_confirm(search, confirmations)
    if qps is None:
        return ServerRate(None, is_settled=False, is_given_up=bool(unloaded_latencies_ms))
    return ServerRate(qps, _limit_qps(runs, qps, max(offline_qps, highest_offline_qps), rules))


def is_limit_to_be_checked(
    measurements: Sequence[Measurement], peers: Sequence[int], rate: ServerRate, bound_ms: float, rules: Ruleset
) -> bool:
    """Whether the upper end of the bracket has yet to fail at another time than the search's.

    Repeats only confirm the chosen rate. If something slowed the search, only a later probe above that rate can tell.
    """
    if rate.qps is None or rate.limit_qps is None:
        return False
    runs = []
    for measurement in measurements:
        jobs = [measurement.jobs[position] for position in peers]
        if jobs[0].rate is not None:
            runs.append(_outcome_at_rate(measurement, jobs, bound_ms, rules))
    checks = _limit_checks(runs, rate.qps)
    return len(checks) < _MAX_LIMIT_CHECKS and all(check.kept_the_bound for check in checks)


@dataclass(frozen=True)
class _RateOutcome:
    """What one probe or result at a rate showed of a profile."""

    probe: Probe
    is_confirmation: bool
    kept_the_bound: bool


def _outcome_at_rate(
    measurement: Measurement, jobs: Sequence[JobRecord], bound_ms: float, rules: Ruleset
) -> _RateOutcome:
    probe = _as_probe(jobs, rules)
    if measurement.purpose == "result":
        return _RateOutcome(probe, is_confirmation=True, kept_the_bound=not any(_is_invalid(job) for job in jobs))
    return _RateOutcome(probe, is_confirmation=False, kept_the_bound=probe.tail_ms <= bound_ms)


def _rate_to_confirm(search: RateSearch, confirmations: Sequence[_RateOutcome]) -> float | None:
    """The search's rate at first, and then the last confirmation's, lowered if that failed. None if it cannot be."""
    if not confirmations:
        return search.best_qps
    last = confirmations[-1]
    if last.kept_the_bound:
        return last.probe.qps
    if last.probe.qps <= search.lowest_qps:
        return None
    failures = len([run for run in confirmations if not run.kept_the_bound])
    return max(search.lowered(last.probe, failures), search.lowest_qps)


def _limit_checks(runs: Sequence[_RateOutcome], qps: float) -> list[_RateOutcome]:
    """The probes above the chosen rate that were made after the first confirmation."""
    since_confirming = dropwhile(lambda run: not run.is_confirmation, runs)
    return [run for run in since_confirming if not run.is_confirmation and run.probe.qps > qps]


def _limit_qps(runs: Sequence[_RateOutcome], qps: float, offline_qps: float, rules: Ruleset) -> float:
    """The upper end of the bracket: the lowest rate that broke the bound, or a step above the Offline rate.

    One stall can fail a run. So a failure sets no limit if a run that was as hard kept the bound at that rate or above.
    A probe is as hard as a confirmation only if its arrivals were chosen so.

    If a later check kept the bound at the limit, the search ran at a bad time, and none of its failures sets one.
    """
    checks = _limit_checks(runs, qps)
    kept_qps = max([qps, *(check.probe.qps for check in checks if check.kept_the_bound)])
    if kept_qps > qps:
        runs = checks
    too_high = [offline_qps * (1 + rules.resolution)]
    for run in runs:
        if not run.kept_the_bound:
            too_high.append(run.probe.qps)
        elif run.is_confirmation or rules.typical_arrivals:
            kept_qps = max(kept_qps, run.probe.qps)
    step = (1 + rules.resolution) ** (2 ** len(checks))  # beyond all that is known, each check takes a larger step
    return min((limit for limit in too_high if limit > kept_qps), default=kept_qps * step)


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
