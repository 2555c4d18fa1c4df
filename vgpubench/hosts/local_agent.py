"""An agent that runs as a process of this computer."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from vgpubench.agent.errors import cause_of_exit
from vgpubench.hosts.tenants import AgentEnded, PollReply
from vgpubench.schema.control import (
    AGENT_LOG,
    AGENT_MODULE,
    CONTROL_FILE,
    SETUP_FILE,
    STATUS_FILE,
    AgentSetup,
    AgentStatus,
    Control,
    Runtime,
    SharedGpuSetup,
    job_folder,
)
from vgpubench.scratch import ScratchFolder

_GRACE_S = 5
"""How long an agent may take to end by itself before it is killed."""


class LocalAgent:
    """An `AgentLink` to a child process. The agent's mailbox is a temporary folder."""

    poll_s = 0.1
    patience_s = 120.0

    def __init__(
        self,
        runtime: Runtime,
        cores: tuple[int, ...],
        gpu_uuids: tuple[str, ...] = (),
        shared_gpu: SharedGpuSetup | None = None,
    ) -> None:
        self._shared_gpu = shared_gpu
        self._runtime = runtime
        self._cores = cores
        self._gpu_uuids = gpu_uuids
        self._scratch: ScratchFolder | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def upload(self, folder: Path) -> str:
        return str(folder)

    def start(self) -> None:
        self.stop()
        self._scratch = ScratchFolder()
        setup = AgentSetup(
            token=self._folder.name,
            runtime=self._runtime,
            cores=self._cores,
            gpu_uuids=self._gpu_uuids,
            shared_gpu=self._shared_gpu,
            lease_s=self.patience_s,
            parent_pid=os.getpid(),
        )
        (self._folder / SETUP_FILE).write_text(setup.model_dump_json(), encoding="utf-8")
        environment = {
            "CUDA_VISIBLE_DEVICES": ",".join(self._gpu_uuids),
            "OPENBLAS_NUM_THREADS": "1",
            "TMPDIR": str(self._folder),  # so that a killed agent leaves nothing that `stop` does not remove
        }
        with (self._folder / AGENT_LOG).open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", AGENT_MODULE, str(self._folder)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | environment,
                start_new_session=True,  # Ctrl-C reaches only the controller, which then ends all in order
            )

    def exchange(self, control: Control) -> PollReply:
        self._check_alive()
        draft = self._folder / f"{CONTROL_FILE}.new"
        draft.write_text(control.model_dump_json(), encoding="utf-8")
        draft.replace(self._folder / CONTROL_FILE)
        try:
            status_json = (self._folder / STATUS_FILE).read_bytes()
        except FileNotFoundError:
            return PollReply(None)
        return PollReply(AgentStatus.model_validate_json(status_json))

    def collect(self, number: int, destination: Path) -> None:
        for file in (self._folder / job_folder(number)).glob("*"):
            shutil.move(file, destination / file.name)

    def stop(self) -> None:
        if self._process is not None:
            _end_process_group(self._process)
            self._process = None
        if self._scratch is not None:
            self._scratch.remove()
            self._scratch = None

    @property
    def _folder(self) -> Path:
        assert self._scratch is not None, "the agent has been started"
        return self._scratch.path

    def _check_alive(self) -> None:
        """Raise `AgentEnded`, with the last line of the agent's log, if its process has ended."""
        assert self._process is not None
        exit_status = self._process.poll()
        if exit_status is None:
            return
        message = f"the agent ended with status {exit_status}"
        log_lines = (self._folder / AGENT_LOG).read_text(errors="replace").splitlines()
        if log_lines:
            message += f": {log_lines[-1]}"
        raise AgentEnded(message, cause_of_exit(exit_status))


def _end_process_group(leader: subprocess.Popen[bytes]) -> None:
    """Ask a process to end, and then kill whatever is left of it and its children."""
    leader.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        leader.wait(_GRACE_S)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
