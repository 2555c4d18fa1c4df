"""The samples that the user gives for a model of their own, as texts or as arrays."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.arrays import Column, array_files, read_columns
from vgpubench.kinds.inference.models.model_inputs import COMPANIONS, TEXT, ModelInput, Role, companion_values, has_mask
from vgpubench.kinds.inference.models.own_data import (
    MAX_LENGTH,
    TRIAL_SAMPLES,
    InputNeeds,
    LengthRange,
    OwnSamples,
    Sample,
    describe_lengths,
    padded,
)
from vgpubench.kinds.inference.models.samples import pick_evenly
from vgpubench.kinds.inference.models.texts import TEXT_SUFFIXES, read_texts, tokenize
from vgpubench.kinds.inference.runner.job import SEQUENCE
from vgpubench.schema.base import fingerprint

_Columns = dict[str, Column]
"""By input name."""


class GivenSamples(OwnSamples):
    """The samples in a `dataset`. Sequences keep their own lengths, unless the model or `shapes` fixes one."""

    size: int

    def __init__(self, path: Path, needs: InputNeeds) -> None:
        self._path = path
        self._needs = needs
        if path.suffix.lower() in TEXT_SUFFIXES:
            columns, self.key = self._read_texts()
            varying = list(columns)
            noun = "texts"
        else:
            columns = self._read_arrays()
            self.key = fingerprint([file_digest(file) for file in array_files(path)])
            varying = [name for name, column in columns.items() if _has_varying_lengths(column)]
            noun = "arrays"
        self.size = len(columns[needs.inputs[0].name])
        self.name = f"{self.size:,} {noun}, {self.key[:8]}"

        self.lengths = None
        self._by_length: Sequence[int] = range(self.size)
        if varying:
            columns, varying = self._settle_lengths(columns, varying)
        self._columns = [columns[each.name] for each in needs.inputs]
        self.shapes = {each.name: self._shape_of(each.name, columns[each.name], varying) for each in needs.inputs}

        for name, shape in needs.stated_shapes.items():
            if self.shapes[name] != shape:
                raise InputError(f"`shapes` of {name!r} differs from the shapes in {path}. Remove it.")
        for model_input, column in zip(needs.inputs, self._columns, strict=True):
            self._check_values(model_input, column)
        self.key = fingerprint(self.key, self.name)

    def take(self, count: int) -> list[Sample]:
        return [self._sample(index) for index in pick_evenly(self._by_length, count)]

    def for_trial(self) -> list[Sample]:
        ranks = np.linspace(0, self.size - 1, TRIAL_SAMPLES, dtype=int)
        return [self._sample(self._by_length[rank]) for rank in ranks]

    def _sample(self, index: int) -> Sample:
        sample = []
        for model_input, column in zip(self._needs.inputs, self._columns, strict=True):
            dtype = np.uint8 if model_input.dtype == TEXT else model_input.dtype
            sample.append(np.atleast_1d(column[index]).astype(dtype, copy=False))
        return sample

    # Reading

    def _read_texts(self) -> tuple[_Columns, str]:
        """The inputs for each text, and a digest of them."""
        needs = self._needs
        texts = read_texts(self._path)
        text_input = _main_input(needs.inputs)
        if text_input is not None and text_input.dtype == TEXT:
            if any(text.second is not None for text in texts):
                raise InputError(f"{self._path} has a `text_pair`, and {text_input.name!r} takes one string.")
            strings: Column = [_as_triton_string(text.first) for text in texts]
            return self._with_companions({text_input.name: strings}), fingerprint(texts)

        if text_input is None or not text_input.is_integer:
            others = ", ".join(f"{each.name!r} ({each.dtype})" for each in _required_inputs(needs.inputs))
            raise InputError(
                f"{self._path} holds texts, which give one input of token ids, and {needs.model_title} takes {others}. "
                "Give a .npz with an array for each input."
            )
        if needs.published.tokenizer_file is None:
            raise InputError(
                f"{self._path} holds texts, and there is no tokenizer.json beside {needs.model_title} to make "
                f"{text_input.name!r} of them. Name the model's as `tokenizer`."
            )
        encodings = tokenize(texts, needs.published, self._fixed_length(text_input) or needs.token_limit)
        encodings = [encoding for encoding in encodings if encoding.ids]
        if not encodings:
            raise InputError(f"{self._path}: the tokenizer finds no token in it.")
        columns: _Columns = {text_input.name: [np.array(encoding.ids) for encoding in encodings]}
        for each in needs.inputs:
            if each.role is Role.TYPE_IDS:
                columns[each.name] = [np.array(encoding.type_ids) for encoding in encodings]
        digest = fingerprint([(encoding.ids, encoding.type_ids) for encoding in encodings])
        return self._with_companions(columns), digest

    def _read_arrays(self) -> _Columns:
        inputs = self._needs.inputs
        main_input = _main_input(inputs)
        found = read_columns(self._path, main_input.name if main_input else None)
        for each in _required_inputs(inputs):
            if each.name not in found:
                raise InputError(
                    f"{self._path} has no array for the input {each.name!r}. It has: {', '.join(list(found)[:8])}. "
                    "Use a .npz with one for each input."
                )
        columns = {each.name: found[each.name] for each in inputs if each.name in found}
        sample_counts = {len(column) for column in columns.values()}
        if len(sample_counts) > 1 or 0 in sample_counts:
            raise InputError(f"{self._path}: the first axis must count the samples, equally for every input.")

        for each in inputs:
            if each.dtype == TEXT:
                columns[each.name] = self._strings(each.name, columns[each.name])
            elif each.has_value_per_token and each.name in columns:
                columns[each.name] = _without_batch_of_one(columns[each.name])
        return self._without_padding(self._with_companions(columns))

    def _strings(self, name: str, column: Column) -> Column:
        values = [np.asarray(value) for value in column]
        if any(value.size != 1 or value.dtype.kind not in "US" for value in values):
            raise InputError(f"{self._path}: each sample of {name!r} must be one string.")
        return [_as_triton_string(value.item()) for value in values]

    def _with_companions(self, columns: _Columns) -> _Columns:
        """Add the mask, the type ids and the positions that the data leaves out."""
        missing = [each for each in self._needs.inputs if each.name not in columns]
        main_input = _main_input(self._needs.inputs)
        if missing and (main_input is None or np.ndim(columns[main_input.name][0]) == 0):
            raise InputError(f"{self._path} has no array for the input {missing[0].name!r}. Add one.")
        for each in missing:
            assert main_input is not None
            columns[each.name] = [companion_values(each, (len(sample),)) for sample in columns[main_input.name]]
        return columns

    # Lengths

    def _fixed_length(self, model_input: ModelInput) -> int | None:
        dims = self._needs.stated_shapes.get(model_input.name, model_input.sample_dims)
        own_length = dims[0] if dims and model_input.dtype != TEXT else None
        return own_length or self._needs.fixed_tokens

    def _without_padding(self, columns: _Columns) -> _Columns:
        """Cut arrays that were padded to one length back to the tokens that their mask shows."""
        inputs = self._needs.inputs
        masks = [each for each in inputs if each.role is Role.MASK and each.has_value_per_token]
        if len(masks) != 1 or self._needs.fixed_tokens is not None:
            return columns
        mask = columns[masks[0].name]
        if _has_varying_lengths(mask) or np.ndim(mask[0]) != 1:
            return columns

        is_token = np.asarray(mask) != 0
        if is_token.all() or not is_token.any(axis=1).all():
            return columns
        width = is_token.shape[1]
        starts = is_token.argmax(axis=1)
        ends = width - is_token[:, ::-1].argmax(axis=1)
        for each in inputs:
            column = columns[each.name]
            if each.sample_dims[:1] == (None,) and np.shape(column[0])[:1] == (width,):
                columns[each.name] = [
                    sample[start:end] for sample, start, end in zip(column, starts, ends, strict=True)
                ]
        return columns

    def _padded_if_fixed(self, columns: _Columns, names: Sequence[str]) -> _Columns:
        """Pad these inputs to the length that the model or `shapes` fixes, if there is one."""
        by_name = {each.name: each for each in self._needs.inputs}
        length = self._fixed_length(by_name[names[0]])
        if length is None:
            return columns
        for name in names:
            longest = max(len(sample) for sample in columns[name])
            if longest > length:
                problem = (
                    f"{self._path}: {name!r} has a sequence of {longest:,}, and its length is fixed at {length:,}."
                )
                raise InputError(f"{problem} Cut them with `max_tokens: {length}`.")
            columns[name] = [padded(sample, length) for sample in columns[name]]
        return columns

    def _settle_lengths(self, columns: _Columns, varying: list[str]) -> tuple[_Columns, list[str]]:
        """Cut the sequences at `max_tokens`, and note their lengths. Returns the inputs whose lengths still vary."""
        is_text = any(each.dtype == TEXT for each in self._needs.inputs)
        if self._needs.max_tokens is not None and not is_text:
            for name in varying:
                columns[name] = [sample[: self._needs.max_tokens] for sample in columns[name]]
        lengths = self._shared_lengths(columns, varying)

        columns = self._padded_if_fixed(columns, varying)
        unit = "bytes" if is_text else "tokens" if has_mask(self._needs.inputs) else "elements"
        if not _has_varying_lengths(columns[varying[0]]):
            self.name += f", all of {len(columns[varying[0]][0]):,} {unit}"
            return columns, []
        if lengths.max() > MAX_LENGTH:
            mend = "Shorten it" if is_text else "Cut them with `max_tokens`, or pad them all to one length"
            raise InputError(
                f"{self._path}: {varying[0]!r} has a sequence of {lengths.max():,} {unit}, and those of varying "
                f"length may have {MAX_LENGTH:,}. {mend}."
            )
        self.name += f", {describe_lengths(lengths, unit)}"
        self.lengths = LengthRange(int(lengths.min()), int(lengths.max()))
        self._by_length = np.argsort(lengths, kind="stable").tolist()
        return columns, varying

    def _shared_lengths(self, columns: Mapping[str, Column], varying: Sequence[str]) -> NDArray[Any]:
        first, *others = varying
        lengths = np.array([len(np.atleast_1d(sample)) for sample in columns[first]])
        if lengths.min() == 0:
            raise InputError(f"{self._path}: sample {lengths.argmin() + 1} of {first!r} is empty. Remove it.")
        for name in others:
            if [len(np.atleast_1d(sample)) for sample in columns[name]] != lengths.tolist():
                problem = f"{self._path}: {first!r} and {name!r} have different lengths in the same sample."
                raise InputError(f"{problem} A sample has one length, so pad one of them to its longest.")
        return lengths

    def _shape_of(self, name: str, column: Column, varying: Sequence[str]) -> tuple[int, ...]:
        if isinstance(column, np.ndarray):
            return column.shape[1:] or (1,)  # Triton needs a dimension besides the batch
        if len({sample.shape[1:] for sample in column}) > 1:
            raise InputError(f"{self._path}: the samples of {name!r} may differ only in their first dimension.")
        shape: tuple[int, ...] = column[0].shape or (1,)
        return (SEQUENCE, *shape[1:]) if name in varying else shape

    # Values

    def _check_values(self, model_input: ModelInput, column: Column) -> None:
        if model_input.dtype == TEXT:
            return
        arrays = [column] if isinstance(column, np.ndarray) else column
        for dtype in {array.dtype for array in arrays}:
            is_mask_of_numbers = model_input.role is Role.MASK and dtype.kind in "fiub"
            if not is_mask_of_numbers and not np.can_cast(dtype, model_input.dtype, "same_kind"):
                raise InputError(
                    f"{self._path} holds {dtype} values for {model_input.name!r}, which takes {model_input.dtype}."
                )
        if model_input.table_rows is not None:
            largest = max(array.max() for array in arrays)
            if largest >= model_input.table_rows:
                raise InputError(
                    f"{self._path} gives {model_input.name!r} the id {largest}, and the model's end at "
                    f"{model_input.table_rows - 1}. Use the tokenizer that belongs to the model."
                )


def _required_inputs(inputs: Sequence[ModelInput]) -> list[ModelInput]:
    """The inputs that the data must give. The others follow from a sample's length."""
    required = [each for each in inputs if each.role not in COMPANIONS or not each.has_value_per_token]
    return required or list(inputs)


def _main_input(inputs: Sequence[ModelInput]) -> ModelInput | None:
    """The only input that the data must give, or None if there are several."""
    required = _required_inputs(inputs)
    return required[0] if len(required) == 1 else None


def _has_varying_lengths(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and len({sample.shape[:1] for sample in column}) > 1


def _without_batch_of_one(column: Column) -> Column:
    """A tokenizer that is asked for the arrays of one text gives each a batch dimension."""
    if isinstance(column, np.ndarray) or any(sample.ndim != 2 or len(sample) != 1 for sample in column):
        return column
    return [sample[0] for sample in column]


def _as_triton_string(text: str | bytes) -> NDArray[np.uint8]:
    """Triton takes a string as its number of bytes, and then those."""
    encoded = text.encode() if isinstance(text, str) else text
    return np.frombuffer(struct.pack("<I", len(encoded)) + encoded, np.uint8)
