"""Trains on parallel text in batches that are counted in tokens, and scores translations with sacreBLEU."""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sacrebleu import BLEU

from vgpubench.kinds.training.runner.job import (
    BLEU_CASED,
    BLEU_UNCASED,
    INDEX_FILE,
    PIECES_FILE,
    REFERENCES_FILE,
    TARGET_COUNTS_FILE,
    TOKENS_FILE,
    VALIDATION_INDEX_FILE,
    WORD_START,
    Token,
    TrainingSettings,
)
from vgpubench.kinds.training.runner.ranks.batches import Batch, Evaluation
from vgpubench.kinds.training.runner.ranks.group import Group
from vgpubench.kinds.training.runner.ranks.trainer import IGNORED_TARGET
from vgpubench.kinds.training.runner.token_batches import batch_count, pair_lengths, token_batches

_SOURCE = 0
_TARGET = 1
_EXTRA_TOKENS = 10
"""A translation may have twice the tokens of its source, and these."""


class Sentences:
    """The `Task` of translating."""

    def __init__(self, settings: TrainingSettings, group: Group) -> None:
        assert settings.sentences is not None and settings.batch_tokens is not None
        self._settings = settings
        self._group = group
        self._batch_tokens = settings.batch_tokens
        folder = Path(settings.sentences)
        self._tokens_file = folder / TOKENS_FILE
        self._training = np.load(folder / INDEX_FILE)
        self._validation = np.load(folder / VALIDATION_INDEX_FILE)
        self._target_counts: NDArray[np.int64] = np.load(folder / TARGET_COUNTS_FILE)
        self._pieces = json.loads((folder / PIECES_FILE).read_bytes())
        self._references = json.loads((folder / REFERENCES_FILE).read_bytes())
        self._lengths = pair_lengths(self._training)
        self.training_samples = len(self._training)
        self.validation_samples = len(self._validation)
        self.steps_per_epoch = batch_count(self._lengths, self._batch_tokens) // group.size

    def target_counts(self) -> NDArray[np.int64]:
        return self._target_counts

    def epochs(self, first: int) -> Iterator[Batch]:
        """Each epoch takes each pair once, but for the few batches that would not go round the ranks."""
        tokens = np.load(self._tokens_file)
        for epoch in count(first):
            random = np.random.default_rng([self._settings.seed, epoch])
            batches = token_batches(self._lengths, self._batch_tokens, random)
            for positions in batches[self._group.rank :: self._group.size][: self.steps_per_epoch]:
                yield self._batch(tokens, self._training[positions])

    def evaluate(self, network: Any) -> Evaluation:
        tokens = np.load(self._tokens_file, mmap_mode="r")
        own = np.arange(self._group.rank, self.validation_samples, self._group.size)
        batches = token_batches(self._validation[own, _SOURCE, 1], self._batch_tokens, np.random.default_rng(0))
        own_translations: list[tuple[int, str]] = []
        for batch in batches:
            positions = own[batch]
            source = _padded(tokens, self._validation[positions, _SOURCE]).to(self._group.device)
            own_translations += zip(positions.tolist(), self._translate(network, source), strict=True)

        of_all = sorted(self._group.gather(own_translations))
        translations = [text for _, text in of_all]
        cased = BLEU(force=True).corpus_score(translations, [self._references]).score
        uncased = BLEU(force=True, lowercase=True).corpus_score(translations, [self._references]).score
        scored = [position for position, _ in of_all]
        return Evaluation(uncased, {BLEU_CASED: cased, BLEU_UNCASED: uncased}, scored)

    def _batch(self, tokens: NDArray[np.int32], pairs: NDArray[np.int64]) -> Batch:
        """The decoder reads each target from a `START` on, and must predict each next token up to its `END`."""
        source = _padded(tokens, pairs[:, _SOURCE]).to(self._group.device, non_blocking=True)
        target = _padded(tokens, pairs[:, _TARGET]).to(self._group.device, non_blocking=True)
        shifted = torch.nn.functional.pad(target[:, :-1], (1, 0), value=Token.START)
        expected = target.masked_fill(target == Token.PADDING, IGNORED_TARGET)
        return Batch((source, shifted, source == Token.PADDING), expected, items=int(pairs[:, _TARGET, 1].sum()))

    def _translate(self, network: Any, source: Any) -> list[str]:
        """Decode greedily. A sentence's limit is its own, so its translation does not depend on its batch."""
        padding = source == Token.PADDING
        limits = (2 * (~padding).sum(dim=1) + _EXTRA_TOKENS).clamp(max=self._settings.input_size)
        memory = network.encode(source, padding)
        written = torch.full((len(source), self._settings.input_size + 1), Token.PADDING, device=source.device)
        written[:, 0] = Token.START
        unfinished = torch.arange(len(source), device=source.device)
        length = 1
        while len(unfinished):
            self._group.beat()
            decoded = network.decode(written[unfinished, :length], memory[unfinished], padding[unfinished])
            next_tokens = network.logits(decoded[:, -1]).argmax(dim=-1)
            written[unfinished, length] = next_tokens
            unfinished = unfinished[(next_tokens != Token.END) & (limits[unfinished] > length)]
            length += 1
        return [self._text(row) for row in written.tolist()]

    def _text(self, tokens: list[int]) -> str:
        pieces = [self._pieces[token] for token in tokens if token >= len(Token)]
        return "".join(pieces).replace(WORD_START, " ").strip()


def _padded(tokens: NDArray[np.int32], spans: NDArray[np.int64]) -> Any:
    """The sentences with these starts and lengths, as the rows of one tensor."""
    starts = spans[:, :1]
    lengths = spans[:, 1:]
    columns = np.arange(lengths.max())
    is_token = columns < lengths
    rows = np.full(is_token.shape, Token.PADDING, np.int64)
    rows[is_token] = tokens[(starts + columns)[is_token]]
    return torch.from_numpy(rows)
