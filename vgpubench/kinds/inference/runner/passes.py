"""The backlog of an Offline job whose library is in shared memory. It finds the whole passes in a query.

This code runs for every sample, so `make bench` should follow any change.
"""

import math
import random
from array import array

import numpy as np

from vgpubench.kinds.inference.runner.backlog import Backlog
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.shared_library import SampleRange, SharedLibrary

_SAMPLES_AT_ONCE = 8192
"""Passes are cut into batches in parts of about this size, for which NumPy is fast and the lock is held briefly."""

BatchInPlace = tuple[list[int], SampleRange]
"""LoadGen's response ids, and where their samples lie."""


class PassBacklog:
    """Holds the whole passes over the library, and cuts them into full batches that are sent in place.

    All other samples go to the `leftovers`: those that make no whole pass, and each block's last batch if not full.
    A query can have tens of millions of samples, and Triton is idle until the first is sent. So a pass is checked and
    cut only when its turn comes.
    """

    def __init__(self, library: SharedLibrary, leftovers: Backlog) -> None:
        self._library = library
        self._leftovers = leftovers
        self._random = random.Random(0)
        self._queries: list[tuple[list[int], list[int]]] = []
        """The response ids and the indices that have not been looked at, as a whole number of passes for each query."""
        self._cutters = self._new_cutters()
        self._batches: list[BatchInPlace] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, ids: list[int], indices: list[int], now: float) -> None:
        """Let these samples wait. The lists become the backlog's, which empties them to free their memory."""
        in_whole_passes = len(ids) - len(ids) % self._library.size
        if in_whole_passes < len(ids):
            self._leftovers.add(ids[in_whole_passes:], indices[in_whole_passes:], now)
            del ids[in_whole_passes:]
            del indices[in_whole_passes:]
        if ids:
            self._queries.append((ids, indices))
            self._count += len(ids)

    def take(self, now: float) -> BatchInPlace | None:
        """Remove the next batch. None if no full one is left, and the rest has then gone to the leftovers."""
        while self._queries and not self._batches:
            self._cut_some_passes(now)
        if self._batches:
            self._count -= self._library.batch_size
            return self._batches.pop()
        if self._count > 0:
            for cutter in self._cutters:
                self._leftovers.add(*cutter.rest(), now)
            self.clear()
        return None

    def clear(self) -> None:
        """Drop all passes."""
        self._queries = []
        self._cutters = self._new_cutters()
        self._batches = []
        self._count = 0

    def _new_cutters(self) -> list["_BlockCutter"]:
        return [_BlockCutter(self._library, number) for number in range(len(self._library.blocks))]

    def _cut_some_passes(self, now: float) -> None:
        ids, indices = self._pop_some_passes()
        each_pass = np.arange(len(ids)).reshape(-1, 1)
        ids_by_index = np.zeros_like(ids)
        ids_by_index[each_pass, indices] = ids
        has_sample = np.zeros(ids.shape, bool)
        has_sample[each_pass, indices] = True
        if not has_sample.all():  # a sample stands twice, so these are no passes
            self._leftovers.add(ids.ravel().tolist(), indices.ravel().tolist(), now)
            self._count -= ids.size
            return

        for cutter in self._cutters:
            self._batches += cutter.cut(ids_by_index)
        self._random.shuffle(self._batches)  # so that any part of a pass is as much work as any other

    def _pop_some_passes(self) -> tuple[Array, Array]:
        """The response ids and the indices, with a row for each pass. A list is cheap to shorten at its end."""
        pass_size = self._library.size
        count = math.ceil(_SAMPLES_AT_ONCE / pass_size) * pass_size
        query_ids, query_indices = self._queries[0]
        ids = np.asarray(array("Q", query_ids[-count:]))  # twice as fast as NumPy's own way from a list
        indices = np.asarray(array("Q", query_indices[-count:])).view(np.int64)
        del query_ids[-count:]
        del query_indices[-count:]
        if not query_ids:
            del self._queries[0]
        return ids.reshape(-1, pass_size), indices.reshape(-1, pass_size)


class _BlockCutter:
    """Cuts one block's part of successive passes into full batches."""

    def __init__(self, library: SharedLibrary, block_number: int) -> None:
        self._library = library
        self._block_number = block_number
        self._block = library.blocks[block_number]
        self._waiting_ids: list[int] = []
        """Too few for a batch."""
        self._first_row = 0
        """Where in the block the first of them lies."""

    def cut(self, ids_by_index: Array) -> list[BatchInPlace]:
        """The batches that these passes fill. `ids_by_index` has a row for each pass, and a column for each sample."""
        batch_size = self._library.batch_size
        order = self._block.order
        ids = self._waiting_ids + ids_by_index.take(order, axis=1).ravel().tolist()
        in_full_batches = len(ids) - len(ids) % batch_size
        batches = []
        for start in range(0, in_full_batches, batch_size):
            samples = self._library.range_at(self._block_number, self._first_row)
            batches.append((ids[start : start + batch_size], samples))
            self._first_row = (self._first_row + batch_size) % len(order)
        self._waiting_ids = ids[in_full_batches:]
        return batches

    def rest(self) -> tuple[list[int], list[int]]:
        """The response ids and the indices of the samples that filled no batch."""
        end_row = self._first_row + len(self._waiting_ids)
        return self._waiting_ids, self._block.rows[self._first_row : end_row].tolist()
