"""The container image: built once, and brought to each machine that lacks it."""

import io
import shlex
import tarfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from jinja2 import Template

from vgpubench.cache import cached, is_cached
from vgpubench.errors import VgpubenchError
from vgpubench.gpus.software import PYTORCH_FOR_CUDA
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import ThisComputer
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.workspace import Workspace, read_in_chunks
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.shipped import PACKAGE, shipped
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

PYTORCH_FOLDER = "/opt/vgpubench-pytorch"

_ARCHIVE = "image.tar"
_SLOW_S = 7200
"""Building, saving and loading some 20 GB can be silent for long."""


ImageKind = Literal["triton", "triton-pytorch", "training"]


def image_kind(scenario: Scenario, lab: Lab) -> ImageKind:
    """PyTorch adds several GB to Triton's image, so only a scenario that serves with it gets it."""
    if scenario.is_distributed:
        return "training"
    return "triton-pytorch" if "pytorch" in providers_of(scenario, lab) else "triton"


class Image:
    """Its tag is a hash of what it is built from, so a machine that has the tag has the right agent."""

    def __init__(self, lab: Lab, progress: Progress, kind: ImageKind) -> None:
        self._lab = lab
        self._progress = progress
        self._base = f"{lab.container.triton_image}:{lab.container.triton_tag}"
        if kind == "training":
            self._base = f"{lab.training.image}:{lab.training.tag}"
        self._context = _context(kind)
        self._publishing = threading.Lock()
        self._published = False
        self.tag = fingerprint(self._base, {name: data.decode() for name, data in self._context.items()})
        self.name = "/".join(filter(None, [lab.container.registry, f"vgpubench-agent:{self.tag}"]))
        self._key = fingerprint(self.name)

    def bring_to(self, workspace: Workspace, docker: Docker) -> None:
        if workspace.patiently(lambda: docker.has_image(self.name)):
            return
        if self._lab.container.registry and not is_cached("images", self._key):  # `fetch` left one for an air gap
            self._pull(workspace, docker)
            return
        archive = self.archive()
        if not docker.has_image(self.name):  # this may be the machine that built it
            with self._progress.task(f"Pushing the image to {docker.host.name}") as update:
                done = workspace.patiently(
                    lambda: docker("load", stdin=read_in_chunks(archive, update), limit_s=_SLOW_S)
                )
            done.check("load the image")

    def archive(self) -> Path:
        return cached("images", self._key, self._save) / _ARCHIVE

    def _pull(self, workspace: Workspace, docker: Docker) -> None:
        path = workspace.write("pull.sh", f"docker pull {shlex.quote(self.name)}\n".encode())
        with self._progress.task(f"Pulling the image on {docker.host.name}"):
            if workspace.run_detached(path, "", sudo=docker.needs_sudo, limit_s=_SLOW_S).ok:
                return
            with self._publishing:
                if not self._published:
                    with self._built() as builder:
                        builder("push", self.name, limit_s=_SLOW_S).check("push the image to the registry")
                    self._published = True
            workspace.run_detached(path, "", sudo=docker.needs_sudo, limit_s=_SLOW_S).check("pull the image")

    def _save(self, folder: Path) -> None:
        with self._built() as builder, self._progress.task("Saving the image"), (folder / _ARCHIVE).open("wb") as file:
            builder("save", self.name, into=file, limit_s=_SLOW_S).check("save the image")

    @contextmanager
    def _built(self) -> Iterator[Docker]:
        address = self._lab.container.build_on
        if address is None:
            yield self._build(Docker(ThisComputer()))
            return
        own = next((machine for machine in self._lab.bare_metal if machine.address == address), None)
        with closing(SshHost(address, self._lab.ssh, own)) as host:
            yield self._build(Docker(host))

    def _build(self, docker: Docker) -> Docker:
        if not (answer := docker("version")).ok:
            raise VgpubenchError(
                f"Docker does not work on {docker.host.name}, so the image cannot be built: {answer.err.strip()}\n"
                "Install it, or name a lab machine that has it as `container.build_on`."
            )
        if not docker.has_image(self.name):
            variables = {"BASE": self._base, **self._lab.proxy_environment}
            arguments = [word for name, value in variables.items() for word in ("--build-arg", f"{name}={value}")]
            with self._progress.task(f"Building the image from {self._base} on {docker.host.name}"):
                docker(
                    *("build", "--platform", "linux/amd64", "--network", "host", *arguments, "--tag", self.name, "-"),
                    stdin=_tar(self._context),
                    limit_s=_SLOW_S,
                ).check("build the image")
        return docker


def _context(kind: ImageKind) -> dict[str, bytes]:
    sources = [PACKAGE / "__init__.py", PACKAGE / "_version.py", PACKAGE / "own_package.py"]
    sources += sorted(path for package in ("agent", "schema") for path in (PACKAGE / package).rglob("*.py"))
    context = {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    templates = shipped("templates")
    context["agent.txt"] = (templates / ("training.txt" if kind == "training" else "agent.txt")).read_bytes()
    dockerfile = (templates / "Dockerfile").read_bytes()
    if kind == "triton-pytorch":
        # Before the agent's layers, so that a new vgpubench does not download PyTorch again.
        base_line = b"FROM ${BASE}"
        dockerfile = dockerfile.replace(base_line, base_line + b"\n\n" + _pytorch_layer())
    return context | {"Dockerfile": dockerfile}


def _pytorch_layer() -> bytes:
    layer: Template = Template((shipped("templates") / "pytorch.Dockerfile.j2").read_text(encoding="utf-8"))
    return layer.render(for_cuda=PYTORCH_FOR_CUDA, folder=PYTORCH_FOLDER).encode()


def _tar(files: dict[str, bytes]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()
