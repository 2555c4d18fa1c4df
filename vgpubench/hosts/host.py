"""A machine that runs commands: this computer, or one reached over SSH."""

import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import BinaryIO, Protocol, TypeVar

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import Unreachable
from vgpubench.interrupts import pause

Item = TypeVar("Item")
Result = TypeVar("Result")

TIMED_OUT = 124
"""The exit status with which `timeout` reports that it ended a command."""
_COULD_NOT_RUN = 127
_LINES_IN_A_MESSAGE = 8
_WAKE_S = 0.5


@dataclass(frozen=True)
class CommandResult:
    """A command's exit status, standard output and standard error, and the name of the host that ran it."""

    host: str
    status: int
    out: bytes
    err: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        """Standard output, without the white space around it."""
        return self.out.decode(errors="replace").strip()

    def check(self, doing: str) -> "CommandResult":
        """Return this result if the command succeeded. Otherwise raise "Cannot `doing` on <host>: <its output>"."""
        if self.ok:
            return self
        output = self.err.strip() or self.text
        last_lines = "\n".join(output.splitlines()[-_LINES_IN_A_MESSAGE:])
        cause = last_lines or f"status {self.status}"
        raise VgpubenchError(f"Cannot {doing} on {self.host}: {cause}")


class Host(Protocol):
    """A machine that runs commands."""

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
        """Run a command and wait for it. Each word reaches the program as it is.

        `stdin` may be a stream of chunks, and `into` takes standard output as a stream. With either stream,
        `limit_s` bounds the time in which no data moves, and not the whole command.
        """


class ThisComputer:
    """The `Host` that the controller itself runs on."""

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
        if sudo:
            command = ["sudo", "-n", *command]
        if not isinstance(stdin, bytes):
            stdin = b"".join(stdin)
        try:
            process = subprocess.run(
                command, input=stdin, stdout=into or subprocess.PIPE, stderr=subprocess.PIPE, timeout=limit_s
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return CommandResult(self.name, _COULD_NOT_RUN, out=b"", err=str(error))
        err = process.stderr.decode(errors="replace")
        return CommandResult(self.name, process.returncode, out=process.stdout or b"", err=err)


def script(text: str, *arguments: str) -> list[str]:
    """A command that runs shell text. Its variable parts are `$1`, `$2`..., so that none of them is ever parsed."""
    return ["sh", "-c", text, "sh", *arguments]


def retry_while_unreachable(action: Callable[[], Result], timeout_s: float) -> Result:
    """Call an action, and repeat it for up to `timeout_s` while its host is unreachable. It must be safe to repeat."""
    deadline = None
    while True:
        try:
            return action()
        except Unreachable:
            if deadline is None:
                deadline = time.monotonic() + timeout_s
            if time.monotonic() > deadline:
                raise
            pause(min(2, timeout_s / 10))


def on_each(items: Sequence[Item], action: Callable[[Item], Result]) -> list[Result]:
    """Call an action on all items in parallel, and return the results in the items' order.

    If several fail as expected, one error has all their messages. Ctrl-C does not wait for the threads: closing
    their connections ends them.
    """
    pool = ThreadPoolExecutor(max(len(items), 1))
    try:
        futures = [pool.submit(action, item) for item in items]
        while wait(futures, _WAKE_S).not_done:
            pause(0)
        outcomes = [future.exception() for future in futures]
    finally:
        pool.shutdown(wait=False)
    errors = [error for error in outcomes if error is not None]
    if len(errors) > 1 and all(isinstance(error, VgpubenchError) for error in errors):
        distinct_messages = dict.fromkeys(str(error) for error in errors)
        error_type = Unreachable if all(isinstance(error, Unreachable) for error in errors) else VgpubenchError
        raise error_type("\n".join(distinct_messages))
    return [future.result() for future in futures]
