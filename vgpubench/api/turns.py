"""Gives scenarios their turns: has each one's tenants made ready, and its measurements made."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self

from vgpubench.campaign.barrier import Barrier
from vgpubench.campaign.measuring import Recorder
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.turn import Turn
from vgpubench.platforms.interface import Platform
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True, eq=False)
class PlannedScenario:
    """A scenario whose models and data are ready."""

    scenario: Scenario
    software: Software
    plan: Plan
    run_id: str
    was_requested: bool = True
    """False for the drift check, whose failure is only a warning."""


@dataclass(frozen=True)
class _Deployed:
    planned: PlannedScenario
    deployment: Deployment
    barrier: Barrier


class Turns:
    """Takes one turn after another. A scenario's tenants stay ready until another scenario's turn, or the end."""

    def __init__(self, platforms: Mapping[str, Platform], recorder: Recorder) -> None:
        self._platforms = platforms
        self._recorder = recorder
        self._held = ExitStack()
        self._deployed: _Deployed | None = None
        self._given_up: set[PlannedScenario] = set()
        self._missing_results: dict[PlannedScenario, list[str]] = {}
        self._failures: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self._release()
        else:
            self._held.__exit__(error_type, error, traceback)

    @property
    def problems(self) -> list[str]:
        """A sentence for each requested result that has no measurement that counts, and for each failed scenario."""
        problems = []
        for missing in self._missing_results.values():
            problems += missing
        return problems + self._failures

    def has_given_up(self, planned: PlannedScenario) -> bool:
        """Whether the scenario gets no more turns: it has failed, or had nothing left to try in its last one."""
        return planned in self._given_up

    def take(self, planned: PlannedScenario, turn: Turn) -> None:
        """Make the measurements of one turn. A failure costs only this scenario's remaining turns."""
        self._recorder.tracker.begin_turn(planned.scenario.name)
        if self.has_given_up(planned):
            return
        records_before = len(self._recorder.measurements)
        try:
            deployed = self._deploy(planned)
            self._missing_results[planned] = self._recorder.measure_turn(
                planned.plan, planned.scenario, planned.run_id, turn, deployed.deployment, deployed.barrier
            )
            if len(self._recorder.measurements) == records_before and not self._has_repeats_left(deployed, turn):
                self._given_up.add(planned)
        except VgpubenchError as error:
            self._fail(planned, error)
            self._release()

    def _has_repeats_left(self, deployed: _Deployed, turn: Turn) -> bool:
        """Whether a later turn would find work. In a resumed run, a result may be ahead of the early rounds."""
        planned = deployed.planned
        last_turn = replace(turn, repeats_due=planned.scenario.repeats)
        return self._recorder.has_work(planned.plan, planned.scenario, planned.run_id, last_turn, deployed.deployment)

    def _deploy(self, planned: PlannedScenario) -> _Deployed:
        if self._deployed is not None and self._deployed.planned is planned:
            return self._deployed
        self._release()
        platform = self._platforms[planned.scenario.platform]
        deployment = self._held.enter_context(platform.deploy(planned.scenario, planned.software))
        barrier = self._held.enter_context(Barrier(deployment.tenants))
        self._deployed = _Deployed(planned, deployment, barrier)
        return self._deployed

    def _release(self) -> None:
        """Stop the agents of the scenario that is deployed, and let its platform undo what it changed."""
        if self._deployed is None:
            return
        planned = self._deployed.planned
        self._deployed = None
        try:
            self._held.close()
        except VgpubenchError as error:
            self._fail(planned, error)

    def _fail(self, planned: PlannedScenario, error: VgpubenchError) -> None:
        message = f"{planned.scenario.name}: {error}"
        self._recorder.progress.warn(message)
        self._given_up.add(planned)
        if planned.was_requested:
            self._failures.append(message)
