"""Keeps a long run's state, so that it can be continued after an interruption."""

import io
import os
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from vgpubench.kinds.training.runner.job import CheckpointSettings
from vgpubench.kinds.training.runner.ranks.group import Group

_STATE_FILE = "state.pt"


class Checkpoints:
    """The latest checkpoint of one run. Rank 0 keeps it, since the ranks' weights are equal."""

    def __init__(self, settings: CheckpointSettings, group: Group) -> None:
        self._settings = settings
        self._group = group
        self._folder = Path(settings.folder)
        self._is_keeper = group.rank == 0
        self._saved_at = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        """On all ranks, the state from which to continue. None for a run that starts afresh."""
        if not self._settings.may_continue:
            self.remove()
            return None
        file = self._folder / _STATE_FILE
        saved = self._group.object_of_rank_0(file.read_bytes() if self._is_keeper and file.exists() else None)
        if saved is None:
            return None
        state: dict[str, Any] = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
        return state

    def is_due(self) -> bool:
        return self._is_keeper and time.monotonic() - self._saved_at >= self._settings.every_s

    def save(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint. A crash leaves the old one or the new one."""
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{_STATE_FILE}.new"
        with draft.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / _STATE_FILE)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        if self._is_keeper:
            shutil.rmtree(self._folder, ignore_errors=True)
