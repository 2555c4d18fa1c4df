"""Compares the outputs whose size is not known beforehand, which the harness does not read, with their references."""

from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc as triton
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import (
    EXACT_TOLERANCE,
    LENGTHS_FILE,
    OPEN_REFERENCES_FILE,
    SEQUENCE,
    InferenceJob,
    input_file,
)
from vgpubench.kinds.inference.runner.references import relative_error
from vgpubench.kinds.inference.runner.triton import CHANNEL_OPTIONS
from vgpubench.schema.base import Cause, Check


def check_open_outputs(job: InferenceJob, triton_address: str) -> Check | None:
    """Send each sample that has a reference, alone. None if there was nothing to compare. Raises `JobFailed`."""
    file = Path(job.reference_folder) / OPEN_REFERENCES_FILE
    if not file.exists():
        return None

    errors = []
    is_exact = job.tolerance <= EXACT_TOLERANCE
    with (
        np.load(file) as references,
        triton.InferenceServerClient(triton_address, channel_args=CHANNEL_OPTIONS) as client,
    ):
        for key, expected in references.items():
            sample, _, name = key.partition(".")
            received = _infer(client, job, int(sample), name)
            is_comparable = received.shape == expected.shape and expected.dtype.kind == "f"
            if not is_exact and not is_comparable:
                continue  # a box or an index can come or go on the smallest difference
            if received.shape != expected.shape:
                problem = f"output {name} has {received.size} values, and {job.reference_runtime}'s {expected.size}"
                raise JobFailed(problem, Cause.WRONG_OUTPUT)
            error = relative_error(received, expected)
            if not error <= job.tolerance:  # a NaN is never close
                problem = f"output {name} differs from {job.reference_runtime}'s by {error:.2g}"
                raise JobFailed(f"{problem} (relative; the limit is {job.tolerance:g})", Cause.WRONG_OUTPUT)
            errors.append(error)
    if not errors:
        return None
    detail = f"{len(errors)} outputs within {max(errors):.1e} of {job.reference_runtime}'s, before timing"
    return Check(name="outputs", outcome="pass", detail=detail)


def _infer(client: Any, job: InferenceJob, sample: int, output_name: str) -> NDArray[Any]:
    folder = Path(job.samples_folder)
    inputs = []
    for position, tensor in enumerate(job.signature.inputs):
        values = np.load(folder / input_file(position), mmap_mode="r")[sample : sample + 1]
        if SEQUENCE in tensor.shape:
            length = np.load(folder / LENGTHS_FILE)[sample]
            values = values[:, :length]
        request_input = triton.InferInput(tensor.name, values.shape, np_to_triton_dtype(values.dtype))
        inputs.append(request_input.set_data_from_numpy(np.array(values)))
    try:
        reply = client.infer(job.model_name, inputs, client_timeout=job.stall_s)
    except InferenceServerException as error:
        raise JobFailed(f"a request failed: {error.message()}") from error
    output: NDArray[Any] = reply.as_numpy(output_name)
    return output
