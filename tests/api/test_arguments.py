"""What a program may pass to the public functions, and what it is told of the rest."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import vgpubench
from tests.support import product
from tests.support.records import repeats, store
from vgpubench import InputError, Service
from vgpubench.campaign.tracker import Tracker
from vgpubench.kinds.inference.models.mlperf_files import mlperf_model
from vgpubench.schema.records import Run
from vgpubench.store.campaign import Campaign

HALVES = {"name": "halves", "platform": "local", "tenants": {"profile": "cpu"}, "workloads": {"model": "resnet50"}}


def stored(folder):
    return store(Campaign.for_writing(Path(folder)), repeats("whole", [100, 101])).folder


@pytest.fixture
def campaign():
    return vgpubench.load(stored("after"), against=stored("before"))


@pytest.fixture
def request_of(monkeypatch):
    """Gives the request that `run` makes of its arguments, without measuring."""
    monkeypatch.setattr("vgpubench.api.run.run_request", lambda request, lab, progress: request)
    return vgpubench.run


@pytest.fixture
def home(monkeypatch):
    folder = Path("home").absolute()
    folder.mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_telemetry_is_read_after_the_current_folder_has_changed(monkeypatch):
    shutil.copytree(product.ROOT / "tests/release/campaign-v1", "first")
    campaign = vgpubench.load("first")
    measurement = campaign.analysis.results[0].evidence.latest
    readings = campaign.analysis.telemetry(measurement)

    monkeypatch.chdir("first/measurements")

    assert readings
    assert campaign.analysis.telemetry(measurement) == readings


def test_scenarios_go_into_the_campaign_after_the_current_folder_has_changed(campaign, monkeypatch):
    earlier_advice = campaign.advise("bert:50")
    (file,) = earlier_advice.write_scenarios()
    assert (campaign.folder, file.parent) == (Path("after"), Path("after/advice"))
    absolute_file = file.absolute()

    monkeypatch.chdir("before")

    assert earlier_advice.write_scenarios() == campaign.advise("bert:50").write_scenarios() == [absolute_file]
    assert campaign.folder == absolute_file.parents[1]


def test_the_flags_take_a_percentage_below_one(campaign):
    product.vgpubench("report", "--results", "after", "--against", "before", "--fail-below", "0.95")
    done = product.vgpubench("advise", "--results", "after", "--service", "bert:50", "--headroom", "0.3")

    assert " after/advice/" in done.stdout


def test_the_home_folder_is_expanded_in_every_path(home, request_of):
    stored(home / "after")
    stored(home / "before")
    (home / "lab.yaml").write_text(json.dumps({}))

    campaign = vgpubench.load("~/after", against=Path("~/before"))
    request = request_of("~/mine.yaml", lab="~/lab.yaml", results="~/next")

    assert campaign.report("~/x.md") == home / "x.md"
    assert campaign.advise("bert:50").write_scenarios("~/confirm.yaml") == [home / "confirm.yaml"]
    assert (request.names, request.results_folder) == ([home / "mine.yaml"], home / "next")
    assert not os.path.lexists("~")


@pytest.mark.parametrize("models", [Path("m.onnx"), [Path("m.onnx")], iter(["m.onnx"]), np.array(["m.onnx"])])
def test_numpys_values_and_paths_become_overrides_that_can_be_stored(models, request_of):
    overrides = request_of("local-cpu-whole", repeats=np.int64(1), models=models).overrides

    assert json.dumps([overrides.repeats, overrides.models]) == '[1, ["m.onnx"]]'


def test_a_dictionary_may_hold_paths_and_numpys_values(request_of):
    workload = {"model": Path("m.onnx"), "modes": "offline", "dataset": Path("data"), "batch_size": np.arange(1, 3)}

    (scenario,) = request_of(HALVES | {"workloads": workload}).names

    keys = scenario.resolved()["workloads"][0]
    assert (keys["onnx"], keys["dataset"]) == (str(Path("m.onnx").resolve()), str(Path("data").resolve()))
    assert keys["batch_size"] == [1, 2]


def test_advice_takes_numpys_values_and_a_platform_in_any_case(campaign):
    platform = campaign.rows[0].platform.upper()

    advice = campaign.advise(Service("bert", np.int64(150)), headroom=np.float32(0), platform=platform)

    assert json.loads(advice.as_json())["gpus"] == 2


def test_a_loaded_campaign_can_be_compared_with(campaign):
    changes = vgpubench.load("after", against=vgpubench.load("before"))

    assert changes.verdicts == campaign.verdicts
    assert isinstance(changes.verdicts, tuple)
    assert changes.regressions(95).compared == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: vgpubench.run("x", repeats="2"), "repeats must be a whole number, not '2'."),
        (lambda _: vgpubench.run("x", repeats=1.5), "repeats must be a whole number, not 1.5."),
        (lambda _: vgpubench.run("x", repeats=True), "repeats must be a whole number, not True."),
        (lambda _: vgpubench.run("x", modes=None), "modes must be text or a list of them, not None."),
        (lambda _: vgpubench.run("x", resume="no"), "resume must be True or False, not 'no'."),
        (lambda _: vgpubench.run("x", lab={"user": "a"}), "lab must be text or a path, not {'user': 'a'}."),
        (lambda _: vgpubench.run([7]), "scenarios must be text or a path or a dictionary or a list of them, not [7]."),
        (lambda _: vgpubench.run([]), "The list of scenarios is empty."),
        (lambda _: vgpubench.run([HALVES, HALVES | {"name": "b", "repeat": 1}]), "b: unknown key 'repeat'."),
        (lambda _: vgpubench.run([HALVES, {}]), "scenarios[1]: the key 'name' is missing."),
        (lambda _: vgpubench.load(7), "path must be text or a path, not 7."),
        (lambda _: vgpubench.layouts(None), "gpu must be text, not None."),
        (lambda _: vgpubench.layouts("a100"), "Did you mean 'a100-40gb' or 'a100-80gb'?"),
        (lambda campaign: campaign.report("a\0.md"), "a path cannot hold a NUL character."),
        (lambda campaign: campaign.render(7), "format must be text, not 7."),
        (lambda campaign: campaign.regressions("95"), "percent must be a number, not '95'."),
        (lambda campaign: campaign.regressions(0.95), "0.95 is ambiguous. Did you mean 95?"),
        (lambda campaign: campaign.advise("bert:50", headroom=0.3), "0.3 is ambiguous. Did you mean 30?"),
        (lambda campaign: campaign.advise("bert:50", headroom=None), "headroom must be a number, not None."),
        (lambda campaign: campaign.advise("bert:50", price="2.5"), "price must be a number, not '2.5'."),
        (lambda campaign: campaign.advise(Service("bert", "500")), "A service's rate must be a number, not '500'."),
    ],
)
def test_a_wrong_argument_is_named(call, message, campaign):
    with pytest.raises(InputError) as raised:
        call(campaign)

    assert message in str(raised.value)


def test_the_command_offers_the_boards_that_a_name_begins():
    done = product.vgpubench("layouts", "--gpu", "A100", status=2)

    assert "Did you mean 'a100-40gb' or 'a100-80gb'?" in done.stderr


def test_a_campaign_with_no_result_has_a_problem():
    Campaign.for_writing(Path("empty"))

    assert vgpubench.load("empty").problems == ("empty has no result.",)


def test_an_interrupted_campaign_has_problems():
    campaign = Campaign(stored("one"))
    scenarios = ({"name": "whole"}, {"name": "split"})
    campaign.add_run(Run(id="000001", started=datetime.now(UTC), scenarios=scenarios, vgpubench="1"))
    Tracker(campaign, [1, 1]).begin_turn("split")

    assert vgpubench.load("one").problems == (
        "split: it has no result.",
        "The last run was interrupted, or is still going (split, provisioning).",
    )


def test_a_built_in_model_without_a_reference_file_refuses_one():
    with pytest.raises(InputError, match="MLPerf has no reference file for vit"):
        mlperf_model("vit", Path("vit.onnx"))
