"""Decodes the text that people write."""

import codecs
from pathlib import Path

from vgpubench.errors import InputError


def decode(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark, and any line ending."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, max_bytes: int | None = None) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(-1 if max_bytes is None else max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if max_bytes is not None and len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // 1024} KiB.")
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 or UTF-16 text. Save the file as UTF-8.") from error
