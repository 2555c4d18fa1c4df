"""What must reach a pod: models, our code and Python packages, each under a name that its content decides.

Pods run stock images and may have no internet, so the packages for an image's Python are installed into our cache.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.image import tenants_sources
from vgpubench.hosts.installer import uv
from vgpubench.hosts.software import ImageRecipe
from vgpubench.hosts.workspace import content_name, files_to_copy, title_of
from vgpubench.platforms.kubernetes.in_pod.archive import files_under
from vgpubench.platforms.kubernetes.pod_facts import PodFacts
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.shipped import shipped

HOLDERS_REQUIREMENTS = shipped("templates") / "holder.txt"
"""The fewest packages with which a module of the agent runs."""

_SECTION = "kubernetes"
_NEWEST_GLIBC = 35
"""The minor version in Ubuntu 22.04. All newer images get the same wheels, and so one entry of the cache."""


@dataclass(frozen=True)
class Bundle:
    """Files that travel together."""

    name: str
    """Its folder within a pod's store."""
    title: str
    folder: Path
    files: Sequence[Path]

    @property
    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.files)


@dataclass(frozen=True)
class Interpreter:
    """The Python of an image, as uv names it."""

    version: str
    platform: str

    @classmethod
    def of(cls, facts: PodFacts, image: str) -> "Interpreter":
        libc, version = facts.libc
        if libc != "glibc":
            raise VgpubenchError(f"The image {image} has no glibc, which LoadGen needs. Use one that is not Alpine's.")
        glibc = min(int(version.split(".")[1]), _NEWEST_GLIBC)
        if glibc < 31:
            glibc = 28  # uv knows only some of the older ones
        return cls(".".join(map(str, facts.python)), f"{facts.machine}-manylinux_2_{glibc}")


USUAL_INTERPRETER = Interpreter("3.12", f"x86_64-manylinux_2_{_NEWEST_GLIBC}")
"""That of all the default images."""


def uploaded(source: Path) -> Bundle:
    """A file, or a folder's files."""
    files = files_to_copy(source)
    folder = source if source.is_dir() else source.parent
    return Bundle(f"files/{content_name(files)}", title_of(source), folder, files)


@cache
def _sources() -> dict[str, str]:
    """Read once, so that all pods of a run get the same code."""
    return tenants_sources()


def software_tag(image: ImageRecipe) -> str:
    """Equal for tenants that have the same image, code and packages."""
    return fingerprint(image.base, _sources(), image.requirements.read_text(encoding="utf-8"))


def code() -> Bundle:
    """The part of vgpubench that runs in a tenant."""

    def write(folder: Path) -> None:
        for name, text in _sources().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())

    return _of_cache_entry(cached(_SECTION, f"code-{fingerprint(_sources())}", write), "the agent")


class Packages:
    """Installs packages for other Pythons than ours."""

    def __init__(self, proxy: Proxy, progress: Progress) -> None:
        self._proxy = proxy
        self._progress = progress

    def pinned(self, requirements: Path, interpreter: Interpreter) -> Bundle:
        """Those of a file that pins them all, with their hashes."""
        key = fingerprint(requirements.read_text(encoding="utf-8"), interpreter)
        arguments = ["--no-deps", "--require-hashes", "--requirements", str(requirements)]
        return self._install(key, arguments, interpreter, "the agent's packages")

    def extra(self, image: ImageRecipe, present: Sequence[str], cuda: str | None, python: Interpreter) -> Bundle | None:
        """Those of the recipe's extra packages that the image lacks, with all that they need. None if it has all."""
        requirements = []
        for package in image.extra_packages.packages if image.extra_packages else ():
            for_its_cuda = package.requirement_for_cuda_12 if (cuda or "").startswith("12.") else None
            if package.module not in present:
                requirements.append(for_its_cuda or package.requirement)
        if not requirements:
            return None
        return self._install(fingerprint(requirements, python), requirements, python, " and ".join(requirements))

    def _install(self, key: str, arguments: Sequence[str], interpreter: Interpreter, title: str) -> Bundle:
        def install(folder: Path) -> None:
            target = ["--python-version", interpreter.version, "--python-platform", interpreter.platform]
            options = ["--target", str(folder), "--only-binary", ":all:", "--python", sys.executable, *target]
            with self._progress.task(f"Downloading {title} for the pods' Python {interpreter.version}"):
                uv("pip", "install", *options, *arguments, **self._proxy)

        return _of_cache_entry(cached(_SECTION, f"packages-{key}", install), title)


def _of_cache_entry(folder: Path, title: str) -> Bundle:
    return Bundle(f"software/{folder.name}", title, folder, files_under(folder))
