"""One measurement that a kind of work asks for, and what comes back from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.hosts.tenants import ClockOffset, ReadyTenant
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job, JobOutcome
from vgpubench.schema.records import JobRecord, Purpose, WorkloadInfo


@dataclass(frozen=True)
class EndedJob:
    """One tenant's job after it has ended."""

    tenant: str
    job: Job
    outcome: JobOutcome
    clock: ClockOffset | None
    """The most exact comparison of the tenant's clock with ours. None if its agent never answered."""
    folder: Path
    """Holds the files that it left."""

    def record(self, kind: str, workload: WorkloadInfo, error: str | None = None) -> JobRecord:
        """Begin the job's record with what its agent said. `error` is what was found wrong with its files."""
        error = self.outcome.error or error
        completed = Check.that("completed", error is None, otherwise=error or "", cause=self.outcome.cause)
        return JobRecord(
            kind=kind,
            tenants=(self.tenant,),
            workload=workload,
            checks=(completed, *self.outcome.checks),
            telemetry=self.outcome.telemetry,
            clock_offset_s=self.clock.offset_s if self.clock else None,
            versions=self.outcome.versions,
            folder=self.tenant,
        )


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """The next measurement to make: its place in the campaign, its jobs, and how to judge them."""

    series: str
    workload_title: str
    """The title of what is measured, such as `resnet50 (batch_size 8)`."""
    purpose: Purpose
    mode: str
    """The mode whose result it works towards. Its own traffic may differ: a calibration is always Offline."""
    title: str
    """What the progress lines call it, such as `server, probe 2`."""
    repeat: int | None = None
    gpus: int | None = None
    """The physical GPUs in use, if not all of the scenario's."""
    search: str | None = None
    """Names a search that other scenarios may share, if it is part of one. Only one lane at a time works on that."""

    @property
    @abstractmethod
    def tenants(self) -> Sequence[ReadyTenant]:
        """The tenants that take part."""

    @abstractmethod
    def write_jobs(self, measurement_id: str) -> Sequence[Job]:
        """Write a job for each of its tenants, and send them the files that they lack. The id decides the seeds.

        A step that writes none is judged without anything being run.
        """

    @abstractmethod
    def judge(self, ended: Sequence[EndedJob]) -> Sequence[JobRecord]:
        """Turn what came back into metrics and checks. The campaign adds the checks that all kinds share."""
