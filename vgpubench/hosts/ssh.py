"""Runs commands on a machine over SSH."""

import os
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import BinaryIO

import paramiko

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import TIMED_OUT, CommandResult
from vgpubench.hosts.ssh_connection import CHECK_THE_LOGIN, Destination, SshConnection
from vgpubench.hosts.tenants import Unreachable
from vgpubench.spec.lab import Login, Ssh
from vgpubench.wording import password_variable

_MAX_CHANNELS = 8  # sshd allows ten on a connection
_CHUNK_BYTES = 256 * 1024
_WATCHDOG_MARGIN_S = 10
"""Lets the machine's own `timeout` end a command before we give up the whole connection."""


@dataclass(frozen=True)
class _Sudo:
    """How a command becomes root on one machine."""

    prefix: tuple[str, ...] = ()
    password_line: bytes = field(default=b"", repr=False)
    """Goes before the command's own standard input."""


class SshHost:
    """A `Host` that is reached over SSH.

    It connects when first used, and again after the connection drops. Safe to use from several threads.
    """

    def __init__(
        self,
        address: str,
        ssh: Ssh,
        own: Login | None = None,
        *,
        name: str | None = None,
        alias: str | None = None,
        password: str | None = None,
        if_refused: str = CHECK_THE_LOGIN,
    ) -> None:
        """`ssh` has the lab's settings, `own` those that differ on this machine. `Destination` explains the rest."""
        self.name = name or address
        own_settings = own.model_dump(include=set(Login.model_fields), exclude_none=True) if own else {}
        self.settings = ssh.model_copy(update=own_settings)
        self._destination = Destination(address, self.settings, ssh.key_file, alias, password, if_refused)
        self._connection: SshConnection | None = None
        self._is_closed = False
        self._connecting = threading.Lock()
        self._channels = threading.Semaphore(_MAX_CHANNELS)

    @property
    def address(self) -> str:
        """Its address, with a name from `~/.ssh/config` resolved."""
        return self._connect().address

    def close(self) -> None:
        """Disconnect for good. Commands that other threads are waiting for fail."""
        self._is_closed = True
        if self._connection is not None:
            self._connection.close()

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes | Iterable[bytes] = b"",
        into: BinaryIO | None = None,
        sudo: bool = False,
        limit_s: float = 120,
        has_timeout: bool = True,
    ) -> CommandResult:
        """See `Host.run`. `has_timeout` is False for a machine that lacks GNU's `timeout` program, as ESXi does."""
        chunks = [stdin] if isinstance(stdin, bytes) else stdin
        is_streaming = not isinstance(stdin, bytes) or into is not None
        if has_timeout and not is_streaming:
            command = ["timeout", "-k", "5", f"{limit_s:g}", *command]  # closing a channel ends no command
        if sudo:
            command = [*self._sudo.prefix, *command]
            chunks = chain([self._sudo.password_line], chunks)
        with self._channels:
            connection = self._connect()
            watchdog = _Watchdog(limit_s + _WATCHDOG_MARGIN_S, on_expiry=connection.close)
            try:
                return self._execute(connection, command, chunks, into, watchdog)
            except (paramiko.SSHException, EOFError, ConnectionError, TimeoutError) as error:
                connection.close()
                raise Unreachable(f"The connection to {self.name} dropped: {error or 'no answer'}.") from error
            finally:
                watchdog.cancel()

    def _connect(self) -> SshConnection:
        """The open connection, made now if there is none."""
        with self._connecting:
            if self._is_closed:
                raise VgpubenchError(f"The connection to {self.name} was closed.")
            if self._connection is not None:
                if self._connection.is_open:
                    return self._connection
                self._connection.close()  # its jump hosts may still be connected
            self._connection = SshConnection(self._destination)  # kept first, so that `close` can end the login
            self._connection.open()
            return self._connection

    def _execute(
        self,
        connection: SshConnection,
        command: Sequence[str],
        chunks: Iterable[bytes],
        into: BinaryIO | None,
        watchdog: "_Watchdog",
    ) -> CommandResult:
        with connection.new_channel() as channel:
            channel.exec_command(shlex.join(command))
            _send_input(channel, chunks, watchdog)
            out = _receive_output(channel, into, watchdog)
            err = channel.makefile_stderr("rb").read().decode(errors="replace")
            status = channel.recv_exit_status()
        if status < 0 and not connection.is_open:  # Paramiko gives -1 when no status arrived
            raise EOFError
        if status == TIMED_OUT and not err:
            err = "it took too long"
        return CommandResult(self.name, status, out, err)

    @cached_property
    def _sudo(self) -> _Sudo:
        """The first way that works: being root, sudo with no password, or sudo with the lab's password."""
        if self.run(["id", "-u"]).text == "0":
            return _Sudo()
        if self.run(["sudo", "-n", "-k", "true"]).ok:
            return _Sudo(prefix=("sudo", "-n"))
        variable = self.settings.sudo_password_env
        failure = f"sudo does not work on {self.name}."
        if not variable:
            raise VgpubenchError(f"{failure} Allow it with no password, or set `ssh.sudo_password_env`.")
        password = os.environ.get(variable, "")
        # With `-k` sudo asks every time, so it always takes the password and the command never reads it.
        sudo = _Sudo(prefix=("sudo", "-k", "-S", "-p", ""), password_line=f"{password}\n".encode())
        if not self.run([*sudo.prefix, "true"], stdin=sudo.password_line).ok:
            holder = password_variable(variable, "ssh.sudo_password_env")
            raise VgpubenchError(f"{failure} Check the password in {holder}.")
        return sudo


def _send_input(channel: paramiko.Channel, chunks: Iterable[bytes], watchdog: "_Watchdog") -> None:
    for chunk in chunks:
        try:
            channel.sendall(chunk)
        except OSError:  # the command has ended, and its status will say why
            break
        watchdog.restart()
    channel.shutdown_write()


def _receive_output(channel: paramiko.Channel, into: BinaryIO | None, watchdog: "_Watchdog") -> bytes:
    """Standard output, or nothing if it was written to `into`."""
    received: list[bytes] = []
    while True:
        chunk = channel.recv(_CHUNK_BYTES)
        if not chunk:
            return b"".join(received)
        watchdog.restart()
        if into is None:
            received.append(chunk)
        else:
            into.write(chunk)


class _Watchdog:
    """Calls `on_expiry` unless it is restarted or cancelled within `limit_s`.

    Paramiko has waits with no timeout, and only closing the connection ends them.
    """

    def __init__(self, limit_s: float, on_expiry: Callable[[], None]) -> None:
        self._limit_s = limit_s
        self._on_expiry = on_expiry
        self._deadline = time.monotonic() + limit_s
        self._cancelled = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def restart(self) -> None:
        self._deadline = time.monotonic() + self._limit_s

    def cancel(self) -> None:
        self._cancelled.set()

    def _watch(self) -> None:
        while not self._cancelled.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                self._on_expiry()
                return
