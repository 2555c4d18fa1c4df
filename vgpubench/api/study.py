"""One run from start to end: its planned rounds, the rounds that `until` adds, and the report after each turn."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

from vgpubench.analysis.campaign import Analysis
from vgpubench.api.reporting import REPORT_FILE, analyse_campaign, write_report
from vgpubench.api.side_by_side import Due, SideBySide
from vgpubench.api.turns import PlannedScenario, Turns
from vgpubench.api.until import OpenComparisons, UntilRule
from vgpubench.campaign.lanes import Lanes, gaps_between_ends_s
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.resuming import rounds_made
from vgpubench.campaign.rounds import PlannedTurn, Rounds
from vgpubench.kinds.turn import Turn
from vgpubench.schema.records import MAX_ROUNDS
from vgpubench.spec.platforms import keys_of
from vgpubench.store.campaign import Contents


class Study:
    """Takes a run's scenarios through their rounds."""

    def __init__(
        self,
        scenarios: Sequence[PlannedScenario],
        rounds: Rounds,
        lanes: Lanes,
        turns: Turns,
        recorder: Recorder,
        earlier: Contents,
    ) -> None:
        """`earlier` is what the campaign held when the run began."""
        self._scenarios = {planned.scenario.name: planned for planned in scenarios}
        self._lanes = lanes
        self._side_by_side = SideBySide(lanes, turns, recorder, self._after_turn)
        # The rotation goes on where earlier runs left it, so that a resumed series gets the cards that it lacks.
        self._rotation = rounds_made(earlier.measurements)
        self._rounds = rounds
        self._turns = turns
        self._recorder = recorder
        self._progress = recorder.progress
        self._earlier = earlier
        # A resumed run has rounds of its own, because any time may have passed since the last one.
        self._prefix_of_round_ids = uuid.uuid4().hex[:12]
        self._analysis: Analysis | None = None
        self._analysed_records = 0
        self._reported: Analysis | None = None

    @property
    def analysis(self) -> Analysis:
        """Of all records so far."""
        measurements = self._recorder.measurements
        if self._analysis is None or len(measurements) != self._analysed_records:
            contents = replace(self._earlier, measurements=measurements)
            self._analysis = analyse_campaign(self._recorder.campaign, contents=contents)
            self._analysed_records = len(measurements)
        return self._analysis

    def take_planned_rounds(self, after_s: Sequence[float] = ()) -> None:
        """Make the repeats that the scenarios ask for. `after_s` has an estimate for each turn that will follow."""
        planned_rounds = {}
        estimates_s = []
        for position, (number, turns) in enumerate(self._rounds.by_round().items()):
            planned_rounds[number] = [turn for turn in turns if turn.scenario in self._scenarios]
            timetable = self._lanes.timetable(planned_rounds[number], self._rotation + position)
            estimates_s += gaps_between_ends_s(timetable)
        self._recorder.tracker.add_turns([*estimates_s, *after_s])

        for number, turns in planned_rounds.items():
            if len(self._scenarios) > 1 and self._rounds.count > 1:
                self._progress.note(f"Round {number} of {self._rounds.count}")
            self._recorder.tracker.begin_round(f"{number} of {self._rounds.count}")
            self._take_round(turns)

    def add_rounds(self, deadline: float) -> None:
        """Add rounds for the comparisons that `until` wants decided, while one would end by the monotonic deadline."""
        tolerances = {name: planned.scenario.until for name, planned in self._scenarios.items()}
        rule = UntilRule(tolerances, {name: planned.run_id for name, planned in self._scenarios.items()})
        for number in range(self._rounds.count + 1, MAX_ROUNDS + 1):
            given_up = [name for name, planned in self._scenarios.items() if self._turns.has_given_up(planned)]
            still_open = rule.open_comparisons(self.analysis, given_up)
            if not still_open.count:
                return
            comparisons = "1 open comparison" if still_open.count == 1 else f"{still_open.count} open comparisons"
            turns = [self._as_timed(turn, still_open) for turn in self._rounds.added(number, still_open.scenarios)]
            estimates_s = gaps_between_ends_s(self._lanes.timetable(turns, self._rotation))
            if time.monotonic() + sum(estimates_s) > deadline:
                self._progress.note(f"The budget has no room for another round, which leaves {comparisons}.")
                return
            self._progress.note(f"Round {number}, for {comparisons}")
            self._recorder.tracker.add_turns(estimates_s)
            self._recorder.tracker.begin_round(str(number))
            self._take_round(turns, still_open.measurement_ids)

    def take_due(self, all_due: Sequence[Due]) -> None:
        """Take these turns as the next round."""
        self._side_by_side.take_round(all_due, self._rotation)
        self._rotation += 1

    def check_drift(self, baseline: PlannedScenario) -> None:
        """Measure the baseline once more, on the card of the campaign's first round."""
        self._recorder.tracker.begin_round("drift")
        due = Due(baseline, Turn(self._prefix_of_round_ids, repeats_due=0))
        self._side_by_side.take_round([due], rotation=0)

    def release_tenants(self) -> None:
        self._side_by_side.release_all()

    def report_problems(self) -> list[str]:
        """Write the report unless it is current. Returns a sentence if that fails."""
        problem = self._write_report()
        return [problem] if problem else []

    def _as_timed(self, turn: PlannedTurn, still_open: OpenComparisons) -> PlannedTurn:
        """An added turn, with an estimate from how long its repeats have taken."""
        platform = keys_of(self._scenarios[turn.scenario].scenario.platform)
        return replace(turn, estimate_s=platform.provision_s + still_open.measuring_s(turn.scenario))

    def _take_round(self, turns: Sequence[PlannedTurn], open_measurements: frozenset[str] = frozenset()) -> None:
        all_due = []
        for planned_turn in turns:
            round_id = f"{self._prefix_of_round_ids}-{planned_turn.round_number}"
            turn = Turn(round_id, planned_turn.repeats_due, planned_turn.is_backwards, open_measurements)
            all_due.append(Due(self._scenarios[planned_turn.scenario], turn))
        self.take_due(all_due)

    def _after_turn(self) -> None:
        problem = self._write_report()
        if problem is not None:
            self._progress.warn(f"{problem} The run goes on.")

    def _write_report(self) -> str | None:
        """Unless it is current. Returns a sentence if it fails."""
        try:
            analysis = self.analysis
            if analysis is not self._reported:
                write_report(analysis, self._recorder.campaign.folder / REPORT_FILE)
        except Exception as error:  # no fault in a report is worth the rest of a run of days
            return f"The report could not be written: {str(error).rstrip('.') or type(error).__name__}."
        self._reported = analysis
        return None
