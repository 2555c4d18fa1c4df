"""A machine that runs commands: this computer, or one reached over SSH."""

import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, Protocol, TypeVar

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import Unreachable

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class CommandResult:
    host: str
    status: int
    out: bytes
    err: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        return self.out.decode(errors="replace").strip()

    def check(self, doing: str) -> "CommandResult":
        if not self.ok:
            said = "\n".join((self.err.strip() or self.text).splitlines()[-8:]) or f"status {self.status}"
            raise VgpubenchError(f"Cannot {doing} on {self.host}: {said}")
        return self


class Host(Protocol):
    name: str

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes | Iterable[bytes] = b"",
        into: BinaryIO | None = None,
        sudo: bool = False,
        limit_s: float = 120,
    ) -> CommandResult:
        """Each word reaches the program as it is. For a stream in or out, `limit_s` bounds a silence."""


class ThisComputer:
    name = "this computer"

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes | Iterable[bytes] = b"",
        into: BinaryIO | None = None,
        sudo: bool = False,
        limit_s: float = 120,
    ) -> CommandResult:
        try:
            done = subprocess.run(
                ["sudo", "-n", *command] if sudo else command,
                input=stdin if isinstance(stdin, bytes) else b"".join(stdin),
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=limit_s,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return CommandResult(self.name, 127, b"", str(error))
        return CommandResult(self.name, done.returncode, done.stdout or b"", done.stderr.decode(errors="replace"))


def script(text: str, *arguments: str) -> list[str]:
    """A shell command whose variable parts are `$1`, `$2`..., so that none of them is ever parsed."""
    return ["sh", "-c", text, "sh", *arguments]


def patiently(action: Callable[[], T], patience_s: float) -> T:
    """Repeat an action, which must be safe to repeat, while its host is unreachable."""
    since = None
    while True:
        try:
            return action()
        except Unreachable:
            since = since or time.monotonic()
            if time.monotonic() - since > patience_s:
                raise
            time.sleep(min(2, patience_s / 10))


def on_each(items: Sequence[T], action: Callable[[T], R]) -> list[R]:
    """In parallel. Ctrl-C does not wait for the threads: closing their connections ends them."""
    pool = ThreadPoolExecutor(max(len(items), 1))
    try:
        futures = [pool.submit(action, item) for item in items]
        errors = [error for future in futures if (error := future.exception())]
    finally:
        pool.shutdown(wait=False)
    if len(errors) > 1 and all(isinstance(error, VgpubenchError) for error in errors):
        raise VgpubenchError("\n".join(dict.fromkeys(map(str, errors))))
    return [future.result() for future in futures]
