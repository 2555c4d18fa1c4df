"""Turns what the ranks of a training job report into its metrics and its checks."""

from collections.abc import Sequence
from statistics import fmean

from vgpubench.kinds.step import EndedJob
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.kinds.training.nccl_logs import GPUDIRECT, channel_counts, read_logs, transports
from vgpubench.kinds.training.reader import READER
from vgpubench.kinds.training.runner.job import QualityResult, TrainingJob, TrainingResult, classifies_images
from vgpubench.schema.base import Check
from vgpubench.schema.records import JobRecord, Metric, TimedRun, WorkloadInfo

UNINTERRUPTED = "uninterrupted"
"""The check that a run fails if it was continued from a checkpoint."""

_LEAST_BYTES_PER_READ = 2048
"""Half a block, because some images were read ahead before the clock started."""


def judge_job(nodes: Sequence[EndedJob], workload: WorkloadInfo) -> JobRecord:
    """The record of one training job. `nodes` are its tenants' parts, the master's first."""
    job: TrainingJob = nodes[0].job.details
    details = TrainingDetails(nodes=job.nodes, ranks=job.nodes * job.ranks, settings=job.settings)
    record = _joined_record(nodes, workload)
    ranks = []
    for node in nodes:
        ranks += [TrainingResult.model_validate(rank) for rank in node.outcome.details or ()]
    if len(ranks) < job.nodes * job.ranks:  # a node failed, and its `completed` check says why
        return READER.with_shared_fields(record.with_details(details))

    result = _summary_of(ranks)
    checks = _rank_checks(ranks)
    if job.settings.cold_page_cache:
        checks.append(_storage_check(result, images=sum(rank.items for rank in ranks)))
    transport = None
    if len(ranks) > 1:
        nccl_log = read_logs(node.folder for node in nodes)
        used = transports(nccl_log) if job.settings.device == "cuda" else ["Gloo"]
        checks.append(transport_check(used, job.rdma if job.nodes > 1 else None))
        transport = ", ".join(used) or None
        if job.settings.nccl.channels is not None and job.settings.device == "cuda":
            checks.append(channels_check(channel_counts(nccl_log), job.settings.nccl.channels))

    details = details.model_copy(update={"result": result, "transport": transport})
    timed = TimedRun(began=result.began, ended=result.ended)
    record = record.model_copy(update={"timed": timed}).with_checks(*checks).with_details(details)
    if result.quality is None:
        record = record.model_copy(update={"metric": _throughput(job, ranks)})
    else:
        record = _with_quality(record, result.quality)
    return READER.with_shared_fields(record)


def channels_check(counts: set[int], wanted: int) -> Check:
    """Check that NCCL took the number of channels that it was given. It changes one that does not suit the hardware."""
    if not counts:
        return Check(name="channels", outcome="unverified", detail="NCCL's log does not say how many channels it used")
    used = " and ".join(map(str, sorted(counts)))
    return Check.that("channels", counts == {wanted}, f"NCCL used {used} channels, and not {wanted}")


def transport_check(transports_used: Sequence[str], gpudirect: bool | None) -> Check:
    """Check that NCCL used GPUDirect RDMA if it was asked for, and not if it was turned off."""
    if not transports_used:
        detail = "NCCL's log names no transport"
        return Check(name="transport", outcome="fail" if gpudirect else "unverified", detail=detail)
    used = ", ".join(transports_used)
    if gpudirect:
        between_nodes = [transport for transport in transports_used if transport.startswith("NET")]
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
    items = "images" if classifies_images(job.settings.model) else "tokens"
    per_second = sum(rank.items for rank in ranks) / max(rank.seconds for rank in ranks)
    return Metric(name=f"{items} per second", unit=f"{items}/s", better="higher", value=per_second)


def _with_quality(record: JobRecord, quality: QualityResult) -> JobRecord:
    """Add how the run went. One that was continued from a checkpoint gets no time, and says the rest in its check."""
    run = quality.convergence
    if run.quality:
        is_each_once = quality.evaluated_samples == quality.validation_samples
        miscounted = f"{quality.evaluated_samples:,} samples were scored once, of {quality.validation_samples:,}"
        record = record.with_checks(Check.that("evaluation", is_each_once, miscounted, "each sample was scored once"))
    if quality.continued_after_epoch is None:
        return record.with_convergence(run)
    ending = {"converged": "reached its target", "not converged": "ended short of its target", "diverged": "diverged"}
    detail = (
        f"it was interrupted, so it has no time. From the checkpoint of epoch {quality.continued_after_epoch}, "
        f"it {ending[run.outcome]} after {run.epochs:.3g} epochs. Another run takes its place"
    )
    return record.with_checks(Check(name=UNINTERRUPTED, outcome="fail", detail=detail))


def _storage_check(result: TrainingResult, images: int) -> Check:
    """Direct reads can still be served from memory, as on tmpfs. The kernel's counters tell."""
    if (result.storage_bytes or 0) >= images * _LEAST_BYTES_PER_READ:
        return Check(name="storage", outcome="pass", detail="the images were read from storage")
    detail = "the kernel counted too few reads from storage, so the images may have come from memory"
    return Check(name="storage", outcome="unverified", detail=detail)


def _rank_checks(ranks: Sequence[TrainingResult]) -> list[Check]:
    checks = []
    if ranks[0].quality is None:  # on the way to a target, such a loss is a result: the run has diverged
        is_finite = all(rank.last_loss is not None for rank in ranks)
        problem = "the loss was not finite, so the optimizer's steps may have been skipped"
        checks.append(Check.that("loss", is_finite, problem))
    elif ranks[0].quality.convergence.outcome == "diverged":
        return checks
    if len(ranks) > 1:
        are_equal = len({rank.weights for rank in ranks}) == 1
        checks.append(Check.that("weights", are_equal, "the ranks ended with different weights", "equal on all ranks"))
    return checks


def _summary_of(ranks: Sequence[TrainingResult]) -> TrainingResult:
    """The first rank's result, with the mean waits and total reads of all. Each one's is in its node's folder."""
    storage_bytes = [rank.storage_bytes for rank in ranks if rank.storage_bytes is not None]
    of_all = {
        "data_s": fmean(rank.data_s for rank in ranks),
        "communication_s": fmean(rank.communication_s for rank in ranks),
        "storage_bytes": sum(storage_bytes) if len(storage_bytes) == len(ranks) else None,
    }
    return ranks[0].model_copy(update=of_all)
