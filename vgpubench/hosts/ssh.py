"""A machine reached through Fabric."""

import logging
import os
import shlex
import socket
import threading
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import fabric
import paramiko

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.host import CommandResult
from vgpubench.hosts.known_hosts import Pinning, changed, load_known_hosts
from vgpubench.hosts.tenants import Unreachable
from vgpubench.spec.lab import Login, Ssh

_CONNECT_S = 20
_KEEPALIVE_S = 15
_SESSIONS = 8  # sshd allows ten on a connection
_CHUNK = 1 << 18
_CHECK_THE_LOGIN = "Check `ssh.user` and `ssh.key_file`"

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints a traceback for each dropped link


class SshHost:
    """Connects when first used, and again after the connection drops. Safe to use from several threads."""

    def __init__(
        self,
        address: str,
        ssh: Ssh,
        own: Login | None = None,
        *,
        name: str | None = None,
        alias: str | None = None,
        password: str | None = None,
        if_refused: str = _CHECK_THE_LOGIN,
    ) -> None:
        """With a `password`, no key is tried. It and the mend `if_refused` are not for a jump host."""
        self.name = name or address
        self.settings = ssh.model_copy(
            update=own.model_dump(include=set(Login.model_fields), exclude_none=True) if own else {}
        )
        self._address = address
        self._alias = alias
        self._labs_key_file = ssh.key_file
        self._password = password
        self._if_refused = if_refused
        self._hops: list[Any] = []
        self._closed = False
        self._connecting = threading.Lock()
        self._sessions = threading.Semaphore(_SESSIONS)

    @property
    def address(self) -> str:
        """With an alias from `~/.ssh/config` resolved."""
        return str(self._connected()[0].host)

    def close(self) -> None:
        self._closed = True
        self._drop(self._hops)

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
        chunks = [stdin] if isinstance(stdin, bytes) else stdin
        if has_timeout and isinstance(stdin, bytes) and into is None:
            command = ["timeout", "-k", "5", f"{limit_s:g}", *command]  # closing a channel ends no command
        if sudo:
            prefix, password = self._sudo
            command, chunks = [*prefix, *command], chain([password], chunks)
        with self._sessions:
            hops = self._connected()
            watchdog = _Watchdog(limit_s + 10, lambda: self._drop(hops))
            try:
                return self._execute(hops[0], shlex.join(command), chunks, into, watchdog)
            except (paramiko.SSHException, EOFError, ConnectionError, TimeoutError) as error:
                self._drop(hops)
                raise Unreachable(f"The connection to {self.name} dropped: {error or 'no answer'}.") from error
            finally:
                watchdog.cancel()

    def _execute(
        self, connection: Any, line: str, chunks: Iterable[bytes], into: BinaryIO | None, watchdog: "_Watchdog"
    ) -> CommandResult:
        with connection.transport.open_session(timeout=_CONNECT_S) as channel:
            channel.exec_command(line)
            for chunk in chunks:
                try:
                    channel.sendall(chunk)
                except OSError:  # the command has ended, and its status will say why
                    break
                watchdog.feed()
            channel.shutdown_write()
            out = []
            while data := channel.recv(_CHUNK):
                watchdog.feed()
                into.write(data) if into else out.append(data)
            err = channel.makefile_stderr("rb").read().decode(errors="replace")
            status = channel.recv_exit_status()
        if status < 0 and not connection.is_connected:
            raise EOFError
        return CommandResult(self.name, status, b"".join(out), err or ("it took too long" if status == 124 else ""))

    @cached_property
    def _sudo(self) -> tuple[list[str], bytes]:
        if self.run(["id", "-u"]).text == "0":
            return [], b""
        if self.run(["sudo", "-n", "-k", "true"]).ok:
            return ["sudo", "-n"], b""
        variable = self.settings.sudo_password_env
        prefix, password = ["sudo", "-k", "-S", "-p", ""], f"{os.environ.get(variable or '', '')}\n".encode()
        if variable and self.run([*prefix, "true"], stdin=password).ok:
            return prefix, password
        mend = (
            f"Check the password in {variable}"
            if variable
            else "Allow it with no password, or set `ssh.sudo_password_env`"
        )
        raise VgpubenchError(f"sudo does not work on {self.name}. {mend}.")

    def _connected(self) -> list[Any]:
        """The connection, then the jump hosts that it goes through."""
        with self._connecting:
            if self._closed:
                raise VgpubenchError(f"The connection to {self.name} was closed.")
            if not (self._hops and self._hops[0].is_connected):
                self._drop(self._hops)
                self._hops = self._chain()
                for hop in reversed(self._hops):
                    self._open(hop, self._alias if hop is self._hops[0] else None)
            return self._hops

    def _chain(self) -> list[Any]:
        login = self.settings
        if login.key_file and not login.key_file.is_file():
            raise InputError(f"`key_file`: there is no file {login.key_file}.")
        options: dict[str, Any] = {"key_filename": [str(login.key_file)]} if login.key_file else {}
        if self._password:
            options = {"password": self._password, "allow_agent": False, "look_for_keys": False}
        config = fabric.Config(lazy=True)  # reads no fabric.yaml from the current folder
        config.load_ssh_config()
        jump = None
        if login.jump_host:
            jump = fabric.Connection(login.jump_host, config=config, connect_kwargs=self._jump_options())
        named = fabric.Connection(self._address, config=config)
        explicit = named.derive_shorthand(self._address)
        hops = [
            fabric.Connection(
                explicit["host"],
                user=explicit["user"] or login.user,
                port=explicit["port"] or login.port,
                config=config,
                gateway=jump,
                connect_kwargs=options,
            )
        ]
        while isinstance(hops[-1].gateway, fabric.Connection):
            hops.append(hops[-1].gateway)
        return hops

    def _jump_options(self) -> dict[str, Any]:
        """A jump host may know the machine's own key, or only the lab's."""
        keys = []
        for file in (self.settings.key_file, self._labs_key_file):
            if file and file.is_file() and str(file) not in keys:
                keys.append(str(file))
        return {"key_filename": keys} if keys else {}

    def _open(self, hop: Any, alias: str | None) -> None:
        pinning, known = Pinning(alias), Path.home() / ".ssh/known_hosts"
        hop.client.set_missing_host_key_policy(pinning)  # Fabric's own accepts any key
        if alias is None:
            load_known_hosts(known, hop.client.get_host_keys())
        hop.connect_timeout = hop.connect_timeout or _CONNECT_S
        hop.connect_kwargs = {**hop.connect_kwargs, "banner_timeout": _CONNECT_S, "auth_timeout": _CONNECT_S}
        try:
            hop.open()
        except paramiko.BadHostKeyException as error:
            self._drop(self._hops)
            raise changed(hop.host if hop.port == 22 else f"[{hop.host}]:{hop.port}", known) from error
        except VgpubenchError:
            self._drop(self._hops)
            raise
        except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
            reason = self._why_no_login(hop, error)
            self._drop(self._hops)
            raise Unreachable(f"Cannot log in to {hop.user}@{hop.host}:{hop.port}: {reason}.") from error
        pinning.logged_in()
        hop.transport.set_keepalive(_KEEPALIVE_S)
        if isinstance(hop.transport.sock, socket.socket):
            hop.transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _why_no_login(self, hop: Any, error: Exception) -> str:
        mend = self._if_refused if hop is self._hops[0] else _CHECK_THE_LOGIN
        transport = hop.client.get_transport()
        is_locked_key = isinstance(error, paramiko.PasswordRequiredException)
        if transport and transport.is_active() and transport.initial_kex_done and not is_locked_key:
            # Paramiko's own error is about the last key format that it tried, and not about the refusal.
            return f"the login was refused. {mend}"
        said = str(error).rstrip(".")
        if isinstance(error, paramiko.AuthenticationException | ValueError):
            return f"{said}. {mend}"
        return f"{said}. Check that it is up and that SSH reaches it"

    @staticmethod
    def _drop(hops: Sequence[Any]) -> None:
        for hop in hops:
            hop.client.close()


class _Watchdog:
    """Paramiko has waits with no timeout, and only closing the connection ends them."""

    def __init__(self, limit_s: float, bite: Any) -> None:
        self._limit_s = limit_s
        self._cancelled = threading.Event()
        self.feed()
        threading.Thread(target=self._watch, args=(bite,), daemon=True).start()

    def feed(self) -> None:
        self._deadline = time.monotonic() + self._limit_s

    def cancel(self) -> None:
        self._cancelled.set()

    def _watch(self, bite: Any) -> None:
        while not self._cancelled.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                bite()
                return
