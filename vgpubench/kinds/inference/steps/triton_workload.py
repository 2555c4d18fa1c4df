"""One tenant with a model that Triton serves: its job, its figures, and where its tuning starts."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import headline
from vgpubench.kinds.common.serving.tenant_workload import STALL_S, TenantWorkload, Traffic
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.inference.models.model import tolerance_of
from vgpubench.kinds.inference.models.own_data import BUILT_IN_LENGTHS
from vgpubench.kinds.inference.models.prepared import PreparedWorkload
from vgpubench.kinds.inference.models.repository_config import tenant_configs
from vgpubench.kinds.inference.models.triton_config import GRAPH_LENGTH_STEP, ModelSetup, engine_of, triton_config
from vgpubench.kinds.inference.providers import TENSORRT_PROVIDERS
from vgpubench.kinds.inference.runner.job import MODEL_NAME, PRECISIONS, RUNNER, InferenceJob, Precision, Serving
from vgpubench.kinds.inference.steps.triton_search import MAX_MERGED_IN_FLIGHT, TritonSearch
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import fingerprint
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import Answers, LoadGenResult, Mode
from vgpubench.schema.records import Bound, Metric, Tenant
from vgpubench.schema.sharing import memory_part
from vgpubench.spec.rulesets import Ruleset

_TENSOR_CORE_STEP = 8
_BATCH_PER_GB = 1.6
"""A search on a GPU starts at about this batch size for each GB of the tenant's memory: 16 on 10 GB, 128 on 80 GB."""
_BATCH_PER_CORE = 2
_MAX_CPU_START = 32
_SHM_FOR_HARNESSES = 0.5
"""The rest of `/dev/shm` is left for Triton, whose Python backend copies each request there."""


@dataclass(frozen=True)
class TritonWorkload(TenantWorkload[PreparedWorkload, Serving]):
    """One tenant with an inference workload."""

    may_send_in_place: bool = True
    """Whether Triton may read Offline's samples in place. Otherwise each is copied into its request."""

    @classmethod
    def untuned(cls, tenant: ReadyTenant, prepared: PreparedWorkload, ruleset: Ruleset) -> Self:
        """Serve the workload as the scenario says, and otherwise with settings that suit most tenants."""
        return cls(
            tenant, prepared, ruleset.at_percentile(prepared.own_percentile), _first_serving(prepared, "offline")
        )

    def for_single_stream(self) -> Self:
        return replace(self, serving=_first_serving(self.prepared, "single-stream"))

    def with_null_model(self) -> Self:
        return replace(self, prepared=self.prepared.with_null_model())

    @property
    def tuned_for(self) -> tuple[object, ...]:
        return *super().tuned_for, self.prepared.cuda_graphs

    def starting_serving(self, profile: Profile, scenario_gpus: int | None) -> Serving:
        """A batch that suits the tenant's size."""
        prepared = self.prepared
        if "batch_size" in prepared.fixed_serving:
            return self.serving
        if prepared.on_gpu:
            memory_gb = profile.memory_gb * memory_part(profile.sharing) or _part_of_gpu_memory_gb(
                self.tenant.info, scenario_gpus or 1
            )
            suitable = _BATCH_PER_GB * memory_gb if memory_gb else self.serving.batch_size
        else:
            suitable = min(_BATCH_PER_CORE * (self.tenant.info.cores or 1), _MAX_CPU_START)
        batch_size = 2 ** max(round(math.log2(suitable)), 0)
        batch_size = min(batch_size, prepared.metadata.largest_batch or batch_size)
        return self.serving.model_copy(update={"batch_size": batch_size})

    def serving_search(self, start: Serving) -> TritonSearch:
        repository = self.prepared.metadata.repository
        return TritonSearch(
            start=start,
            fixed=self.prepared.fixed_serving,
            budget=self.ruleset.tuning_trials,
            largest_batch=self.prepared.metadata.largest_batch,
            cores=None if self.prepared.on_gpu else self.tenant.info.cores or 1,
            merges_requests=repository is not None and repository.merges_requests,
        )

    def accuracy(self) -> Traffic:
        """Every sample once, with the answers logged."""
        answers: Answers = "class" if self.prepared.metadata.task == "images" else "outputs"
        return Traffic("offline", min_duration_s=0, min_queries=self.prepared.samples.count, answers=answers)

    def details(self, ended: EndedJob, **shared: Any) -> InferenceDetails:
        job: InferenceJob = ended.job.details
        details = InferenceDetails(
            settings=job.loadgen,
            provider=job.provider,
            trace=ended.outcome.details,
            own_percentile=self.prepared.own_percentile,
            hub_name=self.prepared.hub_name,
            data_file=self.prepared.data_file,
            **shared,
        )
        if not details.bound_unmet or details.loadgen is None:
            return details
        percentile = self.ruleset.percentile
        measured_ms = details.latency_ms(percentile)
        bound = Bound(name="latency", percentile=percentile, limit_ms=self.bound_ms, measured_ms=measured_ms)
        return details.model_copy(update={"unmet_bound": bound})

    def headline(self, traffic: Traffic, logged: LoadGenResult) -> Metric | None:
        rules = self.ruleset
        if rules.server_headline != "target":
            return headline(traffic.mode, logged, rules.server_headline, rules.single_stream_headline)
        measured = headline(traffic.mode, logged, "completed", rules.single_stream_headline)
        if measured is None or traffic.mode != "server":
            return measured
        return measured.model_copy(update={"name": "target samples per second", "value": traffic.qps})

    def no_rate(self) -> Metric:
        name = f"{self.ruleset.server_headline} samples per second"
        return Metric(name=name, unit="samples/s", better="higher", value=0)

    def job(self, traffic: Traffic, measurement_id: str, restart: bool) -> Job:
        link = self.tenant.link
        prepared = self.prepared
        repository = prepared.metadata.repository
        if repository is None:
            setup = self._model_setup()
            model_name = MODEL_NAME
            configs = {model_name: triton_config(setup)}
            engine = engine_of(setup)
        else:
            model_name = repository.name
            configs = tenant_configs(repository, self.serving.instances, prepared.on_gpu, self.tenant.info.cores or 1)
            engine = None
        details = InferenceJob(
            model_folder=link.upload(prepared.model.folder),
            samples_folder=link.upload(prepared.samples.folder),
            reference_folder=link.upload(prepared.references),
            reference_runtime=prepared.reference_runtime,
            signature=prepared.metadata.signature,
            model_name=model_name,
            triton_config=configs[model_name],
            called_configs={name: text for name, text in configs.items() if name != model_name},
            engine=engine,
            cuda_graphs=prepared.cuda_graphs,
            provider=prepared.provider,
            on_gpu=prepared.on_gpu,
            serving=self.serving,
            loadgen=self._loadgen_settings(traffic, measurement_id),
            tolerance=tolerance_of(prepared.info.precision or "fp32", prepared.on_gpu),
            pad_multiple=self._pad_multiple(),
            shm_share=self._shm_share(traffic),
            warmup_s=self.ruleset.warmup_s,
            stall_s=STALL_S,
            restart=restart,
        )
        # TensorRT picks its kernels by timing them, so nothing else may start on the GPU while it builds an engine.
        return Job(runner=RUNNER, details=details, starts_alone=details.engine is not None)

    def _model_setup(self) -> ModelSetup:
        prepared = self.prepared
        assert prepared.provider != "repository", "its models bring their own configurations"
        precision = prepared.info.precision or "fp32"
        if precision not in PRECISIONS:  # a file with narrower weights, which it widens itself
            precision = "fp16"
        return ModelSetup(
            signature=prepared.metadata.signature,
            serving=self.serving,
            provider=prepared.provider,
            on_gpu=prepared.on_gpu,
            precision=cast(Precision, precision),
            cores=self.tenant.info.cores or 1,
            engine_folder=self._engine_folder(),
            cuda_graphs=prepared.cuda_graphs,
            lengths=prepared.lengths,
        )

    def _engine_folder(self) -> str | None:
        """A folder that is equal for tenants that can run the same TensorRT engine. None for the other providers."""
        info = self.tenant.info
        prepared = self.prepared
        if prepared.provider not in TENSORRT_PROVIDERS:
            return None
        assert info.device is not None, "TensorRT's tenants are on lab machines, whose devices are read first"
        device: tuple[object, ...] = (info.profile, info.device.pci_id, info.device.driver)
        if info.sharing is not None:  # kernels are chosen for the SMs and the memory that the builder has
            device = (*device, info.sharing.thread_percent, info.sharing.memory_percent)
        built_from: tuple[object, ...] = (prepared.provider, prepared.model.folder.name, self.serving.batch_size)
        if prepared.lengths != BUILT_IN_LENGTHS:
            built_from = (*built_from, prepared.lengths)
        return f"{self.tenant.engines}/{fingerprint(device, built_from)}"

    def _shm_share(self, traffic: Traffic) -> float:
        """The part of `/dev/shm` that it may fill to use samples in place. Its neighbours may be sharing the rest."""
        if traffic.answers or not self.may_send_in_place:  # an accuracy run sends each sample only once
            return 0
        return _SHM_FOR_HARNESSES * min(self.tenant.info.share or 1, 1)

    def _pad_multiple(self) -> int:
        """A batch's sequences are padded to a multiple of this length."""
        if not self.prepared.metadata.takes_padding:
            return 1
        if self.prepared.cuda_graphs:
            return GRAPH_LENGTH_STEP
        return _TENSOR_CORE_STEP if self.prepared.on_gpu else 1


def _part_of_gpu_memory_gb(tenant: Tenant, scenario_gpus: int) -> float | None:
    """A tenant's part of the memory of a GPU that it sees whole. None if that is not known."""
    if tenant.device is None or not tenant.device.memory_mib:
        return None
    part_of_its_gpu = min((tenant.share or 1) * scenario_gpus, 1)
    if tenant.sharing is not None:
        part_of_its_gpu = memory_part(tenant.sharing)
    return part_of_its_gpu * tenant.device.memory_mib / 1024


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
    in_flight = 2 * instances
    repository = prepared.metadata.repository
    triton_forms_batches = repository is not None and repository.merges_requests and not prepared.metadata.batches
    if triton_forms_batches:
        in_flight = min(in_flight * batch_size, MAX_MERGED_IN_FLIGHT)
    return Serving(
        batch_size=fixed.get("batch_size", batch_size),
        instances=instances,
        in_flight=fixed.get("in_flight", in_flight),
    )
