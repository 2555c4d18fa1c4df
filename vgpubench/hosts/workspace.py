"""Our folder on a lab machine: files that are copied once, and scripts that outlive a connection."""

import re
import stat
import tarfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from vgpubench.cache import file_digest
from vgpubench.hosts.host import TIMED_OUT, CommandResult, retry_while_unreachable, script
from vgpubench.hosts.ssh import SshHost
from vgpubench.interrupts import pause
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

Result = TypeVar("Result")

_CHUNK_BYTES = 1024 * 1024
_CACHE_KEY = re.compile(r"-?[0-9a-f]{16}.*")

_MAKE_FOLDER = """
folder=$1
cd && mkdir -p -m 700 -- "$folder" && cd -- "$folder" && pwd && id -u && id -g
"""

_REPLACE_FILE = """
file=$1
umask 077
mkdir -p "${file%/*}" && cat >"$file.new" && mv "$file.new" "$file"
"""

# The folder gets its name only once all of its bytes are there, so a folder that exists is complete.
_UNPACK_TAR = """
folder=$1 total_bytes=$2
set -e
draft="$folder.part$$"
trap 'rm -rf "$draft"' EXIT
mkdir -p "$draft"
tar -xmf - -C "$draft"
test "$(cat "$draft"/* | wc -c)" = "$total_bytes"
test -d "$folder" || mv "$draft" "$folder"
"""

# The lock makes a second start, after a lost reply or by a resumed run, wait for the first.
_START_DETACHED = """
setsid flock "$1.lock" sh -c '
    path=$1 argument=$2 limit_s=$3 status_file=$4
    timeout -k 30 "$limit_s" sh "$path" "$argument" >"$path.log" 2>&1
    echo $? >"$status_file"
' sh "$@" </dev/null >/dev/null 2>&1 &
"""

_PRINT_STATUS_AND_LOG = """
path=$1 status_file=$2
test -s "$status_file" && cat "$status_file" && tail -n 20 "$path.log"
"""


class Workspace:
    """The one folder that we own on a lab machine. Its commands are repeated if the connection drops."""

    def __init__(self, host: SshHost, progress: Progress, patience_s: float | None = None) -> None:
        """Make the folder. `patience_s` is how long to wait for this first contact, if not the lab's timeout."""
        self.host = host
        self._progress = progress
        self._copied: set[str] = set()
        if patience_s is None:
            patience_s = host.settings.timeout_s
        folder = f"{host.settings.work_dir}/vgpubench-agent"  # all ours, whatever else its parent holds
        result = retry_while_unreachable(lambda: host.run(script(_MAKE_FOLDER, folder)), patience_s)
        result.check(f"make the folder {folder}")
        path, uid, gid = result.text.splitlines()[-3:]  # the user's shell may print something first
        self.path = path
        """The folder's absolute path on the machine."""
        self.user = f"{uid}:{gid}"
        """Its owner, as Docker's `--user` takes it."""

    def patiently(self, action: Callable[[], Result]) -> Result:
        """Call an action, and repeat it while the machine is unreachable, up to the lab's timeout."""
        return retry_while_unreachable(action, self.host.settings.timeout_s)

    def run(
        self, command: Sequence[str], *, stdin: bytes = b"", sudo: bool = False, limit_s: float = 120
    ) -> CommandResult:
        """Run a command that is safe to repeat."""
        return self.patiently(lambda: self.host.run(command, stdin=stdin, sudo=sudo, limit_s=limit_s))

    def write(self, name: str, data: bytes) -> str:
        """Replace a file of the workspace atomically, and return its absolute path. Only its owner can read it."""
        path = f"{self.path}/{name}"
        self.run(script(_REPLACE_FILE, path), stdin=data).check(f"write {path}")
        return path

    def copy(self, source: Path) -> str:
        """Copy a file, or a folder's files, unless their content is there. Return their folder, relative to ours."""
        files = files_to_copy(source)
        name = f"files/{content_name(files)}"
        folder = f"{self.path}/{name}"
        with _copying_lock(self.host.name, self.path):
            if name not in self._copied:
                is_there = self.run(["test", "-d", folder]).ok
                if not is_there:
                    self._send(title_of(source), files, folder)
                self._copied.add(name)
        return name

    def _send(self, title: str, files: Sequence[Path], folder: str) -> None:
        total_bytes = sum(file.stat().st_size for file in files)
        command = script(_UNPACK_TAR, folder, str(total_bytes))
        with self._progress.task(f"Copying {title} to {self.host.name}") as update:
            result = self.patiently(lambda: self.host.run(command, stdin=_tar_stream(files, total_bytes, update)))
        result.check(f"copy {title}")

    def remove_copy(self, name: str) -> None:
        """Remove a folder that `copy` returned."""
        self._copied.discard(name)
        self.run(["rm", "-rf", f"{self.path}/{name}"])

    def holds_files(self) -> bool:
        """Whether anything is in the folder."""
        return bool(self.run(["ls", "-A", self.path]).text)

    def empty(self) -> None:
        """Remove the folder and all that is in it."""
        self.run(["rm", "-rf", self.path]).check("remove our files")

    def run_detached(self, path: str, argument: str, *, sudo: bool, limit_s: int) -> CommandResult:
        """Run the script at `path`, and wait for it. The result's output is the end of `<path>.log`.

        The script survives a dropped connection, and ends by itself at the limit.
        """
        status_file = f"{path}.status{time.time_ns()}"
        start = script(_START_DETACHED, path, argument, str(limit_s), status_file)
        self.run(start, sudo=sudo).check(f"start {path}")
        deadline = time.monotonic() + 2 * limit_s + 60  # it may have to wait for an earlier start
        pause_s = 0.15
        while time.monotonic() < deadline:
            poll = self.run(script(_PRINT_STATUS_AND_LOG, path, status_file), sudo=sudo)
            if poll.ok:
                self.run(["rm", "-f", status_file])
                status, _, log = poll.text.partition("\n")
                return CommandResult(self.host.name, int(status), out=log.encode(), err="")
            pause(pause_s)
            pause_s = min(pause_s * 1.5, 5)
        return CommandResult(self.host.name, TIMED_OUT, out=b"", err="it never ended. Did the machine restart?")


def title_of(source: Path) -> str:
    """What progress calls a file or a folder. An entry of the cache goes without its key, or else by its section."""
    return _CACHE_KEY.sub("", source.name) or f"the {source.parent.name}"


def files_to_copy(source: Path) -> list[Path]:
    """A file itself, or those of a folder that are not hidden."""
    return sorted(source.glob("[!.]*")) if source.is_dir() else [source]


def content_name(files: Sequence[Path]) -> str:
    """A name that is equal for files with the same names and content."""
    return fingerprint([(file.name, _digest(file, file.stat().st_mtime_ns)) for file in files])


def read_in_chunks(file: Path, update: Update, before: int = 0, total: int | None = None) -> Iterator[bytes]:
    """Yield a file's bytes and report progress. For one of several files, give the bytes `before` it and in `total`."""
    with file.open("rb") as source:
        while True:
            chunk = source.read(_CHUNK_BYTES)
            if not chunk:
                return
            pause(0)  # a lane must be able to stop in a copy of many minutes
            yield chunk
            update(before + source.tell(), total or file.stat().st_size)


@cache
def _copying_lock(host: str, workspace: str) -> threading.Lock:
    """One for each workspace, however many lanes are logged in to it."""
    return threading.Lock()


@cache
def _digest(file: Path, modified_ns: int) -> str:
    """The file's SHA-256. `modified_ns` is only there to make the cache forget a file that has changed."""
    return file_digest(file)


def _tar_stream(files: Sequence[Path], total_bytes: int, update: Update) -> Iterator[bytes]:
    """A tar archive that is made as it is read, so that a large model is never in memory."""
    sent_bytes = 0
    for file in files:
        header = tarfile.TarInfo(file.name)
        header.size = file.stat().st_size
        if file.stat().st_mode & stat.S_IXUSR:
            header.mode = 0o755
        padding = bytes(-header.size % tarfile.BLOCKSIZE)
        yield header.tobuf()
        yield from read_in_chunks(file, update, sent_bytes, total_bytes)
        yield padding
        sent_bytes += header.size
    end_of_archive = bytes(2 * tarfile.BLOCKSIZE)
    yield end_of_archive
