"""Inputs for the user's own model: a `.npy`, a `.npz`, or a folder with a `.npy` for each input."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.samples import pick_evenly
from vgpubench.kinds.inference.runner.job import Tensor, input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint


class Arrays:
    """A `Dataset` without labels, made of one array for each of the model's inputs."""

    metric: str | None = None

    def __init__(self, path: Path, arrays: Sequence[NDArray[Any]], inputs: Sequence[Tensor]) -> None:
        for array, tensor in zip(arrays, inputs, strict=True):
            if not np.can_cast(array.dtype, tensor.dtype, "same_kind"):
                raise InputError(f"{path} holds {array.dtype} values, and the model takes {tensor.dtype}.")
        self._arrays = arrays
        self._inputs = inputs

        files = sorted(path.glob("*.npy")) if path.is_dir() else [path]
        self.key = fingerprint([file_digest(file) for file in files])
        self.size: int | None = len(arrays[0])
        self.name = f"{len(arrays[0]):,} arrays, {self.key[:8]}"

    def write(self, count: int, folder: Path, update: Update) -> None:
        picked = pick_evenly(range(len(self._arrays[0])), count)
        for position, (array, tensor) in enumerate(zip(self._arrays, self._inputs, strict=True)):
            values = np.ascontiguousarray(array[picked], tensor.dtype)
            np.save(folder / input_file(position), values.reshape(count, *tensor.shape))

    def score(self, answers: Sequence[bytes]) -> float:
        raise ValueError("these inputs have no labels")


def load_arrays(path: Path, input_names: Sequence[str]) -> list[NDArray[Any]]:
    """The array for each input, in the order of `input_names`. The first axis of each counts the samples."""
    by_name = _read_arrays(path)
    if len(by_name) == 1 and len(input_names) == 1:
        arrays = list(by_name.values())  # with no choice, its name does not matter
    else:
        for name in input_names:
            if name not in by_name:
                raise InputError(f"{path} has no array for the input {name!r}. Use a .npz with one for each input.")
        arrays = [by_name[name] for name in input_names]

    sample_counts = {len(array) if array.ndim > 0 else 0 for array in arrays}
    if len(sample_counts) > 1 or 0 in sample_counts:
        raise InputError(f"{path}: the first axis must count the samples, equally for every input.")
    return arrays


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        if path.is_dir():
            return {file.stem: np.load(file, mmap_mode="r") for file in path.glob("*.npy")}
        if zipfile.is_zipfile(path):
            with np.load(path) as archive:
                return dict(archive)
        return {path.stem: np.load(path, mmap_mode="r")}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a NumPy file of plain arrays.") from error
