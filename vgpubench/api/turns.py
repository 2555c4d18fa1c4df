"""Gives scenarios their turns: has each one's tenants made ready, and its measurements made."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self

from vgpubench.campaign.barrier import Barrier
from vgpubench.campaign.measuring import Recorder
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.places import Place
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment, Unreachable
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


class PlaceFailed(Exception):
    """A turn could not be finished at a named place, and may be at another. Its `__cause__` says why."""

    @property
    def is_unreachable(self) -> bool:
        return isinstance(self.__cause__, Unreachable)


@dataclass(frozen=True)
class _Deployed:
    place: Place
    deployment: Deployment
    barrier: Barrier
    held: ExitStack


class Turns:
    """Takes scenarios' turns, and keeps their tenants ready until they are released, or the end.

    Several threads may each take the turn of another scenario.
    """

    def __init__(self, platforms: Mapping[str, Platform], recorder: Recorder) -> None:
        self._platforms = platforms
        self._recorder = recorder
        self._deployed: dict[PlannedScenario, _Deployed] = {}
        self._given_up: set[PlannedScenario] = set()
        self._missing_results: dict[PlannedScenario, list[str]] = {}
        self._failures: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        releases = ExitStack()  # each is tried, whatever becomes of the others
        for planned, deployed in dict(self._deployed).items():
            if error is None:
                releases.callback(self.release, planned)
            else:
                releases.push(deployed.held)
        releases.__exit__(error_type, error, traceback)

    @property
    def problems(self) -> list[str]:
        """A sentence for each requested result that has no measurement that counts, and for each failed scenario."""
        problems = []
        for missing in self._missing_results.values():
            problems += missing
        return problems + self._failures

    @property
    def deployed(self) -> dict[PlannedScenario, Place]:
        """The scenarios whose tenants are ready, each with its place."""
        return {planned: deployed.place for planned, deployed in dict(self._deployed).items()}

    def has_given_up(self, planned: PlannedScenario) -> bool:
        """Whether the scenario gets no more turns: it has failed, or had nothing left to try in its last one."""
        return planned in self._given_up

    def take_at(self, planned: PlannedScenario, turn: Turn, place: Place, peer_hosts: Collection[str]) -> None:
        """Make the measurements of one turn at a place that has room. The tenants stay ready.

        Raises `PlaceFailed` if another place may do better. Any other failure costs the scenario its remaining turns.
        """
        name = planned.scenario.name
        self._announce(planned.scenario, place)
        try:
            self._measure(planned, turn, self._deploy(planned, place, peer_hosts))
        except VgpubenchError as error:
            may_be_the_place = isinstance(error, Unreachable) or planned not in self._deployed
            if place.name is not None and may_be_the_place and not isinstance(error, InputError):
                self._recorder.excuse_last_fault(name)
                self.release(planned)
                raise PlaceFailed from error
            self._fail(planned, error)
            self.release(planned)

    def release(self, planned: PlannedScenario) -> None:
        """Stop the scenario's agents, if it has any, and let its platform undo what it changed."""
        deployed = self._deployed.pop(planned, None)
        if deployed is None:
            return
        try:
            deployed.held.close()
        except VgpubenchError as error:
            self._fail(planned, error)

    def _announce(self, scenario: Scenario, place: Place) -> None:
        tracker = self._recorder.tracker
        tracker.begin_turn(scenario.name, place.name, scenario.platform)
        title = scenario.name if place.name is None else f"[{place.name}] {scenario.name}"
        self._recorder.progress.log(f"{title} begins its turn. {tracker.state().time_left}")

    def _measure(self, planned: PlannedScenario, turn: Turn, deployed: _Deployed) -> None:
        name = planned.scenario.name
        records_before = self._recorder.made_for(name)
        self._missing_results[planned] = self._recorder.measure_turn(
            planned.plan, planned.scenario, planned.run_id, turn, deployed.deployment, deployed.barrier
        )
        if deployed.place.name is not None:
            deployed.barrier.restart_lost_agents()  # a host that was lost in the last measurement shows only now
        if self._recorder.made_for(name) == records_before and not self._has_repeats_left(planned, deployed, turn):
            self._given_up.add(planned)

    def _has_repeats_left(self, planned: PlannedScenario, deployed: _Deployed, turn: Turn) -> bool:
        """Whether a later turn would find work. In a resumed run, a result may be ahead of the early rounds."""
        if self._recorder.made_in_round(planned.scenario.name, turn.round_id):
            return True  # its work was done at a place that then failed
        last_turn = replace(turn, repeats_due=planned.scenario.repeats)
        return self._recorder.has_work(planned.plan, planned.scenario, planned.run_id, last_turn, deployed.deployment)

    def _deploy(self, planned: PlannedScenario, place: Place, peer_hosts: Collection[str]) -> _Deployed:
        if planned in self._deployed:
            return self._deployed[planned]
        platform = self._platforms[planned.scenario.platform]
        with ExitStack() as held:
            if place.name is None:
                deployment = held.enter_context(platform.deploy(planned.scenario, planned.software))
            else:
                deployment = held.enter_context(platform.deploy_at(planned.scenario, planned.software, place))
                deployment = _with_place(deployment, place.name, peer_hosts)
            barrier = held.enter_context(Barrier(deployment.tenants))
            self._deployed[planned] = _Deployed(place, deployment, barrier, held.pop_all())
        return self._deployed[planned]

    def _fail(self, planned: PlannedScenario, error: VgpubenchError) -> None:
        message = f"{planned.scenario.name}: {error}"
        self._given_up.add(planned)
        if message in self._failures:  # releasing the tenants often meets the same fault again
            return
        self._recorder.progress.warn(message)
        if planned.was_requested:
            self._failures.append(message)


def _with_place(deployment: Deployment, place: str, peer_hosts: Collection[str]) -> Deployment:
    """The same tenants, with what their records must say of the rotation."""
    tenants = []
    for tenant in deployment.tenants:
        hosts = tuple(sorted({tenant.info.host, *peer_hosts})) if peer_hosts else ()
        info = tenant.info.model_copy(update={"place": place, "peer_hosts": hosts})
        tenants.append(replace(tenant, info=info))
    return replace(deployment, tenants=tuple(tenants))
