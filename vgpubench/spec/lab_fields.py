"""The types of a lab file's values. Each check raises `ValueError` with the message for the user."""

import re
from ipaddress import IPv4Interface
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from vgpubench.schema.pci import pci_address
from vgpubench.spec.fields import ONE_OR_MANY, distinct

_VSPHERE_PATHS = ("", "sdk", "ui", "websso", "vsphere-client", "mob", "api", "rest", "folder")
"""How the paths of a vCenter's own pages and services begin. Another one may be a proxy's, which we cannot use."""

Text = Annotated[str, Field(min_length=1)]


def _https_url(text: str) -> str:
    """A vCenter's address as `https://host:port`, from any of the forms in which a browser or an SDK has it."""
    if "@" in text:  # a password may hold `/`, `#` or `?`, which end the host's part of a URL
        raise ValueError("a URL must not hold a user or password. Use `user` and `password_env`.")
    refusal = ValueError("it must look like https://vcenter.example.com:443.")  # any part may be a password
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        port = parts.port or 443
    except ValueError:
        raise refusal from None
    first_folder = parts.path.strip("/").partition("/")[0].lower()
    if parts.scheme != "https" or not parts.hostname or " " in parts.hostname or first_folder not in _VSPHERE_PATHS:
        raise refusal
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"https://{host}:{port}"


def _user_name(text: str) -> str:
    if ":" in text:
        raise ValueError("a user's name has no colon, and must not hold the password.")
    return text


def _variable_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("this is the name of an environment variable, not the password itself.")
    return text


def _thumbprint(text: str) -> str:
    """A certificate's hash as lower-case digits, without separators."""
    digits = re.sub(r"[:\s]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", digits):
        raise ValueError("a thumbprint is the certificate's SHA-256 or SHA-1, in hexadecimal.")
    return digits


def _pool_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?", text.lower()):
        raise ValueError("it goes into host names, so use at most 40 ASCII letters, digits and hyphens.")
    return text.lower()


def _with_prefix(address: IPv4Interface) -> IPv4Interface:
    if address.network.prefixlen == 32:
        raise ValueError(f"give the network's prefix too, as in {address.ip}/24.")
    return address


def _address(text: str) -> str:
    if ":" in text.rpartition("@")[0]:
        raise ValueError("an address is `[user@]host[:port]`. It holds no password, and nothing like `ssh://`.")
    if not re.fullmatch(r"[\w\[][\w.:@\[\]-]*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a host name or address.")
    return text


def _image_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/-]*", text, re.ASCII):
        raise ValueError(f"{text!r} cannot be part of a Docker image's name.")
    return re.sub("^https?://", "", text).rstrip("/")  # Docker names a registry without a scheme


def _mountable(text: str) -> str:
    """A folder on a lab machine that Docker can mount: absolute, or relative to the user's home."""
    if ":" in text or not text.isprintable():
        raise ValueError("Docker cannot mount a path with a colon or a control character.")
    if text in ("", "~"):
        return "."
    return text.removeprefix("~/")


def _proxy_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/\"\\]+/?", text):
        raise ValueError("it must look like http://proxy.example.com:3128.")
    return text


Address = Annotated[str, AfterValidator(_address)]
ImageName = Annotated[str, AfterValidator(_image_name)]
PciAddress = Annotated[str, AfterValidator(pci_address)]
Names = Annotated[tuple[Text, ...], ONE_OR_MANY, AfterValidator(distinct)]
HttpsUrl = Annotated[str, AfterValidator(_https_url)]
ProxyUrl = Annotated[str, AfterValidator(_proxy_url)]
UserName = Annotated[Text, AfterValidator(_user_name)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Thumbprint = Annotated[str, AfterValidator(_thumbprint)]
PoolName = Annotated[str, AfterValidator(_pool_name)]
GuestAddress = Annotated[IPv4Interface, AfterValidator(_with_prefix)]
Mountable = Annotated[str, AfterValidator(_mountable)]
