"""Cached sample libraries, and the reference outputs that Triton's are checked against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import Model
from vgpubench.kinds.inference.runner.job import input_file, reference_file
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

REFERENCE_SAMPLES = 4


class Dataset(Protocol):
    name: str
    """Equal for equal data, wherever it is kept."""
    key: str
    """Changes when the files do."""
    size: int | None
    """None if samples are made up, so that there are as many as are wanted."""
    metric: str | None
    """None without labels."""

    def write(self, count: int, folder: Path, update: Update) -> None:
        """Write the input files for `count` samples: all in their order, or a fair pick."""

    def score(self, answers: Sequence[bytes]) -> float:
        """In percent, from what LoadGen logged for every sample."""


@dataclass(frozen=True)
class Samples:
    folder: Path
    count: int


def sample_library(model: Model, data: Dataset, count: int, progress: Progress) -> Samples:
    count = min(count, data.size or count)

    def build(folder: Path) -> None:
        with progress.task(f"Preparing {count:,} samples") as update:
            data.write(count, folder, update)

    return Samples(cached("samples", fingerprint(model.facts.signature.inputs, data.key, count), build), count)


def fair_pick(order: Sequence[int], count: int) -> list[int]:
    """Evenly spaced along `order`, then shuffled. Asking for all gives them as they are stored."""
    if count == len(order):
        return list(range(count))
    spaced = [order[(2 * i + 1) * len(order) // (2 * count)] for i in range(count)]
    return [int(index) for index in np.random.default_rng(0).permutation(spaced)]


def feeds(model: Model, samples: Samples) -> Iterator[dict[str, Any]]:
    """One sample at a time, at full padding, by input name."""
    inputs = model.facts.signature.inputs
    arrays = {tensor.name: np.load(samples.folder / input_file(i), "r") for i, tensor in enumerate(inputs)}
    for index in range(samples.count):
        yield {name: np.array(array[index : index + 1]) for name, array in arrays.items()}


def reference_outputs(model: Model, samples: Samples, count: int = REFERENCE_SAMPLES) -> Path:
    """What ONNX Runtime, called directly on the CPU, gives for the first few samples."""

    def build(folder: Path) -> None:
        options, outputs = onnxruntime.SessionOptions(), model.facts.signature.outputs
        options.log_severity_level = 4
        options.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums overflow on CPUs without VNNI
        try:
            session = onnxruntime.InferenceSession(str(model.path), options, providers=["CPUExecutionProvider"])
            runs = [session.run([t.name for t in outputs], feed) for feed in islice(feeds(model, samples), count)]
        except Exception as error:  # its errors have no common base
            raise InputError(f"ONNX Runtime cannot run the model on these samples: {error}") from error
        save_references(runs, model, folder)

    return cached("references", fingerprint(model.folder.name, samples.folder.name, count), build)


def save_references(runs: Sequence[Sequence[Any]], model: Model, folder: Path) -> None:
    """Each of `runs` holds the model's outputs for one sample."""
    for position, tensor in enumerate(model.facts.signature.outputs):
        if any(len(run[position]) != 1 for run in runs):
            raise InputError(f"The shape of the model's output {position + 1} depends on its input's values.")
        values = np.concatenate([run[position] for run in runs])
        if not np.isfinite(values).all():
            raise InputError(f"The model's output {tensor.name} is not finite. Try another precision, or real data.")
        np.save(folder / reference_file(position), values)
