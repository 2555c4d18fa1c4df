"""Serves small models with random weights, for the self-test and for `doctor`."""

import math
from functools import partial

import numpy as np

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.sites import SELF_TEST, Lacking
from vgpubench.kinds.common.loadgen_logs import SUMMARY, DamagedLog, loadgen_checks, read_logs
from vgpubench.kinds.common.serving.tenant_workload import Traffic
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.prepared import PreparationContext, PreparedWorkload
from vgpubench.kinds.inference.models.small import SMALL_MODELS, small_workload
from vgpubench.kinds.inference.providers import GPU_ONLY_PROVIDERS, precisions_of
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.kinds.self_test import Part, PartContext, TenantUnderTest, notes_on, raise_if_failed
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.providers import Provider
from vgpubench.spec.rulesets import RULESETS

_SERVING_TRAFFIC = Traffic("offline", min_duration_s=0, min_queries=32)
_CEILING_TRAFFIC = Traffic("offline", min_duration_s=2, min_queries=32)
_SMOKE_TEST_TRAFFIC = Traffic("single-stream", min_duration_s=1, min_queries=64)
_CEILING_BATCH_SIZE = 64


def provider_parts(on_gpu: bool, preparation: PreparationContext) -> list[Part]:
    """A part for each provider that computes on such a device, in each of its precisions."""
    onnx_providers: tuple[Provider, ...] = GPU_ONLY_PROVIDERS if on_gpu else ("cpu",)
    providers: list[Provider] = [*onnx_providers, "pytorch"]
    parts = []
    for provider in providers:
        for precision in precisions_of(provider):
            name = f"{provider} {precision}"
            if provider == "pytorch" and not on_gpu:
                name += " on the CPU"
            parts.append(Part(name, partial(_serve_small_models, provider, precision, on_gpu, preparation)))
    return parts


def ceiling_part(on_gpu: bool, preparation: PreparationContext) -> Part:
    """The part that shows how fast the harness can feed Triton."""
    return Part("harness ceiling", partial(_find_ceiling, on_gpu, preparation))


def smoke_test(tenant: TenantUnderTest, provider: Provider, preparation: PreparationContext) -> tuple[Check, EndedJob]:
    """Serve a small ResNet for a second, and check that Triton answered."""
    workload = small_workload("resnet50", provider, "fp32", tenant.ready.on_gpu, preparation)
    ended = tenant.run(_job(tenant, workload, _SMOKE_TEST_TRAFFIC), "resnet50")
    outcome = ended.outcome
    served = f"Triton {outcome.versions.get('triton')} answered rightly, with the provider {provider}"
    return Check.that("inference", outcome.error is None, str(outcome.error), served), ended


def _serve_small_models(
    provider: Provider, precision: Precision, on_gpu: bool, preparation: PreparationContext, context: PartContext
) -> list[str]:
    """Send both small models through Triton under LoadGen, and compare their outputs with the reference."""
    sentences = []
    notes = []
    with context.tenant(_any_workload_of(provider), on_gpu) as tenant:
        for model in SMALL_MODELS:
            workload = small_workload(model, provider, precision, on_gpu, preparation)
            ended = tenant.run_checked(_job(tenant, workload, _SERVING_TRAFFIC), model)
            raise_if_failed(loadgen_checks(_loadgen_result(ended)))
            details = {check.name: check.detail for check in ended.outcome.checks}
            sentences.append(f"A small {model}: {details['outputs']}")
            notes += notes_on(ended.outcome.checks)
    return [*sentences, *dict.fromkeys(notes)]


def _find_ceiling(on_gpu: bool, preparation: PreparationContext, context: PartContext) -> list[str]:
    """Measure the ceiling with the first provider that works. Any of them can serve the model that does nothing."""
    providers: list[Provider] = ["cuda" if on_gpu else "cpu", "pytorch"]
    failures = []
    lacks = []
    for provider in providers:
        try:
            return [_measure_ceiling(provider, on_gpu, preparation, context)]
        except VgpubenchError as failure:
            failures.append(failure)
        except Lacking as lack:
            lacks.append(lack)
    if failures:
        raise failures[0]
    raise lacks[0]


def _measure_ceiling(provider: Provider, on_gpu: bool, preparation: PreparationContext, context: PartContext) -> str:
    with context.tenant(_any_workload_of(provider), on_gpu) as tenant:
        resnet = small_workload("resnet50", provider, "fp32", on_gpu, preparation, _CEILING_BATCH_SIZE)
        ended = tenant.run_checked(_job(tenant, resnet.with_null_model(), _CEILING_TRAFFIC), provider)
    # LoadGen's verdict is left aside, because a run that finds its own rate may end too early for it.
    images_per_s = _loadgen_result(ended).samples_per_s or 0
    (image,) = resnet.metadata.signature.inputs
    image_bytes = math.prod(image.shape) * np.dtype(image.dtype).itemsize
    gigabytes_per_s = images_per_s * image_bytes / 1e9
    return f"{images_per_s:,.0f} images a second ({gigabytes_per_s:.1f} GB/s) reach a model that does nothing"


def _any_workload_of(provider: Provider) -> InferenceWorkload:
    """A workload to ask for a tenant with. Only its provider decides what the tenant has installed."""
    return InferenceWorkload(model="bert", provider=(provider,))


def _job(tenant: TenantUnderTest, workload: PreparedWorkload, traffic: Traffic) -> Job:
    untuned = TritonWorkload.untuned(tenant.ready, workload, RULESETS["quick"])
    return untuned.job(traffic, SELF_TEST, restart=True)


def _loadgen_result(ended: EndedJob) -> LoadGenResult:
    try:
        return read_logs(ended.folder / SUMMARY).result
    except DamagedLog as damage:
        raise VgpubenchError(f"LoadGen's log is damaged: {damage}. Is the disk full?") from damage
