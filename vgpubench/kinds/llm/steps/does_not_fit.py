"""The result of a layout in which a tenant's memory cannot hold the model. Nothing is run for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.gpus.profiles import shared_title
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.llm.details import LlmDetails
from vgpubench.kinds.llm.keys import LlmWorkload
from vgpubench.kinds.llm.reader import READER
from vgpubench.kinds.llm.steps.engine_workload import EngineWorkload
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import DOES_NOT_FIT, JobRecord


def why_it_does_not_fit(workloads: Sequence[EngineWorkload]) -> str | None:
    """The reason of the first tenant that cannot hold its weights and one sequence. None if all can."""
    for workload in workloads:
        fit = workload.prepared.llm.fit(workload.tenant)
        if fit.sequences == 0:
            info = workload.tenant.info
            title = shared_title(info.profile, info.sharing) if info.sharing else info.profile
            return f"{title}: {fit.why.rstrip('.')}"
    return None


@dataclass(frozen=True, kw_only=True)
class DoesNotFitStep(Step):
    """Records a rate of 0 for every tenant of the layout, with the reason."""

    workloads: Sequence[EngineWorkload]
    reason: str

    @property
    def tenants(self) -> list[ReadyTenant]:
        return [workload.tenant for workload in self.workloads]

    def write_jobs(self, measurement_id: str) -> list[Job]:
        return []

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = []
        for workload in self.workloads:
            record = JobRecord(
                kind=LlmWorkload.KIND,
                tenants=(workload.tenant.info.name,),
                workload=workload.prepared.info,
                metric=workload.no_rate(),
                checks=(Check(name=DOES_NOT_FIT, outcome="pass", detail=self.reason),),
            )
            details = LlmDetails(engine=workload.prepared.provider)
            records.append(READER.with_shared_fields(record.with_details(details)))
        return records
