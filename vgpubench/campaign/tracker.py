"""Tells `vgpubench status` what a run is doing, and when it should finish."""

import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from vgpubench.store.activity import Activity, write_activity
from vgpubench.store.campaign import Campaign

_FASTEST_PACE = 0.5
_SLOWEST_PACE = 2


class Tracker:
    """Keeps the campaign's activity file current, and corrects the estimate by how the finished turns went."""

    def __init__(self, campaign: Campaign, estimates_s: Sequence[float]) -> None:
        """`estimates_s` has one figure for each turn, in their order."""
        self._campaign = campaign
        self._estimates_s = list(estimates_s)
        self._turns_begun = 0
        self._run_began = time.monotonic()
        self._turn_began = self._run_began

    def add_turns(self, estimates_s: Sequence[float]) -> None:
        """Expect these turns next, before any that are left."""
        self._estimates_s[self._turns_begun : self._turns_begun] = estimates_s

    def begin_turn(self, scenario: str) -> None:
        self._turns_begun += 1
        self._turn_began = time.monotonic()
        self.announce(f"{scenario}, provisioning")

    def announce(self, doing: str) -> None:
        self._write(doing, self._left_s(), ended=False)

    def finish(self, problems: int) -> None:
        doing = f"finished with {problems} problems" if problems else "finished"
        self._write(doing, left_s=0, ended=True)

    def _left_s(self) -> float:
        current = self._turns_begun - 1
        pace = self._pace(self._estimates_s[:current])
        spent_s = time.monotonic() - self._turn_began
        current_left_s = max(pace * self._estimates_s[current] - spent_s, 0)
        return current_left_s + pace * sum(self._estimates_s[current + 1 :])

    def _pace(self, finished_estimates_s: Sequence[float]) -> float:
        """The time that the finished turns took, over the time that they were expected to take."""
        expected_s = sum(finished_estimates_s)
        if not expected_s:
            return 1
        pace = (self._turn_began - self._run_began) / expected_s
        return min(max(pace, _FASTEST_PACE), _SLOWEST_PACE)

    def _write(self, doing: str, left_s: float, ended: bool) -> None:
        activity = Activity(
            pid=os.getpid(),
            doing=doing,
            turn=self._turns_begun,
            turns=len(self._estimates_s),
            finish=datetime.now(UTC) + timedelta(seconds=left_s),
            ended=ended,
        )
        write_activity(self._campaign, activity)
