"""Keeps in touch with one agent, on a thread of its own, so that one slow host delays no other."""

import threading
import time

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import AgentLink, Exchange, Unreachable
from vgpubench.schema.control import AgentStatus, Control

_MIN_ATTEMPTS = 3
"""Silence is judged by attempts as well as time, since the controller itself may have been suspended."""


class Courier:
    def __init__(self, link: AgentLink) -> None:
        self._link = link
        self._orders = Control(beat=0)
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._keep_in_touch, daemon=True)
        self.status = AgentStatus()
        self.clock: Exchange | None = None
        """The most exact clock reading since the job began."""
        self.lost: str | None = None
        self._thread.start()

    def order(self, **changes: object) -> None:
        if "number" in changes:
            self.clock = None
        self._orders = self._orders.model_copy(update=changes)
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(self._link.patience_s)

    def _keep_in_touch(self) -> None:
        beat, silent, heard = 0, 0, time.monotonic()
        while not self._stopping:
            self._wake.clear()
            beat, silent, trouble = beat + 1, silent + 1, "it gave no sign of life"
            try:
                news = self._link.exchange(self._orders.model_copy(update={"beat": beat}))
                if self.clock is None or news.clock_error_s < self.clock.clock_error_s:
                    self.clock = news
                if news.status is not None and news.status.beat != self.status.beat:
                    self.status, silent, heard = news.status, 0, time.monotonic()
            except Unreachable as error:
                trouble = str(error)
            except Exception as error:  # whatever it is, the crew must hear of it and not wait for ever
                self.lost = str(error) if isinstance(error, VgpubenchError | OSError) else repr(error)
                return
            if silent > _MIN_ATTEMPTS and time.monotonic() - heard > self._link.patience_s:
                self.lost = f"the tenant was lost for {self._link.patience_s:g} s: {trouble}"
                return
            self._wake.wait(self._link.poll_s)
