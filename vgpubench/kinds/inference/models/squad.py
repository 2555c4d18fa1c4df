"""A SQuAD v1.1 file: its questions as BERT's inputs, and the F1 of BERT's answers, both with MLPerf's settings."""

import json
import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import BertWordPieceTokenizer, Tokenizer

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model import ModelMetadata
from vgpubench.kinds.inference.models.samples import pick_evenly
from vgpubench.kinds.inference.models.squad_file import Example, read_examples
from vgpubench.kinds.inference.models.synthetic import save_tokens
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint
from vgpubench.text import read_text

_WINDOW_STRIDE = 128
_MAX_QUESTION_TOKENS = 64
_MAX_ANSWER_TOKENS = 30
_CANDIDATES = 20
"""An answer starts at one of this many likeliest starts, and ends at one of as many ends."""

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


@dataclass(frozen=True)
class _Feature:
    """One sample, `[CLS] question [SEP] window [SEP]`. A long paragraph is read in several overlapping windows."""

    example_index: int
    ids: list[int]
    window_start: int
    """The position in `ids` of the window's first token."""
    offsets: Sequence[tuple[int, int]]
    """For each token of the window, where its characters start and end in the paragraph."""


class _Span(NamedTuple):
    """A possible answer, as its first and last token in a window. Spans compare by score."""

    score: float
    first: int
    last: int


class Squad:
    """A `Dataset` of questions on paragraphs. If the file has their answers, it scores F1."""

    def __init__(self, path: Path, tokenizer_file: Path, metadata: ModelMetadata) -> None:
        self._inputs = metadata.signature.inputs
        self._examples = read_examples(path)
        self._features = _features_of(self._examples, _load_tokenizer(tokenizer_file, metadata.vocabulary))

        content = fingerprint(self._examples)
        self.name = f"{len(self._examples):,} questions, {content[:8]}"
        self.key = fingerprint(content, file_digest(tokenizer_file))
        self.size: int | None = len(self._features)
        self.metric = "F1" if self._examples[0].qa.answers else None

    def write(self, count: int, folder: Path, update: Update) -> None:
        ids = np.zeros((count, MAX_TOKENS), np.int32)
        attention_mask = np.zeros_like(ids)
        token_types = np.zeros_like(ids)

        # Picking along the lengths gives a small library the same mix of lengths as the whole file.
        by_length = sorted(range(len(self._features)), key=lambda index: len(self._features[index].ids))
        for row, index in enumerate(pick_evenly(by_length, count)):
            feature = self._features[index]
            length = len(feature.ids)
            ids[row, :length] = feature.ids
            attention_mask[row, :length] = 1
            token_types[row, feature.window_start : length] = 1

        tokens = {"input_ids": ids, "attention_mask": attention_mask, "token_type_ids": token_types}
        save_tokens(tokens, self._inputs, folder)

    def score(self, answers: Sequence[bytes]) -> float:
        f1_scores = []
        for example, prediction in zip(self._examples, self._predictions(answers), strict=True):
            f1_scores.append(max(f1(prediction, answer.text) for answer in example.qa.answers))
        return 100 * fmean(f1_scores)

    def _predictions(self, answers: Sequence[bytes]) -> list[str]:
        """For each question, the text of the best span in any of its windows."""
        predictions = [""] * len(self._examples)
        best_scores = [-math.inf] * len(self._examples)
        for feature, answer in zip(self._features, answers, strict=True):
            start_logits, end_logits = np.frombuffer(answer, np.float32).reshape(2, -1)
            window = slice(feature.window_start, feature.window_start + len(feature.offsets))
            span = _best_span(start_logits[window], end_logits[window])

            index = feature.example_index
            if span is not None and span.score > best_scores[index]:
                text_start, _ = feature.offsets[span.first]
                _, text_end = feature.offsets[span.last]
                predictions[index] = self._examples[index].context[text_start:text_end]
                best_scores[index] = span.score
        return predictions


def f1(prediction: str, truth: str) -> float:
    """SQuAD's F1, from 0 to 1: the overlap of two answers' words."""
    predicted_words = _count_words(prediction)
    true_words = _count_words(truth)
    shared = (predicted_words & true_words).total()
    if shared == 0:
        return 0.0
    return 2 * shared / (predicted_words.total() + true_words.total())


def _count_words(text: str) -> Counter[str]:
    """Count the words, without case, punctuation and articles."""
    text = text.lower().translate(_WITHOUT_PUNCTUATION)
    return Counter(_ARTICLES.sub(" ", text).split())


def _best_span(start_logits: NDArray[np.float32], end_logits: NDArray[np.float32]) -> _Span | None:
    """None if no likely end follows a likely start closely enough."""
    likely_starts = np.argsort(-start_logits)[:_CANDIDATES].tolist()
    likely_ends = np.argsort(-end_logits)[:_CANDIDATES].tolist()
    spans = []
    for first in likely_starts:
        for last in likely_ends:
            if first <= last < first + _MAX_ANSWER_TOKENS:
                spans.append(_Span(float(start_logits[first] + end_logits[last]), first, last))
    return max(spans, default=None)


def _features_of(examples: Sequence[Example], tokenizer: Any) -> list[_Feature]:
    cls_id = tokenizer.token_to_id("[CLS]")
    sep_id = tokenizer.token_to_id("[SEP]")

    # Several questions share a paragraph. An encoding copies its lists on every access, so each is taken once.
    contexts = list(dict.fromkeys(example.context for example in examples))
    encodings = tokenizer.encode_batch(contexts, add_special_tokens=False)
    tokenized = {}
    for context, encoding in zip(contexts, encodings, strict=True):
        tokenized[context] = (encoding.ids, encoding.offsets)

    features = []
    for index, example in enumerate(examples):
        question_ids = tokenizer.encode(example.qa.question, add_special_tokens=False).ids
        prefix = [cls_id, *question_ids[:_MAX_QUESTION_TOKENS], sep_id]
        context_ids, offsets = tokenized[example.context]
        window_length = MAX_TOKENS - len(prefix) - 1  # the last token is another [SEP]
        for window in _windows(len(context_ids), window_length):
            ids = [*prefix, *context_ids[window], sep_id]
            features.append(_Feature(index, ids, window_start=len(prefix), offsets=offsets[window]))
    return features


def _windows(tokens: int, window_length: int) -> list[slice]:
    """Overlapping windows on a paragraph of this many tokens, up to the first that reaches its end."""
    windows = [slice(0, window_length)]
    while windows[-1].stop < tokens:
        start = windows[-1].start + _WINDOW_STRIDE
        windows.append(slice(start, start + window_length))
    return windows


def _load_tokenizer(path: Path, vocabulary: int | None) -> Any:
    """Read a `tokenizer.json` or a `vocab.txt`. `vocabulary` is the number of token ids that the model knows."""
    try:
        if path.suffix == ".json":
            tokenizer = Tokenizer.from_file(str(path))
        else:
            tokenizer = BertWordPieceTokenizer(str(path), lowercase=_is_uncased(path))
    except Exception as error:  # the library raises plain exceptions
        raise InputError(f"{path} is not a tokenizer: {error}") from error
    if vocabulary is not None and tokenizer.get_vocab_size() > vocabulary:
        raise InputError(f"{path} has {tokenizer.get_vocab_size()} tokens, and the model knows only {vocabulary}.")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _is_uncased(vocabulary_file: Path) -> bool:
    settings_file = vocabulary_file.with_name("tokenizer_config.json")
    if not settings_file.exists():
        return True
    uncased: bool = json.loads(read_text(settings_file)).get("do_lower_case", True)
    return uncased
