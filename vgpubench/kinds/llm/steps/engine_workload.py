"""One tenant with a language model: its job, its figures, and where its tuning starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.serving.details import ServingDetails
from vgpubench.kinds.common.serving.tenant_workload import STALL_S, TenantWorkload, Traffic
from vgpubench.kinds.llm.details import LlmDetails
from vgpubench.kinds.llm.engines import launch
from vgpubench.kinds.llm.keys import SERVING_KEYS
from vgpubench.kinds.llm.models.prepared import PreparedLlm
from vgpubench.kinds.llm.runner.job import RUNNER, LlmJob, Serving
from vgpubench.kinds.llm.steps.engine_search import EngineSearch
from vgpubench.kinds.llm.steps.greedy import Continuations, greedy_check
from vgpubench.kinds.reader import TOKENS_PER_S
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings
from vgpubench.schema.records import Metric, WorkloadInfo
from vgpubench.spec.rulesets import ModelRules, Ruleset

_SEQUENCES_PER_CORE = 4
_MOST_STARTING_SEQUENCES = 256
_GPU_BATCHED_TOKENS = 4096
_CPU_BATCHED_TOKENS = 512
_OFFLINE_FILLS = 4
"""An Offline run fills the engine at least this often. A shorter one would mostly time its start and its end."""


@dataclass(frozen=True)
class ServedLlm:
    """A prepared language model under a ruleset, as the steps of a served model see it."""

    llm: PreparedLlm
    model_rules: ModelRules
    has_own_bound: bool = True

    @classmethod
    def under(cls, llm: PreparedLlm, ruleset: Ruleset) -> Self:
        """Its one bound is the first token's. `LlmDetails.latencies_ms` scales the later tokens' times to that."""
        library = min(ruleset.own_model.library, len(llm.output_lengths))
        return cls(llm, ModelRules(bound_ms=llm.point.workload.ttft_ms, library=library, offline_samples=library))

    @property
    def info(self) -> WorkloadInfo:
        return self.llm.info

    @property
    def provider(self) -> str:
        return self.llm.engine

    @property
    def folders(self) -> tuple[Path, ...]:
        engine = (self.llm.engine_folder,) if self.llm.engine_folder else ()
        return self.llm.model_folder, self.llm.prompts_folder, *engine

    @property
    def given_serving(self) -> dict[str, int]:
        """The serving settings that the scenario gives."""
        return {key: int(value) for key, value in self.llm.point.values.items() if key in SERVING_KEYS}

    @property
    def fixed_serving(self) -> dict[str, int]:
        """Those, and with a value of 0, the ones that the user's own engine is never told."""
        return dict.fromkeys(self.llm.unused_serving_keys, 0) | self.given_serving


@dataclass(frozen=True)
class EngineWorkload(TenantWorkload[ServedLlm, Serving]):
    """One tenant with an LLM workload."""

    reference: Continuations | None = None
    """What its greedy continuations are checked against."""
    is_costless: bool = False
    """Whether the costless server stands in for the engine."""

    @classmethod
    def untuned(cls, tenant: ReadyTenant, llm: PreparedLlm, ruleset: Ruleset, reference: Continuations | None) -> Self:
        """Serve the model as the scenario says, and otherwise with as many sequences as suit the tenant's size."""
        served = ServedLlm.under(llm, ruleset)
        suitable = _MOST_STARTING_SEQUENCES if tenant.on_gpu else _SEQUENCES_PER_CORE * (tenant.info.cores or 1)
        settings = {
            "sequences": min(suitable, llm.sequences_that_fit(tenant) or suitable, _MOST_STARTING_SEQUENCES),
            "batched_tokens": _GPU_BATCHED_TOKENS if tenant.on_gpu else _CPU_BATCHED_TOKENS,
        }
        return cls(tenant, served, ruleset, Serving(**settings | served.given_serving), reference=reference)

    def with_null_model(self) -> Self:
        return replace(self, is_costless=True)

    @property
    def units_per_query(self) -> float:
        return fmean(self.prepared.llm.output_lengths[: self.prepared.model_rules.library])

    @property
    def fewest_offline_queries(self) -> int:
        return _OFFLINE_FILLS * self.serving.sequences

    @property
    def tuned_for(self) -> tuple[object, ...]:
        llm = self.prepared.llm
        return *super().tuned_for, llm.info.precision, llm.image, llm.own_engine, llm.point.workload.tpot_ms

    def starting_serving(self, profile: Profile, scenario_gpus: int | None) -> Serving:
        return self.serving

    def serving_search(self, start: Serving) -> EngineSearch:
        fitting = self.prepared.llm.sequences_that_fit(self.tenant)
        return EngineSearch(start, self.prepared.fixed_serving, self.ruleset.tuning_trials, fitting)

    def job(self, traffic: Traffic, measurement_id: str, restart: bool) -> Job:
        llm = self.prepared.llm
        details = LlmJob(
            engine=None if self.is_costless else launch(llm, self.tenant, self.serving),
            prompts_folder=self.tenant.link.upload(llm.prompts_folder),
            library_size=self.prepared.model_rules.library,
            on_gpu=self.tenant.on_gpu and not self.is_costless,
            serving=self.serving,
            loadgen=self._loadgen_settings(traffic, measurement_id),
            warmup_s=self.ruleset.warmup_s,
            stall_s=STALL_S,
            restart=restart,
            sends_greedy_prompts=not self.is_costless and (restart or self.reference is None),
        )
        # vLLM sizes its cache by how the GPU's free memory changes as it starts, so no neighbour may start meanwhile.
        shares_its_gpu = details.on_gpu and self.tenant.info.sharing is not None
        return Job(runner=RUNNER, details=details, starts_alone=shares_its_gpu)

    def details(self, ended: EndedJob, **shared: Any) -> LlmDetails:
        job: LlmJob = ended.job.details
        return LlmDetails(
            settings=job.loadgen,
            engine=self.prepared.provider,
            counts=ended.outcome.details,
            **shared,
        )

    def headline(self, traffic: Traffic, logged: LoadGenResult) -> Metric | None:
        """Output tokens a second: as LoadGen counts them, or those of a confirmed rate if the ruleset says so."""
        if traffic.mode == "single-stream":
            mean_ms = logged.latency_ms.get("mean")
            return _tokens_per_s(1000 * self.units_per_query / mean_ms) if mean_ms else None
        if logged.tokens_per_s is None:
            return None
        if traffic.mode == "offline":
            return _tokens_per_s(logged.tokens_per_s)
        is_probe = traffic.rate_limit_qps is None  # it may send far more than the engine can serve
        if self.ruleset.server_headline == "target" and not is_probe:
            assert traffic.qps is not None
            return _tokens_per_s(traffic.qps * self.units_per_query, self._server_figure)
        return _tokens_per_s(logged.tokens_per_s, "completed ")

    def no_rate(self) -> Metric:
        return _tokens_per_s(0, self._server_figure)

    def own_checks(self, details: ServingDetails[Serving]) -> list[Check]:
        assert isinstance(details, LlmDetails)
        if details.counts is None or not details.counts.greedy_texts:
            return []
        return [greedy_check(details.counts.greedy_texts, self.reference)]

    def describe_bound(self, details: ServingDetails[Serving]) -> tuple[str, str]:
        assert details.loadgen is not None
        workload = self.prepared.llm.point.workload
        percentile = f"p{self.ruleset.percentile:g}"
        first_ms = details.loadgen.ttft_ms[percentile]
        each_ms = details.loadgen.tpot_ms[percentile]
        bounds = f"{workload.ttft_ms:g} ms to the first token and {workload.tpot_ms:g} ms for each later one"
        return bounds, f"{percentile} is {first_ms:.4g} ms and {each_ms:.4g} ms"

    @property
    def _server_figure(self) -> str:
        return "target " if self.ruleset.server_headline == "target" else "completed "

    def _loadgen_settings(self, traffic: Traffic, measurement_id: str) -> LoadGenSettings:
        settings = super()._loadgen_settings(traffic, measurement_id)
        if traffic.mode == "offline":
            return settings
        workload = self.prepared.llm.point.workload
        bounds = {"latency_bound_ms": None, "ttft_bound_ms": workload.ttft_ms, "tpot_bound_ms": workload.tpot_ms}
        return settings.model_copy(update=bounds)


def _tokens_per_s(value: float, figure: str = "") -> Metric:
    return Metric(name=f"{figure}output tokens per second", unit=TOKENS_PER_S, better="higher", value=value)
