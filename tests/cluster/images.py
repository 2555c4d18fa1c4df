"""Container images, which are made from files on this computer because the nodes can pull none."""

import functools
import io
import json
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tests.cluster.programs import PATH
from tests.rehearsal.servers import BASE_IMAGE
from vgpubench.cache import file_digest

TRITON_IMAGE = "stand-in/tritonserver:embedded"
"""Stands in for NVIDIA's Triton image. Like that, it runs as root unless a pod says otherwise."""
PAUSE_IMAGE = "stand-in/pause:1"
"""It waits until it is told to end. Each pod's sandbox runs it."""

_CHUNK_BYTES = 1024 * 1024
_digest = functools.cache(file_digest)


@dataclass(frozen=True)
class Image:
    name: str
    layers: Sequence[Path]
    """Tar files, from the lowest up."""
    environment: Mapping[str, str] = field(default_factory=dict)
    entrypoint: Sequence[str] = ()

    def write_to(self, stream: IO[bytes]) -> None:
        """Write it as `docker save` would."""
        variables = {"PATH": "/opt/tritonserver/bin:/usr/local/bin:/usr/bin:/bin", **self.environment}
        digests = [_digest(layer) for layer in self.layers]
        configuration = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": self.entrypoint, "Env": [f"{name}={text}" for name, text in variables.items()]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [self.name], "Layers": digests}]
        with tarfile.open(fileobj=stream, mode="w|", bufsize=_CHUNK_BYTES, copybufsize=_CHUNK_BYTES) as archive:
            for layer, digest in zip(self.layers, digests, strict=True):
                archive.add(layer.resolve(), digest)
            _add_json(archive, "config.json", configuration)
            _add_json(archive, "manifest.json", manifest)


def triton_image(name: str = TRITON_IMAGE, *layers: Path, environment: Mapping[str, str] | None = None) -> Image:
    """The stand-in for Triton's image, with further layers on top."""
    return Image(name, [BASE_IMAGE, *layers], {"CUDA_VERSION": "12.9", **(environment or {})})


def pause_image(folder: Path) -> Image:
    layer = write_layer(folder / "pause.tar", {"/pause": Path(shutil.which("catatonit", path=PATH))})
    return Image(PAUSE_IMAGE, [layer], entrypoint=["/pause", "-P"])


def write_layer(layer: Path, files: Mapping[str, Path]) -> Path:
    """Write a layer with this computer's files or folders, each at the path that is its key."""
    with tarfile.open(layer, "w", copybufsize=_CHUNK_BYTES) as archive:
        for path_in_image, source in files.items():
            archive.add(source.resolve(), path_in_image)
    return layer


def _add_json(archive: tarfile.TarFile, name: str, value: object) -> None:
    content = json.dumps(value).encode()
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))
