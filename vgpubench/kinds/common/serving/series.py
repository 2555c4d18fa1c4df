"""The order of work in one series: tune, calibrate, find the harness's ceiling, search the rate, then repeat."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import get_args

from vgpubench.kinds.common.serving.ceiling import CeilingSearch, search_ceiling
from vgpubench.kinds.common.serving.identity import base_series_id, mode_series_id
from vgpubench.kinds.common.serving.isolation import IsolationTest, Neighbour
from vgpubench.kinds.common.serving.keys import ServedMode, ServedWorkload, held_positions
from vgpubench.kinds.common.serving.load_curve import next_curve_probe
from vgpubench.kinds.common.serving.server_rate import ServerRate, next_server_rate
from vgpubench.kinds.common.serving.server_terms import on_campaigns_terms
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Traffic, peers_of
from vgpubench.kinds.common.serving.timed import TimedStep
from vgpubench.kinds.common.serving.tuning import Tuner
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.step import Step
from vgpubench.schema.counting import Assessment
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement, Purpose
from vgpubench.spec.points import Point

_MAX_INVALID_REPEATS = 6
"""Each INVALID repeat corrects the rate and is made again. After this many of one profile, the mode is given up."""


class Series:
    """One workload on each tenant, as far as the records have taken it."""

    def __init__(self, state: ScenarioState, untuned: Sequence[AnyTenantWorkload]) -> None:
        """`untuned` has one workload for each of the scenario's tenants."""
        self._state = state
        self._untuned = untuned
        prepared = [workload.prepared for workload in untuned]
        base_id = base_series_id(state, prepared)
        self._ids = {mode: mode_series_id(state, base_id, prepared, mode) for mode in get_args(Mode)}
        self._assessments = []
        for assessment in state.history.assessments:
            measurement = assessment.measurement
            if measurement.series == self._id_of(measurement.purpose, measurement.mode):
                self._assessments.append(assessment)

    def id_of_results(self, mode: ServedMode) -> str:
        """The series id of this mode's repeats. Of several isolation tests, it is the first one's."""
        return self._isolation_tests()[0].series if mode == "isolation" else self._ids[mode]

    def next_step(self, mode: ServedMode) -> Step | None:
        """The next measurement towards this mode's result. None if this turn needs none, or it has been given up."""
        if mode == "isolation":
            return self._next_isolation_step()
        earlier_repeats = self._assessed("result", mode)
        has_a_rate = mode != "single-stream"
        number = self._state.next_repeat(earlier_repeats, has_a_rate=has_a_rate)
        if number is None:
            return None
        if has_a_rate and self._state.history.most_invalid_of_a_profile(earlier_repeats) >= _MAX_INVALID_REPEATS:
            return None

        workloads = self._ready_or_next_step(mode)
        if not isinstance(workloads, list):
            return workloads
        if mode != "server":
            return self._repeat(mode, workloads, self._full_traffic(mode, workloads), number)
        rates = self._server_rates(workloads)
        if any(rate.is_given_up for rate in rates):
            return None
        if not all(rate.is_settled for rate in rates):
            return self._probe(workloads, rates)
        further_probe = self._curve_probe(workloads, rates) or self._limit_check(workloads, rates)
        if further_probe is not None:
            return further_probe
        workloads = self._with_ceilings_or_next_step(mode, workloads, [rate.qps for rate in rates])
        if not isinstance(workloads, list):
            return workloads
        traffic = [each.server_repeat(rate.qps, rate.limit_qps) for each, rate in zip(workloads, rates, strict=True)]
        return self._repeat(mode, workloads, traffic, number)

    def next_drift_step(self) -> Step | None:
        """Measure once more what was measured at the start.

        A Server result only repeats a chosen rate and cannot tell, so its calibration stands in for it.
        """
        if self._state.history.has_had_its_try(self._assessed("drift")):
            return None
        modes: tuple[Mode, ...] = ("offline", "single-stream")
        for mode in modes:
            if any(result.counts for result in self._assessed("result", mode)):
                workloads = self._tuned_or_next_step(mode)
                if not isinstance(workloads, list):
                    return workloads
                return self._step("drift", mode, f"{mode}, drift check", workloads, self._full_traffic(mode, workloads))
        if not any(result.counts for result in self._assessed("result", "server")):
            return None
        workloads = self._tuned_or_next_step("offline")
        if not isinstance(workloads, list):
            return workloads
        traffic = [each.calibration() for each in workloads]
        return self._step("drift", "offline", "calibration, drift check", workloads, traffic)

    def _ready_or_next_step(self, mode: Mode) -> list[AnyTenantWorkload] | Step | None:
        """The tenants' workloads once they are tuned and have their ceilings. Until then, as `_tuned_or_next_step`."""
        workloads = self._tuned_or_next_step(mode)
        if not isinstance(workloads, list):
            return workloads
        return self._with_ceilings_or_next_step(mode, workloads, [None] * len(workloads))

    # Tuning and calibration

    def _tuned_or_next_step(self, mode: Mode) -> list[AnyTenantWorkload] | Step | None:
        """The tenants' workloads with the settings to be timed, once they are tuned and their Offline rate is known.

        Until then it is the next step towards that, or None if that has been given up.
        """
        if mode == "single-stream":
            return [each.for_single_stream() for each in self._untuned]  # one query at a time leaves nothing to tune

        offline_tuner = Tuner(self._state, self._ids["offline"], self._untuned, "offline")
        workloads = offline_tuner.tuned()
        if workloads is None:
            return offline_tuner.next_trial()
        if not self._offline_measurements():
            traffic = [each.calibration() for each in workloads]
            return self._unless_given_up(self._step("calibration", mode, "calibration", workloads, traffic))
        if mode == "offline":
            return workloads

        on_terms = on_campaigns_terms(self._state, workloads)
        if on_terms is None:
            return self._unloaded_probe(workloads)
        server_tuner = Tuner(self._state, self._ids["server"], on_terms, "server")
        workloads = server_tuner.tuned()
        if workloads is None:
            return server_tuner.next_trial()
        return workloads

    def _offline_measurements(self) -> list[Measurement]:
        """Those that found the Offline rate, oldest first. One that ended too early for LoadGen still did."""
        return _oldest_first(self._usable("calibration"), self._usable("result", "offline"))

    def _highest_offline_qps(self, workloads: Sequence[AnyTenantWorkload], position: int) -> float:
        return max(_rates_of(self._offline_measurements(), workloads, position), default=0)

    # The harness's ceiling

    def _with_ceilings_or_next_step(
        self, mode: Mode, workloads: list[AnyTenantWorkload], result_rates: Sequence[float | None]
    ) -> list[AnyTenantWorkload] | Step:
        """The workloads with their ceilings, or the next ceiling run. `result_rates` has each one's Server rate."""
        measurements = self._usable("ceiling", mode)
        searches = []
        for position, (workload, result_qps) in enumerate(zip(workloads, result_rates, strict=True)):
            own_jobs = [measurement.jobs[position] for measurement in measurements]
            offline_qps = self._highest_offline_qps(workloads, position)
            searches.append(search_ceiling(workload, mode, own_jobs, offline_qps, result_qps))
        if any(search.ceiling is None for search in searches):
            step = self._ceiling_step(mode, workloads, searches)
            if not self._state.history.has_given_up(step):  # without a ceiling, a result says that it is unverified
                return step
        with_ceilings = []
        for workload, search in zip(workloads, searches, strict=True):
            with_ceilings.append(workload if search.ceiling is None else replace(workload, ceiling=search.ceiling))
        return with_ceilings

    def _ceiling_step(
        self, mode: Mode, workloads: Sequence[AnyTenantWorkload], searches: Sequence[CeilingSearch]
    ) -> Step:
        with_null_models = [each.with_null_model() for each in workloads]
        traffic = [search.traffic for search in searches]
        return self._step("ceiling", mode, f"{mode}, the harness's ceiling", with_null_models, traffic)

    # The Server rate

    def _unloaded_probe(self, tuned_for_offline: Sequence[AnyTenantWorkload]) -> Step | None:
        """The probe from which the bound follows. It names no tuning, which would be taken for the Server search."""
        workloads = [replace(each, tuning=None) for each in tuned_for_offline]
        traffic = [each.unloaded() for each in workloads]
        return self._unless_given_up(self._step("probe", "server", "server, unloaded latency", workloads, traffic))

    def _server_measurements(self) -> list[Measurement]:
        return _oldest_first(self._usable("probe"), self._usable("result", "server"))

    def _server_rates(self, workloads: Sequence[AnyTenantWorkload]) -> list[ServerRate]:
        measurements = self._server_measurements()
        rates = []
        for position, workload in enumerate(workloads):
            rate = next_server_rate(
                measurements,
                peers_of(workloads, position),
                self._offline_qps_before_probes(workloads, position),
                workload.bound_ms,
                workload.ruleset,
                self._highest_offline_qps(workloads, position),
            )
            rates.append(rate)
        return rates

    def _offline_qps_before_probes(self, workloads: Sequence[AnyTenantWorkload], position: int) -> float:
        """The mean and not the highest: a short run can be VALID at a rate that the tenant cannot keep up."""
        return fmean(_rates_of(self._offline_measurements_before_probes(), workloads, position))

    def _offline_measurements_before_probes(self) -> list[Measurement]:
        """Those that give the search its upper end, which must not move once the search has begun."""
        measurements = self._offline_measurements()
        probes = self._assessed("probe")
        if probes:
            first_probe = probes[0].measurement
            before_probes = [measurement for measurement in measurements if measurement.id < first_probe.id]
            measurements = before_probes or measurements[:1]
        full_length = [measurement for measurement in measurements if measurement.purpose == "result"]
        return full_length or measurements

    def _probe(self, workloads: Sequence[AnyTenantWorkload], rates: Sequence[ServerRate]) -> Step | None:
        traffic = [each.probe(rate.qps) for each, rate in zip(workloads, rates, strict=True)]
        at_a_rate = [probe for probe in self._assessed("probe") if probe.measurement.jobs[0].rate]
        title = f"server, probe {len(at_a_rate) + 1}"
        return self._unless_given_up(self._step("probe", "server", title, workloads, traffic))

    def _curve_probe(self, workloads: Sequence[AnyTenantWorkload], rates: Sequence[ServerRate]) -> Step | None:
        """The next probe for the curves of latency against load. None if all are complete, or have been given up."""
        probes = self._usable("probe")
        is_needed = False
        traffic = []
        for position, (workload, rate) in enumerate(zip(workloads, rates, strict=True)):
            offline_qps = self._offline_qps_before_probes(workloads, position)
            wanted = next_curve_probe(workload, probes, peers_of(workloads, position), rate.qps, offline_qps)
            if wanted is None:  # it only keeps its neighbours company
                traffic.append(workload.probe(rate.qps))
            else:
                traffic.append(wanted)
                is_needed = True
        if not is_needed:
            return None
        return self._unless_given_up(self._step("probe", "server", "server, load curve", workloads, traffic))

    def _limit_check(self, workloads: Sequence[AnyTenantWorkload], rates: Sequence[ServerRate]) -> Step | None:
        """In a later round than the search's, a probe for the brackets that still need a check. Else None."""
        if all(repeat.round_id == self._state.turn.round_id for repeat in self._usable("result", "server")):
            return None
        if not any(rate.check_qps for rate in rates):
            return None
        traffic = [each.probe(rate.check_qps or rate.qps) for each, rate in zip(workloads, rates, strict=True)]
        return self._unless_given_up(self._step("probe", "server", "server, checking the limit", workloads, traffic))

    # The repeats

    def _repeat(
        self, mode: Mode, workloads: Sequence[AnyTenantWorkload], traffic: Sequence[Traffic], number_in_run: int
    ) -> Step:
        title = f"{mode}, {self._state.repeat_title(number_in_run)}"
        counted = [repeat.measurement for repeat in self._assessed("result", mode) if repeat.counts]
        counted_before_this_run = len([repeat for repeat in counted if repeat.run != self._state.history.run_id])
        step = self._step("result", mode, title, workloads, traffic)
        return replace(step, repeat=counted_before_this_run + number_in_run)

    def _full_traffic(self, mode: Mode, workloads: Sequence[AnyTenantWorkload]) -> list[Traffic]:
        """Each tenant's Offline or SingleStream traffic, for the ruleset's full length."""
        if mode == "single-stream":
            return [each.single_stream() for each in workloads]
        traffic = []
        for position, workload in enumerate(workloads):
            traffic.append(workload.offline(self._highest_offline_qps(workloads, position)))
        return traffic

    # Isolation

    def _isolation_tests(self) -> list[IsolationTest]:
        """One for each of the series' workloads."""
        held = held_positions(self._state.scenario)
        positions = dict.fromkeys(held[each.prepared.info.title] for each in self._untuned)
        return [IsolationTest(self._state, self._ids["server"], self._untuned[each], each) for each in positions]

    def _next_isolation_step(self) -> Step | None:
        """The neighbours need their Offline settings, and the held tenant its Server settings and rate."""
        due_tests = [test for test in self._state.turn.in_order(self._isolation_tests()) if test.is_due]
        if not due_tests:
            return None
        for_offline = self._ready_or_next_step("offline")
        if not isinstance(for_offline, list):
            return for_offline
        for_server = self._ready_or_next_step("server")
        if not isinstance(for_server, list):
            return for_server
        rates = self._server_rates(for_server)
        if not all(rate.is_settled or rate.is_given_up for rate in rates):
            return self._probe(for_server, rates)

        flat_out = []
        for position, workload in enumerate(for_offline):
            flat_out.append(Neighbour(workload, self._highest_offline_qps(for_offline, position)))
        for test in due_tests:
            step = test.next_step(for_server[test.position], rates[test.position].qps, flat_out)
            if step is not None:
                return step
        return None

    # For all steps

    def _id_of(self, purpose: Purpose, mode: str) -> str:
        """The id that such a measurement has in this series. All modes share the calibration."""
        if purpose == "calibration" or mode not in self._ids:
            return self._ids["offline"]
        return self._ids[mode]

    def _assessed(self, purpose: Purpose, mode: Mode | None = None) -> list[Assessment]:
        """The series' measurements with this purpose, in this mode or in any, each with its status."""
        matching = []
        for assessment in self._assessments:
            measurement = assessment.measurement
            if measurement.purpose == purpose and mode in (None, measurement.mode):
                matching.append(assessment)
        return matching

    def _usable(self, purpose: Purpose, mode: Mode | None = None) -> list[Measurement]:
        """The measurements of a purpose that did not go wrong. Their figures are true, even if they do not count."""
        return [each.measurement for each in self._assessed(purpose, mode) if not each.went_wrong]

    def _step(
        self,
        purpose: Purpose,
        mode: Mode,
        title: str,
        workloads: Sequence[AnyTenantWorkload],
        traffic: Sequence[Traffic],
    ) -> TimedStep:
        titles = dict.fromkeys(each.prepared.info.title for each in self._untuned)
        return TimedStep(
            kind=self._state.scenario.kind,
            series=self._id_of(purpose, mode),
            workload_title=" + ".join(titles),
            purpose=purpose,
            mode=mode,
            title=title,
            workloads=workloads,
            traffic=traffic,
        )

    def _unless_given_up(self, step: Step) -> Step | None:
        return None if self._state.history.has_given_up(step) else step


def unfinished_modes(state: ScenarioState, points: Sequence[Point[ServedWorkload]]) -> list[ServedMode]:
    """The modes of a series with these points, without those that were finished before the run was resumed."""
    modes = []
    for mode in points[0].workload.served_modes:
        if not all(state.was_finished_before(point, mode) for point in dict.fromkeys(points)):
            modes.append(mode)
    return modes


def _oldest_first(some: Sequence[Measurement], others: Sequence[Measurement]) -> list[Measurement]:
    return sorted([*some, *others], key=lambda measurement: measurement.id)


def _rates_of(
    measurements: Sequence[Measurement], workloads: Sequence[AnyTenantWorkload], position: int
) -> list[float]:
    """The queries a second that the tenant at this position and its peers reached in these measurements."""
    rates = []
    for measurement in measurements:
        for peer in peers_of(workloads, position):
            metric = measurement.jobs[peer].metric
            if metric is not None:
                rates.append(metric.value / workloads[peer].units_per_query)
    return rates
