"""What a kind of work needs to offer its parts of the self-test, and the smoke test of `doctor`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.jobs import Job
from vgpubench.spec.workload import Workload


class PartFailed(VgpubenchError):
    """A part failed for a cause that names no mend. The self-test adds what to try at the site."""


@dataclass(frozen=True)
class TenantUnderTest:
    """One tenant that runs jobs alone, outside any campaign."""

    ready: ReadyTenant
    run: Callable[[Job, str], EndedJob]
    """Runs a job to its end. The text names the folder for its logs."""

    def run_checked(self, job: Job, folder_name: str) -> EndedJob:
        """Run a job, and raise `PartFailed` if it ends with an error or a failed check."""
        ended = self.run(job, folder_name)
        if ended.outcome.error is not None:
            raise PartFailed(ended.outcome.error)
        raise_if_failed(ended.outcome.checks)
        return ended


class PartContext(Protocol):
    """Gives a part its tenants, at the site that is being tested. Raises `Lacking` if the site has no such tenant."""

    def tenant(self, workload: Workload, on_gpu: bool) -> AbstractContextManager[TenantUnderTest]:
        """A tenant that has the software for this workload."""

    def gpu_reader(self) -> AbstractContextManager[TenantUnderTest]:
        """A tenant that can read the GPU through NVML, and may have no software to compute with."""


@dataclass(frozen=True)
class Part:
    """One line of the self-test."""

    name: str
    run: Callable[[PartContext], list[str]]
    """Returns what it saw, in sentences. It raises `Lacking` to be skipped, and `VgpubenchError` to fail."""


def raise_if_failed(checks: Sequence[Check]) -> None:
    """Raise `PartFailed` for the first of these checks that shows a fault."""
    for check in checks:
        # Another program on the GPU spoils a measurement, but nothing that is tested here.
        if check.outcome == "fail" and check.cause is not Cause.DISTURBANCE:
            raise PartFailed(check.detail)


def notes_on(checks: Sequence[Check]) -> list[str]:
    """A sentence for each check that did not pass, though the part did."""
    return [f"Note: {check.detail}" for check in checks if check.outcome != "pass"]
