"""The Python interpreters of this computer, and what each of them has."""

import shutil
import subprocess
import sys

from pydantic import ValidationError

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.kinds.common.installer import InstallFailed, uv
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import Frozen
from vgpubench.schema.control import TorchInstall

TRITON_PYTHONS = ("3.11", "3.12")  # NumPy 1.26 has no wheels for later ones

_LIMIT_S = 300
_DESCRIBE = """
import importlib.util, json, pathlib, sys, sysconfig
version = "%d.%d" % sys.version_info[:2]
folders = [sysconfig.get_config_var("LIBDIR"), sys.base_prefix + "/lib"]
folders.append(f"{folders[0]}/{sysconfig.get_config_var('MULTIARCH')}")
found = [folder for folder in folders if pathlib.Path(f"{folder}/libpython{version}.so.1.0").exists()]
print(json.dumps({
    "executable": sys.executable,
    "version": version,
    "library_folder": found[0] if found else None,
    "path": sys.path,
    "modules": [name for name in ("torch", "numpy", "PIL", "pydantic") if importlib.util.find_spec(name)],
}))
"""


class Interpreter(Frozen):
    executable: str
    version: str
    """Such as `3.12`."""
    library_folder: str | None
    """Holds its shared library, which Triton loads. None if it has none."""
    path: tuple[str, ...]
    modules: tuple[str, ...]
    """Of those that PyTorch's work needs, the ones that it has."""

    @property
    def suits_triton(self) -> bool:
        return self.version in TRITON_PYTHONS and self.library_folder is not None

    def as_install(self) -> TorchInstall:
        return TorchInstall(python=self.executable, packages=self.path)


def ask(executable: str, code: str) -> str | None:
    """The last line that the code prints. None if it fails, as it does before Python 3.11."""
    try:
        # -P keeps the files of the user's folder from being imported.
        done = subprocess.run([executable, "-P", "-c", code], capture_output=True, text=True, timeout=_LIMIT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = done.stdout.splitlines()
    return lines[-1] if done.returncode == 0 and lines else None


def describe(executable: str) -> Interpreter | None:
    try:
        return Interpreter.model_validate_json(ask(executable, _DESCRIBE) or "")
    except ValidationError:
        return None


def python_for_triton(proxy: Proxy = NO_PROXY) -> Interpreter:
    """An interpreter that Triton can load. One is fetched if none is installed."""
    candidates = [sys.executable, *(shutil.which(f"python{version}") for version in TRITON_PYTHONS)]
    for candidate in filter(None, candidates):
        python = describe(candidate)
        if python is not None and python.suits_triton:
            return python
    try:
        return _fetch_python(proxy)
    except VgpubenchError as error:
        raise InstallFailed(
            "The embedded Triton needs Python 3.11 or 3.12 with its shared library. None is on the PATH, "
            "and fetching one failed. Let it reach github.com, or put one on the PATH, such as Debian 12's "
            f"`python3.11` with `libpython3.11`.\n{error}"
        ) from error


def _fetch_python(proxy: Proxy) -> Interpreter:
    home = {"UV_PYTHON_INSTALL_DIR": str(cache_root() / "python")}
    uv("python", "install", "--no-bin", TRITON_PYTHONS[-1], **home, **proxy)
    fetched = uv("python", "find", "--system", "--managed-python", TRITON_PYTHONS[-1], **home).strip()
    python = describe(fetched)
    if python is None or not python.suits_triton:
        raise VgpubenchError(f"{fetched} has no shared library.")
    return python
