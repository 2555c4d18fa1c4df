"""Takes the rounds that an exploration chooses, until it chooses none or its time is up."""

import time
import uuid
from collections import Counter
from functools import partial

from vgpubench.analysis.exploring.candidates import Entry
from vgpubench.analysis.exploring.choosing import Round, next_round, repeats_due
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.timetable import Timetable
from vgpubench.api.exploring.plan import measurements_of
from vgpubench.api.exploring.start import Start
from vgpubench.api.reporting import platform_facts
from vgpubench.api.results import CampaignResults
from vgpubench.api.side_by_side import Due
from vgpubench.api.study import Study
from vgpubench.api.turns import PlannedScenario, Turns
from vgpubench.campaign.lanes import Lanes
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.rounds import Rounds
from vgpubench.interrupts import cut_off_at
from vgpubench.kinds.turn import Turn
from vgpubench.schema.counting import assess
from vgpubench.schema.records import SCREENING, Measurement
from vgpubench.store.campaign import Contents

_MOST_TURNS_LOST = 3
"""A scenario gets no more turns once this many have given no repeat that counts."""


class ExploringRounds:
    """One run's part of an exploration."""

    def __init__(self, start: Start, first_run: str, recorder: Recorder, earlier: Contents) -> None:
        """`first_run` is the id that its measurements carry, and `earlier` what the campaign held before this run."""
        self._start = start
        self._first_run = first_run
        self._recorder = recorder
        self._progress = recorder.progress
        self._lanes = Lanes({}, {}, start.parallel)
        self._turns = Turns({start.plan.setting.platform: start.platform}, recorder)
        self._study = Study((), Rounds(()), self._lanes, self._turns, recorder, earlier)
        self._planned: dict[Entry, PlannedScenario] = {}
        self._turns_lost: Counter[Entry] = Counter()

    @property
    def measured(self) -> Measured:
        return Measured(self._start.plan.choices, self._first_run, self._recorder.measurements, platform_facts())

    def take_all(self, deadline: float) -> None:
        """Measure up to the monotonic deadline at most. Whatever is running then is ended, and leaves no record."""
        with self._turns:
            with cut_off_at(deadline) as was_cut_off:
                self._take_rounds(deadline)
            if was_cut_off.is_set():
                self._progress.note("The budget is spent, so the round was cut short.")
            # The budget keeps the time of one release, so all lanes make theirs at once.
            self._study.release_tenants()

    def finish(self) -> CampaignResults:
        """Write the last report, and tell `status` that the run has ended."""
        problems = (*self._turns.problems, *self._study.report_problems())
        self._recorder.tracker.finish(len(problems))
        return CampaignResults(self._recorder.campaign, self._study.analysis, problems)

    def _take_rounds(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            measured = self.measured
            timetable = Timetable(self._start.guesses, list(measured.results), self._own_measurements())
            has_time_for = partial(timetable.fits, deadline - time.monotonic())
            entries = next_round(measured, self._failed(), has_time_for)
            if not entries:
                return
            self._announce(entries, measured)
            self._take(entries, measured, timetable)

    def _own_measurements(self) -> list[Measurement]:
        return measurements_of(self._first_run, self._recorder.measurements)

    def _failed(self) -> list[str]:
        """The scenarios that get no more turns in this run. A resumed one tries them again."""
        failed = []
        for entry, planned in self._planned.items():
            if self._turns.has_given_up(planned) or self._turns_lost[entry] >= _MOST_TURNS_LOST:
                failed.append(entry.scenario)
        return failed

    def _announce(self, entries: Round, measured: Measured) -> None:
        titles = "; ".join(entry.candidate.title for entry in entries)
        if entries[0].is_screening:
            self._progress.note(f"Screening: {titles}")
            self._recorder.tracker.begin_round("screen")
        else:
            number = measured.rounds_of(measured.choices.baseline) + 1
            self._progress.note(f"Round {number}: {titles}")
            self._recorder.tracker.begin_round(str(number))

    def _take(self, entries: Round, measured: Measured, timetable: Timetable) -> None:
        """Have each entry make one more repeat."""
        round_id = uuid.uuid4().hex[:12]
        if entries[0].is_screening:
            round_id = f"{SCREENING}-{round_id}"
        earlier_ids = frozenset(measurement.id for measurement in self._own_measurements())

        # Seated in one order whichever way the round runs, or the order would undo the rotation over the cards.
        by_name = sorted(entries, key=lambda entry: entry.scenario)
        work_s = {entry.scenario: timetable.expected_s([(entry,)]) for entry in by_name}
        self._lanes.seat(self._start.guesses.places(by_name), work_s)
        self._recorder.tracker.add_turns(list(work_s.values()))
        all_due = []
        for entry in entries:
            turn = Turn(round_id, repeats_due(entry, measured), open_measurements=earlier_ids)
            all_due.append(Due(self._planned_scenario(entry), turn))
        self._study.take_due(all_due)

        counted = set()
        for assessment in assess(self._own_measurements()):
            if assessment.counts and assessment.measurement.round_id == round_id:
                counted.add(assessment.measurement.scenario.name)
        self._turns_lost.update(entry for entry in entries if entry.scenario not in counted)

    def _planned_scenario(self, entry: Entry) -> PlannedScenario:
        if entry not in self._planned:
            kind = self._start.kind
            scenario = self._start.plan.setting.scenario(entry)
            plan = kind.plan(scenario)
            self._planned[entry] = PlannedScenario(scenario, kind.software(scenario), plan, self._first_run)
        return self._planned[entry]
