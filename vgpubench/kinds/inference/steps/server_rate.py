"""Decides each tenant's next Server run from the records so far. Pure, so a resumed run decides alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.kinds.common.rate_search import Probe, RateSearch, tail_ms, tolerated_late
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.schema.counting import is_sound
from vgpubench.schema.records import Measurement
from vgpubench.spec.rulesets import Ruleset


@dataclass(frozen=True)
class Rate:
    qps: float | None
    """None: one query at a time, the lightest load there is."""
    limit_qps: float | None = None
    settled: bool = True


def plan_rate(
    history: Sequence[Measurement], peers: Sequence[int], offline_qps: float, bound_ms: float, rules: Ruleset
) -> Rate:
    """The rate for the tenants at the positions `peers`, which have one profile and one model."""
    sound = [m for m in history if m.mode == "server" and is_sound(m)]
    search = RateSearch(offline_qps, bound_ms, rules.resolution, rules.probes, rules.aim)
    unloaded_ms = None
    for measurement in sound:
        runs = _runs(measurement, peers)
        if (probe := _as_probe(runs, rules)) is None:
            # Disturbances only add latency, so one run within the bound reopens the search.
            unloaded_ms = min([unloaded_ms or math.inf, *(unloaded_latency_ms(run, rules) for run in runs)])
        elif measurement.purpose == "probe" and search.next_qps() is not None:  # later ones only kept others company
            search = replace(search, probes=(*search.probes, probe))
    if unloaded_ms is not None and unloaded_ms > bound_ms:
        return Rate(None)
    if unloaded_ms is None and _looks_hopeless(search):
        return Rate(None, settled=False)
    if (qps := search.next_qps()) is not None:
        return Rate(qps, settled=False)

    qps, limit, failures = search.best_qps, search.limit_qps, 0
    for measurement in (m for m in sound if m.purpose == "result"):
        runs = _runs(measurement, peers)
        if any(run.loadgen and not run.loadgen.valid for run in runs) and (failed := _as_probe(runs, rules)):
            failures += 1
            qps, limit = search.lowered(failed, failures), failed.qps
    return Rate(qps, max(limit, qps)) if qps >= search.lowest_qps else Rate(None)


def full_queries(qps: float, rules: Ruleset) -> int:
    return max(rules.server_queries, round(qps * rules.min_duration_s))


def unloaded_latency_ms(run: InferenceDetails, rules: Ruleset) -> float:
    assert run.loadgen is not None
    return run.loadgen.latency_ms[f"p{rules.percentile:g}"]


def _looks_hopeless(search: RateSearch) -> bool:
    """Probes at ever lower rates take ever longer, so first see whether any rate can pass."""
    if not search.probes or any(probe.tail_ms <= search.bound_ms for probe in search.probes):
        return False
    return len(search.probes) > 1 or search.probes[0].tail_ms > 5 * search.bound_ms


def _runs(measurement: Measurement, peers: Sequence[int]) -> list[InferenceDetails]:
    return [run for position in peers if (run := measurement.jobs[position].inference)]


def _as_probe(runs: Sequence[InferenceDetails], rules: Ruleset) -> Probe | None:
    """The worst tenant's latency, at the percentile to which early stopping holds a full-length run."""
    settings = runs[0].settings
    if settings is None or settings.mode != "server" or settings.qps is None:
        return None
    queries = full_queries(settings.qps, rules)
    late_share = tolerated_late(queries, rules.percentile) / queries
    tails = [
        tail_ms(run.loadgen.latency_ms, run.trace.samples, late_share) for run in runs if run.loadgen and run.trace
    ]
    return Probe(settings.qps, max(tails))
