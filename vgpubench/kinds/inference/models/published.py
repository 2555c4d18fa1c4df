"""What the files that are published beside a model say of it: its tokenizer, its longest sequence, its image size."""

import json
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
        """`tokenizer` is the workload's key: a file, or a folder that is searched first."""
        self._folders = [folder, folder.parent] if folder.name.lower() == "onnx" else [folder]
        self._named_tokenizer = tokenizer
        if tokenizer is not None:
            if not tokenizer.exists():
                raise InputError(f"The `tokenizer` {tokenizer} does not exist.")
            self._folders.insert(0, tokenizer if tokenizer.is_dir() else tokenizer.parent)

    @property
    def tokenizer_file(self) -> Path | None:
        if self._named_tokenizer is not None and self._named_tokenizer.is_file():
            return self._named_tokenizer
        return self._find(*TOKENIZER_FILES)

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

    def _find(self, *names: str) -> Path | None:
        for folder in self._folders:
            for name in names:
                if (folder / name).is_file():
                    return folder / name
        return None

    def _settings(self, name: str) -> dict[str, Any]:
        file = self._find(name)
        if file is None:
            return {}
        try:
            settings = json.loads(read_text(file))
        except json.JSONDecodeError as error:
            raise InputError(f"{file}:{error.lineno}: not valid JSON: {error.msg}.") from error
        return settings if isinstance(settings, dict) else {}


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
