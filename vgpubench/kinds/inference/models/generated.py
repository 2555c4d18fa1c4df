"""Seeded random inputs for a user's own model that has no data set."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.errors import InputError
from vgpubench.kinds.inference.details import name_with_shapes
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model_inputs import (
    COMPANIONS,
    TEXT,
    ModelInput,
    Role,
    companion_values,
    has_mask,
    token_inputs,
)
from vgpubench.kinds.inference.models.own_data import (
    TRIAL_SAMPLES,
    InputNeeds,
    LengthRange,
    OwnSamples,
    Sample,
    describe_lengths,
)
from vgpubench.kinds.inference.models.shapes import Shape, fits, shape_needed, smallest_shape
from vgpubench.kinds.inference.models.synthetic import SEED, token_lengths
from vgpubench.kinds.inference.runner.job import SEQUENCE
from vgpubench.schema.base import fingerprint

_LENGTHS_IN_ALL = 2**14
"""No library has more samples, so the extremes of so many lengths are those of any."""
_IMAGES = "pixel_values"
_SAFE_INDICES = 2
"""An integer of which nothing is known may be an index, and only 0 and 1 are likely to exist."""


class GeneratedSamples(OwnSamples):
    """Valid values for every input. A text model with a mask gets sequences as long as the built-in BERT's."""

    size = None

    def __init__(self, needs: InputNeeds) -> None:
        self._needs = needs
        self.shapes = {each.name: _sample_shape(each, needs) for each in needs.inputs}
        self._value_limits = [_value_limit(each, needs) for each in needs.inputs]
        self.lengths = None
        if any(self.varying):
            lengths = self._token_lengths(_LENGTHS_IN_ALL)
            self.lengths = LengthRange(int(lengths.min()), int(lengths.max()))
        self.name = self.name_for(_LENGTHS_IN_ALL)
        self.key = fingerprint(self.name, self.shapes, self._value_limits)

    def name_for(self, count: int) -> str:
        name = f"synthetic, seed {SEED}"
        if any(self.varying):
            name += f", {describe_lengths(self._token_lengths(count), 'tokens')}"
        elif any(limit > _SAFE_INDICES for limit in self._id_limits()):
            name += ", random ids"  # earlier releases sent only 0 and 1, whose rows stay in the processor's cache
        return name_with_shapes(name, self._chosen_shapes())

    def take(self, count: int) -> list[Sample]:
        return self._generate(self._token_lengths(count).tolist())

    def for_trial(self) -> list[Sample]:
        shortest, longest = self.lengths or (0, 0)
        return self._generate(np.linspace(shortest, longest, TRIAL_SAMPLES, dtype=int).tolist())

    def _id_limits(self) -> list[int]:
        """The limits of the inputs that get random ids. Bytes are taken for pixels."""
        limits = []
        for each, limit in zip(self._needs.inputs, self._value_limits, strict=True):
            if each.dtype != "uint8" and not _is_companion(each):
                limits.append(limit)
        return limits

    def _chosen_shapes(self) -> dict[str, Shape]:
        """The shapes that the model's file does not decide, so that its hash does not tell them."""
        shapes = dict(self._needs.stated_shapes)
        for each in self._needs.inputs:
            if each.name == _IMAGES and None in each.sample_dims:
                shapes[each.name] = self.shapes[each.name]
        return shapes

    def _token_lengths(self, count: int) -> NDArray[np.int32]:
        """For a model that takes fewer tokens than BERT, all lengths shrink alike."""
        if not any(self.varying):
            return np.zeros(count, np.int32)
        scale = min(self._needs.token_limit / MAX_TOKENS, 1)
        scaled = np.ceil(token_lengths(count) * scale)
        return np.asarray(scaled.clip(max=self._needs.token_limit), np.int32)

    def _generate(self, lengths: list[int]) -> list[Sample]:
        samples: list[Sample] = [[] for _ in lengths]
        for model_input, limit in zip(self._needs.inputs, self._value_limits, strict=True):
            random = np.random.default_rng([SEED, *model_input.name.encode()])
            for sample, length in zip(samples, lengths, strict=True):
                shape = tuple(length if size == SEQUENCE else size for size in self.shapes[model_input.name])
                sample.append(_values(model_input, shape, limit, random))
        return samples


def _sample_shape(model_input: ModelInput, needs: InputNeeds) -> Shape:
    if model_input.dtype == TEXT:
        problem = f"{needs.model_title}: the input {model_input.name!r} takes strings."
        raise InputError(f"{problem} Name a `dataset` with a text on each line.")
    if model_input.name in needs.stated_shapes:
        return needs.stated_shapes[model_input.name]
    dims = model_input.sample_dims
    if None not in dims:
        return smallest_shape(dims) or (1,)  # Triton needs a dimension besides the batch

    if model_input.has_value_per_token:
        if needs.fixed_tokens is not None:
            return (needs.fixed_tokens,)
        if _all_token_inputs_are_open(needs) and has_mask(needs.inputs):
            return (SEQUENCE,)
    if model_input.name == _IMAGES:
        image_shape = needs.published.image_shape
        if image_shape is not None and fits(image_shape, dims):
            return image_shape
    raise shape_needed(needs.model_title, model_input.name, model_input.declared)


def _all_token_inputs_are_open(needs: InputNeeds) -> bool:
    """Whether the model takes tokens, and neither it nor `shapes` fixes the length of any."""
    if any(each.has_value_per_token and each.name in needs.stated_shapes for each in needs.inputs):
        return False
    return {each.sample_dims for each in token_inputs(needs.inputs)} == {(None,)}


def _is_companion(model_input: ModelInput) -> bool:
    is_for_tokens = model_input.role in COMPANIONS and model_input.has_value_per_token
    return is_for_tokens or model_input.role is Role.MASK


def _value_limit(model_input: ModelInput, needs: InputNeeds) -> int:
    """An integer input's values are below this. Ids spread over their whole table, as real ones do."""
    if not model_input.is_integer:
        return _SAFE_INDICES
    rows = model_input.table_rows
    if rows is None and model_input.role is Role.TOKEN_IDS:
        rows = needs.published.vocabulary
    if rows is not None:
        return min(rows, int(np.iinfo(model_input.dtype).max))
    return 256 if model_input.dtype == "uint8" else _SAFE_INDICES  # bytes are most likely pixels


def _values(model_input: ModelInput, shape: Shape, limit: int, random: np.random.Generator) -> NDArray[Any]:
    if _is_companion(model_input):
        return companion_values(model_input, shape)
    if np.dtype(model_input.dtype).kind == "f":
        return random.random(shape, np.float32).astype(model_input.dtype, copy=False)
    return random.integers(limit, size=shape).astype(model_input.dtype)
