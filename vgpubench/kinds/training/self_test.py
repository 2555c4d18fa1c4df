"""Trains ResNet50 for two steps on tiny images, for the self-test."""

import random
from functools import partial

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.self_test import Part, PartContext, PartFailed, notes_on
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.kinds.training.nccl_logs import read_transports
from vgpubench.kinds.training.runner.job import RUNNER, TRAINING, TrainingJob, TrainingResult, TrainingSettings
from vgpubench.kinds.training.steps import RENDEZVOUS_PORTS
from vgpubench.schema.jobs import Job

_STALL_S = 120


def training_part(on_gpu: bool) -> Part:
    """The part that trains on one tenant, with a rank for each of its GPUs."""
    name = "training over NCCL" if on_gpu else "training over Gloo"
    return Part(name, partial(_train, on_gpu))


def _train(on_gpu: bool, context: PartContext) -> list[str]:
    workload = TrainingWorkload(model="resnet50", modes=(TRAINING,))
    with context.tenant(workload, on_gpu) as tenant:
        ended = tenant.run_checked(_job(tenant.ready), workload.model)
    ranks = [TrainingResult.model_validate(rank) for rank in ended.outcome.details]
    if any(rank.last_loss is None for rank in ranks):
        raise PartFailed("The loss was not finite")
    if len({rank.weights for rank in ranks}) > 1:
        raise VgpubenchError("The ranks ended with different weights. Read NCCL's logs, which `--output` keeps.")

    versions = ", ".join(f"{name} {version}" for name, version in ranks[0].versions.items())
    how_many = "one rank" if len(ranks) == 1 else f"{len(ranks)} ranks"
    sentences = [f"ResNet50 took {ranks[0].steps} steps on {how_many}, with {versions}"]
    transports = read_transports([ended.folder])
    if transports:
        sentences.append(f"Gradients went over {', '.join(transports)}")
    return [*sentences, *notes_on(ended.outcome.checks)]


def _job(tenant: ReadyTenant) -> Job:
    settings = TrainingSettings(
        model="resnet50",
        device="cuda" if tenant.on_gpu else "cpu",
        precision="fp16" if tenant.on_gpu else "fp32",
        batch_size=4,
        input_size=32,
        vocabulary=0,
        layers=0,
        threads=1,
        workers=0,
        seed=0,
        warmup_steps=1,
        min_steps=2,
        min_duration_s=0,
    )
    details = TrainingJob(
        settings=settings,
        nodes=1,
        node=0,
        ranks=tenant.info.gpus,
        master="127.0.0.1",
        port=random.choice(RENDEZVOUS_PORTS),
        interface=None,
        rdma=None,
        stall_s=_STALL_S,
    )
    return Job(runner=RUNNER, details=details)
