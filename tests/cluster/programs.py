"""Where the cluster's programs are, and whether they can run on this computer."""

import os
import shutil
from pathlib import Path

from tests.rehearsal.servers import BASE_IMAGE
from tests.support.product import ROOT

KUBERNETES = ROOT / ".tools/kubernetes"
"""The folder that `scripts/install-kubernetes.py` fills."""
CNI_PLUGINS = Path("/usr/lib/cni")
PATH = f"{KUBERNETES}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_COMMANDS = ("containerd", "runc", "catatonit", "ip", "openssl")


class Unavailable(Exception):
    """No cluster can run on this computer. The message says why."""


def check_available() -> None:
    if os.geteuid() != 0:
        raise Unavailable("a private Kubernetes cluster needs root")
    missing = [command for command in _COMMANDS if not shutil.which(command, path=PATH)]
    missing += [str(file) for file in (KUBERNETES / ".installed", CNI_PLUGINS / "ptp", BASE_IMAGE) if not file.exists()]
    if missing:
        raise Unavailable(f"the Kubernetes cluster lacks {', '.join(missing)}; `make test-servers` installs it")
