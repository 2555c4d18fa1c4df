"""Keeps two runs that share a cache from using the same hardware."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint


@contextmanager
def claim(resource: str, waiting: Progress | None = None) -> Iterator[None]:
    """Hold a resource until the block ends. The system frees the claims of a run that died.

    If another run holds it, refuse. With `waiting`, say so there and wait for it instead.
    """
    folder = cache_root() / "claims"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / fingerprint(resource))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        if waiting is None:
            raise VgpubenchError(f"Another vgpubench is using {resource}. Wait for it, or end it.") from error
        with waiting.task(f"Waiting for another vgpubench that is using {resource}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
