"""Turns what the ranks of a training job report into its throughput and its checks."""

from collections.abc import Sequence
from statistics import fmean

from vgpubench.kinds.step import EndedJob
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.kinds.training.nccl_logs import GPUDIRECT, read_transports
from vgpubench.kinds.training.reader import READER
from vgpubench.kinds.training.runner.job import TrainingJob, TrainingResult
from vgpubench.schema.base import Check
from vgpubench.schema.records import JobRecord, Metric, TimedRun, WorkloadInfo


def judge_job(nodes: Sequence[EndedJob], workload: WorkloadInfo) -> JobRecord:
    """The record of one training job. `nodes` are its tenants' parts, the master's first."""
    job: TrainingJob = nodes[0].job.details
    details = TrainingDetails(nodes=job.nodes, ranks=job.nodes * job.ranks, settings=job.settings)
    record = _joined_record(nodes, workload)
    ranks = []
    for node in nodes:
        ranks += [TrainingResult.model_validate(rank) for rank in node.outcome.details or ()]
    if len(ranks) < details.ranks:  # a node failed, and its `completed` check says why
        return READER.with_shared_fields(record.with_details(details))

    checks = _rank_checks(ranks)
    transport = None
    if len(ranks) > 1:
        on_gpu = job.settings.device == "cuda"
        transports = read_transports(node.folder for node in nodes) if on_gpu else ["Gloo"]
        checks.append(transport_check(transports, job.rdma if job.nodes > 1 else None))
        transport = ", ".join(transports) or None

    result = _summary_of(ranks)
    details = details.model_copy(update={"result": result, "transport": transport})
    measured = {"metric": _throughput(job, ranks), "timed": TimedRun(began=result.began, ended=result.ended)}
    record = record.model_copy(update=measured).with_checks(*checks).with_details(details)
    return READER.with_shared_fields(record)


def transport_check(transports: Sequence[str], gpudirect: bool | None) -> Check:
    """Check that NCCL used GPUDirect RDMA if it was asked for, and not if it was turned off."""
    if not transports:
        detail = "NCCL's log names no transport"
        return Check(name="transport", outcome="fail" if gpudirect else "unverified", detail=detail)
    used = ", ".join(transports)
    if gpudirect:
        between_nodes = [transport for transport in transports if transport.startswith("NET")]
        holds = bool(between_nodes) and all(GPUDIRECT in transport for transport in between_nodes)
        return Check.that("transport", holds, f"GPUDirect RDMA was asked for, and NCCL fell back to {used}", used)
    holds = gpudirect is None or GPUDIRECT not in used
    return Check.that("transport", holds, f"NCCL used {used} though RDMA was off", used)


def _joined_record(nodes: Sequence[EndedJob], workload: WorkloadInfo) -> JobRecord:
    """The master's record, with the names and the checks of all nodes."""
    records = [node.record(TrainingWorkload.KIND, workload) for node in nodes]
    checks: list[Check] = []
    for record in records:
        checks += [check for check in record.checks if check not in checks]
    tenants = tuple(node.tenant for node in nodes)
    return records[0].model_copy(update={"tenants": tenants, "checks": tuple(checks)})


def _throughput(job: TrainingJob, ranks: Sequence[TrainingResult]) -> Metric:
    items = "images" if job.settings.model == "resnet50" else "tokens"
    per_second = sum(rank.items for rank in ranks) / max(rank.seconds for rank in ranks)
    return Metric(name=f"{items} per second", unit=f"{items}/s", better="higher", value=per_second)


def _rank_checks(ranks: Sequence[TrainingResult]) -> list[Check]:
    is_finite = all(rank.last_loss is not None for rank in ranks)
    checks = [Check.that("loss", is_finite, "the loss was not finite, so the optimizer's steps may have been skipped")]
    if len(ranks) > 1:
        are_equal = len({rank.weights for rank in ranks}) == 1
        checks.append(Check.that("weights", are_equal, "the ranks ended with different weights", "equal on all ranks"))
    return checks


def _summary_of(ranks: Sequence[TrainingResult]) -> TrainingResult:
    """The first rank's result, with the mean waits of all. Each rank's own is in its node's folder."""
    mean_waits = {
        "data_s": fmean(rank.data_s for rank in ranks),
        "communication_s": fmean(rank.communication_s for rank in ranks),
    }
    return ranks[0].model_copy(update=mean_waits)
