"""The isolation test: one tenant's tail latency at a fixed rate, with its neighbours idle and with them flat out.

A repeat is a pair of measurements, one straight after the other, in which the held tenant gets the same queries at the
same times. The one with the neighbours flat out is the *result*, and the one with them idle is its *reference*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.keys import isolation_load_percent
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic
from vgpubench.kinds.common.serving.timed import TimedStep
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.reader import reader_of
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import ISOLATION, LOADGEN_VERDICT, Hold, JobRecord, Measurement, Metric, Purpose

_NEIGHBOURS: dict[Purpose, str] = {"reference": "idle", "result": "flat out"}
_OUTLAST = 1.1
"""A neighbour's timed run is sized to be this much longer than the held tenant's. Filler covers whatever it misses."""
_MOST_QUERIES = 20_000_000
"""Of a neighbour's timed run. LoadGen holds them all in memory, and these take over 3 GB."""
_LATENCY_CONDITIONS = {"performance constraints satisfied", "early stopping satisfied"}
"""Those of LoadGen's conditions for a VALID run that judge the latency."""


@dataclass(frozen=True)
class Neighbour:
    """A tenant as it runs flat out."""

    workload: AnyTenantWorkload
    """With its Offline settings and ceiling."""
    offline_qps: float


class IsolationTest:
    """The test of one held tenant, as far as the records have taken it."""

    def __init__(self, state: ScenarioState, server_series: str, untuned: AnyTenantWorkload, position: int) -> None:
        """`position` is the held tenant's. The test is a branch of the series whose Server rate it takes a part of."""
        self.position = position
        self._state = state
        self._untuned = untuned
        self._title = untuned.prepared.info.title
        self._load_percent = isolation_load_percent(state.scenario, self._title)
        base_id, _, _ = server_series.partition("/")
        self.series = f"{base_id}/{fingerprint(ISOLATION, server_series, position, float(self._load_percent))}"
        self._assessments = state.history.in_series(self.series)
        self._repeats = [each for each in self._assessments if each.measurement.purpose == "result"]

    @property
    def is_due(self) -> bool:
        """Whether this turn asks for a further measurement."""
        return self._first_of_open_pair() is not None or self._state.next_repeat(self._repeats) is not None

    def next_step(
        self, held: AnyTenantWorkload, server_qps: float | None, flat_out: Sequence[Neighbour]
    ) -> Step | None:
        """The next measurement, if one `is_due`. None if it has been given up.

        `held` has its Server settings and ceiling. `flat_out` has every tenant, the held one too.
        """
        qps = self._held_qps(server_qps)
        if qps is None:
            return self._no_rate_step(held)

        first = self._first_of_open_pair()
        if first is not None:
            assert first.pair is not None
            return self._step("reference" if first.purpose == "result" else "result", first.pair, held, qps, flat_out)

        pair = fingerprint(self.series, [each.measurement.id for each in self._assessments])
        counted = len([repeat for repeat in self._repeats if repeat.counts])
        reference = self._step("reference", pair, held, qps, flat_out)
        if self._state.history.has_given_up(reference):
            return None
        return reference if counted % 2 == 0 else self._step("result", pair, held, qps, flat_out)

    def _first_of_open_pair(self) -> Measurement | None:
        """The measurement that has just been made, if it began a pair and went well. No pair spans a pause."""
        if not self._assessments:
            return None
        last = self._assessments[-1]
        of_its_pair = [each for each in self._assessments if each.measurement.pair == last.measurement.pair]
        if len(of_its_pair) > 1 or not last.is_sound or not self._state.history.is_of_turn(last):
            return None
        return last.measurement

    def _held_qps(self, server_qps: float | None) -> float | None:
        """The rate of the test's first measurement. It stays, even if a failed confirmation lowers the Server rate."""
        for assessment in self._assessments:
            held_job = assessment.measurement.held_job
            if held_job is not None and held_job.rate is not None:
                return held_job.rate.qps
        return None if server_qps is None else server_qps * self._load_percent / 100

    def _step(
        self, purpose: Purpose, pair: str, held: AnyTenantWorkload, qps: float, flat_out: Sequence[Neighbour]
    ) -> Step:
        held_traffic = held.server_repeat(qps, limit_qps=None)
        workloads = [held]
        traffic = [held_traffic]
        if purpose == "result":
            held_s = held.ruleset.full_server_queries(qps) / qps
            workloads = []
            traffic = []
            for position, neighbour in enumerate(flat_out):
                is_held = position == self.position
                workloads.append(held if is_held else neighbour.workload)
                traffic.append(held_traffic if is_held else self._flat_out(position, neighbour, held_s))

        history = self._state.history
        counts = history.count_repeats(self._repeats)
        number_in_run = counts.tried + 1
        counted_before_this_run = len([repeat for repeat in self._repeats if repeat.counts]) - counts.counted
        return HeldStep(
            kind=self._state.scenario.kind,
            series=self.series,
            workload_title=self._title,
            purpose=purpose,
            mode=ISOLATION,
            title=f"{ISOLATION}, {self._state.repeat_title(number_in_run)}, neighbours {_NEIGHBOURS[purpose]}",
            repeat=counted_before_this_run + number_in_run,
            workloads=workloads,
            traffic=traffic,
            held_tenant=held.tenant.info.name,
            hold=Hold(pair=pair, load_percent=self._load_percent),
        )

    def _flat_out(self, position: int, neighbour: Neighbour, held_s: float) -> Traffic:
        """An Offline run that outlasts the held tenant's. It has no least duration, so it cannot be too short.

        Where tenants share time, a neighbour gets what the held tenant leaves, and beats its own Offline rate.
        """
        workload = neighbour.workload
        rates_qps = [neighbour.offline_qps]
        for repeat in self._repeats:
            if repeat.counts:
                metric = repeat.measurement.jobs[position].metric
                assert metric is not None
                rates_qps.append(metric.value / workload.units_per_query)
        qps = max(rates_qps)
        queries = max(math.ceil(qps * held_s * _OUTLAST), workload.fewest_offline_queries)
        queries = min(queries, _MOST_QUERIES)
        return Traffic("offline", min_duration_s=0, min_queries=queries, qps=qps, is_background=True)

    def _no_rate_step(self, held: AnyTenantWorkload) -> Step | None:
        if self._state.history.has_had_its_try(self._repeats):
            return None
        return NoRateStep(
            series=self.series,
            workload_title=self._title,
            purpose="result",
            mode=ISOLATION,
            title=ISOLATION,
            kind=self._state.scenario.kind,
            held=held,
        )


@dataclass(frozen=True, kw_only=True)
class HeldStep(TimedStep):
    """One measurement of a pair. In the reference, the neighbours have no job."""

    held_tenant: str
    hold: Hold

    def write_jobs(self, measurement_id: str) -> list[Job]:
        return super().write_jobs(self.hold.pair)  # so that both measurements have the same seeds

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        records = super().judge(ended)
        return [self._as_held(record) if record.tenants == (self.held_tenant,) else record for record in records]

    def _as_held(self, record: JobRecord) -> JobRecord:
        """Its figure is its tail latency, and it counts however long that is."""
        record = record.model_copy(update={"hold": self.hold})
        if record.metric is None:
            return record
        bound = record.bounds[0]
        name = f"p{bound.percentile:g} {bound.name}"
        if not bound.measured_ms:
            unlogged = Check(name="completed", outcome="fail", detail=f"LoadGen logged no {name}")
            return record.model_copy(update={"metric": None}).with_checks(unlogged)
        tail = Metric(name=name, unit="ms", better="lower", value=bound.measured_ms)
        return record.model_copy(update={"metric": tail, "checks": _without_verdict_on_latency(record)})


def _without_verdict_on_latency(record: JobRecord) -> tuple[Check, ...]:
    """The record's checks, in which only the run's length is left of LoadGen's verdict."""
    logged = details_of(record).loadgen
    assert logged is not None
    unmet = [condition for condition in logged.unmet if condition not in _LATENCY_CONDITIONS]
    too_short = f"LoadGen's run was too short ({', '.join(unmet)}: no)"
    length = Check.that("loadgen-length", not unmet, otherwise=too_short)
    return tuple(length if check.name == LOADGEN_VERDICT else check for check in record.checks)


@dataclass(frozen=True, kw_only=True)
class NoRateStep(Step):
    """Records that the test cannot be made, because the tenant has no Server rate. Nothing is run for it."""

    kind: str
    held: AnyTenantWorkload

    @property
    def tenants(self) -> list[ReadyTenant]:
        return [self.held.tenant]

    def write_jobs(self, measurement_id: str) -> list[Job]:
        return []

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        detail = "it keeps its Server bound at no rate, so there is no rate to hold it at. Loosen the bound"
        record = JobRecord(
            kind=self.kind,
            tenants=(self.held.tenant.info.name,),
            workload=self.held.prepared.info,
            checks=(Check(name="server-rate", outcome="fail", detail=detail),),
        )
        return [reader_of(self.kind).read(record.with_details({}))]
