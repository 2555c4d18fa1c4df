"""The order of work for one workload on each tenant: tune, calibrate, find the ceiling, search, then repeat."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from vgpubench.campaign.recorder import Recorder, Step
from vgpubench.kinds.inference.models.prepared import Prepared
from vgpubench.kinds.inference.steps.ceiling import plan_ceiling
from vgpubench.kinds.inference.steps.jobs import Seat, Traffic
from vgpubench.kinds.inference.steps.server_rate import Rate, plan_rate
from vgpubench.kinds.inference.steps.timing import MAX_FAULTS, time_inference
from vgpubench.kinds.inference.steps.tuning import peers_of, tuned
from vgpubench.schema.counting import failures, is_sound, reasons_not_counted
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement, Purpose

_MAX_CORRECTIONS = 6
"""INVALID results, each of which changes the rate, before a mode is given up."""


class Series:
    """Every step is decided from the records, so finished work is never repeated."""

    def __init__(self, recorder: Recorder, workloads: Sequence[Prepared]) -> None:
        self._recorder = recorder
        self._workloads = workloads
        self._subject = " + ".join(dict.fromkeys(workload.info.title for workload in workloads))
        providers = [workload.provider for workload in workloads]
        self._id = recorder.series(providers, *((workload.info, workload.rules) for workload in workloads))
        self._seats: Sequence[Seat] = ()
        self._faults = 0

    def measure(self, mode: Mode) -> None:
        if self._take_seats(mode):
            self._find_ceilings(mode)
            self._faults = 0
            self._repeat(mode)

    def check_drift(self) -> None:
        """Measure once more what was measured at the start. Server only repeats a chosen rate, so it cannot tell."""
        modes: tuple[Mode, ...] = ("offline", "single-stream")
        if (mode := next(filter(self._counted, modes), None)) and self._take_seats(mode):
            self._run("drift", mode, self._traffic(mode), f"{mode}, drift check")

    @property
    def _history(self) -> list[Measurement]:
        return [measurement for measurement in self._recorder.context.history if measurement.series == self._id]

    def _run(
        self, purpose: Purpose, mode: Mode, traffic: Sequence[Traffic], title: str, repeat: int | None = None
    ) -> Measurement:
        seats = [seat.doing_nothing() for seat in self._seats] if purpose == "ceiling" else self._seats
        step = Step(self._id, self._subject, purpose, mode, title, repeat)
        measurement = time_inference(self._recorder, step, seats, traffic)
        self._faults += purpose != "result" and not is_sound(measurement)
        return measurement

    def _take_seats(self, mode: Mode) -> bool:
        pairs = zip(self._recorder.deployment.tenants, self._workloads, strict=True)
        self._seats = [
            Seat.untuned(tenant, workload, self._recorder.scenario.rules, mode) for tenant, workload in pairs
        ]
        self._faults = 0
        if mode == "single-stream":
            return True
        return self._tune("offline") and self._calibrate(mode) and (mode == "offline" or self._tune("server"))

    def _tune(self, mode: Mode) -> bool:
        self._seats = tuned(self._recorder, self._id, self._seats, mode) or ()
        return bool(self._seats)

    def _calibrate(self, mode: Mode) -> bool:
        while not self._offline_runs() and self._faults < MAX_FAULTS:
            self._run("calibration", mode, [seat.calibration() for seat in self._seats], "calibration")
        return self._faults < MAX_FAULTS

    def _find_ceilings(self, mode: Mode) -> None:
        self._faults = 0
        while True:
            runs = [m for m in self._history if (m.purpose, m.mode) == ("ceiling", mode) and is_sound(m)]
            plans = [
                plan_ceiling(seat, mode, [run.jobs[i] for run in runs], self._highest_offline_qps(i))
                for i, seat in enumerate(self._seats)
            ]
            if all(plan.value is not None for plan in plans) or self._faults >= MAX_FAULTS:
                break
            self._run("ceiling", mode, [plan.traffic for plan in plans], f"{mode}, the harness's ceiling")
        self._seats = [replace(seat, ceiling=plan.value) for seat, plan in zip(self._seats, plans, strict=True)]

    def _search(self) -> bool:
        while self._faults < MAX_FAULTS and not all(rate.settled for rate in self._rates()):
            traffic = [seat.probe(rate.qps) for seat, rate in zip(self._seats, self._rates(), strict=True)]
            number = 1 + sum(m.purpose == "probe" for m in self._history)
            self._run("probe", "server", traffic, f"server, probe {number}")
        return self._faults < MAX_FAULTS

    def _repeat(self, mode: Mode) -> None:
        """A repeat that goes wrong is spent. An INVALID one changes the rate and is made again."""
        spent, corrections, repeats = 0, 0, self._recorder.scenario.repeats
        while corrections < _MAX_CORRECTIONS:
            counted = self._counted(mode)
            done = spent + sum(m.run == self._recorder.context.run for m in counted)
            if done >= repeats or (mode == "server" and not self._search()):
                return
            title = f"{mode}, repeat {done + 1} of {repeats}"
            result = self._run("result", mode, self._traffic(mode), title, repeat=len(counted) + spent + 1)
            if failures(result):
                correctable = is_sound(result) and mode != "single-stream"
                corrections, spent = corrections + correctable, spent + (not correctable)

    def _counted(self, mode: Mode) -> list[Measurement]:
        results = [m for m in self._history if m.purpose == "result" and m.mode == mode]
        reasons = reasons_not_counted(results)
        return [measurement for measurement in results if not reasons[measurement.id]]

    def _offline_runs(self) -> list[Measurement]:
        """A run that ended too early for LoadGen still measured the rate."""
        return [
            m
            for m in self._history
            if is_sound(m) and (m.purpose == "calibration" or (m.purpose, m.mode) == ("result", "offline"))
        ]

    def _offline_rates(self, position: int, runs: Sequence[Measurement]) -> list[float]:
        metrics = [run.jobs[peer].metric for run in runs for peer in peers_of(self._seats, position)]
        return [metric.value for metric in metrics if metric]

    def _highest_offline_qps(self, position: int) -> float:
        return max(self._offline_rates(position, self._offline_runs()), default=0)

    def _traffic(self, mode: Mode) -> list[Traffic]:
        if mode == "single-stream":
            return [seat.single_stream() for seat in self._seats]
        if mode == "offline":
            return [seat.offline(self._highest_offline_qps(position)) for position, seat in enumerate(self._seats)]
        rates = zip(self._seats, self._rates(), strict=True)
        return [seat.confirmation(rate.qps, rate.limit_qps) for seat, rate in rates]

    def _rates(self) -> list[Rate]:
        history = [m for m in self._history if m.purpose in ("probe", "result")]
        # Offline runs made after the search began must not move its end point.
        began = next((m.id for m in history if m.purpose == "probe"), None)
        runs = self._offline_runs()
        runs = [run for run in runs if began is None or run.id < began] or runs[:1]
        runs = [run for run in runs if run.purpose == "result"] or runs
        # The mean and not the highest: a short run can be VALID at a rate that the tenant cannot keep up.
        ends = [fmean(self._offline_rates(i, runs)) for i in range(len(self._seats))]
        return [
            plan_rate(history, peers_of(self._seats, i), ends[i], seat.bound_ms, seat.rules)
            for i, seat in enumerate(self._seats)
        ]
