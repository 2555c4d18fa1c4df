"""Host keys: pinned at first contact, and refused if they change."""

import contextlib
from pathlib import Path

import paramiko
from filelock import FileLock
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from platformdirs import user_state_path

from vgpubench.errors import VgpubenchError


class HostKeyChanged(VgpubenchError):
    pass


class Pinning(paramiko.MissingHostKeyPolicy):
    """For a key that the user's own `known_hosts` says nothing about."""

    def __init__(self, alias: str | None) -> None:
        """A VM goes by an `alias`, because its address may be another VM's tomorrow."""
        self._alias = alias
        self._file = user_state_path("vgpubench") / "known_hosts"
        self._new: str | None = None

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        name, shown = self._alias or hostname, f"{key.get_name()} {key.get_base64()}"
        lines = self._file.read_text().splitlines() if self._file.exists() else []
        pinned = [line.partition(" ")[2] for line in lines if line.partition(" ")[0] == name]
        if not pinned:
            self._new = f"{name} {shown}\n"
        elif shown not in pinned:
            raise changed(name, self._file)

    def logged_in(self) -> None:
        """Pin only now: until cloud-init has let us in, a clone may still show its template's key."""
        if self._new:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._file}.lock"), self._file.open("a") as file:
                file.write(self._new)
            self._new = None


def load_known_hosts(file: Path, into: paramiko.HostKeys) -> None:
    """Paramiko's own loader stops at a line that it cannot read, such as a `@cert-authority`."""
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return
    for line in map(str.strip, lines):
        with contextlib.suppress(InvalidHostKey, paramiko.SSHException, ValueError):
            if not line.startswith(("#", "@")) and (entry := HostKeyEntry.from_line(line)):
                for name in entry.hostnames:
                    into.add(name, entry.key.get_name(), entry.key)


def changed(name: str, file: Path) -> HostKeyChanged:
    return HostKeyChanged(
        f"The SSH host key of {name} has changed, so it may be another machine. If it was reinstalled, "
        f"forget the old key with: ssh-keygen -f '{file}' -R '{name}'"
    )
