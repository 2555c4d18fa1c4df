"""Passes the controller's orders to the agent, and its status back, for as long as one connection lasts.

A new command for each poll would cost the node far more. Each line on standard input becomes the control file, and is
answered with one line of JSON.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from .agent_process import LOG_FILE, exit_status

_CGROUP = Path("/sys/fs/cgroup")


def throttled_s(cgroup: Path = _CGROUP) -> float | None:
    """For how long the container's cores have been stopped by its CPU limit, summed over them. None if unknown."""
    for file, key, unit_s in (("cpu.stat", "throttled_usec", 1e-6), ("cpu/cpu.stat", "throttled_time", 1e-9)):
        for line in _text_of(_own_group(cgroup) / file).splitlines():
            name, _, value = line.partition(" ")
            if name == key:
                return int(value) * unit_s
    return None


def _own_group(cgroup: Path) -> Path:
    """Without a cgroup namespace, a container of the second version sees the whole machine's tree."""
    for line in _text_of(Path("/proc/self/cgroup")).splitlines():
        own = cgroup / line.partition("::")[2].lstrip("/")
        if line.startswith("0::") and (own / "cpu.stat").exists():
            return own
    return cgroup


def _text_of(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def main(agent_folder: str, control_file: str, status_file: str, lease_s: str, *cores: str) -> None:
    """It runs on the agent's `cores`. On a further one, it would take a busy tenant over its CPU limit."""
    if cores:
        os.sched_setaffinity(0, map(int, cores))
    folder = Path(agent_folder)
    draft = folder / f"{control_file}.{os.getpid()}"
    while True:
        signal.alarm(int(lease_s))  # a connection can be lost without an end of input
        control = sys.stdin.buffer.readline()
        if not control.endswith(b"\n"):
            return
        draft.write_bytes(control)
        draft.replace(folder / control_file)
        ended_with = exit_status(folder)
        answer = {
            "clock": time.time(),
            "status": _text_of(folder / status_file),
            "throttled_s": throttled_s(),
            "exit_status": ended_with,
            "last_words": "" if ended_with is None else _text_of(folder / LOG_FILE).strip().rpartition("\n")[2],
        }
        print(json.dumps(answer), flush=True)
