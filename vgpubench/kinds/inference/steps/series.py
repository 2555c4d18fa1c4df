"""The order of work in one series: tune, calibrate, find the harness's ceiling, search the rate, then repeat."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from vgpubench.kinds.history import Repeats, ScenarioState
from vgpubench.kinds.inference.models.prepared import PreparedWorkload
from vgpubench.kinds.inference.steps.ceiling import CeilingSearch, search_ceiling
from vgpubench.kinds.inference.steps.server_rate import ServerRate, next_server_rate
from vgpubench.kinds.inference.steps.tenant_workload import TenantWorkload, Traffic, peers_of
from vgpubench.kinds.inference.steps.timed import TimedStep
from vgpubench.kinds.inference.steps.tuning import Tuner
from vgpubench.kinds.step import Step
from vgpubench.schema.counting import Assessment
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement, Purpose

_MAX_INVALID_REPEATS = 6
"""Each INVALID repeat corrects the rate and is made again. After this many, the mode is given up."""


class Series:
    """One workload on each tenant, as far as the records have taken it."""

    def __init__(self, state: ScenarioState, workloads: Sequence[PreparedWorkload]) -> None:
        """`workloads` has one for each of the scenario's tenants."""
        self._state = state
        self._workloads = workloads
        providers = [workload.provider for workload in workloads]
        self._id = state.series_id(providers, *[(workload.info, workload.rules) for workload in workloads])
        self._records = state.history.in_series(self._id)

    def next_step(self, mode: Mode) -> Step | None:
        """The next measurement towards this mode's result. None if the result is complete, or has been given up."""
        repeats = self._state.history.count_repeats(self._results(mode))
        if self._repeats_used(mode, repeats) >= self._state.scenario.repeats:
            return None
        if repeats.invalid >= _MAX_INVALID_REPEATS and mode != "single-stream":
            return None

        tenants = self._tuned_tenants(mode)
        if tenants is None:
            return self._tuning_or_calibration(mode)

        searches = self._ceiling_searches(mode, tenants)
        if any(search.ceiling is None for search in searches):
            step = self._ceiling_run(mode, tenants, searches)
            if not self._state.history.has_given_up(step):  # without a ceiling, a result says that it is unverified
                return step
        tenants = [replace(tenant, ceiling=search.ceiling) for tenant, search in zip(tenants, searches, strict=True)]

        if mode == "server":
            rates = self._server_rates(tenants)
            if not all(rate.is_settled for rate in rates):
                return self._probe(tenants, rates)
        return self._repeat(mode, tenants, repeats)

    def next_drift_step(self) -> Step | None:
        """Measure once more what was measured at the start. Server only repeats a chosen rate, so it cannot tell."""
        history = self._state.history
        if any(record.measurement.purpose == "drift" and history.is_recent(record) for record in self._records):
            return None
        modes: tuple[Mode, ...] = ("offline", "single-stream")
        for mode in modes:
            if any(record.counts for record in self._results(mode)):
                tenants = self._tuned_tenants(mode)
                if tenants is None:
                    return self._tuning_or_calibration(mode)
                return self._step("drift", mode, f"{mode}, drift check", tenants, self._full_traffic(mode, tenants))
        return None

    # Tuning and calibration

    def _tuned_tenants(self, mode: Mode) -> list[TenantWorkload] | None:
        """The tenants with the settings to be timed. None until they are tuned and their Offline rate is known."""
        if mode == "single-stream":
            return self._untuned_tenants(mode)  # one query at a time leaves nothing to tune
        tenants = self._offline_tuner.tuned()
        if tenants is None or not self._offline_runs():
            return None
        if mode == "server":
            return Tuner(self._state, self._id, tenants, "server").tuned()
        return tenants

    def _tuning_or_calibration(self, mode: Mode) -> Step | None:
        """The next step towards `_tuned_tenants`, or None if it has been given up."""
        tenants = self._offline_tuner.tuned()
        if tenants is None:
            return self._offline_tuner.next_trial()
        if not self._offline_runs():
            traffic = [tenant.calibration() for tenant in tenants]
            return self._unless_given_up(self._step("calibration", mode, "calibration", tenants, traffic))
        return Tuner(self._state, self._id, tenants, "server").next_trial()

    @cached_property
    def _offline_tuner(self) -> Tuner:
        return Tuner(self._state, self._id, self._untuned_tenants("offline"), "offline")

    def _untuned_tenants(self, mode: Mode) -> list[TenantWorkload]:
        rules = self._state.scenario.rules
        pairs = zip(self._state.deployment.tenants, self._workloads, strict=True)
        return [TenantWorkload.untuned(tenant, workload, rules, mode) for tenant, workload in pairs]

    def _offline_runs(self) -> list[Measurement]:
        """The runs that measured the Offline rate. One that ended too early for LoadGen still did."""
        runs = []
        for run in self._completed_runs():
            if run.purpose == "calibration" or (run.purpose == "result" and run.mode == "offline"):
                runs.append(run)
        return runs

    def _highest_offline_qps(self, tenants: Sequence[TenantWorkload], position: int) -> float:
        return max(_rates_of(self._offline_runs(), peers_of(tenants, position)), default=0)

    # The harness's ceiling

    def _ceiling_searches(self, mode: Mode, tenants: Sequence[TenantWorkload]) -> list[CeilingSearch]:
        runs = [run for run in self._completed_runs() if run.purpose == "ceiling" and run.mode == mode]
        searches = []
        for position, tenant in enumerate(tenants):
            own_jobs = [run.jobs[position] for run in runs]
            searches.append(search_ceiling(tenant, mode, own_jobs, self._highest_offline_qps(tenants, position)))
        return searches

    def _ceiling_run(self, mode: Mode, tenants: Sequence[TenantWorkload], searches: Sequence[CeilingSearch]) -> Step:
        with_null_models = [tenant.with_null_model() for tenant in tenants]
        traffic = [search.traffic for search in searches]
        return self._step("ceiling", mode, f"{mode}, the harness's ceiling", with_null_models, traffic)

    # The Server rate

    def _server_rates(self, tenants: Sequence[TenantWorkload]) -> list[ServerRate]:
        runs = [run for run in self._completed_runs() if run.mode == "server" and run.purpose in ("probe", "result")]
        offline_runs = self._offline_runs_before_probes()
        rates = []
        for position, tenant in enumerate(tenants):
            peers = peers_of(tenants, position)
            # The mean and not the highest: a short run can be VALID at a rate that the tenant cannot keep up.
            offline_qps = fmean(_rates_of(offline_runs, peers))
            rates.append(next_server_rate(runs, peers, offline_qps, tenant.bound_ms, tenant.rules))
        return rates

    def _offline_runs_before_probes(self) -> list[Measurement]:
        """The runs that give the search its upper end, which must not move once the search has begun."""
        runs = self._offline_runs()
        probes = self._probes()
        if probes:
            before_probes = [run for run in runs if run.id < probes[0].id]
            runs = before_probes or runs[:1]
        full_length = [run for run in runs if run.purpose == "result"]
        return full_length or runs

    def _probes(self) -> list[Measurement]:
        return [record.measurement for record in self._records if record.measurement.purpose == "probe"]

    def _probe(self, tenants: Sequence[TenantWorkload], rates: Sequence[ServerRate]) -> Step | None:
        traffic = [tenant.probe(rate.qps) for tenant, rate in zip(tenants, rates, strict=True)]
        title = f"server, probe {len(self._probes()) + 1}"
        return self._unless_given_up(self._step("probe", "server", title, tenants, traffic))

    # The repeats

    def _results(self, mode: Mode) -> list[Assessment]:
        results = [record for record in self._records if record.measurement.purpose == "result"]
        return [record for record in results if record.measurement.mode == mode]

    def _repeats_used(self, mode: Mode, repeats: Repeats) -> int:
        """A failed repeat is used up. An INVALID one is made again at a corrected rate, if the mode has a rate."""
        if mode == "single-stream":
            return repeats.tried
        return repeats.counted + repeats.failed

    def _repeat(self, mode: Mode, tenants: Sequence[TenantWorkload], repeats: Repeats) -> Step:
        number_in_run = self._repeats_used(mode, repeats) + 1
        title = f"{mode}, repeat {number_in_run} of {self._state.scenario.repeats}"
        counted_in_all_runs = len([record for record in self._results(mode) if record.counts])
        counted_in_other_runs = counted_in_all_runs - repeats.counted
        step = self._step("result", mode, title, tenants, self._full_traffic(mode, tenants))
        return replace(step, repeat=counted_in_other_runs + number_in_run)

    def _full_traffic(self, mode: Mode, tenants: Sequence[TenantWorkload]) -> list[Traffic]:
        """Each tenant's traffic in a run of the ruleset's full length."""
        if mode == "single-stream":
            return [tenant.single_stream() for tenant in tenants]
        if mode == "offline":
            rates_qps = [self._highest_offline_qps(tenants, position) for position in range(len(tenants))]
            return [tenant.offline(qps) for tenant, qps in zip(tenants, rates_qps, strict=True)]
        rates = self._server_rates(tenants)
        return [tenant.confirmation(rate.qps, rate.limit_qps) for tenant, rate in zip(tenants, rates, strict=True)]

    # For all steps

    def _completed_runs(self) -> list[Measurement]:
        """The series' measurements without those that went wrong. Their figures are true, even if they do not count."""
        return [record.measurement for record in self._records if not record.went_wrong]

    def _step(
        self, purpose: Purpose, mode: Mode, title: str, tenants: Sequence[TenantWorkload], traffic: Sequence[Traffic]
    ) -> TimedStep:
        titles = dict.fromkeys(workload.info.title for workload in self._workloads)
        return TimedStep(
            series=self._id,
            subject=" + ".join(titles),
            purpose=purpose,
            mode=mode,
            title=title,
            workloads=tenants,
            traffic=traffic,
        )

    def _unless_given_up(self, step: Step) -> Step | None:
        return None if self._state.history.has_given_up(step) else step


def _rates_of(runs: Sequence[Measurement], positions: Sequence[int]) -> list[float]:
    """The samples a second that the tenants at these positions reached in these runs."""
    rates = []
    for run in runs:
        for position in positions:
            metric = run.jobs[position].metric
            if metric is not None:
                rates.append(metric.value)
    return rates
