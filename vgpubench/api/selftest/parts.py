"""The parts of the self-test. Each returns what it saw, or raises `Lacking` or an error with the cause."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vgpubench.api.selftest.sites import Lacking, Site
from vgpubench.campaign.crew import Crew
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, DamagedLog, loadgen_checks, read_logs
from vgpubench.kinds.inference.models.prepared import PreparationContext, PreparedWorkload
from vgpubench.kinds.inference.models.small import SMALL_MODELS, small_workload
from vgpubench.kinds.inference.providers import GPU_ONLY_PROVIDERS, precisions_of
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.kinds.inference.steps.jobs import Seat, Traffic
from vgpubench.kinds.training.nccl_logs import read_transports
from vgpubench.kinds.training.runner.job import TrainingJob, TrainingSettings
from vgpubench.kinds.training.steps import RENDEZVOUS_PORTS
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job, JobOutcome, ReadingsJob
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.providers import Provider
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.workload import Workload

NVML_PART = "nvml"

_SAMPLES = 32
_CEILING_BATCH_SIZE = 64
_CEILING_S = 2
_STALL_S = 120


@dataclass(frozen=True)
class Part:
    name: str
    run: Callable[[Site, Path], str]
    """Is given an empty folder for its logs."""


def parts_for(site: Site, supplies: PreparationContext) -> list[Part]:
    """A site that cannot compute on a GPU also runs each part's counterpart on the CPU."""
    parts = [Part(NVML_PART, _read_gpu), *_provider_parts((*GPU_ONLY_PROVIDERS, "pytorch"), True, supplies)]
    parts.append(Part("training over NCCL", partial(_train, on_gpu=True)))
    if not site.computes_on_gpu:
        parts += _provider_parts(("cpu", "pytorch"), False, supplies)
        parts.append(Part("training over Gloo", partial(_train, on_gpu=False)))
    parts.append(Part("harness ceiling", partial(_find_ceiling, supplies=supplies)))
    return parts


def _provider_parts(providers: tuple[Provider, ...], on_gpu: bool, supplies: PreparationContext) -> list[Part]:
    parts = []
    for provider in providers:
        for precision in precisions_of(provider):
            name = f"{provider} {precision}"
            if provider == "pytorch" and not on_gpu:
                name += " on the CPU"
            run = partial(_serve, provider=provider, precision=precision, on_gpu=on_gpu, supplies=supplies)
            parts.append(Part(name, run))
    return parts


def _read_gpu(site: Site, folder: Path) -> str:
    tenant = site.gpu_reader()
    with Crew([tenant]) as crew:
        outcome = _run_job(crew, tenant, ReadingsJob(), folder / "readings", site)
    assert outcome.device is not None and outcome.telemetry is not None
    device, missing = outcome.device, outcome.telemetry.missing
    unknown = [name for name in ("uuid", "driver", "pci_id") if name in missing]
    if unknown:
        raise VgpubenchError(
            f"NVML does not give the GPU's {unknown[0]} ({missing[unknown[0]]}), without which results cannot be "
            "told apart. Check that `nvidia-smi` works, and reinstall the driver if it does not."
        )
    sentences = [f"{device.name}, driver {device.driver}: {len(outcome.telemetry.mean)} readings work"]
    if missing:
        sentences.append("Not available: " + ", ".join(f"{name} ({why})" for name, why in missing.items()))
    return ". ".join([*sentences, *_doubts(outcome.checks)])


def _serve(
    site: Site, folder: Path, provider: Provider, precision: Precision, on_gpu: bool, supplies: PreparationContext
) -> str:
    """Both small models go through Triton under LoadGen, and their outputs are compared with the reference."""
    sentences = []
    doubts = []
    with site.tenant(Workload(model="bert", provider=(provider,)), on_gpu) as tenant, Crew([tenant]) as crew:
        for model in SMALL_MODELS:
            workload = small_workload(model, provider, precision, on_gpu, supplies)
            outcome, _ = _time(crew, tenant, workload, Traffic("offline", 0, _SAMPLES), folder / model, site)
            compared = next(check.detail for check in outcome.checks if check.name == "outputs")
            sentences.append(f"A small {model}: {compared}")
            doubts += _doubts(outcome.checks)
    return ". ".join([*sentences, *dict.fromkeys(doubts)])


def _find_ceiling(site: Site, folder: Path, supplies: PreparationContext) -> str:
    """Any provider can serve the model that does nothing, so the first that works does."""
    on_gpu = site.computes_on_gpu
    providers: tuple[Provider, ...] = ("cuda" if on_gpu else "cpu", "pytorch")
    problems: list[Exception] = []
    for provider in providers:
        try:
            with site.tenant(Workload(model="bert", provider=(provider,)), on_gpu) as tenant, Crew([tenant]) as crew:
                null = small_workload("resnet50", provider, "fp32", on_gpu, supplies, _CEILING_BATCH_SIZE)
                traffic = Traffic("offline", _CEILING_S, _SAMPLES)
                _, result = _time(crew, tenant, null.with_null_model(), traffic, folder / provider, site, judged=False)
        except (Lacking, VgpubenchError) as problem:
            problems.append(problem)
            continue
        (pixels,) = null.metadata.signature.inputs
        rate = result.samples_per_s or 0
        gigabytes_per_s = rate * math.prod(pixels.shape) * np.dtype(pixels.dtype).itemsize / 1e9
        return f"{rate:,.0f} images a second ({gigabytes_per_s:.1f} GB/s) reach a model that does nothing"
    failures = [problem for problem in problems if not isinstance(problem, Lacking)]
    raise (failures or problems)[0]


def _train(site: Site, folder: Path, on_gpu: bool) -> str:
    with site.tenant(Workload(model="resnet50", modes=("training",)), on_gpu) as tenant, Crew([tenant]) as crew:
        outcome = _run_job(crew, tenant, _training_job(tenant), folder / "resnet50", site)
    if any(rank.last_loss is None for rank in outcome.ranks):
        raise VgpubenchError(f"The loss was not finite. {site.mend}")
    if len({rank.weights for rank in outcome.ranks}) > 1:
        raise VgpubenchError("The ranks ended with different weights. Read NCCL's logs, which `--output` keeps.")

    versions = ", ".join(f"{name} {version}" for name, version in outcome.ranks[0].versions.items())
    ranks = "one rank" if len(outcome.ranks) == 1 else f"{len(outcome.ranks)} ranks"
    sentences = [f"ResNet50 took {outcome.ranks[0].steps} steps on {ranks}, with {versions}"]
    transports = read_transports([folder / "resnet50" / tenant.info.name])
    if transports:
        sentences.append(f"Gradients went over {', '.join(transports)}")
    return ". ".join([*sentences, *_doubts(outcome.checks)])


def _training_job(tenant: ReadyTenant) -> TrainingJob:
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
    return TrainingJob(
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


def _time(
    crew: Crew,
    tenant: ReadyTenant,
    workload: PreparedWorkload,
    traffic: Traffic,
    folder: Path,
    site: Site,
    judged: bool = True,
) -> tuple[JobOutcome, LoadGenResult]:
    """A run that finds its own rate may end too early for LoadGen, so it is not `judged`."""
    job = Seat.untuned(tenant, workload, RULESETS["quick"]).job(traffic, "selftest", restart=True)
    outcome = _run_job(crew, tenant, job, folder, site)
    try:
        result = read_logs(folder / tenant.info.name / SUMMARY).result
    except DamagedLog as damage:
        raise VgpubenchError(f"LoadGen's log is damaged: {damage}. Is the disk full?") from damage
    if judged:
        _raise_if_failed(loadgen_checks(result), site)
    return outcome, result


def _run_job(crew: Crew, tenant: ReadyTenant, job: Job, folder: Path, site: Site) -> JobOutcome:
    folder.mkdir()
    (finished,) = crew.run([tenant], [job], folder, update=lambda *_: None)
    outcome = finished.outcome
    (folder / "outcome.json").write_text(outcome.model_dump_json(indent=1), encoding="utf-8")
    _raise_if_failed([Check.that("completed", outcome.error is None, outcome.error or ""), *outcome.checks], site)
    return outcome


def _raise_if_failed(checks: Sequence[Check], site: Site) -> None:
    for check in checks:
        # Another program on the GPU spoils a measurement, but nothing that is tested here.
        if check.outcome == "fail" and check.name != "no-stranger":
            raise VgpubenchError(f"{check.detail.rstrip('.')}. {site.mend}")


def _doubts(checks: Sequence[Check]) -> list[str]:
    return [f"Note: {check.detail}" for check in checks if check.outcome != "pass"]
