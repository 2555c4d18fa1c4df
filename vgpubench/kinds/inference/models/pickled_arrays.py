"""Reads an array of sequences of varying length, which NumPy saves as a pickle.

`np.load(allow_pickle=True)` would call any function that the file names. Even NumPy's own constructors are not safe
to hand to a file, because they can turn its bytes into pointers. So the file gets stand-ins, which only read values.
"""

import pickle
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


def load_pickled_array(stream: IO[bytes]) -> NDArray[Any]:
    """An array of objects, each of which `np.asarray` takes. Raises `pickle.UnpicklingError`."""
    try:
        return np.asarray(_Unpickler(stream).load(), object)
    except pickle.UnpicklingError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise pickle.UnpicklingError("it is damaged. Save or copy it again") from error


class _Type:
    """Stands in for `np.dtype`. Of its state, only the byte order is read."""

    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for an array. NumPy pickles an empty one, and then sets its state."""

    def __init__(self, *placeholders: object) -> None:
        self._values: NDArray[Any] = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, element_type, is_fortran_order, content = state
        if isinstance(content, list):
            self._values = np.fromiter(content, object, len(content)).reshape(shape)
        else:
            order: Any = "F" if is_fortran_order else "C"
            self._values = np.frombuffer(content, element_type.dtype).reshape(shape, order=order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self._values


def _scalar(element_type: _Type, content: bytes) -> Any:
    return np.frombuffer(content, element_type.dtype)[0]


_STAND_INS = {
    "numpy.dtype": _Type,
    "numpy.ndarray": None,  # it is only named, as the class of an empty array
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name not in _STAND_INS:
            raise pickle.UnpicklingError(f"it holds a {full_name}. Save each sequence as a NumPy array or a list")
        return _STAND_INS[full_name]
