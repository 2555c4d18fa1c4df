"""Installs the embedded Triton: NVIDIA's server binary from the `nvidia-pytriton` package, run without a container.

The package has only Triton's Python backend. For ONNX models, `onnx_backend.py` runs ONNX Runtime in that backend, in
a Python environment of its own in the user's cache. It cannot share vgpubench's, because the backend silently returns
empty tensors with NumPy 2, and ONNX Runtime's CPU and GPU builds cannot be installed together.
"""

import importlib.metadata
import os
import platform
import shutil
import sys
from pathlib import Path

from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.installer import VENV_PYTHON, uv
from vgpubench.kinds.common.interpreters import Interpreter, python_for_triton
from vgpubench.kinds.inference.runner.job import TritonInstall
from vgpubench.kinds.inference.runner.pytorch.files import PATH_VARIABLE
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint

_HERE = Path(__file__).parent
_ONNX_BACKEND = _HERE / "onnx_backend.py"
"""Its text is part of the cache key, so any edit to it makes every user install the server again."""
_SERVER_REQUIREMENTS = _HERE / "triton-server.txt"
_SERVER_PACKAGE = "nvidia-pytriton"
_INSTALL_FILE = "install.json"
_MIN_GLIBC = (2, 35)
_BACKENDS_TEMPORARY_PATH = b"/tmp/python_env_"
_OUR_TEMPORARY_PATH = "./python_backend"
"""It takes the other's place in a library, so it has the same length."""


def why_unavailable() -> str | None:
    """Why this computer cannot run the embedded Triton, as a clause for a message. None if it can."""
    libc, libc_version = platform.libc_ver()
    if sys.platform != "linux" or platform.machine() != "x86_64" or libc != "glibc":
        obstacle = f"runs {platform.system()} on {platform.machine()}"
    elif _major_and_minor(libc_version) < _MIN_GLIBC:
        obstacle = f"has glibc {libc_version}"
    else:
        return None
    return (
        f"the embedded Triton needs Linux on x86-64 with glibc 2.35 or newer, and this computer {obstacle}. "
        "It can still drive a remote lab"
    )


def embedded_triton(gpu: bool, progress: Progress, proxy: Proxy = NO_PROXY) -> TritonInstall:
    """How to start a Triton that serves ONNX models. It is installed, with ONNX Runtime, on first use."""
    _refuse_if_unavailable()
    device = "gpu" if gpu else "cpu"
    requirements = _HERE / f"triton-{device}.txt"

    def build(folder: Path) -> None:
        with progress.task(f"Installing the embedded Triton for the {device.upper()}"):
            install = _install_with_onnx_runtime(folder, requirements, proxy)
        (folder / _INSTALL_FILE).write_text(install.model_dump_json(), encoding="utf-8")

    # The environment holds absolute paths, so a cache that was moved needs a new one.
    key = fingerprint(requirements.read_text(), _ONNX_BACKEND.read_text(), str(cache_root()), _OUR_TEMPORARY_PATH)
    folder = cached("triton", f"{device}-{key}", build, needs=VENV_PYTHON)
    install = TritonInstall.model_validate_json((folder / _INSTALL_FILE).read_bytes())
    return _with_search_paths(install, folder / VENV_PYTHON)


def embedded_triton_with(pytorch: Interpreter, progress: Progress, proxy: Proxy = NO_PROXY) -> TritonInstall:
    """How to start a Triton for the `pytorch` provider. Its Python backend runs in this interpreter."""
    _refuse_if_unavailable()
    site_packages = _server_site_packages(progress, proxy)

    def build(folder: Path) -> None:
        _copy_executables(site_packages, pytorch, folder)

    key = fingerprint(str(site_packages), _SERVER_REQUIREMENTS.read_text(), pytorch.version, _OUR_TEMPORARY_PATH)
    folder = cached("triton", f"programs-{key}", build)
    variables = {PATH_VARIABLE: os.pathsep.join(pytorch.path)}
    install = _describe_install(folder, site_packages, pytorch, variables)
    return _with_search_paths(install, Path(pytorch.executable))


def _major_and_minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])


def _refuse_if_unavailable() -> None:
    reason = why_unavailable()
    if reason is not None:
        raise VgpubenchError(f"Cannot run here: {reason}.")


def _install_with_onnx_runtime(folder: Path, requirements: Path, proxy: Proxy) -> TritonInstall:
    python = python_for_triton(proxy)
    uv("venv", "--python", python.executable, str(folder / "env"))
    _install_pinned(requirements, ["--python", str(folder / VENV_PYTHON), "--compile-bytecode"], proxy)

    site_packages = folder / f"env/lib/python{python.version}/site-packages"
    _copy_executables(site_packages, python, folder)
    backend_folder = folder / "backends/onnxruntime"
    backend_folder.mkdir()
    shutil.copy(_ONNX_BACKEND, backend_folder / "model.py")

    install = _describe_install(folder, site_packages, python, {"VGPUBENCH_TRITON_PACKAGES": str(site_packages)})
    versions = {"onnxruntime": _onnx_runtime_version(site_packages), **install.versions}
    return install.model_copy(update={"versions": versions})


def _install_pinned(requirements: Path, options: list[str], proxy: Proxy) -> None:
    """Install exactly the files that a lock file lists. `options` tell uv where."""
    uv("pip", "install", *options, "--no-deps", "--require-hashes", "--requirements", str(requirements), **proxy)


def _onnx_runtime_version(site_packages: Path) -> str:
    """The version of `onnxruntime` or `onnxruntime-gpu`, whichever is installed."""
    metadata_folder = next(site_packages.glob("onnxruntime*.dist-info"))
    return importlib.metadata.Distribution.at(metadata_folder).version


def _server_site_packages(progress: Progress, proxy: Proxy) -> Path:
    """The folder that holds the server's package. If it is installed beside vgpubench, nothing is downloaded."""
    requirements = _SERVER_REQUIREMENTS.read_text()
    for installed in importlib.metadata.distributions(name=_SERVER_PACKAGE):
        is_pinned_version = f"{_SERVER_PACKAGE}=={installed.version} " in requirements
        if is_pinned_version:
            return Path(str(installed.locate_file("")))

    def build(folder: Path) -> None:
        with progress.task("Installing the embedded Triton"):
            _install_pinned(_SERVER_REQUIREMENTS, ["--python", sys.executable, "--target", str(folder)], proxy)

    return cached("triton", f"server-{fingerprint(requirements)}", build)


def _copy_executables(site_packages: Path, python: Interpreter, folder: Path) -> None:
    """Copy the server and its Python backend into `folder`, ready to run.

    The package holds them without the right to execute, and with one backend stub for each version of Python.
    """
    packaged = site_packages / "pytriton/tritonserver"
    backend_folder = folder / "backends/python"
    shutil.copytree(packaged / "backends/python", backend_folder)
    packaged_stub = packaged / "python_backend_stubs" / python.version / "triton_python_backend_stub"
    stub = shutil.copy(packaged_stub, backend_folder)
    server = shutil.copy(packaged / "bin/tritonserver", folder)
    for executable in (stub, server):
        Path(executable).chmod(0o755)
    _keep_out_of_tmp(backend_folder / "libtriton_python.so")


def _keep_out_of_tmp(library: Path) -> None:
    """Have our copy of the Python backend make its temporary folder in the current one, which is the agent's.

    The path is compiled in, whatever `TMPDIR` says, and only an orderly exit removes that folder. Nothing tells which
    of the folders in `/tmp` was a killed server's, so they could not be removed without touching other servers'.
    """
    content = library.read_bytes()
    library.write_bytes(content.replace(_BACKENDS_TEMPORARY_PATH, _OUR_TEMPORARY_PATH.encode()))


def _describe_install(
    folder: Path, site_packages: Path, python: Interpreter, variables: dict[str, str]
) -> TritonInstall:
    """How to start the executables in `folder`. `variables` tell the Python backend where its packages are."""
    library_path = f"{site_packages / 'nvidia_pytriton.libs'}:{python.library_folder}"
    return TritonInstall(
        executable=str(folder / "tritonserver"),
        arguments=(f"--backend-directory={folder / 'backends'}",),
        environment={"LD_LIBRARY_PATH": library_path, **variables},
        versions={"server": "embedded"},
    )


def _with_search_paths(install: TritonInstall, python: Path) -> TritonInstall:
    """Add the user's `PATH` and `LD_LIBRARY_PATH`. They can change between runs, so they are not cached."""
    environment = dict(install.environment)

    # Triton's interpreter ignores PYTHONHOME, and takes its standard library from the first python3 on the PATH.
    users_path = os.environ.get("PATH", os.defpath)
    environment["PATH"] = f"{python.parent}:{users_path}"

    users_library_path = os.environ.get("LD_LIBRARY_PATH")
    if users_library_path:  # it may be the only way to the driver's libraries
        environment["LD_LIBRARY_PATH"] += f":{users_library_path}"
    return install.model_copy(update={"environment": environment})
