"""Container images, which are made from folders on this computer because the nodes can pull none.

containerd takes seconds to import a large layer, on each node. So what it imports is a layer with one empty file, the
*marker*, and the node then puts a link to the real folder in place of what containerd has unpacked.
"""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.cluster.programs import PATH
from tests.rehearsal.servers import BASE_IMAGE

TRITON_IMAGE = "stand-in/tritonserver:embedded"
"""Stands in for NVIDIA's Triton image. Like that, it runs as root unless a pod says otherwise."""
PAUSE_IMAGE = "stand-in/pause:1"
"""It waits until it is told to end. Each pod's sandbox runs it."""


@dataclass(frozen=True)
class Image:
    name: str
    layers: Sequence[Path]
    """Folders, from the lowest up. Each one's marker has its name."""
    environment: Mapping[str, str] = field(default_factory=dict)
    entrypoint: Sequence[str] = ()

    def archive(self) -> bytes:
        """The image with markers for layers, as `docker save` would write it."""
        markers = {f"{layer.name}.tar": _tar({layer.name: b""}) for layer in self.layers}
        digests = [f"sha256:{hashlib.sha256(marker).hexdigest()}" for marker in markers.values()]
        variables = {"PATH": "/opt/tritonserver/bin:/usr/local/bin:/usr/bin:/bin", **self.environment}
        configuration = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": self.entrypoint, "Env": [f"{name}={text}" for name, text in variables.items()]},
            "rootfs": {"type": "layers", "diff_ids": digests},
        }
        manifest = [{"Config": "config.json", "RepoTags": [self.name], "Layers": list(markers)}]
        documents = {"config.json": json.dumps(configuration).encode(), "manifest.json": json.dumps(manifest).encode()}
        return _tar(markers | documents)


def triton_image(folder: Path) -> Image:
    layer = folder / "triton-layer"
    layer.mkdir()
    subprocess.run(["tar", "--extract", "--file", BASE_IMAGE, "--directory", layer], check=True)
    return Image(TRITON_IMAGE, [layer], {"CUDA_VERSION": "12.9"})


def pause_image(folder: Path) -> Image:
    layer = make_layer(folder / "pause-layer", {"/pause": Path(shutil.which("catatonit", path=PATH))})
    return Image(PAUSE_IMAGE, [layer], entrypoint=["/pause", "-P"])


def make_layer(layer: Path, files: Mapping[str, Path]) -> Path:
    """Fill the folder `layer` with this computer's files or folders, each at the path that is its key."""
    for path_in_image, source in files.items():
        copy = layer / path_in_image.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        is_on_same_disk = source.stat().st_dev == layer.stat().st_dev
        options = ["--archive", "--link"] if is_on_same_disk else ["--archive"]
        subprocess.run(["cp", *options, source.resolve(), copy], check=True)
    return layer


def _tar(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
