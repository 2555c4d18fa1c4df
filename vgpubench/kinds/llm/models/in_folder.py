"""A model in a folder of the user's, in the hub's layout."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.checkpoint import (
    CONFIG_FILE,
    INDEX_FILE,
    SECTION,
    TOKENIZER_FILE,
    Checkpoint,
    ModelFiles,
    read_config,
    read_digest,
    settings_files,
    state_of,
    weights_files,
    write_digest,
)
from vgpubench.progress import Progress


class FolderCheckpoint(Checkpoint):
    """Its cache entry links to the files that an engine needs, so that no others are uploaded."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. A language model is a hub name, a folder or a GGUF file.")
        self._folder = folder
        self._progress = progress
        self._names = [file.name for file in folder.iterdir() if file.is_file()]
        self.title = str(folder)
        self._weights = weights_files(self._names, folder / INDEX_FILE, self.title)
        self.config = read_config(folder / CONFIG_FILE, self.title)
        self.stored_bytes = sum((folder / name).stat().st_size for name in self._weights)
        self.fixed_precision = self.config.quantization

    def files(self) -> ModelFiles:
        files = [self._folder / name for name in (*settings_files(self._names, self.title), *self._weights)]

        def build(entry: Path) -> None:
            for name in self._weights:
                _check_is_whole(self._folder / name)
            for file in files:
                (entry / file.name).symlink_to(file)
            write_digest(entry, self._weights, self._progress)

        entry = cached(SECTION, f"folder-{state_of(files)}", build)
        return ModelFiles(entry, None, read_digest(entry), entry / TOKENIZER_FILE)


def _check_is_whole(weights: Path) -> None:
    try:
        with safe_open(weights, "numpy"):
            pass
    except SafetensorError as error:
        mend = "Copy it again. In a clone, `git lfs pull` fetches it."
        raise InputError(f"{weights} is not a whole safetensors file: {error}. {mend}") from error
