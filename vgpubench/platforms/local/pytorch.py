"""PyTorch, in an environment of its own in the user's cache, so that inference never downloads it."""

import os
import sys
from pathlib import Path

from vgpubench.cache import cache_root, cached
from vgpubench.platforms.local.installer import PYTHON, uv
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.control import TorchInstall

_REQUIREMENTS = ("torch==2.13.0", "numpy>=2,<3", "pillow>=10.3", "pydantic>=2.9,<3")


def local_pytorch(gpu: bool, progress: Progress) -> TorchInstall:
    def build(folder: Path) -> None:
        # uv does not read pip's setting. A folder of wheels may hold the CPU build, which must not serve a GPU.
        wheels = [] if gpu else [f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split()]
        with progress.task("Installing PyTorch"):
            uv("venv", "--python", sys.executable, str(folder / "env"))
            uv("pip", "install", "--python", str(folder / PYTHON), *wheels, *_REQUIREMENTS)

    key = fingerprint(_REQUIREMENTS, gpu, sys.version_info[:2], str(cache_root()))
    return TorchInstall(python=str(cached("pytorch", key, build, needs=PYTHON) / PYTHON))
