"""Simulates explorations, to show how often `explore` finds the best layout, and at what cost.

The choice of each round, the timetable, the analysis of the records and the recommendation are the product's own. Only
the boards and their measurements are made up.
"""

import argparse
import math
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import combinations_with_replacement
from statistics import fmean

from benchmarks.server_search import HIGHEST_LOAD, RULES, Confirmation, SimulatedServer
from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.analysis.exploring.choosing import next_round, repeats_due
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.recommendation import Recommendation, recommend
from vgpubench.analysis.exploring.timetable import Timetable
from vgpubench.gpus.boards import BOARDS
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.schema.base import Check
from vgpubench.schema.records import (
    LOADGEN_VERDICT,
    ChosenRate,
    JobRecord,
    Measurement,
    Metric,
    ScenarioInfo,
    Tenant,
    WorkloadInfo,
)

BOARDS_FOR_EACH_ROW = 200
"""The further cases get half as many."""
CLOSE_ENOUGH = 0.02
TENANT_NOISE = 0.01
DRIFT = 0.95
"""What is left of the speed at the end of the budget, where there is drift."""

LAYOUT_CHANGE_S = 60
PREPARATION_S = 60
"""A scenario's calibration and ceiling run."""
REPEAT_S = 90
PROBE_S = 40
TUNING_S = 240
TUNING_WITH_ENGINES_S = 900
"""For each profile. All these times are what `--dry-run` estimates for bare metal, under `screen`."""
EVERY_LAYOUTS_REPEATS = 3
"""The default of `run`."""

WHOLE = Candidate(("whole",))
INTERFERENCES = ("neighbours", "host", "pairs", "own")
_RUN = "000001"
_HEADINGS = (
    "Case",
    "Within 2%",
    "Mean shortfall",
    "Cost (most)",
    "Interval holds",
    "Gain overstated",
    "Prediction alone",
    "Every layout",
)
_START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    title: str
    interferences: tuple[str, ...]
    has_drift: bool = False
    mode: str = "offline"
    board: str = "a100-80gb"
    budget: float = 1 / 3
    """As a part of the cost of measuring every layout."""
    noise: float = 0.02
    """Of a measurement, shared by its tenants."""
    tuning_s: float = 0
    """Of each profile. Exploring pays it once, and so does measuring every layout."""


ALL_FOUR = Case("all four, and drift", INTERFERENCES, has_drift=True)
CASES = (*(Case(name, (name,)) for name in INTERFERENCES), ALL_FOUR)
FURTHER_CASES = (
    replace(ALL_FOUR, title="with tuning", tuning_s=TUNING_S),
    replace(ALL_FOUR, title="with tuning and TensorRT's builds", tuning_s=TUNING_WITH_ENGINES_S),
    replace(ALL_FOUR, title="the same, for half the cost", tuning_s=TUNING_WITH_ENGINES_S, budget=1 / 2),
    replace(ALL_FOUR, title="twice the noise", noise=0.04),
    replace(ALL_FOUR, title="Server mode", mode="server"),
    replace(ALL_FOUR, title="an A30, for the full cost", board="a30", budget=1),
)


class SimulatedBoard:
    """One model on one board, with the true rate of every tenant in every layout."""

    def __init__(self, case: Case, seed: str) -> None:
        self.case = case
        board = BOARDS[case.board]
        self.choices = Choices(WHOLE, board.name, tuple(mig_slice.name for mig_slice in board.slices))
        self.shares = {mig_slice.name: mig_slice.compute / board.compute_slices for mig_slice in board.slices}
        self.shares["whole"] = 1
        draw = random.Random(seed)

        scaling = draw.uniform(0.88, 1.06)
        memory_bound = draw.uniform(0, 0.4)
        self._alone = {}
        for mig_slice in board.slices:
            computing = (1 - memory_bound) / self.shares[mig_slice.name] ** scaling
            reading = memory_bound / (mig_slice.memory_slices / board.slices[0].memory_slices)
            self._alone[mig_slice.name] = 1000 / (computing + reading) * math.exp(draw.gauss(0, 0.03))
        self._alone["whole"] = self._alone[board.slices[0].name] * draw.uniform(1, 1.1)

        self._neighbours_loss = draw.uniform(0, 0.1)
        self._host_loss = draw.uniform(0, 0.03)
        pairs = combinations_with_replacement(self.shares, 2)
        self._pair_losses = {frozenset(pair): draw.uniform(0, 0.1) for pair in pairs}
        self._own_factors = {candidate: math.exp(draw.gauss(0, 0.02)) for candidate in self.choices.candidates()}

    def true_rates(self, candidate: Candidate) -> list[float]:
        """Of each tenant."""
        rates = []
        for position, profile in enumerate(candidate.profiles):
            neighbours = [*candidate.profiles[:position], *candidate.profiles[position + 1 :]]
            factors = {
                "neighbours": 1 - self._neighbours_loss * sum(self.shares[other] for other in neighbours),
                "host": 1 - self._host_loss * max(len(candidate.profiles) - 4, 0),
                "pairs": 1 - sum(self._pair_loss(profile, other) for other in neighbours),
                "own": self._own_factors[candidate],
            }
            rates.append(self._alone[profile] * math.prod(factors[name] for name in self.case.interferences))
        return rates

    def true_total(self, candidate: Candidate) -> float:
        return sum(self.true_rates(candidate))

    def shortfall(self, candidate: Candidate) -> float:
        """How far it is below the true best, as a part of that."""
        return 1 - self.true_total(candidate) / max(map(self.true_total, self.choices.candidates()))

    @property
    def every_layout_s(self) -> float:
        """In Offline mode."""
        one_layout_s = PREPARATION_S + EVERY_LAYOUTS_REPEATS * (LAYOUT_CHANGE_S + REPEAT_S)
        return len(self.choices.candidates()) * one_layout_s + len(self.shares) * self.case.tuning_s

    def _pair_loss(self, profile: str, neighbour: str) -> float:
        return self._pair_losses[frozenset((profile, neighbour))] * self.shares[neighbour]


class SimulatedLab:
    """Makes the records of a board's turns, and keeps the time. It is also the timetable's `Guesses`."""

    provision_s: float = LAYOUT_CHANGE_S

    def __init__(self, board: SimulatedBoard, seed: str, budget_s: float, keeps_records: bool = True) -> None:
        self._keeps_records = keeps_records
        self.records: list[Measurement] = []
        self.spent_s = 0.0
        self._board = board
        self._budget_s = budget_s
        self._random = random.Random(f"{seed} noise")
        self._seed = seed
        self._calibrated: list[Entry] = []
        self._servers: dict[Entry, SimulatedServer] = {}

    def tuning_s(self, entry: Entry, earlier: Sequence[Entry]) -> float:
        tuned = {profile for other in earlier for profile in other.candidate.profiles}
        return len(set(entry.candidate.profiles) - tuned) * self._board.case.tuning_s

    def first_turn_s(self, entry: Entry) -> float:
        search_s = RULES.probes * PROBE_S if self._board.case.mode == "server" else 0
        return PREPARATION_S + search_s + REPEAT_S

    def repeat_s(self, entry: Entry) -> float:
        return REPEAT_S

    def side_by_side_s(self, turns: Sequence[tuple[Entry, float]]) -> float:
        return sum(length_s for _, length_s in turns)

    def take_turn(self, entry: Entry, round_id: str, repeats: int) -> float:
        """Returns the total rate. How many `repeats` are due by its end matters only after a Server rate is lowered."""
        self.spent_s += LAYOUT_CHANGE_S + self.tuning_s(entry, self._calibrated)
        rates = self._noisy_rates(entry.candidate)
        if entry not in self._calibrated:
            self._calibrated.append(entry)
            self._record(entry, "calibration", None, rates, PREPARATION_S)
        if self._board.case.mode == "server":
            return self._take_server_turn(entry, round_id, rates, repeats)
        self._record(entry, "result", round_id, rates, REPEAT_S)
        return sum(rates)

    def _take_server_turn(self, entry: Entry, round_id: str, rates_of_turn: list[float], repeats: int) -> float:
        def offline_rates() -> list[float]:
            return [rate / HIGHEST_LOAD * math.exp(self._random.gauss(0, TENANT_NOISE)) for rate in rates_of_turn]

        if entry not in self._servers:
            seed = f"{self._seed} {entry.scenario}"
            self._servers[entry] = SimulatedServer(entry.candidate.profiles, offline_rates(), seed)
        confirmations = self._servers[entry].take_turn(offline_rates, repeats)
        for confirmation in confirmations:
            if confirmation.probes_before:
                self._record(entry, "probe", None, confirmation.rates, confirmation.probes_before * PROBE_S)
            self._record(entry, "result", round_id, confirmation.completed, REPEAT_S, confirmation)
        return sum(confirmations[-1].rates)

    def _noisy_rates(self, candidate: Candidate) -> list[float]:
        level = math.exp(self._random.gauss(0, self._board.case.noise))
        if self._board.case.has_drift:
            level *= DRIFT ** (self.spent_s / self._budget_s)
        true_rates = self._board.true_rates(candidate)
        return [rate * level * math.exp(self._random.gauss(0, TENANT_NOISE)) for rate in true_rates]

    def _record(
        self,
        entry: Entry,
        purpose: str,
        round_id: str | None,
        rates: list[float],
        length_s: float,
        confirmation: Confirmation | None = None,
    ) -> None:
        started = _START + timedelta(seconds=self.spent_s)
        self.spent_s += length_s
        if not self._keeps_records or self.spent_s > self._budget_s:  # the end of the budget cuts a run off
            return
        case = self._board.case
        is_invalid = confirmation is not None and not confirmation.is_valid
        checks = (Check.that(LOADGEN_VERDICT, not is_invalid, "INVALID"),)
        tenants = []
        jobs = []
        for position, (profile, rate) in enumerate(zip(entry.candidate.profiles, rates, strict=True)):
            name = f"tenant{position + 1}"
            tenants.append(Tenant(name=name, profile=profile, host="lab", share=self._board.shares[profile]))
            job = JobRecord(
                kind="inference",
                tenants=(name,),
                workload=WorkloadInfo(model="ranker"),
                metric=Metric(name="samples per second", unit="samples/s", better="higher", value=rate),
                rate=confirmation
                and ChosenRate(qps=confirmation.rates[position], limit_qps=confirmation.limits[position]),
                checks=checks,
            )
            jobs.append(job.with_details(InferenceDetails()))
        record = Measurement(
            id=f"{len(self.records):06d}",
            run=_RUN,
            series=entry.scenario,
            purpose=purpose,
            mode=case.mode,
            round_id=round_id,
            started=started,
            ended=started + timedelta(seconds=length_s),
            hardware="gpu",
            scenario=ScenarioInfo(name=entry.scenario, platform="bare-metal", gpu=case.board, gpus=1, until_percent=2),
            ruleset="screen",
            tenants=tuple(tenants),
            jobs=tuple(jobs),
            vgpubench="0",
        )
        self.records.append(record)


def explore(board: SimulatedBoard, lab: SimulatedLab, budget_s: float) -> Recommendation | None:
    """Take the rounds that the product chooses, until it chooses none."""
    while True:
        measured = Measured(board.choices, _RUN, lab.records, platforms={})
        timetable = Timetable(lab, list(measured.results), lab.records)
        entries = next_round(measured, (), partial(timetable.fits, budget_s - lab.spent_s))
        if not entries or lab.spent_s > budget_s:
            return recommend(measured)
        round_id = f"round at {lab.spent_s}"
        for entry in entries:
            lab.take_turn(entry, round_id, repeats_due(entry, measured))


def measure_every_layout(board: SimulatedBoard, seed: str) -> tuple[Candidate, float]:
    """The layout with the best result after rounds of all of them, and the seconds that those took."""
    lab = SimulatedLab(board, f"{seed} every layout", board.every_layout_s, keeps_records=False)
    totals: dict[Candidate, list[float]] = {candidate: [] for candidate in board.choices.candidates()}
    for number in range(EVERY_LAYOUTS_REPEATS):
        for candidate in reversed(totals) if number % 2 else totals:
            totals[candidate].append(lab.take_turn(Entry(candidate), str(number), repeats=number + 1))
    result_of = min if board.case.mode == "server" else fmean  # a lowered Server rate replaces the earlier one
    return max(totals, key=lambda candidate: result_of(totals[candidate])), lab.spent_s


@dataclass(frozen=True)
class Outcome:
    """Of one exploration."""

    shortfall: float
    cost: float
    """As a part of that of measuring every layout."""
    holds_the_true_gain: bool | None
    """None if the whole GPU is recommended, so that no gain is stated."""
    gain_error: float
    """The stated ratio over the true one, less 1."""
    predictions_shortfall: float
    """That of the layout with the highest prediction, which could have been taken without any round."""
    every_layouts_shortfall: float


def simulate(case: Case, seed: str) -> Outcome:
    board = SimulatedBoard(case, seed)
    best_of_every_layout, every_layout_s = measure_every_layout(board, seed)
    budget_s = case.budget * every_layout_s
    lab = SimulatedLab(board, seed, budget_s)
    recommendation = explore(board, lab, budget_s)
    assert recommendation is not None
    best = recommendation.best
    gain = best.against_baseline.ratio
    assert gain is not None
    true_gain = board.true_total(best.candidate) / board.true_total(WHOLE)
    predictions = {finalist.candidate: finalist.predicted or 0 for finalist in recommendation.finalists}
    predictions |= recommendation.predicted_only
    return Outcome(
        shortfall=board.shortfall(best.candidate),
        cost=min(lab.spent_s, budget_s) / every_layout_s,
        holds_the_true_gain=None if best.candidate == WHOLE else gain.covers(true_gain),
        gain_error=gain.value / true_gain - 1,
        predictions_shortfall=board.shortfall(max(predictions, key=predictions.__getitem__)),
        every_layouts_shortfall=board.shortfall(best_of_every_layout),
    )


def _row(title: str, outcomes: Sequence[Outcome]) -> str:
    costs = [outcome.cost for outcome in outcomes]
    with_a_gain = [outcome for outcome in outcomes if outcome.holds_the_true_gain is not None]
    cells = (
        title,
        f"{fmean(outcome.shortfall <= CLOSE_ENOUGH for outcome in outcomes):.1%}",
        f"{fmean(outcome.shortfall for outcome in outcomes):.2%}",
        f"{fmean(costs):.1%} ({max(costs):.1%})",
        f"{fmean(bool(outcome.holds_the_true_gain) for outcome in with_a_gain):.1%}",
        f"{fmean(outcome.gain_error for outcome in with_a_gain):+.2%}",
        f"{fmean(outcome.predictions_shortfall <= CLOSE_ENOUGH for outcome in outcomes):.1%}",
        f"{fmean(outcome.every_layouts_shortfall <= CLOSE_ENOUGH for outcome in outcomes):.1%}",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="final", help="Any word. Another gives other boards.")
    parser.add_argument("--boards", type=int, default=BOARDS_FOR_EACH_ROW, help="For each of the first five rows.")
    options = parser.parse_args()

    def outcomes_of(case: Case, boards: int) -> list[Outcome]:
        seeds = [f"{options.seeds} {case.title} {number}" for number in range(boards)]
        return list(pool.map(partial(simulate, case), seeds, chunksize=10))

    print(f"| {' | '.join(_HEADINGS)} |")
    print("|---" * len(_HEADINGS) + "|")
    with ProcessPoolExecutor() as pool:
        together = []
        for case in CASES:
            outcomes = outcomes_of(case, options.boards)
            together += outcomes
            print(_row(case.title, outcomes), flush=True)
        print(_row("**these five together**", together), flush=True)
        for case in FURTHER_CASES:
            print(_row(case.title, outcomes_of(case, max(options.boards // 2, 1))), flush=True)


if __name__ == "__main__":
    main()
