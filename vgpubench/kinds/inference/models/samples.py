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
from vgpubench.kinds.inference.runner.job import (
    LENGTHS_FILE,
    OPEN_REFERENCES_FILE,
    SEQUENCE,
    Signature,
    Tensor,
    input_file,
    reference_file,
)
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

REFERENCE_SAMPLES = 4
"""How many samples, from the start of a library, have reference outputs."""

_LOG_ONLY_FATAL_ERRORS = 4

_Results = Sequence[Sequence[NDArray[Any]]]
"""For each sample, all of the model's outputs."""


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
    return samples_for_inputs(model.metadata.signature.inputs, dataset, count, progress)


def samples_for_inputs(inputs: Sequence[Tensor], dataset: Dataset, count: int, progress: Progress) -> Samples:
    """The same for any model with these inputs."""
    if dataset.size is not None:
        count = min(count, dataset.size)

    def build(folder: Path) -> None:
        with progress.task(f"Preparing {count:,} samples") as update:
            dataset.write(count, folder, update)

    return Samples(cached("samples", fingerprint(inputs, dataset.key, count), build), count)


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
    """Each sample as ONNX Runtime's input feed: a batch of one, by input name.

    A built-in model's sequences keep all their padding. Those of the user's own model have none.
    """
    inputs = model.metadata.signature.inputs
    arrays = [np.load(samples.folder / input_file(position), mmap_mode="r") for position in range(len(inputs))]
    lengths = None
    if model.metadata.task == "other" and any(SEQUENCE in tensor.shape for tensor in inputs):
        lengths = np.load(samples.folder / LENGTHS_FILE)
    for index in range(samples.count):
        feed = {}
        for tensor, array in zip(inputs, arrays, strict=True):
            batch = array[index : index + 1]
            if lengths is not None and SEQUENCE in tensor.shape:
                batch = batch[:, : lengths[index]]
            feed[tensor.name] = np.array(batch)
        yield feed


def quiet_session_options() -> onnxruntime.SessionOptions:
    """Options under which ONNX Runtime raises its errors without also printing them."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    return options


def reference_outputs(model: Model, samples: Samples, count: int = REFERENCE_SAMPLES) -> Path:
    """The folder of reference outputs: what ONNX Runtime, called directly on the CPU, gives for the first samples."""

    signature = model.metadata.signature
    all_outputs = (*signature.outputs, *signature.open_outputs)
    checked_alone = all_outputs if model.metadata.quantizes_dynamically else signature.open_outputs

    def build(folder: Path) -> None:
        options = quiet_session_options()
        options.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums overflow on CPUs without VNNI
        output_names = [tensor.name for tensor in all_outputs]
        first_feeds = list(islice(feeds(model, samples), count))
        try:
            session = onnxruntime.InferenceSession(str(model.path), options, providers=["CPUExecutionProvider"])
            results = [session.run(output_names, feed) for feed in first_feeds]
            repeated = [session.run(output_names, feed) for feed in first_feeds] if checked_alone else []
        except Exception as error:  # its errors have no common base
            raise InputError(f"ONNX Runtime cannot run the model on these samples: {error}") from error
        save_references(results, model, samples, folder)
        if checked_alone:
            _save_references_for_lone_samples(results, repeated, all_outputs, checked_alone, folder)
        if model.metadata.quantizes_dynamically:
            _save_empty_references(signature, folder)  # the harness would compare them in batches

    return cached("references", fingerprint(model.folder.name, samples.folder.name, count), build)


def no_references(model: Model) -> Path:
    """A folder of references for no sample, for a model that only the tenant can run."""

    def build(folder: Path) -> None:
        _save_empty_references(model.metadata.signature, folder)

    return cached("references", fingerprint(model.folder.name), build)


def _save_empty_references(signature: Signature, folder: Path) -> None:
    for position in range(len(signature.outputs)):
        np.save(folder / reference_file(position), np.empty(0))


def save_references(results: _Results, model: Model, samples: Samples, folder: Path) -> None:
    """Write one file for each of the model's outputs. Sequences are padded as the samples are."""
    for position, tensor in enumerate(model.metadata.signature.outputs):
        batches = [outputs[position] for outputs in results]
        if any(len(batch) != 1 for batch in batches):
            raise InputError(f"The shape of the model's output {position + 1} depends on its input's values.")
        values = np.zeros((len(batches), *tensor.sample_shape(_padded_length(model, samples))), batches[0].dtype)
        for row, (output,) in zip(values, batches, strict=True):
            row[: len(output)] = output
        if not np.isfinite(values).all():
            raise InputError(
                f"The model's output {position + 1} is not finite. Try another precision, or real data with no NaN."
            )
        np.save(folder / reference_file(position), values)


def _save_references_for_lone_samples(
    results: _Results, repeated: _Results, all_outputs: Sequence[Tensor], chosen: Sequence[Tensor], folder: Path
) -> None:
    """Save the `chosen` outputs, which the runner checks before timing by sending each sample alone.

    An output that differs when it is computed again is random, and has no reference.
    """
    references: dict[str, Any] = {}
    for sample, (outputs, outputs_again) in enumerate(zip(results, repeated, strict=True)):
        for tensor in chosen:
            position = all_outputs.index(tensor)
            if np.array_equal(outputs[position], outputs_again[position]):
                references[f"{sample}.{tensor.name}"] = outputs[position]
    np.savez(folder / OPEN_REFERENCES_FILE, **references)


def _padded_length(model: Model, samples: Samples) -> int:
    """The length of the sequences in the samples' files. 0 if the model takes none."""
    for position, tensor in enumerate(model.metadata.signature.inputs):
        if SEQUENCE in tensor.shape:
            return int(np.load(samples.folder / input_file(position), mmap_mode="r").shape[1])
    return 0
