"""The self-test's zip file: its results and logs, with no secret, address or user name."""

import getpass
import io
import ipaddress
import json
import os
import platform
import re
import socket
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from vgpubench._version import __version__
from vgpubench.errors import InputError
from vgpubench.spec.lab import Lab
from vgpubench.store.campaign import write_atomically

_SECRET_VARIABLE = re.compile(r"PASS|SECRET|TOKEN|_KEY|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6
"""A variable such as `TOKENIZERS_PARALLELISM=false` holds no secret, and its value must stay readable in the logs."""
_PATTERNS = {
    re.compile(r"(?<=://)[^/\s'\"`)]+"): "<address>",
    re.compile(r"(/home|/Users)/[^/\s'\"]+"): r"\1/<user>",
    re.compile(r"[\w.+-]+@[A-Za-z][\w-]*(\.[\w-]+)+"): "<user>",
    re.compile(r"(?<![\w:])([0-9a-f]{2}:){5,}[0-9a-f]{2}(?![\w:])", re.IGNORECASE): "<address>",
    re.compile(
        r"(?m)^(\s*(Serial Number|Chassis Serial Number|GPU PDI|GPU Fabric GUID|ClusterUUID)\s*: ).*"
    ): r"\1<serial>",
}
_IPV4 = re.compile(r"(?<![\d.])\d{1,3}(\.\d{1,3}){3}(?!\.?\d)")
_BEFORE_A_VERSION = re.compile(r"(version|TensorRT|cuDNN|\.so\.)[\s:=v]*$", re.IGNORECASE)
"""NVIDIA's versions have four numbers, as an IPv4 address has."""
_IPV6 = re.compile(r"(?<!\w)[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}(?!\w)", re.IGNORECASE)


class Redactor:
    """Removes what is known to be private, and all that has the form of an address."""

    def __init__(self, lab: Lab, names: Iterable[str]) -> None:
        self._secrets = _longest_first(_secrets(lab))
        words = set()
        for name in [*names, *_names_in(lab), socket.gethostname(), socket.getfqdn(), getpass.getuser()]:
            words.add(name)
            if not _IPV4.fullmatch(name):
                words.add(name.partition(".")[0])  # NCCL prints a host's name without its domain
        alternatives = "|".join(re.escape(word) for word in _longest_first(words))
        # A host's name takes any domain after it along.
        self._names = re.compile(rf"(?<![^\W_])({alternatives})(?![^\W_])(\.[\w-]+)*", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        for pattern, replacement in _PATTERNS.items():
            text = pattern.sub(replacement, text)
        text = self._names.sub("<name>", text)
        text = _IPV4.sub(_unless_no_address, text)
        return _IPV6.sub(_unless_no_address, text)


def check_destination(output: Path) -> None:
    """A mistyped name should show before the minutes are spent."""
    if output.suffix.lower() != ".zip":
        raise InputError(f"--output writes a zip file, so its name must end in .zip, and {output} does not.")
    if output.is_dir():
        raise InputError(f"Cannot write {output}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write into {output.parent}: {error.strerror}.") from error


def write(output: Path, results: Sequence[dict[str, str]], logs: Path, redact: Redactor) -> None:
    redacted = [result | {"part": redact(result["part"]), "detail": redact(result["detail"])} for result in results]
    software = {"vgpubench": __version__, "python": platform.python_version(), "system": platform.platform()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("results.json", json.dumps(redacted, indent=1))
        archive.writestr("software.json", redact(json.dumps(software, indent=1)))
        for file in sorted(logs.rglob("*")):
            if file.is_file():
                text = file.read_text(encoding="utf-8", errors="replace")
                archive.writestr(file.relative_to(logs).as_posix(), redact(text))
    write_atomically(output, content.getvalue())


def _unless_no_address(found: re.Match[str]) -> str:
    """A time of day and a C++ scope look much like an IPv6 address."""
    if _BEFORE_A_VERSION.search(found.string, max(found.start() - 20, 0), found.start()):
        return found[0]
    text = found[0]
    if text.endswith(":") and not text.endswith("::"):  # the colon belongs to the sentence
        text = text[:-1]
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return found[0]
    return found[0] if address.is_unspecified else found[0].replace(text, "<address>")


def _secrets(lab: Lab) -> list[str]:
    secrets = []
    for variable, value in os.environ.items():
        if _SECRET_VARIABLE.search(variable) and len(value) >= _SHORTEST_SECRET:
            secrets.append(value)
    variables = [lab.ssh.sudo_password_env]
    if lab.vsphere is not None:
        variables += [lab.vsphere.password_env, lab.vsphere.ssh_password_env]
    secrets += [os.environ.get(variable, "") for variable in filter(None, variables)]
    secrets.append(urlsplit(lab.proxy or "").password or "")
    return secrets


def _names_in(lab: Lab) -> list[str]:
    """The lab file's machines and users."""
    names = [lab.container.build_on, lab.container.registry, urlsplit(lab.proxy or "").hostname]
    for login in (lab.ssh, *lab.bare_metal):
        names += [login.user, *re.split("[@:]", login.jump_host or "")]
    for image in (lab.container.triton_image, lab.training.image):
        names.append(image.partition("/")[0])
    if lab.vsphere is not None:
        names += [urlsplit(lab.vsphere.url).hostname, *re.split(r"[@\\]", lab.vsphere.user), *lab.vsphere.all_hosts]
    return [name for name in names if name and not name.isdigit()]


def _longest_first(words: Iterable[str]) -> list[str]:
    """So that a word inside another does not leave the rest of that one behind."""
    return sorted(filter(None, set(words)), key=len, reverse=True)
