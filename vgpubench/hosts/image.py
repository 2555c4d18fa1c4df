"""A container image: built once, and brought to each machine that lacks it."""

import io
import shlex
import tarfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from vgpubench.cache import cached, is_cached
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import CommandResult, ThisComputer
from vgpubench.hosts.software import ImageRecipe
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.workspace import Workspace, read_in_chunks
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.shipped import PACKAGE, shipped
from vgpubench.spec.lab import Lab

AGENT_FOLDER = "/opt/vgpubench"
"""Where an image holds the agent and its Python packages."""

_TENANTS_SOURCES = (
    "__init__.py",
    "_version.py",
    "own_package.py",
    "agent/**/*.py",
    "schema/**/*.py",
    "kinds/__init__.py",
    "kinds/*/__init__.py",
    "kinds/*/runner/**/*.py",
)
"""The files of vgpubench that run in a tenant."""
_BASE_LINE = "FROM ${BASE}"
_ARCHIVE = "image.tar"
_SLOW_S = 7200
"""Building, saving and loading some 20 GB can be silent for long."""


class Image:
    """An image with the agent in it.

    Its tag is a hash of what it is built from, so a machine that has the tag has the right agent.
    """

    def __init__(self, recipe: ImageRecipe, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress
        self._base = recipe.base
        self._context = build_context(recipe)
        self._publishing = threading.Lock()
        self._is_published = False
        self.tag = fingerprint(recipe.base, self._context)
        self.name = f"vgpubench-agent:{self.tag}"
        if lab.container.registry:
            self.name = f"{lab.container.registry}/{self.name}"
        self._cache_key = fingerprint(self.name)

    def bring_to(self, workspace: Workspace, docker: Docker) -> None:
        """Make sure that a machine has it. An archive that `fetch` left for an air gap comes before a registry."""
        if workspace.patiently(lambda: docker.has_image(self.name)):
            return
        if self._lab.container.registry and not is_cached("images", self._cache_key):
            self._pull(workspace, docker)
        else:
            self._send(workspace, docker)

    def archive(self) -> Path:
        """The image as a file in the user's cache. It is built on first use."""
        return cached("images", self._cache_key, self._save) / _ARCHIVE

    def _send(self, workspace: Workspace, docker: Docker) -> None:
        archive = self.archive()
        if docker.has_image(self.name):  # this is the machine that has just built it
            return
        with self._progress.task(f"Pushing the image to {docker.host.name}") as update:

            def load() -> CommandResult:
                return docker("load", stdin=read_in_chunks(archive, update), limit_s=_SLOW_S)

            loading = workspace.patiently(load)
        loading.check("load the image")

    def _pull(self, workspace: Workspace, docker: Docker) -> None:
        pull_script = workspace.write("pull.sh", f"docker pull {shlex.quote(self.name)}\n".encode())

        def pull() -> CommandResult:
            return workspace.run_detached(pull_script, "", sudo=docker.needs_sudo, limit_s=_SLOW_S)

        with self._progress.task(f"Pulling the image on {docker.host.name}"):
            first_attempt = pull()
            if not first_attempt.ok:
                self._publish()
                pull().check("pull the image")

    def _publish(self) -> None:
        """Push it to the registry once, however many machines miss it there at the same time."""
        with self._publishing:
            if self._is_published:
                return
            with self._builder() as docker:
                self._build(docker)
                docker("push", self.name, limit_s=_SLOW_S).check("push the image to the registry")
            self._is_published = True

    def _save(self, folder: Path) -> None:
        with self._builder() as docker:
            self._build(docker)
            with self._progress.task("Saving the image"), (folder / _ARCHIVE).open("wb") as file:
                docker("save", self.name, into=file, limit_s=_SLOW_S).check("save the image")

    @contextmanager
    def _builder(self) -> Iterator[Docker]:
        """Docker on the machine that builds the lab's images."""
        address = self._lab.container.build_on
        if address is None:
            yield Docker(ThisComputer())
            return
        with closing(SshHost(address, self._lab.ssh, self._lab.login_for(address))) as host:
            yield Docker(host)

    def _build(self, docker: Docker) -> None:
        version = docker("version")
        if not version.ok:
            raise VgpubenchError(
                f"Docker does not work on {docker.host.name}, so the image cannot be built: {version.err.strip()}\n"
                "Install it, or name a lab machine that has it as `container.build_on`."
            )
        if docker.has_image(self.name):
            return
        options = ["--platform", "linux/amd64", "--network", "host"]
        for name, value in {"BASE": self._base, **self._lab.proxy_environment}.items():
            options += ["--build-arg", f"{name}={value}"]
        with self._progress.task(f"Building the image from {self._base} on {docker.host.name}"):
            building = docker("build", *options, "--tag", self.name, "-", stdin=_tar(self._context), limit_s=_SLOW_S)
        building.check("build the image")


def tenants_sources() -> dict[str, str]:
    """The text of each file of vgpubench that runs in a tenant, by a path that begins with `vgpubench/`."""
    sources = {}
    for pattern in _TENANTS_SOURCES:
        for path in sorted(PACKAGE.glob(pattern)):
            sources[path.relative_to(PACKAGE.parent).as_posix()] = path.read_text(encoding="utf-8")
    return sources


def build_context(recipe: ImageRecipe) -> dict[str, str]:
    """The files that Docker builds from, by their path."""
    context = tenants_sources()
    context["agent.txt"] = recipe.requirements.read_text(encoding="utf-8")
    dockerfile = (shipped("templates") / "Dockerfile").read_text(encoding="utf-8")
    if recipe.extra_layers:
        dockerfile = dockerfile.replace(_BASE_LINE, f"{_BASE_LINE}\n\n{recipe.extra_layers}")
    if not recipe.keeps_entrypoint:
        dockerfile = dockerfile.replace(_BASE_LINE, f"{_BASE_LINE}\n\nENTRYPOINT []")
    context["Dockerfile"] = dockerfile
    return context


def _tar(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            content = text.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
