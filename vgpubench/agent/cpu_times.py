"""What Linux says of the time that cores and processes have spent."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

TICK_S = 0.01
"""The unit of `/proc/stat`, whatever the rate of the kernel's own timer."""

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
_SCHEDULER_CLOCK = 2
"""Linux's `CPUCLOCK_SCHED`."""


class Unreadable(Exception):
    """The cores' times cannot be read. The message says why."""


class CoreTimes(NamedTuple):
    """What some cores have done since the machine started, in seconds summed over them."""

    total_s: float
    idle_s: float
    interrupts_s: float
    stolen_s: float
    """The time for which a hypervisor kept them waiting."""


def read_core_times(cores: Collection[int], proc: Path = _PROC) -> CoreTimes:
    """Read `/proc/stat`. psutil does not say which core a line is for, and an offline core has no line."""
    try:
        lines = (proc / "stat").read_text().splitlines()
    except OSError as error:
        raise Unreadable(f"/proc/stat cannot be read: {error.strerror}") from error
    names = {f"cpu{core}" for core in cores}
    rows = []
    for line in lines:
        name, _, counters = line.partition(" ")
        if name in names:
            rows.append([int(ticks) * TICK_S for ticks in counters.split()])
    if len(rows) != len(names):
        raise Unreadable("/proc/stat does not list all of the tenant's cores")

    # Further columns give the time of virtual machines, which the first two include.
    user, nice, system, idle, iowait, irq, softirq, steal, *_ = map(sum, zip(*rows, strict=True))
    total_s = user + nice + system + idle + iowait + irq + softirq + steal
    return CoreTimes(total_s, idle_s=idle + iowait, interrupts_s=irq + softirq, stolen_s=steal)


def has_emulated_core_times(proc: Path = _PROC) -> bool:
    """Whether another file is mounted over `/proc/stat`, as LXCFS does. It then leaves out the rest of the machine."""
    try:
        mounts = (proc / "mounts").read_text(errors="replace")
    except OSError:
        return False
    return " /proc/stat " in mounts


def cpu_quota(cgroup: Path = _CGROUP) -> float | None:
    """How many cores' worth of time our container may use. None if it has no limit."""
    try:
        if (cgroup / "cpu.max").exists():
            quota_us, period_us = (cgroup / "cpu.max").read_text().split()
        else:  # the first version of cgroups
            quota_us = (cgroup / "cpu/cpu.cfs_quota_us").read_text()
            period_us = (cgroup / "cpu/cpu.cfs_period_us").read_text()
        quota = int(quota_us) / int(period_us)
    except (OSError, ValueError):  # no cgroup, or the quota is "max"
        return None
    return quota if quota > 0 else None


@dataclass(frozen=True)
class ProcessTime:
    """The CPU time that a process has used since it started."""

    own_s: float
    reaped_s: float
    """That of its children which have ended."""


ProcessTimes = Mapping[psutil.Process, ProcessTime]


def read_process_times(processes: Iterable[psutil.Process]) -> ProcessTimes:
    """The times of those of the processes that still exist."""
    times = {}
    for process in processes:
        try:
            in_ticks = process.cpu_times()
        except psutil.Error:
            continue
        try:
            own_s = time.clock_gettime(_cpu_clock(process.pid))  # in nanoseconds, which a short run needs
        except OSError:
            own_s = in_ticks.user + in_ticks.system
        times[process] = ProcessTime(own_s, reaped_s=in_ticks.children_user + in_ticks.children_system)
    return times


def time_used_s(before: ProcessTimes, after: ProcessTimes) -> float:
    """The CPU time that a family of processes used between two readings, with those that started or ended."""
    own_s = 0.0
    reaped_s = 0.0
    for process, now in after.items():
        earlier = before.get(process, ProcessTime(0, 0))
        own_s += now.own_s - earlier.own_s
        reaped_s += now.reaped_s - earlier.reaped_s

    # A process that ends gives its parent the time of its whole life, of which a part came before the first reading.
    ended = [earlier for process, earlier in before.items() if process not in after]
    used_earlier_s = sum(earlier.own_s + earlier.reaped_s for earlier in ended)
    return own_s + max(reaped_s - used_earlier_s, 0)


def _cpu_clock(pid: int) -> int:
    """The id of a process's CPU clock, as `clock_getcpuclockid` makes it. Python lacks that function."""
    return (~pid << 3) | _SCHEDULER_CLOCK
