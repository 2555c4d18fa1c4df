"""Finds the best serving settings for each profile, with the same search for all of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from vgpubench.cache import cached, is_cached
from vgpubench.kinds.common.serving.details import Trial, Tuning, details_of
from vgpubench.kinds.common.serving.identity import tuning_key
from vgpubench.kinds.common.serving.serving_search import winner_of
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic, peers_of
from vgpubench.kinds.common.serving.timed import TimedStep
from vgpubench.kinds.history import MAX_FAULTS, ScenarioState
from vgpubench.kinds.step import Step
from vgpubench.schema.base import Frozen
from vgpubench.schema.counting import Assessment, Status
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement

_CACHE_SECTION = "tuning"
_CACHE_FILE = "tuning.json"
_SERVER_LOAD = 0.75
"""Server trials are sent this part of the best Offline rate."""
_MAX_FAULTS = {"offline": 2 * MAX_FAULTS, "server": MAX_FAULTS}
"""How many trials may go wrong before a search is given up. The results of both modes rest on the Offline search."""


class Tuner:
    """Tunes all tenants of a series for one mode. Tuning for Server starts from tenants that are tuned for Offline."""

    def __init__(self, state: ScenarioState, series: str, workloads: Sequence[AnyTenantWorkload], mode: Mode) -> None:
        self._workloads = workloads
        self._searches: dict[tuple[int, ...], _ProfileSearch] = {}
        """By the positions of the tenants that share a search."""
        for position, workload in enumerate(workloads):
            peers = tuple(peers_of(workloads, position))
            if peers in self._searches or not _needs_tuning(workload):
                continue
            # A MIG slice has its own hardware, so one stands for its peers. Other tenants contend, so all take part.
            profile = state.scenario.profiles[position]
            taking_part = [workload] if profile.is_own_slice else [workloads[peer] for peer in peers]
            start = workload.starting_serving(profile, state.scenario.gpus) if mode == "offline" else workload.serving
            self._searches[peers] = _ProfileSearch(state, series, taking_part, mode, start)

    def tuned(self) -> list[AnyTenantWorkload] | None:
        """The tenants with their best settings, or None while a profile has none."""
        workloads = list(self._workloads)
        for peers, search in self._searches.items():
            if search.winner is None:
                return None
            for peer in peers:
                workloads[peer] = replace(
                    workloads[peer], serving=search.winner.serving, tuning=search.finished, tuning_edges=search.edges
                )
        return workloads

    def next_trial(self) -> Step | None:
        """The next trial of the first profile that has no best settings. None if its search has failed."""
        for search in self._searches.values():
            if search.winner is None:
                return search.next_trial()
        return None


def cache_tunings(measurement: Measurement) -> None:
    """Keep the finished searches that chose a measurement's settings, so that other campaigns can skip them."""
    for job in measurement.jobs:
        tuning = details_of(job).tuning
        if tuning is not None and tuning.trials:
            cached(_CACHE_SECTION, tuning.key, partial(_write_tuning, tuning))


def _write_tuning(tuning: Tuning[Any], folder: Path) -> None:
    (folder / _CACHE_FILE).write_text(tuning.model_dump_json(), encoding="utf-8")


def _cached_tuning(key: str, serving_type: Any) -> Tuning[Any] | None:
    folder = is_cached(_CACHE_SECTION, key)
    if folder is None:
        return None
    return Tuning[serving_type].model_validate_json((folder / _CACHE_FILE).read_bytes())


def _needs_tuning(workload: AnyTenantWorkload) -> bool:
    has_free_setting = len(workload.prepared.fixed_serving) < len(dict(workload.serving))
    return has_free_setting and workload.ruleset.tuning_trials > 0


class _ProfileSearch:
    """The search for tenants of one profile and workload, as far as the records have taken it."""

    def __init__(
        self, state: ScenarioState, series: str, workloads: Sequence[AnyTenantWorkload], mode: Mode, start: Frozen
    ) -> None:
        self._history = state.history
        self._kind = state.scenario.kind
        self._series = series
        self._workloads = workloads
        self._mode = mode
        self._key = tuning_key(state, series, workloads, mode)
        self._search = workloads[0].serving_search(start)

    @cached_property
    def finished(self) -> Tuning[Any] | None:
        """The whole search, or None if trials are left.

        The campaign's own search comes before the cache's, so that its repeats stay alike.
        """
        for _, tuning in self._assessed:
            if tuning.trials:
                return tuning
        if not self._trials:
            return _cached_tuning(self._key, type(self._search.start))
        if self._search.next_serving(self._trials) is None:
            return Tuning(key=self._key, trials=tuple(self._trials))
        return None

    @property
    def winner(self) -> Trial[Any] | None:
        return winner_of(self.finished.trials) if self.finished else None

    @property
    def edges(self) -> tuple[str, ...]:
        return tuple(self._search.edges(self.finished.trials)) if self.finished else ()

    def next_trial(self) -> Step | None:
        """None if the search is over, or too many of its trials went wrong."""
        serving = self._search.next_serving(self._trials)
        if serving is None or self._recent_faults() >= _MAX_FAULTS[self._mode]:
            return None
        if self._history.stays_disturbed(assessment for assessment, _ in self._assessed):
            return None
        first = self._workloads[0]
        is_finalist = any(trial.serving == serving for trial in self._trials)
        number = "measuring again" if is_finalist else f"{len(self._trials) + 1} of {self._search.budget}"
        return TimedStep(
            kind=self._kind,
            series=self._series,
            workload_title=first.prepared.info.title,
            purpose="tuning",
            search=self._key,
            mode=self._mode,
            title=f"{self._mode}, tuning {first.tenant.info.profile}, {number} ({serving})",
            workloads=[replace(each, serving=serving, tuning=Tuning(key=self._key)) for each in self._workloads],
            traffic=[self._traffic()] * len(self._workloads),
        )

    def _traffic(self) -> Traffic:
        first = self._workloads[0]
        if self._mode == "offline":
            return first.calibration()
        assert first.tuning is not None, "Offline is tuned first"
        best_offline = winner_of(first.tuning.trials)
        assert best_offline is not None and best_offline.score is not None
        return first.probe(best_offline.score / first.units_per_query * _SERVER_LOAD)

    @cached_property
    def _assessed(self) -> list[tuple[Assessment, Tuning[Any]]]:
        """The records of this search's trials, and of the measurements that used its winner."""
        assessments = []
        for assessment in self._history.assessments:
            if assessment.measurement.kind != self._kind:
                continue
            for job in assessment.measurement.jobs:
                tuning = details_of(job).tuning
                if tuning is not None and tuning.key == self._key:
                    assessments.append((assessment, tuning))
                    break
        return assessments

    @cached_property
    def _trials(self) -> list[Trial[Any]]:
        """A fault or a disturbance says nothing of the settings that were tried, but running out of memory does."""
        unusable = (Status.FAULT, Status.DISTURBED)
        return [self._as_trial(each) for each, _ in self._assessed if each.status not in unusable]

    def _recent_faults(self) -> int:
        faults = [assessment for assessment, _ in self._assessed if assessment.status is Status.FAULT]
        return len([assessment for assessment in faults if self._history.is_recent(assessment)])

    def _as_trial(self, assessment: Assessment) -> Trial[Any]:
        jobs = assessment.measurement.jobs
        serving = details_of(jobs[0]).serving
        assert serving is not None
        if assessment.status is Status.OUT_OF_MEMORY:
            return Trial(serving=serving, score=None)
        if self._mode == "offline":
            return Trial(serving=serving, score=fmean(job.metric.value for job in jobs if job.metric))
        percentile = self._workloads[0].ruleset.percentile
        worst_latency_ms = max(details_of(job).latency_ms(percentile) for job in jobs)
        return Trial(serving=serving, score=1 / worst_latency_ms)
