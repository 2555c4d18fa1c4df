"""An agent that runs detached, in a container on a lab machine."""

import contextlib
import io
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import MOUNT, Containers
from vgpubench.hosts.host import script
from vgpubench.hosts.tenants import AgentEnded, Exchange
from vgpubench.schema.control import (
    CONTROL_FILE,
    SETUP_FILE,
    STATUS_FILE,
    AgentSetup,
    AgentStatus,
    Control,
    Runtime,
    job_folder,
)

_EXCHANGE = f"""cd "$1" && cat >{CONTROL_FILE}.new && mv {CONTROL_FILE}.new {CONTROL_FILE} || exit 1
echo "@ $(date +%s.%N) $(cat {STATUS_FILE} 2>/dev/null)"
"""
_QUIET_S = 3
"""After this long without a new status, ask Docker whether the agent lives."""


class ContainerAgent:
    poll_s = 0.5

    def __init__(
        self, containers: Containers, tenant: str, runtime: Runtime, gpus: tuple[str, ...], options: Sequence[str]
    ) -> None:
        self._containers = containers
        self._workspace = containers.workspace
        self._name = f"{containers.prefix}-{tenant}"
        self._folder = f"agents/{tenant}"
        self._path = f"{self._workspace.path}/{self._folder}"
        self._options = options
        self.patience_s = float(self._workspace.host.settings.timeout_s)
        self._setup = AgentSetup(token=self._name, runtime=runtime, gpu_uuids=gpus, lease_s=self.patience_s)
        self._last: tuple[str, float] = ("", 0)

    def stage(self, folder: Path) -> str:
        return f"{MOUNT}/{self._workspace.copy(folder)}"

    def start(self) -> None:
        def start() -> None:
            self._remove()
            self._workspace.write(f"{self._folder}/{SETUP_FILE}", self._setup.model_dump_json().encode())
            module = ["vgpubench.agent", f"{MOUNT}/{self._folder}"]
            self._containers.start(self._name, module, self._setup.gpu_uuids, self._options)

        self._workspace.patiently(start)
        self._last = ("", time.monotonic())

    def exchange(self, control: Control) -> Exchange:
        before = time.time()
        done = self._workspace.host.run(
            script(_EXCHANGE, self._path), stdin=control.model_dump_json().encode(), limit_s=min(self.patience_s, 30)
        )
        after = time.time()
        answer = done.check("reach the agent").text.rpartition("\n@ ")[2].removeprefix("@ ")
        clock, _, status = answer.partition(" ")
        if status != self._last[0]:
            self._last = (status, time.monotonic())
        elif time.monotonic() - self._last[1] > _QUIET_S:
            self._last = (status, time.monotonic())
            self._raise_if_ended()
        offset_s = float(clock) - (before + after) / 2
        return Exchange(AgentStatus.model_validate_json(status) if status else None, offset_s, abs(after - before) / 2)

    def _raise_if_ended(self) -> None:
        docker = self._containers.docker
        found = docker("inspect", "--format", "{{.State.Running}} {{.State.ExitCode}} {{.State.OOMKilled}}", self._name)
        if not found.ok:
            raise AgentEnded(f"the agent's container is gone: {found.err.strip()}")
        running, status, out_of_memory = found.text.split()[-3:]
        if running != "true":
            said = docker("logs", "--tail", "5", self._name).err.strip().splitlines()[-1:]
            cause = "ran out of memory" if out_of_memory == "true" else f"ended with status {status}"
            raise AgentEnded(": ".join([f"the agent's container {cause}", *said]))

    def collect(self, number: int, destination: Path) -> None:
        folder = f"{self._path}/{job_folder(number)}"
        packed = self._workspace.run(["tar", "-cf", "-", "-C", folder, "."], limit_s=600).check("fetch the logs")
        with tarfile.open(fileobj=io.BytesIO(packed.out)) as archive:
            for entry in archive:
                if entry.isfile() and (content := archive.extractfile(entry)):
                    (destination / PurePosixPath(entry.name).name).write_bytes(content.read())
        self._workspace.run(["rm", "-rf", folder])

    def stop(self) -> None:
        with contextlib.suppress(VgpubenchError):  # out of reach, it ends by itself when its lease does
            self._remove()

    def _remove(self) -> None:
        self._containers.docker("rm", "--force", self._name, limit_s=60)
        self._workspace.host.run(["rm", "-rf", self._path])
