"""What is particular to exploring in Server mode, where a failed confirmation discards a layout's repeats."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.support.records import INVALID, measurement
from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.analysis.exploring.choosing import has_an_interval, repeats_due
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.recommendation import recommend
from vgpubench.analysis.exploring.timetable import Timetable
from vgpubench.report.exploration import Answer, answer_notes, verdict_sentences

WHOLE = Candidate(("whole",))
MPS = Candidate(("whole",) * 2, "mps")
CHOICES = Choices(WHOLE, "a100-80gb", (), (MPS,))


def confirmation(candidate, round_id, total_qps, bracket=1.02, is_screening=False, **keys):
    tenants = len(candidate.profiles)
    qps = total_qps / tenants
    keys = {"mode": "server", "qps": qps, "limit_qps": qps * bracket, "bound_ms": 20, "p99_ms": [18] * tenants} | keys
    record = measurement(Entry(candidate, is_screening).scenario, [qps] * tenants, **keys)
    return record.model_copy(update={"round_id": round_id, "ended": record.started + timedelta(seconds=100)})


def measured(*records):
    return Measured(CHOICES, "000001", records, platforms={})


def notes_on(*records):
    return answer_notes(Answer(recommend(measured(*records)), "", (), (), "", ""))


def test_an_answer_gives_its_tail_and_names_a_rate_that_was_found_only_roughly():
    tail, _, rate, *_ = notes_on(confirmation(WHOLE, "1", 100, bracket=3))

    assert tail == "In the last round, its worst tenant's p99 latency was 18.0 ms. The bound is 20.0 ms."
    assert rate == "The rate of whole was found only roughly, and may be up to 300 samples/s."


def test_an_answer_says_how_far_the_baselines_two_searches_are_apart():
    screened = confirmation(WHOLE, "screening-1", 104, is_screening=True)

    _, searches, *_ = notes_on(screened, confirmation(WHOLE, "1", 100))

    assert searches.endswith("The baseline's two searches differ by 4.0%, so do not rely on a gain of that size.")


def test_a_gain_is_at_best_likely_as_in_the_report():
    records = [confirmation(each, round_id, qps) for round_id in "123" for each, qps in ((WHOLE, 100), (MPS, 150))]

    (gain, *_) = verdict_sentences(recommend(measured(*records)))

    assert gain.endswith("over 3 paired rounds): likely better.")


def test_a_lowered_rate_keeps_the_rounds_that_it_has_had_but_needs_new_repeats_for_an_interval():
    held = [confirmation(WHOLE, round_id, 100) for round_id in "12"]
    lowered = [confirmation(WHOLE, "3", 100, checks=[INVALID]), confirmation(WHOLE, "3", 98)]

    assert measured(*held, *lowered).rounds_of(WHOLE) == 3
    assert not has_an_interval(WHOLE, measured(*held, *lowered))
    assert has_an_interval(WHOLE, measured(*held, *lowered, confirmation(WHOLE, "3", 98)))


def test_a_later_turn_must_end_with_enough_repeats_for_an_interval():
    after_one_round = measured(confirmation(WHOLE, "1", 100))

    assert repeats_due(Entry(WHOLE), after_one_round) == 2
    assert repeats_due(Entry(MPS), after_one_round) == 1
    assert repeats_due(Entry(WHOLE, is_screening=True), after_one_round) == 1


@pytest.mark.parametrize(("qps", "bracket", "best"), [(97, 1.12, MPS), (97, 1.02, WHOLE), (80, 3, WHOLE)])
def test_layouts_are_ranked_by_the_middle_of_a_bracket_that_is_not_wide(qps, bracket, best):
    records = []
    for round_id in "123":
        records += [confirmation(WHOLE, round_id, 100), confirmation(MPS, round_id, qps, bracket)]

    assert recommend(measured(*records)).best.candidate == best


def timetable_after(*records):
    guesses = SimpleNamespace(provision_s=0, side_by_side_s=lambda turns: sum(seconds for _, seconds in turns))
    return Timetable(guesses, [Entry(WHOLE)], records)


def test_a_later_turn_is_expected_to_take_as_long_as_those_before_it_with_their_probes_and_failures():
    first = [confirmation(WHOLE, None, 100, purpose="probe"), confirmation(WHOLE, "1", 100)]
    second = [
        confirmation(WHOLE, None, 102, purpose="probe"),
        confirmation(WHOLE, "2", 100, checks=[INVALID]),
        confirmation(WHOLE, "2", 98),
    ]
    one_turn = [(Entry(WHOLE),)]

    assert timetable_after(*first).expected_s(one_turn) == pytest.approx(110)
    assert timetable_after(*first, *second).expected_s(one_turn) == pytest.approx(330)
