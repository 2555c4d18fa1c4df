"""Reads a data set's encoded images, through the page cache or past it."""

import errno
import mmap
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.job import IMAGES_FILE

_BLOCK_BYTES = 4096
"""A direct read must begin and end on a multiple of the device's block size, which is at most this."""


class ImageFiles:
    """The images that one index file lists. Threads and forked processes may read them at once."""

    def __init__(self, folder: Path, index_file: str, cold: bool) -> None:
        """If `cold`, every read goes to storage. That needs no privilege, unlike emptying the page cache."""
        self._index = np.load(folder / index_file)
        self._cold = cold
        try:
            self._descriptor = os.open(folder / IMAGES_FILE, os.O_RDONLY | (os.O_DIRECT if cold else 0))
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise JobFailed(f"`page_cache: cold` needs direct reads, which the file system of {folder} lacks") from None

    def __len__(self) -> int:
        return len(self._index)

    def label_counts(self, classes: int) -> NDArray[np.int64]:
        """How many images each class has."""
        return np.bincount(self._index[:, 2], minlength=classes)

    def read(self, position: int) -> tuple[bytes, int]:
        """An image's file and its label."""
        start, length, label = self._index[position].tolist()
        if not self._cold:
            return os.pread(self._descriptor, length, start), label
        lead = start % _BLOCK_BYTES
        blocks = (lead + length + _BLOCK_BYTES - 1) // _BLOCK_BYTES
        with mmap.mmap(-1, blocks * _BLOCK_BYTES) as aligned:
            os.preadv(self._descriptor, [aligned], start - lead)
            return aligned[lead : lead + length], label


def drop_from_page_cache(folder: Path) -> None:
    """Make the next reads of a folder's files go to storage."""
    for path in folder.glob("[!.]*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())  # pages that have not been written yet would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read_from_storage(pids: Iterable[int]) -> int | None:
    """What these processes have read past the page cache so far. None if the kernel does not count it."""
    total = 0
    for pid in pids:
        try:
            lines = Path(f"/proc/{pid}/io").read_text().splitlines()
        except OSError:
            return None
        counters = dict(line.split(": ") for line in lines)
        total += int(counters["read_bytes"])
    return total
