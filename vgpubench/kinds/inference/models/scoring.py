"""Reads LoadGen's accuracy log, and compares a model's answers with those that it gave in FP32."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vgpubench.kinds.inference.models.model import ModelMetadata
from vgpubench.kinds.inference.runner.job import Tensor

ACCURACY_LOG = "mlperf_log_accuracy.json"

_RELATIVE_TOLERANCE = 0.02


def read_answers(folder: Path, count: int) -> list[bytes]:
    """What LoadGen logged for each of `count` samples, in their order.

    Raises ValueError if the log is damaged or lacks a sample.
    """
    try:
        entries = json.loads((folder / ACCURACY_LOG).read_bytes())
        answers = {entry["qsl_idx"]: bytes.fromhex(entry["data"]) for entry in entries}
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from error
    if set(answers) != set(range(count)):
        raise ValueError(f"it has {len(answers)} of {count} samples")
    return [answers[index] for index in range(count)]


def agreement(metadata: ModelMetadata, answers: Sequence[bytes], fp32_answers: Sequence[bytes]) -> float:
    """The percentage of samples whose answer agrees with FP32's. It stands in for accuracy where there are no labels.

    An image must get the same class, a question the same first and last token, and any other sample outputs within 2%.
    """
    agreeing = 0
    for answer, fp32_answer in zip(answers, fp32_answers, strict=True):
        if _agrees(metadata, answer, fp32_answer):
            agreeing += 1
    return 100 * (agreeing / len(answers))


def _agrees(metadata: ModelMetadata, answer: bytes, fp32_answer: bytes) -> bool:
    if metadata.task == "images":
        return answer == fp32_answer
    if metadata.task == "questions":
        return _likeliest_span(answer) == _likeliest_span(fp32_answer)
    return _outputs_are_close(metadata.signature.outputs, answer, fp32_answer)


def _likeliest_span(answer: bytes) -> tuple[int, int]:
    start_logits, end_logits = np.frombuffer(answer, np.float32).reshape(2, -1)
    return int(start_logits.argmax()), int(end_logits.argmax())


def _outputs_are_close(outputs: Sequence[Tensor], answer: bytes, fp32_answer: bytes) -> bool:
    """An answer holds the outputs one after another. Those that are not floats must be equal."""
    fixed_bytes = _layout(outputs, length=0).itemsize
    bytes_per_token = _layout(outputs, length=1).itemsize - fixed_bytes
    length = (len(answer) - fixed_bytes) // bytes_per_token if bytes_per_token else 0
    layout = _layout(outputs, length)
    for tensor in outputs:
        values = np.frombuffer(answer, layout)[tensor.name].astype(np.float64).ravel()
        fp32_values = np.frombuffer(fp32_answer, layout)[tensor.name].astype(np.float64).ravel()
        is_float = np.dtype(tensor.dtype).kind == "f"
        allowed_error = _RELATIVE_TOLERANCE * np.linalg.norm(fp32_values) if is_float else 0
        is_close = np.linalg.norm(values - fp32_values) <= allowed_error  # never with a NaN
        if not is_close:
            return False
    return True


def _layout(outputs: Sequence[Tensor], length: int) -> np.dtype[np.void]:
    """The bytes of the answer for a sample of this length."""
    return np.dtype([(tensor.name, tensor.dtype, tensor.sample_shape(length)) for tensor in outputs])
