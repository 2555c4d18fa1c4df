"""Whole runs in rounds, with `until` and a budget. Only the tenants are made up, so the values can be chosen."""

import itertools
from datetime import timedelta

import pytest

import vgpubench
from tests.support import product
from tests.support.made_up import MadeUpLab, install, rows_by_name, scenarios
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.spec.stopping import parse_budget_s, parse_tolerance


@pytest.fixture
def lab(monkeypatch):
    return install(MadeUpLab(), monkeypatch)


def test_scenarios_take_turns_and_stay_deployed_across_a_rounds_end(lab):
    campaign = vgpubench.run(scenarios("whole", "better"), repeats=4)

    assert lab.measured == ["whole", "better", "better", "whole", "better", "whole", "whole", "better"]
    assert lab.deployed == ["whole", "better", "whole", "better", "whole", "better"]
    better = rows_by_name(campaign)["better"]
    assert (better.decision, better.paired_rounds) == ("better", 4)


def test_until_adds_rounds_only_for_the_open_comparisons(lab):
    rows = rows_by_name(vgpubench.run(scenarios("whole", "same", "better"), until="3%"))

    assert (rows["same"].decision, rows["better"].decision) == ("equal", "better")
    assert rows["better"].repeats < rows["same"].repeats == rows["whole"].repeats == rows["same"].paired_rounds


def test_until_in_one_scenario_leaves_the_others_comparisons_alone(lab):
    lab.levels["better"] = 100

    rows = rows_by_name(vgpubench.run(scenarios("whole", "better") + scenarios("same", until="5%")))

    assert (rows["same"].decision, rows["same"].tolerance_percent) == ("equal", 5)
    assert (rows["better"].repeats, rows["better"].decision) == (3, "open")


def test_a_spent_budget_leaves_the_comparison_open_with_its_effort(lab, capsys):
    campaign = vgpubench.run(scenarios("whole", "same"), until=3, budget=timedelta(seconds=1), progress=True)

    same = rows_by_name(campaign)["same"]
    assert (same.repeats, same.decision, campaign.problems) == (3, "open", ())
    assert same.rounds_needed > 0
    assert "no room for another round, which leaves 1 open comparison." in capsys.readouterr().err


def test_a_finished_campaign_can_be_resumed_until_it_is_decided(lab):
    vgpubench.run(scenarios("whole", "same"))

    same = rows_by_name(vgpubench.run(resume=True, until="4%"))["same"]
    measured = len(lab.measured)
    vgpubench.run(resume=True)

    assert (same.decision, same.tolerance_percent) == ("equal", 4)
    assert same.paired_rounds == same.repeats > 3
    assert len(lab.measured) == measured


def test_a_decided_comparison_gets_no_rounds_for_a_tolerance_that_an_earlier_run_stored(lab):
    vgpubench.run(scenarios("whole", "better"), until="5%", results="both")
    measured = len(lab.measured)

    vgpubench.run(scenarios("whole", until="3%") + scenarios("better"), results="both")

    assert len(lab.measured) == measured + 6


def test_a_resumed_result_gets_its_repeats_beside_one_that_can_have_none(lab):
    keys = {"workloads": [{"model": "bert", "modes": "offline"}, {"model": "resnet50", "modes": "offline"}]}
    vgpubench.run(scenarios("whole", **keys), repeats=1)

    assert [row.repeats for row in vgpubench.run(resume=True, repeats=3).rows] == [3]


def test_raised_repeats_outlast_an_interruption(lab):
    vgpubench.run(scenarios("whole", "same"), repeats=1)

    def interrupt(name):
        if len(lab.measured) >= 4:
            raise KeyboardInterrupt

    lab.before_deploying = interrupt
    with pytest.raises(KeyboardInterrupt):
        vgpubench.run(resume=True, repeats=4)
    lab.before_deploying = lambda name: None

    assert [row.repeats for row in vgpubench.run(resume=True).rows] == [4, 4]


def test_a_disturbed_repeat_is_taken_again_in_its_round(lab):
    lab.is_disturbed = lambda name: len(lab.measured) in (2, 3)

    campaign = vgpubench.run(scenarios("whole", "better"))

    assert lab.measured[:6] == ["whole", "better", "better", "better", "better", "whole"]
    assert rows_by_name(campaign)["better"].paired_rounds == 3
    assert len(campaign.analysis.not_counted) == 2


def test_a_lasting_disturbance_ends_the_run_without_a_verdict(lab):
    lab.is_disturbed = lambda name: len(lab.measured) >= 3
    lab.value = lambda name: 40 if lab.is_disturbed(name) else 100 + len(lab.measured)

    same = rows_by_name(vgpubench.run(scenarios("whole", "same"), until="3%"))["same"]

    assert (same.decision, same.paired_rounds) == ("open", 1)
    assert len(lab.measured) == 3 + 3 * (1 + 2 + 3 * 2)


def test_a_scenario_that_fails_loses_only_its_own_turns(lab):
    def fail(name):
        if name == "same" and "same" in lab.deployed:
            raise VgpubenchError("the host is gone")

    lab.before_deploying = fail

    campaign = vgpubench.run(scenarios("whole", "same", "better"), until="3%")

    assert campaign.problems == ("same: the host is gone",)
    assert lab.measured.count("same") == 1
    assert rows_by_name(campaign)["better"].decision == "better"


@pytest.mark.parametrize("error", [OSError("No space left on device"), ZeroDivisionError()])
@pytest.mark.parametrize(("failures", "problems"), [(2, 0), (99, 1)])
def test_a_report_that_cannot_be_written_does_not_end_the_run(lab, monkeypatch, error, failures, problems):
    calls = itertools.count()

    def write_report(analysis, path):
        if next(calls) < failures:
            raise error

    monkeypatch.setattr("vgpubench.api.study.write_report", write_report)

    campaign = vgpubench.run(scenarios("whole", "same"))

    assert [row.repeats for row in campaign.rows] == [3, 3]
    assert len(campaign.problems) == problems


def test_a_dry_run_shows_the_rounds_and_what_their_layout_changes_cost(simulator):
    simulator()
    names = ("scenario1", "scenario7", "scenario8")

    brief = product.vgpubench("run", *names, "--ruleset", "screen", "--dry-run").stdout
    long = product.vgpubench("run", *names, "--until", "3%", "--budget", "2d", "--dry-run").stdout

    assert "Round 2: scenario8, scenario7, scenario1\nLayout changes: 5, about 15 min in all.\nThey are costly" in brief
    assert "Round 3: scenario7, scenario8, scenario1\nLayout changes: 8, about 24 min in all.\n" in long
    assert "until every comparison is decided or the budget of 48.0 h is spent" in long


def test_a_budget_needs_until(lab):
    with pytest.raises(InputError, match="Give --until too"):
        vgpubench.run(scenarios("whole"), budget="2h")


@pytest.mark.parametrize("written", ["3%", " 3 % ", "3", 3, 3.0, "±3%", "3 Percent"])
def test_a_tolerance_as_people_write_it(written):
    assert parse_tolerance(written) == 3


@pytest.mark.parametrize(
    ("written", "cause"),
    [(0.03, "Write 0.03% or 3%"), ("0%", "from 0.1% to 50%"), ("95%", "from 0.1%"), ("2,5%", "2.5%"), (True, "not a")],
)
def test_a_wrong_tolerance_is_refused_in_a_flag_and_in_a_scenario(written, cause):
    with pytest.raises(InputError, match=cause):
        vgpubench.run(scenarios("whole", until=written))
    assert "--until" in product.vgpubench("run", "--all", "--until", str(written), status=2).stderr


@pytest.mark.parametrize("written", ["1.5h", "90m", "90 MIN", "1h30m", "1 hour 30 minutes", "5400s"])
def test_a_budget_as_people_write_it(written):
    assert parse_budget_s(written) == 5400


@pytest.mark.parametrize("written", ["2", "1h30", "-2h", "soon", "2 weeks", "", "0m"])
def test_a_budget_without_a_known_unit_or_a_length_is_refused(written):
    with pytest.raises(InputError, match="--budget"):
        parse_budget_s(written)
