"""How runs to a target quality become a result, and how reports show them."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.product import csv_rows, vgpubench
from tests.support.records import analyse, compared_result, in_rounds, runs_to_quality, store
from vgpubench.analysis.convergence import NEVER, averaged_runs, ratio_of_times, time_to_quality
from vgpubench.analysis.statistics import Family, RepeatValues
from vgpubench.store.campaign import Campaign


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([30, 10, 21, 20, 25], 22),
        ([NEVER, 10, 21, 20, 25], 22),
        ([NEVER, 10, 21, NEVER, 25], None),
        ([10, 20], 15),
        ([10, NEVER], None),
        ([7], 7),
    ],
)
def test_the_fastest_and_the_slowest_are_dropped_and_one_run_may_fail(times, expected):
    estimate = time_to_quality(RepeatValues(times))

    assert (estimate and estimate.value) == expected


def test_as_many_runs_are_dropped_as_mlperf_drops():
    assert [len(averaged_runs(range(count))) for count in (5, 10, 40)] == [3, 8, 32]


@pytest.mark.parametrize("epochs_deviation", [0, 1, 3])
def test_intervals_hold_though_runs_end_on_whole_epochs(epochs_deviation):
    random = np.random.default_rng(0)
    epochs = np.ceil(10 + epochs_deviation * random.standard_normal((2000, 5))).clip(1)
    campaigns = [RepeatValues(list(times), rounds="abcde") for times in epochs * random.lognormal(0, 0.02, (2000, 5))]
    estimates = [time_to_quality(runs) for runs in campaigns]
    truth = np.mean([estimate.value for estimate in estimates])
    pairs = zip(campaigns[::2], campaigns[1::2], strict=True)
    ratios = [ratio_of_times(top, bottom, Family(), is_sequential=False).estimate for top, bottom in pairs]

    assert np.mean([estimate.covers(truth) for estimate in estimates]) >= 0.94
    assert np.mean([ratio.covers(1) for ratio in ratios]) >= 0.95


def test_more_ranks_can_have_shorter_epochs_and_still_lose():
    one = in_rounds(runs_to_quality("scale", [20, 20.1, 19.9, 20.2, 19.8], epochs=10))
    two = in_rounds(runs_to_quality("scale", [25, 25.1, 24.9, "diverged", 24.8], nodes=2, epochs=20))

    _, compared = analyse(one + two).compared

    assert compared.comparison.ratio.value == pytest.approx(1.25)
    assert compared.comparison.decision.outcome == "worse"
    assert compared.effects.efficiency.value == pytest.approx(0.4)
    assert "2 ranks (scale) reach the target 0.80 times as fast as 1" in compared.verdict
    assert "That is 20 epochs of 75 s, against 10 epochs of 120 s." in compared.verdict
    assert compared.caveats == ("1 of 5 runs diverged, which counts as the slowest",)


def test_virtualization_costs_time():
    metal = runs_to_quality("metal", [20, 20.1, 19.9, 20.2, 19.8], platform="bare-metal")
    virtual = runs_to_quality("vm", [22, 22.1, 21.9, 22.2, 21.8])

    (finding,) = compared_result("vm", metal + virtual).findings

    assert "takes 10% more time than the same on bare metal" in finding.sentence


def test_a_platform_on_which_a_run_failed_is_not_called_equal():
    metal = in_rounds(runs_to_quality("metal", [20, 20.1, 19.9, 20.05, 20], platform="bare-metal"))
    virtual = in_rounds(runs_to_quality("vm", [20, 20.1, 19.9, 20.05, "diverged"]))

    (finding,) = compared_result("vm", metal + virtual).findings

    decision = finding.comparison.decision
    assert (decision.outcome, decision.needs_another_round) == ("open", False)
    assert (
        "the 1 of its 5 runs that failed. The two are not called equal, because some runs failed." in finding.sentence
    )


def test_jobs_side_by_side_make_more_models_and_not_a_shorter_time():
    times = [20, 20.1, 19.9, 20.05, 20]
    side_by_side = []
    for record in runs_to_quality("two", times):
        second = record.tenants[0].model_copy(update={"name": "second"})
        jobs = (*record.jobs, record.jobs[0].model_copy(update={"tenants": ("second",)}))
        side_by_side.append(record.model_copy(update={"tenants": (*record.tenants, second), "jobs": jobs}))

    compared = compared_result("two", in_rounds(runs_to_quality("one", times)) + in_rounds(side_by_side))

    assert compared.effects.efficiency.value == pytest.approx(1)
    assert "it runs 2 side by side against 1, so it trains 2.00 times as many models an hour" in compared.verdict


def test_a_further_run_of_one_side_leaves_the_shared_rounds_paired():
    times = [20, 22, 24, 21, 23]
    virtual = RepeatValues([1.05 * time for time in times], rounds="abcde")
    metal = RepeatValues([*times, 40], rounds="abcdef")

    ratio = ratio_of_times(virtual, metal, Family(), is_sequential=False)

    assert (ratio.rounds, ratio.estimate.low, ratio.estimate.high) == pytest.approx((5, 1.05, 1.05))


def test_reports_show_what_never_converges_and_every_run():
    records = [
        *runs_to_quality("rates", [20, 21, 22, 23, "not converged"], learning_rate="0.001"),
        *runs_to_quality("rates", ["diverged"] * 5, learning_rate="0.01"),
        *runs_to_quality("rates", [30, 31, 32, "not converged", "not converged"], learning_rate="0.0001"),
        *runs_to_quality("rates", [10, 11, 12, 9, 13], nodes=2, learning_rate="0.001"),
    ]
    store(Campaign(Path("results/rates")), records)

    rows = csv_rows()
    text = vgpubench("report").stdout
    document = json.loads(vgpubench("report", "--format", "json").stdout)
    page = vgpubench("report", "--format", "html").stdout
    for suffix in ("pdf", "xlsx", "md"):
        vgpubench("report", "--output", f"report.{suffix}")

    assert [row["value"] for row in rows] == ["22", "", "", "11"]
    assert [row["epochs_to_target"] for row in rows] == ["35", "", "", "35"]
    assert (rows[3]["speedup_ratio"], rows[3]["ratio"]) == ("2", "0.5")
    assert "gives no time to quality: 5 of 5 runs diverged" in text
    assert "gives no time to quality: 2 of 5 runs did not reach the target (best top-1 71.2%)" in text
    assert document["rows"][0]["values"] == [20, 21, 22, 23, None]
    assert [run["averaged"] for run in document["rows"][0]["runs"]] == [False, True, True, True, False]
    assert "Quality against time" in page and "Training loss against time" in page
