"""Samples that wait for a free slot, and the choice of the next batch."""

from array import array
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LENGTH_STEP = 32
"""Sequences within this many tokens of each other share a batch."""

_BULK = 64
_CHUNK = 1 << 20

Batch = tuple["array[int]", "array[int]"]
"""LoadGen's response ids, and the samples' positions in the library."""


class Backlog:
    """First in, first out, for samples of one shape. Packed, because Offline holds tens of millions."""

    def __init__(self) -> None:
        self._ids = array("Q")
        self._indices = array("i")
        self._head = 0

    def __len__(self) -> int:
        return len(self._ids) - self._head

    def add(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        for packed, values in ((self._ids, ids), (self._indices, indices)):
            if isinstance(values, list):
                packed.fromlist(values)  # grows once, where `extend` grows by steps
            else:
                packed.extend(values)

    def take(self, limit: int, now: float) -> Batch:
        start, self._head = self._head, min(self._head + limit, len(self._ids))
        batch = self._ids[start : self._head], self._indices[start : self._head]
        if self._head == len(self._ids):
            del self._ids[:], self._indices[:]
            self._head = 0
        return batch

    def clear(self) -> None:
        self.take(len(self), 0)


class GroupedBacklog(Backlog):
    """Keeps sequences of similar length together, so that little of a batch is padding.

    The fullest group goes first, unless a sample has waited longer than `age_limit_s`.
    """

    def __init__(self, lengths: NDArray[np.int32], age_limit_s: float) -> None:
        self._lengths = lengths
        self._group_of: list[int] = ((lengths - 1) // LENGTH_STEP).tolist()
        self._groups = [Backlog() for _ in range(max(self._group_of) + 1)]
        # For each group, [time, count] of the arrivals that still wait.
        self._arrivals: list[deque[list[float]]] = [deque() for _ in self._groups]
        self._age_limit_s = age_limit_s
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        self._count += len(ids)
        if len(ids) < _BULK:
            for one, index in sorted(zip(ids, indices, strict=True), key=lambda p: self._lengths[p[1]]):
                self._append(self._group_of[index], (one,), (index,), now)
            return
        for start in range(0, len(ids), _CHUNK):
            self._add_sorted(ids[start : start + _CHUNK], indices[start : start + _CHUNK], now)

    def _add_sorted(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        all_ids, all_indices = np.asarray(ids, np.uint64), np.asarray(indices, np.int32)
        lengths = self._lengths.astype(np.int16)[all_indices]  # 16 bits get NumPy's radix sort
        order = np.argsort(lengths, kind="stable")
        ends = np.cumsum(np.bincount((lengths - 1) // LENGTH_STEP))
        for group, part in enumerate(np.split(order, ends[:-1])):
            if len(part):
                packed = array("Q", all_ids[part].tobytes()), array("i", all_indices[part].tobytes())
                self._append(group, *packed, now)

    def _append(self, group: int, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        self._groups[group].add(ids, indices, now)
        self._arrivals[group].append([now, len(ids)])

    def take(self, limit: int, now: float) -> Batch:
        waiting = [group for group, arrivals in enumerate(self._arrivals) if arrivals]
        chosen = min(waiting, key=lambda group: self._arrivals[group][0][0])
        if now - self._arrivals[chosen][0][0] < self._age_limit_s:
            chosen = max(waiting, key=lambda group: (len(self._groups[group]), group == chosen))
        batch = self._groups[chosen].take(limit, now)
        self._count -= len(batch[0])
        arrivals, left = self._arrivals[chosen], float(len(batch[0]))
        while left and arrivals[0][1] <= left:
            left -= arrivals.popleft()[1]
        if left:
            arrivals[0][1] -= left
        return batch

    def clear(self) -> None:
        for group, arrivals in zip(self._groups, self._arrivals, strict=True):
            group.clear()
            arrivals.clear()
        self._count = 0
