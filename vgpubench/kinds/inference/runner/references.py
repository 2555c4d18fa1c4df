"""Compares Triton's outputs with those that the controller computed for the library's first few samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import EXACT_TOLERANCE, SEQUENCE, InferenceJob, reference_file
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.schema.base import Cause, Check

_SMALLEST_NORM = 1e-6
"""Keeps the relative error finite for a reference that is all zeros."""


class ReferenceOutputs:
    """The right outputs for the first `count` samples. These are compared whenever they are sent, timed or not."""

    def __init__(self, job: InferenceJob, lengths: NDArray[np.int32] | None) -> None:
        """`lengths` has each sample's number of tokens, if the model takes sequences."""
        self._job = job
        self._lengths = lengths
        self._references: list[Array] = []
        for position in range(len(job.signature.outputs)):
            self._references.append(np.load(Path(job.reference_folder) / reference_file(position)))
        self._compared = 0
        self._worst_error = 0.0
        self.count = min(map(len, self._references), default=0)

    def compare(self, indices: Array, outputs: Sequence[Array]) -> None:
        """Fail the job if a sample of this batch has a reference, and got another output."""
        (rows,) = (indices < self.count).nonzero()
        if len(rows) == 0:
            return
        job = self._job
        known_indices = indices[rows]
        for tensor, output, reference in zip(job.signature.outputs, outputs, self._references, strict=True):
            if output.dtype.kind != "f" and job.tolerance > EXACT_TOLERANCE:
                continue  # a class or an index can flip on the smallest difference
            received = output[rows]
            expected = reference[known_indices]
            if self._lengths is not None and SEQUENCE in tensor.shape:
                batch_length = received.shape[1]
                expected = expected[:, :batch_length]
                is_padding = np.arange(batch_length) >= self._lengths[known_indices, None]
                received[is_padding] = 0
                expected[is_padding] = 0

            error = relative_error(received, expected)
            is_close = error <= job.tolerance  # never with a NaN
            if not is_close:
                raise JobFailed(
                    f"output {tensor.name} differs from {job.reference_runtime}'s by {error:.2g} "
                    f"(relative; the limit is {job.tolerance:g})",
                    Cause.WRONG_OUTPUT,
                )
            self._worst_error = max(self._worst_error, error)
            self._compared += len(rows)

    def check(self) -> Check:
        """How close the outputs have been. One that was too far off has already failed the job."""
        if self._compared == 0:
            detail = "the model has no float output to compare"
            if self._job.provider == "repository":
                detail = "a model in a Triton repository has no reference outputs"
            return Check(name="outputs", outcome="unverified", detail=detail)
        detail = f"{self._compared} outputs within {self._worst_error:.1e} of {self._job.reference_runtime}'s"
        return Check(name="outputs", outcome="pass", detail=detail)


def relative_error(received: Array, expected: Array) -> float:
    """The worst sample's relative error, in the L2 norm."""
    if (received == expected).all():
        return 0.0
    received = received.reshape(len(received), -1).astype(np.float64)
    expected = expected.reshape(len(expected), -1).astype(np.float64)
    errors = np.linalg.norm(received - expected, axis=1)
    norms = np.maximum(np.linalg.norm(expected, axis=1), _SMALLEST_NORM)
    return float((errors / norms).max())
