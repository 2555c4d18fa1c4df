"""Makes a scenario's measurements: asks its plan for a step, runs it, has it judged, and stores the record."""

from collections.abc import Sequence
from datetime import UTC, datetime

from vgpubench._version import __version__
from vgpubench.campaign.barrier import Barrier
from vgpubench.campaign.disturbance import with_disturbance_check
from vgpubench.campaign.neighbours import with_neighbour_check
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
from vgpubench.store.campaign import Campaign


class Recorder:
    """Adds measurements to a campaign that is locked for writing."""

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
        self._earlier = earlier
        self._recent: list[Measurement] = []

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        """Every record of the campaign, oldest first."""
        return (*self._earlier, *self._recent)

    def measure_turn(
        self, plan: Plan, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment, barrier: Barrier
    ) -> list[str]:
        """Make the measurements of one turn, on tenants that are ready. Returns the plan's problems so far."""
        before_turn = len(self._recent)
        while True:
            history = History(run_id, self._earlier, self._recent, before_turn)
            state = ScenarioState(scenario, deployment, history, self.campaign.folder_of, turn)
            step = plan.next_step(state)
            if step is None:
                return plan.problems(state)
            plan.after_step(self._measure(step, state, barrier))

    def has_work(self, plan: Plan, scenario: Scenario, run_id: str, turn: Turn, deployment: Deployment) -> bool:
        """Whether the plan would make any measurement if this turn began now."""
        history = History(run_id, self._earlier, self._recent, before_turn=len(self._recent))
        return plan.next_step(ScenarioState(scenario, deployment, history, self.campaign.folder_of, turn)) is not None

    def _measure(self, step: Step, state: ScenarioState, barrier: Barrier) -> Measurement:
        scenario = state.scenario
        deployment = state.deployment
        measurement_id = self.campaign.next_id(
            "measurements", scenario.name, step.workload_title, step.mode, step.purpose
        )
        jobs = step.write_jobs(measurement_id)
        title = f"{scenario.name}, {step.workload_title}, {step.title}"
        self.tracker.announce(title)

        with self.campaign.draft() as folder, self.progress.task(title) as update:
            started = datetime.now(UTC)
            checks_before = deployment.checks_before()
            ended_jobs = barrier.run(step.tenants, jobs, folder, update) if jobs else []
            ended = datetime.now(UTC)
            checks_after = deployment.checks_after(_longest_timed_s(ended_jobs))
            job_records = [with_neighbour_check(record, ended_jobs) for record in step.judge(ended_jobs)]
            job_records = [with_disturbance_check(job, ended_jobs, self._disturbance_limit) for job in job_records]
            measurement = Measurement(
                id=measurement_id,
                run=state.history.run_id,
                series=step.series,
                purpose=step.purpose,
                mode=step.mode,
                repeat=step.repeat,
                round_id=state.turn.round_id if step.purpose == "result" else None,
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
        self._recent.append(measurement)
        self.progress.note(f"{title}: {_progress_text(measurement)}")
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
