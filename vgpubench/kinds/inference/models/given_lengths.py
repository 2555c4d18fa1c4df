"""Decides the lengths at which the user's sequences are measured: where they are cut, and where padded. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.arrays import Column
from vgpubench.kinds.inference.models.model_inputs import TEXT, ModelInput, Role, has_mask, token_inputs
from vgpubench.kinds.inference.models.own_data import MAX_LENGTH, InputNeeds, describe_lengths, padded

Columns = dict[str, Column]
"""By input name."""

STRING_PREFIX_BYTES = 4
"""Triton takes a string as its number of bytes, and then those."""

_BYTES = "bytes"
_MIN_PADDING = 3
_MIN_PART_OF_PADDED_ROWS = 0.25
"""Ids look padded if this part of their rows start or end with `_MIN_PADDING` equal ones."""


@dataclass(frozen=True)
class Sequences:
    """The data as it will be sent."""

    columns: Columns
    varying: Sequence[str] = ()
    """The inputs whose length differs between samples."""
    lengths: NDArray[Any] | None = None
    """Each sample's length, if that varies."""
    one_length: int | None = None
    """The length of all samples, if they were cut or padded to it."""
    unit: str = ""

    def describe(self, indices: Sequence[int]) -> str | None:
        """Such as `4 to 128 tokens, mean 27`. None for arrays of one length that are sent as they were saved."""
        prefix = STRING_PREFIX_BYTES if self.unit == _BYTES else 0
        if self.lengths is not None:
            return describe_lengths(self.lengths[list(indices)] - prefix, self.unit)
        if self.one_length is not None:
            return f"all of {self.one_length - prefix:,} {self.unit}"
        return None


def from_texts(columns: Columns, needs: InputNeeds, path: Path) -> Sequences:
    """Every column holds tokens, or strings."""
    return _settled(columns, list(columns), needs, path)


def from_arrays(columns: Columns, needs: InputNeeds, path: Path) -> Sequences:
    """Arrays lose the padding that their mask shows, and are cut at `max_tokens`."""
    unpadded = _without_padding(columns, needs)
    columns = columns | unpadded
    names = [name for name, column in columns.items() if name in unpadded or _has_varying_lengths(column)]
    if not names and needs.max_tokens is not None:
        names = _longer_than(needs.max_tokens, columns, needs)
    if not names:
        return Sequences(columns)
    return _settled(columns, names, needs, path)


def fixed_length(model_input: ModelInput, needs: InputNeeds) -> int | None:
    """The length that the model or `shapes` gives all of this input's sequences, if there is one."""
    dims = needs.stated_shapes.get(model_input.name, model_input.sample_dims)
    own_length = dims[0] if dims and model_input.dtype != TEXT else None
    return own_length or needs.fixed_tokens


def looks_padded(token_ids: Column) -> bool:
    """Whether rows of one length start or end with a run of one id, as few real texts do."""
    if _has_varying_lengths(token_ids) or np.ndim(token_ids[0]) != 1:
        return False
    rows = np.asarray(token_ids)
    starts_with_run = (rows[:, :_MIN_PADDING] == rows[:, :1]).all(axis=1)
    ends_with_run = (rows[:, -_MIN_PADDING:] == rows[:, -1:]).all(axis=1)
    has_other_ids = (rows != rows[:, :1]).any(axis=1)
    is_padded = (starts_with_run | ends_with_run) & has_other_ids
    return bool(is_padded.mean() >= _MIN_PART_OF_PADDED_ROWS)


def _has_varying_lengths(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and len({sample.shape[:1] for sample in column}) > 1


def _open_inputs_of_length(length: int, columns: Columns, needs: InputNeeds) -> list[str]:
    """The inputs that take any length, and whose first sample has this one."""
    names = []
    for each in needs.inputs:
        if each.sample_dims[:1] == (None,) and np.shape(columns[each.name][0])[:1] == (length,):
            names.append(each.name)
    return names


def _without_padding(columns: Columns, needs: InputNeeds) -> Columns:
    """Those of the arrays that were padded to one length, cut back to the tokens that their mask shows."""
    masks = [each for each in needs.inputs if each.role is Role.MASK and each.has_value_per_token]
    if len(masks) != 1 or needs.fixed_tokens is not None:
        return {}
    mask = columns[masks[0].name]
    if _has_varying_lengths(mask) or np.ndim(mask[0]) != 1:
        return {}
    is_token = np.asarray(mask) != 0
    if is_token.all() or not is_token.any(axis=1).all():
        return {}

    width = is_token.shape[1]
    starts = is_token.argmax(axis=1)
    ends = width - is_token[:, ::-1].argmax(axis=1)
    names = _open_inputs_of_length(width, columns, needs)
    is_stated = any(name in needs.stated_shapes for name in names)
    is_too_long_to_vary = (ends - starts).max() > MAX_LENGTH and needs.max_tokens is None  # as audio is
    if is_stated or is_too_long_to_vary or masks[0].name not in names:
        return {}

    unpadded: Columns = {}
    for name in names:
        unpadded[name] = [sample[start:end] for sample, start, end in zip(columns[name], starts, ends, strict=True)]
    return unpadded


def _longer_than(limit: int, columns: Columns, needs: InputNeeds) -> list[str]:
    """Of arrays whose samples all have one length, the sequences that `max_tokens` cuts."""
    per_token = [each.name for each in needs.inputs if each.has_value_per_token]
    length = max((len(np.atleast_1d(columns[name][0])) for name in per_token), default=0)
    if length <= limit:
        return []
    longest = [name for name in per_token if np.shape(columns[name][0])[:1] == (length,)]
    return list(dict.fromkeys([*longest, *_open_inputs_of_length(length, columns, needs)]))


def _settled(columns: Columns, names: Sequence[str], needs: InputNeeds, path: Path) -> Sequences:
    """Cut the sequences of these inputs at `max_tokens`, and pad them if their length is fixed."""
    columns = dict(columns)
    (first_input,) = [each for each in needs.inputs if each.name == names[0]]
    are_strings = first_input.dtype == TEXT
    if needs.max_tokens is not None and not are_strings:
        for name in names:
            columns[name] = [np.atleast_1d(sample)[: needs.max_tokens] for sample in columns[name]]
    lengths = _shared_lengths(columns, names, path)

    fixed = fixed_length(first_input, needs)
    if fixed is not None:
        if lengths.max() > fixed:
            problem = f"{path}: {names[0]!r} has a sequence of {lengths.max():,}, and its length is fixed at {fixed:,}."
            raise InputError(f"{problem} Cut them with `max_tokens: {fixed}`.")
        for name in names:
            columns[name] = [padded(sample, fixed) for sample in columns[name]]
        lengths = np.full_like(lengths, fixed)

    unit = _unit(first_input, needs)
    if lengths.min() == lengths.max():
        return Sequences(columns, one_length=int(lengths[0]), unit=unit)
    longest = lengths.max() - STRING_PREFIX_BYTES if are_strings else lengths.max()
    if longest > MAX_LENGTH:
        mend = "Shorten it" if are_strings else "Cut them with `max_tokens`, or pad them all to one length"
        raise InputError(
            f"{path}: {names[0]!r} has a sequence of {longest:,} {unit}, and those of varying "
            f"length may have {MAX_LENGTH:,}. {mend}."
        )
    return Sequences(columns, names, lengths, unit=unit)


def _unit(model_input: ModelInput, needs: InputNeeds) -> str:
    if model_input.dtype == TEXT:
        return _BYTES
    return "tokens" if has_mask(needs.inputs) or token_inputs(needs.inputs) else "elements"


def _shared_lengths(columns: Columns, names: Sequence[str], path: Path) -> NDArray[Any]:
    first, *others = names
    lengths = np.array([len(np.atleast_1d(sample)) for sample in columns[first]])
    if lengths.min() == 0:
        raise InputError(f"{path}: sample {lengths.argmin() + 1} of {first!r} is empty. Remove it.")
    for name in others:
        if [len(np.atleast_1d(sample)) for sample in columns[name]] != lengths.tolist():
            problem = f"{path}: {first!r} and {name!r} have different lengths in the same sample."
            raise InputError(f"{problem} A sample has one length, so pad one of them to its longest.")
    return lengths
