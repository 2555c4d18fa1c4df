"""The samples that a job sends: what LoadGen calls the query sample library."""

import math
import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, SEQUENCE, InferenceJob, input_file

Array = NDArray[Any]

_MIN_BYTES_PER_THREAD = 2**20
"""Below this, handing a copy to another thread costs more than it saves."""
_ALL_ROWS = slice(None)


class SampleLibrary:
    """Holds the samples in memory, and copies batches of them. A sample is known by its index."""

    def __init__(self, job: InferenceJob, threads: int) -> None:
        """A large batch is copied by up to this many `threads`."""
        folder = Path(job.samples_folder)
        self._pad_multiple = job.pad_multiple
        self._threads = threads
        self._other_threads = ThreadPoolExecutor(max(threads - 1, 1))
        self._inputs: list[Array] = []
        """For each of the model's inputs, an array with a row for each sample."""
        for position in range(len(job.signature.inputs)):
            mapped = np.load(folder / input_file(position), mmap_mode="r")
            self._inputs.append(np.asarray(mapped))  # a plain array is indexed faster than a `memmap`

        self.size = len(self._inputs[0])
        self.lengths: NDArray[np.int32] | None = None
        """Each sample's number of tokens. None for a model that takes no sequences."""
        self.max_length = 0
        """The length to which sequences are padded in the library's files."""
        for tensor, samples in zip(job.signature.inputs, self._inputs, strict=True):
            if SEQUENCE in tensor.shape:
                self.lengths = np.load(folder / LENGTHS_FILE)
                self.max_length = samples.shape[1]
                break

    def page_in(self) -> None:
        """Touch every page, so that the timed run reads memory and not the disk."""
        for samples in self._inputs:
            as_bytes = samples.reshape(-1).view(np.uint8)
            as_bytes[:: mmap.PAGESIZE].sum()

    def padded_length(self, indices: Array) -> int:
        """The sequence length of a batch of these samples. 0 for a model that takes no sequences."""
        if self.lengths is None:
            return 0
        longest = int(self.lengths[indices].max())
        padded = math.ceil(longest / self._pad_multiple) * self._pad_multiple
        return min(padded, self.max_length)

    def padded_lengths(self) -> Array:
        """For each sample, the `padded_length` of a batch in which it is the longest."""
        if self.lengths is None:
            return np.zeros(self.size, int)
        steps = np.ceil(self.lengths / self._pad_multiple).astype(int)
        padded: Array = np.minimum(steps * self._pad_multiple, self.max_length)
        return padded

    def one_of_each_padded_length(self) -> list[int]:
        """The index of one sample for each sequence length that a batch can have."""
        _, first_indices = np.unique(self.padded_lengths(), return_index=True)
        indices: list[int] = first_indices.tolist()
        return indices

    def copy_batch(self, indices: Array, into: Sequence[Array]) -> None:
        """Copy these samples into one array for each of the model's inputs."""
        batch_bytes = sum(target.nbytes for target in into)
        threads = min(self._threads, len(indices), batch_bytes // _MIN_BYTES_PER_THREAD)
        if threads < 2:
            self._copy_rows(indices, into, _ALL_ROWS)
            return

        rows_per_thread = math.ceil(len(indices) / threads)
        other_copies = []
        for start in range(rows_per_thread, len(indices), rows_per_thread):
            rows = slice(start, start + rows_per_thread)
            other_copies.append(self._other_threads.submit(self._copy_rows, indices, into, rows))
        self._copy_rows(indices, into, slice(0, rows_per_thread))
        for copy in other_copies:
            copy.result()

    def _copy_rows(self, indices: Array, into: Sequence[Array], rows: slice) -> None:
        for samples, target in zip(self._inputs, into, strict=True):
            if samples.shape[1:] == target.shape[1:]:
                # "clip" lets NumPy write straight into the target, without the GIL.
                samples.take(indices[rows], axis=0, out=target[rows], mode="clip")
            else:
                batch_length = target.shape[1]
                target[rows] = samples[indices[rows], :batch_length]
