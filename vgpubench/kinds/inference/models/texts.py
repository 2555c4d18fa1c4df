"""Reads a file of texts, and turns them into tokens with a model's own tokenizer."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tokenizers import BertWordPieceTokenizer, Encoding, Tokenizer

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.published import Published
from vgpubench.text import read_text

TEXT_SUFFIXES = (".txt", ".jsonl", ".ndjson")

_MAX_FILE_BYTES = 256 * 2**20
_MAX_TEXTS = 10_000
"""A timed run holds far fewer, so a longer file is thinned evenly before it is tokenized."""


class Text(NamedTuple):
    """One sample. A reranker's has a second text."""

    first: str
    second: str | None = None


def read_texts(path: Path) -> list[Text]:
    """A text from each line that is not empty. In JSON Lines, that is the line's `text`, with any `text_pair`."""
    numbered_lines = enumerate(read_text(path, _MAX_FILE_BYTES).split("\n"), 1)
    lines = [(number, line.strip()) for number, line in numbered_lines if line.strip()]
    if len(lines) > _MAX_TEXTS:
        lines = [lines[part * len(lines) // _MAX_TEXTS] for part in range(_MAX_TEXTS)]
    if path.suffix.lower() == ".txt":
        texts = [Text(line) for _, line in lines]
    else:
        entries = [_text_in_json(line, f"{path}:{number}") for number, line in lines]
        texts = [text for text in entries if text.first.strip() or text.second]
    if not texts:
        raise InputError(f"{path} has no text. Write one on each line.")
    return texts


def _text_in_json(line: str, place: str) -> Text:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"{place}: not valid JSON: {reason}. Each line must be one whole object.") from error
    fields = entry if isinstance(entry, dict) else {"text": entry}
    by_name = {name.strip().lower(): value for name, value in fields.items()}
    first = by_name.get("text")
    second = by_name.get("text_pair")
    if not isinstance(first, str) or not isinstance(second, str | None):
        raise InputError(f'{place}: a line must be like {{"text": "..."}}, with an optional "text_pair".')
    try:
        f"{first}{second}".encode()
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise InputError(f"{place}: {half} is half of a character, as of an emoji that was cut. Remove it.") from error
    return Text(first, second)


def tokenize(texts: Sequence[Text], published: Published, max_tokens: int) -> list[Encoding]:
    """Each text's tokens, with the special ones, cut at `max_tokens` and never padded."""
    file = published.tokenizer_file
    assert file is not None, "the caller has looked for it"
    try:
        if file.suffix.lower() == ".txt":
            tokenizer = BertWordPieceTokenizer(str(file), lowercase=published.lowers_case)
        else:
            tokenizer = Tokenizer.from_str(read_text(file))
        # A published tokenizer.json keeps the padding and truncation of whoever last saved it.
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return list(tokenizer.encode_batch([text.first if text.second is None else tuple(text) for text in texts]))
    except Exception as error:  # the library raises plain exceptions
        raise InputError(f"{file} cannot tokenize the texts: {error}. It must be a Hugging Face tokenizer.") from error
