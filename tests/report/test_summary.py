"""What opens a report and ends a run."""

import shutil
from pathlib import Path

import pytest

import vgpubench
from tests.support import product
from tests.support.records import INVALID, analyse, in_rounds, repeats, runs_to_quality, store, swept, trained
from vgpubench.analysis.change import against_earlier
from vgpubench.report import tables
from vgpubench.report.slices import palette_of, slices_as_text
from vgpubench.report.summary import summary_of
from vgpubench.report.terminal import end_of_a_run
from vgpubench.schema.base import Check
from vgpubench.schema.records import HARNESS
from vgpubench.store.campaign import Campaign

SEVENTHS = ["1g.10gb"] * 7
HALVES = ["3g.40gb"] * 2
UNEQUAL = ["4g.40gb", "2g.20gb", "1g.10gb"]
STEADY = (0, 0.1, -0.1)


def rounds(name, total, profiles=("whole",), noise=STEADY, **options):
    return in_rounds(repeats(name, [total + each for each in noise], profiles, **options))


def whole(**options):
    return rounds("whole", 100, noise=(0.1, 0, -0.1), **options)


def summary(records, **options):
    analysis = analyse(records, **options)
    return summary_of(analysis, palette_of(analysis))


def line_of(records, **options):
    """The one recommendation: how sure it is, what it says, and its doubt."""
    (line,) = summary(records, **options).lines
    advice = line.recommendation
    return advice.certainty, with_hyphens(f"{advice.headline} {advice.reason}"), line.doubt


def with_hyphens(text):
    return text.replace("\N{MINUS SIGN}", "-")


def board_of(records):
    return [[with_hyphens(cell) for cell in row[1:]] for row in summary(records).scoreboard.as_table().rows]


def test_the_best_split_is_recommended_with_its_gain_and_interval():
    records = whole() + rounds("seven", 110, SEVENTHS) + rounds("unequal", 121, UNEQUAL)

    assert line_of(records) == (
        "clear",
        "Use 4g.40gb + 2g.20gb + 1g.10gb. "
        "It gives 21.0% more throughput than the whole GPU (95% interval +20.8% to +21.2%).",
        "",
    )


def test_the_whole_gpu_is_kept_if_every_split_is_worse():
    certainty, text, _ = line_of(whole() + rounds("seven", 91, SEVENTHS) + rounds("unequal", 80, UNEQUAL))

    assert certainty == "clear"
    assert text.startswith("Keep the whole GPU. The best split, 7 × 1g.10gb, gives 9.0% less throughput (95% int")


def test_a_split_within_the_tolerance_is_as_good():
    certainty, text, _ = line_of(whole() + rounds("seven", 101, SEVENTHS))

    assert certainty == "equal"
    assert text.startswith("Use either 7 × 1g.10gb or the whole GPU.")
    assert text.endswith("which is equal within 3%.")


@pytest.mark.parametrize(("total", "leader"), [(104, "7 × 1g.10gb"), (96, "the whole GPU")])
def test_an_open_comparison_names_its_leader_but_recommends_nothing(total, leader):
    certainty, text, doubt = line_of(whole() + rounds("seven", total, SEVENTHS, noise=(0, 3, -3)))

    assert certainty == "open"
    assert text.startswith(f"Best so far: {leader}.")
    assert doubt.startswith("Noise could explain the difference. About ")


def test_one_repeat_is_never_clear():
    certainty, text, doubt = line_of(repeats("whole", [100]) + repeats("seven", [200], SEVENTHS))

    assert (certainty, "interval" in text) == ("open", False)
    assert doubt.startswith("There is no interval yet")


def test_a_split_that_cannot_be_told_from_the_best_is_named_and_one_that_is_worse_is_not():
    records = whole() + rounds("seven", 120, SEVENTHS, noise=(1, -1, 0)) + rounds("halves", 110, ["4g.40gb", "3g.40gb"])
    records += rounds("unequal", 120.5, UNEQUAL, noise=(-1, 1, 0))

    assert line_of(records)[2] == "Not ruled out: 7 × 1g.10gb."


def test_a_split_that_failed_or_was_harness_bound_is_a_doubt():
    bound = Check(name=HARNESS, outcome="warn", detail="near the ceiling")
    records = whole() + rounds("seven", 110, SEVENTHS)
    records += rounds("failed", 150, UNEQUAL, checks=[INVALID]) + rounds("bound", 150, HALVES, checks=[bound])

    certainty, _, doubt = line_of(records)

    assert certainty == "likely"
    assert doubt == "Could not be compared: failed (does not count) and bound (≥ 150 samples/s)."


def test_a_harness_bound_baseline_gives_no_recommendation():
    bound = Check(name=HARNESS, outcome="warn", detail="near the ceiling")

    certainty, text, _ = line_of(whole(checks=[bound]) + rounds("seven", 150, SEVENTHS))

    assert certainty == "no verdict"
    assert text == (
        "No recommendation. The harness may be the limit for whole, at ≥ 100 samples/s. "
        "The rest gave 150.0 samples/s for seven."
    )


def test_a_lower_latency_is_better():
    records = whole(mode="single-stream") + rounds("seven", 7 * 150, SEVENTHS, mode="single-stream")

    assert line_of(records)[1].startswith("Keep the whole GPU. The split, 7 × 1g.10gb, has 50.0% more latency")
    assert board_of(records)[1] == ["7 × 1g.10gb · seven", "▼ worse +50.0% latency"]


def test_what_else_may_explain_a_gain_stands_beside_it():
    unverified = Check(name="licence", outcome="unverified", detail="the licence was not read")
    records = repeats("whole", [100, 100.1], mode="server", checks=[unverified])
    records += repeats("seven", [120, 120.1], SEVENTHS, mode="server", driver="580")

    assert line_of(records)[2] == (
        "They differ in driver (580 against 570). They were not measured in the same rounds, so time may explain it. "
        "The interval leaves out how much another search for the Server rates would differ. "
        "Caveat 1: the licence was not read."
    )
    assert summary(records).caveats == ["Caveat 1, for whole: the licence was not read."]


@pytest.mark.parametrize(
    "records",
    [
        repeats("whole", [100, 100.1]) + repeats("seven", [120, 120.1], SEVENTHS),
        whole(mode="server") + rounds("seven", 120, SEVENTHS, mode="server"),
        whole() + rounds("seven", 120, SEVENTHS, driver="580"),
    ],
    ids=["unpaired", "one search", "another driver"],
)
def test_a_gain_is_only_likely_if_something_outside_its_interval_could_explain_it(records):
    assert line_of(records)[0] == "likely"


def test_a_doubt_of_every_recommendation_is_said_once():
    records = []
    for model in ("bert", "resnet50"):
        records += repeats("whole", [100, 100.1], model=model) + repeats("seven", [120, 120.1], SEVENTHS, model=model)

    found = summary(records)

    assert [line.doubt for line in found.lines] == ["", ""]
    assert found.shared_doubt.endswith("so time may explain it.")


def test_each_platform_gets_its_own_line_and_vms_their_cost():
    records = whole() + rounds("seven", 120, SEVENTHS)
    records += rounds("bare", 105, platform="bare-metal") + rounds("bare7", 90, SEVENTHS, platform="bare-metal")

    found = summary(records)

    assert [(line.recommendation.workload, line.recommendation.headline) for line in found.lines] == [
        ("BERT, Offline, on vSphere", "Use 7 × 1g.10gb."),
        ("BERT, Offline, on bare metal", "Keep the whole GPU."),
    ]
    costs = [(row[1], row[4], with_hyphens(row[2])) for row in found.virtualization.table.rows]
    assert costs == [("whole GPU", "worse", "-4.8% throughput"), ("7 × 1g.10gb", "better", "+33.3% throughput")]


def test_a_full_slice_in_a_vm_is_compared_with_the_whole_gpu_on_bare_metal_and_says_so():
    cost = summary(rounds("slice", 90, ["7g.80gb"]) + whole(platform="bare-metal")).virtualization

    assert [(row[1], with_hyphens(row[2])) for row in cost.table.rows] == [("one 7g.80gb slice", "-10.0% throughput")]
    assert cost.remark.endswith("so the figure includes the cost of MIG.")


def test_the_scoreboard_has_the_baseline_first_and_gives_part_of_a_gpu_no_verdict():
    records = rounds("alone", 15, ["1g.10gb"]) + rounds("seven", 90, SEVENTHS) + whole()
    records += rounds("unequal", 120, UNEQUAL) + rounds("failed", 1, HALVES, checks=[INVALID], model="resnet50")

    assert board_of(records) == [
        ["whole GPU · whole", "baseline", "–"],
        ["4g.40gb + 2g.20gb + 1g.10gb · unequal", "▲ better +20.0%", "–"],
        ["7 × 1g.10gb · seven", "▼ worse -10.0%", "–"],
        ["1g.10gb, 14% of the GPU · alone", "no verdict -85.0%", "–"],
        ["2 × 3g.40gb · failed", "–", "does not count"],
    ]
    pictures = [slices_as_text(row.slices) for row in summary(records).scoreboard.rows]
    assert pictures[:3] == ["[==============]", "[======][==][]..", "[][][][][][][].."]


def test_a_sweep_names_its_fastest_point():
    records = swept(whole(), batch_size="1") + swept(rounds("whole", 150), batch_size="8")

    assert line_of(records)[1].startswith("Fastest: batch_size 8. It gives 50.0% more throughput than batch_size 1")


def test_training_names_its_fastest_job():
    records = [trained("scale", nodes, rate + noise) for nodes, rate in ((1, 100), (4, 380)) for noise in STEADY]

    _, text, _ = line_of(records)

    assert text.startswith("Fastest: 4 ranks. It gives 280.0% more throughput than 1 rank")
    assert text.endswith(", which is 95% of the ideal speed-up.")
    assert tables.results(analyse(records).groups[0], baseline=None).rows[1][-1] == "better"


def test_a_short_time_to_quality_is_given_in_seconds():
    _, text, _ = line_of(runs_to_quality("box", [0.2, 0.24, 0.25, 0.26, 0.3]))

    assert text.startswith("1 rank: 15")
    assert " s (95% interval " in text
    assert text.endswith("That is the time to reach top-1 75.9%.")


def test_a_named_baseline_takes_the_place_of_the_whole_gpu():
    records = whole() + rounds("seven", 90, SEVENTHS) + rounds("alone", 15, ["1g.10gb"])

    assert line_of(records, baseline="seven")[1].startswith("Fastest: whole. It gives 11.1% more throughput than seven")


def test_against_an_earlier_campaign_the_worst_change_leads():
    earlier = analyse(whole() + rounds("seven", 120, SEVENTHS))
    changes = against_earlier(analyse(whole() + rounds("seven", 108, SEVENTHS)), earlier, "before")

    (line,) = summary_of(changes, palette_of(changes)).lines

    assert line.recommendation.headline == "Against before: 1 worse, 1 equal."
    assert line.recommendation.reason.startswith("seven gives 10.0% less throughput")


def test_a_result_that_now_fails_leads_the_change():
    later = analyse(whole() + rounds("seven", 120, SEVENTHS, checks=[INVALID]))
    changes = against_earlier(later, analyse(whole() + rounds("seven", 120, SEVENTHS)), "before")

    (line,) = summary_of(changes, palette_of(changes)).lines

    advice = line.recommendation
    assert (advice.certainty, advice.headline) == ("no verdict", "Against before: 1 without a result, 1 equal.")


def test_a_ratio_between_different_numbers_of_gpus_is_said_to_be_per_gpu():
    records = whole() + rounds("four", 360, ["whole"] * 4, gpus=4)

    _, text, _ = line_of(records, baseline="whole")

    assert text.startswith("Fastest per GPU: whole. The other, four, gives 10.0% less throughput per GPU")
    assert summary(records, baseline="whole").scoreboard.rows[1].scores[0].figure.endswith("10.0% per GPU")


def test_a_layout_that_won_only_in_one_set_up_is_named_with_it():
    records = whole() + rounds("good", 130, SEVENTHS) + rounds("bad", 80, SEVENTHS)

    assert line_of(records)[1].startswith("Use 7 × 1g.10gb as in good.")


def test_a_split_must_beat_the_whole_gpus_best_settings():
    records = []
    for batch_size, of_whole, of_split in (("1", 100, 300), ("64", 1000, 800)):
        records += swept(rounds("whole", of_whole) + rounds("seven", of_split, SEVENTHS), batch_size=batch_size)

    advice = [line.recommendation for line in summary(records).lines]

    assert [each.headline for each in advice] == [
        "Keep the whole GPU as in whole (batch_size 64).",
        "Fastest: batch_size 64.",
        "Fastest: batch_size 64.",
    ]
    assert "seven (batch_size 64), gives 20.0% less" in advice[0].reason
    assert [row[1] for row in board_of(records)] == ["baseline", "▲ better +200.0%", "baseline", "▼ worse -20.0%"]


def test_a_row_names_its_baseline_if_that_is_not_the_one_above_it():
    records = []
    for batch_size, instances, total in (("1", "1", 100), ("8", "1", 200), ("1", "2", 150), ("8", "2", 400)):
        records += swept(rounds("whole", total), batch_size=batch_size, instances=instances)

    name, score = board_of(records)[-1]

    assert name.endswith("(batch_size 8, instances 2), against whole (batch_size 1, instances 2)")
    assert score == "▲ better +166.7%"


def test_a_faster_layout_that_leaves_slices_unused_is_a_doubt():
    records = whole() + rounds("seven", 90, SEVENTHS) + rounds("three", 130, ["2g.20gb"] * 3)

    certainty, _, doubt = line_of(records)

    assert (certainty, doubt) == ("likely", "Did better with only part of the hardware: 3 × 2g.20gb (+30.0%).")


def test_a_comparison_across_platforms_names_both():
    certainty, text, doubt = line_of(whole(platform="bare-metal") + rounds("seven", 90, SEVENTHS))

    assert text.startswith("Keep the whole GPU on bare metal. The split, 7 × 1g.10gb on vSphere, gives 10.0% less")
    assert (certainty, doubt.startswith("They ran on different platforms")) == ("likely", True)


def test_a_slice_that_stands_in_for_the_whole_gpu_is_a_doubt():
    _, text, doubt = line_of(rounds("slice", 100, ["7g.80gb"]) + rounds("seven", 120, SEVENTHS, noise=(0.1, 0, -0.1)))

    assert "than one 7g.80gb slice" in text
    assert doubt == "The slice stands in for the whole GPU, and may have less of its compute."


def test_a_baseline_that_meets_the_bound_at_no_rate_is_said_to():
    records = repeats("whole", [0], mode="server") + rounds("seven", 90, SEVENTHS, mode="server")

    assert "whole cannot meet the latency bound at any rate. The rest gave 90.0" in line_of(records)[1]
    assert ["whole GPU · whole", "misses the bound"] in board_of(records)


def test_a_model_that_the_named_baseline_lacks_is_given_that_reason():
    records = whole() + rounds("other", 100, model="resnet50") + rounds("seven", 90, SEVENTHS, model="resnet50")

    assert summary(records, baseline="whole").lines[1].recommendation.reason == "whole has no result to compare with."


def test_a_time_to_quality_is_given_beside_runs_that_diverged():
    records = runs_to_quality("good", [100] * 5) + runs_to_quality("bad", ["diverged"] * 5, nodes=4)

    assert line_of(records)[1].endswith("reached the target. The rest gave 100 min for good (nodes 1).")
    assert ["4 ranks · bad (nodes 4)", "diverged"] in board_of(records)


def test_a_bound_is_rounded_so_that_it_still_holds():
    bound = Check(name=HARNESS, outcome="warn", detail="near the ceiling")

    (compared,) = analyse(repeats("whole", [1239], checks=[bound])).compared

    assert "at least 1,230 samples/s" in compared.verdict


def test_a_run_ends_with_what_was_measured_the_recommendation_and_the_scoreboard():
    records = whole() + rounds("seven", 120, SEVENTHS) + repeats("seven", [1], SEVENTHS, checks=[INVALID])

    text = end_of_a_run(analyse(records))

    expected = [
        "Measured: BERT in Offline mode: 2 scenarios, 6 measurements, and 1 more that did not count",
        "On: A100 80 GB (vSphere)",
        "When: 2026-01-01",
        "BERT, Offline [clear]: Use 7 × 1g.10gb.",
        "▲ better +20.0%",
        "Cost of virtualization",
    ]
    assert sorted(expected, key=text.index) == expected


def test_a_narrow_terminal_breaks_no_figure_and_no_name(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    records = rounds("baseline-bare-metal", 10500, platform="bare-metal", noise=(0, 50, -50))
    records += rounds("whole", 10000, noise=(0, 50, -50)) + rounds("scenario6", 12000, UNEQUAL, noise=(50, 0, -50))
    analysis = analyse(records)

    text = end_of_a_run(analysis)

    assert max(map(len, text.splitlines())) <= 80
    for name, _, *figures in tables.results(analysis.groups[0], baseline=None).rows:
        assert [cell for cell in (name, *figures) if cell not in text] == []


def test_a_rehearsal_is_never_said_to_be_on_a_gpu():
    records = [record.model_copy(update={"hardware": "rehearsal"}) for record in whole()]

    assert dict(summary(records).facts)["On"] == "a CPU that stands in for the A100 80 GB (vSphere)"


@pytest.mark.parametrize("format", ["table", "md", "html", "pdf"])
def test_a_campaign_without_results_has_a_report(format):
    campaign = vgpubench.load(store(Campaign.for_writing(None), []).folder)

    report = campaign.render(format)

    assert report.startswith(b"%PDF") if format == "pdf" else b"The campaign holds no result yet." in report


def test_imported_systems_get_readable_names_and_keep_their_own():
    product.vgpubench("import", product.shared_data("mlperf/v1.1"))
    campaign = vgpubench.load()

    found = summary_of(campaign.analysis, palette_of(campaign.analysis))

    advice = found.lines[0].recommendation
    assert (advice.certainty, advice.headline) == ("open", "Best so far: the whole GPU.")
    assert (
        advice.reason == "The split, 7 × 1g.10gb, gives 8.7% less throughput on the NVIDIA DGX A100 (8 GPUs, Triton)."
    )
    assert "one published run" in found.shared_doubt
    assert dict(found.facts)["When"] == "MLPerf round v1.1"
    readable, raw = "Dell EMC PowerEdge R7525 (3 GPUs, on vSphere)", "R7525_vA100-PCIE-40GBx3_TRT"
    assert f"| {readable} | {raw} |" in campaign.render("md").decode()
    assert raw in {row.scenario for row in campaign.rows}
    assert vgpubench.load(baseline=readable).analysis.baseline == raw


def test_imported_systems_that_would_share_a_name_are_told_apart():
    shutil.copytree(product.shared_data("mlperf/v1.1/closed/Dell"), "closed/Dell", copy_function=shutil.copyfile)
    name = "R7525_A100-PCIE-40GBx3_TRT"
    for folder in Path("closed/Dell/systems"), Path("closed/Dell/results"):
        folder.chmod(0o755)
    shutil.copytree(f"closed/Dell/results/{name}", f"closed/Dell/results/{name}_2")
    shutil.copyfile(f"closed/Dell/systems/{name}.json", f"closed/Dell/systems/{name}_2.json")
    product.vgpubench("import", "closed/Dell")

    titles = {result.subject.scenario_title for result in vgpubench.load().analysis.results}

    server = "Dell EMC PowerEdge R7525"
    assert titles == {f"{server} (3 GPUs) [{name}]", f"{server} (3 GPUs) [{name}_2]", f"{server} (3 GPUs, on vSphere)"}
