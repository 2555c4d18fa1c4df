"""Decides the next training measurement, and writes the job of each node."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.series_ids import Member, SeriesKey
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.kinds.training.data import PreparedPoint
from vgpubench.kinds.training.judging import judge_job
from vgpubench.kinds.training.keys import JobShape, shape_of
from vgpubench.kinds.training.runner.job import RUNNER, TRAINING, TrainingJob, TrainingSettings
from vgpubench.schema.base import fingerprint
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import JobRecord, WorkloadInfo
from vgpubench.spec.rulesets import TrainingRules
from vgpubench.spec.splits import is_whole

_STALL_S = 300
_VOCABULARY = 32_768
_LAYERS = 6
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
            repeat = state.next_repeat(state.history.repeats_of(state.scenario, prepared.point, TRAINING))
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
        return TrainingStep(
            series=state.series_id(SeriesKey(members, _RULES)),
            workload_title=prepared.info.title,
            purpose="result",
            mode=TRAINING,
            title=f"training, {state.repeat_title(repeat)}",
            repeat=repeat,
            gpus=gpus,
            prepared=prepared,
            shape=shape,
            nodes=nodes,
            rules=scenario.rules.training,
            interface=self._interfaces.get(interface, interface) if interface else None,
        )


@dataclass(frozen=True, kw_only=True)
class TrainingStep(Step):
    """One repeat: a job over all of `nodes`, or an independent job on each."""

    prepared: PreparedPoint
    shape: JobShape
    nodes: Sequence[ReadyTenant]
    rules: TrainingRules
    interface: str | None

    @property
    def tenants(self) -> Sequence[ReadyTenant]:
        return self.nodes

    def write_jobs(self, measurement_id: str) -> list[Job]:
        image_folders = on_each(self.nodes, self._upload_images)
        rdma = self.prepared.point.values.get("rdma")
        # Other campaigns may be training on the same machines, so the ports are left to chance.
        first_port = random.randrange(len(RENDEZVOUS_PORTS))
        jobs = []
        for position, (tenant, images) in enumerate(zip(self.nodes, image_folders, strict=True)):
            node = position % self.shape.nodes
            master = position - node
            seed = int(fingerprint(measurement_id, master)[:7], 16)
            details = TrainingJob(
                settings=self._settings(tenant, images, seed),
                nodes=self.shape.nodes,
                node=node,
                ranks=self.shape.ranks,
                master=self.nodes[master].find_address() if self.shape.nodes > 1 else "127.0.0.1",
                port=RENDEZVOUS_PORTS[(first_port + master) % len(RENDEZVOUS_PORTS)],
                interface=self.interface,
                rdma=None if rdma is None else rdma == "on",
                stall_s=_STALL_S,
            )
            jobs.append(Job(runner=RUNNER, details=details))
        return jobs

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = []
        for master in range(0, len(ended), self.shape.nodes):
            nodes_of_job = ended[master : master + self.shape.nodes]
            records.append(judge_job(nodes_of_job, self.prepared.info))
        return records

    def _upload_images(self, tenant: ReadyTenant) -> str | None:
        images = self.prepared.images
        return tenant.link.upload(images) if images else None

    def _settings(self, tenant: ReadyTenant, images: str | None, seed: int) -> TrainingSettings:
        workload = self.prepared.point.workload
        given = self.prepared.point.values
        cores_per_rank = max((tenant.info.cores or 1) // self.shape.ranks, 1)
        if tenant.on_gpu:
            threads = 1
            workers = max(cores_per_rank - 1, 1)
        else:
            threads = cores_per_rank
            workers = 1
        return TrainingSettings.model_validate(
            {
                "model": workload.model,
                "device": _device(tenant),
                "precision": self.prepared.info.precision,
                "batch_size": self.shape.rank_batch_size,
                "input_size": workload.sample_size,
                "vocabulary": workload.vocabulary or _VOCABULARY,
                "layers": workload.layers or _LAYERS,
                "threads": given.get("threads", threads),
                "workers": given.get("workers", workers) if images else 0,
                "images": images,
                "seed": seed,
                **dict(self.rules),
            }
        )


def _device(tenant: ReadyTenant) -> str:
    return "cuda" if tenant.on_gpu else "cpu"
