import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from vgpubench.kinds.common.rate_search import Probe, RateSearch, tail_ms, tolerated_late


def searched(tail_at, offline_qps=1000, bound_ms=15):
    search = RateSearch(offline_qps, bound_ms, resolution=0.02, budget=8)
    while (qps := search.next_qps()) is not None:
        search = replace(search, probes=(*search.probes, Probe(qps, tail_at(qps))))
    return search


def limit_qps(search):
    """The lowest rate above the best that broke the bound, or the Offline rate."""
    failed = [probe.qps for probe in search.probes if probe.tail_ms > search.bound_ms and probe.qps > search.best_qps]
    return min(failed, default=search.offline_qps)


@pytest.mark.parametrize("idle_ms", [0.5, 2, 5, 9, 12])
def test_the_bracket_holds_the_highest_rate_of_a_simple_queue(idle_ms):
    search = searched(lambda qps: idle_ms / (1 - qps / 1000))

    assert search.best_qps <= 1000 * (1 - idle_ms / 15) * (1 + 1e-9) <= limit_qps(search) * (1 + 2e-9)
    assert limit_qps(search) / search.best_qps <= 1.02


def test_a_bound_that_is_far_off_takes_two_probes():
    search = RateSearch(10, 1500, resolution=0.1, budget=4, probes=(Probe(7.5, 600),))

    assert search.next_qps() == pytest.approx(10 / 1.1)
    assert replace(search, probes=(*search.probes, Probe(search.next_qps(), 900))).next_qps() is None


def test_each_failed_confirmation_lowers_the_rate_further():
    search = RateSearch(1000, 15, resolution=0.02, budget=8)

    rates = [search.lowered(Probe(800, 15.1), failures) for failures in (1, 2, 3)]

    assert rates == pytest.approx([800 / 1.02, 800 / 1.02**2, 800 / 1.02**4])


@pytest.mark.parametrize(
    ("queries", "percentile", "late"),
    [
        (459, 99, 0),
        (661, 99, 0),
        (662, 99, 1),
        (838, 99, 2),
        (2009, 99, 9),
        (2010, 99, 10),
        (63, 90, 0),
        (64, 90, 1),
    ],
)
def test_late_queries_are_tolerated_as_by_loadgens_early_stopping(queries, percentile, late):
    assert tolerated_late(queries, percentile) == late


def test_the_tail_is_read_between_the_logged_percentiles():
    logged = {"min": 1, "mean": 2, "p50": 2, "p90": 5, "p99": 10, "p99.9": 20, "max": 50}

    assert tail_ms(logged, 100_000, 0.01) == pytest.approx(10)
    assert tail_ms(logged, 100_000, 0.01 / 10**0.5) == pytest.approx(15)
    assert tail_ms(logged, 44, 0) == 50


def queue_tail_ms(qps, service_ms, queries, random):
    """p99 of a single server with Poisson arrivals and a fixed service time, by Lindley's recursion."""
    walk = np.cumsum(service_ms - random.exponential(1000 / qps, queries))
    return float(np.percentile(walk - np.minimum(np.minimum.accumulate(walk), 0), 99)) + service_ms


@pytest.mark.parametrize("service_ms", [0.25, 1, 3])
@pytest.mark.parametrize("stall", [False, True])
def test_noisy_probes_of_a_simulated_queue_still_bracket_its_highest_rate(service_ms, stall):
    offline_qps = 1000 / service_ms
    true_qps = brentq(
        lambda qps: queue_tail_ms(qps, service_ms, 2_000_000, np.random.default_rng(0)) - 15,
        offline_qps / 10,
        offline_qps,
        rtol=1e-3,
    )
    errors, widths = [], []
    for seed in range(30):
        random, probes = np.random.default_rng(seed), itertools.count()

        def probe(qps, random=random, probes=probes, seed=seed):
            return queue_tail_ms(qps, service_ms, 30_000, random) * (5 if stall and next(probes) == seed % 3 else 1)

        search = searched(probe, offline_qps)
        assert len(search.probes) <= 8
        errors.append(abs(search.best_qps / true_qps - 1))
        widths.append(limit_qps(search) / search.best_qps - 1)

    assert np.median(errors) < (0.03 if stall else 0.02)
    assert np.median(widths) <= (0.03 if stall else 0.02)  # a stall costs one or two of the eight probes
    assert np.percentile(errors, 90) < 0.06
