"""The samples that the user gives for a model of their own, as texts or as arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import given_lengths
from vgpubench.kinds.inference.models.arrays import Column, array_files, read_columns
from vgpubench.kinds.inference.models.given_lengths import Columns
from vgpubench.kinds.inference.models.model_inputs import (
    COMPANIONS,
    TEXT,
    ModelInput,
    Role,
    companion_values,
    token_inputs,
)
from vgpubench.kinds.inference.models.own_data import TRIAL_SAMPLES, InputNeeds, LengthRange, OwnSamples, Sample
from vgpubench.kinds.inference.models.samples import pick_evenly
from vgpubench.kinds.inference.models.texts import TEXT_SUFFIXES, read_texts, tokenize
from vgpubench.kinds.inference.runner.job import SEQUENCE
from vgpubench.schema.base import fingerprint


class GivenSamples(OwnSamples):
    """The samples in a `dataset`. Sequences keep their own lengths, unless the model or `shapes` fixes one."""

    size: int

    def __init__(self, path: Path, needs: InputNeeds) -> None:
        self._path = path
        self._needs = needs
        if needs.max_tokens is not None and any(each.dtype == TEXT for each in needs.inputs):
            raise InputError(f"{needs.model_title} takes strings, which `max_tokens` cannot cut. Leave it out.")
        if path.suffix.lower() in TEXT_SUFFIXES:
            columns, digest = self._read_texts()
            sequences = given_lengths.from_texts(columns, needs, path)
            noun = "texts"
        else:
            sequences = given_lengths.from_arrays(self._read_arrays(), needs, path)
            digest = fingerprint([file_digest(file) for file in array_files(path)])
            noun = "arrays"

        self._columns = [sequences.columns[each.name] for each in needs.inputs]
        self.shapes = {}
        for model_input, column in zip(needs.inputs, self._columns, strict=True):
            self.shapes[model_input.name] = self._shape_of(model_input.name, column, sequences.varying)
            self._check_values(model_input, column)
        for name, shape in needs.stated_shapes.items():
            if self.shapes[name] != shape:
                raise InputError(f"`shapes` of {name!r} differs from the shapes in {path}. Remove it.")

        self.size = len(self._columns[0])
        self._sequences = sequences
        self._file_name = f"{self.size:,} {noun}, {digest[:8]}"
        self.lengths = None
        self._by_length: Sequence[int] = range(self.size)
        if sequences.lengths is not None:
            self.lengths = LengthRange(int(sequences.lengths.min()), int(sequences.lengths.max()))
            self._by_length = np.argsort(sequences.lengths, kind="stable").tolist()
        self.name = self.name_for(self.size)
        self.key = fingerprint(digest, self.name, needs.max_tokens)

    def name_for(self, count: int) -> str:
        description = self._sequences.describe(pick_evenly(self._by_length, count))
        if description is None:
            return self._file_name
        is_part = count < self.size and self.lengths is not None
        part = f"{count:,} of " if is_part else ""
        return f"{part}{self._file_name}, {description}"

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

    def _read_texts(self) -> tuple[Columns, str]:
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
        limit = given_lengths.fixed_length(text_input, needs) or needs.token_limit
        encodings = tokenize(texts, needs.published, min(limit, needs.max_tokens or limit))
        encodings = [encoding for encoding in encodings if encoding.ids]
        if not encodings:
            raise InputError(f"{self._path}: the tokenizer finds no token in it.")
        columns: Columns = {text_input.name: [np.array(encoding.ids) for encoding in encodings]}
        for each in needs.inputs:
            if each.role is Role.TYPE_IDS and each.has_value_per_token:
                columns[each.name] = [np.array(encoding.type_ids) for encoding in encodings]
        digest = fingerprint([(encoding.ids, encoding.type_ids) for encoding in encodings])
        return self._with_companions(columns), digest

    def _read_arrays(self) -> Columns:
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
            counts = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
            raise InputError(f"{self._path}: the first axis must count the samples, equally for every input: {counts}.")

        for each in inputs:
            if each.dtype == TEXT:
                columns[each.name] = self._strings(each.name, columns[each.name])
            elif each.has_value_per_token and each.name in columns:
                columns[each.name] = self._rows_of_tokens(each, columns[each.name])
        if main_input is not None and main_input.is_integer:
            self._refuse_padding_without_mask(main_input, columns)
        columns = self._with_companions(columns)
        self._refuse_rows_of_other_lengths(columns)
        return columns

    def _rows_of_tokens(self, model_input: ModelInput, column: Column) -> Column:
        name = model_input.name
        first = np.asarray(column[0])
        if first.dtype.kind in "US":
            raise InputError(f"{self._path} holds strings for {name!r}. Save them as a .txt file, one on each line.")
        if first.ndim == 0 and model_input.sample_dims != (1,):
            raise InputError(f"{self._path} holds one row for {name!r}. Save a row of tokens for each sample.")
        return column if name in self._needs.stated_shapes else _without_batch_of_one(column)

    def _refuse_rows_of_other_lengths(self, columns: Columns) -> None:
        if len(token_inputs(self._needs.inputs)) != 1:
            return
        first, *others = [each.name for each in self._needs.inputs if each.has_value_per_token]
        length = np.size(columns[first][0])
        for name in others:
            if np.size(columns[name][0]) != length:
                raise InputError(
                    f"{self._path}: {first!r} and {name!r} have different lengths in the first sample: {length:,} and "
                    f"{np.size(columns[name][0]):,}. Save them from one call of the tokenizer."
                )

    def _refuse_padding_without_mask(self, token_ids: ModelInput, columns: Columns) -> None:
        """A mask of ones would have the padding measured as tokens."""
        missing_masks = [each for each in self._needs.inputs if each.role is Role.MASK and each.name not in columns]
        if not missing_masks or given_lengths.fixed_length(token_ids, self._needs) is not None:
            return
        column = columns[token_ids.name]
        if given_lengths.looks_padded(column):
            length = len(column[0])
            raise InputError(
                f"{self._path}: {token_ids.name!r} looks padded to {length:,}, and no {missing_masks[0].name!r} shows "
                f"the lengths. Save that too. To measure them padded, give `shapes: {{{token_ids.name}: [{length}]}}`."
            )

    def _strings(self, name: str, column: Column) -> Column:
        values = [np.asarray(value) for value in column]
        if any(value.size != 1 or value.dtype.kind not in "US" for value in values):
            raise InputError(f"{self._path}: each sample of {name!r} must be one string.")
        return [_as_triton_string(value.item()) for value in values]

    def _with_companions(self, columns: Columns) -> Columns:
        """Add the mask, the type ids and the positions that the data leaves out."""
        missing = [each for each in self._needs.inputs if each.name not in columns]
        main_input = _main_input(self._needs.inputs)
        if missing and (main_input is None or np.ndim(columns[main_input.name][0]) == 0):
            raise InputError(f"{self._path} has no array for the input {missing[0].name!r}. Add one.")
        for each in missing:
            assert main_input is not None
            columns[each.name] = [companion_values(each, (len(sample),)) for sample in columns[main_input.name]]
        return columns

    # Checking

    def _shape_of(self, name: str, column: Column, varying: Sequence[str]) -> tuple[int, ...]:
        if isinstance(column, np.ndarray):
            return column.shape[1:] or (1,)  # Triton needs a dimension besides the batch
        if len({sample.shape[1:] for sample in column}) > 1:
            raise InputError(f"{self._path}: the samples of {name!r} may differ only in their first dimension.")
        shape: tuple[int, ...] = column[0].shape or (1,)
        return (SEQUENCE, *shape[1:]) if name in varying else shape

    def _check_values(self, model_input: ModelInput, column: Column) -> None:
        if model_input.dtype == TEXT:
            return
        arrays = [column] if isinstance(column, np.ndarray) else column
        if any(array.size == 0 for array in arrays):
            raise InputError(f"{self._path}: the samples of {model_input.name!r} are empty.")
        for dtype in {array.dtype for array in arrays}:
            is_mask_of_numbers = model_input.role is Role.MASK and dtype.kind in "fiub"
            if not is_mask_of_numbers and not np.can_cast(dtype, model_input.dtype, "same_kind"):
                raise InputError(
                    f"{self._path} holds {dtype} values for {model_input.name!r}, which takes {model_input.dtype}. "
                    f'Save them with `.astype("{model_input.dtype}")`.'
                )
        if model_input.table_rows is not None:
            largest = max(array.max() for array in arrays)
            if largest >= model_input.table_rows:
                raise InputError(
                    f"{self._path} gives {model_input.name!r} the id {largest}, and the model's ids end at "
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


def _without_batch_of_one(column: Column) -> Column:
    """A tokenizer that is asked for the arrays of one text gives each a batch dimension."""
    if isinstance(column, np.ndarray):
        return column[:, 0] if column.ndim == 3 and column.shape[1] == 1 else column
    if any(sample.ndim != 2 or len(sample) != 1 for sample in column):
        return column
    return [sample[0] for sample in column]


def _as_triton_string(text: str | bytes) -> NDArray[np.uint8]:
    encoded = text.encode() if isinstance(text, str) else text
    prefix = len(encoded).to_bytes(given_lengths.STRING_PREFIX_BYTES, "little")
    return np.frombuffer(prefix + encoded, np.uint8)
