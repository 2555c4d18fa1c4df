"""Turns a request into an exploration that is ready to start, and refuses a budget that cannot suffice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from vgpubench.analysis.exploring.choosing import least_plan
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.timetable import Timetable
from vgpubench.api.exploring.guesses import LabsGuesses
from vgpubench.api.exploring.plan import ExplorationPlan, last_exploration, measurements_of
from vgpubench.api.exploring.planning import plan_exploration
from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.api.reporting import platform_facts
from vgpubench.api.scenario_files import refuse_foreign_file
from vgpubench.api.selection import check_parallel
from vgpubench.errors import InputError
from vgpubench.kinds.interface import Kind
from vgpubench.platforms.interface import Platform
from vgpubench.progress import duration
from vgpubench.schema.records import Measurement
from vgpubench.spec.workload import parse_workload
from vgpubench.store.campaign import Campaign

SCENARIO_HEADER = b"# Written by `vgpubench explore`. It is the layout that was recommended.\n"
_REPORT_S = 10


@dataclass(frozen=True)
class Start:
    """An exploration before its first round, or before it goes on."""

    plan: ExplorationPlan
    kind: Kind
    platform: Platform
    guesses: LabsGuesses
    parallel: int | None
    budget_s: float | None
    results_folder: Path | None
    output: Path | None
    first_run: str | None = None
    """The id of the run that began it. None for a new one."""
    measurements: tuple[Measurement, ...] = ()
    """Its own, so far."""

    @property
    def closing_s(self) -> float:
        """The end of the budget that is kept for releasing the tenants and for the report."""
        return self.guesses.provision_s + _REPORT_S

    @property
    def measured(self) -> Measured:
        return Measured(self.plan.choices, self.first_run or "", self.measurements, platform_facts())

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.guesses, list(self.measured.results), self.measurements)

    @property
    def least_s(self) -> float:
        """The shortest budget for a new exploration."""
        return self.timetable.expected_s(least_plan(self.measured)) + self.closing_s

    def checked_budget_s(self) -> float:
        """Raises `InputError` if a new exploration has no budget, or too short a one."""
        if self.budget_s is not None and (self.first_run is not None or self.budget_s >= self.least_s):
            return self.budget_s
        need = f"Exploring {self.plan.hardware} takes at least --budget {as_budget(self.least_s)}"
        if self.budget_s is None:
            raise InputError(f"{need}. Give that or more.")
        raise InputError(
            f"{need}, so {duration(self.budget_s)} cannot suffice. That is for the screening and three rounds, under "
            f"the ruleset {self.plan.setting.ruleset}. `--dry-run` shows them."
        )


def prepare(request: ExploreRequest, platforms: Mapping[str, Platform], kinds: Mapping[str, Kind]) -> Start:
    """Plan a new exploration, or find the one to resume. Nothing is changed."""
    check_parallel(request.parallel)
    if request.output is not None:
        refuse_foreign_file(request.output, SCENARIO_HEADER)

    def start_of(plan: ExplorationPlan, parallel: int | None) -> Start:
        kind = kinds[parse_workload(plan.setting.workload).KIND]
        platform = platforms[plan.setting.platform]
        guesses = LabsGuesses(plan, kind, platform, parallel)
        return Start(plan, kind, platform, guesses, parallel, request.budget_s, request.results_folder, request.output)

    if not request.resume:
        return start_of(plan_exploration(request, platforms, kinds), request.parallel)

    request.refuse_changes()
    campaign = Campaign.existing(request.results_folder)
    contents = campaign.read()
    begun = last_exploration(contents)
    if begun is None:
        raise InputError("\n".join([*contents.damaged, f"{campaign.folder} has no exploration to resume."]))
    return replace(
        start_of(begun.plan, request.parallel or begun.parallel),
        budget_s=request.budget_s or begun.left_s,
        results_folder=campaign.folder,
        output=request.output or begun.output,
        first_run=begun.first_run,
        measurements=tuple(measurements_of(begun.first_run, contents.measurements)),
    )


def as_budget(seconds: float) -> str:
    """A time as `--budget` takes it, rounded up to minutes, such as `3m` or `4h20m`."""
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    if not hours:
        return f"{minutes}m"
    return f"{hours}h{minutes}m" if minutes else f"{hours}h"
