"""The records from which a kind of work decides its next step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.hosts.tenants import Deployment
from vgpubench.kinds.series_ids import SeriesKey, find_series_id
from vgpubench.kinds.step import Step
from vgpubench.schema.counting import Assessment, Status, assess
from vgpubench.schema.records import Measurement, Purpose
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

MAX_FAULTS = 2
"""How often a step that prepares a result, such as a calibration, may go wrong before it is given up."""


@dataclass(frozen=True)
class Repeats:
    """How far one requested result has come in this run."""

    counted: int
    invalid: int
    """Recent repeats that ran well, but at a rate that made them too slow or too short."""
    failed: int
    """Recent repeats that do not count for another reason, which a new rate would not mend."""

    @property
    def tried(self) -> int:
        return self.counted + self.invalid + self.failed


class History:
    """A campaign's records, oldest first, each with its status.

    The recent records are those made since the scenario's tenants became ready. Only recent faults are held
    against a step, so that `run --resume` tries again what had been given up.
    """

    def __init__(self, run_id: str, earlier: Sequence[Measurement], recent: Sequence[Measurement] = ()) -> None:
        self.run_id = run_id
        self.measurements = [*earlier, *recent]
        self.assessments = assess(self.measurements)
        self._recent_ids = {measurement.id for measurement in recent}
        self._by_series: dict[str, list[Assessment]] = defaultdict(list)
        self._by_purpose: dict[Purpose, list[Assessment]] = defaultdict(list)
        for assessment in self.assessments:
            self._by_series[assessment.measurement.series].append(assessment)
            self._by_purpose[assessment.measurement.purpose].append(assessment)

    def is_recent(self, assessment: Assessment) -> bool:
        return assessment.measurement.id in self._recent_ids

    def in_series(self, series: str) -> list[Assessment]:
        return self._by_series[series]

    def with_purpose(self, purpose: Purpose) -> list[Assessment]:
        return self._by_purpose[purpose]

    def results(self, scenario: Scenario, point: Point[Workload], mode: str) -> list[Assessment]:
        """This run's repeats of one requested result, whether or not they count."""
        title = point.title
        results = []
        for assessment in self.with_purpose("result"):
            measurement = assessment.measurement
            is_of_this_run = measurement.run == self.run_id and measurement.scenario.name == scenario.name
            is_of_the_point = any(job.workload.title == title for job in measurement.jobs)
            if is_of_this_run and is_of_the_point and measurement.mode == mode:
                results.append(assessment)
        return results

    def count_repeats(self, results: Iterable[Assessment]) -> Repeats:
        """Sort this run's repeats by their status. One that was superseded is simply made again."""
        counted = 0
        invalid = 0
        failed = 0
        for assessment in results:
            if assessment.measurement.run != self.run_id:
                continue
            if assessment.counts:
                counted += 1
            elif not self.is_recent(assessment) or assessment.status is Status.SUPERSEDED:
                continue
            elif assessment.status is Status.INVALID_RATE:
                invalid += 1
            else:
                failed += 1
        return Repeats(counted, invalid, failed)

    def counted_repeats(self, scenario: Scenario, point: Point[Workload], mode: str) -> int:
        return self.count_repeats(self.results(scenario, point, mode)).counted

    def has_given_up(self, step: Step) -> bool:
        """Whether steps like this one have recently gone wrong too often to try another."""
        faults = 0
        for assessment in self.in_series(step.series):
            is_alike = (assessment.measurement.purpose, assessment.measurement.mode) == (step.purpose, step.mode)
            if is_alike and assessment.went_wrong and self.is_recent(assessment):
                faults += 1
        return faults >= MAX_FAULTS


@dataclass(frozen=True)
class ScenarioState:
    """A scenario that is being measured: its ready tenants, and the records so far."""

    scenario: Scenario
    deployment: Deployment
    history: History
    folder_of: Callable[[Measurement], Path]
    """Where a measurement's logs are."""

    def series_id(self, key: SeriesKey) -> str:
        """A name that is equal for measurements under equal conditions, also in a later run or release."""
        return find_series_id(key, self.scenario, self.deployment.hardware, self.history.measurements)
