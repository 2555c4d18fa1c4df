"""Removes secrets, addresses and the names of machines and users from logs that are to be sent to others."""

import getpass
import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from vgpubench.spec.lab import Lab

_SECRET_VARIABLE = re.compile(r"PASS|SECRET|TOKEN|_KEY|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6
"""A variable such as `TOKENIZERS_PARALLELISM=false` holds no secret, and its value must stay readable in the logs."""

_HOST_OF_URL = re.compile(r"(?<=://)[^/\s'\"`)]+")
_HOME_FOLDER = re.compile(r"(/home|/Users)/[^/\s'\"]+")
_USER_AT_DOMAIN = re.compile(r"[\w.+-]+@[A-Za-z][\w-]*(\.[\w-]+)+")
_MAC_ADDRESS = re.compile(r"(?<![\w:])([0-9a-f]{2}:){5,}[0-9a-f]{2}(?![\w:])", re.IGNORECASE)
_SERIAL_IN_NVIDIA_SMI = re.compile(
    r"^(\s*(Serial Number|Chassis Serial Number|GPU PDI|GPU Fabric GUID|ClusterUUID)\s*: ).*", re.MULTILINE
)
_REPLACEMENTS = {
    _HOST_OF_URL: "<address>",
    _HOME_FOLDER: r"\1/<user>",
    _USER_AT_DOMAIN: "<user>",
    _MAC_ADDRESS: "<address>",
    _SERIAL_IN_NVIDIA_SMI: r"\1<serial>",
}

_LIKE_IPV4 = re.compile(r"(?<![\d.])\d{1,3}(\.\d{1,3}){3}(?!\.?\d)")
_LIKE_IPV6 = re.compile(r"(?<!\w)[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}(?!\w)", re.IGNORECASE)
_BEFORE_A_VERSION = re.compile(r"(version|TensorRT|cuDNN|\.so\.)[\s:=v]*$", re.IGNORECASE)
"""NVIDIA's versions have four numbers, as an IPv4 address has."""
_LOOK_BACK_CHARACTERS = 20


class Redactor:
    """Replaces what is known to be private, and all that has the form of an address."""

    def __init__(self, lab: Lab, names: Iterable[str]) -> None:
        """`names` are private too, beside those of this computer and of the lab file."""
        self._secrets = _longest_first([*_secrets_in_environment(), *_passwords_of(lab)])
        self._names = _pattern_of_names([*names, *_names_of_this_computer(), *lab.private_names])

    def redact(self, text: str) -> str:
        """The text with a placeholder such as `<name>` for each private thing in it."""
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        for pattern, replacement in _REPLACEMENTS.items():
            text = pattern.sub(replacement, text)
        text = self._names.sub("<name>", text)
        text = _LIKE_IPV4.sub(_redact_ip_address, text)
        return _LIKE_IPV6.sub(_redact_ip_address, text)


def _pattern_of_names(names: Iterable[str]) -> re.Pattern[str]:
    """Matches each name as a whole word, together with any domain after it."""
    words = []
    for name in names:
        words.append(name)
        if not _LIKE_IPV4.fullmatch(name):
            words.append(name.partition(".")[0])  # NCCL prints a host's name without its domain
    any_word = "|".join(re.escape(word) for word in _longest_first(words))
    letter_or_digit = r"[^\W_]"
    domain = r"(\.[\w-]+)*"
    return re.compile(f"(?<!{letter_or_digit})({any_word})(?!{letter_or_digit}){domain}", re.IGNORECASE)


def _redact_ip_address(match: re.Match[str]) -> str:
    """The replacement for what looks like an IP address. A version, a time of day or a C++ scope stays as it is."""
    matched = match[0]
    text_before = match.string[max(match.start() - _LOOK_BACK_CHARACTERS, 0) : match.start()]
    if _BEFORE_A_VERSION.search(text_before):
        return matched
    candidate = matched
    if matched.endswith(":") and not matched.endswith("::"):  # the colon belongs to the sentence
        candidate = matched.removesuffix(":")
    try:
        address = ipaddress.ip_address(candidate)
    except ValueError:
        return matched
    if address.is_unspecified:
        return matched
    return matched.replace(candidate, "<address>")


def _secrets_in_environment() -> list[str]:
    """The values of the variables that are named like secrets."""
    secrets = []
    for variable, value in os.environ.items():
        if _SECRET_VARIABLE.search(variable) and len(value) >= _SHORTEST_SECRET:
            secrets.append(value)
    return secrets


def _passwords_of(lab: Lab) -> list[str]:
    """The lab's passwords, however short they are and whatever their variables are called."""
    passwords = [os.environ.get(variable) for variable in lab.password_variables]
    passwords.append(urlsplit(lab.proxy or "").password)
    return [password for password in passwords if password]


def _names_of_this_computer() -> list[str]:
    return [socket.gethostname(), socket.getfqdn(), getpass.getuser()]


def _longest_first(words: Iterable[str]) -> list[str]:
    """Each word once. A longer one goes first, or a word inside it would leave the rest of it behind."""
    return sorted(set(words) - {""}, key=len, reverse=True)
