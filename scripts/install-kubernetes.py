"""Installs the programs of the tests' Kubernetes cluster, from conda-forge's builds, into the folder that is named."""

import hashlib
import io
import sys
import tarfile
import urllib.request
from pathlib import Path

from vgpubench.kinds.llm.install.conda import CHANNEL, Package, unpack
from vgpubench.proxy import NO_PROXY


def programs(*names: str) -> dict[str, str]:
    return {f"bin/{name}": name for name in names}


# Newer kubelets refuse cgroup v1 by default, and Debian 12's containerd.
KUBERNETES = (
    Package(
        "kubernetes-server-1.34.3-h6950dcc_0",
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        62_080_794,
        programs("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    ),
    Package(
        "kubernetes-node-1.34.3-h6950dcc_0",
        "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        41_702_021,
        programs("kubelet"),
    ),
    Package(
        "kubernetes-client-1.34.3-h6950dcc_0",
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        26_335_888,
        programs("kubectl"),
    ),
)
ETCD = "etcd-3.4.16-ha8f183a_0.tar.bz2"
ETCD_SHA256 = "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4"


def install_etcd(folder: Path) -> None:
    """Its package is in conda's older format, which `unpack` does not read."""
    request = urllib.request.Request(f"{CHANNEL}/{ETCD}", headers={"User-Agent": "vgpubench"})
    with urllib.request.urlopen(request, timeout=60) as response:
        package = response.read()
    if hashlib.sha256(package).hexdigest() != ETCD_SHA256:
        sys.exit(f"{ETCD} is not the pinned package: its SHA-256 differs.")
    with tarfile.open(fileobj=io.BytesIO(package), mode="r|bz2") as contents:
        entry = next(entry for entry in contents if entry.name == "bin/etcd")
        (folder / "etcd").write_bytes(contents.extractfile(entry).read())
    (folder / "etcd").chmod(0o755)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for package in KUBERNETES:
        unpack(package, folder, NO_PROXY, report=lambda _: None)
    install_etcd(folder)
    (folder / ".installed").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
