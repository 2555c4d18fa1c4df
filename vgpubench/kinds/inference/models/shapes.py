"""The checks of tensors' shapes and types that all kinds of a user's own model have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vgpubench.errors import InputError
from vgpubench.kinds.inference.runner.job import SEQUENCE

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


def without_batch(shape: Shape) -> Shape:
    """The shape without a leading batch of one. Triton needs a dimension besides the batch, so a scalar gets one."""
    has_batch = shape[:1] == (1,)
    sample_shape = shape[1:] if has_batch else shape
    return sample_shape or (1,)


def feed_shape(file: str, input_name: str, declared: DeclaredShape, sample_shape: Shape) -> Shape:
    """The whole shape in which an input takes one sample, with a batch dimension if it has one."""
    batch_of_one = (1, *sample_shape)
    if fits(batch_of_one, declared):
        return batch_of_one
    if fits(sample_shape, declared):
        return sample_shape
    if sample_shape == (1,) and declared == ():  # a scalar
        return ()
    raise shape_mismatch(file, input_name, declared, sample_shape)


def format_shape(declared: DeclaredShape) -> str:
    """The shape for a message, as in `? × 3 × 224 × 224`."""
    return " × ".join(str(size or "?") for size in declared)


def refuse_unknown_inputs(file: str, shapes: SampleShapes, input_names: Sequence[str]) -> None:
    """Raise if a shape is given for an input that the model does not have."""
    for name in shapes:
        if name not in input_names:
            raise InputError(f"{file} has no input {name!r}. It has: {', '.join(input_names)}.")


def shape_needed(file: str, input_name: str, declared: DeclaredShape) -> InputError:
    """The error for an input whose samples have a dynamic dimension that the workload gives no size for."""
    if input_name.startswith("past"):
        return InputError(
            f"{file} is a language model's decoder, as its input {input_name!r} shows. To measure it as one, name its "
            "hub name or folder, and give `input_tokens` and `output_tokens`."
        )
    return InputError(
        f"{file} leaves the shape of {input_name!r} open: {format_shape(declared)}. Give one sample's shape, "
        f"without the batch, as `shapes: {{{input_name}: [...]}}`, or name a `dataset`."
    )


def shape_mismatch(file: str, input_name: str, declared: DeclaredShape, given: Shape) -> InputError:
    """The error for samples that the input cannot take."""
    sizes = ", ".join("?" if size == SEQUENCE else str(size) for size in given)
    return InputError(
        f"{file}: samples of shape [{sizes}] do not fit {input_name!r}, which is {format_shape(declared)}. "
        "Change the workload's `shapes` or its `dataset`."
    )
