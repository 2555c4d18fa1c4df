"""The software that a training tenant needs: PyTorch, and for some workloads further packages."""

import sys
from collections.abc import Sequence
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.gpus.boards import Board
from vgpubench.gpus.software import TURING
from vgpubench.hosts.image import AGENT_FOLDER
from vgpubench.hosts.installer import uv
from vgpubench.hosts.software import ContainerSetup, ImageRecipe, Software
from vgpubench.hosts.this_computer import visible_gpus
from vgpubench.kinds.common.interpreters import Interpreter
from vgpubench.kinds.common.pytorch import has_pytorch, pytorch_for
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.control import TorchInstall
from vgpubench.shipped import shipped
from vgpubench.spec.lab import Lab, Training, uses_gpu
from vgpubench.spec.scenario import Scenario

CHECKPOINTS = "checkpoints"
"""The name of the folder that holds them: in the user's cache, or among a machine's lasting folders."""

_FIRST_TAG_WITHOUT_VOLTA = "25.01"
_REQUIREMENTS = shipped("templates") / "training.txt"
_DALI = "nvidia-dali-cuda120==2.4.0"
"""For this computer. It brings its own part of CUDA 12, which newer drivers run too. NVIDIA's image has its own."""


class TrainingSoftware(Software):
    """PyTorch for one scenario's ranks."""

    def __init__(self, scenario: Scenario, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress
        self._on_gpu = uses_gpu(scenario, lab)
        points = scenario.points_as(TrainingWorkload)
        self._is_to_quality = any(point.workload.is_to_quality for point in points)
        self._uses_dali = any(point.values.get("pipeline") == "dali" for point in points)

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
        python = pytorch_for("training", first_gpu, self._progress, self._lab.download_proxy)
        folders = []
        if self._is_to_quality:
            pinned = ["--no-deps", "--require-hashes", "--requirements", str(_REQUIREMENTS)]
            key = _REQUIREMENTS.read_text(encoding="utf-8")
            folders.append(self._install_beside(python, "mlperf-logging and sacreBLEU", pinned, key))
        if self._uses_dali:
            folders.append(self._install_beside(python, "DALI", [_DALI], key=_DALI))
        return TorchInstall(python=python.executable, packages=(*python.path, *folders))

    def _install_beside(self, python: Interpreter, title: str, arguments: Sequence[str], key: str) -> str:
        """Install packages into a folder of the cache, since the interpreter may be the user's. Its own come first."""

        def install(folder: Path) -> None:
            options = ["--python", python.executable, "--target", str(folder), "--only-binary", ":all:"]
            with self._progress.task(f"Installing {title}"):
                uv("pip", "install", "--compile-bytecode", *options, *arguments, **self._lab.download_proxy)

        return str(cached("training-packages", fingerprint(key, python.version), install))

    def images(self) -> list[ImageRecipe]:
        return [pytorch_image(self._lab)]

    def image_obstacle(self, board: Board) -> str | None:
        settings = self._lab.training
        has_dropped_volta = settings.image == Training().image and settings.tag >= _FIRST_TAG_WITHOUT_VOLTA
        if has_dropped_volta and board.compute_capability < TURING:
            return f"NVIDIA's PyTorch image {settings.tag} has dropped the {board.title}. Set `training.tag: 24.12-py3`"
        return None

    def in_container(self, image_tag: str, on_gpu: bool) -> ContainerSetup:
        install = TorchInstall(python="python3", packages=(AGENT_FOLDER,))
        return ContainerSetup(install, needs_network=True, engines=CHECKPOINTS if self._is_to_quality else None)


def pytorch_image(lab: Lab) -> ImageRecipe:
    """The lab's PyTorch image, with the agent."""
    return ImageRecipe(
        base=f"{lab.training.image}:{lab.training.tag}",
        requirements=_REQUIREMENTS,
        used_by="a training scenario",
    )
