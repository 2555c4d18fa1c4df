"""The inputs of a user's own model, and what their names say of the values that they take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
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
        is_lone_sequence = len(self.declared) == 1 and self.role is not Role.OTHER
        return self.declared[1:] if has_batch and not is_lone_sequence else self.declared

    @property
    def has_value_per_token(self) -> bool:
        return self.role is not Role.OTHER and len(self.sample_dims) == 1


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
