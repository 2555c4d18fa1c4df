"""An agent that runs detached, in a container on a lab machine."""

import contextlib
import io
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import MOUNT, DockerHost, agent_folder
from vgpubench.hosts.host import script
from vgpubench.hosts.tenants import AgentEnded, ClockOffset, PollReply
from vgpubench.schema.base import Cause
from vgpubench.schema.control import (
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

# The answer is a line `@ <clock> <status>`. The `@` sets it apart from anything that the user's shell prints first.
_WRITE_CONTROL_AND_PRINT_STATUS = f"""
folder=$1
cd "$folder" && cat >{CONTROL_FILE}.new && mv {CONTROL_FILE}.new {CONTROL_FILE} || exit 1
echo "@ $(date +%s.%N) $(cat {STATUS_FILE} 2>/dev/null)"
"""
_EXCHANGE_LIMIT_S = 30
_SILENCE_S = 3
"""After this long without a new status, ask Docker whether the agent still runs."""


class ContainerAgent:
    """An `AgentLink` over SSH. The agent's mailbox is a folder of the workspace, which its container mounts."""

    poll_s = 0.5

    def __init__(
        self,
        containers: DockerHost,
        tenant: str,
        runtime: Runtime,
        gpus: tuple[str, ...],
        options: Sequence[str],
        shared_gpu: SharedGpuSetup | None = None,
    ) -> None:
        """`gpus` has the UUIDs of the tenant's GPUs or slice, and `options` are for `docker run`."""
        self._containers = containers
        self._workspace = containers.workspace
        self._container_name = f"{containers.prefix}-{tenant}"
        self._docker_options = options
        self._folder = agent_folder(tenant)
        self._folder_on_host = f"{self._workspace.path}/{self._folder}"
        self.patience_s = float(self._workspace.host.settings.timeout_s)
        self._setup = AgentSetup(
            token=self._container_name, runtime=runtime, gpu_uuids=gpus, shared_gpu=shared_gpu, lease_s=self.patience_s
        )
        self._last_status = ""
        self._last_sign_of_life = 0.0

    def upload(self, folder: Path) -> str:
        return f"{MOUNT}/{self._workspace.copy(folder)}"

    def start(self) -> None:
        self._workspace.patiently(self._replace_container)
        self._last_status = ""
        self._last_sign_of_life = time.monotonic()

    def exchange(self, control: Control) -> PollReply:
        command = script(_WRITE_CONTROL_AND_PRINT_STATUS, self._folder_on_host)
        limit_s = min(self.patience_s, _EXCHANGE_LIMIT_S)
        sent_at = time.time()
        result = self._workspace.host.run(command, stdin=control.model_dump_json().encode(), limit_s=limit_s)
        received_at = time.time()
        result.check("reach the agent")

        answer = result.text.rpartition("\n@ ")[2].removeprefix("@ ")
        machine_clock, _, status_json = answer.partition(" ")
        self._check_alive(status_json)
        status = AgentStatus.model_validate_json(status_json) if status_json else None
        return PollReply(status, ClockOffset.from_round_trip(float(machine_clock), sent_at, received_at))

    def collect(self, number: int, destination: Path) -> None:
        folder = f"{self._folder_on_host}/{job_folder(number)}"
        packed = self._workspace.run(["tar", "-cf", "-", "-C", folder, "."], limit_s=600).check("fetch the logs")
        _unpack_files(packed.out, destination)
        self._workspace.run(["rm", "-rf", folder])

    def stop(self) -> None:
        with contextlib.suppress(VgpubenchError):  # out of reach, it ends by itself when its lease does
            self._remove_container()

    def _replace_container(self) -> None:
        self._remove_container()
        self._workspace.write(f"{self._folder}/{SETUP_FILE}", self._setup.model_dump_json().encode())
        module = [AGENT_MODULE, f"{MOUNT}/{self._folder}"]
        self._containers.start(self._container_name, module, self._setup.gpu_uuids, self._docker_options)

    def _remove_container(self) -> None:
        self._containers.docker("rm", "--force", self._container_name, limit_s=60)
        self._workspace.host.run(["rm", "-rf", self._folder_on_host])

    def _check_alive(self, status_json: str) -> None:
        """Raise `AgentEnded` if the status has stood still for a while and the container no longer runs."""
        now = time.monotonic()
        if status_json != self._last_status:
            self._last_status = status_json
            self._last_sign_of_life = now
        elif now - self._last_sign_of_life > _SILENCE_S:
            self._last_sign_of_life = now
            self._check_container()

    def _check_container(self) -> None:
        docker = self._containers.docker
        columns = "{{.State.Running}} {{.State.ExitCode}} {{.State.OOMKilled}}"
        inspection = docker("inspect", "--format", columns, self._container_name)
        if not inspection.ok:
            raise AgentEnded(f"the agent's container is gone: {inspection.err.strip()}")
        running, exit_status, out_of_memory = inspection.text.split()[-3:]
        if running == "true":
            return
        if out_of_memory == "true":
            message = "the agent's container ran out of memory"
            cause = Cause.OUT_OF_MEMORY
        else:
            message = f"the agent's container ended with status {exit_status}"
            cause = None
        log_lines = docker("logs", "--tail", "5", self._container_name).err.strip().splitlines()
        if log_lines:
            message += f": {log_lines[-1]}"
        raise AgentEnded(message, cause)


def _unpack_files(tar: bytes, destination: Path) -> None:
    """Write an archive's regular files straight into `destination`, so that no entry can lead outside it."""
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        for entry in archive:
            content = archive.extractfile(entry) if entry.isfile() else None
            if content is not None:
                file_name = PurePosixPath(entry.name).name
                (destination / file_name).write_bytes(content.read())
