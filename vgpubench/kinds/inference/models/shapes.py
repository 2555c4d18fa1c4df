"""The checks of tensors' shapes and types that a user's ONNX and `torch.export` files have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vgpubench.errors import InputError

Shape = tuple[int, ...]
SampleShapes = Mapping[str, Shape]
"""By input name, the shape of one sample, without the batch dimension."""
DeclaredShape = tuple[int | None, ...]
"""An input's shape as the model's file states it, with None for a dynamic dimension."""


def is_plain_number(dtype: np.dtype[Any]) -> bool:
    """Whether the type is a float, an integer or a boolean, which are those that can be served."""
    return dtype.kind in "fiub"


def fits(shape: Shape, declared: DeclaredShape) -> bool:
    """Whether the shape has the declared rank, and the declared size in every fixed dimension."""
    if len(shape) != len(declared):
        return False
    return all(fixed is None or fixed == size for size, fixed in zip(shape, declared, strict=True))


def smallest_shape(declared: DeclaredShape) -> Shape:
    """The declared shape with 1 in every dynamic dimension."""
    return tuple(size or 1 for size in declared)


def format_shape(declared: DeclaredShape) -> str:
    """The shape for a message, as in `? × 3 × 224 × 224`."""
    return " × ".join(str(size or "?") for size in declared)


def refuse_unknown_inputs(file: Path, shapes: SampleShapes, input_names: Sequence[str]) -> None:
    """Raise if a shape is given for an input that the model does not have."""
    for name in shapes:
        if name not in input_names:
            raise InputError(f"{file} has no input {name!r}. It has: {', '.join(input_names)}.")


def shape_needed(file: Path, input_name: str, declared: DeclaredShape) -> InputError:
    """The error for an input whose samples have a dynamic dimension that the workload gives no size for."""
    return InputError(
        f"{file} leaves the shape of {input_name!r} open: {format_shape(declared)}. Give one sample's shape, "
        f"without the batch, as `shapes: {{{input_name}: [...]}}`, or name a `dataset`."
    )


def shape_mismatch(file: Path, input_name: str, declared: DeclaredShape, given: Shape) -> InputError:
    """The error for samples that the input cannot take."""
    return InputError(
        f"{file}: samples of shape {list(given)} do not fit {input_name!r}, which is {format_shape(declared)}."
    )
