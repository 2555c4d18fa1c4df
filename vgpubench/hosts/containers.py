"""Runs our image on one lab machine."""

import socket
from collections.abc import Sequence

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import Done
from vgpubench.hosts.workspace import Workspace
from vgpubench.schema.base import fingerprint
from vgpubench.schema.gpu_state import Gpus, GpuState, MigState

MOUNT = "/work"
"""Where a container sees the workspace."""


class Containers:
    def __init__(self, workspace: Workspace, docker: Docker, image: str, with_gpus: bool) -> None:
        self.workspace = workspace
        self.docker = docker
        self.image = image
        self._with_gpus = with_gpus
        self.prefix = f"vgpubench-{fingerprint(workspace.path)[:8]}"
        """Starts the name of every container that works in this workspace."""

    def start(self, name: str, module: Sequence[str], gpus: Sequence[str], more: Sequence[str]) -> None:
        # Docker reads this value as CSV, so a list needs its own quotes.
        on_gpu = ["--gpus", f'"device={",".join(gpus)}"', "--ulimit", "memlock=-1"] if gpus and self._with_gpus else []
        options = ["--detach", "--name", name, "--label", f"vgpubench.controller={_controller()}"]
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

    def _gpu_tool(self, *arguments: str) -> Done:
        # Reading or changing all of a GPU's MIG instances takes capabilities that only root has.
        access = ["--privileged", "--gpus", "all"] if self._with_gpus else []
        module = ["vgpubench.agent.gpu_tool", *arguments]
        return self.workspace.patiently(lambda: self._run(["--rm", "--network", "none", *access], module))

    def _run(self, options: Sequence[str], module: Sequence[str]) -> Done:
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
