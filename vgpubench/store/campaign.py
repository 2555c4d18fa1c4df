"""A campaign folder: records that are written atomically and never changed."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.schema.base import first_problem
from vgpubench.schema.records import FORMAT_VERSION, Measurement, Run
from vgpubench.store.records import open_measurement

R = TypeVar("R", bound=BaseModel)

RESULTS = Path("results")
_MARKER = "campaign.json"
_RECORD = "record.json"
_DRAFT = ".draft"


@dataclass(frozen=True)
class Contents:
    measurements: tuple[Measurement, ...]
    runs: tuple[Run, ...]
    damaged: tuple[str, ...]
    """A sentence for each record that could not be read."""


@dataclass(frozen=True)
class Campaign:
    folder: Path

    @classmethod
    def newest(cls) -> "Campaign | None":
        """The one under `./results/` that was added to last."""
        found = [marker.parent for marker in RESULTS.glob(f"*/{_MARKER}")]
        return cls(max(found, key=lambda one: (_last_change(one), one.name))) if found else None

    @classmethod
    def existing(cls, folder: Path | None) -> "Campaign":
        """The named campaign, or the newest."""
        if folder is None:
            if (newest := cls.newest()) is None:
                raise InputError("There is no campaign under results/. Run one, or name one with --results.")
            return newest
        if not (folder / _MARKER).is_file():
            raise InputError(f"{folder} is not a campaign: it has no {_MARKER}.")
        return cls(folder)

    @classmethod
    def for_writing(cls, folder: Path | None) -> "Campaign":
        """The named campaign, begun if need be, or a new one under `./results/`."""
        try:
            if folder is None:
                folder = _new_folder()
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / _MARKER).exists():
                write_atomically(folder / _MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())
        except OSError as error:
            raise InputError(f"Cannot keep a campaign in {error.filename}: {error.strerror}.") from error
        return cls(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.folder / ".lock", timeout=0.5)  # `in_use` holds it for a moment
        try:
            lock.acquire()
        except Timeout as error:
            raise VgpubenchError(f"Another vgpubench is writing to {self.folder}. Wait for it.") from error
        try:
            yield
        finally:
            lock.release()

    @property
    def in_use(self) -> bool:
        try:
            with self.locked():
                return False
        except VgpubenchError:
            return True

    def read(self) -> Contents:
        damaged: list[str] = []
        _read(self.folder / _MARKER, _Marker.model_validate, damaged)
        folders = sorted(path for path in (self.folder / "measurements").glob("[!.]*") if path.is_dir())
        records = [_read(folder / _RECORD, open_measurement, damaged) for folder in folders]
        unique = {(record.id, record.started): record for record in records if record}  # a copied folder
        runs = [_read(file, Run.model_validate, damaged) for file in sorted(self.folder.glob("runs/[!.]*.json"))]
        return Contents(tuple(unique.values()), tuple(filter(None, runs)), tuple(damaged))

    def folder_of(self, measurement: Measurement) -> Path:
        return self.folder / "measurements" / measurement.id

    def next_id(self, kind: str, *words: str) -> str:
        """A name that sorts after all others of `kind`. Call it under the lock."""
        return record_id(self.next_number(kind), *words)

    def next_number(self, kind: str) -> int:
        numbers = [re.match(r"[0-9]*", path.name) for path in (self.folder / kind).glob("*")]
        return max((int(found[0]) for found in numbers if found and found[0]), default=0) + 1

    def add_run(self, run: Run) -> None:
        (self.folder / "runs").mkdir(exist_ok=True)
        write_atomically(self.folder / "runs" / f"{run.id}.json", run.model_dump_json(indent=1).encode())

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder for a measurement's logs. It is removed unless `commit` makes it a measurement."""
        folder = self.folder / "measurements" / _DRAFT
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, draft: Path, measurement: Measurement) -> None:
        write_atomically(draft / _RECORD, measurement.model_dump_json(indent=1).encode())
        draft.rename(draft.with_name(measurement.id))


class _Marker(BaseModel):
    format_version: int


def record_id(number: int, *words: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower())[:100].strip("-")
    return f"{number:06d}-{slug}".rstrip("-")


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path, parse: Callable[[dict[str, Any]], R], damaged: list[str]) -> R | None:
    try:
        data = path.read_bytes()
        if (version := _Marker.model_validate_json(data).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this vgpubench reads up to {FORMAT_VERSION}. "
                "Upgrade vgpubench."
            )
        return parse(json.loads(data) | {"format_version": version})
    except OSError as error:
        damaged.append(f"{path} cannot be read: {error.strerror}.")
    except ValidationError as error:
        damaged.append(f"{path} is damaged: {first_problem(error)}.")
    return None


def _last_change(folder: Path) -> float:
    return max(path.stat().st_mtime for path in (folder / _MARKER, folder / "measurements") if path.exists())


def _new_folder() -> Path:
    RESULTS.mkdir(exist_ok=True)
    stamp, attempt = datetime.now().strftime("%Y-%m-%d-%H%M%S"), 1
    while True:
        folder = RESULTS / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            attempt += 1
