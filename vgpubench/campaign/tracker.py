"""Tells `vgpubench status` what a run is doing, and when it should finish."""

import os
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from vgpubench.store.activity import Activity, LaneActivity, write_activity
from vgpubench.store.campaign import Campaign

_FASTEST_PACE = 0.5
_SLOWEST_PACE = 2


class Tracker:
    """Keeps the campaign's activity file current, and corrects the estimate by how the finished turns went.

    Safe to use from several threads.
    """

    def __init__(self, campaign: Campaign, estimates_s: Sequence[float], ends_by: float = 0) -> None:
        """`estimates_s` has one figure for each turn: the time from the end of the one before it to its own end.

        A run that chooses its turns as it goes gives the monotonic time that it `ends_by`.
        """
        self._ends_by = ends_by
        self._campaign = campaign
        self._estimates_s = list(estimates_s)
        self._lock = threading.Lock()
        self._lanes: dict[str, LaneActivity] = {}
        """By scenario, the turns that are being taken."""
        self._turns_ended = 0
        self._run_began = time.monotonic()
        self._last_turn_ended = self._run_began

    def add_turns(self, estimates_s: Sequence[float]) -> None:
        """Expect these turns next, before any that are left."""
        with self._lock:
            self._estimates_s[self._turns_ended : self._turns_ended] = estimates_s

    def begin_turn(self, scenario: str, place: str | None = None) -> None:
        """A turn that goes on at another place is begun again, and is still one turn."""
        self._update(scenario, LaneActivity(place=place, doing=f"{scenario}, provisioning"))

    def announce(self, scenario: str, doing: str) -> None:
        self._update(scenario, self._lanes[scenario].model_copy(update={"doing": doing}))

    def end_turn(self, scenario: str) -> None:
        with self._lock:
            self._lanes.pop(scenario, None)
            self._turns_ended += 1
            self._last_turn_ended = time.monotonic()
            if self._lanes:
                self._write_lanes()

    def finish(self, problems: int) -> None:
        doing = f"finished with {problems} problems" if problems else "finished"
        self._write(doing, left_s=0, ended=True)

    def _update(self, scenario: str, lane: LaneActivity) -> None:
        with self._lock:
            self._lanes[scenario] = lane
            self._write_lanes()

    def _write_lanes(self) -> None:
        self._write("; ".join(lane.doing for lane in self._lanes.values()), self._left_s(), ended=False)

    def _left_s(self) -> float:
        if self._ends_by:
            return max(self._ends_by - time.monotonic(), 0)
        pace = self._pace(self._estimates_s[: self._turns_ended])
        next_s, *later_s = self._estimates_s[self._turns_ended :] or [0]
        spent_s = time.monotonic() - self._last_turn_ended
        return max(pace * next_s - spent_s, 0) + pace * sum(later_s)

    def _pace(self, finished_estimates_s: Sequence[float]) -> float:
        """The time that the finished turns took, over the time that they were expected to take."""
        expected_s = sum(finished_estimates_s)
        if not expected_s:
            return 1
        pace = (self._last_turn_ended - self._run_began) / expected_s
        return min(max(pace, _FASTEST_PACE), _SLOWEST_PACE)

    def _write(self, doing: str, left_s: float, ended: bool) -> None:
        activity = Activity(
            pid=os.getpid(),
            doing=doing,
            turn=self._turns_ended + len(self._lanes),
            turns=len(self._estimates_s),
            finish=datetime.now(UTC) + timedelta(seconds=left_s),
            ended=ended,
            lanes=tuple(self._lanes.values()),
            is_exploration=bool(self._ends_by),
        )
        write_activity(self._campaign, activity)
