"""A model's tokenizer."""

import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from vgpubench.errors import InputError

_MOST_PLAIN_TOKENS = 4096
_FEWEST_PLAIN_TOKENS = 26
_PLAIN = re.compile("[Ġ▁]?[a-z]+")
"""Small letters, perhaps after a space as byte-level BPE or SentencePiece writes it."""


class Vocabulary:
    """Turns text into the token ids of one model."""

    def __init__(self, file: Path, size: int | None, title: str) -> None:
        """`size` is how many tokens the model has embeddings for, if its config says."""
        try:
            self._tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises nothing more exact
            raise InputError(f"{title}: its {file.name} cannot be read: {error}.") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._size = size or self._tokenizer.get_vocab_size()
        self._title = title

    def encode(self, texts: Sequence[str], as_a_beginning: bool = False) -> list[list[int]]:
        """Each text's tokens. `as_a_beginning` adds those with which the model expects a text to begin."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=as_a_beginning)
        return [[token_id for token_id in encoding.ids if token_id < self._size] for encoding in encodings]

    def fragment_token_ids(self) -> tuple[int, ...]:
        """Its tokens that begin or end within a character, so that they are no text by themselves."""
        size = min(self._size, self._tokenizer.get_vocab_size())
        texts = self._tokenizer.decode_batch([[token_id] for token_id in range(size)])
        return tuple(token_id for token_id, text in enumerate(texts) if "\N{REPLACEMENT CHARACTER}" in text)

    def plain_token_ids(self) -> list[int]:
        """Its first few thousand tokens that are words or parts of words. None of them steers the model."""
        added = self._tokenizer.get_added_tokens_decoder()
        token_ids = []
        for token, token_id in self._tokenizer.get_vocab().items():
            if token_id < self._size and token_id not in added and _PLAIN.fullmatch(token):
                token_ids.append(token_id)
        if len(token_ids) < _FEWEST_PLAIN_TOKENS:
            raise InputError(f"{self._title}: its tokenizer has too few tokens of Latin letters to make prompts from.")
        return sorted(token_ids)[:_MOST_PLAIN_TOKENS]
