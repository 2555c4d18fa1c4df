"""Writes the job for one tenant: its traffic under a ruleset, and how it is served."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.arrivals import typical_seed
from vgpubench.kinds.inference.details import Tuning
from vgpubench.kinds.inference.models.prepared import PreparedWorkload
from vgpubench.kinds.inference.models.triton_config import GRAPH_LENGTH_STEP, ModelSetup, engine_of, triton_config
from vgpubench.kinds.inference.providers import TENSORRT_PROVIDERS
from vgpubench.kinds.inference.runner.job import EXACT_TOLERANCE, RUNNER, InferenceJob, Precision, Serving
from vgpubench.schema.base import fingerprint
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import OFFLINE_SLACK, Answers, LoadGenSettings, Mode, Seeds
from vgpubench.spec.rulesets import Ruleset

_STALL_S = 120
_TENSOR_CORE_STEP = 8
_CALIBRATION_SAMPLES = 64
_UNLOADED_QUERIES = 16
_CURVE_QUERIES = 10
_SINGLE_STREAM_PERCENTILE = 90
_SINGLE_STREAM_QUERIES = 64
"""The fewest for which LoadGen's early stopping gives an estimate."""
_TOLERANCES = {"fp32": 3e-2, "fp16": 5e-2, "int8": 0.25}
"""GPUs multiply FP32 matrices in TF32, and every provider rounds the smaller types in its own way."""


@dataclass(frozen=True)
class Traffic:
    """The queries that LoadGen sends to one tenant in one measurement."""

    mode: Mode
    min_duration_s: float
    min_queries: int
    qps: float | None = None
    """Server: the rate to send. Offline: the rate expected, or None to take it from the warm-up."""
    rate_limit_qps: float | None = None
    """Server: the upper end of the search's bracket."""
    answers: Answers | None = None
    """Set for LoadGen's accuracy mode."""


@dataclass(frozen=True)
class TenantWorkload:
    """One tenant with its workload, and what has been found about serving it."""

    tenant: ReadyTenant
    prepared: PreparedWorkload
    ruleset: Ruleset
    serving: Serving
    tuning: Tuning | None = None
    """The search that chose `serving`."""
    tuning_edges: tuple[str, ...] = ()
    """In words, where `serving` lies at the edge of what that search tried."""
    ceiling: float | None = None
    """What the harness reaches here with a model that does nothing."""

    @classmethod
    def untuned(cls, tenant: ReadyTenant, prepared: PreparedWorkload, ruleset: Ruleset, mode: Mode = "offline") -> Self:
        """Serve the workload as the scenario says, and otherwise with settings that suit most tenants."""
        return cls(tenant, prepared, ruleset, _first_serving(prepared, mode))

    @property
    def bound_ms(self) -> float:
        """The latency bound of Server mode."""
        assert self.prepared.model_rules.bound_ms is not None, "a scenario with Server mode has one"
        return self.prepared.model_rules.bound_ms

    def with_null_model(self) -> Self:
        """The same samples and replies, from a model that does nothing. It shows the harness's ceiling."""
        return replace(self, prepared=self.prepared.with_null_model())

    def upload_files(self) -> None:
        """Send the tenant the model, the samples and the reference outputs, if it lacks them."""
        for folder in self.prepared.folders:
            self.tenant.link.upload(folder)

    def accuracy(self) -> Traffic:
        """Every sample once, with the answers logged."""
        answers: Answers = "class" if self.prepared.metadata.task == "images" else "outputs"
        return Traffic("offline", min_duration_s=0, min_queries=self.prepared.samples.count, answers=answers)

    def calibration(self) -> Traffic:
        """A short Offline run, which shows the rate to expect of a full one."""
        samples = min(self.prepared.model_rules.library, _CALIBRATION_SAMPLES)
        return Traffic("offline", self.ruleset.calibration_s, samples)

    def offline(self, calibrated_qps: float) -> Traffic:
        """A full Offline run. It makes whole passes over the library, so that every run has the same mix of lengths."""
        expected_qps = calibrated_qps * self.ruleset.offline_margin
        samples_for_duration = OFFLINE_SLACK * expected_qps * self.ruleset.min_duration_s
        samples = max(self.prepared.model_rules.offline_samples, samples_for_duration)
        library_size = self.prepared.model_rules.library
        passes = math.ceil(samples / library_size)
        return Traffic("offline", self.ruleset.min_duration_s, passes * library_size, expected_qps)

    def single_stream(self) -> Traffic:
        """A full run of one query at a time."""
        return Traffic("single-stream", self.ruleset.min_duration_s, self.ruleset.single_stream_queries)

    def probe(self, qps: float | None) -> Traffic:
        """A short Server run at this rate, or without a rate, of one query at a time.

        It is sized by query count, so that a small slice's percentile is as sure as a large one's.
        """
        rules = self.ruleset
        if qps is None:
            return Traffic("single-stream", rules.probe_min_s, _SINGLE_STREAM_QUERIES)
        fewest_queries = max(rules.probe_queries // 50, 20)
        queries_in_time = max(round(qps * rules.probe_max_s), fewest_queries)
        return Traffic("server", rules.probe_min_s, min(rules.probe_queries, queries_in_time), qps)

    def unloaded(self) -> Traffic:
        """A short run of one query at a time, which shows the latency without any queue."""
        return Traffic("single-stream", self.ruleset.calibration_s, _UNLOADED_QUERIES)

    def curve_probe(self, qps: float, duration_s: float | None = None) -> Traffic:
        """A Server run for the curve of latency against load. No rate is chosen by it, so it is sized by time."""
        return Traffic("server", duration_s or self.ruleset.probe_min_s, _CURVE_QUERIES, qps)

    def server_repeat(self, qps: float | None, limit_qps: float | None) -> Traffic:
        """A full Server run at the rate that the search found, or if it found none, of one query at a time."""
        if qps is None:
            return self.single_stream()
        return Traffic("server", self.ruleset.min_duration_s, self.ruleset.server_queries, qps, limit_qps)

    def job(self, traffic: Traffic, measurement_id: str, restart: bool) -> Job:
        """The tenant's job in one measurement. With `restart`, it gets a new Triton that serves no other job."""
        link = self.tenant.link
        prepared = self.prepared
        setup = self._model_setup()
        is_exact = setup.precision == "fp32" and not prepared.on_gpu
        details = InferenceJob(
            model_folder=link.upload(prepared.model.folder),
            samples_folder=link.upload(prepared.samples.folder),
            reference_folder=link.upload(prepared.references),
            reference_runtime=prepared.reference_runtime,
            signature=prepared.metadata.signature,
            triton_config=triton_config(setup),
            engine=engine_of(setup),
            cuda_graphs=prepared.cuda_graphs,
            provider=prepared.provider,
            on_gpu=prepared.on_gpu,
            serving=self.serving,
            loadgen=self._loadgen_settings(traffic, measurement_id),
            tolerance=EXACT_TOLERANCE if is_exact else _TOLERANCES[setup.precision],
            pad_multiple=self._pad_multiple(),
            warmup_s=self.ruleset.warmup_s,
            stall_s=_STALL_S,
            restart=restart,
        )
        # TensorRT picks its kernels by timing them, so nothing else may start on the GPU while it builds an engine.
        return Job(runner=RUNNER, details=details, starts_alone=details.engine is not None)

    def _model_setup(self) -> ModelSetup:
        prepared = self.prepared
        return ModelSetup(
            signature=prepared.metadata.signature,
            serving=self.serving,
            provider=prepared.provider,
            on_gpu=prepared.on_gpu,
            precision=cast(Precision, prepared.info.precision or "fp32"),
            cores=self.tenant.info.cores or 1,
            engine_folder=self._engine_folder(),
            cuda_graphs=prepared.cuda_graphs,
        )

    def _loadgen_settings(self, traffic: Traffic, measurement_id: str) -> LoadGenSettings:
        is_server = traffic.mode == "server"
        return LoadGenSettings(
            mode=traffic.mode,
            min_duration_s=traffic.min_duration_s,
            min_queries=traffic.min_queries,
            qps=traffic.qps,
            latency_bound_ms=self.prepared.model_rules.bound_ms if is_server else None,
            percentile=self.ruleset.percentile if is_server else _SINGLE_STREAM_PERCENTILE,
            seeds=self._seeds(traffic, measurement_id),
            answers=traffic.answers,
        )

    def _seeds(self, traffic: Traffic, measurement_id: str) -> Seeds:
        """Seeds differ by tenant and measurement, or equal tenants would replay the same bursts."""
        seeds = {}
        for use in Seeds.model_fields:
            digest = fingerprint(self.tenant.info.name, measurement_id, use)
            seeds[use] = int(digest[:8], 16)
        rules = self.ruleset
        if rules.typical_arrivals and traffic.mode == "server":
            assert traffic.qps is not None
            queries = max(traffic.min_queries, round(traffic.qps * traffic.min_duration_s))
            seeds["schedule"] = typical_seed(seeds["schedule"], queries, rules.full_server_queries(traffic.qps))
        return Seeds(**seeds)

    def _engine_folder(self) -> str | None:
        """A folder that is equal for tenants that can run the same TensorRT engine. None for the other providers."""
        info = self.tenant.info
        prepared = self.prepared
        if prepared.provider not in TENSORRT_PROVIDERS:
            return None
        assert info.device is not None, "TensorRT's tenants are on lab machines, whose devices are read first"
        device = (info.profile, info.device.pci_id, info.device.driver)
        built_from = (prepared.provider, prepared.model.folder.name, self.serving.batch_size)
        return f"{self.tenant.engines}/{fingerprint(device, built_from)}"

    def _pad_multiple(self) -> int:
        """A batch's sequences are padded to a multiple of this length."""
        if self.prepared.cuda_graphs:
            return GRAPH_LENGTH_STEP
        return _TENSOR_CORE_STEP if self.prepared.on_gpu else 1


def peers_of(tenants: Sequence[TenantWorkload], position: int) -> list[int]:
    """The positions of the tenants that have this one's profile and workload. It is among them."""
    identities = [(each.tenant.info.profile, each.prepared.info) for each in tenants]
    return [other for other, identity in enumerate(identities) if identity == identities[position]]


def _first_serving(prepared: PreparedWorkload, mode: Mode) -> Serving:
    if mode == "single-stream":
        batch_size = 1
        instances = 1
    elif prepared.on_gpu:
        batch_size = 32
        instances = 2
    else:
        batch_size = 2
        instances = 1
    if prepared.metadata.largest_batch:
        batch_size = min(batch_size, prepared.metadata.largest_batch)

    fixed = prepared.fixed_serving
    if "instances" in fixed:
        instances = fixed["instances"]
    elif "in_flight" in fixed:
        instances = min(instances, fixed["in_flight"])
    return Serving(
        batch_size=fixed.get("batch_size", batch_size),
        instances=instances,
        in_flight=fixed.get("in_flight", 2 * instances),
    )
