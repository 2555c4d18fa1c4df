"""Filler is untimed traffic. It keeps a tenant loaded before and after LoadGen's queries, for its neighbours' sake."""

import math

import numpy as np

from vgpubench.schema.loadgen import LoadGenSettings

_OFFLINE_BATCHES_AT_ONCE = 16
"""Enough for sequences to be grouped by length, as they are in the timed run."""


class Filler:
    """Decides which samples are due, in the traffic pattern of the job's mode. Times are on the monotonic clock."""

    def __init__(self, settings: LoadGenSettings, library_size: int, batch_size: int, in_passes: bool = False) -> None:
        """With `in_passes`, Offline filler goes through the whole library each time, as LoadGen's query does."""
        self._in_passes = in_passes
        self._mode = settings.mode
        self._qps = settings.qps or 1.0
        self._library_size = library_size
        self._batch_size = batch_size
        self._random = np.random.default_rng([settings.seeds.schedule, settings.seeds.samples])
        self.next_arrival: float | None = None
        """In Server mode, when the next sample is due. In the other modes, only a reply makes one due."""

    def resume(self, now: float) -> None:
        """Begin, or go on after a pause. Nothing is due for the time of the pause."""
        if self._mode == "server":
            self.next_arrival = now

    def due_samples(self, now: float, waiting_samples: int, requests_in_flight: int) -> list[int]:
        """The library indices of the samples to add to the backlog now."""
        count = 0
        if self._mode == "server":
            count = self._poisson_arrivals(now)
        elif self._mode == "offline" and waiting_samples < self._batch_size:
            count = _OFFLINE_BATCHES_AT_ONCE * self._batch_size
            if self._in_passes:
                return list(range(self._library_size)) * math.ceil(count / self._library_size)
        elif self._mode == "single-stream" and waiting_samples == 0 and requests_in_flight == 0:
            count = 1
        if count == 0:
            return []
        indices: list[int] = self._random.integers(self._library_size, size=count).tolist()
        return indices

    def _poisson_arrivals(self, now: float) -> int:
        """How many queries have arrived since the last call, at random times as LoadGen's do."""
        if self.next_arrival is None or now < self.next_arrival:
            return 0
        late_s = now - self.next_arrival
        arrived_meanwhile = int(self._random.poisson(late_s * self._qps))
        self.next_arrival = now + float(self._random.exponential(1 / self._qps))
        return 1 + arrived_meanwhile
