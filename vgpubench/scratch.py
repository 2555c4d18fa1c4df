"""Temporary folders that do not outlast a killed run: the next one that is made removes them."""

import contextlib
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_SHARED_MEMORY = Path("/dev/shm")
_NAME = re.compile(r"vgpubench-[0-9a-f]{12}")
_LOCK_FILE = ".lock"
"""Locked for as long as the folder is in use. The system frees it however its holder ends, in any container."""
_MARKER_FILE = ".locked-while-in-use"
"""Written once the lock is held. Without it a free lock proves nothing: the folder is too new, or an old release's."""


class ScratchFolder:
    """A new, private folder in the temporary directory. Shared memory whose name begins with its name goes with it."""

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        _remove_abandoned(parent)
        self.path = parent / f"vgpubench-{uuid.uuid4().hex[:12]}"
        self.path.mkdir(mode=0o700)
        self._lock = FileLock(self.path / _LOCK_FILE, thread_local=False)
        self._lock.acquire()
        (self.path / _MARKER_FILE).touch()

    def remove(self) -> None:
        self._lock.release()  # Windows removes no open file
        _remove(self.path)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that lasts until the block ends."""
    scratch = ScratchFolder()
    try:
        folder = scratch.path / "files"
        folder.mkdir()
        yield folder
    finally:
        scratch.remove()


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob("vgpubench-*"):
        with contextlib.suppress(OSError):  # the lock is held, or the folder is another user's
            if _NAME.fullmatch(folder.name) and not folder.is_symlink() and (folder / _MARKER_FILE).exists():
                lock = FileLock(folder / _LOCK_FILE)
                lock.acquire(timeout=0)
                lock.release()  # its holder is dead, and no name is used twice
                _remove(folder)


def _remove(folder: Path) -> None:
    for region in _SHARED_MEMORY.glob(f"{folder.name}-*"):
        region.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
