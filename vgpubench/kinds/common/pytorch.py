"""Finds a PyTorch on this computer, or else installs one into the user's cache."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from vgpubench.cache import cache_root, cached, is_cached
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.software import PYTORCH_FOR_CUDA, newest_cuda
from vgpubench.hosts.installer import VENV_PYTHON, InstallFailed, uv
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.kinds.common.interpreters import (
    Interpreter,
    describe_interpreter,
    find_interpreters,
    python_for_triton,
    run_script,
)
from vgpubench.kinds.common.pip_settings import pip_find_links
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import Frozen, fingerprint

Use = Literal["serving", "training", "reading"]
"""What PyTorch is needed for. `reading` is looking at a `torch.export` file, which needs no GPU."""

INTERPRETER_VARIABLE = "VGPUBENCH_PYTORCH_PYTHON"
"""Names the Python whose PyTorch is to be used."""
BUILD_VARIABLE = "VGPUBENCH_PYTORCH_BUILD"
"""Says which build may be installed for work on the CPU: only the one for the `cpu`, which is the default, or `any`."""

_OLDEST_RELEASE = (2, 6)
_OTHER_REQUIREMENTS = ("numpy>=2,<3", "pillow>=10.3", "pydantic>=2.9,<3")
_DESCRIBE_BUILD_SCRIPT = """
import json, torch
release = [int(number) for number in torch.__version__.split(".")[:2]]
print(json.dumps({"release": release, "cuda": torch.version.cuda, "sees_gpu": torch.cuda.is_available()}))
"""


class _Build(Frozen):
    """An installed PyTorch, as it describes itself."""

    release: tuple[int, int]
    cuda: str | None
    """The version of CUDA that it was built for. None for a CPU build."""
    sees_gpu: bool


def pytorch_for(use: Use, gpu: LocalGpu | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Interpreter:
    """An interpreter whose PyTorch suits this use and GPU: the user's if there is one, and otherwise our own."""
    users_python, rejections = _find_users_pytorch(use, gpu)
    if users_python is not None:
        return users_python
    try:
        return own_pytorch(use, gpu, progress, proxy)
    except InstallFailed as error:
        if not rejections:
            raise
        # The self-test skips a part on InstallFailed. Here the user's PyTorch is at fault, so the part must fail.
        raise VgpubenchError("\n".join([*rejections, str(error)])) from error


def has_pytorch(use: Use, proxy: Proxy = NO_PROXY) -> bool:
    """Whether `pytorch_for` has a PyTorch for the CPU without downloading one."""
    users_python, _ = _find_users_pytorch(use, gpu=None)
    if users_python is not None:
        return True
    key = _cache_key(_base_python(use, proxy), gpu=None)
    return is_cached("pytorch", key) is not None


def own_pytorch(use: Use, gpu: LocalGpu | None, progress: Progress, proxy: Proxy = NO_PROXY) -> Interpreter:
    """The interpreter of our own PyTorch, which is installed into the user's cache on first use.

    It has an environment of its own, so that a run that needs no PyTorch never downloads it.
    """
    base_python = _base_python(use, proxy)

    def install(folder: Path) -> None:
        with progress.task("Installing PyTorch"):
            uv("venv", "--python", base_python.executable, str(folder / "env"))
            if gpu is None:
                _install_for_cpu(folder / VENV_PYTHON, base_python.version, proxy)
            else:
                # pip's folders of wheels are left out: they may hold the CPU build, which uv would prefer.
                _pip_install(folder / VENV_PYTHON, requirements_for(gpu), proxy)

    folder = cached("pytorch", _cache_key(base_python, gpu), install, needs=VENV_PYTHON)
    python = describe_interpreter(str(folder / VENV_PYTHON))
    if python is None or (use == "serving" and not python.suits_triton):
        raise VgpubenchError(f"The Python in {folder} cannot be used for {use}. Remove that folder, and try again.")
    return python


def requirements_for(gpu: LocalGpu | None) -> tuple[str, ...]:
    """The packages to install. The first is the newest release of PyTorch that runs on this GPU and its driver."""
    if gpu is None:
        cuda = max(PYTORCH_FOR_CUDA)
    else:
        cuda = newest_cuda(gpu.driver, gpu.compute_capability) or min(PYTORCH_FOR_CUDA)
    return (f"torch=={PYTORCH_FOR_CUDA[cuda]}", *_OTHER_REQUIREMENTS)


def _install_for_cpu(python: Path, python_version: str, proxy: Proxy) -> None:
    """Install the CPU build, from pip's folders of wheels or from PyTorch's own index.

    On Linux, PyPI has only the build that brings CUDA with it. That one is installed only if the user allows it.
    """
    torch, *others = requirements_for(gpu=None)
    from_wheel_folders = [f"--find-links={link}" for link in pip_find_links()]
    if _allows_any_build() or sys.platform != "linux":
        _pip_install(python, [*from_wheel_folders, torch, *others], proxy)
        return

    cpu_build = f"{torch}+cpu"
    from_pytorchs_index = ["--torch-backend=cpu"]
    failures = []
    for source in (from_wheel_folders, from_pytorchs_index):
        try:
            _pip_install(python, [*source, cpu_build, *others], proxy)
        except InstallFailed as error:
            failures.append(str(error))
        else:
            return
    mend = (
        "PyTorch's CPU build could not be installed, and the build on PyPI is a download of about 3 GB. "
        f"Let this computer reach download.pytorch.org, or put the wheel of {cpu_build} for Python {python_version} "
        f"into a folder that PIP_FIND_LINKS names, or set {BUILD_VARIABLE}=any to take the build on PyPI."
    )
    raise InstallFailed("\n".join([*failures, mend]))


def _allows_any_build() -> bool:
    allowed_build = os.environ.get(BUILD_VARIABLE) or "cpu"
    if allowed_build not in ("cpu", "any"):
        raise InputError(f"{BUILD_VARIABLE} must be cpu or any, not {allowed_build!r}.")
    return allowed_build == "any"


def _pip_install(python: Path, arguments: Sequence[str], proxy: Proxy) -> None:
    uv("pip", "install", "--python", str(python), *arguments, **proxy)


def _base_python(use: Use, proxy: Proxy) -> Interpreter:
    """The interpreter from which our own environment is made."""
    if use == "serving":
        return python_for_triton(proxy)
    python = describe_interpreter(sys.executable)
    assert python is not None, "the interpreter that runs vgpubench is new enough"
    return python


def _cache_key(base_python: Interpreter, gpu: LocalGpu | None) -> str:
    """The cache's path is part of it, because a virtual environment cannot be moved."""
    version = [int(number) for number in base_python.version.split(".")]
    return fingerprint(requirements_for(gpu), gpu is not None, version, str(cache_root()))


def _find_users_pytorch(use: Use, gpu: LocalGpu | None) -> tuple[Interpreter | None, list[str]]:
    """The first of the user's interpreters whose PyTorch suits, or else None and why each PyTorch was rejected."""
    needs_gpu = gpu is not None and use != "reading"
    named_executable = os.environ.get(INTERPRETER_VARIABLE)
    if named_executable:
        return _named_python(named_executable, use, needs_gpu), []

    rejections = []
    for python in find_interpreters("python3", "python"):
        if "torch" not in python.modules:
            continue
        problem = _why_unsuitable(python, use, needs_gpu)
        if problem is None:
            return python, []
        rejection = f"The PyTorch of {python.executable} was not used, because that Python {problem}."
        if rejection not in rejections:
            rejections.append(rejection)
    return None, rejections


def _named_python(executable: str, use: Use, needs_gpu: bool) -> Interpreter:
    """The interpreter that the user has named. No other may take its place, so it is an error if it does not suit."""
    python = describe_interpreter(executable)
    if python is None:
        raise InputError(f"{INTERPRETER_VARIABLE} names {executable}, which is not Python 3.11 or newer.")
    problem = _why_unsuitable(python, use, needs_gpu)
    if problem is not None:
        raise InputError(f"{INTERPRETER_VARIABLE} names {executable}, which {problem}.")
    return python


def _why_unsuitable(python: Interpreter, use: Use, needs_gpu: bool) -> str | None:
    """The end of a sentence whose subject is the interpreter, or None if it suits."""
    needed_modules = ["torch", "numpy"]
    if use == "training":
        needed_modules += ["PIL", "pydantic"]
    missing_modules = [module for module in needed_modules if module not in python.modules]
    if missing_modules:
        return f"lacks {' and '.join(missing_modules)}"
    if use == "serving" and not python.suits_triton:
        return "is not 3.11 or 3.12 with its shared library (such as the package libpython3.12), which Triton loads"

    build = _describe_build(python.executable)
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
def _describe_build(executable: str) -> _Build | None:
    """Import an interpreter's PyTorch, and ask what it is. That takes seconds, so the answer is kept."""
    description = run_script(executable, _DESCRIBE_BUILD_SCRIPT)
    if description is None:
        return None
    return _Build.model_validate_json(description)
