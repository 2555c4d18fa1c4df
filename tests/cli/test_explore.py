"""`vgpubench explore`, as a user meets it."""

import json
import time
from pathlib import Path

import pytest

from tests.kinds.llm.test_fit import LLAMA_8B
from tests.support import graphs
from tests.support.product import csv_rows, measurements, running, vgpubench, wait_for
from vgpubench.analysis.exploring import choosing
from vgpubench.analysis.exploring.candidates import Candidate
from vgpubench.api.exploring import planning
from vgpubench.api.exploring.start import Start
from vgpubench.spec.files import load_scenario
from vgpubench.store.campaign import Campaign

RANKER = ["--model", "ranker.onnx", "--latency-bound-ms", "20", "--latency-percentile", "95"]
LANGUAGE_MODEL = ["--model", "org/model", "--input-tokens", "32", "--output-tokens", "8"]


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def small_model(triton, tiny_resnet):
    return ["--model", "resnet50", "--set", f"weights={tiny_resnet}"]


def plan(*arguments):
    return vgpubench("explore", *arguments, "--dry-run").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", "1h"], "Name a model"),
        (["--model", "resnet5O"], "Did you mean 'resnet50'?"),
        (["--model", "resnet50", "--mode", "isolation"], "takes offline or server, not isolation. Explore first"),
        (["--model", "resnet50", "--mode", "training"], "takes offline or server, not training.\n"),
        (["--model", "resnet50", "--mode", "sever"], "Did you mean 'server'?"),
        ([*RANKER, "--mode", "offline"], "no bound. Leave out --latency-bound-ms"),
        (["--model", "ranker.onnx", "--mode", "server"], "needs --latency-bound-ms for Server mode, or --mode offline"),
        (["--model", "resnet50", "--set", "batch_size=[4, 8]"], "Give one value for batch_size"),
        (["--model", "resnet50", "--set", "batchsize=4"], "Did you mean 'batch_size'?"),
        (["--model", "resnet50", "--set", "batch_size"], "must be KEY=VALUE"),
        (["--model", "resnet50", "--set", "shapes={a: [1"], "not valid YAML"),
        (["--model", "org/model", "--ttft-ms", "500"], "needs --input-tokens"),
        ([*LANGUAGE_MODEL, "--latency-percentile", "95"], "bounds are --ttft-ms and --tpot-ms"),
        (["--model", "bert", "--model", "resnet50"], "Give --model once"),
        (["--model", "bert", "--dry-run", "--json"], "--dry-run has none"),
        (["--model", "resnet50", "--until", "0.02"], "--until: 0.02 is ambiguous"),
        (["--model", "resnet50", "--output", "mine.yaml"], "mine.yaml exists"),
        (["--resume", "--model", "resnet50"], "keeps its settings. Leave out --model"),
        (["--resume"], "There is no campaign"),
    ],
)
def test_bad_input_is_refused_before_anything_is_begun(arguments, message):
    Path("mine.yaml").write_text("name: mine")

    assert message in vgpubench("explore", *arguments, status=2).stderr
    assert not Path("results").exists()


def test_a_budget_that_cannot_suffice_is_refused_at_once_with_one_that_would(simulator):
    simulator()
    assert "ranker.onnx does not exist, so it would be refused." in plan(*RANKER)
    graphs.linear("ranker.onnx")

    refusal = vgpubench("explore", *RANKER, "--budget", "30m", status=2).stderr

    enough = refusal.partition("--budget ")[2].partition(",")[0]
    assert "30 min cannot suffice" in refusal
    assert "would be refused" in plan(*RANKER, "--budget", "30m")
    assert "would be refused" not in plan(*RANKER, "--budget", enough)
    assert not Path("results").exists()


def test_a_host_in_mig_mode_has_its_layouts_set_against_the_largest_slice(simulator):
    vcenter = simulator()

    lines = plan(*RANKER).splitlines()

    assert lines[0] == "There are 37 ways to share the A100 80 GB (vsphere). The baseline is 7g.80gb."
    assert lines[1].startswith("  ranker (bound 20 ms, p95): server")
    assert "Left out 2 × nvidia-40c" in lines[2]
    assert vcenter.changes() == []


def test_a_host_without_mig_has_its_time_sliced_vgpus_screened(simulator):
    simulator("-gpus", "time-sliced")

    text = plan("--model", "bert")

    assert "The baseline is whole." in text
    assert "  whole\n  2 × nvidia-40c\n  4 × nvidia-20c\nThen" in text


def test_a_profile_that_cannot_hold_a_language_model_is_left_out_of_every_layout(simulator):
    simulator()
    Path("llama-8b").mkdir()
    Path("llama-8b/config.json").write_text(json.dumps(LLAMA_8B))
    Path("llama-8b/model.safetensors").touch()

    text = plan("--model", "llama-8b", "--input-tokens", "1024", "--output-tokens", "128", "--ttft-ms", "500")

    assert "Left out 1g.10gb: the model does not fit. The weights take 15.0 GiB" in text
    assert text.count("1g.10gb") == 1
    assert "(1024 in, 128 out, TTFT 500 ms): server" in text


def test_a_board_that_the_lab_lacks_is_named_with_what_it_has(simulator):
    simulator()

    refusal = vgpubench("explore", "--model", "bert", "--gpu", "l4", "--dry-run", status=1).stderr

    assert refusal.startswith("The lab has no L4. It has the A100 80 GB (vsphere)")


@pytest.mark.usefixtures("brisk")
def test_this_computers_cores_are_explored_and_the_answer_is_ready_to_apply(small_model, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_ROUNDS", 1)
    monkeypatch.setattr(planning, "_equal_shares", lambda _: [Candidate(("cpu", "cpu"), "time-slice")])

    answer = json.loads(vgpubench("explore", *small_model, "--budget", "1h", "--json").stdout)

    assert answer["recommended"] in answer["measured"]
    assert all(row["predicted"] > 0 for row in answer["measured"])
    assert answer["instructions"]
    scenario = load_scenario(answer["scenario_file"])
    assert [profile.name for profile in scenario.profiles] == answer["recommended"]["profiles"]
    assert [row["scenario"] for row in csv_rows()] == ["cpu", "2xcpu-time-slice"]
    assert "2xcpu-time-slice" in Path(answer["report_file"]).read_text(encoding="utf-8")
    assert "finished at" in vgpubench("status").stdout


@pytest.mark.slow
def test_a_killed_exploration_goes_on_without_screening_again(small_model):
    with running("explore", *small_model, "--budget", "20m", "--until", "50%") as process:
        wait_for(
            lambda: Campaign.newest() and any(not record.is_screening for record in measurements(purpose="result"))
        )
        process.terminate()
        assert process.wait(60) == 130
    screened = [record for record in measurements() if record.is_screening]

    text = vgpubench("run", "--resume", "--budget", "2m").stdout

    assert "Recommended: " in text
    assert [record for record in measurements() if record.is_screening] == screened
    assert all(row["valid"] == "true" for row in csv_rows())


@pytest.mark.slow
def test_work_that_outlasts_its_estimate_is_cut_off_within_the_budget(small_model, monkeypatch):
    monkeypatch.setattr(Start, "least_s", 0)
    began = time.monotonic()

    refusal = vgpubench("explore", *small_model, "--budget", "25s", status=1).stderr

    assert time.monotonic() - began < 25
    assert "the budget ended before the rounds" in refusal
