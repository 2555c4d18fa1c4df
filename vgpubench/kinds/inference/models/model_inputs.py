"""The inputs of a user's own model, and what their names say of the values that they take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.shapes import DeclaredShape

TEXT = "text"
"""In place of NumPy's name for a type: one string."""

_TYPE_IDS = re.compile(r"token_?type|type_ids|segment")
_POSITIONS = re.compile(r"position")
_TOKEN_IDS = re.compile(r"input_?ids|word_ids|token_?ids|^(ids|tokens)\b")


class Role(Enum):
    """What an input is to a text model."""

    TOKEN_IDS = auto()
    MASK = auto()
    TYPE_IDS = auto()
    POSITIONS = auto()
    OTHER = auto()


COMPANIONS = (Role.MASK, Role.TYPE_IDS, Role.POSITIONS)
"""The inputs whose values follow from the number of tokens."""


@dataclass(frozen=True)
class ModelInput:
    """One input, as the model's file declares it."""

    name: str
    dtype: str
    """NumPy's name for it, or `TEXT`."""
    declared: DeclaredShape
    """With the batch dimension, if it has one."""
    table_rows: int | None = None
    """If its values are looked up in a table, such as word embeddings: the number of rows in that."""
    has_value_per_token: bool = False
    """Whether a sample of it is a row of token ids, or one of the `COMPANIONS` of such a row. See `marking_tokens`."""

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def role(self) -> Role:
        name = self.name.lower()
        if "mask" in name:
            return Role.MASK
        if not self.is_integer:
            return Role.OTHER
        if _TYPE_IDS.search(name):
            return Role.TYPE_IDS
        if _POSITIONS.search(name):
            return Role.POSITIONS
        return Role.TOKEN_IDS if _TOKEN_IDS.search(name) else Role.OTHER

    @property
    def sample_dims(self) -> DeclaredShape:
        """The declared shape of one sample. A lone dimension of tokens counts those, and not the batch."""
        has_batch = self.declared[:1] in ((None,), (1,))
        is_lone_sequence = len(self.declared) == 1 and self.has_value_per_token
        return self.declared[1:] if has_batch and not is_lone_sequence else self.declared


def marking_tokens(inputs: Sequence[ModelInput]) -> list[ModelInput]:
    """The same inputs, with `has_value_per_token` set.

    A name does not decide that alone: a ranker may have one `position` or `segment` for each sample.
    """
    token_ids = [each for each in inputs if _is_row_of_token_ids(each)]
    marked = []
    for each in inputs:
        if each.role not in COMPANIONS or not _is_row(each):
            has_value_per_token = each in token_ids
        elif token_ids:
            has_value_per_token = any(_goes_with_tokens(each, ids) for ids in token_ids)
        else:
            has_value_per_token = any(_goes_with_sequence(each, other) for other in inputs)
        marked.append(replace(each, has_value_per_token=has_value_per_token))
    return marked


def _is_row(model_input: ModelInput) -> bool:
    """Whether it has one dimension, alone or after the batch."""
    declared = model_input.declared
    return len(declared) == 1 or (len(declared) == 2 and declared[0] in (None, 1))


def _is_row_of_token_ids(model_input: ModelInput) -> bool:
    is_one_id_for_each_sample = model_input.name.lower().startswith("ids") and len(model_input.declared) == 1
    return model_input.role is Role.TOKEN_IDS and _is_row(model_input) and not is_one_id_for_each_sample


def _goes_with_tokens(companion: ModelInput, token_ids: ModelInput) -> bool:
    has_same_rank = len(companion.declared) == len(token_ids.declared)
    return has_same_rank and companion.declared[-1] in (None, token_ids.declared[-1])


def _goes_with_sequence(companion: ModelInput, other: ModelInput) -> bool:
    """The same for a batch of sequences of anything, such as audio."""
    if other.role in COMPANIONS or len(companion.declared) != 2:
        return False
    length = companion.declared[1]
    return length != 1 and other.declared[1:2] == (length,)


def token_inputs(inputs: Sequence[ModelInput]) -> list[ModelInput]:
    """The inputs that take token ids. An encoder with its decoder has two."""
    return [each for each in inputs if each.role is Role.TOKEN_IDS and each.has_value_per_token]


def has_mask(inputs: Sequence[ModelInput]) -> bool:
    """Whether the model can be told which tokens are padding."""
    return any(each.role is Role.MASK and each.has_value_per_token for each in inputs)


def companion_values(model_input: ModelInput, shape: tuple[int, ...]) -> NDArray[Any]:
    """The values of one of the `COMPANIONS` for a single text with no padding."""
    if model_input.role is Role.MASK:
        return np.ones(shape, model_input.dtype)
    if model_input.role is Role.POSITIONS:
        return np.broadcast_to(np.arange(shape[-1], dtype=model_input.dtype), shape)
    return np.zeros(shape, model_input.dtype)
