"""Divides sentences into batches that are counted in tokens."""

import numpy as np
from numpy.typing import NDArray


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
