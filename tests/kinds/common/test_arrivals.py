from pathlib import Path

import numpy as np
import pytest

from vgpubench.kinds.common.arrivals import gaps_of, typical_seed
from vgpubench.kinds.inference.details import details_of
from vgpubench.store.campaign import Campaign


def longest_latencies(seeds, queries):
    """In service times, at 70% of an ideal server's capacity."""
    longest = []
    for gaps in gaps_of(seeds, queries):
        waits = [0]
        for gap in gaps:
            waits.append(max(waits[-1] + 1 - gap / 0.7, 0))
        longest.append(1 + max(waits))
    return np.array(longest)


def test_the_schedule_is_the_one_that_loadgen_logged():
    records = Campaign(Path(__file__).parents[2] / "release/campaign-v3").read().measurements
    runs = [details_of(record.jobs[0]) for record in records if record.jobs[0].rate]

    rates = [run.settings.qps / gaps_of([run.settings.seeds.schedule], run.trace.samples).mean() for run in runs]

    assert len(runs) == 5
    assert rates == pytest.approx([run.loadgen.scheduled_per_s for run in runs], abs=0.01)


@pytest.mark.parametrize("queries", [20, 44])
def test_chosen_schedules_keep_the_rate_and_are_as_hard_as_a_median_full_run(queries):
    seeds = [typical_seed(entropy, queries, full_queries=44) for entropy in range(10)]

    median_of_any_seeds = np.median(longest_latencies(list(range(500)), 44))
    assert len(set(seeds)) == 10
    assert 1 / gaps_of(seeds, queries).mean(axis=1) == pytest.approx(1, abs=0.02)
    assert longest_latencies(seeds, queries) == pytest.approx(median_of_any_seeds, rel=0.2)
