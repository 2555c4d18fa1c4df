"""Keeps two runs that share a cache from using the same hardware."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint


@contextmanager
def claim(what: str, waiting: Progress | None = None) -> Iterator[None]:
    """Refuse if it is taken, or with `waiting`, wait for it. The system frees a dead run's claims."""
    (cache_root() / "claims").mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache_root() / "claims" / fingerprint(what))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        if waiting is None:
            raise VgpubenchError(f"Another vgpubench is using {what}. Wait for it, or end it.") from error
        with waiting.task(f"Waiting for another vgpubench that is using {what}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
