"""Takes single files out of conda-forge's packages, with no conda program and no environment."""

import http.client
import shutil
import sys
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vgpubench.cache import file_digest
from vgpubench.hosts.installer import InstallFailed
from vgpubench.proxy import Proxy

if sys.version_info >= (3, 14):
    import tarfile
else:
    from backports.zstd import tarfile

CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"

_TIMEOUT_S = 60
_CHUNK_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Package:
    """One build of a package, and the files that are wanted from it."""

    build: str
    """Its file's name, without `.conda`."""
    sha256: str
    size: int
    files: Mapping[str, str]
    """By a regular file's path in the package, the name that it is given."""


def unpack(package: Package, folder: Path, proxy: Proxy, report: Callable[[int], None]) -> None:
    """Download a package, check its hash, and put its wanted files into `folder`. It reports the bytes that came."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = Path(scratch) / "package.conda"
        _download(package, archive, proxy, report)
        _extract(package, archive, folder)


def _download(package: Package, archive: Path, proxy: Proxy, report: Callable[[int], None]) -> None:
    url = f"{CHANNEL}/{package.build}.conda"
    proxies = {"https": proxy["https_proxy"]} if proxy else None  # None leaves it to the environment
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    opener.addheaders = [("User-Agent", "vgpubench")]
    with archive.open("wb") as file:
        try:
            with opener.open(url, timeout=_TIMEOUT_S) as response:
                for chunk in iter(lambda: response.read(_CHUNK_BYTES), b""):
                    file.write(chunk)
                    report(file.tell())
        except (OSError, http.client.HTTPException) as error:
            raise InstallFailed(f"Cannot download {url}: {error}") from error
    if file_digest(archive) != package.sha256:
        raise InstallFailed(f"What came from {url} is not the pinned package: its SHA-256 differs.")


def _extract(package: Package, archive: Path, folder: Path) -> None:
    with (
        zipfile.ZipFile(archive) as outer,
        outer.open(f"pkg-{package.build}.tar.zst") as compressed,
        tarfile.open(fileobj=compressed, mode="r|zst") as contents,
    ):
        for entry in contents:
            if entry.name not in package.files:
                continue
            content = contents.extractfile(entry)
            assert content is not None, "the pins name regular files"
            path = folder / package.files[entry.name]
            with path.open("wb") as file:
                shutil.copyfileobj(content, file, _CHUNK_BYTES)
            path.chmod(0o755)
