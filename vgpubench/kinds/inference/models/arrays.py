"""Reads inputs for the user's own model from a `.npy`, a `.npz`, or a folder with a `.npy` for each input."""

import pickle
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.pickled_arrays import load_pickled_array

Column = Sequence[NDArray[Any]] | NDArray[Any]
"""The values of one input, with an item for each sample. Items may differ in their first dimension."""

_UNNAMED_ARRAY = re.compile(r"arr_[0-9]+")
"""What `np.savez` calls the arrays that it is given without names."""


def array_files(path: Path) -> list[Path]:
    """The files that hold the arrays."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.glob("*.npy") if _is_array_file(file.name))


def _is_array_file(name: str) -> bool:
    """macOS puts a `._x.npy` beside each `x.npy` that it copies or packs."""
    return name.endswith(".npy") and not PurePosixPath(name).name.startswith("._")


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
    return {name: _as_column(array, name, path) for name, array in arrays.items() if array.ndim > 0}


def _as_column(array: NDArray[Any], name: str, path: Path) -> Column:
    if array.ndim == 0:
        raise InputError(f"{path}: {name!r} is one value, and no array. Save a dict with `np.savez(file, **arrays)`.")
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
            for name in filter(_is_array_file, archive.namelist()):
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _read_stream(member)
        return arrays
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} cannot be read as arrays of numbers: {error}.") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last is for a password
        raise InputError(f"{path} cannot be unpacked: {error}. Save or copy it again.") from error
    except (ValueError, EOFError) as error:
        if path.suffix.lower() in (".npy", ".npz"):
            raise InputError(f"{path} is not a NumPy file, or only a part of one. Save or copy it again.") from error
        mend = "Give a .npy or .npz, or texts in a .txt or .jsonl file."
        raise InputError(f"{path} is not a NumPy file. {mend}") from error


def _read_file(file: Path) -> NDArray[Any]:
    with file.open("rb") as stream:
        if _holds_objects(stream):
            return load_pickled_array(stream)
    return npy.open_memmap(file, mode="r")


def _read_stream(stream: IO[bytes]) -> NDArray[Any]:
    if _holds_objects(stream):
        return load_pickled_array(stream)
    stream.seek(0)
    return npy.read_array(stream)


def _holds_objects(stream: IO[bytes]) -> bool:
    """Read the header of a `.npy`. Sequences of varying length are saved as an array of objects."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    _, _, dtype = read_header(stream)
    return dtype.hasobject
