"""Runs our image on one lab machine."""

import re
import socket
from collections.abc import Sequence
from functools import cached_property

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import CommandResult
from vgpubench.hosts.workspace import Workspace
from vgpubench.schema.base import fingerprint
from vgpubench.schema.gpu_state import Gpus, GpuState, MigState

MOUNT = "/work"
"""Where a container sees the workspace."""

_MIG_ACCESS = ("--privileged", "--env", "NVIDIA_MIG_CONFIG_DEVICES=all", "--env", "NVIDIA_MIG_MONITOR_DEVICES=all")
"""Reading or changing all of a GPU's MIG instances takes capabilities that only a privileged container is given."""


class Containers:
    def __init__(self, workspace: Workspace, docker: Docker, image: str, with_gpus: bool) -> None:
        self.workspace = workspace
        self.docker = docker
        self.image = image
        self._with_gpus = with_gpus
        self.prefix = f"vgpubench-{fingerprint(workspace.path)[:8]}"
        """Starts the name of every container that works in this workspace."""

    def start(self, name: str, module: Sequence[str], gpus: Sequence[str], more: Sequence[str]) -> None:
        on_gpu = self._gpu_options(gpus, "--ulimit", "memlock=-1") if gpus else []
        options = ["--detach", "--name", name, "--label", f"vgpubench.controller={_controller()}"]
        options += ["--env", "USER=vgpubench"]  # the image has no name for our user, and PyTorch asks for one
        options += ["--user", self.workspace.user, "--shm-size", "16g", *on_gpu, *more]
        self._run(options, module).check("start the agent's container")

    def listed(self) -> list[str]:
        """Our containers' names. Empty where Docker is not installed."""
        return self._ours(self._of_any_controller())

    def clear(self) -> None:
        """Remove what an earlier run of ours left, which may still be loading the GPU."""
        found = self._of_any_controller()
        for _, state, *owner in found:
            if state == "running" and owner != [_controller()]:
                raise VgpubenchError(
                    f"A run from {' '.join(owner)} is using {self.docker.host.name}. If that run is dead, its "
                    f"containers end within {self.workspace.host.settings.timeout_s} s."
                )
        if names := self._ours(found):
            self.workspace.patiently(lambda: self.docker("rm", "--force", *names))

    def _ours(self, found: Sequence[Sequence[str]]) -> list[str]:
        return [name for name, *_ in found if name.startswith(self.prefix)]

    def _of_any_controller(self) -> list[list[str]]:
        """Each one's name, state and controller."""
        columns = '{{.Names}} {{.State}} {{.Label "vgpubench.controller"}}'
        listing = self.workspace.patiently(
            lambda: self.docker("ps", "--all", "--filter", "label=vgpubench.controller", "--format", columns)
        )
        return [line.split() for line in listing.text.splitlines() if line.startswith("vgpubench-")]

    def gpus(self) -> tuple[GpuState, ...]:
        printed = self._gpu_tool("describe").check("read the GPUs").text
        return Gpus.model_validate_json(printed.splitlines()[-1]).gpus  # NVIDIA's image prints a banner first

    def arrange(self, state: MigState) -> None:
        self._gpu_tool("arrange", state.model_dump_json()).check("change the MIG state")
        # A new slice has no device nodes outside the container that made it, until `nvidia-smi` runs there as root.
        self.workspace.run(["nvidia-smi"], sudo=True).check("list the new MIG slices")

    def _gpu_options(self, uuids: Sequence[str], *privileges: str) -> list[str]:
        """Docker's options that give a container these GPUs or slices.

        NVIDIA's runtime looks the devices up as the container starts. Docker's own `--gpus` may read them from a
        CDI file instead, which does not list the slices that were made after it.
        """
        options = ["--env", f"NVIDIA_VISIBLE_DEVICES={','.join(uuids)}"]
        if self._with_gpus:
            options += ["--runtime", "nvidia", "--env", "NVIDIA_DRIVER_CAPABILITIES=compute,utility", *privileges]
        return options

    @cached_property
    def _physical_uuids(self) -> list[str]:
        """Every GPU by name. To the runtime, `all` leaves out a GPU that has MIG on and no slice."""
        listing = self.workspace.run(["nvidia-smi", "-L"]).check("list the GPUs").text
        return re.findall(r"\(UUID: (GPU-[^)]+)\)", listing)

    def _gpu_tool(self, *arguments: str) -> CommandResult:
        access = self._gpu_options(self._physical_uuids, *_MIG_ACCESS)
        module = ["vgpubench.agent.gpu_tool", *arguments]
        return self.workspace.patiently(lambda: self._run(["--rm", "--network", "none", *access], module))

    def _run(self, options: Sequence[str], module: Sequence[str]) -> CommandResult:
        return self.docker(
            # NVML names processes by the machine's ids.
            *("run", "--pid", "host", "--volume", f"{self.workspace.path}:{MOUNT}"),
            *("--env", f"HOME={MOUNT}", "--env", "OPENBLAS_NUM_THREADS=1", *options),
            *(self.image, "python3", "-P", "-m", *module),
            limit_s=300,
        )


def _controller() -> str:
    """Equal for runs that see each other's claims, so that one of them which holds the claim knows the others dead."""
    return f"{socket.gethostname()}/{fingerprint(cache_root())[:6]}"
