"""Seeded inputs for runs without a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model import Facts
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, Tensor, input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint

SEED = 20220

# A log-normal fit to the token counts of SQuAD v1.1 dev questions with their paragraphs.
_MEDIAN_TOKENS = 165
_LOG_DEVIATION = 0.38
_MIN_TOKENS = 36
_QUESTION_TOKENS = 14


class Synthetic:
    size: int | None = None
    metric: str | None = None

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.name = f"synthetic, seed {SEED}"
        self.key = fingerprint(facts.task, facts.vocabulary, facts.input_names, SEED)

    def write(self, count: int, folder: Path, update: Update) -> None:
        inputs = self._facts.signature.inputs
        if self._facts.task == "images":
            fill_images(np.lib.format.open_memmap(folder / input_file(0), "w+", np.uint8, (count, *inputs[0].shape)))
        elif self._facts.task == "questions":
            assert self._facts.vocabulary is not None
            save_tokens(token_inputs(token_lengths(count), self._facts.vocabulary), inputs, folder)
        else:
            for position, (name, tensor) in enumerate(zip(self._facts.input_names, inputs, strict=True)):
                np.save(folder / input_file(position), array(name, tensor.dtype, (count, *tensor.shape)))

    def score(self, answers: Sequence[bytes]) -> float:
        raise ValueError("synthetic inputs have no labels")


def save_tokens(by_role: Mapping[str, NDArray[np.int32]], inputs: Sequence[Tensor], folder: Path) -> None:
    np.save(folder / LENGTHS_FILE, by_role["attention_mask"].sum(axis=1, dtype=np.int32))
    for position, tensor in enumerate(inputs):
        values = next(values for role, values in by_role.items() if tensor.name.endswith(role))
        np.save(folder / input_file(position), values.astype(tensor.dtype))


def array(name: str, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """For any model. Integers may be indices, so they are 0 or 1, and a mask hides nothing."""
    random = np.random.default_rng([SEED, *name.encode()])
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if np.dtype(dtype).kind == "f":
        return np.asarray(random.random(shape, np.float32), dtype)
    return np.asarray(random.integers(256 if dtype == "uint8" else 2, size=shape, dtype=np.uint8), dtype)


def fill_images(images: NDArray[np.uint8]) -> None:
    """Coloured blocks under noise. Pure noise would give every image nearly the same output."""
    random = np.random.default_rng(SEED)
    size = images.shape[1]
    for image in images:
        blocks = random.integers(2, 15)
        block_of = np.arange(size) * blocks // size
        colours = random.integers(0, 224, (blocks, blocks, 3), np.uint8)
        image[:] = colours[block_of][:, block_of] + random.integers(0, 32, image.shape, np.uint8)


def token_lengths(count: int) -> NDArray[np.int32]:
    """Evenly spaced quantiles in random order, so that even a few samples have SQuAD's spread."""
    normal = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
    lengths = np.clip(np.rint(_MEDIAN_TOKENS * np.exp(_LOG_DEVIATION * normal)), _MIN_TOKENS, MAX_TOKENS)
    return np.random.default_rng(SEED).permutation(lengths).astype(np.int32)


def token_inputs(lengths: NDArray[np.int32], vocabulary: int) -> dict[str, NDArray[np.int32]]:
    position = np.arange(MAX_TOKENS)
    mask = position < lengths[:, None]
    ids = np.random.default_rng(SEED).integers(1, vocabulary, mask.shape)
    inputs = {
        "input_ids": ids * mask,
        "attention_mask": mask,
        "token_type_ids": mask & (position >= _QUESTION_TOKENS),
    }
    return {name: values.astype(np.int32) for name, values in inputs.items()}
