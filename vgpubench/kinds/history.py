"""The records from which a kind of work decides its next step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.hosts.tenants import Deployment
from vgpubench.kinds.series_ids import SeriesKey, find_series_id
from vgpubench.kinds.step import Step
from vgpubench.kinds.turn import Turn
from vgpubench.schema.counting import Assessment, Status, assess
from vgpubench.schema.records import Measurement, Purpose
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

MAX_FAULTS = 2
"""How often a step that prepares a result, such as a calibration, may go wrong before it is given up."""
MAX_RETAKES = 2
"""How often a disturbed repeat is taken again in one round."""
MAX_DISTURBED = 4
"""How often in a row a step that prepares a result may be disturbed before it is left for the next round."""
_MADE_AGAIN = (Status.SUPERSEDED, Status.UNPAIRED, Status.DISTURBED)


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

    The recent records are those made since the run was started or resumed. Only recent faults are held against a
    step, so that `run --resume` tries again what had been given up.
    """

    def __init__(
        self, run_id: str, earlier: Sequence[Measurement], recent: Sequence[Measurement] = (), before_turn: int = 0
    ) -> None:
        """`before_turn` says how many of the recent records were made before the present turn."""
        self.run_id = run_id
        self.measurements = [*earlier, *recent]
        self.assessments = assess(self.measurements)
        self._recent_ids = {measurement.id for measurement in recent}
        self._ids_of_turn = {measurement.id for measurement in recent[before_turn:]}
        self._by_series: dict[str, list[Assessment]] = defaultdict(list)
        self._by_purpose: dict[Purpose, list[Assessment]] = defaultdict(list)
        for assessment in self.assessments:
            self._by_series[assessment.measurement.series].append(assessment)
            self._by_purpose[assessment.measurement.purpose].append(assessment)

    def is_recent(self, assessment: Assessment) -> bool:
        return assessment.measurement.id in self._recent_ids

    def is_of_turn(self, assessment: Assessment) -> bool:
        return assessment.measurement.id in self._ids_of_turn

    def in_series(self, series: str) -> list[Assessment]:
        return self._by_series[series]

    def with_purpose(self, purpose: Purpose) -> list[Assessment]:
        return self._by_purpose[purpose]

    def repeats_of(self, scenario: Scenario, point: Point[Workload], mode: str) -> list[Assessment]:
        """This run's repeats of one requested result, whether or not they count."""
        title = point.title
        results = []
        for assessment in self.with_purpose("result"):
            measurement = assessment.measurement
            is_of_this_run = measurement.run == self.run_id and measurement.scenario.name == scenario.name
            is_of_the_point = any(job.workload.title == title for job in measurement.measured_jobs)
            if is_of_this_run and is_of_the_point and measurement.mode == mode:
                results.append(assessment)
        return results

    def count_repeats(self, results: Iterable[Assessment]) -> Repeats:
        """Sort this run's repeats by their status. One that was superseded, unpaired or disturbed is made again."""
        counted = 0
        invalid = 0
        failed = 0
        for assessment in results:
            if assessment.measurement.run != self.run_id:
                continue
            if assessment.counts:
                counted += 1
            elif not self.is_recent(assessment) or assessment.status in _MADE_AGAIN:
                continue
            elif assessment.status is Status.INVALID_RATE:
                invalid += 1
            else:
                failed += 1
        return Repeats(counted, invalid, failed)

    def most_invalid_of_a_profile(self, results: Iterable[Assessment]) -> int:
        """How many of these the profile that failed most has made INVALID. Each profile corrects its own rate."""
        by_profile: Counter[str] = Counter()
        for assessment in results:
            if self.count_repeats([assessment]).invalid:
                measurement = assessment.measurement
                failed_jobs = [job for job in measurement.jobs if any(check.outcome == "fail" for check in job.checks)]
                names = {name for job in failed_jobs for name in job.tenants}
                by_profile.update({tenant.profile for tenant in measurement.tenants if tenant.name in names})
        return max(by_profile.values(), default=0)

    def counted_repeats(self, scenario: Scenario, point: Point[Workload], mode: str) -> int:
        return self.count_repeats(self.repeats_of(scenario, point, mode)).counted

    def has_given_up(self, step: Step) -> bool:
        """Whether steps like this one have recently gone wrong too often to try another."""
        alike = []
        for assessment in self.in_series(step.series):
            if (assessment.measurement.purpose, assessment.measurement.mode) == (step.purpose, step.mode):
                alike.append(assessment)
        recent = [assessment for assessment in alike if self.is_recent(assessment)]
        faults = [each for each in recent if each.went_wrong and each.status is not Status.DISTURBED]
        return len(faults) >= MAX_FAULTS or self.stays_disturbed(alike)

    def has_had_its_try(self, attempts: Sequence[Assessment]) -> bool:
        """Whether a step that each run makes once has been made. A disturbed attempt is made again."""
        recent = [assessment for assessment in attempts if self.is_recent(assessment)]
        return any(each.status is not Status.DISTURBED for each in recent) or self.stays_disturbed(recent)

    def stays_disturbed(self, attempts: Iterable[Assessment]) -> bool:
        """Whether the latest of these attempts were disturbed too often in a row to make another in this turn."""
        in_a_row = 0
        for assessment in attempts:
            if assessment.status is Status.DISTURBED and self.is_of_turn(assessment):
                in_a_row += 1
            else:
                in_a_row = 0
        return in_a_row >= MAX_DISTURBED

    def last_disturbance(self, scenario: Scenario, point: Point[Workload]) -> Assessment | None:
        """This run's latest disturbed measurement of a workload, whatever its purpose."""
        for assessment in reversed(self.assessments):
            measurement = assessment.measurement
            is_of_this_run = measurement.run == self.run_id and measurement.scenario.name == scenario.name
            is_of_the_point = any(job.workload.title == point.title for job in measurement.measured_jobs)
            if is_of_this_run and is_of_the_point and assessment.status is Status.DISTURBED:
                return assessment
        return None


@dataclass(frozen=True)
class ScenarioState:
    """A scenario that is being measured: its ready tenants, and the records so far."""

    scenario: Scenario
    deployment: Deployment
    history: History
    folder_of: Callable[[Measurement], Path]
    """Where a measurement's logs are."""
    turn: Turn
    run_token: str = ""
    """Unlike `history.run_id`, no run of another campaign has the same. It stays when the run is resumed."""

    def next_repeat(self, repeats: Sequence[Assessment], *, has_a_rate: bool = False) -> int | None:
        """The number of the next repeat of the result with these repeats. None if this turn asks for no more.

        A failed repeat is used up. If the result `has_a_rate`, an INVALID one is made again at a corrected rate.
        """

        def used_up(some: Sequence[Assessment]) -> int:
            counts = self.history.count_repeats(some)
            return counts.counted + counts.failed if has_a_rate else counts.tried

        in_this_round = [repeat for repeat in repeats if repeat.measurement.round_id == self.turn.round_id]
        disturbed = [repeat for repeat in in_this_round if repeat.status is Status.DISTURBED]
        if len(disturbed) > MAX_RETAKES:
            return None
        is_behind = used_up(repeats) < self.turn.repeats_due
        gets_one_more = self.turn.adds_to(repeats) and used_up(in_this_round) == 0
        return used_up(repeats) + 1 if is_behind or gets_one_more else None

    def was_finished_before(self, point: Point[Workload], mode: str) -> bool:
        """Whether a result had all its repeats before the run was resumed, on whatever hardware, and gets no more."""
        repeats = self.history.repeats_of(self.scenario, point, mode)
        earlier = [repeat for repeat in repeats if not self.history.is_recent(repeat)]
        return self.history.count_repeats(earlier).counted >= self.turn.repeats_due and not self.turn.adds_to(repeats)

    def repeat_title(self, number: int) -> str:
        """Such as `repeat 2 of 3`. One that `until` adds has no total."""
        if number > self.scenario.repeats:
            return f"repeat {number}"
        return f"repeat {number} of {self.scenario.repeats}"

    def series_id(self, key: SeriesKey) -> str:
        """A name that is equal for measurements under equal conditions, also in a later run or release."""
        return find_series_id(key, self.scenario, self.deployment.hardware, self.history.measurements)
