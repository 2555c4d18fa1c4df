"""Logs in to a machine through Fabric, by way of its jump hosts."""

import logging
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fabric
import paramiko

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.known_hosts import HostKeyChanged, PinOnFirstLogin, load_known_hosts
from vgpubench.hosts.tenants import Unreachable
from vgpubench.spec.lab import Ssh

CHECK_THE_LOGIN = "Check `ssh.user` and `ssh.key_file`"

_CONNECT_S = 20
_KEEPALIVE_S = 15
_SSH_PORT = 22

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints a traceback for each dropped link


@dataclass(frozen=True)
class Destination:
    """A machine's address, and how to log in to it."""

    address: str
    """A name, an address, `user@host:port`, or a `Host` of `~/.ssh/config`."""
    settings: Ssh
    lab_key_file: Path | None
    """Also offered to a jump host, which may not know the machine's own key."""
    alias: str | None
    """The name under which its host key is pinned, if not its address."""
    password: str | None = field(repr=False)
    """With one, no key is tried. A jump host never gets it."""
    if_refused: str
    """The advice for when the machine itself refuses the login."""


class SshConnection:
    """One connection to a machine, with those to its jump hosts. Once it has dropped, make another."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._machine = _fabric_connection(destination)
        self._jump_hosts = _jump_hosts_of(self._machine)

    @property
    def address(self) -> str:
        """The machine's address, with a name from `~/.ssh/config` resolved."""
        return str(self._machine.host)

    @property
    def is_open(self) -> bool:
        return bool(self._machine.is_connected)

    def open(self) -> None:
        """Log in to each jump host in turn, and then to the machine."""
        try:
            for jump_host in reversed(self._jump_hosts):
                _log_in(jump_host, alias=None, if_refused=CHECK_THE_LOGIN)
            _log_in(self._machine, self._destination.alias, self._destination.if_refused)
        except VgpubenchError:
            self.close()
            raise

    def new_channel(self) -> paramiko.Channel:
        """A channel on which one command can run."""
        transport: paramiko.Transport = self._machine.transport
        return transport.open_session(timeout=_CONNECT_S)

    def close(self) -> None:
        """Close it, which also ends every wait on it in other threads. Can be repeated."""
        for connection in (self._machine, *self._jump_hosts):
            connection.client.close()


def _fabric_connection(destination: Destination) -> fabric.Connection:
    """Fabric's connection to the machine, not yet opened."""
    settings = destination.settings
    if settings.key_file and not settings.key_file.is_file():
        raise InputError(f"`key_file`: there is no file {settings.key_file}.")
    config = fabric.Config(lazy=True)  # reads no fabric.yaml from the current folder
    config.load_ssh_config()
    gateway = None
    if settings.jump_host:
        jump_keys = _key_options(settings.key_file, destination.lab_key_file)
        gateway = fabric.Connection(settings.jump_host, config=config, connect_kwargs=jump_keys)
    if destination.password:
        credentials: dict[str, Any] = {"password": destination.password, "allow_agent": False, "look_for_keys": False}
    else:
        credentials = _key_options(settings.key_file)
    # Fabric refuses a user or a port that is given twice, so take the address apart and let its parts win.
    in_address = fabric.Connection(destination.address, config=config).derive_shorthand(destination.address)
    return fabric.Connection(
        in_address["host"],
        user=in_address["user"] or settings.user,
        port=in_address["port"] or settings.port,
        config=config,
        gateway=gateway,
        connect_kwargs=credentials,
    )


def _key_options(*key_files: Path | None) -> dict[str, Any]:
    """Paramiko's options that offer those of the keys which exist."""
    names = [str(file) for file in key_files if file and file.is_file()]
    if not names:
        return {}
    return {"key_filename": list(dict.fromkeys(names))}


def _jump_hosts_of(connection: fabric.Connection) -> list[fabric.Connection]:
    """The connections that this one goes through, from the lab file or `~/.ssh/config`. The last is nearest to us."""
    jump_hosts = []
    while isinstance(connection.gateway, fabric.Connection):
        connection = connection.gateway
        jump_hosts.append(connection)
    return jump_hosts


def _log_in(connection: fabric.Connection, alias: str | None, if_refused: str) -> None:
    """Open one connection, checking its host key."""
    users_known_hosts = Path.home() / ".ssh/known_hosts"
    if alias is None:
        load_known_hosts(users_known_hosts, connection.client.get_host_keys())
    policy = PinOnFirstLogin(alias)
    connection.client.set_missing_host_key_policy(policy)  # Fabric's own accepts any key
    connection.connect_timeout = connection.connect_timeout or _CONNECT_S
    connection.connect_kwargs = {**connection.connect_kwargs, "banner_timeout": _CONNECT_S, "auth_timeout": _CONNECT_S}
    try:
        connection.open()
    except paramiko.BadHostKeyException as error:
        raise HostKeyChanged.of(_name_in_known_hosts(connection), users_known_hosts) from error
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        account = f"{connection.user}@{connection.host}:{connection.port}"
        raise Unreachable(f"Cannot log in to {account}: {_why_no_login(connection, error, if_refused)}.") from error
    policy.pin_new_key()
    connection.transport.set_keepalive(_KEEPALIVE_S)
    if isinstance(connection.transport.sock, socket.socket):  # behind a jump host it is a channel
        connection.transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _name_in_known_hosts(connection: fabric.Connection) -> str:
    if connection.port == _SSH_PORT:
        return str(connection.host)
    return f"[{connection.host}]:{connection.port}"


def _why_no_login(connection: fabric.Connection, error: Exception, if_refused: str) -> str:
    """The cause of a failed login, and what to check."""
    transport = connection.client.get_transport()
    server_answered = transport is not None and transport.is_active() and transport.initial_kex_done
    key_needs_passphrase = isinstance(error, paramiko.PasswordRequiredException)
    if server_answered and not key_needs_passphrase:
        # Paramiko's own error is about the last key format that it tried, and not about the refusal.
        return f"the login was refused. {if_refused}"
    cause = str(error).rstrip(".")
    if isinstance(error, paramiko.AuthenticationException | ValueError):
        return f"{cause}. {if_refused}"
    return f"{cause}. Check that it is up and that SSH reaches it"
