"""What `explore` chooses to measure, and what it recommends, from made-up records."""

from statistics import fmean

import pytest

from benchmarks.explore import CASES, CLOSE_ENOUGH, simulate
from tests.support.records import analyse, measurement
from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.analysis.exploring.choosing import next_round
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.prediction import Forecast
from vgpubench.analysis.exploring.recommendation import recommend
from vgpubench.gpus.boards import BOARDS
from vgpubench.report.exploration import verdict_sentences
from vgpubench.schema.base import Cause, Check

WHOLE = Candidate(("whole",))
MPS = Candidate(("whole",) * 4, "mps")
SEVEN = Candidate(("1g.10gb",) * 7)
SLICES = tuple(mig_slice.name for mig_slice in BOARDS["a100-80gb"].slices)
A100 = Choices(WHOLE, "a100-80gb", SLICES, (MPS,))
RATES = {"whole": 700, "7g.80gb": 650, "4g.40gb": 380, "3g.40gb": 290, "2g.20gb": 200, "1g.20gb": 120, "1g.10gb": 115}
"""Of one tenant. A 1g.20gb and six 1g.10gb are the best, with 810."""
BEST = Candidate(("1g.20gb", *["1g.10gb"] * 6))
OUT_OF_MEMORY = Check(name="job", outcome="fail", detail="out of memory", cause=Cause.OUT_OF_MEMORY)


class Lab:
    """Takes the chosen rounds. `rates_of` gives the rates of an entry's tenants, or None for too little memory."""

    def __init__(self, choices=A100, rates_of=None, failed=()):
        self.records = []
        self.rounds = []
        self._choices = choices
        self._rates_of = rates_of or usual_rates
        self._failed = failed

    @property
    def measured(self):
        return Measured(self._choices, "000001", self.records, platforms={})

    @property
    def screened(self):
        return [entry.candidate for entries in self.rounds for entry in entries if entry.is_screening]

    def explore(self, turns=60):
        def has_time_for(rounds):
            return sum(map(len, [*self.rounds, *rounds])) <= turns

        while entries := next_round(self.measured, self._failed, has_time_for):
            self.take(entries)
        return recommend(self.measured)

    def take(self, entries):
        self.rounds.append(entries)
        round_id = f"{'screening' if entries[0].is_screening else 'round'}-{len(self.rounds)}"
        for entry in entries:
            profiles = entry.candidate.profiles
            rates = self._rates_of(entry)
            if rates is None:
                for _ in range(2):
                    keys = {"profiles": profiles, "purpose": "calibration", "checks": [OUT_OF_MEMORY]}
                    self.records.append(measurement(entry.scenario, [1] * len(profiles), **keys))
                continue
            wobble = 1 + 0.002 * (len(self.records) % 3)
            record = measurement(entry.scenario, [rate * wobble for rate in rates], profiles=profiles)
            self.records.append(record.model_copy(update={"round_id": round_id}))


def usual_rates(entry, rates=RATES):
    if entry.candidate == MPS:
        return [180] * 4
    return [rates[profile] for profile in entry.candidate.profiles]


def test_a_few_full_layouts_screen_every_profile_and_the_best_of_all_is_then_measured():
    lab = Lab()

    recommendation = lab.explore()

    assert [candidate.name for candidate in lab.screened] == [
        "whole",
        "4g.40gb+2g.20gb+1g.20gb",
        "3g.40gb+2g.20gb+2x1g.10gb",
        "4xwhole-mps",
        "7g.80gb",
    ]
    assert recommendation.best.candidate == BEST
    assert recommendation.best.against_baseline.ratio.value == pytest.approx(810 / 700, rel=0.004)
    assert recommendation.worst_prediction_error < 0.005
    assert all(Entry(WHOLE) in entries for entries in lab.rounds[1:])
    assert len(recommendation.finalists) + len(recommendation.predicted_only) == 40


def test_every_second_round_runs_backwards():
    lab = Lab()

    lab.explore()

    assert [entries.index(Entry(WHOLE)) == 0 for entries in lab.rounds[1:4]] == [True, False, True]


def test_a_lucky_screening_flatters_neither_the_recommendation_nor_the_report():
    def rates_of(entry):
        return [rate * (1.5 if entry == Entry(MPS, is_screening=True) else 1) for rate in usual_rates(entry)]

    lab = Lab(Choices(WHOLE, equal_shares=(MPS,)), rates_of)

    best = lab.explore().best

    assert best.against_baseline.ratio.value == pytest.approx(720 / 700, rel=0.004)
    assert best.prediction_error == pytest.approx(0.5, abs=0.01)
    assert [result.scenario for result in analyse(lab.records).results] == ["whole", "4xwhole-mps"]


@pytest.mark.parametrize("lucky", [MPS, WHOLE], ids=lambda candidate: candidate.name)
def test_a_lucky_screening_does_not_keep_the_best_from_being_found(lucky):
    def rates_of(entry):
        return [rate * (3 if entry == Entry(lucky, is_screening=True) else 1) for rate in usual_rates(entry)]

    assert Lab(rates_of=rates_of).explore().best.candidate == BEST


def test_a_leader_that_does_not_keep_its_prediction_gives_way():
    def rates_of(entry):
        crowding = 0.8 if len(entry.candidate.profiles) == 7 else 1
        return [rate * crowding for rate in usual_rates(entry)]

    recommendation = Lab(rates_of=rates_of).explore()

    assert recommendation.best.candidate.title == "2g.20gb + 1g.20gb + 4 × 1g.10gb"
    assert recommendation.worst_prediction_error == pytest.approx(0.25, abs=0.01)


def test_the_room_of_a_profile_that_keeps_the_bound_at_no_rate_stays_empty():
    rates = RATES | {"2g.20gb": 300, "1g.20gb": 0, "1g.10gb": 0}

    recommendation = Lab(rates_of=lambda entry: usual_rates(entry, rates)).explore()

    assert recommendation.best.candidate.title == "3 × 2g.20gb"
    assert list(recommendation.ruled_out) == ["1g.20gb", "1g.10gb"]


def test_running_out_of_memory_rules_out_the_slices_that_have_no_more():
    def rates_of(entry):
        is_too_small = any(profile.endswith(("10gb", "20gb")) for profile in entry.candidate.profiles)
        return None if is_too_small else usual_rates(entry, RATES | {"3g.40gb": 400})

    recommendation = Lab(rates_of=rates_of).explore()

    assert recommendation.best.candidate.title == "2 × 3g.40gb"
    assert recommendation.ruled_out == dict.fromkeys(["2g.20gb", "1g.20gb", "1g.10gb"], "it ran out of memory")


def test_a_profile_is_given_up_after_two_failed_layouts_and_not_after_all():
    failed = set()
    lab = Lab(failed=failed)

    while entries := next_round(lab.measured, failed, lambda rounds: True):
        failed.update(entry.scenario for entry in entries if entry.candidate.is_mig)
        working = [entry for entry in entries if not entry.candidate.is_mig]
        if working:
            lab.take(working)

    assert len(failed) <= 7
    assert recommend(lab.measured).best.candidate == MPS
    assert SEVEN in recommend(lab.measured).not_screened


def test_a_short_budget_leaves_out_the_further_screening_and_says_so():
    lab = Lab()

    recommendation = lab.explore(turns=12)

    assert MPS not in lab.screened
    assert MPS in recommendation.not_screened
    assert sum(map(len, lab.rounds)) <= 12
    assert recommendation.best.rounds >= 2


def test_rounds_of_the_leaders_come_before_the_screening_of_the_largest_slice():
    lab = Lab()

    recommendation = lab.explore(turns=20)

    assert MPS in lab.screened
    assert recommendation.not_screened == (Candidate(("7g.80gb",)),)


def test_the_whole_gpu_is_recommended_if_nothing_beats_it_and_the_exploration_ends_early():
    lab = Lab(rates_of=lambda entry: [1000] if entry.candidate == WHOLE else usual_rates(entry))

    recommendation = lab.explore(turns=1000)

    assert recommendation.best.candidate == WHOLE
    assert verdict_sentences(recommendation) == ["No way of sharing was found to beat the whole GPU."]
    assert len(lab.rounds) < 6


def test_a_rival_that_one_round_cannot_rule_out_is_named():
    lab = Lab()
    lab.take(next_round(lab.measured, (), lambda rounds: True))
    lab.take([Entry(WHOLE), Entry(BEST), Entry(SEVEN)])
    for _ in range(3):
        lab.take([Entry(WHOLE), Entry(BEST)])

    gain, doubt, *_ = verdict_sentences(recommend(lab.measured))

    assert gain.endswith("over 4 paired rounds): clearly better.")
    assert doubt == "Not ruled out: 7 × 1g.10gb (no interval)."


def test_a_layout_that_was_measured_to_be_worse_than_another_is_not_recommended():
    """A 2g slice does so badly in one layout that the model underrates it in another."""
    mixed = Candidate(("2g.20gb", "1g.20gb", *["1g.10gb"] * 4))
    poor = Candidate(("2g.20gb", *["1g.10gb"] * 5))
    rates = {mixed: RATES | {"2g.20gb": 260}, poor: RATES | {"2g.20gb": 20}}
    lab = Lab(rates_of=lambda entry: usual_rates(entry, rates.get(entry.candidate, RATES)))
    for _ in range(4):
        lab.take([Entry(WHOLE), Entry(BEST), Entry(mixed), Entry(poor)])

    recommendation = recommend(lab.measured)

    assert Forecast(lab.measured.results).best_first([BEST, mixed])[0] == BEST
    assert recommendation.best.candidate == mixed
    assert not any(finalist.may_be_better for finalist in recommendation.finalists)


def test_a_layout_in_no_round_is_named_if_it_may_be_underrated_as_much_as_another_was():
    """The screening gave the whole GPU half of its 700. By that factor, the 400 of MPS would be 800."""
    screened_rates = {WHOLE: [350], MPS: [100] * 4}
    lab = Lab(
        Choices(WHOLE, equal_shares=(MPS,)),
        lambda entry: screened_rates[entry.candidate] if entry.is_screening else usual_rates(entry),
    )
    lab.take([Entry(WHOLE, is_screening=True), Entry(MPS, is_screening=True)])
    lab.take([Entry(WHOLE)])

    assert recommend(lab.measured).within_the_error == [MPS]


def test_an_interval_that_says_nothing_is_not_quoted():
    lab = Lab(Choices(WHOLE, equal_shares=(MPS,)), lambda entry: [700] if entry.candidate == WHOLE else next(rates))
    rates = iter([[200] * 4, [600] * 4])
    for _ in range(2):
        lab.take([Entry(WHOLE), Entry(MPS)])

    gain, doubt, _ = verdict_sentences(recommend(lab.measured))

    assert gain.endswith("against the whole GPU, but the rounds so far cannot tell that from noise.")
    assert doubt == "Not ruled out: whole (too little is known)."


def test_nothing_is_recommended_from_the_screening_alone():
    lab = Lab()

    lab.take(next_round(lab.measured, (), lambda rounds: True))

    assert recommend(lab.measured) is None


def test_on_simulated_boards_it_finds_the_best_for_a_third_of_the_cost():
    """`make bench-explore` gives the figures, from many more boards."""
    outcomes = [simulate(case, f"test {case.title} {number}") for case in CASES for number in range(8)]

    assert fmean(outcome.shortfall <= CLOSE_ENOUGH for outcome in outcomes) >= 0.95
    assert fmean(outcome.holds_the_true_gain is not False for outcome in outcomes) >= 0.95
    assert max(outcome.cost for outcome in outcomes) < 1 / 3
