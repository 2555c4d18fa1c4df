"""The Python interpreters of this computer, and what each of them has."""

import shutil
import subprocess
import sys
from collections.abc import Iterator

from pydantic import ValidationError

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.installer import InstallFailed, uv
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import Frozen
from vgpubench.schema.control import TorchInstall

TRITON_PYTHONS = ("3.11", "3.12")
"""The versions that the embedded Triton can load. It needs NumPy 1.26, which has no wheels for later ones."""

_SCRIPT_LIMIT_S = 300
_DESCRIBE_SCRIPT = """
import importlib.util, json, os, sys, sysconfig

version = "%d.%d" % sys.version_info[:2]
libdir = sysconfig.get_config_var("LIBDIR")
multiarch = sysconfig.get_config_var("MULTIARCH")
library_folder = None
for folder in (libdir, f"{sys.base_prefix}/lib", f"{libdir}/{multiarch}"):
    if os.path.exists(f"{folder}/libpython{version}.so.1.0"):
        library_folder = folder
        break
print(json.dumps({
    "executable": sys.executable,
    "version": version,
    "library_folder": library_folder,
    "path": sys.path,
    "modules": [name for name in ("torch", "numpy", "PIL", "pydantic") if importlib.util.find_spec(name)],
}))
"""


class Interpreter(Frozen):
    """A Python interpreter, as it describes itself."""

    executable: str
    version: str
    """Such as `3.12`."""
    library_folder: str | None
    """The folder of its shared library, which Triton loads. None if it has no such library."""
    path: tuple[str, ...]
    """Its `sys.path`."""
    modules: tuple[str, ...]
    """Which of `torch`, `numpy`, `PIL` and `pydantic` it has."""

    @property
    def suits_triton(self) -> bool:
        """Whether Triton's Python backend can load it."""
        return self.version in TRITON_PYTHONS and self.library_folder is not None

    def as_install(self) -> TorchInstall:
        """What an agent needs to know to start this interpreter."""
        return TorchInstall(python=self.executable, packages=self.path)


def run_script(executable: str, script: str) -> str | None:
    """Run a script in an interpreter, and return the last line that it prints. None if it fails or prints nothing."""
    # -P keeps the files of the user's folder from being imported. A Python older than 3.11 refuses that flag.
    command = [executable, "-P", "-c", script]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=_SCRIPT_LIMIT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = result.stdout.splitlines()
    if result.returncode != 0 or not lines:
        return None
    return lines[-1]


def describe_interpreter(executable: str) -> Interpreter | None:
    """Ask an interpreter what it is and has. None if the program is not Python 3.11 or newer."""
    description = run_script(executable, _DESCRIBE_SCRIPT)
    if description is None:
        return None
    try:
        return Interpreter.model_validate_json(description)
    except ValidationError:
        return None


def find_interpreters(*names: str) -> Iterator[Interpreter]:
    """The interpreter that runs vgpubench, and then those that have these names on the PATH."""
    executables = [sys.executable]
    for name in names:
        executable = shutil.which(name)
        if executable is not None and executable not in executables:
            executables.append(executable)
    for executable in executables:
        python = describe_interpreter(executable)
        if python is not None:
            yield python


def python_for_triton(proxy: Proxy = NO_PROXY) -> Interpreter:
    """An interpreter that Triton can load. One is downloaded if none is installed."""
    names = [f"python{version}" for version in TRITON_PYTHONS]
    for python in find_interpreters(*names):
        if python.suits_triton:
            return python
    try:
        return _download_python(proxy)
    except VgpubenchError as error:
        raise InstallFailed(
            "The embedded Triton needs Python 3.11 or 3.12 with its shared library. None is on the PATH, "
            "and fetching one failed. Let it reach github.com, or put one on the PATH, such as Debian 12's "
            f"`python3.11` with `libpython3.11`.\n{error}"
        ) from error


def _download_python(proxy: Proxy) -> Interpreter:
    version = TRITON_PYTHONS[-1]
    in_our_cache = {"UV_PYTHON_INSTALL_DIR": str(cache_root() / "python")}
    uv("python", "install", "--no-bin", version, **in_our_cache, **proxy)
    executable = uv("python", "find", "--system", "--managed-python", version, **in_our_cache).strip()
    python = describe_interpreter(executable)
    if python is None or not python.suits_triton:
        raise VgpubenchError(f"{executable} has no shared library.")
    return python
