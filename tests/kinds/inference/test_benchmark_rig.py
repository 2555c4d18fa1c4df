import base64
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import perf_analyzer, rig


@pytest.mark.parametrize("batch_size", [None, 64, 2048])
def test_perf_analyzer_is_given_as_many_distinct_samples_as_the_harness(batch_size):
    workload = rig.null_workload("tokens")
    job = SimpleNamespace(signature=workload.metadata.signature, samples_folder=workload.samples.folder)

    perf_analyzer.write_steps(job, batch_size, Path("steps.json"))

    steps = json.loads(Path("steps.json").read_text())["data"]
    sent = b"".join(base64.b64decode(step["input0"]["content"]["b64"]) for step in steps)
    samples = np.frombuffer(sent, np.int32).reshape(-1, 384)
    assert len(np.unique(samples, axis=0)) == workload.samples.count == 1024
