"""Tells the live view and `vgpubench status` what a run is doing, and when it should finish."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from vgpubench.campaign import time_left
from vgpubench.progress.state import LaneState, RunState
from vgpubench.store.activity import Activity, LaneActivity, write_activity
from vgpubench.store.campaign import Campaign

_FASTEST_PACE = 0.5
_SLOWEST_PACE = 2


@dataclass
class _Lane:
    """A turn that is being taken."""

    name: str
    place: str | None
    step: str = "provisioning"
    step_began: float = field(default_factory=time.monotonic)
    fraction: float | None = None
    is_cut_short: bool = False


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
        self._lanes: dict[str, _Lane] = {}
        """By scenario, the turns that are being taken."""
        self._round = ""
        self._adds_rounds_until: float | None = None
        self._turns_ended = 0
        self._run_began = time.monotonic()
        self._last_turn_ended = self._run_began

    def add_turns(self, estimates_s: Sequence[float]) -> None:
        """Expect these turns next, before any that are left."""
        with self._lock:
            self._estimates_s[self._turns_ended : self._turns_ended] = estimates_s

    def allow_for_added_rounds(self, deadline: float | None) -> None:
        """Rounds may be added until this monotonic time, which may be infinite. None says that no more will be."""
        self._adds_rounds_until = deadline

    def begin_round(self, title: str) -> None:
        """`title` is for the live view's column, such as `2 of 3`."""
        self._round = title

    def begin_turn(self, scenario: str, place: str | None = None, platform: str = "") -> None:
        """A turn that goes on at another place is begun again, and is still one turn.

        A lane is named after its place, or without one, after its platform.
        """
        with self._lock:
            self._lanes[scenario] = _Lane(place or platform, place)
            self._write_lanes()

    def begin_step(self, scenario: str, step: str) -> None:
        with self._lock:
            lane = self._lanes[scenario]
            self._lanes[scenario] = _Lane(lane.name, lane.place, step)
            self._write_lanes()

    def update_step(self, scenario: str, done: float, total: float | None) -> None:
        """Note how much of the step's timed part is done. It is called often, so it writes nothing."""
        self._lanes[scenario].fraction = min(done / total, 1) if total else None

    def cut_short(self, scenario: str) -> None:
        """The step has ended without a record. `status` goes on naming it, as that is where the run stopped."""
        with self._lock:
            lane = self._lanes[scenario]
            self._lanes[scenario] = _Lane(lane.name, lane.place, lane.step, is_cut_short=True)

    def end_turn(self, scenario: str) -> None:
        with self._lock:
            self._lanes.pop(scenario, None)
            self._turns_ended += 1
            self._last_turn_ended = time.monotonic()
            if self._lanes:
                self._write_lanes()

    def finish(self, problems: int) -> None:
        doing = "finished"
        if problems:
            doing += " with 1 problem" if problems == 1 else f" with {problems} problems"
        self._write(doing, left_s=0, ended=True)

    def state(self) -> RunState:
        """The run as it is now."""
        now = time.monotonic()
        with self._lock:
            lanes = []
            for scenario, lane in self._lanes.items():
                step = "stopping" if lane.is_cut_short else lane.step
                step_s = now - lane.step_began
                lanes.append(LaneState(lane.name, scenario, self._round, step, step_s, lane.fraction))
            return RunState(tuple(lanes), now - self._run_began, self._time_left())

    def _time_left(self) -> str:
        deadline = self._adds_rounds_until
        if self._ends_by:
            return time_left.by_budget(self._left_s())
        if not self._estimates_s:
            return "Planning the rounds."
        if self._turns_ended >= len(self._estimates_s):
            return "Comparing the results."
        if self._until_next_end_s() < 0:
            return time_left.when_late(self._left_s())
        if deadline is not None:
            return time_left.with_added_rounds(self._left_s(), deadline - time.monotonic())
        return time_left.by_estimate(self._left_s())

    def _lane_activities(self) -> tuple[LaneActivity, ...]:
        return tuple(LaneActivity(place=lane.place, doing=f"{name}, {lane.step}") for name, lane in self._lanes.items())

    def _write_lanes(self) -> None:
        self._write("; ".join(lane.doing for lane in self._lane_activities()), self._left_s(), ended=False)

    def _left_s(self) -> float:
        if self._ends_by:
            return max(self._ends_by - time.monotonic(), 0)
        later_s = sum(self._estimates_s[self._turns_ended + 1 :])
        return max(self._until_next_end_s(), 0) + self._pace() * later_s

    def _until_next_end_s(self) -> float:
        """The time until the next turn should end. It is negative if that turn is late."""
        next_s, *_ = self._estimates_s[self._turns_ended :] or [0]
        return self._pace() * next_s - (time.monotonic() - self._last_turn_ended)

    def _pace(self) -> float:
        """The time that the finished turns took, over the time that they were expected to take."""
        expected_s = sum(self._estimates_s[: self._turns_ended])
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
            lanes=self._lane_activities(),
            is_exploration=bool(self._ends_by),
        )
        write_activity(self._campaign, activity)
