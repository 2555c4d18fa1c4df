"""Finds the public keys that new guests should accept."""

from pathlib import Path

import paramiko

from vgpubench.errors import InputError

_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")


def public_keys(key_file: Path | None) -> list[str]:
    """The named key's public half, or else the user's default keys, or else those of their agent."""
    if key_file is not None:
        return [_public_half(key_file)]
    defaults = [Path.home() / ".ssh" / f"{name}.pub" for name in _DEFAULT_KEYS]
    default_keys = [_read_public_key(path) for path in defaults if path.is_file()]
    return default_keys or _agent_keys()


def _agent_keys() -> list[str]:
    try:
        return sorted(_as_openssh(key) for key in paramiko.Agent().get_keys())
    except paramiko.SSHException:
        return []


def _public_half(key_file: Path) -> str:
    """Read it from the `.pub` file beside a private key, or else derive it from the private key."""
    public = key_file if key_file.suffix == ".pub" else key_file.with_name(f"{key_file.name}.pub")
    if public.is_file():
        return _read_public_key(public)
    try:
        key = paramiko.PKey.from_path(key_file)
    except OSError as error:
        raise InputError(
            f"`ssh.key_file`: cannot read {key_file}: {error.strerror}. Make one with `ssh-keygen -t ed25519`."
        ) from error
    except (ValueError, TypeError, paramiko.SSHException) as error:
        raise InputError(
            f"`ssh.key_file`: {key_file} has a passphrase or is not a private key. Put {public.name} beside it."
        ) from error
    return _as_openssh(key)


def _as_openssh(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"


def _read_public_key(path: Path) -> str:
    """The type and the key from a `.pub` file, without its comment."""
    words = path.read_text(encoding="utf-8-sig", errors="replace").split()
    if len(words) < 2 or not words[0].startswith(("ssh-", "ecdsa-", "sk-")):
        raise InputError(f"{path} is not an OpenSSH public key.")
    return " ".join(words[:2])
