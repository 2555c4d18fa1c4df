"""The samples that a job sends, and the outputs that some of them must give."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import EXACT, LENGTHS_FILE, SEQUENCE, InferenceJob, input_file, reference_file

Array = NDArray[Any]

_BYTES_PER_THREAD = 1 << 20
"""Below this, handing a copy to another thread costs more than it saves."""


class Library:
    def __init__(self, job: InferenceJob, threads: int) -> None:
        folder = Path(job.samples_folder)
        self._job = job
        self._inputs: list[Array] = [
            np.asarray(np.load(folder / input_file(i), mmap_mode="r")) for i in range(len(job.signature.inputs))
        ]
        self._references: list[Array] = [
            np.load(Path(job.reference_folder) / reference_file(i)) for i in range(len(job.signature.outputs))
        ]
        self._threads = threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))
        self.size = len(self._inputs[0])
        self.reference_count = len(self._references[0])
        self.lengths: NDArray[np.int32] | None = None
        self.max_length = 0
        sequences = [i for i, tensor in enumerate(job.signature.inputs) if SEQUENCE in tensor.shape]
        if sequences:
            self.lengths = np.load(folder / LENGTHS_FILE)
            self.max_length = self._inputs[sequences[0]].shape[1]
        self.compared = 0
        self.worst_error = 0.0

    def page_in(self) -> None:
        """Touch every page, so that the timed run reads memory and not the disk."""
        for samples in self._inputs:
            samples.reshape(-1).view(np.uint8)[::4096].sum()

    def padded_length(self, indices: Array) -> int:
        if self.lengths is None:
            return 0
        step = self._job.pad_multiple
        return min(-(-int(self.lengths[indices].max()) // step) * step, self.max_length)

    def gather(self, indices: Array, into: Sequence[Array]) -> None:
        threads = min(self._threads, len(indices), sum(out.nbytes for out in into) // _BYTES_PER_THREAD)
        if threads < 2:
            self._copy(indices, into, slice(None))
            return
        step = -(-len(indices) // threads)
        own, *others = (slice(start, start + step) for start in range(0, len(indices), step))
        copies = [self._pool.submit(self._copy, indices, into, rows) for rows in others]
        self._copy(indices, into, own)
        for copy in copies:
            copy.result()

    def _copy(self, indices: Array, into: Sequence[Array], rows: slice) -> None:
        for samples, out in zip(self._inputs, into, strict=True):
            if samples.shape[1:] == out.shape[1:]:
                # "clip" lets NumPy write straight into the slot, without the GIL.
                samples.take(indices[rows], axis=0, out=out[rows], mode="clip")
            else:
                out[rows] = samples[indices[rows], : out.shape[1]]

    def answers(self, indices: Array, outputs: Sequence[Array]) -> list[Array] | None:
        """What each sample leaves in LoadGen's accuracy log."""
        if self._job.loadgen.answers is None:
            return None
        if self._job.loadgen.answers == "class":
            return list(outputs[0].argmax(axis=1).astype(np.int32).reshape(-1, 1))
        ends = [None] * len(indices) if self.lengths is None else self.lengths[indices].tolist()
        return [
            np.concatenate([output[row, :end].reshape(-1).view(np.uint8) for output in outputs])
            for row, end in enumerate(ends)
        ]

    def compare(self, indices: Array, outputs: Sequence[Array]) -> None:
        """Fail if a sample that has a reference got another output."""
        rows = (indices < self.reference_count).nonzero()[0]
        if not len(rows):
            return
        known = indices[rows]
        for tensor, output, reference in zip(self._job.signature.outputs, outputs, self._references, strict=True):
            if output.dtype.kind != "f" and self._job.tolerance > EXACT:
                continue  # a class or an index can flip on the smallest difference
            got, wanted = output[rows], reference[known]
            if self.lengths is not None and SEQUENCE in tensor.shape:
                padding = np.arange(got.shape[1]) >= self.lengths[known, None]
                wanted = wanted[:, : got.shape[1]]
                got[padding] = wanted[padding] = 0
            error = _relative_error(got, wanted)
            if not error <= self._job.tolerance:
                raise JobFailed(
                    f"output {tensor.name} differs from {self._job.reference_runtime}'s by {error:.2g} "
                    f"(relative; the limit is {self._job.tolerance:g})"
                )
            self.worst_error = max(self.worst_error, error)
            self.compared += len(rows)


def _relative_error(got: Array, wanted: Array) -> float:
    """The worst sample's, in the L2 norm."""
    if (got == wanted).all():
        return 0.0
    got, wanted = (a.reshape(len(a), -1).astype(np.float64) for a in (got, wanted))
    scale = np.maximum(np.linalg.norm(wanted, axis=1), 1e-6)
    return float((np.linalg.norm(got - wanted, axis=1) / scale).max())
