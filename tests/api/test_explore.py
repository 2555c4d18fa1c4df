"""Whole explorations of four cores, in which only the tenants are made up."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import vgpubench
from tests.api.test_side_by_side import lab as lab_of_cards  # noqa: F401 - a fixture
from tests.support import product
from tests.support.made_up import MadeUpLab, install
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.spec.files import load_scenario

LEVELS = {"cpu": 100, "2xcpu": 120, "4xcpu": 150, "2xcpu-time-slice": 90, "4xcpu-time-slice": 80}
WITH_SCREENING = LEVELS | {f"screen-{name}": level for name, level in LEVELS.items()}


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr("vgpubench.platforms.local.platform.usable_cores", lambda: [[0], [1], [2], [3]])
    monkeypatch.setattr("vgpubench.platforms.local.platform.visible_gpus", list)


@pytest.fixture
def lab(monkeypatch):
    monkeypatch.setattr("vgpubench.api.study.write_report", lambda *_: None)
    lab = install(MadeUpLab(), monkeypatch)
    lab.levels = WITH_SCREENING
    return lab


def test_the_answer_has_its_gain_its_interval_and_a_scenario_to_run(lab):
    exploration = vgpubench.explore("bert", budget="1h", output="best.yaml")

    low, high = exploration.interval
    assert exploration.layout == "4 × cpu"
    assert 1 < low < 1.5 < high
    assert exploration.ratio == pytest.approx(1.5, rel=0.04)
    assert exploration.verdict[0].endswith("clearly better.")
    assert "Run 4 servers, each on its own equal part of the physical cores" in str(exploration)
    assert [row.scenario for row in exploration.campaign.rows] == ["cpu", "4xcpu", "2xcpu"]
    assert exploration.scenario_file == Path("best.yaml").absolute()
    scenario = load_scenario("best.yaml")
    assert (len(scenario.profiles), scenario.repeats, scenario.until) == (4, 3, None)
    assert vgpubench.load().problems == ()


@pytest.mark.parametrize("command", ["run", "explore"])
def test_an_interrupted_exploration_goes_on_where_it_stopped(lab, command):
    def interrupt_the_second_round(name):
        if lab.measured.count("4xcpu") == 2:
            raise KeyboardInterrupt

    lab.before_deploying = interrupt_the_second_round
    flags = ["--model", "bert", "--budget", "1h", "--results", "results/mine", "--output", "best.yaml"]
    assert "`explore --resume --results results/mine` goes" in product.vgpubench("explore", *flags, status=130).stderr
    lab.before_deploying = lambda name: None

    planned = product.vgpubench(command, "--resume", "--dry-run").stdout
    answer = product.vgpubench(command, "--resume").stdout

    assert "The next round is 4 × cpu; 2 × cpu; cpu" in planned
    assert "Recommended: 4 × cpu" in answer
    assert load_scenario("best.yaml").name == "4xcpu"
    assert [name for name in lab.measured if name == "screen-4xcpu"] == ["screen-4xcpu"]
    assert "keeps its settings" in product.vgpubench("run", "--resume", "--repeats", "5", status=2).stderr


def test_a_second_exploration_in_a_campaign_does_not_take_the_first_ones_results(lab, capsys):
    vgpubench.explore("bert", budget="1h", results="both")
    lab.levels = WITH_SCREENING | {"2xcpu": 300, "screen-2xcpu": 300}

    assert vgpubench.explore("bert", budget="1h", results="both", progress=True).layout == "2 × cpu"
    assert "Without --resume, this starts another" in capsys.readouterr().err


def test_a_layout_that_fails_is_named_and_the_next_best_is_recommended(lab):
    def refuse(name):
        if name == "4xcpu":
            raise VgpubenchError("its tenants did not start.")

    lab.before_deploying = refuse

    answer = json.loads(product.vgpubench("explore", "--model", "bert", "--budget", "1h", "--json").stdout)

    assert answer["recommended"]["layout"] == "2 × cpu"
    assert "4xcpu: its tenants did not start." in answer["notes"]
    assert "Within the prediction's error of it, and in no round: 4 × cpu." in answer["verdict"]


def test_a_baseline_that_stays_disturbed_ends_the_exploration_with_no_answer(lab):
    lab.is_disturbed = lambda name: name == "cpu"

    with pytest.raises(VgpubenchError, match=r"(?s)no measurement counts.*Nothing can be recommended yet"):
        vgpubench.explore("bert", budget="1h")

    assert lab.measured.count("4xcpu") == 3


def test_a_spent_budget_gives_the_same_answer_again_and_measures_nothing(lab):
    first = vgpubench.explore("bert", budget="1h")
    measured = list(lab.measured)

    again = vgpubench.explore(resume=True, budget="1s")

    assert again.as_json() == first.as_json()
    assert lab.measured == measured


def test_layouts_run_side_by_side_and_a_lost_host_is_tried_in_no_later_round(lab_of_cards, capsys):  # noqa: F811
    lab_of_cards.levels = WITH_SCREENING
    lab_of_cards.lost.add("b")

    exploration = vgpubench.explore("bert", budget="1h", progress=True)

    rounds = capsys.readouterr().err.partition("Round 1:")[2]
    assert exploration.layout == "4 × cpu"
    assert {record.place for record in product.measurements() if record.scenario.name == "cpu"} == {"a", "c"}
    assert rounds
    assert "is lost" not in rounds


def test_each_lane_releases_the_last_rounds_tenants_itself(lab_of_cards, monkeypatch):  # noqa: F811
    """One after another, they would take longer than the budget keeps for them."""
    lab_of_cards.levels = WITH_SCREENING
    deploy_at = LocalPlatform.deploy_at
    released_by = []

    @contextmanager
    def watched(*arguments):
        with deploy_at(*arguments) as deployment:
            yield deployment
        released_by.append(threading.current_thread())

    monkeypatch.setattr(LocalPlatform, "deploy_at", watched)

    vgpubench.explore("bert", budget="1h")

    assert len(set(released_by[-2:])) == 2
    assert lab_of_cards.in_use == []


def test_parallel_limits_an_exploration(lab_of_cards):  # noqa: F811
    lab_of_cards.levels = WITH_SCREENING

    vgpubench.explore("bert", budget="1h", parallel=1)

    assert {record.place for record in product.measurements()} == {"a"}
