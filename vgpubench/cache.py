"""The user's cache: folders that are built once, whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from vgpubench.errors import VgpubenchError

_COMPLETE = ".complete"


def cache_root() -> Path:
    """The cache's folder: `VGPUBENCH_CACHE`, or else the system's usual place."""
    folder = os.environ.get("VGPUBENCH_CACHE") or user_cache_path("vgpubench")
    return Path(folder).expanduser().absolute()


def is_cached(section: str, key: str) -> Path | None:
    """The folder of the entry `section/key` if it is complete, or else None."""
    folder = cache_root() / section / key
    return folder if _is_complete(folder) else None


def cached(section: str, key: str, build: Callable[[Path], object], needs: str = ".") -> Path:
    """Return the folder of the entry `section/key`, calling `build` on an empty one first unless it is complete.

    Entries are built in place because a virtual environment cannot be moved. The marker is
    written last, so an interrupted build is started afresh, and the lock makes a second
    process wait for the first. An entry is also built anew if `needs`, a link in it, leads nowhere.
    """
    folder = cache_root() / section / key
    if _is_complete(folder) and (folder / needs).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{key}.lock"):
            if not _is_complete(folder):
                _build(folder, build)
            elif not (folder / needs).exists():
                _rebuild(folder, build)
    except OSError as error:
        raise VgpubenchError(
            f"Cannot write {folder}: {error}. Free some space, or set VGPUBENCH_CACHE to another folder."
        ) from error
    return folder


def _is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def _build(folder: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    build(folder)
    (folder / _COMPLETE).touch()


def _rebuild(folder: Path, build: Callable[[Path], object]) -> None:
    """Build an entry anew. The old one comes back if this fails: an air-gapped lab could not download it."""
    old = folder.with_name(f"{folder.name}.old")
    shutil.rmtree(old, ignore_errors=True)
    folder.rename(old)
    try:
        _build(folder, build)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        old.rename(folder)
        raise
    shutil.rmtree(old)


def file_digest(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
