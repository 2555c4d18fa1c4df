"""Reads LoadGen's accuracy log, and compares two of them."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from vgpubench.kinds.inference.models.model import Facts

ACCURACY_LOG = "mlperf_log_accuracy.json"

_CLOSE = 0.02


def read_answers(folder: Path, count: int) -> list[bytes]:
    """By sample. Raises ValueError if the log is damaged or lacks a sample."""
    try:
        entries = json.loads((folder / ACCURACY_LOG).read_bytes())
        found = {entry["qsl_idx"]: bytes.fromhex(entry["data"]) for entry in entries}
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from error
    if set(found) != set(range(count)):
        raise ValueError(f"it has {len(found)} of {count} samples")
    return [found[index] for index in range(count)]


def agreement(facts: Facts, answers: Sequence[bytes], fp32: Sequence[bytes]) -> float:
    """The percentage of samples with FP32's class, its start and end tokens, or outputs within 2% of its own."""
    return 100 * fmean(_agrees(facts, *pair) for pair in zip(answers, fp32, strict=True))


def _agrees(facts: Facts, answer: bytes, fp32: bytes) -> bool:
    if facts.task == "images":
        return answer == fp32
    if facts.task == "questions":
        ours, theirs = (np.frombuffer(one, np.float32).reshape(2, -1).argmax(axis=1) for one in (answer, fp32))
        return bool((ours == theirs).all())
    layout = np.dtype([(tensor.name, tensor.dtype, tensor.shape) for tensor in facts.signature.outputs])
    for tensor in facts.signature.outputs:
        got, wanted = (np.frombuffer(one, layout)[tensor.name].astype(np.float64).ravel() for one in (answer, fp32))
        allowed = _CLOSE * np.linalg.norm(wanted) if np.dtype(tensor.dtype).kind == "f" else 0
        if not np.linalg.norm(got - wanted) <= allowed:
            return False
    return True
