"""`python -m benchmarks.accuracy SQUAD.json`: DistilBERT's F1 through LoadGen and Triton, and without either."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.rig import preparer_of
from tests.support.product import COMMAND, csv_rows, write_scenario
from vgpubench.kinds.inference.models.samples import feeds


def f1_through_triton(workload):
    """The accuracy that `vgpubench run` reports."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        scenario = write_scenario("f1", workloads=workload)
        subprocess.run([*COMMAND, "run", scenario], check=True, stdout=subprocess.DEVNULL)
        return csv_rows()[0]["accuracy_percent"]


def f1_without_triton(workload):
    """The score of the same model and samples, with ONNX Runtime called on one sample at a time."""
    preparer = preparer_of(workload, library_size=8)
    prepared = preparer.for_accuracy("fp32")
    session = onnxruntime.InferenceSession(prepared.model.path)

    answers = []
    for feed in feeds(prepared.model, prepared.samples):
        length = feed["attention_mask"].sum()
        without_padding = {name: tokens[:, :length] for name, tokens in feed.items()}
        logits = session.run(None, without_padding)
        answers.append(np.concatenate(logits).tobytes())
    return preparer.data.score(answers)


if __name__ == "__main__":
    squad_file = Path(sys.argv[1]).absolute()
    distilbert = {"model": "distilbert", "modes": "offline", "dataset": str(squad_file)}
    print("Through Triton:", f1_through_triton(distilbert))
    print("ONNX Runtime called directly:", f1_without_triton(distilbert))
