"""Decides the next training measurement, and writes the job of each node."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vgpubench.cache import cache_root
from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.series_ids import Member, SeriesKey
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.kinds.training.data.prepared import PreparedPoint
from vgpubench.kinds.training.judging import UNINTERRUPTED, judge_job
from vgpubench.kinds.training.points import JobShape, shape_of
from vgpubench.kinds.training.runner.job import RUNNER, CheckpointSettings, TrainingJob
from vgpubench.kinds.training.settings import settings_for
from vgpubench.kinds.training.software import CHECKPOINTS
from vgpubench.schema.base import fingerprint
from vgpubench.schema.counting import Assessment
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import JobRecord, WorkloadInfo
from vgpubench.spec.rulesets import TrainingRules
from vgpubench.spec.splits import is_whole

_STALL_S = 300
_STALL_S_TO_QUALITY = 900
"""Longer than a rank may wait for the others, as it does at the end of an evaluation."""
_CHECKPOINT_MINUTES = 30
_RULES = (("training", "warmup_steps"), ("training", "min_steps"), ("training", "min_duration_s"))
"""The values of a ruleset that bear on a training series."""
RENDEZVOUS_PORTS = range(20_000, 30_000)
"""Below those that Linux hands out by itself."""


class TrainingPlan(Plan):
    """Measures each point's repeats. The points take turns, so that drift falls on all alike."""

    def __init__(self, points: Sequence[PreparedPoint], interfaces: Mapping[str, str]) -> None:
        """`interfaces` gives the network interface for each of the lab's own names."""
        self._points = points
        self._interfaces = interfaces

    @property
    def workloads(self) -> list[WorkloadInfo]:
        return [prepared.info for prepared in self._points]

    def next_step(self, state: ScenarioState) -> Step | None:
        due = []
        for prepared in state.turn.in_order(self._points):
            timed = [attempt for attempt in _attempts(state, prepared) if not _was_continued(attempt)]
            repeat = state.next_repeat(timed)
            if repeat is not None:
                due.append((prepared, repeat))
        if not due:
            return None
        furthest_behind, repeat = min(due, key=lambda point_and_repeat: point_and_repeat[1])
        return self._step(state, furthest_behind, repeat)

    def _step(self, state: ScenarioState, prepared: PreparedPoint, repeat: int) -> Step:
        scenario = state.scenario
        shape = shape_of(prepared.point, scenario.profiles)
        nodes = list(state.deployment.tenants[: shape.tenants])
        gpus = None
        if is_whole(scenario.profiles[0], scenario.board):
            # A sweep's smaller jobs are judged by the GPUs that they use.
            in_use = {"gpus": shape.ranks, "share": 1 / shape.tenants}
            nodes = [replace(node, info=node.info.model_copy(update=in_use)) for node in nodes]
            gpus = shape.tenants * shape.ranks

        interface = prepared.point.values.get("interface")
        members = [Member(node.info, prepared.info) for node in nodes]
        workload = prepared.point.workload
        (mode,) = workload.modes
        series = state.series_id(SeriesKey(members, () if workload.is_to_quality else _RULES))
        attempts = _attempts(state, prepared)
        is_first_since_resuming = not any(state.history.is_recent(attempt) for attempt in attempts)
        counted = [attempt for attempt in attempts if attempt.counts]
        return TrainingStep(
            series=series,
            workload_title=prepared.info.title,
            purpose="result",
            mode=mode,
            title=f"{mode}, {state.repeat_title(repeat)}",
            repeat=repeat,
            gpus=gpus,
            prepared=prepared,
            shape=shape,
            nodes=nodes,
            rules=scenario.rules.training,
            interface=self._interfaces.get(interface, interface) if interface else None,
            shared_seed=fingerprint(state.run_token, len(counted)),
            checkpoint_name=fingerprint(state.run_token, scenario.name, prepared.info),
            may_continue=is_first_since_resuming,
        )


def _attempts(state: ScenarioState, prepared: PreparedPoint) -> list[Assessment]:
    (mode,) = prepared.point.workload.modes
    return state.history.repeats_of(state.scenario, prepared.point, mode)


def _was_continued(attempt: Assessment) -> bool:
    """Whether it went on from a checkpoint. It then has no time, and uses up no repeat."""
    names: set[str] = set()
    for job in attempt.measurement.jobs:
        names.update(check.name for check in job.checks)
    return UNINTERRUPTED in names


@dataclass(frozen=True, kw_only=True)
class TrainingStep(Step):
    """One repeat: a job over all of `nodes`, or an independent job on each."""

    prepared: PreparedPoint
    shape: JobShape
    nodes: Sequence[ReadyTenant]
    rules: TrainingRules
    interface: str | None
    shared_seed: str
    """Equal for the nth run that counts of every scenario and point, so that its luck cancels when they are compared.

    A run that is continued or taken again thus keeps its seed.
    """
    checkpoint_name: str
    """Equal for the repeats of this point in one run, also after that is resumed, and for no others."""
    may_continue: bool
    """Whether a checkpoint of that name would be from before an interruption, and not from a repeat that failed."""

    @property
    def tenants(self) -> Sequence[ReadyTenant]:
        return self.nodes

    def write_jobs(self, measurement_id: str) -> list[Job]:
        data_folders = on_each(self.nodes, self._upload_data)
        rdma = self.prepared.point.values.get("rdma")
        # Other campaigns may be training on the same machines, so the ports are left to chance.
        first_port = random.randrange(len(RENDEZVOUS_PORTS))
        jobs = []
        for position, (tenant, data) in enumerate(zip(self.nodes, data_folders, strict=True)):
            node = position % self.shape.nodes
            master = position - node
            seed = self._seed(measurement_id, master)
            details = TrainingJob(
                settings=settings_for(self.prepared, self.shape, self.rules, tenant, data, seed),
                nodes=self.shape.nodes,
                node=node,
                ranks=self.shape.ranks,
                master=self.nodes[master].find_address() if self.shape.nodes > 1 else "127.0.0.1",
                port=RENDEZVOUS_PORTS[(first_port + master) % len(RENDEZVOUS_PORTS)],
                interface=self.interface,
                rdma=None if rdma is None else rdma == "on",
                stall_s=_STALL_S_TO_QUALITY if self.prepared.point.workload.is_to_quality else _STALL_S,
                checkpoints=self._checkpoints(tenant, master),
            )
            jobs.append(Job(runner=RUNNER, details=details))
        return jobs

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = []
        for master in range(0, len(ended), self.shape.nodes):
            nodes_of_job = ended[master : master + self.shape.nodes]
            records.append(judge_job(nodes_of_job, self.prepared.info))
        return records

    def _upload_data(self, tenant: ReadyTenant) -> str | None:
        data = self.prepared.data
        return tenant.link.upload(data.folder) if data else None

    def _seed(self, measurement_id: str, master: int) -> int:
        """Jobs that run to a target side by side share theirs, or the slowest would only be the least lucky."""
        is_to_quality = self.prepared.point.workload.is_to_quality
        digest = self.shared_seed if is_to_quality else fingerprint(measurement_id, master)
        return int(digest[:7], 16)

    def _checkpoints(self, tenant: ReadyTenant, master: int) -> CheckpointSettings | None:
        workload = self.prepared.point.workload
        if not workload.is_to_quality:
            return None
        minutes = _CHECKPOINT_MINUTES if workload.checkpoint_minutes is None else workload.checkpoint_minutes
        lasting_folder = tenant.engines or cache_root() / CHECKPOINTS  # a tenant without one is on this computer
        folder = f"{lasting_folder}/{self.checkpoint_name}-{master}"
        return CheckpointSettings(folder=folder, every_s=60 * minutes, may_continue=self.may_continue)
