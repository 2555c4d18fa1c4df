"""Starts the harness's process, and is the agent's end of the pipe to it."""

import contextlib
import multiprocessing
import os
import tempfile
from multiprocessing.context import ForkServerContext
from pathlib import Path

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.kinds.inference.runner import harness
from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.schema.control import AgentStatus, Stage

_LONGEST_TEMPORARY_FOLDER_BYTES = 70
"""The fork server's socket lies below that folder, and a socket's path cannot exceed 108 bytes."""


class HarnessProcess:
    """One job's harness. It starts at once, and warms up without being told to."""

    def __init__(self, job: InferenceJob, folder: Path, triton_address: str, region_name: str) -> None:
        """Its logs go into `folder`. `region_name` names the memory that it shares with Triton."""
        self._log = folder / harness.LOG_FILE
        self._log.touch()
        fork_server = _fork_server()
        self._pipe, harness_end = fork_server.Pipe()
        arguments = (job, folder, triton_address, region_name, harness_end)
        self._process = fork_server.Process(target=harness.main, args=arguments)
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


def _fork_server() -> ForkServerContext:
    """Forks harnesses that have their libraries loaded, as importing those takes a good part of a short job.

    The agent cannot fork itself, because it has used gRPC.
    """
    if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMPORARY_FOLDER_BYTES:
        # A short name for the same folder, so that the socket is removed with it. It stays open for our whole life.
        descriptor = os.open(tempfile.gettempdir(), os.O_RDONLY)
        tempfile.tempdir = f"/proc/{os.getpid()}/fd/{descriptor}"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([harness.__name__])
    return context
