"""NVIDIA's Triton server binary, in an environment of its own in the user's cache.

Triton's Python backend silently returns empty tensors with NumPy 2, and the CPU and GPU
builds of ONNX Runtime cannot be installed together, so ONNX Runtime's server cannot live beside vgpubench.
"""

import importlib.metadata
import os
import platform
import shutil
import sys
from pathlib import Path

from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError
from vgpubench.kinds.common.installer import PYTHON, uv
from vgpubench.kinds.common.interpreters import Interpreter, python_for_triton
from vgpubench.kinds.inference.runner.job import TritonInstall
from vgpubench.kinds.inference.runner.pytorch.files import PATH_VARIABLE
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint

_HERE = Path(__file__).parent
_BACKEND = _HERE / "onnx_backend.py"
_SERVER_REQUIREMENTS = _HERE / "triton-server.txt"
_SERVER_PACKAGE = "nvidia-pytriton"
_INSTALL_FILE = "install.json"


def why_unavailable() -> str | None:
    libc, release = platform.libc_ver()
    if sys.platform == "linux" and platform.machine() == "x86_64" and libc == "glibc":
        if tuple(int(part) for part in release.split(".")[:2]) >= (2, 35):
            return None
        found = f"has glibc {release}"
    else:
        found = f"runs {platform.system()} on {platform.machine()}"
    return (
        f"the embedded Triton needs Linux on x86-64 with glibc 2.35 or newer, and this computer {found}. "
        "It can still drive a remote lab"
    )


def embedded_triton(gpu: bool, progress: Progress, proxy: Proxy = NO_PROXY) -> TritonInstall:
    """Install the server with ONNX Runtime on first use, and say how to start it."""
    _refuse_if_unavailable()
    flavour = "gpu" if gpu else "cpu"
    requirements = _HERE / f"triton-{flavour}.txt"
    key = fingerprint(requirements.read_text(), _BACKEND.read_text(), str(cache_root()))

    def build(folder: Path) -> None:
        with progress.task(f"Installing the embedded Triton for the {flavour.upper()}"):
            install = _install_with_onnx_runtime(folder, requirements, proxy)
        (folder / _INSTALL_FILE).write_text(install.model_dump_json(), encoding="utf-8")

    folder = cached("triton", f"{flavour}-{key}", build, needs=PYTHON)
    install = TritonInstall.model_validate_json((folder / _INSTALL_FILE).read_bytes())
    return _with_users_paths(install, folder / PYTHON)


def embedded_triton_with(pytorch: Interpreter, progress: Progress, proxy: Proxy = NO_PROXY) -> TritonInstall:
    """Say how to start the server so that its Python backend is this interpreter, which has PyTorch."""
    _refuse_if_unavailable()
    packages = _server_packages(progress, proxy)
    key = fingerprint(str(packages), _SERVER_REQUIREMENTS.read_text(), pytorch.version)
    folder = cached("triton", f"programs-{key}", lambda folder: _copy_programs(packages, pytorch, folder))
    install = _started_from(folder, packages, pytorch, {PATH_VARIABLE: os.pathsep.join(pytorch.path)})
    return _with_users_paths(install, Path(pytorch.executable))


def _refuse_if_unavailable() -> None:
    if reason := why_unavailable():
        raise VgpubenchError(f"Cannot run here: {reason}.")


def _install_with_onnx_runtime(folder: Path, requirements: Path, proxy: Proxy) -> TritonInstall:
    python = python_for_triton(proxy)
    uv("venv", "--python", python.executable, str(folder / "env"))
    uv(
        *("pip", "install", "--python", str(folder / PYTHON)),
        *("--no-deps", "--compile-bytecode", "--require-hashes", "--requirements", str(requirements)),
        **proxy,
    )
    packages = folder / f"env/lib/python{python.version}/site-packages"
    _copy_programs(packages, python, folder)
    (folder / "backends/onnxruntime").mkdir()
    shutil.copy(_BACKEND, folder / "backends/onnxruntime/model.py")

    install = _started_from(folder, packages, python, {"VGPUBENCH_TRITON_PACKAGES": str(packages)})
    runtime = next(packages.glob("onnxruntime*.dist-info")).name.removesuffix(".dist-info")
    return install.model_copy(update={"versions": {"onnxruntime": runtime.partition("-")[2], **install.versions}})


def _server_packages(progress: Progress, proxy: Proxy) -> Path:
    """The folder that holds the server's package. One that is installed beside vgpubench needs no network."""
    requirements = _SERVER_REQUIREMENTS.read_text()
    for installed in importlib.metadata.distributions(name=_SERVER_PACKAGE):
        if f"{_SERVER_PACKAGE}=={installed.version} " in requirements:
            return Path(str(installed.locate_file("")))

    def build(folder: Path) -> None:
        with progress.task("Installing the embedded Triton"):
            uv(
                *("pip", "install", "--python", sys.executable, "--target", str(folder)),
                *("--no-deps", "--require-hashes", "--requirements", str(_SERVER_REQUIREMENTS)),
                **proxy,
            )

    return cached("triton", f"server-{fingerprint(requirements)}", build)


def _copy_programs(packages: Path, python: Interpreter, folder: Path) -> None:
    """The package holds them without the right to execute, and with one backend stub for each version of Python."""
    server = packages / "pytriton/tritonserver"
    backend = folder / "backends/python"
    shutil.copytree(server / "backends/python", backend)
    stub = shutil.copy(server / "python_backend_stubs" / python.version / "triton_python_backend_stub", backend)
    executable = shutil.copy(server / "bin/tritonserver", folder)
    for program in (stub, executable):
        Path(program).chmod(0o755)


def _started_from(folder: Path, packages: Path, python: Interpreter, variables: dict[str, str]) -> TritonInstall:
    libraries = f"{packages / 'nvidia_pytriton.libs'}:{python.library_folder}"
    return TritonInstall(
        executable=str(folder / "tritonserver"),
        arguments=(f"--backend-directory={folder / 'backends'}",),
        environment={"LD_LIBRARY_PATH": libraries, **variables},
        versions={"server": "embedded"},
    )


def _with_users_paths(install: TritonInstall, python: Path) -> TritonInstall:
    # Triton's interpreter ignores PYTHONHOME, and takes its standard library from the first python3 on the PATH.
    paths = {"PATH": f"{python.parent}:{os.environ.get('PATH', os.defpath)}"}
    users_libraries = os.environ.get("LD_LIBRARY_PATH")
    if users_libraries:  # the driver's libraries may be found through nothing else
        paths["LD_LIBRARY_PATH"] = f"{install.environment['LD_LIBRARY_PATH']}:{users_libraries}"
    return install.model_copy(update={"environment": install.environment | paths})
