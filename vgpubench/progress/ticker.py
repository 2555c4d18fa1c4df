"""Calls a function at intervals, beside the work."""

import threading
from collections.abc import Callable
from contextlib import suppress


class Ticker:
    """A thread that calls `tick` after each interval, until it is stopped."""

    def __init__(self, interval_s: float, tick: Callable[[], None]) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, args=(interval_s, tick), daemon=True).start()

    def stop(self) -> None:
        """A call that has begun may still end after this."""
        self._stopped.set()

    def _run(self, interval_s: float, tick: Callable[[], None]) -> None:
        while not self._stopped.wait(interval_s):
            with suppress(OSError):  # a closed terminal or a full disk is for the work itself to report
                tick()
