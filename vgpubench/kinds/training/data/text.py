"""Reads parallel text, learns a subword vocabulary from it, and packs it as tokens."""

import hashlib
import json
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.training.data.folders import TRAINING_NAMES, VALIDATION_NAMES, PackedData, find_split
from vgpubench.kinds.training.runner.job import (
    INDEX_FILE,
    PIECES_FILE,
    REFERENCES_FILE,
    TARGET_COUNTS_FILE,
    TOKENS_FILE,
    VALIDATION_INDEX_FILE,
    WORD_START,
    Token,
)
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.text import read_text
from vgpubench.wording import listed

_PAIRS_AT_ONCE = 10_000

Pair = tuple[str, str]
"""A sentence and its translation, or their two languages."""


@dataclass(frozen=True)
class ParallelText:
    """Pairs of sentences, each of them `tidied`."""

    languages: Pair
    training: Sequence[Pair]
    validation: Sequence[Pair]


def tidied(sentence: str) -> str:
    """With single spaces for all white space, and each accented letter as one character."""
    return unicodedata.normalize("NFC", " ".join(sentence.split()))


def read_parallel_text(folder: Path, languages: Pair) -> ParallelText:
    """Read files such as `train.en`, `train.de`, `val.en` and `val.de`, which have a sentence on each line."""
    training = _read_split(folder, TRAINING_NAMES, languages)
    validation = _read_split(folder, VALIDATION_NAMES, languages)
    return ParallelText(languages, training, validation)


def pack_text(text: ParallelText, vocabulary: int, most_tokens: int, progress: Progress) -> PackedData:
    """Training pairs with a sentence of over `most_tokens` are left out. Validation sentences are cut, and all kept."""
    digest = hashlib.sha256()
    for source, target in chain(text.training, text.validation):
        digest.update(f"{source}\n{target}\n".encode())
    content = fingerprint(digest.hexdigest(), len(text.training), vocabulary, most_tokens)
    folder = cached("training-text", content, partial(_pack, text, vocabulary, most_tokens, progress))
    kept = len(np.load(folder / INDEX_FILE, mmap_mode="r"))
    subwords = len(json.loads((folder / PIECES_FILE).read_bytes()))
    pairs = f"{kept:,} + {len(text.validation):,} pairs {'-'.join(text.languages)}"
    return PackedData(folder, f"{pairs}, {subwords:,} subwords, {content[:8]}", kept, outputs=subwords)


def _read_split(folder: Path, names: tuple[str, ...], languages: Pair) -> list[Pair]:
    """A pair with an empty side is left out."""
    source_file = find_split(folder, names, f".{languages[0]}")
    if source_file is None:
        raise _missing_file(folder, f"{names[0]}.{languages[0]}")
    target_file = find_split(folder, (source_file.stem.lower(),), f".{languages[1]}")
    if target_file is None:
        raise _missing_file(folder, f"{source_file.stem}.{languages[1]}")

    sources = _read_lines(source_file)
    targets = _read_lines(target_file)
    shared = min(len(sources), len(targets))
    if len(sources) != len(targets) and _without_empty_end(sources) != _without_empty_end(targets):
        counts = f"{_without_empty_end(sources):,} lines, and {target_file.name} has {_without_empty_end(targets):,}"
        raise InputError(f"{source_file} has {counts}. Each line must be the translation of the other file's.")
    pairs = [pair for pair in zip(sources[:shared], targets[:shared], strict=True) if all(pair)]
    if not pairs:
        raise InputError(f"{source_file} and {target_file.name} hold no pair of sentences.")
    return pairs


def _missing_file(folder: Path, name: str) -> InputError:
    present = sorted(path.name for path in folder.glob("[!.]*"))
    holds = listed(present, 8) if present else "nothing"
    return InputError(f"{folder} has no {name}. It holds {holds}. Rename a file, or set other `languages`.")


def _without_empty_end(lines: Sequence[str]) -> int:
    """The number of lines up to the last that is not empty."""
    count = len(lines)
    while count and not lines[count - 1]:
        count -= 1
    return count


def _read_lines(file: Path) -> list[str]:
    """In a file with line feeds only they end a line, because WMT has carriage returns within its sentences."""
    text = read_text(file, newline="")
    line_end = "\n" if "\n" in text else "\r"
    return [tidied(line) for line in text.split(line_end)]


def _pack(text: ParallelText, vocabulary: int, most_tokens: int, progress: Progress, folder: Path) -> None:
    with progress.task(f"Learning {vocabulary:,} subwords from {len(text.training):,} pairs of sentences"):
        tokenizer = _learn_subwords(text.training, vocabulary)
    tokens = array("i")

    def append(sentence: list[int]) -> tuple[int, int]:
        start = len(tokens)
        tokens.extend([*sentence[: most_tokens - 1], Token.END])
        return start, len(tokens) - start

    with progress.task("Dividing the sentences into subwords"):
        training = []
        target_counts: Counter[int] = Counter()
        for source, target in _encoded(text.training, tokenizer):
            if max(len(source), len(target)) < most_tokens:
                training.append((append(source), append(target)))
                target_counts.update([*target, Token.END])
        validation = [(append(source), append(target)) for source, target in _encoded(text.validation, tokenizer)]
    if not training:
        raise InputError(f"No pair of sentences fits into {most_tokens} tokens. Raise `input_size`.")

    np.save(folder / TOKENS_FILE, np.array(tokens, np.int32))
    np.save(folder / INDEX_FILE, np.array(training, np.int64))
    np.save(folder / VALIDATION_INDEX_FILE, np.array(validation, np.int64))
    pieces = [tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())]
    np.save(folder / TARGET_COUNTS_FILE, np.array([target_counts[token] for token in range(len(pieces))], np.int64))
    (folder / PIECES_FILE).write_text(json.dumps(pieces))
    (folder / REFERENCES_FILE).write_text(json.dumps([target for _, target in text.validation]))


def _learn_subwords(pairs: Sequence[Pair], vocabulary: int) -> Tokenizer:
    """One byte-pair encoding for both languages. It never sees the validation split."""
    names = [f"<{token.name}>" for token in Token]
    tokenizer = Tokenizer(models.BPE(unk_token=names[Token.UNKNOWN]))
    splitters = [pre_tokenizers.Metaspace(replacement=WORD_START), pre_tokenizers.Punctuation()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, special_tokens=names, limit_alphabet=vocabulary - len(names), show_progress=False
    )
    tokenizer.train_from_iterator(chain.from_iterable(pairs), trainer)
    tokenizer.encode_special_tokens = True  # a sentence that says <END> does not end there
    return tokenizer


def _encoded(pairs: Sequence[Pair], tokenizer: Tokenizer) -> Iterator[tuple[list[int], list[int]]]:
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        sentences = list(chain.from_iterable(pairs[start : start + _PAIRS_AT_ONCE]))
        encodings = tokenizer.encode_batch_fast(sentences)
        for source, target in zip(encodings[::2], encodings[1::2], strict=True):
            yield source.ids, target.ids
