"""What the files that are published beside a model say of it: its tokenizer, its longest sequence, its image size."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vgpubench.errors import InputError
from vgpubench.text import read_text

TOKENIZER_FILES = ("tokenizer.json", "vocab.txt")
SETTINGS_FILES = ("config.json", "tokenizer_config.json", "preprocessor_config.json")

_NO_LIMIT = 1_000_000
"""A tokenizer that knows no limit states a larger `model_max_length` than this."""


class Published:
    """The Hugging Face files in a model's folder, or in the folder above its `onnx/`. Any of them may be missing."""

    def __init__(self, folder: Path, tokenizer: Path | None) -> None:
        """`tokenizer` is the workload's key: a file, or its folder."""
        self._folders = [folder, folder.parent] if folder.name.lower() == "onnx" else [folder]
        if tokenizer is None:
            self.tokenizer_file = _find(self._folders, TOKENIZER_FILES)
            self._tokenizer_folders = self._folders
        else:
            self.tokenizer_file = _named_tokenizer_file(tokenizer)
            self._tokenizer_folders = [self.tokenizer_file.parent, *self._folders]
            self._folders.append(self.tokenizer_file.parent)

    @property
    def lowers_case(self) -> bool:
        """Whether a bare `vocab.txt` is meant for text in lower case, as BERT's is by default."""
        return bool(self._settings("tokenizer_config.json").get("do_lower_case", True))

    @property
    def vocabulary(self) -> int | None:
        return _count(self._settings("config.json").get("vocab_size"))

    @property
    def max_tokens(self) -> int | None:
        """The longest sequence that both the model and its tokenizer take."""
        config = self._settings("config.json")
        stated = [
            self._settings("tokenizer_config.json").get("model_max_length"),
            config.get("max_position_embeddings"),
            config.get("n_positions"),
        ]
        limits = [limit for limit in map(_count, stated) if limit is not None and limit < _NO_LIMIT]
        return min(limits, default=None)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """The channels, height and width of the images that its preprocessor makes."""
        config = self._settings("config.json")
        preprocessor = self._settings("preprocessor_config.json")
        crop_size = preprocessor.get("crop_size") if preprocessor.get("do_center_crop", True) else None
        size = crop_size or preprocessor.get("size") or config.get("image_size")
        if isinstance(size, dict):
            height = _count(size.get("height", size.get("shortest_edge")))
            width = _count(size.get("width", height))
        else:
            height = _count(size)
            width = height
        if height is None or width is None:
            return None
        return _count(config.get("num_channels")) or 3, height, width

    def _settings(self, name: str) -> dict[str, Any]:
        folders = self._tokenizer_folders if name == "tokenizer_config.json" else self._folders
        file = _find(folders, [name])
        if file is None:
            return {}
        try:
            settings = json.loads(read_text(file))
        except json.JSONDecodeError as error:
            raise InputError(f"{file}:{error.lineno}: not valid JSON: {error.msg}.") from error
        return settings if isinstance(settings, dict) else {}


def _named_tokenizer_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"The `tokenizer` {path} does not exist.")
    file = _find([path], TOKENIZER_FILES) if path.is_dir() else path
    if file is None:
        raise InputError(f"The `tokenizer` {path} holds no tokenizer.json or vocab.txt. Save the tokenizer there.")
    return file


def _find(folders: Sequence[Path], names: Sequence[str]) -> Path | None:
    for folder in folders:
        for name in names:
            if (folder / name).is_file():
                return folder / name
    return None


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
