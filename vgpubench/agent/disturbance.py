"""Measures what other work takes of a tenant's cores while a run is timed.

Linux says how long a core was idle, and how much CPU time a process has used. What is left of the cores' time is that
of other processes, so those need not be visible to us: in a container with its own process ids they are not.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from vgpubench.agent.cpu_times import (
    TICK_S,
    CoreTimes,
    ProcessTimes,
    Unreadable,
    cpu_quota,
    has_emulated_core_times,
    read_core_times,
    read_process_times,
    time_used_s,
)
from vgpubench.agent.own_processes import OwnProcesses
from vgpubench.schema.jobs import Disturbance

_RESOLUTION_S = 2 * TICK_S
"""How far a core's time may be off: its counters are rounded down to a tick, at both ends of the run."""


@dataclass(frozen=True)
class Reading:
    """The counters at one moment."""

    clock_s: float
    cores: CoreTimes
    ours: ProcessTimes


class DisturbanceMeter:
    """Measures from the moment when it is made. `controller_pid` is None if the controller is on another machine."""

    def __init__(self, agent_folder: Path, controller_pid: int | None) -> None:
        self._ours = OwnProcesses(agent_folder, controller_pid)
        self._before: Reading | Unreadable
        try:
            self._before = self._read()
        except Unreadable as error:
            self._before = error

    def stop(self) -> Disturbance:
        """What was taken since the meter was made."""
        before = self._before
        if isinstance(before, Unreadable):
            return Disturbance(missing=str(before))
        try:
            after = self._read()
        except Unreadable as error:
            return Disturbance(missing=str(error))
        return disturbance_between(before, after, len(self._ours.cores), cpu_quota())

    def _read(self) -> Reading:
        if has_emulated_core_times():
            raise Unreadable("this container's /proc/stat hides the rest of the machine")
        processes = self._ours.find()  # the search is slow, so it comes before all the counters
        return Reading(time.monotonic(), read_core_times(self._ours.cores), read_process_times(processes))


def disturbance_between(before: Reading, after: Reading, core_count: int, quota: float | None) -> Disturbance:
    """What others took of the cores. `quota` is the number of cores' worth of time that the tenant may use."""
    elapsed_s = after.clock_s - before.clock_s
    if after.cores.total_s <= before.cores.total_s:
        return Disturbance(missing="the counters in /proc/stat stood still")

    # Most kernels time idleness exactly, but only sample who is running. So the busy time is taken as the rest.
    # Interrupts are left out because they are mostly our own traffic, and no process can be named for them.
    cores_s = core_count * elapsed_s
    idle_s = after.cores.idle_s - before.cores.idle_s
    interrupts_s = after.cores.interrupts_s - before.cores.interrupts_s
    stolen_s = after.cores.stolen_s - before.cores.stolen_s
    others_s = cores_s - idle_s - interrupts_s - stolen_s - time_used_s(before.ours, after.ours)

    # Under a quota, others may have the time that the tenant could not use anyway.
    usable_s = min(core_count, quota or core_count) * elapsed_s
    others_s -= cores_s - usable_s
    return Disturbance(
        others_share=_share(others_s, usable_s),
        steal_share=_share(stolen_s, cores_s),
        resolution_share=_share(_RESOLUTION_S, elapsed_s),
    )


def _share(part_s: float, whole_s: float) -> float:
    return round(min(max(part_s / whole_s, 0), 1), 4)
