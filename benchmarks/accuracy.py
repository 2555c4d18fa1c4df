"""`python -m benchmarks.accuracy SQUAD.json`: DistilBERT's F1 through LoadGen and Triton, and without either."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.rig import source
from tests.support.product import COMMAND, csv_rows, write_scenario
from vgpubench.kinds.inference.models.samples import feeds

workload = {"model": "distilbert", "modes": "offline", "dataset": str(Path(sys.argv[1]).absolute())}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    subprocess.run([*COMMAND, "run", write_scenario("f1", workloads=workload)], check=True, stdout=subprocess.DEVNULL)
    print("Through Triton:", csv_rows()[0]["accuracy_percent"])

squad = source(workload, library=8)
prepared, answers = squad.scored("fp32"), []
session = onnxruntime.InferenceSession(prepared.model.path)
for feed in feeds(prepared.model, prepared.samples):
    length = feed["attention_mask"].sum()
    answers.append(np.concatenate(session.run(None, {name: ids[:, :length] for name, ids in feed.items()})).tobytes())
print("ONNX Runtime called directly:", squad.data.score(answers))
