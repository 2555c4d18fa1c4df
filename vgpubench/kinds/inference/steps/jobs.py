"""Writes the job for one tenant: its traffic under a ruleset, and how it is served."""

import math
from dataclasses import dataclass, replace
from typing import cast

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.inference.details import Tuning
from vgpubench.kinds.inference.models.prepared import Prepared
from vgpubench.kinds.inference.models.triton_config import GRAPH_LENGTH_STEP, ModelSetup, engine_of, triton_config
from vgpubench.kinds.inference.providers import TENSORRT_PROVIDERS
from vgpubench.kinds.inference.runner.job import EXACT, InferenceJob, Precision, Serving
from vgpubench.schema.base import fingerprint
from vgpubench.schema.loadgen import OFFLINE_SLACK, Answers, LoadGenSettings, Mode, Seeds
from vgpubench.spec.rulesets import Ruleset

_STALL_S = 120
_TENSOR_CORE_STEP = 8
_SINGLE_STREAM_PERCENTILE = 90
_SINGLE_STREAM_QUERIES = 64
"""The fewest for which LoadGen's early stopping gives an estimate."""
_TOLERANCES = {"fp32": 3e-2, "fp16": 5e-2, "int8": 0.25}
"""GPUs multiply FP32 matrices in TF32, and every provider rounds the smaller types in its own way."""


@dataclass(frozen=True)
class Traffic:
    mode: Mode
    min_duration_s: float
    min_queries: int
    qps: float | None = None
    rate_limit_qps: float | None = None
    answers: Answers | None = None


@dataclass(frozen=True)
class Seat:
    """One tenant with its workload."""

    tenant: ReadyTenant
    workload: Prepared
    rules: Ruleset
    serving: Serving
    tuning: Tuning | None = None
    ceiling: float | None = None

    @classmethod
    def untuned(cls, tenant: ReadyTenant, workload: Prepared, rules: Ruleset, mode: Mode = "offline") -> "Seat":
        """Served as the scenario says, and otherwise as every search begins."""
        if mode == "single-stream":
            batch_size, instances = 1, 1
        elif workload.on_gpu:
            batch_size, instances = 32, 2
        else:
            batch_size, instances = 2, 1
        batch_size = min(batch_size, workload.facts.largest_batch or batch_size)
        fixed = workload.fixed_serving
        instances = fixed.get("instances", min(instances, fixed.get("in_flight", instances)))
        start = {"batch_size": batch_size, "instances": instances, "in_flight": 2 * instances}
        return cls(tenant, workload, rules, Serving(**start | fixed))

    @property
    def bound_ms(self) -> float:
        assert self.workload.rules.bound_ms is not None, "a scenario with Server mode has one"
        return self.workload.rules.bound_ms

    def doing_nothing(self) -> "Seat":
        """For the harness's ceiling."""
        return replace(self, workload=self.workload.doing_nothing())

    def stage(self) -> None:
        """Copy the workload's files ahead of the first job, which would copy them one tenant at a time."""
        for folder in self.workload.folders:
            self.tenant.link.stage(folder)

    def accuracy(self) -> Traffic:
        answers: Answers = "class" if self.workload.facts.task == "images" else "outputs"
        return Traffic("offline", 0, self.workload.samples.count, answers=answers)

    def calibration(self) -> Traffic:
        return Traffic("offline", self.rules.calibration_s, min(self.workload.rules.library, 64))

    def offline(self, calibrated_qps: float) -> Traffic:
        """Whole passes over the library, so that every tenant and repeat gets the same mix of lengths."""
        qps, library = calibrated_qps * self.rules.offline_margin, self.workload.rules.library
        samples = max(self.workload.rules.offline_samples, OFFLINE_SLACK * qps * self.rules.min_duration_s)
        return Traffic("offline", self.rules.min_duration_s, math.ceil(samples / library) * library, qps)

    def single_stream(self) -> Traffic:
        return Traffic("single-stream", self.rules.min_duration_s, self.rules.single_stream_queries)

    def probe(self, qps: float | None) -> Traffic:
        """Sized by query count, so that a small slice's percentile is as sure as a large one's."""
        if qps is None:
            return Traffic("single-stream", self.rules.probe_min_s, _SINGLE_STREAM_QUERIES)
        affordable = max(round(qps * self.rules.probe_max_s), self.rules.probe_queries // 50, 20)
        return Traffic("server", self.rules.probe_min_s, min(self.rules.probe_queries, affordable), qps)

    def confirmation(self, qps: float | None, limit_qps: float | None) -> Traffic:
        if qps is None:
            return self.single_stream()
        return Traffic("server", self.rules.min_duration_s, self.rules.server_queries, qps, limit_qps)

    def job(self, traffic: Traffic, occasion: object, restart: bool) -> InferenceJob:
        """`occasion` is anything that tells this measurement from the others. It decides the seeds."""
        tenant, workload, serving = self.tenant, self.workload, self.serving
        seeds = {use: int(fingerprint(tenant.info.name, occasion, use)[:8], 16) for use in Seeds.model_fields}
        precision = cast(Precision, workload.info.precision or "fp32")
        setup = ModelSetup(
            signature=workload.facts.signature,
            serving=serving,
            provider=workload.provider,
            on_gpu=workload.on_gpu,
            precision=precision,
            cores=tenant.info.cores or 1,
            engine_folder=self._engine_folder(),
            cuda_graphs=workload.cuda_graphs,
        )
        return InferenceJob(
            model_folder=tenant.link.stage(workload.model.folder),
            samples_folder=tenant.link.stage(workload.samples.folder),
            reference_folder=tenant.link.stage(workload.references),
            reference_runtime=workload.reference_runtime,
            signature=workload.facts.signature,
            triton_config=triton_config(setup),
            engine=engine_of(setup),
            cuda_graphs=workload.cuda_graphs,
            provider=workload.provider,
            on_gpu=workload.on_gpu,
            serving=serving,
            loadgen=LoadGenSettings(
                mode=traffic.mode,
                min_duration_s=traffic.min_duration_s,
                min_queries=traffic.min_queries,
                qps=traffic.qps,
                latency_bound_ms=workload.rules.bound_ms if traffic.mode == "server" else None,
                percentile=self.rules.percentile if traffic.mode == "server" else _SINGLE_STREAM_PERCENTILE,
                seeds=Seeds(**seeds),
                answers=traffic.answers,
            ),
            tolerance=EXACT if precision == "fp32" and not workload.on_gpu else _TOLERANCES[precision],
            pad_multiple=self._pad_multiple(),
            warmup_s=self.rules.warmup_s,
            stall_s=_STALL_S,
            restart=restart,
        )

    def _engine_folder(self) -> str | None:
        """Equal for tenants that can run the same TensorRT engine. None for the other providers."""
        info, workload = self.tenant.info, self.workload
        if workload.provider not in TENSORRT_PROVIDERS:
            return None
        assert info.device is not None, "TensorRT's tenants are on lab machines, whose devices are read first"
        device = (info.profile, info.device.pci_id, info.device.driver)
        built_from = (workload.provider, workload.model.folder.name, self.serving.batch_size)
        return f"{self.tenant.engines}/{fingerprint(device, built_from)}"

    def _pad_multiple(self) -> int:
        if self.workload.cuda_graphs:
            return GRAPH_LENGTH_STEP
        return _TENSOR_CORE_STEP if self.workload.on_gpu else 1
