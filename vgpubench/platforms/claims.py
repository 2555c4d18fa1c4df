"""Keeps two runs that share a cache from using the same hardware."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.interrupts import pause
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint

_POLL_S = 0.05


@contextmanager
def claim(resource: str, waiting: Progress | None = None) -> Iterator[None]:
    """Hold a resource until the block ends. The system frees the claims of a run that died.

    If another run holds it, refuse. With `waiting`, say so there and wait for it instead.
    """
    folder = cache_root() / "claims"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / fingerprint(resource), thread_local=False)  # another thread may end the block
    if not _try_to_acquire(lock):
        if waiting is None:
            raise VgpubenchError(f"Another vgpubench is using {resource}. Wait for it, or end it.")
        with waiting.task(f"Waiting for another vgpubench that is using {resource}"):
            while not _try_to_acquire(lock):
                pause(_POLL_S)
    try:
        yield
    finally:
        lock.release()


def is_claimed(resource: str) -> bool:
    """Whether a run that still lives holds the resource."""
    try:
        with claim(resource):
            return False
    except VgpubenchError:
        return True


def _try_to_acquire(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    return True


class SharedClaim:
    """A `claim` that the lanes of one run hold together, from the first to come until the last has gone."""

    def __init__(
        self, resource: str, waiting: Progress | None = None, on_release: Callable[[], None] = lambda: None
    ) -> None:
        self._resource = resource
        self._waiting = waiting
        self._on_release = on_release
        self._lock = threading.Lock()
        self._holders = 0
        self._claim = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._claim.enter_context(claim(self._resource, self._waiting))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._on_release()
                    self._claim.close()
