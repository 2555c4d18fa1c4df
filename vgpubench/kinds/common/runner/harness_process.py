"""Starts the harness's process, and is the agent's end of the pipe to it."""

import contextlib
import multiprocessing
import os
import tempfile
from multiprocessing.context import ForkServerContext
from pathlib import Path

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.kinds.common.runner import harness
from vgpubench.kinds.common.runner.harness import BaseHarness
from vgpubench.schema.control import AgentStatus, Stage

_LONGEST_TEMPORARY_FOLDER_BYTES = 70
"""The fork server's socket lies below that folder, and a socket's path cannot exceed 108 bytes."""


class HarnessProcess:
    """One job's harness. It starts at once, and warms up without being told to."""

    def __init__(self, harness_class: type[BaseHarness], folder: Path, *arguments: object) -> None:
        """Its logs go into `folder`. The class gets `arguments`, which must be picklable."""
        self._log = folder / harness.LOG_FILE
        self._log.touch()
        fork_server = _fork_server(harness_class.__module__)
        self._pipe, harness_end = fork_server.Pipe()
        self._process = fork_server.Process(target=harness.main, args=(harness_class, arguments, folder, harness_end))
        with harness_end:
            self._process.start()
        self.pid = self._process.pid

    def next_status(self) -> AgentStatus | None:
        """The next status that the harness has sent, or None if there is none yet. Raises `JobFailed` if it died."""
        try:
            if not self._pipe.poll():
                return None
            return AgentStatus.model_validate_json(self._pipe.recv_bytes())
        except (EOFError, ConnectionError):
            raise self._why_ended() from None

    def allow(self, stage: Stage) -> None:
        """Let the harness go on to `Stage.TIMED`, or then to `Stage.LOAD_STOPPED`."""
        with contextlib.suppress(ConnectionError):  # `next_status` tells of its end
            self._pipe.send(stage)

    def stop(self) -> None:
        """Kill the harness."""
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _why_ended(self) -> JobFailed:
        self._process.join()
        status = self._process.exitcode
        message = f"the harness ended with status {status}."
        log_lines = self._log.read_text(errors="replace").splitlines()
        if log_lines:
            message += f" {log_lines[-1]}"
        return JobFailed(message.strip(), cause_of_exit(status))


def _fork_server(module_name: str) -> ForkServerContext:
    """Forks harnesses that have their libraries loaded, as importing those takes a good part of a short job.

    The agent cannot fork itself, because it has threads, and may have used gRPC.
    """
    if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMPORARY_FOLDER_BYTES:
        tempfile.tempdir = "/tmp"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([module_name])
    return context
