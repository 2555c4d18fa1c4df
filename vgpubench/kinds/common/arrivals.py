"""Chooses the seed of a short Server run, so that its queries arrive in a typical way. Pure.

LoadGen draws the gaps between queries at random. The mean rate of 44 arrivals is often 15% off the rate that was asked
for, and one burst can double their tail latency. So several seeds are drawn, and the schedule that LoadGen would make
of each is worked out. The choice looks at nothing but those schedules.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_MOST_QUERIES = 2500
"""The mean rate of a longer run is within about 2% of its target anyway."""
_CANDIDATES = 1000
_RATE_TOLERANCE = 0.02
_LOADS = (0.3, 0.5, 0.7, 0.85)
"""Bursts are judged by what they do to an ideal server at these parts of its capacity."""

_Floats = NDArray[np.float64]


def typical_seed(entropy: int, queries: int, full_queries: int) -> int:
    """A seed whose first `queries` arrivals keep the target rate, with the bursts of a median run of `full_queries`.

    So a probe that is shorter than the full run is not easier than it. Each `entropy` gives another seed.
    """
    if queries > _MOST_QUERIES:
        return entropy
    seeds, gaps = _schedules_at_target_rate(entropy, queries)
    usual_peaks = _median_peaks(min(max(full_queries, queries), _MOST_QUERIES))
    distances = np.abs(np.log(_peak_latencies(gaps) / usual_peaks)).max(axis=1)
    return seeds[int(distances.argmin())]


def gaps_of(seeds: list[int], queries: int) -> _Floats:
    """For each seed, the gaps between LoadGen's queries at one query a second. Other rates only scale them.

    LoadGen uses `std::exponential_distribution` on `std::mt19937`, which takes two words for each gap.
    """
    twister = np.random.MT19937()
    seeder = np.random.RandomState(twister)  # only this seeds it as C++ does
    words = np.empty((len(seeds), queries - 1, 2))
    for row, seed in enumerate(seeds):
        seeder.seed(seed)
        words[row] = twister.random_raw((queries - 1, 2))
    uniform = (words[..., 0] + words[..., 1] * 2.0**32) / 2.0**64
    return -np.log1p(-uniform)


def _schedules_at_target_rate(entropy: int, queries: int) -> tuple[list[int], _Floats]:
    """The candidates whose mean rate is within the tolerance, or else the nearest one. Each has a row of gaps."""
    seeds = np.random.default_rng(entropy).integers(2**32, size=_CANDIDATES)
    gaps = gaps_of(seeds.tolist(), queries)
    errors = np.abs(1 / gaps.mean(axis=1) - 1)
    is_near = errors <= max(_RATE_TOLERANCE, errors.min())
    return seeds[is_near].tolist(), gaps[is_near]


@cache
def _median_peaks(queries: int) -> _Floats:
    _, gaps = _schedules_at_target_rate(entropy=0, queries=queries)
    medians: _Floats = np.median(_peak_latencies(gaps), axis=0)
    return medians


def _peak_latencies(gaps: _Floats) -> _Floats:
    """For each schedule and load, the longest latency in service times, by Lindley's recursion."""
    peaks = []
    for load in _LOADS:
        surplus = np.cumsum(1 - gaps / load, axis=1)
        waits = surplus - np.minimum(np.minimum.accumulate(surplus, axis=1), 0)
        peaks.append(1 + waits.max(axis=1))
    return np.stack(peaks, axis=1)
