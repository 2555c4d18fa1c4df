"""A command's process, with all that it starts."""

import contextlib
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

_MARK_VARIABLE = "VGPUBENCH_PROCESS_TREE"
_EXIT_LIMIT_S = 30
"""A killed process can take this long to give back a GPU's memory."""
_EXIT_POLL_S = 0.01


class ProcessTree:
    """It stays in the agent's process group, so that it ends with an agent that is killed.

    A worker can outlive its parent, and keep the GPU. So every member that was once seen is remembered, and the others
    are known by a mark in their environment. Neither is enough alone: vLLM overwrites its workers' environment.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log_file: Path) -> None:
        """Start the command, with its output in `log_file`."""
        self._mark = uuid.uuid4().hex
        marked = {**environment, _MARK_VARIABLE: self._mark}
        with log_file.open("wb") as log:
            self._root = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=marked)
        self._members = {psutil.Process(self._root.pid)}

    def exit_status(self) -> int | None:
        """That of the command's own process, which is negative for a signal. None while it runs."""
        return self._root.poll()

    def members(self) -> list[psutil.Process]:
        """Those that run now."""
        found = set(self._members)
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK_VARIABLE) == self._mark:
                    found.add(process)
        for process in list(found):
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True))
        self._members = {process for process in found if _runs(process)}
        return list(self._members)

    def kill(self) -> None:
        """Kill them all, and wait until they have ended."""
        deadline = time.monotonic() + _EXIT_LIMIT_S
        members = self.members()
        while members and time.monotonic() < deadline:
            for process in members:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(_EXIT_POLL_S)
            members = self.members()
        self._root.poll()


def _runs(process: psutil.Process) -> bool:
    """A zombie's other threads may still hold its memory, and a container may have nobody who reaps it."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False
