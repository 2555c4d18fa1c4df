"""What the API and the campaign may ask of a kind of work."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.self_test import Part, TenantUnderTest
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.plugins import kind_module
from vgpubench.progress import Progress
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.records import Measurement, WorkloadInfo
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload


class Plan(ABC):
    """The measurements of one scenario, whose models and data are ready."""

    @property
    @abstractmethod
    def workloads(self) -> Sequence[WorkloadInfo]:
        """What it will run. A run is not resumed if the weights or data of these have changed."""

    @abstractmethod
    def next_step(self, state: ScenarioState) -> Step | None:
        """The next measurement, or None if the scenario's turn in this round asks for no more.

        It is decided from the records and changes nothing, so a resumed run goes on where it stopped.
        """

    def after_step(self, measurement: Measurement) -> None:
        """Keep what other campaigns can use of a measurement that has just been stored."""

    def problems(self, state: ScenarioState) -> list[str]:
        """After a turn, a sentence for each requested result that has no measurement that counts."""
        scenario = state.scenario
        problems = []
        for point in scenario.points:
            for mode in point.workload.modes:
                if state.history.counted_repeats(scenario, point, mode) == 0:
                    problem = f"{scenario.name}, {point.title}, {mode}: no measurement counts."
                    disturbed = state.history.last_disturbance(scenario, point)
                    if disturbed is not None:
                        problem += f" {_disturbance_and_mend(disturbed.measurement)}"
                    problems.append(problem)
        return problems


def _disturbance_and_mend(measurement: Measurement) -> str:
    checks = list(measurement.checks)
    for job in measurement.jobs:
        checks += job.checks
    finding = next(check.detail for check in checks if check.cause is Cause.DISTURBANCE)
    return (
        f"It was disturbed: {finding.rstrip('.')}. End that work, and run again with --resume. "
        "To accept busy cores, raise the lab's `disturbance_limit`."
    )


class Kind(ABC):
    """A family of workloads. Each kind has a subclass, named `KIND` in its module `kind`.

    Its keys in a scenario are a `spec.workload.Workload`, and its records are read by a `kinds.reader.RecordReader`.
    """

    in_run_all: ClassVar[bool] = True
    """Whether `run --all` includes its scenarios without being asked to."""
    checks_drift: ClassVar[bool] = False
    """Whether it has a `drift_plan`."""
    scores_accuracy: ClassVar[bool] = False
    """Whether it has an `accuracy_plan`."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        self.lab = lab
        self.progress = progress

    @abstractmethod
    def software(self, scenario: Scenario) -> Software:
        """What a platform must install in the scenario's tenants."""

    @abstractmethod
    def plan(self, scenario: Scenario) -> Plan:
        """Prepare the scenario's models and data, so that a fault in them shows before any machine is changed."""

    @abstractmethod
    def estimates_s(self, scenarios: Sequence[Scenario]) -> list[float]:
        """Roughly how long each of these scenarios takes to measure, if they run in this order."""

    def describe(self, scenario: Scenario) -> list[str]:
        """A line for each of the scenario's points, for `--dry-run`. Nothing is fetched or prepared."""
        return [f"{point.title}: {', '.join(point.workload.modes)}" for point in scenario.points]

    def check(self, scenario: Scenario) -> list[str]:
        """Raise `InputError` for a fault that `plan` would find, for `--dry-run`. Returns lines on what was found."""
        return []

    def misfit(self, scenario: Scenario) -> str | None:
        """Why a tenant's memory cannot hold the scenario's model, if that is known before anything is run."""
        return None

    def needs_whole_host(self, scenario: Scenario) -> bool:
        """Whether another lane on the scenario's host would change its results, or it would change that lane's."""
        return False

    def fetch(self, scenario: Scenario) -> None:
        """Download the scenario's models into the cache."""

    def check_resume(self, scenario: Scenario, results: Sequence[Measurement]) -> None:
        """Raise `InputError` if this lab would measure the scenario otherwise than these earlier results were."""

    def drift_plan(self, scenario: Scenario) -> Plan:
        """Measure a baseline once more at the end of a run, to expose drift."""
        raise NotImplementedError

    def accuracy_plan(self, scenario: Scenario) -> Plan | None:
        """Score the models whose results the campaign holds. None if the scenario has no labelled data."""
        raise NotImplementedError

    def single_pass_s(self, scenario: Scenario) -> float:
        """Roughly how long its `drift_plan` or its `accuracy_plan` takes."""
        raise NotImplementedError

    # The self-test and `doctor`

    def images(self) -> list[ImageRecipe]:
        """Every image that its scenarios may have brought to a machine. The one that most of them use comes first."""
        return []

    def self_test_parts(self, on_gpu: bool) -> list[Part]:
        """The parts that show that it computes rightly on a GPU, or their counterparts for the CPU."""
        return []

    def ceiling_parts(self, on_gpu: bool) -> list[Part]:
        """The parts that show how much load it can generate. They run last."""
        return []

    def smoke_test_workload(self) -> Workload:
        """A workload whose tenants can run the `smoke_test`. `doctor` asks only the default kind."""
        raise NotImplementedError

    def smoke_test(self, scenario: Scenario, tenant: TenantUnderTest) -> tuple[Check, EndedJob]:
        """Run one short job on a tenant of a scenario with that workload. Returns whether it worked, and the job."""
        raise NotImplementedError


class _KindsOnFirstUse(dict[str, Kind]):
    """A kind's libraries take seconds to import, so only the kinds that are asked for are loaded."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__()
        self._lab = lab
        self._progress = progress

    def __missing__(self, name: str) -> Kind:
        self[name] = kind_module(name, "kind").KIND(self._lab, self._progress)
        return self[name]


def open_kinds(lab: Lab, progress: Progress) -> Mapping[str, Kind]:
    """The kinds of work in this lab, to be looked up by name."""
    return _KindsOnFirstUse(lab, progress)
