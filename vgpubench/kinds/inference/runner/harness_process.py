"""The agent's end of the harness's process."""

import contextlib
import multiprocessing
import os
import tempfile
from pathlib import Path

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner import harness
from vgpubench.schema.control import AgentStatus, Stage

# Importing the harness's libraries takes a good part of a short job. The agent cannot fork itself, as it has used gRPC.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([harness.__name__])
if len(os.fsencode(tempfile.gettempdir())) > 70:  # the fork server's socket lies there, and its path ends at 108 bytes
    tempfile.tempdir = "/tmp"


class HarnessProcess:
    def __init__(self, folder: Path, address: str, memory_name: str) -> None:
        self._log = folder / harness.LOG_FILE
        self._log.touch()
        self._pipe, theirs = _FORKS.Pipe()
        self._process = _FORKS.Process(target=harness.main, args=(folder, address, memory_name, theirs))
        with theirs:
            self._process.start()
        self.pid = self._process.pid
        self.allowed = Stage.LOADED

    def news(self) -> AgentStatus | None:
        try:
            return AgentStatus.model_validate_json(self._pipe.recv_bytes()) if self._pipe.poll() else None
        except (EOFError, ConnectionError):
            self._process.join()
            last = "".join(self._log.read_text(errors="replace").splitlines()[-1:])
            raise JobFailed(f"the harness ended with status {self._process.exitcode}. {last}".strip()) from None

    def allow(self, stage: Stage) -> None:
        self.allowed = stage
        with contextlib.suppress(ConnectionError):  # `news` tells of its end
            self._pipe.send(stage)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
