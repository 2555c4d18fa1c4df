"""Untimed traffic that keeps a tenant loaded before and after LoadGen's own."""

import numpy as np

from vgpubench.schema.loadgen import LoadGenSettings


class Filler:
    """Decides which samples are due, in the traffic pattern of the job's mode."""

    def __init__(self, settings: LoadGenSettings, library_size: int, batch_size: int) -> None:
        self._mode = settings.mode
        self._qps = settings.qps or 1.0
        self._library_size = library_size
        self._batch_size = batch_size
        self._random = np.random.default_rng([settings.seeds.schedule, settings.seeds.samples])
        self.next_arrival: float | None = None

    def resume(self, now: float) -> None:
        if self._mode == "server":
            self.next_arrival = now

    def due(self, now: float, waiting: int, in_flight: int) -> list[int]:
        if self._mode == "offline":
            # Several batches at once, so that sequences can be grouped as they are in the timed run.
            count = 16 * self._batch_size if waiting < self._batch_size else 0
        elif self._mode == "single-stream":
            count = int(waiting + in_flight == 0)
        else:
            count = self._poisson_arrivals(now)
        indices: list[int] = self._random.integers(self._library_size, size=count).tolist() if count else []
        return indices

    def _poisson_arrivals(self, now: float) -> int:
        if self.next_arrival is None or now < self.next_arrival:
            return 0
        count = 1 + int(self._random.poisson((now - self.next_arrival) * self._qps))
        self.next_arrival = now + float(self._random.exponential(1 / self._qps))
        return count
