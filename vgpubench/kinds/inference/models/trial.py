"""Learns what a model's file need not declare, from its answers to a few samples. Pure."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.own_data import Sample, padded
from vgpubench.kinds.inference.models.shapes import Shape
from vgpubench.kinds.inference.runner.job import SEQUENCE

Outputs = Sequence[NDArray[Any]]
"""All that one call of the model returns."""


def lengths_of(samples: Sequence[Sample], varying: Sequence[bool]) -> list[int]:
    """Each sample's length, or 0 if the model takes no sequences."""
    if not any(varying):
        return [0] * len(samples)
    return [len(sample[varying.index(True)]) for sample in samples]


def batch_of(samples: Sequence[Sample], varying: Sequence[bool]) -> list[NDArray[Any]]:
    """For each input, the samples' values in one array, padded to the longest."""
    longest = max(lengths_of(samples, varying))
    batch = []
    for position, is_varying in enumerate(varying):
        values = [sample[position] for sample in samples]
        batch.append(np.stack([padded(each, longest) for each in values] if is_varying else values))
    return batch


def output_shape(values: Sequence[NDArray[Any]], lengths: Sequence[int]) -> Shape | None:
    """The shape that one output has for a single sample, with `SEQUENCE` where it follows the sample's length.

    `values` are that output for samples of these lengths. None if its shape cannot be foreseen.
    """
    shapes = [value.shape for value in values]
    if any(value.size == 0 for value in values):
        return None
    if len(set(shapes)) == 1:
        return shapes[0]
    per_token = shapes[0][2:]
    if shapes == [(1, length, *per_token) for length in lengths]:
        return (1, SEQUENCE, *per_token)
    return None


def typical_shape(values: Sequence[NDArray[Any]]) -> Shape:
    """The mean size of an open output, as a flat shape."""
    return (max(math.ceil(np.mean([value.size for value in values])), 1),)


def are_close(received: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    """Whether the shapes are equal, and the relative error in the L2 norm is within the tolerance."""
    if received.shape != expected.shape:
        return False
    difference = received.astype(np.float64) - expected.astype(np.float64)
    return bool(np.linalg.norm(difference.ravel()) <= tolerance * np.linalg.norm(expected.astype(np.float64).ravel()))


def ignores_padding(alone: Outputs, in_batch: Outputs, shapes: Sequence[Shape | None], tolerance: float) -> bool:
    """Whether a short sample gets the same outputs alone as in the first row of a batch with a long one."""
    for single, batch, shape in zip(alone, in_batch, shapes, strict=True):
        if shape is None:
            continue
        first_row = batch[:1, : single.shape[1]] if SEQUENCE in shape else batch[:1]
        if not are_close(first_row, single, tolerance):
            return False
    return True
