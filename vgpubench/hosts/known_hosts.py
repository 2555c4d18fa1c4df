"""SSH host keys: pinned at the first login, and refused if they change."""

from pathlib import Path
from typing import Self

import paramiko
from filelock import FileLock
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from platformdirs import user_state_path

from vgpubench.errors import VgpubenchError


class HostKeyChanged(VgpubenchError):
    """A machine showed another host key than the one that is known for it."""

    @classmethod
    def of(cls, name: str, known_hosts: Path) -> Self:
        """The error for the machine that has this name in the file `known_hosts`."""
        return cls(
            f"The SSH host key of {name} has changed, so it may be another machine. If it was reinstalled, "
            f"forget the old key with: ssh-keygen -f '{known_hosts}' -R '{name}'"
        )


class PinOnFirstLogin(paramiko.MissingHostKeyPolicy):
    """Checks a host that the user's `known_hosts` does not list against a `known_hosts` file of our own."""

    def __init__(self, alias: str | None) -> None:
        """A VM's key is pinned under an `alias`, because its address may be another VM's tomorrow."""
        self._alias = alias
        self._file = user_state_path("vgpubench") / "known_hosts"
        self._new_line: str | None = None

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        """Accept the key that is pinned for this host, or any key if none is."""
        name = self._alias or hostname
        offered = f"{key.get_name()} {key.get_base64()}"
        pinned = self._pinned_keys(name)
        if not pinned:
            self._new_line = f"{name} {offered}\n"
        elif offered not in pinned:
            raise HostKeyChanged.of(name, self._file)

    def pin_new_key(self) -> None:
        """Keep a key that was new. Call it only after the login: until then, a clone may show its template's key."""
        if self._new_line is None:
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._file}.lock"), self._file.open("a") as file:
            file.write(self._new_line)
        self._new_line = None

    def _pinned_keys(self, name: str) -> list[str]:
        if not self._file.exists():
            return []
        keys = []
        for line in self._file.read_text().splitlines():
            host, _, key = line.partition(" ")
            if host == name:
                keys.append(key)
        return keys


def load_known_hosts(file: Path, into: paramiko.HostKeys) -> None:
    """Add the keys of an OpenSSH `known_hosts` file, if there is one.

    Paramiko's own loader stops at a line that it cannot read, such as a `@cert-authority`. This skips the line.
    """
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return
    for line in text.splitlines():
        entry = _entry_of(line.strip())
        if entry is not None:
            for name in entry.hostnames:
                into.add(name, entry.key.get_name(), entry.key)


def _entry_of(line: str) -> HostKeyEntry | None:
    if line.startswith(("#", "@")):
        return None
    try:
        return HostKeyEntry.from_line(line)
    except (InvalidHostKey, paramiko.SSHException, ValueError):
        return None
