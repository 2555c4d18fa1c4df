"""Makes a workload's prompts. They are seeded, so every tenant and every campaign gets the same."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vgpubench.errors import InputError
from vgpubench.kinds.llm.keys import MAX_TOKENS, LlmWorkload, TokenRange
from vgpubench.kinds.llm.models.datasets import Exchange
from vgpubench.kinds.llm.models.vocabulary import Vocabulary
from vgpubench.kinds.llm.runner.job import UNIQUE_TOKENS, Prompt, Prompts
from vgpubench.progress import Progress

LIBRARY_SIZE = 1024
SHORTEST_REPLY = 2
"""The time between tokens takes two of them."""
GREEDY_PROMPTS = (
    "When she opened the door, she",
    "The main reason that people move to cities is",
    "My grandfather always said that",
    "The best way to learn a new language is",
    "Last winter, the river",
    "In the first chapter, the author",
    "The committee decided to",
    "One surprising fact about octopuses is",
    "After the meeting, we",
    "The new bridge will",
    "To make a good soup,",
    "Scientists have long wondered",
)
"""Texts that can go on in many ways, so that each model has a continuation of its own."""
GREEDY_TOKENS = 4
"""Few, because rounding now and then changes a token, and with it all that follow."""

_SEED = 15
_MOST_TOKENS = 2**22
"""A tenant holds the library in memory, so long prompts get a smaller one."""


def check_lengths(workload: LlmWorkload, model_context: int | None) -> None:
    """Raise `InputError` if the lengths that the workload gives are beyond the model's context."""
    longest_input = (workload.shared_prefix_tokens or 0) + UNIQUE_TOKENS
    if workload.input_tokens is not None:
        longest_input = workload.input_tokens.longest
    longest_output = workload.output_tokens.longest if workload.output_tokens else SHORTEST_REPLY
    if model_context is not None and longest_input + longest_output > model_context:
        raise InputError(
            f"{workload.model} has a context of {model_context:,} tokens, and {longest_input:,} in and "
            f"{longest_output:,} out are more. Shorten `input_tokens` or `output_tokens`."
        )


class PromptMaker:
    """Makes the prompts of one workload for one vocabulary."""

    def __init__(self, workload: LlmWorkload, vocabulary: Vocabulary, model_context: int | None) -> None:
        self._workload = workload
        self._vocabulary = vocabulary
        self._context = model_context or MAX_TOKENS
        self._random = np.random.RandomState(_SEED)  # NumPy never changes this generator's numbers
        self._plain_ids = vocabulary.plain_token_ids()
        self._prefix = self._plain_tokens(workload.shared_prefix_tokens or 0)

    def synthetic(self) -> Prompts:
        """Random words, at the workload's lengths."""
        assert self._workload.input_tokens and self._workload.output_tokens, "its keys see to that"
        count = _library_size(self._workload.input_tokens.longest)
        input_lengths = self._lengths(self._workload.input_tokens, count)
        output_lengths = self._lengths(self._workload.output_tokens, count)
        library = []
        for input_length, output_length in zip(input_lengths, output_lengths, strict=True):
            token_ids = self._prefix + self._plain_tokens(input_length - len(self._prefix))
            library.append(Prompt(token_ids=tuple(token_ids), output_tokens=output_length))
        return self._with_library(library)

    def from_dataset(self, exchanges: Sequence[Exchange], path: Path, progress: Progress) -> Prompts:
        """A sample of a data set's prompts. Lengths that the workload gives come before those of the data."""
        shuffled = [exchanges[position] for position in self._random.permutation(len(exchanges))]
        if self._workload.input_tokens is not None:
            shuffled = shuffled[: _library_size(self._workload.input_tokens.longest)]
        inputs = self._inputs(shuffled, path)
        output_lengths = self._output_lengths(shuffled, path)
        library: list[Prompt] = []
        total_tokens = 0
        left_out = 0
        for token_ids, output_length in zip(inputs, output_lengths, strict=True):
            if len(library) == LIBRARY_SIZE or total_tokens >= _MOST_TOKENS:
                break
            is_long_enough = len(token_ids) >= len(self._prefix) + UNIQUE_TOKENS and output_length >= SHORTEST_REPLY
            if is_long_enough and len(token_ids) + output_length <= self._context:
                library.append(Prompt(token_ids=tuple(token_ids), output_tokens=output_length))
                total_tokens += len(token_ids)
            else:
                left_out += 1
        needs = (
            f"{UNIQUE_TOKENS} tokens and a reply of {SHORTEST_REPLY} or more, "
            f"within the model's context of {self._context:,}"
        )
        if not library:
            raise InputError(f"{path}: no prompt can be used. One needs {needs}.")
        if left_out:
            progress.warn(f"{path}: left out {left_out} of {left_out + len(library)} prompts. One needs {needs}.")
        return self._with_library(library)

    def _inputs(self, exchanges: Sequence[Exchange], path: Path) -> list[list[int]]:
        """The shared prefix and each prompt's tokens. For a given length, a text is cut or runs on into the next."""
        texts = self._vocabulary.encode([exchange.prompt for exchange in exchanges])
        if self._workload.input_tokens is None:
            return [self._prefix + text for text in texts]
        if not any(texts):
            raise InputError(f"{path}: the model's tokenizer has no token for any of its prompts.")
        inputs = []
        for position, length in enumerate(self._lengths(self._workload.input_tokens, len(texts))):
            token_ids = list(self._prefix)
            following = position
            while len(token_ids) < length:
                token_ids += texts[following % len(texts)]
                following += 1
            inputs.append(token_ids[:length])
        return inputs

    def _output_lengths(self, exchanges: Sequence[Exchange], path: Path) -> list[int]:
        if self._workload.output_tokens is not None:
            return self._lengths(self._workload.output_tokens, len(exchanges))
        if not any(exchange.reply or exchange.reply_tokens for exchange in exchanges):
            raise InputError(f"{path} has no replies to take lengths from. Give the workload `output_tokens`.")
        replies = self._vocabulary.encode([exchange.reply for exchange in exchanges])
        return [exchange.reply_tokens or len(reply) for exchange, reply in zip(exchanges, replies, strict=True)]

    def _lengths(self, lengths: TokenRange, count: int) -> list[int]:
        """Lengths that are spread evenly over the range, in a random order. Their mean is that of the range."""
        choices = lengths.longest - lengths.shortest + 1
        spread = [lengths.shortest + (2 * step + 1) * choices // (2 * count) for step in range(count)]
        return [int(length) for length in self._random.permutation(spread)]

    def _plain_tokens(self, count: int) -> list[int]:
        return [self._plain_ids[position] for position in self._random.randint(len(self._plain_ids), size=count)]

    def _with_library(self, library: Sequence[Prompt]) -> Prompts:
        greedy = []
        beginnings = self._vocabulary.encode(list(GREEDY_PROMPTS), as_a_beginning=True)
        for token_ids in beginnings:
            if token_ids and len(token_ids) + GREEDY_TOKENS <= self._context:
                greedy.append(Prompt(token_ids=tuple(token_ids), output_tokens=GREEDY_TOKENS))
        return Prompts(
            library=tuple(library),
            shared_prefix_tokens=len(self._prefix),
            plain_token_ids=tuple(self._plain_ids),
            greedy=tuple(greedy),
        )


def _library_size(longest_input: int) -> int:
    return min(LIBRARY_SIZE, _MOST_TOKENS // longest_input)
