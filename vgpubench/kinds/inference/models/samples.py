"""The sample library that LoadGen draws from, and the reference outputs that Triton's are checked against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import Model
from vgpubench.kinds.inference.runner.job import input_file, reference_file
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

REFERENCE_SAMPLES = 4
"""How many samples, from the start of a library, have reference outputs."""

_LOG_ONLY_FATAL_ERRORS = 4


class Dataset(Protocol):
    """Where a workload's samples come from: an image folder, SQuAD, the user's arrays, or a random generator."""

    name: str
    """How records name it. Equal data has an equal name, wherever it is kept."""
    key: str
    """Its cache key, which changes when its files do."""
    size: int | None
    """The number of samples. None for synthetic data, which has as many as are wanted."""
    metric: str | None
    """The name of its accuracy score, such as `top-1`. None if it has no labels."""

    def write(self, count: int, folder: Path, update: Update) -> None:
        """Write `count` samples, one file for each of the model's inputs. If that is all of them, in their order."""

    def score(self, answers: Sequence[bytes]) -> float:
        """The accuracy in percent, from what LoadGen logged for each of its samples."""


@dataclass(frozen=True)
class Samples:
    """Preprocessed samples in the cache, ready to be sent: what LoadGen calls a query sample library."""

    folder: Path
    count: int


def sample_library(model: Model, dataset: Dataset, count: int, progress: Progress) -> Samples:
    """A library of `count` samples for this model, or of the whole data set if that is smaller."""
    if dataset.size is not None:
        count = min(count, dataset.size)

    def build(folder: Path) -> None:
        with progress.task(f"Preparing {count:,} samples") as update:
            dataset.write(count, folder, update)

    key = fingerprint(model.metadata.signature.inputs, dataset.key, count)
    return Samples(cached("samples", key, build), count)


def pick_evenly(indices: Sequence[int], count: int) -> list[int]:
    """Choose `count` of a data set's indices, evenly spaced along the given order, and shuffle them.

    All of them come back ascending instead, because that is the order in which they are scored.
    """
    if count == len(indices):
        return list(range(count))
    # Cut the indices into `count` equal parts, and take the middle of each.
    picked = [indices[(2 * part + 1) * len(indices) // (2 * count)] for part in range(count)]
    return [int(index) for index in np.random.default_rng(0).permutation(picked)]


def feeds(model: Model, samples: Samples) -> Iterator[dict[str, NDArray[Any]]]:
    """Each sample as ONNX Runtime's input feed: a batch of one, by input name. Sequences keep all their padding."""
    arrays = {}
    for position, tensor in enumerate(model.metadata.signature.inputs):
        arrays[tensor.name] = np.load(samples.folder / input_file(position), mmap_mode="r")
    for index in range(samples.count):
        yield {name: np.array(array[index : index + 1]) for name, array in arrays.items()}


def quiet_session_options() -> onnxruntime.SessionOptions:
    """Options under which ONNX Runtime raises its errors without also printing them."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    return options


def reference_outputs(model: Model, samples: Samples, count: int = REFERENCE_SAMPLES) -> Path:
    """The folder of reference outputs: what ONNX Runtime, called directly on the CPU, gives for the first samples."""

    def build(folder: Path) -> None:
        options = quiet_session_options()
        options.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums overflow on CPUs without VNNI
        output_names = [tensor.name for tensor in model.metadata.signature.outputs]
        try:
            session = onnxruntime.InferenceSession(str(model.path), options, providers=["CPUExecutionProvider"])
            results = [session.run(output_names, feed) for feed in islice(feeds(model, samples), count)]
        except Exception as error:  # its errors have no common base
            raise InputError(f"ONNX Runtime cannot run the model on these samples: {error}") from error
        save_references(results, model, folder)

    return cached("references", fingerprint(model.folder.name, samples.folder.name, count), build)


def save_references(results: Sequence[Sequence[NDArray[Any]]], model: Model, folder: Path) -> None:
    """Write one file for each of the model's outputs. Each of `results` holds all the outputs for one sample."""
    for position, tensor in enumerate(model.metadata.signature.outputs):
        batches = [outputs[position] for outputs in results]
        if any(len(batch) != 1 for batch in batches):
            raise InputError(f"The shape of the model's output {position + 1} depends on its input's values.")
        values = np.concatenate(batches)
        if not np.isfinite(values).all():
            raise InputError(f"The model's output {tensor.name} is not finite. Try another precision, or real data.")
        np.save(folder / reference_file(position), values)
