"""Decodes the text that people write."""

import io
import json
from pathlib import Path

from vgpubench.errors import InputError


def decode(data: bytes, newline: str | None = None) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    `newline` is as for `open`: by default, every line ending becomes a line feed.
    """
    # JSON's rule for telling these apart is YAML's too. Detectors that use statistics misread short files.
    return io.TextIOWrapper(io.BytesIO(data), encoding=json.detect_encoding(data), newline=newline).read()


def read_text(path: Path, max_bytes: int | None = None, newline: str | None = None) -> str:
    """A file's text. Raises `InputError` if it cannot be read, is too large or is not Unicode."""
    try:
        with path.open("rb") as file:
            data = file.read(-1 if max_bytes is None else max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if max_bytes is not None and len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // 1024} KiB.")
    try:
        return decode(data, newline)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 or UTF-16 text. Save the file as UTF-8.") from error
