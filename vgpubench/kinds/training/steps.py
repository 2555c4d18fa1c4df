"""Measures a training scenario: writes each node's job, and judges what the ranks report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vgpubench.campaign.checks import Load, neighbour_check, transport_check
from vgpubench.campaign.crew import Finished
from vgpubench.campaign.ledger import counted_repeats, uncounted
from vgpubench.campaign.recorder import Recorder, Step, job_record
from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.training.data import Course
from vgpubench.kinds.training.keys import shape_of
from vgpubench.kinds.training.nccl_logs import read_transports
from vgpubench.kinds.training.runner.job import TRAINING, TrainingJob, TrainingResult, TrainingSettings
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.records import JobRecord, Metric
from vgpubench.spec.lab import Training
from vgpubench.spec.splits import is_whole

_STALL_S = 300
RENDEZVOUS_PORTS = range(20_000, 30_000)
"""Below those that Linux hands out by itself."""


def train_scenario(recorder: Recorder, courses: Sequence[Course], interfaces: Mapping[str, str]) -> list[str]:
    """The points take turns, so that drift falls on all alike. Returns those that have no measurement that counts."""
    context, scenario = recorder.context, recorder.scenario
    done = [counted_repeats(context.history, context.run, scenario, one.point, TRAINING) for one in courses]
    for repeat in range(1, scenario.repeats + 1):
        for course, earlier in zip(courses, done, strict=True):
            if repeat > earlier:
                _Session(recorder, course, interfaces).measure(repeat)
    return uncounted(context.history, context.run, scenario)


class _Session:
    def __init__(self, recorder: Recorder, course: Course, interfaces: Mapping[str, str]) -> None:
        scenario = recorder.scenario
        self._recorder, self._course, self._interfaces = recorder, course, interfaces
        self._shape = shape = shape_of(course.point, scenario.profiles)
        self._tenants = list(recorder.deployment.tenants[: shape.tenants])
        self._gpus = None
        if is_whole(scenario.profiles[0], scenario.board):
            # A sweep's smaller jobs are judged by the GPUs that they use.
            used = {"gpus": shape.ranks, "share": 1 / shape.tenants}
            self._tenants = [replace(one, info=one.info.model_copy(update=used)) for one in self._tenants]
            self._gpus = shape.tenants * shape.ranks

    def measure(self, repeat: int) -> None:
        recorder, info = self._recorder, self._course.info
        title = f"training, repeat {repeat} of {recorder.scenario.repeats}"
        devices = [_device(tenant) for tenant in recorder.deployment.tenants]
        step = Step(recorder.series(devices, info), info.title, "result", TRAINING, title, repeat, self._gpus)
        recorder.measure(step, self._tenants, self._jobs, self._judge)

    def _jobs(self, identifier: str) -> list[TrainingJob]:
        shape, given, images = self._shape, self._course.point.values, self._course.images
        folders = on_each(self._tenants, lambda tenant: tenant.link.stage(images) if images else None)
        chance, jobs = int(fingerprint(identifier, self._recorder.context.campaign.folder)[:7], 16), []
        for position, (tenant, folder) in enumerate(zip(self._tenants, folders, strict=True)):
            node = position % shape.nodes
            first = position - node
            jobs.append(
                TrainingJob(
                    settings=self._settings(tenant, folder, seed=int(fingerprint(identifier, first)[:7], 16)),
                    nodes=shape.nodes,
                    node=node,
                    ranks=shape.ranks,
                    master=self._tenants[first].address if shape.nodes > 1 else "127.0.0.1",
                    port=RENDEZVOUS_PORTS[(chance + first) % len(RENDEZVOUS_PORTS)],
                    interface=self._interfaces.get(name, name) if (name := given.get("interface")) else None,
                    rdma=given["rdma"] == "on" if "rdma" in given else None,
                    stall_s=_STALL_S,
                )
            )
        return jobs

    def _settings(self, tenant: ReadyTenant, images: str | None, seed: int) -> TrainingSettings:
        workload, given, on_cpu = self._course.point.workload, self._course.point.values, not tenant.on_gpu
        cores = max((tenant.info.cores or 1) // self._shape.ranks, 1)
        return TrainingSettings.model_validate(
            {
                "model": workload.model,
                "device": _device(tenant),
                "precision": self._course.info.precision,
                "batch_size": self._shape.rank_batch_size,
                "input_size": workload.input_size or (224 if workload.model == "resnet50" else 64),
                "vocabulary": workload.vocabulary or 32_768,
                "layers": workload.layers or 6,
                "threads": given.get("threads", cores if on_cpu else 1),
                "workers": given.get("workers", 1 if on_cpu else max(cores - 1, 1)) if images else 0,
                "images": images,
                "seed": seed,
                **dict(self._recorder.scenario.rules.training),
            }
        )

    def _judge(self, jobs: Sequence[TrainingJob], finished: Sequence[Finished], folder: Path) -> list[JobRecord]:
        names, nodes = [tenant.info.name for tenant in self._tenants], self._shape.nodes
        loads = [_load(name, done) for name, done in zip(names, finished, strict=True)]
        records = []
        for first in range(0, len(names), nodes):
            own = slice(first, first + nodes)
            record = self._record(jobs[first], names[own], finished[own], folder)
            if record.training and (result := record.training.result) and nodes < len(names):
                others = [load for load in loads if load is not loads[first]]
                check = neighbour_check(loads[first], result.began, result.ended, others)
                record = record.model_copy(update={"checks": (*record.checks, check)})
            records.append(record)
        return records

    def _record(self, job: TrainingJob, names: Sequence[str], finished: Sequence[Finished], folder: Path) -> JobRecord:
        parts = [job_record(name, self._course.info, done) for name, done in zip(names, finished, strict=True)]
        checks = list(dict.fromkeys(check for part in parts for check in part.checks))
        ranks, metric = [rank for done in finished for rank in done.outcome.ranks], None
        training = Training(nodes=job.nodes, ranks=job.nodes * job.ranks, settings=job.settings)
        if len(ranks) == training.ranks:
            unit = "images" if job.settings.model == "resnet50" else "tokens"
            rate = sum(rank.items for rank in ranks) / max(rank.seconds for rank in ranks)
            metric = Metric(name=f"{unit} per second", unit=f"{unit}/s", better="higher", value=rate)
            checks += _rank_checks(ranks)
            transports = read_transports(folder / name for name in names) if job.settings.device == "cuda" else ["Gloo"]
            if len(ranks) > 1:
                checks.append(transport_check(transports, job.rdma if job.nodes > 1 else None))
            transport = ", ".join(transports) if len(ranks) > 1 and transports else None
            training = training.model_copy(update={"result": _as_one(ranks), "transport": transport})
        changes = {"tenants": tuple(names), "metric": metric, "checks": tuple(checks), "training": training}
        return parts[0].model_copy(update=changes)


def _device(tenant: ReadyTenant) -> str:
    return "cuda" if tenant.on_gpu else "cpu"


def _rank_checks(ranks: Sequence[TrainingResult]) -> list[Check]:
    equal, finite = len({rank.weights for rank in ranks}) == 1, all(rank.last_loss is not None for rank in ranks)
    checks = [Check.that("loss", finite, "the loss was not finite, so the optimizer's steps may have been skipped")]
    if len(ranks) > 1:
        checks.append(Check.that("weights", equal, "the ranks ended with different weights", "equal on all ranks"))
    return checks


def _as_one(ranks: Sequence[TrainingResult]) -> TrainingResult:
    """The first rank's, with the mean waits of all. Each one's own is in its node's folder."""
    means = {key: sum(getattr(rank, key) for rank in ranks) / len(ranks) for key in ("data_s", "communication_s")}
    return ranks[0].model_copy(update=means)


def _load(name: str, done: Finished) -> Load:
    span = (done.outcome.ranks[0].loaded_from, done.outcome.ranks[0].loaded_until) if done.outcome.ranks else None
    return Load(name, span, done.clock)
