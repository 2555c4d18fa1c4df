"""The samples that wait to be sent, and the choice of the next batch.

This code runs for every query, so `make bench` should follow any change.
"""

from array import array
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LENGTH_STEP = 32
"""Sequences within this many tokens of each other share a batch."""

_MIN_SAMPLES_FOR_NUMPY = 64
"""Fewer samples are sorted faster in plain Python."""
_MAX_SAMPLES_PER_SORT = 2**20
"""Bounds the memory that sorting Offline's single query takes."""

_ID_TYPE = "Q"  # uint64
_INDEX_TYPE = "i"  # int32

Batch = tuple["array[int]", "array[int]"]
"""LoadGen's response ids, and the samples' indices in the library."""


class Backlog:
    """First in, first out, for samples of one shape. It keeps them in arrays, as Offline issues tens of millions."""

    def __init__(self) -> None:
        self._ids = array(_ID_TYPE)
        self._indices = array(_INDEX_TYPE)
        self._head = 0
        """The position of the first sample that still waits."""

    def __len__(self) -> int:
        return len(self._ids) - self._head

    def add(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        """Let these samples wait. `now` is on the monotonic clock."""
        if isinstance(ids, list) and isinstance(indices, list):
            self._ids.fromlist(ids)  # grows once, where `extend` grows by steps
            self._indices.fromlist(indices)
        else:
            self._ids.extend(ids)
            self._indices.extend(indices)

    def take(self, limit: int, now: float) -> Batch:
        """Remove the next batch, of at most `limit` samples."""
        start = self._head
        end = min(start + limit, len(self._ids))
        batch = self._ids[start:end], self._indices[start:end]
        self._head = end
        if end == len(self._ids):
            self.clear()
        return batch

    def clear(self) -> None:
        """Drop all samples."""
        del self._ids[:]
        del self._indices[:]
        self._head = 0


class BacklogByLength(Backlog):
    """Keeps sequences of similar length together, so that little of a batch is padding.

    The fullest group goes first, unless a sample has waited longer than `age_limit_s`.
    """

    def __init__(self, lengths: NDArray[np.int32], age_limit_s: float) -> None:
        """`lengths` has the number of tokens of each sample in the library."""
        self._lengths: list[int] = lengths.tolist()
        self._lengths_array = lengths.astype(np.int16)  # 16 bits get NumPy's radix sort
        self._groups = [_LengthGroup() for _ in range((max(self._lengths) - 1) // LENGTH_STEP + 1)]
        self._age_limit_s = age_limit_s
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        self._count += len(ids)
        if len(ids) < _MIN_SAMPLES_FOR_NUMPY:
            self._add_few(ids, indices, now)
            return
        for start in range(0, len(ids), _MAX_SAMPLES_PER_SORT):
            end = start + _MAX_SAMPLES_PER_SORT
            self._add_many(ids[start:end], indices[start:end], now)

    def take(self, limit: int, now: float) -> Batch:
        waiting = [group for group in self._groups if group.count]
        oldest = min(waiting, key=_LengthGroup.waiting_since)
        chosen = oldest
        if now - oldest.waiting_since() < self._age_limit_s:
            for group in waiting:
                if group.count > chosen.count:
                    chosen = group
        ids, indices = chosen.take(limit, now)
        self._count -= len(ids)
        return ids, indices

    def clear(self) -> None:
        self._groups = [_LengthGroup() for _ in self._groups]
        self._count = 0

    def _add_few(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        """Put each sample into its group, the shortest first."""
        lengths = self._lengths
        shortest_first = sorted(zip(ids, indices, strict=True), key=lambda sample: lengths[sample[1]])
        for response_id, index in shortest_first:
            group = self._groups[(lengths[index] - 1) // LENGTH_STEP]
            group.add((response_id,), (index,), now)

    def _add_many(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        """Do as `_add_few` does, with NumPy."""
        all_ids = np.asarray(ids, np.uint64)
        all_indices = np.asarray(indices, np.int32)
        lengths = self._lengths_array[all_indices]
        shortest_first = np.argsort(lengths, kind="stable")
        group_ends = np.cumsum(np.bincount((lengths - 1) // LENGTH_STEP))
        for number, members in enumerate(np.split(shortest_first, group_ends[:-1])):
            if len(members) > 0:
                group_ids = array(_ID_TYPE, all_ids[members].tobytes())
                group_indices = array(_INDEX_TYPE, all_indices[members].tobytes())
                self._groups[number].add(group_ids, group_indices, now)


class _LengthGroup:
    """The waiting sequences of one range of lengths, and when they arrived."""

    def __init__(self) -> None:
        self.count = 0
        self._samples = Backlog()
        self._total_taken = 0
        self._arrivals: deque[tuple[float, int]] = deque()
        """For each `add` of which samples still wait: its time, and the `_total_taken` at which none do."""

    def add(self, ids: Sequence[int], indices: Sequence[int], now: float) -> None:
        self._samples.add(ids, indices, now)
        self.count += len(ids)
        self._arrivals.append((now, self._total_taken + self.count))

    def take(self, limit: int, now: float) -> Batch:
        ids, indices = self._samples.take(limit, now)
        self.count -= len(ids)
        self._total_taken += len(ids)
        arrivals = self._arrivals
        while arrivals and arrivals[0][1] <= self._total_taken:
            arrivals.popleft()
        return ids, indices

    def waiting_since(self) -> float:
        """When the oldest sample arrived."""
        return self._arrivals[0][0]
