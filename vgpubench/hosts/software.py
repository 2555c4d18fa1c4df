"""What a platform must install in a scenario's tenants."""

from dataclasses import dataclass
from pathlib import Path

from vgpubench.gpus.boards import Board
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.schema.control import Runtime


@dataclass(frozen=True)
class ExtraPackage:
    """A Python package that an engine needs, and that its image may lack."""

    module: str
    requirement: str
    requirement_for_cuda_12: str | None = None
    """What an image with CUDA 12 gets instead."""


@dataclass(frozen=True)
class ExtraPackages:
    """Packages that are installed into a folder of their own, with all that they need."""

    folder: str
    packages: tuple[ExtraPackage, ...]


@dataclass(frozen=True)
class ImageRecipe:
    """What a container image is built from, beside the agent itself."""

    base: str
    """The image to start from, with its tag."""
    requirements: Path
    """The Python packages that the agent and the runner need, pinned with their hashes."""
    used_by: str
    """The scenarios that run in it, as messages name them."""
    extra_layers: str = ""
    """Dockerfile lines that come before the agent's, so that a new vgpubench does not build them again."""
    extra_packages: ExtraPackages | None = None
    """What those lines install, for a platform that builds no image."""
    keeps_entrypoint: bool = True
    """False if the base starts a server, which would take the agent's command for its own arguments."""


@dataclass(frozen=True)
class ContainerSetup:
    """What the software needs of one tenant's container."""

    runtime: Runtime = None
    needs_network: bool = False
    """Whether it talks to other tenants. It then gets its machine's network and RDMA adapters, and otherwise none."""
    engines: str | None = None
    """The name of a folder on the machine that outlives the agent, for the engines or checkpoints that it makes."""


class Software:
    """The software of one scenario's tenants. A kind of work describes it, and a platform installs it.

    The defaults suit a kind whose runner needs only the agent's own Python, and has no container image.
    """

    # On this computer

    def local_obstacle(self) -> str | None:
        """Why it cannot run on this computer's system, or None if it can."""
        return None

    def local_gpu_obstacle(self, gpu: LocalGpu) -> str | None:
        """Why it cannot compute on this GPU or its driver, or None if it can."""
        return None

    def large_local_download(self) -> str | None:
        """What is missing and how to get it, if `install_locally` would download several GB for CPU tenants."""
        return None

    def install_locally(self) -> Runtime:
        """Install it into the user's cache on first use, and say how an agent starts it."""
        return None

    # In a container

    def images(self) -> list[ImageRecipe]:
        """The images in which it can run. Provisioning brings the first."""
        return []

    def image_obstacle(self, board: Board) -> str | None:
        """Why its image cannot compute on this board, with the mend. None if nothing is known against it."""
        return None

    def in_container(self, image_tag: str, on_gpu: bool) -> ContainerSetup:
        """How to run it in a container of the image with this tag."""
        return ContainerSetup()
