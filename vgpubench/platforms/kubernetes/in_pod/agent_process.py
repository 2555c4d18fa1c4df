"""Starts and stops the agent, which runs detached so that it outlives a connection."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from .detaching import detach

EXIT_FILE = "exit-status"
LOG_FILE = "agent.log"

_PID_FILE = "pid"
_MARK = "VGPUBENCH_AGENT_FOLDER"
"""A variable by which all that an agent has started is found again."""
_GRACE_S = 5


def start(folder: Path, shared_memory_prefix: str, module: str, setup_file: str) -> None:
    """End any earlier agent, and start one whose setup is a line on standard input."""
    setup = sys.stdin.buffer.readline()
    stop(folder, shared_memory_prefix)
    folder.mkdir()
    (folder / setup_file).write_bytes(setup)
    detach()
    with (folder / LOG_FILE).open("wb") as log:
        command = [sys.executable, "-P", "-m", module, str(folder)]
        os.environ[_MARK] = str(folder)
        agent = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder.parent)
    (folder / _PID_FILE).write_text(str(agent.pid))
    # The file is opened now, so that the status cannot land in the folder of a later agent.
    with (folder / EXIT_FILE).open("w") as exit_file:
        exit_file.write(str(agent.wait()))


def exit_status(folder: Path) -> int | None:
    """None while the agent runs. For one that a signal has killed, it is the signal's number below zero."""
    try:
        return int((folder / EXIT_FILE).read_text())
    except (OSError, ValueError):
        return None


def stop(folder: Path, shared_memory_prefix: str) -> None:
    """Ask the agent to end, kill what is left, and remove its files."""
    with contextlib.suppress(OSError, ValueError):
        if exit_status(folder) is None:
            os.kill(int((folder / _PID_FILE).read_text()), signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while exit_status(folder) is None and time.monotonic() < deadline:
            time.sleep(0.02)
    mark = f"{_MARK}={folder}".encode()
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    for region in Path("/dev/shm").glob(f"{shared_memory_prefix}*"):
        region.unlink(missing_ok=True)


def main(action: str, folder: str, *arguments: str) -> None:
    if action == "start":
        start(Path(folder), *arguments)
    else:
        stop(Path(folder), *arguments)
