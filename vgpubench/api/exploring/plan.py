"""What an exploration is about. A campaign stores it, so that it can be resumed."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.errors import InputError
from vgpubench.schema.base import Frozen, first_problem
from vgpubench.schema.records import Measurement, Run
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign, Contents


class Setting(Frozen):
    """What all of an exploration's scenarios have in common."""

    platform: str
    gpu: str | None
    workload: dict[str, Any]
    ruleset: str
    until_percent: float

    def scenario(self, entry: Entry) -> Scenario:
        """The scenario that measures an entry. Raises `InputError` if there can be none."""
        keys = self._keys(entry.candidate) | {"name": entry.scenario, "repeats": 1}
        if not entry.is_screening:
            keys["until"] = f"{self.until_percent:g}%"
        return parse_keys(Scenario, keys)

    def scenario_to_keep(self, candidate: Candidate) -> Scenario:
        """A candidate's scenario with the usual repeats, for `run`."""
        return parse_keys(Scenario, self._keys(candidate) | {"name": candidate.name})

    def _keys(self, candidate: Candidate) -> dict[str, Any]:
        keys = {
            "platform": self.platform,
            "gpu": self.gpu,
            "tenants": [{"profile": profile} for profile in candidate.profiles],
            "workloads": [self.workload],
            "ruleset": self.ruleset,
        }
        if candidate.sharing is not None:
            keys["sharing"] = candidate.sharing
        return keys


class ExplorationPlan(Frozen):
    """The workload, the hardware, and the candidates that the lab offered when the exploration began."""

    setting: Setting
    hardware: str
    """Such as `the A100 80 GB (bare-metal)`."""
    choices: Choices
    left_out: tuple[str, ...] = ()
    """A sentence for each thing that the lab or the model does not allow."""


class StoredExploration(Frozen):
    """The `exploration` of a run's record. Each start and each resumption stores one."""

    plan: ExplorationPlan
    first_run: str
    """The id that all its measurements carry."""
    budget_s: float
    """Counted from the start of this run."""
    output: Path | None = None
    """The file that the user named for the recommended scenario."""


class BegunExploration(Frozen):
    """An exploration as its latest run left it."""

    plan: ExplorationPlan
    first_run: str
    left_s: float
    """What that run has not used of its budget."""
    parallel: int | None
    output: Path | None


def last_exploration(contents: Contents) -> BegunExploration | None:
    """The campaign's latest exploration, if it has one."""
    for run in reversed(contents.runs):
        if run.exploration is not None:
            stored = _stored_in(run)
            own = measurements_of(stored.first_run, contents.measurements)
            left_s = stored.budget_s - _seconds_spent(run.started, own)
            return BegunExploration(
                plan=stored.plan,
                first_run=stored.first_run,
                left_s=max(left_s, 0),
                parallel=run.parallel,
                output=stored.output,
            )
    return None


def was_last_explored(results_folder: Path | None) -> bool:
    """Whether the latest run of the named or the newest campaign is an exploration."""
    runs = Campaign.existing(results_folder).read().runs
    return bool(runs) and runs[-1].exploration is not None


def measurements_of(first_run: str, measurements: Sequence[Measurement]) -> list[Measurement]:
    return [measurement for measurement in measurements if measurement.run == first_run]


def _stored_in(run: Run) -> StoredExploration:
    try:
        return StoredExploration.model_validate(run.exploration)
    except ValidationError as error:
        raise InputError(f"The exploration of run {run.id} is damaged: {first_problem(error)}.") from error


def _seconds_spent(started: datetime, measurements: Sequence[Measurement]) -> float:
    """Up to the end of the last measurement. One that was interrupted has left no record, and is not charged."""
    ended = max([started, *(measurement.ended for measurement in measurements)])
    return (ended - started).total_seconds()
