"""A SQuAD v1.1 file: its features, and F1, both with MLPerf's settings."""

import json
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from tokenizers import BertWordPieceTokenizer, Tokenizer

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model import Facts
from vgpubench.kinds.inference.models.samples import fair_pick
from vgpubench.kinds.inference.models.synthetic import save_tokens
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint, first_problem
from vgpubench.text import read_text

_STRIDE = 128
_QUESTION_TOKENS = 64
_BEST_SPANS = 20
_ANSWER_TOKENS = 30


class _Answer(BaseModel):
    text: str


class _Question(BaseModel):
    question: str
    answers: list[_Answer] = []


class _Paragraph(BaseModel):
    context: str
    qas: list[_Question]


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


@dataclass(frozen=True)
class _Feature:
    """One question with one window of its paragraph."""

    question: int
    ids: list[int]
    context_from: int
    offsets: Sequence[tuple[int, int]]
    """Each context token's characters in the paragraph."""


class Squad:
    def __init__(self, path: Path, tokenizer: Path, facts: Facts) -> None:
        self._facts = facts
        self._tokenizer = tokenizer
        self._questions = _read(path)
        answered = [bool(question.answers) for _, question in self._questions]
        if any(answered) and not all(answered):
            raise InputError(f"{path} has questions without an answer, as SQuAD v2.0 does. Use v1.1.")
        content = fingerprint(self._questions)
        self.name = f"{len(self._questions):,} questions, {content[:8]}"
        self.key = fingerprint(content, file_digest(tokenizer))
        self.metric = "F1" if all(answered) else None
        self.size: int | None = len(self._features)

    @cached_property
    def _features(self) -> list[_Feature]:
        tokenizer = _load_tokenizer(self._tokenizer, self._facts.vocabulary)
        first, separator = tokenizer.token_to_id("[CLS]"), tokenizer.token_to_id("[SEP]")
        contexts = list(dict.fromkeys(context for context, _ in self._questions))
        paragraphs = {
            context: (encoded.ids, encoded.offsets)
            for context, encoded in zip(
                contexts, tokenizer.encode_batch(contexts, add_special_tokens=False), strict=True
            )
        }
        features = []
        for number, (context, question) in enumerate(self._questions):
            asked = tokenizer.encode(question.question, add_special_tokens=False).ids[:_QUESTION_TOKENS]
            (ids, offsets), head = paragraphs[context], [first, *asked, separator]
            room = MAX_TOKENS - len(head) - 1
            for start in range(0, max(len(ids) - room, 0) + _STRIDE, _STRIDE):
                window = slice(start, start + room)
                features.append(_Feature(number, [*head, *ids[window], separator], len(head), offsets[window]))
        return features

    def write(self, count: int, folder: Path, update: Update) -> None:
        by_length = sorted(range(len(self._features)), key=lambda index: len(self._features[index].ids))
        ids, mask, segments = np.zeros((3, count, MAX_TOKENS), np.int32)
        for row, feature in enumerate(self._features[index] for index in fair_pick(by_length, count)):
            length = len(feature.ids)
            ids[row, :length], mask[row, :length], segments[row, feature.context_from : length] = feature.ids, 1, 1
        by_role = {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
        save_tokens(by_role, self._facts.signature.inputs, folder)

    def score(self, answers: Sequence[bytes]) -> float:
        best = [(-np.inf, "")] * len(self._questions)
        for feature, answer in zip(self._features, answers, strict=True):
            logits = np.frombuffer(answer, np.float32).reshape(2, -1)
            starts, ends = logits[:, feature.context_from : feature.context_from + len(feature.offsets)]
            if (span := _best_span(starts, ends)) and span[0] > best[feature.question][0]:
                context = self._questions[feature.question][0]
                best[feature.question] = span[0], context[feature.offsets[span[1]][0] : feature.offsets[span[2]][1]]
        return 100 * fmean(
            max(f1(text, gold.text) for gold in question.answers)
            for (_, text), (_, question) in zip(best, self._questions, strict=True)
        )


def _best_span(starts: NDArray[np.float32], ends: NDArray[np.float32]) -> tuple[float, int, int] | None:
    firsts, lasts = (np.argsort(-logits)[:_BEST_SPANS].tolist() for logits in (starts, ends))
    spans = [(float(starts[a] + ends[b]), a, b) for a in firsts for b in lasts if 0 <= b - a < _ANSWER_TOKENS]
    return max(spans, default=None)


def f1(found: str, gold: str) -> float:
    """The overlap of words, without case, punctuation and articles."""
    ours, theirs = (
        Counter(re.sub(r"\b(a|an|the)\b", " ", "".join(c for c in text.lower() if c not in string.punctuation)).split())
        for text in (found, gold)
    )
    shared = (ours & theirs).total()
    return 2 * shared / (ours.total() + theirs.total()) if shared else 0.0


def _read(path: Path) -> list[tuple[str, _Question]]:
    try:
        articles = _File.model_validate_json(read_text(path)).data
    except ValidationError as error:
        raise InputError(f"{path} is not SQuAD JSON: {first_problem(error)}.") from error
    questions = [(p.context, question) for article in articles for p in article.paragraphs for question in p.qas]
    if not questions:
        raise InputError(f"{path} holds no question.")
    return questions


def _load_tokenizer(path: Path, vocabulary: int | None) -> Any:
    try:
        if path.suffix == ".json":
            tokenizer = Tokenizer.from_file(str(path))
        else:
            settings = path.with_name("tokenizer_config.json")
            lower = json.loads(read_text(settings)).get("do_lower_case", True) if settings.exists() else True
            tokenizer = BertWordPieceTokenizer(str(path), lowercase=lower)
    except Exception as error:  # the library raises plain exceptions
        raise InputError(f"{path} is not a tokenizer: {error}") from error
    if vocabulary is not None and tokenizer.get_vocab_size() > vocabulary:
        raise InputError(f"{path} has {tokenizer.get_vocab_size()} tokens, and the model knows only {vocabulary}.")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
