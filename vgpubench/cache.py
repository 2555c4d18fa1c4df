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
    return Path(os.environ.get("VGPUBENCH_CACHE") or user_cache_path("vgpubench")).expanduser().absolute()


def is_cached(kind: str, key: str) -> Path | None:
    folder = cache_root() / kind / key
    return folder if (folder / _COMPLETE).exists() else None


def cached(kind: str, key: str, build: Callable[[Path], object], needs: str = ".") -> Path:
    """Return the entry's folder, calling `build` on an empty one first unless it is complete.

    Entries are built in place because a virtual environment cannot be moved. The marker is
    written last, so an interrupted build is started afresh, and the lock makes a second
    process wait for the first. An entry is also built anew if `needs`, a link in it, leads nowhere.
    """
    folder = cache_root() / kind / key
    if is_cached(kind, key) and (folder / needs).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / f"{key}.lock"):
            if not is_cached(kind, key):
                _build(folder, build)
            elif not (folder / needs).exists():
                _rebuild(folder, build)
    except OSError as error:
        raise VgpubenchError(
            f"Cannot write {folder}: {error}. Free some space, or set VGPUBENCH_CACHE to another folder."
        ) from error
    return folder


def _build(folder: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    build(folder)
    (folder / _COMPLETE).touch()


def _rebuild(folder: Path, build: Callable[[Path], object]) -> None:
    """The old one comes back if this fails: an air-gapped lab could not download it again."""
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
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
