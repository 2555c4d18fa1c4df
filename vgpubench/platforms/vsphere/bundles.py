"""Reads which packages (VIBs) an ESXi offline bundle holds. A bundle's file name does not give their versions."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from vgpubench.errors import InputError

_AR_HEADERS_BYTES = 68
"""A VIB is an `ar` archive whose first member is its descriptor. This is the archive's header and that member's."""
_AR_SIZE_FIELD = slice(56, 66)
"""Where those headers give the descriptor's size."""


@dataclass(frozen=True)
class Vib:
    """One of ESXi's software packages."""

    name: str
    version: str


def vibs_in(bundle: Path, lab_key: str) -> list[Vib]:
    """The bundle's VIBs. `lab_key` is the key of the lab file that names the bundle, for messages."""
    vibs = []
    try:
        with zipfile.ZipFile(bundle) as archive:
            for member in archive.namelist():
                if member.endswith(".vib") and member.startswith("vib20/"):
                    with archive.open(member) as file:
                        vibs.append(_read_descriptor(file))
    except OSError as error:
        raise InputError(f"`{lab_key}`: cannot read {bundle}: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, ElementTree.ParseError) as error:
        raise InputError(f"`{lab_key}`: {bundle} is damaged, or is not a .zip. Download it again.") from error
    if not vibs:
        raise InputError(
            f"`{lab_key}`: {bundle} is not an ESXi bundle. Unpack NVIDIA's download, and name a .zip from its "
            "Host_Drivers folder."
        )
    return vibs


def _read_descriptor(vib: IO[bytes]) -> Vib:
    headers = vib.read(_AR_HEADERS_BYTES)
    descriptor_bytes = int(headers[_AR_SIZE_FIELD])
    descriptor = ElementTree.fromstring(vib.read(descriptor_bytes))
    name = descriptor.findtext("name")
    version = descriptor.findtext("version")
    if not name or not version:
        raise ValueError("a VIB has no name or no version")
    return Vib(name, version)
