"""The samples of a user's own model, which may be sequences of varying length."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model_inputs import ModelInput, token_inputs
from vgpubench.kinds.inference.models.published import Published
from vgpubench.kinds.inference.models.shapes import SampleShapes, Shape
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, SEQUENCE, Tensor, input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint

Sample = list[NDArray[Any]]
"""An array for each of the model's inputs, with no batch dimension and no padding."""

MAX_LENGTH = 8192
"""The longest sequence among those that vary in length."""
TRIAL_SAMPLES = 6


class LengthRange(NamedTuple):
    """The lengths that a workload's sequences can have."""

    shortest: int
    longest: int


BUILT_IN_LENGTHS = LengthRange(1, MAX_TOKENS)


@dataclass(frozen=True)
class InputNeeds:
    """What a model and its workload ask of the samples."""

    model_title: str
    """The model's file, for messages."""
    inputs: Sequence[ModelInput]
    stated_shapes: SampleShapes
    """The workload's `shapes`."""
    published: Published
    max_tokens: int | None
    """The workload's key."""
    positions: int | None = None
    """The number of positions for which the model has embeddings, if that is known."""

    @property
    def token_limit(self) -> int:
        """The length at which texts are cut."""
        limits = [self.max_tokens or self.published.max_tokens, self.positions, MAX_LENGTH]
        return min(limit for limit in limits if limit is not None)

    @property
    def fixed_tokens(self) -> int | None:
        """The number of tokens in every sample, if `shapes` or the model fixes it for all its inputs."""
        if len(token_inputs(self.inputs)) > 1:  # the length of one says nothing of the other's
            return None
        for each in self.inputs:
            if each.has_value_per_token:
                length = self.stated_shapes.get(each.name, each.sample_dims)[-1]
                if length is not None:
                    return length
        return None


class OwnSamples(ABC):
    """Where the samples come from: the user's file, or a random generator."""

    name: str
    key: str
    size: int | None
    """These three are those of a `Dataset`."""
    shapes: dict[str, Shape]
    """By input name, one sample's shape. It starts with `SEQUENCE` if its length varies."""
    lengths: LengthRange | None
    """None if no shape varies."""

    @abstractmethod
    def take(self, count: int) -> list[Sample]:
        """So many samples, with the mix of lengths that all of them have."""

    @abstractmethod
    def name_for(self, count: int) -> str:
        """How a record names the data when so many samples are timed. It states their lengths, and not the file's."""

    @abstractmethod
    def for_trial(self) -> list[Sample]:
        """A few samples to try the model on, from the shortest that there is to the longest."""

    @property
    def varying(self) -> list[bool]:
        """For each of the model's inputs, whether its length varies."""
        return [SEQUENCE in shape for shape in self.shapes.values()]


class OwnDataset:
    """A `Dataset` without labels. It writes the samples as the served model's inputs."""

    metric: str | None = None

    def __init__(self, samples: OwnSamples, inputs: Sequence[Tensor]) -> None:
        self._samples = samples
        self._inputs = inputs
        self.name = samples.name
        self.key = fingerprint(samples.key, list(samples.shapes))  # the files go by the inputs' order
        self.size = samples.size

    def name_for(self, count: int) -> str:
        return self._samples.name_for(count)

    def write(self, count: int, folder: Path, update: Update) -> None:
        samples = self._samples.take(count)
        longest = self._samples.lengths.longest if self._samples.lengths else 0
        for position, tensor in enumerate(self._inputs):
            values = [sample[position] for sample in samples]
            if SEQUENCE in tensor.shape:
                np.save(folder / LENGTHS_FILE, np.array([len(each) for each in values], np.int32))
                values = [padded(each, longest) for each in values]
            rows = np.asarray(values).astype(tensor.dtype, copy=False)
            np.save(folder / input_file(position), rows.reshape(count, *tensor.sample_shape(longest)))

    def score(self, answers: Sequence[bytes]) -> float:
        raise ValueError("these inputs have no labels")


def padded(sequence: NDArray[Any], length: int) -> NDArray[Any]:
    """The sequence with zeros after it. A zero is a valid token id, and in a mask it hides the token."""
    values = np.zeros((length, *sequence.shape[1:]), sequence.dtype)
    values[: len(sequence)] = sequence
    return values


def describe_lengths(lengths: NDArray[Any], unit: str) -> str:
    """Such as `4 to 128 tokens, mean 27`."""
    if lengths.min() == lengths.max():
        return f"{lengths.min():,} {unit}"
    return f"{lengths.min():,} to {lengths.max():,} {unit}, mean {lengths.mean():,.0f}"
