"""Finds the splits of a data set, and describes one that is packed."""

from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError

TRAINING_NAMES = ("train", "training")
VALIDATION_NAMES = ("val", "valid", "validation", "dev", "test")
"""What a split may be called, in any letter case. Of several, the first here is taken."""


@dataclass(frozen=True)
class PackedData:
    """A data set in a cache entry."""

    folder: Path
    name: str
    """Equal for equal data."""
    training_samples: int
    outputs: int | None = None
    """Its classes, or the subwords of its vocabulary. None if the model keeps its usual number."""


def find_split(folder: Path, names: tuple[str, ...], suffix: str = "") -> Path | None:
    """The folder's entry that has one of these names, followed by the suffix."""
    if not folder.is_dir():
        raise InputError(f"There is no data folder {folder}.")
    entries = {path.name.lower(): path for path in sorted(folder.iterdir())}
    for name in names:
        if name + suffix in entries:
            return entries[name + suffix]
    return None
