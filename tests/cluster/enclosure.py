"""The private mount, network and process namespaces in which a cluster runs, with its folder and its cgroups."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from tests.cluster.programs import PATH, Unavailable
from tests.support.product import wait_for

HERE = Path(__file__).parent
_CGROUPS = Path("/sys/fs/cgroup")


class Enclosure:
    """It lasts while this process holds a pipe open, so it also ends when this process is killed."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="test-cluster-"))
        self.cgroups = [parent / self.folder.name for parent in _parent_cgroups()]
        self._servers: dict[str, psutil.Popen] = {}
        self._holder = psutil.Popen(
            ["sh", HERE / "enclosure.sh", self.folder, *self.cgroups],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd="/",
            env={"PATH": PATH},
            start_new_session=True,  # Ctrl-C must not stop it from cleaning up
        )
        first_line = self._holder.stdout.readline().strip()
        if first_line != "ready":  # in most containers, not even root may make namespaces
            self.close()
            raise Unavailable(f"a private Kubernetes cluster cannot start here: {first_line}")
        (unshare,) = self._holder.children()
        (self._first_process,) = unshare.children()

    def start(self, name: str, *command: object, folder: Path | None = None, pass_fds: Sequence[int] = ()) -> None:
        """Start a server inside, with its output in `NAME.log`."""
        with self._log(name).open("a") as log:
            self._servers[name] = psutil.Popen(
                self._inside(command, folder or self.folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": PATH, "HOME": str(self.folder)},
                pass_fds=pass_fds,
                start_new_session=True,
            )

    def run(self, *command: object) -> None:
        subprocess.run(self._inside(command, self.folder), env={"PATH": PATH}, check=True)

    def kill(self, name: str) -> None:
        """End a server as a crash would."""
        nsenter = self._servers.pop(name)
        for server in wait_for(nsenter.children):
            server.kill()
        nsenter.wait()

    def wait_for(self, condition: Callable[[], object]) -> None:
        """Wait until `condition` holds. Fail at once, with its log, if a server ends meanwhile."""

        def holds() -> object:
            for name, server in self._servers.items():
                assert server.poll() is None, f"{name} has ended:\n{self._log(name).read_text()[-3000:]}"
            return condition()

        wait_for(holds, 240)

    def close(self) -> None:
        self._holder.communicate(timeout=120)
        for server in self._servers.values():
            server.wait(60)

    def _inside(self, command: Sequence[object], folder: Path) -> list[str]:
        entering = ["nsenter", f"--target={self._first_process.pid}", "--mount", "--net", "--pid"]
        return [*entering, "env", f"--chdir={folder}", *map(str, command)]

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


def _parent_cgroups() -> list[Path]:
    """In each hierarchy, the cgroup under which a cluster's goes.

    With cgroup v1 it is this process's, whose limits then bind the pods too. With v2 it is the root, since a cgroup
    that holds processes cannot pass controllers on.
    """
    if (_CGROUPS / "cgroup.controllers").exists():
        return [_CGROUPS]
    parents = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own_cgroup = line.split(":", 2)
        if controllers:
            parents.append(_CGROUPS / controllers.removeprefix("name=") / own_cgroup.lstrip("/"))
    return parents
