"""Takes folders from the controller, and gives them to it."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .archive import files_under, pack, unpack_whole


def receive(folder: str) -> None:
    """Make a folder from the archive on standard input."""
    unpack_whole(sys.stdin.buffer, Path(folder))


def has_room(folder: str, needed_bytes: str) -> None:
    """Print `present` if the folder exists, and otherwise how many bytes are lacking for it."""
    if Path(folder).is_dir():
        print("present")
        return
    existing = next(parent for parent in Path(folder).parents if parent.exists())
    print(max(int(needed_bytes) - shutil.disk_usage(existing).free, 0))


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
