"""Paired ratios, what is decided from them, and which layouts are tied for best."""

import math

import pytest
from scipy import stats

from benchmarks import server_verdicts
from benchmarks.verdicts import QUIET, SERVER, UNPAIRED, UNROTATED, simulate
from tests.support.records import analyse, compared_result, in_rounds, repeats, swept
from vgpubench.analysis.change import against_earlier
from vgpubench.analysis.statistics import Family, RepeatValues, mean_of, ratio_of
from vgpubench.report.columns import rows_of

SEVEN = ["1g.10gb"] * 7
MIXED = ["4g.40gb", "2g.20gb", "1g.10gb"]
TIME = "time may explain it"


def split_against_whole(split, whole, **options):
    records = in_rounds(repeats("whole", whole), **options) + in_rounds(repeats("split", split, SEVEN), **options)
    return compared_result("split", records)


def test_a_paired_interval_is_that_of_the_paired_t_test_on_logarithms():
    top, bottom = [121, 99, 144, 130], [100, 81, 121, 106]
    theirs = stats.ttest_rel([*map(math.log, top)], [*map(math.log, bottom)]).confidence_interval()

    ours = ratio_of(RepeatValues(top, rounds="abcd"), RepeatValues(bottom, rounds="abcd")).estimate

    assert math.log(ours.high / ours.low) == pytest.approx(theirs.high - theirs.low)


def test_the_pooled_variance_is_that_of_a_two_way_analysis_of_variance():
    table = [[100, 104, 97], [90, 95, 86], [120, 121, 118]]
    logs = [[math.log(value) for value in row] for row in table]
    grand_mean = sum(map(sum, logs)) / 9
    squares = 0
    for row in logs:
        for column, value in enumerate(row):
            squares += (value - sum(row) / 3 - sum(other[column] for other in logs) / 3 + grand_mean) ** 2

    family = Family.of([RepeatValues(row, rounds="abc") for row in table])

    assert (family.size, family.pooled.degrees_of_freedom) == (2, 4)
    assert family.pooled.value == pytest.approx(2 * squares / 4)


def test_what_time_does_to_both_sides_cancels():
    compared = split_against_whole([110, 55.2, 87.9], [100, 50, 80])

    assert compared.comparison.decision.outcome == "better"
    assert 1.08 < compared.comparison.ratio.low < compared.comparison.ratio.high < 1.12
    assert TIME not in compared.verdict


def test_a_round_that_only_one_side_has_stays_out_of_the_ratio():
    compared = split_against_whole([100, 101, 99, 40], [100, 101, 99])

    assert (compared.comparison.ratio.value, compared.comparison.decision.statistics.rounds) == (pytest.approx(1), 3)


def test_results_of_different_rounds_are_unpaired_and_the_verdict_says_so():
    records = in_rounds(repeats("whole", [100, 101, 99])) + in_rounds(repeats("split", [41, 40, 42], SEVEN), first=4)

    compared = compared_result("split", records)

    assert compared.comparison.decision.statistics.rounds == 0
    assert TIME in compared.verdict


def test_the_interval_of_scattered_repeats_stays_positive():
    estimate = mean_of(RepeatValues([5.0, 13.1, 15.8], rounds="abc"))

    assert 0 < estimate.low < estimate.value < estimate.high


@pytest.mark.parametrize(
    ("split", "outcome", "words"),
    [
        ([110, 110.2, 109.8], "better", "serves 10% more"),
        ([90, 90.2, 89.8], "worse", "serves 10% less"),
        ([100.1, 100.3, 99.8], "equal", "is equal to the whole GPU (whole) within 3%"),
        ([101.5, 101.6, 101.4], "equal", "1.5% more than the whole GPU (whole), 95% interval 1.3 to 1.7%, which is"),
        ([104, 99, 109], "open", "more rounds of --until 3% would probably decide it"),
        ([300], "open", "is not yet decided"),
    ],
)
def test_a_comparison_ends_in_one_of_four_ways(split, outcome, words):
    compared = split_against_whole(split, [100] * len(split))

    assert compared.comparison.decision.outcome == outcome
    assert words in compared.verdict


def test_a_lower_latency_is_better():
    whole = in_rounds(repeats("whole", [10, 10.1, 9.9], mode="single-stream"))
    other = in_rounds(repeats("other", [8, 8.1, 7.9], mode="single-stream"))

    assert compared_result("other", whole + other, baseline="whole").comparison.decision.outcome == "better"


def test_the_rounds_that_an_open_comparison_asks_for_are_about_those_that_it_takes():
    cycle = [104, 99, 109]
    needed = split_against_whole(cycle, [100] * 3, until_percent=3).comparison.decision.rounds_needed

    def outcome_after(rounds):
        return split_against_whole((cycle * 40)[:rounds], [100] * rounds, until_percent=3).comparison.decision.outcome

    assert outcome_after(3 + needed) == "better"
    assert outcome_after(3 + needed // 3) == "open"


def test_until_sets_the_tolerance_and_widens_the_interval():
    fixed = split_against_whole([102, 100, 101, 99], [100] * 4).comparison
    sequential = split_against_whole([102, 100, 101, 99], [100] * 4, until_percent=15).comparison

    assert (sequential.decision.outcome, sequential.decision.tolerance_percent) == ("equal", 15)
    assert sequential.ratio.high > fixed.ratio.high


def test_rounds_are_not_spent_on_a_comparison_that_the_rate_searches_keep_open():
    def served(name):
        return in_rounds(repeats(name, [100, 100.1, 99.9], mode="server", qps=100, limit_qps=110), until_percent=3)

    compared = compared_result("other", served("whole") + served("other"), baseline="whole")

    assert not compared.comparison.decision.needs_another_round
    assert "More rounds would not decide it" in compared.verdict


def test_a_bracket_that_is_narrower_than_most_counts_as_the_usual_one():
    lucky, usual, rough = (RepeatValues([100] * 3, bracket, rounds="abc") for bracket in (1.02, 1.06, 1.5))
    family = Family.of([lucky, usual, rough])

    ratio = ratio_of(rough, lucky, family).estimate

    assert (ratio.low, ratio.high) == pytest.approx((1 / 1.06, 1.5))
    assert ratio_of(rough, lucky, Family.of([lucky, rough])).estimate.low == pytest.approx(1 / 1.02)


def test_simulated_server_searches_seldom_pass_for_a_difference_and_find_a_gain():
    """`make bench-verdicts` simulates many more."""
    rates = server_verdicts.simulate(noise=0.005, offline_qps=30_000, scenarios=2, plan="3 repeats", campaigns=100)

    assert rates.false_claims <= 0.06
    assert rates.covered >= 0.93
    assert rates.found >= 0.9


def layouts(seven, mixed):
    records = in_rounds(repeats("whole", [100, 101, 99]))
    records += in_rounds(repeats("seven", seven, SEVEN))
    records += in_rounds(repeats("mixed", mixed, MIXED))
    records += in_rounds(repeats("alone", [500, 501, 499], ["1g.10gb"]))
    return analyse(records)


def test_the_layouts_that_cannot_be_told_from_the_best_are_named_with_it():
    analysis = layouts(seven=[120, 119, 122], mixed=[119, 121, 120])

    tied = {row.scenario: row.tied_for_best for row in rows_of(analysis)}
    assert tied == {"whole": False, "seven": True, "mixed": True, "alone": None}
    assert "2 of the 3 compared are tied for best: 7 × 1g.10gb (seven) and " in analysis.opening_findings[1].sentence


def test_the_whole_gpu_can_be_clearly_the_best():
    analysis = layouts(seven=[91, 92, 90], mixed=[80, 81, 80])

    assert "the whole GPU (whole) is clearly the best of the 3 compared" in analysis.opening_findings[1].sentence


WHOLE_SWEEP = swept(repeats("whole", [22, 23]), batch_size="1") + swept(repeats("whole", [110, 111]), batch_size="64")


@pytest.mark.parametrize("baseline", [None, "whole"])
@pytest.mark.parametrize("settings", [{}, {"batch_size": "8"}, {"instances": "2"}])
def test_a_swept_baseline_with_no_like_point_is_taken_at_its_best(baseline, settings):
    records = WHOLE_SWEEP + swept(repeats("split", [99, 100], SEVEN), **settings)

    compared = compared_result("split", records, baseline=baseline)

    assert compared.comparison.ratio.value == pytest.approx(99.5 / 110.5)
    assert "the whole GPU (whole) at its best (batch_size 64)" in compared.verdict


def test_like_points_of_two_sweeps_are_compared():
    compared = compared_result("split", WHOLE_SWEEP + swept(repeats("split", [99, 100], SEVEN), batch_size="1"))

    assert compared.comparison.ratio.value == pytest.approx(99.5 / 22.5)
    assert "the whole GPU (whole) with the same batch_size" in compared.verdict


@pytest.mark.parametrize("method", ["6 repeats", "--until 3%"])
def test_simulated_drift_seldom_passes_for_a_difference(method):
    """`make bench-verdicts` simulates many more."""
    rates = simulate("10% drift", scenarios=2, method=method, campaigns=200)

    assert rates.false_claims <= 0.06
    assert rates.covered >= 0.93
    assert rates.found >= 0.8


def test_simulated_drift_passes_for_a_difference_without_rounds():
    assert simulate("10% drift", scenarios=2, method=UNPAIRED, campaigns=50).false_claims > 0.5


def test_a_campaign_is_never_paired_with_an_earlier_copy_of_itself():
    before = in_rounds(repeats("whole", [100, 101, 99]))
    after = before + in_rounds(repeats("whole", [50, 51, 49, 50, 51, 49]), first=4)

    (changed,) = against_earlier(analyse(after), analyse(before), "before").compared

    assert (changed.comparison.decision.outcome, round(changed.comparison.ratio.value, 2)) == ("worse", 0.67)


def test_the_best_of_layouts_from_different_days_is_named_with_that_doubt():
    records = in_rounds(repeats("whole", [100, 101, 99]))
    records += in_rounds(repeats("seven", [120, 121, 119], SEVEN), first=4)
    records += in_rounds(repeats("mixed", [110, 111, 109], MIXED), first=7)

    assert TIME in analyse(records).opening_findings[1].sentence
    assert TIME not in layouts([120, 121, 119], [110, 111, 109]).opening_findings[1].sentence


@pytest.mark.parametrize(("noise", "cards"), [("steady", 2), (QUIET, 3), (SERVER, 3)])
def test_simulated_cards_pass_for_a_difference_only_without_rotation(noise, cards):
    rotated = simulate(noise, scenarios=cards, method="6 repeats", cards=cards, campaigns=100)
    unrotated = simulate(noise, scenarios=cards, method=UNROTATED, cards=cards, campaigns=100)

    assert rotated.false_claims <= 0.06 < 0.2 < unrotated.false_claims
    assert rotated.covered >= 0.9
    assert rotated.found >= 0.9
