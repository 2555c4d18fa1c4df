"""How perf_analyzer is given our samples, so that it cycles through as many distinct ones as our harness does.

It makes a shared-memory region, of a whole batch, for every step of its input file. With a step for each of 1,024
images and batches of 64, that would be 10 GB. So a step is a whole batch here, and the model's configuration calls the
batch an ordinary dimension. Triton gets the same requests either way, and our harness is run on that same Triton.
"""

import base64
import json
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from vgpubench.kinds.inference.runner.job import input_file

_PROGRAM = Path(__file__).parents[1] / ".tools/bin/perf_analyzer"
_INTERVALS_PER_RUN = 3.6
"""perf_analyzer measures three times, each for 1.2 times its interval."""


def with_batch_as_dimension(config_text):
    """The configuration of a Triton that takes the same requests, and does not call their first dimension a batch."""
    config = text_format.Parse(config_text, model_config_pb2.ModelConfig())
    config.max_batch_size = 0
    for tensor in (*config.input, *config.output):
        tensor.dims.insert(0, -1)
    return text_format.MessageToString(config)


def write_steps(job, batch_size, file):
    """Write the job's whole library as input data. A step is one batch, or with no `batch_size`, one sample."""
    steps = {}
    for position, tensor in enumerate(job.signature.inputs):
        library = np.load(Path(job.samples_folder, input_file(position)), mmap_mode="r")
        for start in range(0, len(library), batch_size or 1):
            values = library[start]
            if batch_size:
                values = library.take(range(start, start + batch_size), axis=0, mode="wrap")
            content = {"b64": base64.b64encode(values.tobytes()).decode()}
            steps.setdefault(start, {})[tensor.name] = {"content": content, "shape": values.shape}
    file.write_text(json.dumps({"data": list(steps.values())}))


def command(job, address, steps_file, concurrency, seconds):
    """The command that sends the steps in turn, one to a request, over one stream and through shared memory."""
    options = {
        "-m": job.model_name,
        "-i": "grpc",
        "-u": address,
        "--shared-memory": "system",
        "--input-data": steps_file,
        "--concurrency-range": concurrency,
        "--measurement-interval": round(seconds * 1000 / _INTERVALS_PER_RUN),
        "--stability-percentage": 999,  # so that it does not go on until its results are stable
    }
    arguments = [_PROGRAM, "--streaming", "--async"]
    for option, value in options.items():
        arguments += [option, str(value)]
    return arguments
