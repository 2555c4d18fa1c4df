"""One tenant with its workload: its traffic under a ruleset, and what a kind must say of serving it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.arrivals import typical_seed
from vgpubench.kinds.common.serving.details import S, ServingDetails, Tuning
from vgpubench.kinds.common.serving.serving_search import ServingSearch
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import OFFLINE_SLACK, Answers, LoadGenResult, LoadGenSettings, Mode, Seeds
from vgpubench.schema.records import Metric, WorkloadInfo
from vgpubench.spec.rulesets import ModelRules, Ruleset

STALL_S = 120
"""How long a server may owe a reply."""

_CALIBRATION_SAMPLES = 64
_UNLOADED_QUERIES = 16
_CURVE_QUERIES = 10
_SINGLE_STREAM_PERCENTILE = 90
_SINGLE_STREAM_QUERIES = 64
"""The fewest for which LoadGen's early stopping gives an estimate."""


class Prepared(Protocol):
    """What the steps need to know of a workload whose files are ready."""

    @property
    def info(self) -> WorkloadInfo: ...

    @property
    def provider(self) -> str: ...

    @property
    def model_rules(self) -> ModelRules: ...

    @property
    def has_own_bound(self) -> bool:
        """Whether its Server bound comes from the scenario, and not from the ruleset."""

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders to copy to a tenant."""

    @property
    def fixed_serving(self) -> dict[str, int]:
        """The serving settings that tuning may not change."""


P = TypeVar("P", bound=Prepared)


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
    is_background: bool = False
    """Whether it is there to load a neighbour."""


@dataclass(frozen=True)
class TenantWorkload(ABC, Generic[P, S]):
    """One tenant with its workload, and what has been found about serving it. Each kind has a subclass."""

    tenant: ReadyTenant
    prepared: P
    ruleset: Ruleset
    serving: S
    tuning: Tuning[S] | None = None
    """The search that chose `serving`."""
    tuning_edges: tuple[str, ...] = ()
    """In words, where `serving` lies at the edge of what that search tried."""
    ceiling: float | None = None
    """What the harness reaches here with a model that does nothing."""
    campaign_bound_ms: float | None = None
    """The Server bound, if the campaign has set it from a measured latency."""

    # What each kind supplies

    @abstractmethod
    def job(self, traffic: Traffic, measurement_id: str, restart: bool) -> Job:
        """The tenant's job in one measurement. With `restart`, it gets a new server that serves no other job."""

    @abstractmethod
    def details(self, ended: EndedJob, **shared: Any) -> ServingDetails[S]:
        """The details of its job's record. `shared` has the fields that the steps fill in for every kind."""

    @abstractmethod
    def headline(self, traffic: Traffic, logged: LoadGenResult) -> Metric | None:
        """The figure of a run. None if LoadGen's logs lack it."""

    @abstractmethod
    def no_rate(self) -> Metric:
        """The figure of a Server result that meets its bound at no rate."""

    @abstractmethod
    def with_null_model(self) -> Self:
        """The same queries and replies, from a model that does nothing. It shows the harness's ceiling."""

    @abstractmethod
    def starting_serving(self, profile: Profile, scenario_gpus: int | None) -> S:
        """Where the Offline tuning begins. A large profile would otherwise spend its trials on growing."""

    @abstractmethod
    def serving_search(self, start: S) -> ServingSearch[S]:
        """The search for its best settings."""

    def for_single_stream(self) -> Self:
        """With the settings that suit one query at a time."""
        return self

    def own_checks(self, details: ServingDetails[S]) -> list[Check]:
        """The kind's further checks of a job that ran to its end."""
        return []

    @property
    def units_per_query(self) -> float:
        """How many of the units that its throughput counts, such as tokens, one query is worth."""
        return 1

    @property
    def fewest_offline_queries(self) -> int:
        """The shortest Offline run that its settings allow, whatever the ruleset asks."""
        return 1

    @property
    def tuned_for(self) -> tuple[object, ...]:
        """What decides its best settings, beside the tenant and the ruleset."""
        return self.prepared.provider, [folder.name for folder in self.prepared.folders], self.prepared.fixed_serving

    def describe_bound(self, details: ServingDetails[S]) -> tuple[str, str]:
        """In words: the Server bound, and what a job measured against it."""
        percentile = self.ruleset.percentile
        return f"{self.bound_ms:g} ms", f"p{percentile:g} is {details.latency_ms(percentile):.3g} ms"

    # For all kinds

    @property
    def bound_ms(self) -> float:
        """The latency bound of Server mode."""
        bound_ms = self.campaign_bound_ms or self.prepared.model_rules.bound_ms
        assert bound_ms is not None, "a scenario with Server mode has one"
        return bound_ms

    def upload_files(self) -> None:
        """Send the tenant the workload's folders, if it lacks them."""
        for folder in self.prepared.folders:
            self.tenant.link.upload(folder)

    def calibration(self) -> Traffic:
        """A short Offline run, which shows the rate to expect of a full one."""
        samples = min(self.prepared.model_rules.library, _CALIBRATION_SAMPLES)
        return Traffic("offline", self.ruleset.calibration_s, max(samples, self.fewest_offline_queries))

    def offline(self, calibrated_qps: float) -> Traffic:
        """A full Offline run. It makes whole passes over the library, so that every run has the same mix of lengths."""
        expected_qps = calibrated_qps * self.ruleset.offline_margin
        samples_for_duration = OFFLINE_SLACK * expected_qps * self.ruleset.min_duration_s
        samples = max(self.prepared.model_rules.offline_samples, self.fewest_offline_queries, samples_for_duration)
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
        queries_in_time = max(round(qps * rules.probe_max_s), rules.fewest_probe_queries)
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

    def _loadgen_settings(self, traffic: Traffic, measurement_id: str) -> LoadGenSettings:
        is_server = traffic.mode == "server"
        return LoadGenSettings(
            mode=traffic.mode,
            min_duration_s=traffic.min_duration_s,
            min_queries=traffic.min_queries,
            qps=traffic.qps,
            latency_bound_ms=self.bound_ms if is_server else None,
            percentile=self.ruleset.percentile if is_server else _SINGLE_STREAM_PERCENTILE,
            seeds=self._seeds(traffic, measurement_id),
            answers=traffic.answers,
            is_background=traffic.is_background,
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


AnyTenantWorkload = TenantWorkload[Any, Any]


def peers_of(tenants: Sequence[AnyTenantWorkload], position: int) -> list[int]:
    """The positions of the tenants that have this one's profile and workload. It is among them."""
    identities = [(each.tenant.info.profile, each.tenant.info.sharing, each.prepared.info) for each in tenants]
    return [other for other, identity in enumerate(identities) if identity == identities[position]]
