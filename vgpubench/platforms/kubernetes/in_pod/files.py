"""Takes folders from the controller, and gives them to it."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .archive import files_under, pack, unpack_whole


def receive(folder: str) -> None:
    """Make a folder from the archive on standard input."""
    unpack_whole(sys.stdin.buffer, Path(folder))


def has_room(folder: str, needed_bytes: str, kept_free: str) -> None:
    """Print `present` if the folder is there, and otherwise how many bytes are lacking for it.

    `kept_free` is the part of the disk that must stay free.
    """
    path = Path(folder)
    is_whole = sum(file.stat().st_size for file in files_under(path)) >= int(needed_bytes)  # not after a power cut
    if path.is_dir() and is_whole:
        print("present")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()  # to fail now, and not with a copy under way
    disk = shutil.disk_usage(path.parent)
    print(max(int(needed_bytes) + int(float(kept_free) * disk.total) - disk.free, 0))


def send(folder: str) -> None:
    """Write a folder's archive to standard output."""
    sys.stdout.buffer.writelines(pack(Path(folder), files_under(Path(folder))))


def link(destination: str, *folders: str) -> None:
    """Make all that is in these folders appear in `destination`."""
    for folder in folders:
        for entry in Path(folder).iterdir():
            own_name = Path(destination, entry.name)
            own_name.unlink(missing_ok=True)
            own_name.symlink_to(entry)


_ACTIONS: dict[str, Callable[..., None]] = {"receive": receive, "has-room": has_room, "send": send, "link": link}


def main(action: str, *arguments: str) -> None:
    _ACTIONS[action](*arguments)
