"""How a job fails."""

import errno
import signal
from pathlib import Path

from vgpubench.schema.base import Cause
from vgpubench.schema.jobs import JobOutcome


class JobFailed(Exception):
    """The job cannot give a result. The message becomes the reason in its record, and `cause` decides its status."""

    def __init__(self, message: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.cause = cause

    @classmethod
    def from_error(cls, error: Exception, message: str | None = None) -> "JobFailed":
        """The failure that an exception amounts to. `message` replaces the exception's own words."""
        return cls(message or str(error) or repr(error), _cause_of(error))

    def outcome(self) -> JobOutcome:
        return JobOutcome(error=str(self), cause=self.cause)


JOB_ERRORS = (JobFailed, OSError, ValueError, MemoryError)
"""These end the job, and the agent goes on to the next. Any other exception ends the agent."""


def cause_of_exit(status: int | None) -> Cause | None:
    """What a process's exit status, which is negative for a signal, says of why it ended.

    SIGKILL is how the kernel ends a process that takes too much memory.
    """
    return Cause.OUT_OF_MEMORY if status == -signal.SIGKILL else None


def count_memory_kills(counters: Path = Path("/proc/vmstat")) -> int:
    """How many processes the kernel has killed for lack of memory, in any container. 0 if it does not say."""
    try:
        lines = counters.read_text().splitlines()
    except OSError:
        return 0
    for line in lines:
        name, _, count = line.partition(" ")
        if name == "oom_kill":
            return int(count)
    return 0


def _cause_of(error: Exception) -> Cause | None:
    if isinstance(error, JobFailed):
        return error.cause
    if isinstance(error, MemoryError):
        return Cause.OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return Cause.OUT_OF_MEMORY
    return None
