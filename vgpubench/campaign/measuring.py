"""Makes a scenario's measurements: asks its plan for a step, runs it, has it judged, and stores the record."""

import threading
from bisect import insort
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from vgpubench._version import __version__
from vgpubench.campaign.barrier import Barrier
from vgpubench.campaign.disturbance import with_disturbance_check
from vgpubench.campaign.neighbours import with_neighbour_check
from vgpubench.campaign.searches import SharedSearches
from vgpubench.campaign.tracker import Tracker
from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.kinds.history import History, ScenarioState
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.reader import reader_of
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.kinds.turn import Turn
from vgpubench.progress import Progress
from vgpubench.schema.counting import Status, assess_alone
from vgpubench.schema.records import Measurement, ScenarioInfo, Tenant
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign, record_id


class Recorder:
    """Adds measurements to a campaign that is locked for writing. Several lanes may use it at once."""

    def __init__(
        self,
        campaign: Campaign,
        earlier: Sequence[Measurement],
        progress: Progress,
        tracker: Tracker,
        disturbance_limit: float | None,
    ) -> None:
        """`earlier` holds the campaign's records, oldest first.

        `disturbance_limit` is the share of a tenant's cores that other work may take. None turns that check off.
        """
        self.campaign = campaign
        self.progress = progress
        self.tracker = tracker
        self._disturbance_limit = disturbance_limit
        self._searches = SharedSearches(progress)
        self._lock = threading.Lock()
        self._earlier = earlier
        self._recent: list[Measurement] = []
        """In the order of their ids, which is that in which they began."""
        self._excused: set[str] = set()
        self._made: Counter[str] = Counter()
        self._next_number = campaign.next_number("measurements")
        campaign.remove_abandoned_drafts()

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        """Every record of the campaign, oldest first."""
        with self._lock:
            return (*self._earlier, *self._recent)

    def made_for(self, scenario: str) -> int:
        """How many measurements of this scenario it has made."""
        return self._made[scenario]

    def made_in_round(self, scenario: str, round_id: str) -> bool:
        """Whether the scenario has a repeat in this round."""
        return any(each.scenario.name == scenario and each.round_id == round_id for each in self.measurements)

    def measure_turn(
        self, plan: Plan, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment, barrier: Barrier
    ) -> list[str]:
        """Make the measurements of one turn, on tenants that are ready. Returns the plan's problems so far."""
        of_turn: list[Measurement] = []
        run_token = self.campaign.token_of_run(run_id)

        def state() -> ScenarioState:
            history = self._history(run_id, of_turn)
            return ScenarioState(scenario, deployment, history, self.campaign.folder_of, turn, run_token)

        try:
            while True:
                step = self._searches.next_step(scenario.name, lambda: plan.next_step(state()))
                if step is None:
                    return plan.problems(state())
                of_turn.append(self._measure(step, scenario, run_id, turn, deployment, barrier))
                plan.after_step(of_turn[-1])
        finally:
            self._searches.leave(scenario.name)

    def has_work(self, plan: Plan, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment) -> bool:
        """Whether the plan would make any measurement if this turn began now."""
        state = ScenarioState(scenario, deployment, self._history(run_id, ()), self.campaign.folder_of, turn)
        step = self._searches.next_step(scenario.name, lambda: plan.next_step(state))
        self._searches.leave(scenario.name)
        return step is not None

    def excuse_last_fault(self, scenario: str) -> None:
        """If the scenario's last measurement went wrong, its place is to blame. It is made again, as on resuming."""
        with self._lock:
            own = [measurement for measurement in self._recent if measurement.scenario.name == scenario]
            if own and assess_alone(own[-1]).status is Status.FAULT:
                self._excused.add(own[-1].id)

    def _history(self, run_id: str, of_turn: Sequence[Measurement]) -> History:
        """The records so far, with those of other lanes. `of_turn` are those of the turn that asks."""
        ids_of_turn = {measurement.id for measurement in of_turn}
        earlier = list(self._earlier)
        before_turn = []
        with self._lock:
            for measurement in self._recent:
                if measurement.id in self._excused:
                    earlier.append(measurement)
                elif measurement.id not in ids_of_turn:
                    before_turn.append(measurement)
        return History(run_id, earlier, [*before_turn, *of_turn], len(before_turn))

    def _new_id(self, *words: str) -> str:
        with self._lock:
            number = self._next_number
            self._next_number += 1
        return record_id(number, *words)

    def _add(self, measurement: Measurement) -> None:
        with self._lock:
            insort(self._recent, measurement, key=lambda each: each.id)
            self._made[measurement.scenario.name] += 1

    def _measure(
        self, step: Step, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment, barrier: Barrier
    ) -> Measurement:
        """Make a measurement, and give it one line when it ends, even if it leaves no record."""
        step_title = f"{step.workload_title}, {step.title}"
        self.tracker.begin_step(scenario.name, step_title)
        title = f"{scenario.name}, {step_title}"
        place = deployment.tenants[0].info.place
        if place is not None:
            title = f"[{place}] {title}"
        try:
            measurement = self._run_and_store(step, scenario, run_id, turn, deployment, barrier)
        except BaseException as error:
            self.tracker.cut_short(scenario.name)
            ending = "interrupted" if isinstance(error, KeyboardInterrupt) else "ended by an error"
            with suppress(OSError):  # the terminal may have been closed
                self.progress.note(f"{title}: {ending}")
            raise
        self.progress.note(f"{title}: {_progress_text(measurement)}")
        return measurement

    def _run_and_store(
        self, step: Step, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment, barrier: Barrier
    ) -> Measurement:
        measurement_id = self._new_id(scenario.name, step.workload_title, step.mode, step.purpose)
        jobs = step.write_jobs(measurement_id)
        update = partial(self.tracker.update_step, scenario.name)
        with self.campaign.draft() as folder:
            started = datetime.now(UTC)
            checks_before = deployment.checks_before()
            ended_jobs = barrier.run(step.tenants, jobs, folder, update) if jobs else []
            ended = datetime.now(UTC)
            checks_after = deployment.checks_after(_longest_timed_s(ended_jobs))
            job_records = [with_neighbour_check(record, ended_jobs) for record in step.judge(ended_jobs)]
            job_records = [with_disturbance_check(job, ended_jobs, self._disturbance_limit) for job in job_records]
            measurement = Measurement(
                id=measurement_id,
                run=run_id,
                series=step.series,
                purpose=step.purpose,
                mode=step.mode,
                repeat=step.repeat,
                round_id=turn.round_id if step.purpose == "result" else None,
                started=started,
                ended=ended,
                hardware=deployment.hardware,
                scenario=_scenario_info(scenario, step.gpus),
                ruleset=scenario.rules.name,
                rules=scenario.rules.model_dump(mode="json"),
                tenants=_tenants_with_devices(step.tenants, ended_jobs),
                checks=tuple(dict.fromkeys([*checks_before, *checks_after])),
                jobs=tuple(job_records),
                vgpubench=__version__,
            )
            self.campaign.commit(folder, measurement)
        self._add(measurement)
        return measurement


def _longest_timed_s(ended_jobs: Sequence[EndedJob]) -> float:
    loads = [job.outcome.load for job in ended_jobs]
    return max((load.timed_s for load in loads if load is not None), default=0)


def _tenants_with_devices(tenants: Sequence[ReadyTenant], ended_jobs: Sequence[EndedJob]) -> tuple[Tenant, ...]:
    """The tenants as a record describes them: with the device that their agents saw, where they saw one."""
    devices_seen = {job.tenant: job.outcome.device for job in ended_jobs}
    described = []
    for tenant in tenants:
        device = devices_seen.get(tenant.info.name) or tenant.info.device
        described.append(tenant.info.model_copy(update={"device": device}))
    return tuple(described)


def _scenario_info(scenario: Scenario, gpus_in_use: int | None) -> ScenarioInfo:
    return ScenarioInfo(
        name=scenario.name,
        platform=scenario.platform,
        gpu=scenario.gpu,
        gpus=gpus_in_use or scenario.gpus,
        until_percent=scenario.until,
        resolved=scenario.resolved(),
    )


def _progress_text(measurement: Measurement) -> str:
    """What a measurement has found, or why it is of no use. A probe is useful even if its rate was too high."""
    assessment = assess_alone(measurement)
    reasons = "; ".join(assessment.reasons)
    if assessment.status is Status.DISTURBED:
        return f"disturbed: {reasons}"
    if measurement.purpose == "result" and not assessment.counts:
        return f"does not count: {reasons}"
    if assessment.went_wrong or (measurement.purpose == "accuracy" and not assessment.counts):
        return f"failed: {reasons}"
    reader = reader_of(measurement.kind)
    return ", ".join(reader.progress_text(job, measurement.purpose) for job in measurement.jobs)
