"""A model in a GGUF file of the user's, which also holds its config and its tokenizer."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.checkpoint import (
    CONFIG_FILE,
    SECTION,
    TOKENIZER_FILE,
    Checkpoint,
    ModelFiles,
    read_config,
    read_digest,
    state_of,
    write_digest,
)
from vgpubench.progress import Progress

_PART = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf")
_PRECISION_FILE = "precision"
_PRECISIONS = {"f32": "fp32", "f16": "fp16"}
_CONFIG_KEYS = {
    "hidden_size": "embedding_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "max_position_embeddings": "context_length",
}
"""By its key in a `config.json`, a value's key in GGUF, which comes after the architecture's name."""
_SPACE = "▁"
"""How SentencePiece writes a space."""

_Fields = dict[str, Any]


class GgufCheckpoint(Checkpoint):
    """Reading the file's header takes seconds, so what it says is cached in the hub's layout."""

    def __init__(self, file: Path, progress: Progress) -> None:
        self._parts = _parts_of(file)
        self._progress = progress
        self.title = str(file)
        self._described = cached(SECTION, f"gguf-{state_of(self._parts)}-config", self._describe)
        self.config = read_config(self._described / CONFIG_FILE, self.title)
        self.stored_bytes = sum(part.stat().st_size for part in self._parts)
        self.fixed_precision = (self._described / _PRECISION_FILE).read_text(encoding="utf-8")

    def files(self) -> ModelFiles:
        def build(entry: Path) -> None:
            for part in self._parts:
                (entry / part.name).symlink_to(part)
            write_digest(entry, [part.name for part in self._parts], self._progress)

        entry = cached(SECTION, f"gguf-{state_of(self._parts)}", build)
        return ModelFiles(entry, self._parts[0].name, read_digest(entry), self._described / TOKENIZER_FILE)

    def _describe(self, entry: Path) -> None:
        with self._progress.task(f"Reading {self._parts[0].name}"):
            try:
                reader = gguf.GGUFReader(self._parts[0])
                fields = {name: field.contents() for name, field in reader.fields.items()}
                config = _config(fields)
                tokenizer = _tokenizer(fields, self.title)
            except KeyError as error:
                raise InputError(f"{self.title} is not a language model: it lacks {error}.") from error
            except (ValueError, IndexError, OverflowError) as error:
                raise InputError(f"{self.title} is not a whole GGUF file: {error}.") from error
            except OSError as error:
                raise InputError(f"{self.title}: cannot be read: {error.strerror}.") from error
        (entry / CONFIG_FILE).write_text(json.dumps(config), encoding="utf-8")
        (entry / _PRECISION_FILE).write_text(_precision(fields), encoding="utf-8")
        tokenizer.save(str(entry / TOKENIZER_FILE))


def _parts_of(file: Path) -> list[Path]:
    """The file, or all the parts of a split one, the first first."""
    parts = [file]
    split = _PART.fullmatch(file.name)
    if split is not None:
        stem, count = split.groups()
        numbers = range(1, max(int(count), 1) + 1)
        parts = [file.with_name(f"{stem}-{number:05}-of-{count}.gguf") for number in numbers]
    for part in parts:
        if not part.is_file():
            raise InputError(f"{part}: no such file.")
    return parts


def _config(fields: _Fields) -> dict[str, Any]:
    architecture = fields["general.architecture"]
    config = {"model_type": architecture, "vocab_size": len(fields["tokenizer.ggml.tokens"])}
    for key, gguf_key in _CONFIG_KEYS.items():
        value = fields.get(f"{architecture}.{gguf_key}")
        config[key] = max(value) if isinstance(value, list) else value  # some give one for each layer
    return config


def _precision(fields: _Fields) -> str:
    """Such as `fp16` or `q4_k_m`."""
    try:
        file_type = gguf.LlamaFileType(fields.get("general.file_type", -1))
    except ValueError:
        return "unknown"
    name = file_type.name.removeprefix("MOSTLY_").removeprefix("ALL_").lower()
    return _PRECISIONS.get(name, name)


def _tokenizer(fields: _Fields, title: str) -> Tokenizer:
    """A tokenizer with the file's vocabulary. It may split numbers and runs of spaces otherwise than llama.cpp's."""
    tokens: list[str] = fields["tokenizer.ggml.tokens"]
    ids = {token: token_id for token_id, token in enumerate(tokens)}
    family = fields["tokenizer.ggml.model"]
    if family == "gpt2":
        tokenizer = _byte_level(ids, fields["tokenizer.ggml.merges"])
    elif family == "llama":
        tokenizer = _sentencepiece(ids, fields["tokenizer.ggml.scores"])
    else:
        raise InputError(f"{title} has a tokenizer of the type {family}. vgpubench reads the types gpt2 and llama.")
    first_id = fields.get("tokenizer.ggml.bos_token_id")
    if first_id is not None and fields.get("tokenizer.ggml.add_bos_token", family == "llama"):
        tokenizer.post_processor = processors.TemplateProcessing(single="bos $A", special_tokens=[("bos", first_id)])
    return tokenizer


def _byte_level(ids: dict[str, int], merges: list[str]) -> Tokenizer:
    pairs = []
    for merge in merges:
        left, _, right = merge.partition(" ")
        if left in ids and right in ids and left + right in ids:
            pairs.append((left, right))
    tokenizer = Tokenizer(models.BPE(ids, pairs))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentencepiece(ids: dict[str, int], scores: list[float]) -> Tokenizer:
    """SentencePiece merges the two neighbours whose union has the highest score, which is BPE in that order."""
    pairs = []
    for token in sorted(ids, key=lambda token: -scores[ids[token]]):
        for cut in range(1, len(token)):
            if token[:cut] in ids and token[cut:] in ids:
                pairs.append((token[:cut], token[cut:]))
    tokenizer = Tokenizer(models.BPE(ids, pairs, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(_SPACE), normalizers.Replace(" ", _SPACE)])
    tokenizer.decoder = decoders.Sequence([decoders.Replace(_SPACE, " "), decoders.ByteFallback()])
    return tokenizer
