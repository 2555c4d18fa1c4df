"""A model as the user named it: on the hub, in a folder or in a GGUF file."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.config import ModelConfig
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint, first_problem
from vgpubench.text import read_text

SECTION = "llm"
"""The part of the cache that holds models and prompts."""
CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.json"
INDEX_FILE = "model.safetensors.index.json"
_DIGEST_FILE = ".sha256"
"""In a cache entry, the digest of its weights. Hidden files are not uploaded."""

_SINGLE_WEIGHTS_FILE = "model.safetensors"
_SETTINGS_FILES = (
    CONFIG_FILE,
    TOKENIZER_FILE,
    INDEX_FILE,
    "tokenizer_config.json",
    "tokenizer.model",
    "special_tokens_map.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "quantize_config.json",
    "hf_quant_config.json",
)
"""What engines read beside the weights. No code of a model is taken."""
_MAX_JSON_BYTES = 64 * 2**20


@dataclass(frozen=True)
class ModelFiles:
    """A model's files, as an engine loads them."""

    folder: Path
    """A cache entry."""
    gguf_name: str | None
    """The GGUF file in it. None if it has the hub's layout."""
    digest: str
    """The SHA-256 of the weights as the user named them. For several files, that of their digests."""
    tokenizer: Path


class Checkpoint(ABC):
    """What is known of a model before its weights are read."""

    title: str
    """Its hub name or its path."""
    config: ModelConfig
    stored_bytes: int | None
    """The size of its weights' files, if that is known."""
    fixed_precision: str | None
    """The precision of a quantized checkpoint or a GGUF file, which can have no other."""

    @abstractmethod
    def files(self) -> ModelFiles:
        """Its files. What the cache lacks is downloaded."""


def read_config(path: Path, title: str) -> ModelConfig:
    """Raises `InputError` if the file does not describe a language model."""
    try:
        return ModelConfig.model_validate(_read_json(path))
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{title}: its {CONFIG_FILE} is not that of a language model: {problem}.") from error


def weights_files(names: Collection[str], index: Path, title: str) -> list[str]:
    """Which of a model's files hold its weights. `index` is read only if `names` has it."""
    if _SINGLE_WEIGHTS_FILE in names:
        return [_SINGLE_WEIGHTS_FILE]
    if INDEX_FILE not in names:
        if any(name.lower().endswith(".gguf") for name in names):
            raise InputError(f"{title} holds GGUF files. Give the path of one on this computer as the `model`.")
        raise InputError(f"{title} has no {_SINGLE_WEIGHTS_FILE} and no {INDEX_FILE}. No other format is read.")
    content = _read_json(index)
    weight_map = content.get("weight_map") if isinstance(content, dict) else None
    if not weight_map or not isinstance(weight_map, dict):
        raise InputError(f"{title}: its {INDEX_FILE} has no `weight_map`.")
    shards = sorted(set(map(str, weight_map.values())))
    for shard in shards:
        if shard not in names or Path(shard).name != shard:
            raise InputError(f"{title} lacks {shard}, which its {INDEX_FILE} names.")
    return shards


def settings_files(names: Collection[str], title: str) -> list[str]:
    """Which of a model's other files an engine needs."""
    if TOKENIZER_FILE not in names:
        raise InputError(f"{title} has no {TOKENIZER_FILE}. Transformers' `save_pretrained` writes one.")
    return [name for name in _SETTINGS_FILES if name in names]


def state_of(files: Collection[Path]) -> str:
    """A cache key that changes when one of the user's files does."""
    return fingerprint([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def write_digest(folder: Path, weights: Collection[str], progress: Progress) -> None:
    """Write `_DIGEST_FILE` for these files of a cache entry."""
    digests = []
    with progress.task("Hashing the weights") as update:
        for name in weights:
            digests.append(file_digest(folder / name))
            update(len(digests), len(weights))
    digest = digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    (folder / _DIGEST_FILE).write_text(digest, encoding="utf-8")


def read_digest(folder: Path) -> str:
    return (folder / _DIGEST_FILE).read_text(encoding="utf-8")


def _read_json(path: Path) -> object:
    try:
        return json.loads(read_text(path, _MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON: {error}.") from error
