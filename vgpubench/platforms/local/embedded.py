"""NVIDIA's Triton server binary, in an environment of its own in the user's cache.

Triton's Python backend silently returns empty tensors with NumPy 2, and the CPU and GPU
builds of ONNX Runtime cannot be installed together, so none of this can live beside vgpubench.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.local.installer import PYTHON, uv
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.control import TritonInstall

_HERE = Path(__file__).parent
_BACKEND = _HERE / "onnx_backend.py"
_INSTALL_FILE = "install.json"
_PYTHONS = ("3.11", "3.12")  # NumPy 1.26 has no wheels for later ones
_DESCRIBE = """
import json, pathlib, sys, sysconfig
version = "%d.%d" % sys.version_info[:2]
folders = [sysconfig.get_config_var("LIBDIR"), sys.base_prefix + "/lib"]
folders.append(f"{folders[0]}/{sysconfig.get_config_var('MULTIARCH')}")
found = [folder for folder in folders if pathlib.Path(f"{folder}/libpython{version}.so.1.0").exists()]
print(json.dumps({"version": version, "library": found[0] if found else None}))
"""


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


def embedded_triton(gpu: bool, progress: Progress) -> TritonInstall:
    """Install the server on first use, and say how to start it."""
    if reason := why_unavailable():
        raise VgpubenchError(f"Cannot run here: {reason}.")
    flavour = "gpu" if gpu else "cpu"
    requirements = _HERE / f"triton-{flavour}.txt"
    key = fingerprint(requirements.read_text(), _BACKEND.read_text(), str(cache_root()))

    def build(folder: Path) -> None:
        with progress.task(f"Installing the embedded Triton for the {flavour.upper()}"):
            install = _install(folder, requirements)
        (folder / _INSTALL_FILE).write_text(install.model_dump_json(), encoding="utf-8")

    folder = cached("triton", f"{flavour}-{key}", build, needs=PYTHON)
    install = TritonInstall.model_validate_json((folder / _INSTALL_FILE).read_bytes())
    # Triton's interpreter ignores PYTHONHOME, and takes its standard library from the first python3 on the PATH.
    path = {"PATH": f"{(folder / PYTHON).parent}:{os.environ.get('PATH', os.defpath)}"}
    if users := os.environ.get("LD_LIBRARY_PATH"):  # the driver's libraries may be found through nothing else
        path["LD_LIBRARY_PATH"] = f"{install.environment['LD_LIBRARY_PATH']}:{users}"
    return install.model_copy(update={"environment": install.environment | path})


def _install(folder: Path, requirements: Path) -> TritonInstall:
    interpreter, python = _find_python()
    uv("venv", "--python", interpreter, str(folder / "env"))
    uv(
        *("pip", "install", "--python", str(folder / PYTHON)),
        *("--no-deps", "--compile-bytecode", "--require-hashes", "--requirements", str(requirements)),
    )
    packages = folder / f"env/lib/python{python['version']}/site-packages"
    server = packages / "pytriton/tritonserver"
    backends = folder / "backends"
    shutil.copytree(server / "backends/python", backends / "python")
    stub = shutil.copy(
        server / "python_backend_stubs" / python["version"] / "triton_python_backend_stub",
        backends / "python",
    )
    for program in (Path(stub), server / "bin/tritonserver"):
        program.chmod(0o755)
    (backends / "onnxruntime").mkdir()
    shutil.copy(_BACKEND, backends / "onnxruntime/model.py")
    runtime = next(packages.glob("onnxruntime*.dist-info")).name.removesuffix(".dist-info")
    return TritonInstall(
        executable=str(server / "bin/tritonserver"),
        arguments=(f"--backend-directory={backends}",),
        environment={
            "LD_LIBRARY_PATH": f"{packages / 'nvidia_pytriton.libs'}:{python['library']}",
            "VGPUBENCH_TRITON_PACKAGES": str(packages),
        },
        versions={"onnxruntime": runtime.partition("-")[2], "server": "embedded"},
    )


def _find_python() -> tuple[str, dict[str, str]]:
    """An interpreter with a shared library, which Triton loads. One is fetched if none is installed."""
    candidates = [sys.executable, *(shutil.which(f"python{version}") for version in _PYTHONS)]
    for candidate in candidates:
        if candidate and (python := _describe(candidate)):
            return candidate, python
    try:
        home = {"UV_PYTHON_INSTALL_DIR": str(cache_root() / "python")}
        uv("python", "install", "--no-bin", _PYTHONS[-1], **home)
        fetched = uv("python", "find", "--system", "--managed-python", _PYTHONS[-1], **home).strip()
        if python := _describe(fetched):
            return fetched, python
        raise VgpubenchError(f"{fetched} has no shared library.")
    except VgpubenchError as error:
        raise VgpubenchError(
            "The embedded Triton needs Python 3.11 or 3.12 with its shared library. None is on the PATH, "
            "and fetching one failed. Let it reach github.com, or put one on the PATH, such as Debian 12's "
            f"`python3.11` with `libpython3.11`.\n{error}"
        ) from error


def _describe(interpreter: str) -> dict[str, str] | None:
    answer = subprocess.run([interpreter, "-I", "-c", _DESCRIBE], capture_output=True, text=True)
    python: dict[str, str] = json.loads(answer.stdout) if answer.returncode == 0 else {}
    return python if python.get("library") and python["version"] in _PYTHONS else None
