"""Divides sentences into batches that are counted in tokens."""

import numpy as np
from numpy.typing import NDArray


def pair_lengths(index: NDArray[np.int64]) -> NDArray[np.int64]:
    """The tokens of the longer sentence of each pair in an `INDEX_FILE`."""
    lengths: NDArray[np.int64] = index[:, :, 1].max(axis=1)
    return lengths


def batch_count(lengths: NDArray[np.int64], most_tokens: int) -> int:
    """How many batches `token_batches` makes."""
    return len(token_batches(lengths, most_tokens, np.random.default_rng(0)))


def token_batches(lengths: NDArray[np.int64], most_tokens: int, random: np.random.Generator) -> list[NDArray[np.int64]]:
    """The positions of each batch's sentences. With its padding, no batch has more than `most_tokens`.

    A batch holds sentences of about one length. `random` decides which of them, and the order of the batches, but
    not how many batches there are.
    """
    shuffled = random.permutation(len(lengths))
    longest_first = shuffled[np.argsort(-lengths[shuffled], kind="stable")]
    batches = []
    start = 0
    while start < len(longest_first):
        sentences = most_tokens // int(lengths[longest_first[start]])
        batches.append(longest_first[start : start + sentences])
        start += sentences
    return [batches[position] for position in random.permutation(len(batches))]
