"""Checks that other work left a job's cores alone during its timed run. The job's result plays no part."""

from collections.abc import Sequence

from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.jobs import Disturbance
from vgpubench.schema.records import JobRecord

_NAME = "undisturbed"


def with_disturbance_check(record: JobRecord, ended: Sequence[EndedJob], limit: float | None) -> JobRecord:
    """Add its tenants' readings to a job's record, and check them if the job was timed.

    `limit` is the share of the cores' time that others may take. With None there is no check.
    """
    readings = {}
    for job in ended:
        if job.tenant in record.tenants and job.outcome.disturbance is not None:
            readings[job.tenant] = job.outcome.disturbance
    record = record.model_copy(update={"disturbance": readings})
    if limit is None or record.timed is None:
        return record

    checks = []
    for tenant, reading in readings.items():
        cores = "the cores' time" if len(record.tenants) == 1 else f"the time of {tenant}'s cores"
        checks.append(disturbance_check(reading, limit, cores))
    return record.with_checks(*dict.fromkeys(checks))


def disturbance_check(reading: Disturbance, limit: float, cores: str = "the cores' time") -> Check:
    """Fail if other processes and the hypervisor together took more than the limit, beyond what the reading may err."""
    others = reading.others_share
    steal = reading.steal_share
    resolution = reading.resolution_share
    if others is None or steal is None or resolution is None:
        return Check(name=_NAME, outcome="unverified", detail=f"disturbance could not be measured: {reading.missing}")

    finding = f"other processes took {others:.0%} of {cores} and the hypervisor {steal:.0%}"
    if reading.exceeds(limit):
        detail = f"{finding}, and the limit is {100 * limit:g}%"
        return Check(name=_NAME, outcome="fail", detail=detail, cause=Cause.DISTURBANCE)
    if resolution > limit:
        detail = f"the timed run was too short to show a disturbance of {100 * limit:g}%"
        return Check(name=_NAME, outcome="unverified", detail=detail)
    return Check(name=_NAME, outcome="pass", detail=finding)
