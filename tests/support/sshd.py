"""A real sshd on a loopback address, with a home folder of its own."""

import contextlib
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.product import wait_for

SSHD = Path("/usr/sbin/sshd")


def prepare_ssh_client(home, monkeypatch):
    """Skip the test if there is no sshd. Otherwise hide the user's own keys, agent and known hosts from it."""
    if not SSHD.exists():
        pytest.skip("sshd is not installed")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


def make_key(path):
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """Starts at once, and lets in whoever has `key`. A `with` block stops it."""

    def __init__(self, home, address, port, key, environment=None):
        self.home = home
        self.address = address
        self.port = port
        home.mkdir(parents=True, exist_ok=True)
        variables = {"HOME": home, **(environment or {})}
        settings = " ".join(f'"{name}={value}"' for name, value in variables.items())
        (home / "sshd_config").write_text(
            f'ListenAddress {address}:{port}\nHostKey "{make_key(home / "host_key")}"\n'
            f'AuthorizedKeysFile "{key}.pub"\nPidFile none\nStrictModes no\nUsePAM no\nSetEnv {settings}\n'
        )
        self._server = None
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with contextlib.suppress(PermissionError):
            Path("/run/sshd").mkdir(exist_ok=True)
        with (self.home / "sshd.log").open("w") as log:
            self._server = psutil.Popen([SSHD, "-D", "-e", "-f", self.home / "sshd_config"], stderr=log)
        wait_for(lambda: "listening" in (self.home / "sshd.log").read_text(), 20)

    def sessions(self):
        found = []
        for child in self._server.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name().startswith("sshd"):
                    found.append(child)
        return found

    def stop(self):
        """Also cuts every connection."""
        if self._server.poll() is None:
            self._server.suspend()
            for process in (*self.sessions(), self._server):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self._server.wait()
