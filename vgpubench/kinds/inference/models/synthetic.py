"""Seeded random inputs, for built-in models without a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model import ModelMetadata
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, Tensor, input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint

SEED = 20220

# A log-normal fit to the token counts of SQuAD v1.1 dev questions with their paragraphs.
_MEDIAN_TOKENS = 165
_LOG_DEVIATION = 0.38
_MIN_TOKENS = 36
_QUESTION_TOKENS = 14

_NOISE_LEVELS = 32
"""An image's noise takes this many of a pixel's 256 levels, and its colours take the rest."""


class Synthetic:
    """A `Dataset` of random images or token sequences, whichever the built-in model takes."""

    size: int | None = None
    metric: str | None = None

    def __init__(self, metadata: ModelMetadata) -> None:
        self._facts = metadata
        self.name = f"synthetic, seed {SEED}"
        self.key = fingerprint(metadata.task, metadata.vocabulary, metadata.input_names, SEED)

    def write(self, count: int, folder: Path, update: Update) -> None:
        metadata = self._facts
        inputs = metadata.signature.inputs
        if metadata.task == "images":
            images = np.lib.format.open_memmap(folder / input_file(0), "w+", np.uint8, (count, *inputs[0].shape))
            _fill_images(images)
        else:
            assert metadata.vocabulary is not None, "every model that answers questions has one"
            save_tokens(_random_tokens(token_lengths(count), metadata.vocabulary), inputs, folder)

    def score(self, answers: Sequence[bytes]) -> float:
        raise ValueError("synthetic inputs have no labels")


def token_lengths(count: int) -> NDArray[np.int32]:
    """Sequence lengths like SQuAD's: evenly spaced quantiles in random order, so that even a few have its spread."""
    z_scores = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    lengths = np.rint(_MEDIAN_TOKENS * np.exp(_LOG_DEVIATION * z_scores))
    lengths = np.clip(lengths, _MIN_TOKENS, MAX_TOKENS)
    return np.random.default_rng(SEED).permutation(lengths).astype(np.int32)


def save_tokens(tokens: Mapping[str, NDArray[np.int32]], inputs: Sequence[Tensor], folder: Path) -> None:
    """Write the sample files of a BERT. `tokens` has the built-in model's input names, which `inputs` may prefix."""
    lengths = tokens["attention_mask"].sum(axis=1, dtype=np.int32)
    np.save(folder / LENGTHS_FILE, lengths)
    for position, tensor in enumerate(inputs):
        (name,) = [name for name in tokens if tensor.name.endswith(name)]
        np.save(folder / input_file(position), tokens[name].astype(tensor.dtype))


def _random_tokens(lengths: NDArray[np.int32], vocabulary: int) -> dict[str, NDArray[np.int32]]:
    positions = np.arange(MAX_TOKENS)
    is_token = positions < lengths[:, None]
    is_context = is_token & (positions >= _QUESTION_TOKENS)
    ids = np.random.default_rng(SEED).integers(1, vocabulary, is_token.shape)
    return {
        "input_ids": np.where(is_token, ids, 0).astype(np.int32),
        "attention_mask": is_token.astype(np.int32),
        "token_type_ids": is_context.astype(np.int32),
    }


def _fill_images(images: NDArray[np.uint8]) -> None:
    """Draw a grid of coloured blocks under noise. Pure noise would give every image nearly the same output."""
    random = np.random.default_rng(SEED)
    pixels_per_side = images.shape[1]
    for image in images:
        blocks_per_side = random.integers(2, 15)
        block_of_pixel = np.arange(pixels_per_side) * blocks_per_side // pixels_per_side
        colours = random.integers(0, 256 - _NOISE_LEVELS, (blocks_per_side, blocks_per_side, 3), np.uint8)
        noise = random.integers(0, _NOISE_LEVELS, image.shape, np.uint8)
        image[:] = colours[block_of_pixel][:, block_of_pixel] + noise
