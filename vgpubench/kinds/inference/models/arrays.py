"""Reads inputs for the user's own model from a `.npy`, a `.npz`, or a folder with a `.npy` for each input."""

import pickle
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from vgpubench.errors import InputError

Column = Sequence[NDArray[Any]] | NDArray[Any]
"""The values of one input, with an item for each sample. Items may differ in their first dimension."""

_UNNAMED_ARRAY = re.compile(r"arr_[0-9]+")
"""What `np.savez` calls the arrays that it is given without names."""
_PARTS_OF_PICKLED_ARRAYS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
}


def array_files(path: Path) -> list[Path]:
    """The files that hold the arrays."""
    return sorted(path.glob("*.npy")) if path.is_dir() else [path]


def read_columns(path: Path, main_input: str | None) -> dict[str, Column]:
    """The file's arrays by their names.

    `main_input` is the only input that the data must give, if there is just one. A lone array is for that input
    whatever its name, and so are unnamed arrays, which are one sample each.
    """
    arrays = _read_arrays(path)
    if not arrays:
        raise InputError(f"{path} holds no NumPy array.")
    if main_input is not None and len(arrays) > 1 and all(map(_UNNAMED_ARRAY.fullmatch, arrays)):
        return {main_input: list(arrays.values())}
    if main_input is not None and len(arrays) == 1:
        (array,) = arrays.values()
        return {main_input: _as_column(array, main_input, path)}
    return {name: _as_column(array, name, path) for name, array in arrays.items()}


def _as_column(array: NDArray[Any], name: str, path: Path) -> Column:
    if array.ndim == 0:
        return []
    if array.dtype != object:
        return array
    try:
        return [np.asarray(sample) for sample in array.tolist()]
    except ValueError as error:
        raise InputError(f"{path}: a sample of {name!r} is not an array: {error}") from error


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        if path.is_dir() or not zipfile.is_zipfile(path):
            return {file.stem: _read_file(file) for file in array_files(path)}
        arrays = {}
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _read_stream(member)
        return arrays
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} cannot be read as arrays of numbers: {error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        mend = "Give a .npy or .npz, or texts in a .txt or .jsonl file."
        raise InputError(f"{path} is not a NumPy file. {mend}") from error


def _read_file(file: Path) -> NDArray[Any]:
    with file.open("rb") as stream:
        if _holds_objects(stream):
            return _ArrayUnpickler(stream).load_array()
    return npy.open_memmap(file, mode="r")


def _read_stream(stream: IO[bytes]) -> NDArray[Any]:
    if _holds_objects(stream):
        return _ArrayUnpickler(stream).load_array()
    stream.seek(0)
    return npy.read_array(stream)


def _holds_objects(stream: IO[bytes]) -> bool:
    """Read the header of a `.npy`. Sequences of varying length are saved as an array of objects."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    _, _, dtype = read_header(stream)
    return dtype.hasobject


class _ArrayUnpickler(pickle.Unpickler):
    """Loads arrays, lists and numbers. `np.load(allow_pickle=True)` would call any function that the file names."""

    def load_array(self) -> NDArray[Any]:
        return np.asarray(self.load(), object)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PARTS_OF_PICKLED_ARRAYS:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}. Save each sequence as a NumPy array or a list")
        return super().find_class(module, name)
