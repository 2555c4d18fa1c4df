"""PyTorch on this computer: one that is installed, or else one of our own in the user's cache."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from vgpubench.cache import cache_root, cached, is_cached
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.software import PYTORCH_FOR_CUDA, newest_cuda
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.kinds.common.installer import PYTHON, InstallFailed, uv
from vgpubench.kinds.common.interpreters import Interpreter, ask, describe, python_for_triton
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import Frozen, fingerprint

Use = Literal["serving", "training", "reading"]
"""`reading` is looking at a `torch.export` file, which needs no GPU."""

INTERPRETER_VARIABLE = "VGPUBENCH_PYTORCH_PYTHON"

_OLDEST_RELEASE = (2, 6)
_COMPANIONS = ("numpy>=2,<3", "pillow>=10.3", "pydantic>=2.9,<3")
_DESCRIBE_BUILD = """
import json, torch
release = [int(number) for number in torch.__version__.split(".")[:2]]
print(json.dumps({"release": release, "cuda": torch.version.cuda, "sees_gpu": torch.cuda.is_available()}))
"""


class _Build(Frozen):
    release: tuple[int, int]
    cuda: str | None
    sees_gpu: bool


def pytorch_for(use: Use, gpu: LocalGpu | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Interpreter:
    """An interpreter whose PyTorch suits this use and GPU. Ours is installed if there is none."""
    installed, passed_over = _installed_pytorch(use, gpu)
    if installed is not None:
        return installed
    try:
        return own_pytorch(use, gpu, progress, proxy)
    except InstallFailed as error:
        if not passed_over:
            raise
        # This is a fault of the computer's own PyTorch, and no mere lack of a download.
        raise VgpubenchError("\n".join([*passed_over, str(error)])) from error


def has_pytorch(use: Use, proxy: Proxy = NO_PROXY) -> bool:
    """Whether one for the CPU is at hand, so that `pytorch_for` would download none."""
    installed, _ = _installed_pytorch(use, None)
    return installed is not None or is_cached("pytorch", _cache_key(_base_python(use, proxy), None)) is not None


def requirements_for(gpu: LocalGpu | None) -> tuple[str, ...]:
    """The newest release that runs on this GPU and its driver."""
    cuda = max(PYTORCH_FOR_CUDA)
    if gpu is not None:
        cuda = newest_cuda(gpu.driver, gpu.compute_capability) or min(PYTORCH_FOR_CUDA)
    return (f"torch=={PYTORCH_FOR_CUDA[cuda]}", *_COMPANIONS)


def own_pytorch(use: Use, gpu: LocalGpu | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Interpreter:
    """In an environment of its own, so that a run that needs no PyTorch never downloads it."""
    base = _base_python(use, proxy)

    def build(folder: Path) -> None:
        # uv does not read pip's setting. A folder of wheels may hold the CPU build, which must not serve a GPU.
        wheels = [] if gpu else [f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split()]
        with progress.task("Installing PyTorch"):
            uv("venv", "--python", base.executable, str(folder / "env"))
            uv("pip", "install", "--python", str(folder / PYTHON), *wheels, *requirements_for(gpu), **proxy)

    folder = cached("pytorch", _cache_key(base, gpu), build, needs=PYTHON)
    own = describe(str(folder / PYTHON))
    if own is None or (use == "serving" and not own.suits_triton):
        raise VgpubenchError(f"The Python in {folder} cannot be used for {use}. Remove that folder, and try again.")
    return own


def _base_python(use: Use, proxy: Proxy) -> Interpreter:
    if use == "serving":
        return python_for_triton(proxy)
    running = describe(sys.executable)
    assert running is not None, "this very interpreter answers"
    return running


def _cache_key(base: Interpreter, gpu: LocalGpu | None) -> str:
    version = [int(number) for number in base.version.split(".")]
    return fingerprint(requirements_for(gpu), gpu is not None, version, str(cache_root()))


def _installed_pytorch(use: Use, gpu: LocalGpu | None) -> tuple[Interpreter | None, list[str]]:
    """The first that suits, and a sentence for each that was passed over."""
    needs_gpu = gpu is not None and use != "reading"
    named = os.environ.get(INTERPRETER_VARIABLE)
    if named:
        python = describe(named)
        problem = _problem(python, use, needs_gpu) if python else "is not Python 3.11 or newer"
        if problem is not None:
            raise InputError(f"{INTERPRETER_VARIABLE} names {named}, which {problem}.")
        return python, []

    passed_over = []
    for candidate in dict.fromkeys([sys.executable, shutil.which("python3"), shutil.which("python")]):
        python = describe(candidate) if candidate else None
        if python is None or "torch" not in python.modules:
            continue
        problem = _problem(python, use, needs_gpu)
        if problem is None:
            return python, []
        passed_over.append(f"The PyTorch of {python.executable} was not used, because that Python {problem}.")
    return None, list(dict.fromkeys(passed_over))


def _problem(python: Interpreter, use: Use, needs_gpu: bool) -> str | None:
    needed = ["torch", "numpy", "PIL", "pydantic"] if use == "training" else ["torch", "numpy"]
    lacking = [module for module in needed if module not in python.modules]
    if lacking:
        return f"lacks {' and '.join(lacking)}"
    if use == "serving" and not python.suits_triton:
        return "is not 3.11 or 3.12 with its shared library (such as the package libpython3.12), which Triton loads"
    build = _build(python.executable)
    if build is None:
        return "fails to import torch"
    if build.release < _OLDEST_RELEASE:
        return f"has a PyTorch older than {_OLDEST_RELEASE[0]}.{_OLDEST_RELEASE[1]}"
    if needs_gpu and build.cuda is None:
        return "has a PyTorch without CUDA"
    if needs_gpu and not build.sees_gpu:
        return f"has a PyTorch for CUDA {build.cuda} that sees no GPU. The driver may be too old for it"
    return None


@cache
def _build(executable: str) -> _Build | None:
    """Importing PyTorch takes seconds, so each interpreter is asked once."""
    answer = ask(executable, _DESCRIBE_BUILD)
    return None if answer is None else _Build.model_validate_json(answer)
