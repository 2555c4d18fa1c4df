"""Our folder on a lab machine: files copied once, and jobs that outlive a connection."""

import tarfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from vgpubench.cache import file_digest
from vgpubench.hosts.host import CommandResult, patiently, script
from vgpubench.hosts.ssh import SshHost
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

T = TypeVar("T")

_CHUNK = 1 << 20
_UNPACK = """set -e; part="$1.part$$"; trap 'rm -rf "$part"' EXIT; mkdir -p "$part"; tar -xmf - -C "$part"
test "$(cat "$part"/* | wc -c)" = "$2"; test -d "$1" || mv "$part" "$1"
"""
# The lock makes a second start, after a lost reply or by a resumed run, wait for the first.
_DETACH = """setsid flock "$1.lock" sh -c 'timeout -k 30 "$2" sh "$1" "$4" >"$1.log" 2>&1; echo $? >"$1.$3"' \
sh "$@" </dev/null >/dev/null 2>&1 &"""


class Workspace:
    def __init__(self, host: SshHost, progress: Progress, patience_s: float | None = None) -> None:
        """`patience_s` is for the first contact only."""
        self.host = host
        self._progress = progress
        self._copying = threading.Lock()
        self._copied: set[str] = set()
        folder = f"{host.settings.work_dir}/vgpubench-agent"  # all ours, whatever else its parent holds
        command = script('cd && mkdir -p -m 700 -- "$1" && cd -- "$1" && pwd && id -u && id -g', folder)
        wait_s = host.settings.timeout_s if patience_s is None else patience_s
        found = patiently(lambda: host.run(command), wait_s).check(f"make the folder {folder}")
        self.path, uid, gid = found.text.splitlines()[-3:]
        self.user = f"{uid}:{gid}"

    def patiently(self, action: Callable[[], T]) -> T:
        return patiently(action, self.host.settings.timeout_s)

    def run(
        self, command: Sequence[str], *, stdin: bytes = b"", sudo: bool = False, limit_s: float = 120
    ) -> CommandResult:
        """For commands that are safe to repeat."""
        return self.patiently(lambda: self.host.run(command, stdin=stdin, sudo=sudo, limit_s=limit_s))

    def write(self, name: str, data: bytes) -> str:
        path = f"{self.path}/{name}"
        replace = 'umask 077; mkdir -p "${1%/*}" && cat >"$1.new" && mv "$1.new" "$1"'
        self.run(script(replace, path), stdin=data).check(f"write {path}")
        return path

    def copy(self, source: Path) -> str:
        """Copy a file, or a folder's files, unless their content is there. Return their folder, relative to ours."""
        files = sorted(source.glob("[!.]*")) if source.is_dir() else [source]
        name = f"files/{fingerprint([(file.name, _digest(file, file.stat().st_mtime_ns)) for file in files])}"
        with self._copying:
            if name not in self._copied and not self.run(["test", "-d", f"{self.path}/{name}"]).ok:
                command = script(_UNPACK, f"{self.path}/{name}", str(sum(file.stat().st_size for file in files)))
                with self._progress.task(f"Copying {source.name} to {self.host.name}") as update:
                    done = self.patiently(lambda: self.host.run(command, stdin=_archive(files, update)))
                done.check(f"copy {source.name}")
            self._copied.add(name)
        return name

    def holds_files(self) -> bool:
        return bool(self.run(["ls", "-A", self.path]).text)

    def empty(self) -> None:
        self.run(["rm", "-rf", self.path]).check("remove our files")

    def forget(self, folder: str) -> None:
        """Remove a folder that `copy` made."""
        self._copied.discard(folder.removeprefix(f"{self.path}/"))
        self.run(["rm", "-rf", folder])

    def run_detached(self, path: str, argument: str, *, sudo: bool, limit_s: int) -> CommandResult:
        """Run the script at `path`. It survives a dropped connection, and ends by itself at the limit."""
        tag = f"status{time.time_ns()}"
        self.run(script(_DETACH, path, str(limit_s), tag, argument), sudo=sudo).check(f"start {path}")
        deadline, pause_s = time.monotonic() + 2 * limit_s + 60, 0.1
        while time.monotonic() < deadline:
            found = self.run(script('test -s "$1.$2" && cat "$1.$2" && tail -n 20 "$1.log"', path, tag), sudo=sudo)
            if found.ok:
                self.run(["rm", "-f", f"{path}.{tag}"])
                status, _, log = found.text.partition("\n")
                return CommandResult(self.host.name, int(status), log.encode(), "")
            time.sleep(pause_s := min(pause_s * 1.5, 5))
        return CommandResult(self.host.name, 124, b"", "it never ended. Did the machine restart?")


def read_in_chunks(file: Path, update: Update, before: int = 0, total: int | None = None) -> Iterator[bytes]:
    with file.open("rb") as source:
        while chunk := source.read(_CHUNK):
            yield chunk
            update(before + source.tell(), total or file.stat().st_size)


@cache
def _digest(file: Path, modified_ns: int) -> str:
    return file_digest(file)


def _archive(files: Sequence[Path], update: Update) -> Iterator[bytes]:
    """A tar stream that is made as it is read."""
    sent, total = 0, sum(file.stat().st_size for file in files)
    for file in files:
        entry = tarfile.TarInfo(file.name)
        entry.size = file.stat().st_size
        yield entry.tobuf()
        yield from read_in_chunks(file, update, sent, total)
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
        sent += entry.size
    yield bytes(2 * tarfile.BLOCKSIZE)
