"""Takes the turns of one round, side by side where their places have room."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from vgpubench.api.turns import PlaceFailed, PlannedScenario, Turns
from vgpubench.campaign.lanes import Lanes
from vgpubench.campaign.measuring import Recorder
from vgpubench.hosts.places import THE_LAB, Place
from vgpubench.interrupts import interrupted_by, uninterrupted
from vgpubench.kinds.turn import Turn

_WAKE_S = 0.5
"""Windows delivers Ctrl-C only between waits."""
_QUICK_STOP_S = 2
_REPORT_DELAY_S = 60
"""Lanes often end together. One report then serves them all, and none waits for it to be given its next turn."""


@dataclass(frozen=True, eq=False)
class Due:
    """A turn that a scenario is to take."""

    planned: PlannedScenario
    turn: Turn

    @property
    def name(self) -> str:
        return self.planned.scenario.name


class SideBySide:
    """Gives each lane a thread. Only the thread that calls it decides what starts where."""

    def __init__(self, lanes: Lanes, turns: Turns, recorder: Recorder, write_report: Callable[[], None]) -> None:
        """`write_report` is called after turns have ended, unless it would take cores from those that still run."""
        self._write_report = write_report
        self._report_due_at = math.inf
        """Monotonic. Infinite while no turn has ended since the last report."""
        self._lanes = lanes
        self._turns = turns
        self._tracker = recorder.tracker
        self._progress = recorder.progress
        self._stop = threading.Event()
        self._running: dict[Future[None], tuple[Due, Place]] = {}
        self._unfinished: set[Future[None]] = set()

    def take_round(self, round_of_turns: Sequence[Due], rotation: int) -> None:
        """Start the turns in their order, as their places have room, and return when all have ended.

        `rotation` is the number of earlier rounds. The report may be left to the next round, or to the caller.
        """
        waiting = []
        for due in round_of_turns:
            if self._turns.has_given_up(due.planned):
                self._tracker.end_turn(due.name)
            else:
                waiting.append(due)
        with self._ending_lanes_on_error():
            while waiting or self._running:
                starting = self._choose(waiting, rotation)
                is_alone = len(starting) == 1 and not self._running
                if is_alone and self._report_due_at < math.inf:
                    self._report()  # this thread is about to be busy for the whole turn
                if starting:
                    self._release_idle(but_for=starting)
                self._start(starting, is_alone, is_the_last_batch=not waiting)
                delay_s = _REPORT_DELAY_S if not is_alone and self._all_run_in_the_lab() else 0
                waiting[:0] = self._collect()
                self._report_due_at = min(self._report_due_at, time.monotonic() + delay_s)
            self._report_if_due()

    def _all_run_in_the_lab(self) -> bool:
        return all(place.scope == THE_LAB for _, place in self._running.values())

    def _report_if_due(self) -> None:
        if time.monotonic() >= self._report_due_at and self._all_run_in_the_lab():
            self._report()

    def _report(self) -> None:
        self._report_due_at = math.inf
        self._write_report()

    def _choose(self, waiting: list[Due], rotation: int) -> list[tuple[Due, Place]]:
        """Take the turns that can start now out of those that are waiting."""
        in_use = [place for _, place in self._running.values()]
        starting = []
        for due in list(waiting):
            place = self._lanes.place_of(due.name, rotation)
            if self._lanes.has_room(place, in_use):
                in_use.append(place)
                starting.append((due, place))
                waiting.remove(due)
        return starting

    def release_all(self) -> None:
        """Release the tenants that the last round has left, in all lanes at once."""
        with self._ending_lanes_on_error():
            self._release_idle(but_for=())

    def _release_idle(self, but_for: Sequence[tuple[Due, Place]]) -> None:
        """Release the tenants that are left from earlier turns, unless they are needed again where they are."""
        needed = [(due.planned, place) for due, place in [*but_for, *self._running.values()]]
        idle = [planned for planned, place in self._turns.deployed.items() if (planned, place) not in needed]
        is_alone = len(idle) == 1
        releases = [self._begin(partial(self._turns.release, planned), is_alone) for planned in idle]
        self._wait_for_all(releases)
        for release in releases:
            release.result()

    def _start(self, starting: Sequence[tuple[Due, Place]], is_alone: bool, is_the_last_batch: bool) -> None:
        for due, place in starting:
            peer_hosts = self._lanes.peer_hosts(due.name, place)
            take = partial(self._take, due, place, peer_hosts, stays_ready=is_the_last_batch)
            self._running[self._begin(take, is_alone)] = (due, place)

    def _take(self, due: Due, place: Place, peer_hosts: Sequence[str], stays_ready: bool) -> None:
        """Tenants stay ready at a round's end, as the next round may begin with them."""
        self._turns.take_at(due.planned, due.turn, place, peer_hosts)
        if not stays_ready:
            self._tracker.begin_step(due.name, "releasing its tenants")
            self._turns.release(due.planned)
        self._tracker.end_turn(due.name)

    def _collect(self) -> list[Due]:
        """Wait for a turn to end. Returns those that must go on at another place."""
        while not any(future.done() for future in self._running):
            self._report_if_due()
            wait(self._running, _WAKE_S, FIRST_COMPLETED)
        to_move = []
        for future in [future for future in self._running if future.done()]:
            due, place = self._running.pop(future)
            try:
                future.result()
            except PlaceFailed as failure:
                self._avoid(due.name, place, failure)
                to_move.append(due)
            else:
                self._lanes.confirm(due.name, place)
        return to_move

    def _avoid(self, scenario: str, place: Place, failure: PlaceFailed) -> None:
        cause = str(failure.__cause__).rstrip(".")
        if failure.is_unreachable and place.host is not None and self._lanes.blames_host(place):
            self._progress.warn(f"{place.host} is lost, and {scenario} goes on elsewhere if it can: {cause}.")
            self._lanes.lose_host(place.host)
        else:
            self._progress.warn(f"{scenario} cannot use {place.name}, and goes on elsewhere if it can: {cause}.")
            self._lanes.refuse(scenario, place)

    def _begin(self, work: Callable[[], None], is_alone: bool) -> Future[None]:
        """Work that has nothing beside it is done at once, on this thread, where Ctrl-C ends any wait."""
        future: Future[None] = Future()

        def run(caught: type[BaseException]) -> None:
            try:
                work()
            except caught as error:
                future.set_exception(error)
            else:
                future.set_result(None)

        def run_in_lane() -> None:
            with interrupted_by(self._stop):
                run(caught=BaseException)

        if is_alone:
            run(caught=PlaceFailed)
        else:
            with uninterrupted():  # or Ctrl-C could leave a lane that nobody waits for
                threading.Thread(target=run_in_lane, daemon=True).start()
                self._unfinished.add(future)
                future.add_done_callback(self._unfinished.discard)
        return future

    @contextmanager
    def _ending_lanes_on_error(self) -> Iterator[None]:
        """Have every lane end as Ctrl-C would end it, and wait for that. A further Ctrl-C does not wait."""
        try:
            yield
        except BaseException:
            self._stop.set()
            unfinished = self._unfinished.copy()
            if wait(unfinished, _QUICK_STOP_S).not_done:
                self._progress.note("Waiting for the lanes to stop. Press Ctrl-C to go on without them.")
            self._wait_for_all(unfinished)
            # An exploration goes on from here at the end of its budget, and releases the tenants in their lanes.
            self._running.clear()
            self._stop.clear()
            raise

    def _wait_for_all(self, futures: Iterable[Future[None]]) -> None:
        while wait(futures, _WAKE_S).not_done:
            pass
