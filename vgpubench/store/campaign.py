"""A campaign folder: records that are written atomically and never changed.

campaign.json                    marks the folder, and gives the format's version
runs/000001.json                 what each `run` command was asked to do
measurements/000001-<words>/     a measurement's `record.json`, and its logs
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from vgpubench.cache import file_digest
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.schema.base import first_problem
from vgpubench.schema.records import FORMAT_VERSION, Measurement, Run
from vgpubench.store.records import open_measurement

Record = TypeVar("Record", bound=BaseModel)
Subfolder = Literal["measurements", "runs"]

_DEFAULT_PARENT = Path("results")
"""Where campaigns go unless the user names a folder."""
_MARKER = "campaign.json"
_RECORD = "record.json"
_DRAFT = ".draft"
_MAX_WORDS_LENGTH = 100


@dataclass(frozen=True)
class Contents:
    """All that a campaign holds, oldest first."""

    measurements: tuple[Measurement, ...]
    runs: tuple[Run, ...]
    damaged: tuple[str, ...]
    """A sentence for each record that could not be read."""


@dataclass(frozen=True)
class Campaign:
    """A folder of measurements. Anyone may read it at any time; a writer holds `locked`."""

    folder: Path

    @classmethod
    def newest(cls) -> "Campaign | None":
        """The campaign under `./results/` that was added to last."""
        signs = [*_DEFAULT_PARENT.glob(f"*/{_MARKER}"), *_DEFAULT_PARENT.glob("*/measurements")]
        folders = {sign.parent for sign in signs if _is_campaign(sign.parent)}
        if not folders:
            return None
        return cls(max(folders, key=lambda folder: (_last_change(folder), folder.name)))

    @classmethod
    def existing(cls, folder: Path | None) -> "Campaign":
        """The named campaign, or else the newest."""
        if folder is None:
            newest = cls.newest()
            if newest is None:
                raise InputError("There is no campaign under results/. Run one, or name one with --results.")
            return newest
        if not _is_campaign(folder):
            raise InputError(f"{folder} is not a campaign: it has neither {_MARKER} nor a measurement.")
        return cls(folder)

    @classmethod
    def for_writing(cls, folder: Path | None) -> "Campaign":
        """The named campaign, begun if need be, or else a new one under `./results/`."""
        try:
            if folder is None:
                folder = _make_dated_folder()
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / _MARKER).exists():
                write_atomically(folder / _MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())
        except OSError as error:
            raise InputError(f"Cannot keep a campaign in {error.filename}: {error.strerror}.") from error
        return cls(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the campaign's only writer. Refuses if there is another."""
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
        """Whether a writer holds the lock."""
        try:
            with self.locked():
                return False
        except VgpubenchError:
            return True

    def read(self) -> Contents:
        """Read every record. A damaged one is named and left out, and a newer format is refused."""
        reader = _FileReader()
        reader.read(self.folder / _MARKER, _Versioned.model_validate)

        measurements = {}
        for folder in sorted(self.folder.glob("measurements/[!.]*")):
            if not folder.is_dir():
                continue
            measurement = reader.read(folder / _RECORD, open_measurement)
            if measurement is not None:
                measurements[measurement.id, measurement.started] = measurement  # a copied folder counts once

        runs = []
        for file in sorted(self.folder.glob("runs/[!.]*.json")):
            run = reader.read(file, Run.model_validate)
            if run is not None:
                runs.append(run)
        return Contents(tuple(measurements.values()), tuple(runs), tuple(reader.damaged))

    def folder_of(self, measurement: Measurement) -> Path:
        """The folder with a measurement's record and logs."""
        return self.folder / "measurements" / measurement.id

    def next_id(self, subfolder: Subfolder, *words: str) -> str:
        """An id that sorts after all others in the subfolder. Call it under the lock."""
        return record_id(self.next_number(subfolder), *words)

    def next_number(self, subfolder: Subfolder) -> int:
        """One more than the highest number that starts a name in the subfolder."""
        highest = 0
        for path in (self.folder / subfolder).glob("*"):
            digits = re.match(r"[0-9]+", path.name)
            if digits:
                highest = max(highest, int(digits[0]))
        return highest + 1

    def token_of_run(self, run_id: str) -> str:
        """A name for a run that no other campaign's has. It is made of the run's record, which holds when it began."""
        record = self.folder / "runs" / f"{run_id}.json"
        return file_digest(record) if record.exists() else ""

    def add_run(self, run: Run) -> None:
        """Keep what a run was asked to do, so that it can be resumed."""
        (self.folder / "runs").mkdir(exist_ok=True)
        write_atomically(self.folder / "runs" / f"{run.id}.json", run.model_dump_json(indent=1).encode())

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder for a measurement's logs. It is removed unless `commit` makes it a measurement.

        Any number may be open at once.
        """
        folder = self.folder / "measurements" / f"{_DRAFT}-{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def remove_abandoned_drafts(self) -> None:
        """Remove the drafts that a killed writer left. Call it under the lock, before opening any."""
        for folder in self.folder.glob(f"measurements/{_DRAFT}*"):
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, draft: Path, measurement: Measurement) -> None:
        """Add the record to a draft folder, and make both visible to readers in one rename."""
        write_atomically(draft / _RECORD, measurement.model_dump_json(indent=1).encode())
        draft.rename(draft.with_name(measurement.id))


def record_id(number: int, *words: str) -> str:
    """A name that is safe for a file, such as `000012-scenario7-bert-server-result`."""
    hyphenated = re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower())
    suffix = hyphenated[:_MAX_WORDS_LENGTH].strip("-")
    if not suffix:
        return f"{number:06d}"
    return f"{number:06d}-{suffix}"


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that a reader, or a crash, finds either all of it or what was there before."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class _Versioned(BaseModel):
    """The one key that every file of a campaign has, in every format."""

    format_version: int


class _FileReader:
    """Reads a campaign's JSON files, and keeps a sentence for each that is damaged."""

    def __init__(self) -> None:
        self.damaged: list[str] = []

    def read(self, path: Path, parse: Callable[[dict[str, Any]], Record]) -> Record | None:
        try:
            return parse(_load_json(path))
        except OSError as error:
            self.damaged.append(f"{path} cannot be read: {error.strerror}.")
        except ValidationError as error:
            self.damaged.append(f"{path} is damaged: {first_problem(error)}.")
        return None


def _load_json(path: Path) -> dict[str, Any]:
    """A file's keys, once its format is known to be one that this release reads."""
    data = path.read_bytes()
    version = _Versioned.model_validate_json(data).format_version
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this vgpubench reads up to {FORMAT_VERSION}. Upgrade vgpubench."
        )
    return {**json.loads(data), "format_version": version}  # as a number, even if the file quotes it


def _is_campaign(folder: Path) -> bool:
    """Whether it is marked as one, or holds records. Those state their own format, so they need no marker."""
    return (folder / _MARKER).is_file() or any(folder.glob(f"measurements/[!.]*/{_RECORD}"))


def _last_change(folder: Path) -> float:
    """When a campaign was begun or last got a measurement."""
    paths = (folder / _MARKER, folder / "measurements")
    return max(path.stat().st_mtime for path in paths if path.exists())


def _make_dated_folder() -> Path:
    """Make a folder under `./results/` named for this second, with `-2`, `-3`... if another run was first."""
    _DEFAULT_PARENT.mkdir(exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    folder = _DEFAULT_PARENT / stamp
    attempt = 1
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            attempt += 1
            folder = _DEFAULT_PARENT / f"{stamp}-{attempt}"
