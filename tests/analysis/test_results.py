import math

import pytest
from scipy import stats

from tests.support.records import INVALID, analyse, compared_result, measurement, repeats
from vgpubench.analysis.statistics import RepeatValues, mean_of, ratio_of
from vgpubench.errors import InputError
from vgpubench.schema.base import Check

SPLIT = ("2g.20gb",) * 3 + ("1g.10gb",)


def test_a_ratios_interval_is_welchs_on_logarithms():
    top, bottom = [121, 119, 124], [100, 101, 99.5, 100.2]
    theirs = stats.ttest_ind([*map(math.log, top)], [*map(math.log, bottom)], equal_var=False).confidence_interval()

    ours = ratio_of(RepeatValues(top), RepeatValues(bottom)).estimate

    assert math.log(ours.high / ours.low) == pytest.approx(theirs.high - theirs.low)
    assert ours.low == pytest.approx(math.exp(theirs.low), rel=1e-3)


def test_one_repeat_has_no_interval():
    assert mean_of(RepeatValues([5])).low is None
    assert ratio_of(RepeatValues([5]), RepeatValues([4, 4.1])).estimate.low is None


def test_tenants_are_summed_and_compared_with_the_whole_gpu():
    compared = compared_result("split", repeats("whole", [99, 100, 101]) + repeats("split", [120, 121, 122], SPLIT))

    assert compared.result.summary.estimate.value == pytest.approx(121)
    assert compared.comparison.ratio.value == pytest.approx(1.21)
    assert "3 × 2g.20gb + 1g.10gb (split) serves 21% more than the whole GPU" in compared.verdict
    assert "95% interval 18 to 24%" in compared.verdict


def test_an_interval_that_covers_one_reads_as_no_clear_difference():
    compared = compared_result("split", repeats("whole", [90, 100, 110]) + repeats("split", [95, 102, 109], SPLIT))

    assert "no clear difference" in compared.verdict


def test_a_latency_is_the_worst_tenants_and_a_rise_is_worse():
    records = [measurement("whole", [ms], mode="single-stream") for ms in (2, 2.01)]
    options = {"profiles": SPLIT, "mode": "single-stream", "p99_ms": [5, 5, 5, 8]}
    records += [measurement("split", [3, 3, 3, ms], **options) for ms in (6, 6.03)]

    compared = compared_result("split", records)

    assert compared.comparison.ratio.value == pytest.approx(3)
    assert compared.result.summary.metrics["p99_ms"].value == 8
    assert "is worse, with 200% higher latency" in compared.verdict


def test_throughput_is_compared_per_physical_gpu():
    records = repeats("one", [100]) + repeats("two", [190], ("whole", "whole"), gpus=2)

    assert compared_result("two", records, baseline="one").comparison.ratio.value == pytest.approx(0.95)


def test_a_server_interval_includes_the_searchs_bracket():
    records = repeats("whole", [100, 100], mode="server", qps=100, limit_qps=102)
    records += repeats("split", [200, 200], SPLIT, mode="server", qps=50, limit_qps=55)

    ratio = compared_result("split", records).comparison.ratio

    assert (ratio.low, ratio.high) == pytest.approx((2 / 1.02, 2 * 1.1))


def test_a_failed_confirmation_takes_every_repeat_at_its_rate_with_it():
    records = repeats("whole", [100, 100], mode="server", qps=100)
    records += repeats("whole", [100], mode="server", qps=100, checks=[INVALID])
    records += repeats("whole", [90, 92], mode="server", qps=91)

    analysis = analyse(records)

    assert analysis.results[0].summary.repeat_values.values == [90, 92]
    assert len(analysis.not_counted) == 3


def test_a_measurement_that_does_not_count_enters_no_ratio_and_is_not_zero():
    failed = Check(name="completed", outcome="fail", detail="Triton was killed")

    compared = compared_result("split", repeats("whole", [100]) + repeats("split", [500], SPLIT, checks=[failed]))

    assert compared.result.summary.estimate is compared.comparison is None
    assert "tenant1: Triton was killed" in compared.caveats


def test_what_was_not_verified_in_the_baseline_is_stated_beside_the_verdict():
    unknown = Check(name="placement", outcome="unverified", detail="the host does not say")

    compared = compared_result("split", repeats("whole", [100], checks=[unknown]) + repeats("split", [90], SPLIT))

    assert compared.caveats == ("whole: the host does not say",)


def test_unlike_results_are_divided_only_when_asked_and_never_silently():
    records = repeats("whole", [100], ruleset="screen") + repeats("split", [90], SPLIT)

    unasked, asked = compared_result("split", records), compared_result("split", records, baseline="whole")

    assert unasked.comparison.ratio is None
    assert asked.comparison.ratio.value == pytest.approx(0.9)
    assert all("ruleset (mlperf-v4.1 against screen)" in compared.verdict for compared in (unasked, asked))


def test_another_driver_is_stated_beside_the_ratio():
    compared = compared_result(
        "split", repeats("whole", [100], driver="535") + repeats("split", [90], SPLIT, driver="570")
    )

    assert compared.comparison.ratio.value == pytest.approx(0.9)
    assert "They differ in driver (570 against 535)." in compared.verdict


def test_unlike_repeats_are_never_averaged():
    results = analyse(repeats("whole", [100], ruleset="quick") + repeats("whole", [50])).results

    assert [(result.subject.variant, result.throughput) for result in results] == [
        ("ruleset quick", 100),
        ("ruleset mlperf-v4.1", 50),
    ]


def test_part_of_a_gpu_gets_no_verdict_on_splitting():
    compared = compared_result("slice", repeats("whole", [100, 101]) + repeats("slice", [14, 14], ["1g.10gb"]))

    assert "uses 14% of the GPU" in compared.verdict
    assert "less than" not in compared.verdict


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match="It has: whole"):
        analyse(repeats("whole", [1]), baseline="hole")


def test_a_server_mode_whose_tuning_failed_keeps_its_row_beside_offline():
    crashed = Check(name="completed", outcome="fail", detail="Triton ended")
    records = repeats("whole", [100]) + repeats("whole", [90], mode="server", purpose="tuning", checks=[crashed])

    results = analyse(records).results

    assert [(result.subject.mode, result.counts) for result in results] == [("offline", True), ("server", False)]
