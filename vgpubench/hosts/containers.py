"""Runs our image on one lab machine."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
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
SHARED_MEMORY_GB = 16

_CONTROLLER_LABEL = "vgpubench.controller"
_RUN_LIMIT_S = 300
_UNLIMITED_PINNED_MEMORY = ("--ulimit", "memlock=-1")
_MIG_ACCESS = ("--privileged", "--env", "NVIDIA_MIG_CONFIG_DEVICES=all", "--env", "NVIDIA_MIG_MONITOR_DEVICES=all")
"""Reading or changing all of a GPU's MIG instances takes capabilities that only a privileged container is given."""


def agent_folder(tenant: str) -> str:
    """The folder of a tenant's agent, within the workspace."""
    return f"agents/{tenant}"


@dataclass(frozen=True)
class _Container:
    """A line of `docker ps`."""

    name: str
    state: str
    controller: str
    """The controller that started it."""


class DockerHost:
    """A lab machine on which we run containers: the tenants' agents, and short ones that read GPUs or set up MIG."""

    def __init__(self, workspace: Workspace, docker: Docker, image: str, with_gpus: bool) -> None:
        self.workspace = workspace
        self.docker = docker
        self.image = image
        self._with_gpus = with_gpus
        self.prefix = f"vgpubench-{fingerprint(workspace.path)[:8]}"
        """Starts the name of every container that works in this workspace."""
        self.lane = ""
        """Starts the names of its tenants' containers and folders, where other lanes have tenants on the machine."""

    def start(self, name: str, module: Sequence[str], gpus: Sequence[str], more: Sequence[str]) -> None:
        """Start a detached container that runs a Python module on these GPUs or slices.

        `module` is the module's name and its arguments, and `more` has further options for `docker run`.
        """
        options = ["--detach", "--name", name, "--label", f"{_CONTROLLER_LABEL}={_this_controller()}"]
        options += ["--env", "USER=vgpubench"]  # the image has no name for our user, and PyTorch asks for one
        options += ["--user", self.workspace.user, "--shm-size", f"{SHARED_MEMORY_GB}g"]
        if gpus:
            options += self._gpu_options(gpus, _UNLIMITED_PINNED_MEMORY)
        self._run_module(module, [*options, *more]).check("start our container")

    def listed(self) -> list[str]:
        """The names of this workspace's containers. Empty where Docker is not installed."""
        return self._names_in_workspace(self._of_all_controllers())

    def clear(self) -> None:
        """Remove what an earlier run left, which may still be loading the GPU. Refuse if another's run is active."""
        containers = self._of_all_controllers()
        for container in containers:
            if container.state == "running" and container.controller != _this_controller():
                raise VgpubenchError(
                    f"A run from {container.controller} is using {self.docker.host.name}. If that run is dead, its "
                    f"containers end within {self.workspace.host.settings.timeout_s} s."
                )
        leftovers = self._names_in_workspace(containers)
        if leftovers:
            self.workspace.patiently(lambda: self.docker("rm", "--force", *leftovers))
            tenants = [name.removeprefix(f"{self.prefix}-") for name in leftovers]
            folders = [f"{self.workspace.path}/{agent_folder(tenant)}" for tenant in tenants]
            self.workspace.run(["rm", "-rf", *folders])

    def gpus(self) -> tuple[GpuState, ...]:
        """Read the machine's GPUs and their MIG state."""
        result = self._run_gpu_tool("describe").check("read the GPUs")
        last_line = result.text.splitlines()[-1]  # NVIDIA's image prints a banner first
        return Gpus.model_validate_json(last_line).gpus

    def arrange(self, state: MigState) -> None:
        """Give one GPU this MIG mode and these slices."""
        self._run_gpu_tool("arrange", state.model_dump_json()).check("change the MIG state")
        # A new slice has no device nodes outside the container that made it, until `nvidia-smi` runs there as root.
        self.workspace.run(["nvidia-smi"], sudo=True).check("list the new MIG slices")

    def _of_all_controllers(self) -> list[_Container]:
        """Every container that any vgpubench has started on the machine, running or not."""
        columns = '{{.Names}} {{.State}} {{.Label "' + _CONTROLLER_LABEL + '"}}'
        arguments = ["ps", "--all", "--filter", f"label={_CONTROLLER_LABEL}", "--format", columns]
        listing = self.workspace.patiently(lambda: self.docker(*arguments))
        containers = []
        for line in listing.text.splitlines():
            if line.startswith("vgpubench-"):
                name, state, *controller = line.split()
                containers.append(_Container(name, state, " ".join(controller)))
        return containers

    def _names_in_workspace(self, containers: Sequence[_Container]) -> list[str]:
        return [container.name for container in containers if container.name.startswith(self.prefix)]

    def _gpu_options(self, uuids: Sequence[str], privileges: Sequence[str]) -> list[str]:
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
        """Every GPU's UUID. To NVIDIA's runtime, `all` leaves out a GPU that has MIG on and no slice."""
        listing = self.workspace.run(["nvidia-smi", "-L"]).check("list the GPUs")
        return re.findall(r"\(UUID: (GPU-[^)]+)\)", listing.text)

    def _run_gpu_tool(self, *arguments: str) -> CommandResult:
        options = ["--rm", "--network", "none", *self._gpu_options(self._physical_uuids, _MIG_ACCESS)]
        module = ["vgpubench.agent.gpu_tool", *arguments]
        return self.workspace.patiently(lambda: self._run_module(module, options))

    def _run_module(self, module: Sequence[str], options: Sequence[str]) -> CommandResult:
        """`docker run` of our image, with the workspace mounted."""
        common = ["--pid", "host"]  # NVML names processes by the machine's ids, and agents must see each other
        common += ["--volume", f"{self.workspace.path}:{MOUNT}"]
        common += ["--env", f"HOME={MOUNT}", "--env", "OPENBLAS_NUM_THREADS=1"]
        return self.docker("run", *common, *options, self.image, "python3", "-P", "-m", *module, limit_s=_RUN_LIMIT_S)


def _this_controller() -> str:
    """The name by which containers say who started them.

    Runs with the same name share a cache, and so the locks in it. The one that holds a machine's lock therefore
    knows that any other container with this name is a leftover.
    """
    return f"{socket.gethostname()}/{fingerprint(cache_root())[:6]}"
