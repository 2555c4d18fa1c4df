"""Keeps TensorRT engines. Each is built once, by one tenant, on the device that will run it."""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from vgpubench.agent.errors import JobFailed
from vgpubench.agent.stages import Tick
from vgpubench.schema.base import Check

BUILD_LIMIT_S = 3600
BUILD_LOG = "engine-build.log"

_DIGESTS_FILE = "digests.json"
"""Written when a build has ended. An engine that lacks it, or no longer matches it, is built again."""
_ENGINE_SUFFIXES = (".engine", ".profile", ".plan")
_TENSORRT_LIBRARY = "libnvinfer.so"
"""Triton loads it only for a model that TensorRT is to run. Its version follows in the file's name."""

Digests = dict[str, str]
"""The SHA-256 of each of an engine's files, by name."""


class EngineCache:
    """One tenant's view of the engines on its machine, each of which is a folder."""

    def __init__(self) -> None:
        self._as_built: dict[Path, Digests] = {}
        """By folder, what `ensure` last found or built there."""
        self._known_digests: dict[tuple[Path, int, int, int], str] = {}
        """By a file's path, inode, size and time of change. An engine can have gigabytes, so it is read once."""

    def ensure(self, folder: Path, build: Callable[[], None], tick: Tick) -> None:
        """Call `build` to fill the folder, unless it holds an intact engine. Waits while another tenant builds it."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(folder.with_name(f"{folder.name}.lock"), tick):
            digests = _read_digests_file(folder)
            if not digests or not self._matches(folder, digests):
                digests = self._build(folder, build)
        self._as_built[folder] = digests

    def provider_check(self, folder: Path, mapped_files: Collection[str]) -> Check:
        """Check that TensorRT served a job, with the engine that `ensure` left in the folder.

        `mapped_files` are those in the memory of the job's Triton. An engine on disk proves nothing by itself, as an
        earlier job may have built it.
        """
        if not any(name.startswith(_TENSORRT_LIBRARY) for name in mapped_files):
            detail = "Triton never loaded TensorRT, so something else did the work. See its triton.log"
            return Check(name="provider", outcome="fail", detail=detail)
        # ONNX Runtime builds anew, in place and beside the other tenants' load, when it cannot use the cached engine.
        return Check.that(
            "provider",
            self._matches(folder, self._as_built[folder]),
            otherwise="the TensorRT engine changed while it was served, so it was not the one that was built alone",
            detail="TensorRT served the engine that was built for it",
        )

    def _build(self, folder: Path, build: Callable[[], None]) -> Digests:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        build()
        digests = self._digests(folder)
        if not digests:
            raise JobFailed("TensorRT built no engine, so it would not do the work. `provider: cuda` needs none")
        (folder / _DIGESTS_FILE).write_text(json.dumps(digests), encoding="utf-8")
        return digests

    def _matches(self, folder: Path, digests: Digests) -> bool:
        try:
            return self._digests(folder) == digests
        except OSError:
            return False

    def _digests(self, folder: Path) -> Digests:
        return {file.name: self._digest(file) for file in folder.iterdir() if file.suffix in _ENGINE_SUFFIXES}

    def _digest(self, file: Path) -> str:
        status = file.stat()
        key = (file, status.st_ino, status.st_size, status.st_ctime_ns)
        if key not in self._known_digests:
            with file.open("rb") as content:
                self._known_digests[key] = hashlib.file_digest(content, "sha256").hexdigest()
        return self._known_digests[key]


def _read_digests_file(folder: Path) -> Digests | None:
    try:
        digests: Digests = json.loads((folder / _DIGESTS_FILE).read_bytes())
    except (OSError, ValueError):
        return None
    return digests


@contextmanager
def _locked(lock_file: Path, tick: Tick) -> Iterator[None]:
    """Hold a lock against other tenants. Equal slices of one machine share an engine, and so this file."""
    with lock_file.open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                tick()
        yield
