"""Inputs for the user's own model: a `.npy`, a `.npz`, or a folder with a `.npy` for each input."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.samples import fair_pick
from vgpubench.kinds.inference.runner.job import Tensor, input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint


class Arrays:
    metric: str | None = None

    def __init__(self, path: Path, arrays: Sequence[NDArray[Any]], inputs: Sequence[Tensor]) -> None:
        for array, tensor in zip(arrays, inputs, strict=True):
            if not np.can_cast(array.dtype, tensor.dtype, "same_kind"):
                raise InputError(f"{path} holds {array.dtype} values, and the model takes {tensor.dtype}.")
        self._arrays, self._inputs = arrays, inputs
        self.size: int | None = len(arrays[0])
        self.key = fingerprint(
            [file_digest(file) for file in (sorted(path.glob("*.npy")) if path.is_dir() else [path])]
        )
        self.name = f"{len(arrays[0]):,} arrays, {self.key[:8]}"

    def write(self, count: int, folder: Path, update: Update) -> None:
        picked = fair_pick(range(len(self._arrays[0])), count)
        for position, (array, tensor) in enumerate(zip(self._arrays, self._inputs, strict=True)):
            values = np.ascontiguousarray(array[picked], tensor.dtype)
            np.save(folder / input_file(position), values.reshape(count, *tensor.shape))

    def score(self, answers: Sequence[bytes]) -> float:
        raise ValueError("these inputs have no labels")


def load_arrays(path: Path, names: Sequence[str]) -> list[NDArray[Any]]:
    """In the order of `names`. The first axis counts the samples."""
    try:
        if path.is_dir():
            found = {file.stem: np.load(file, "r") for file in path.glob("*.npy")}
        elif zipfile.is_zipfile(path):
            with np.load(path) as archive:
                found = dict(archive)
        else:
            found = {path.stem: np.load(path, "r")}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a NumPy file of plain arrays.") from error
    if len(found) == len(names) == 1:
        found = {names[0]: found.popitem()[1]}
    if missing := [name for name in names if name not in found]:
        raise InputError(f"{path} has no array for the input {missing[0]!r}. Use a .npz with one for each input.")
    counts = {len(found[name]) if found[name].ndim else 0 for name in names}
    if len(counts) > 1 or not min(counts):
        raise InputError(f"{path}: the first axis must count the samples, equally for every input.")
    return [found[name] for name in names]
