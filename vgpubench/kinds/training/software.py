"""The software that a training tenant needs: PyTorch."""

import sys

from vgpubench.gpus.boards import Board
from vgpubench.gpus.software import TURING
from vgpubench.hosts.image import AGENT_FOLDER
from vgpubench.hosts.software import ContainerSetup, ImageRecipe, Software
from vgpubench.hosts.this_computer import visible_gpus
from vgpubench.kinds.common.pytorch import has_pytorch, pytorch_for
from vgpubench.progress import Progress
from vgpubench.schema.control import TorchInstall
from vgpubench.shipped import shipped
from vgpubench.spec.lab import Lab, Training, uses_gpu
from vgpubench.spec.scenario import Scenario

_FIRST_TAG_WITHOUT_VOLTA = "25.01"


class TrainingSoftware(Software):
    """PyTorch for one scenario's ranks."""

    def __init__(self, scenario: Scenario, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress
        self._on_gpu = uses_gpu(scenario, lab)

    def local_obstacle(self) -> str | None:
        if sys.platform != "linux":
            return "training on this computer needs Linux. It can still drive a remote lab"
        return None

    def large_local_download(self) -> str | None:
        if not has_pytorch("training"):
            return "PyTorch is not installed. `vgpubench fetch training-local` installs it"
        return None

    def install_locally(self) -> TorchInstall:
        gpus = visible_gpus() if self._on_gpu else []
        first_gpu = next(iter(gpus), None)
        return pytorch_for("training", first_gpu, self._progress, self._lab.download_proxy).as_install()

    def images(self) -> list[ImageRecipe]:
        return [pytorch_image(self._lab)]

    def image_obstacle(self, board: Board) -> str | None:
        settings = self._lab.training
        has_dropped_volta = settings.image == Training().image and settings.tag >= _FIRST_TAG_WITHOUT_VOLTA
        if has_dropped_volta and board.compute_capability < TURING:
            return f"NVIDIA's PyTorch image {settings.tag} has dropped the {board.title}. Set `training.tag: 24.12-py3`"
        return None

    def in_container(self, image_tag: str, on_gpu: bool) -> ContainerSetup:
        return ContainerSetup(TorchInstall(python="python3", packages=(AGENT_FOLDER,)), needs_network=True)


def pytorch_image(lab: Lab) -> ImageRecipe:
    """The lab's PyTorch image, with the agent."""
    return ImageRecipe(
        base=f"{lab.training.image}:{lab.training.tag}",
        requirements=shipped("templates") / "training.txt",
        used_by="a training scenario",
    )
