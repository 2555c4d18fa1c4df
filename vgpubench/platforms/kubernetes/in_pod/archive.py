"""The form in which folders travel: a line of JSON that lists the files, and then their bytes.

Unlike tar's, its reader knows where it ends, and notices when it is cut short. The standard input of a command in a
pod cannot always be closed.
"""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

_CHUNK_BYTES = 1 << 20
_CHUNKS_BETWEEN_SYNCS = 64
"""What is not yet on disk counts against a pod's memory, and would be written beside a later measurement."""


class BrokenArchive(Exception):
    """It ends too early, or is none."""


def files_under(folder: Path) -> list[Path]:
    """The files of a folder and of those in it."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def pack(folder: Path, files: Sequence[Path]) -> Iterator[bytes]:
    """An archive of these files, with their paths relative to the folder. It is made as it is read."""
    found = [(file, file.stat()) for file in files]
    listing = []
    for file, status in found:
        is_executable = bool(status.st_mode & stat.S_IXUSR)
        listing.append((file.relative_to(folder).as_posix(), status.st_size, is_executable))
    yield json.dumps(listing).encode() + b"\n"
    for file, status in found:
        with file.open("rb") as source:
            yield from _chunks(source, status.st_size)


def unpack(archive: IO[bytes], folder: Path) -> None:
    """Write an archive's files into a folder. No entry can lead outside it."""
    try:
        listing = [(PurePosixPath(name), int(size), mode) for name, size, mode in json.loads(archive.readline())]
    except (ValueError, TypeError) as error:
        raise BrokenArchive("the list of files did not arrive") from error
    for path, size, is_executable in listing:
        file = folder / path
        if folder.resolve() not in file.resolve().parents:
            raise BrokenArchive(f"{path} lies outside the folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as destination:
            for count, chunk in enumerate(_chunks(archive, size), 1):
                destination.write(chunk)
                if count % _CHUNKS_BETWEEN_SYNCS == 0:
                    os.fsync(destination.fileno())
        if is_executable:
            file.chmod(0o755)


def unpack_whole(archive: IO[bytes], folder: Path) -> None:
    """Replace a folder with an archive's files. It gets its name last, so a folder that exists is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{folder.name}."
    for abandoned in folder.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=folder.parent))
    try:
        draft.chmod(0o775)  # a later run may have another user, in the volume's group
        unpack(archive, draft)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _chunks(source: IO[bytes], size: int) -> Iterator[bytes]:
    left = size
    while left:
        chunk = source.read(min(left, _CHUNK_BYTES))
        if not chunk:
            raise BrokenArchive("a file ends too early")
        left -= len(chunk)
        yield chunk
