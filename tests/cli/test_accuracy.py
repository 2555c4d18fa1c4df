"""Accuracy through LoadGen's accuracy mode and real Triton."""

import contextlib
import time
from pathlib import Path

import psutil
import pytest

from tests.support import graphs
from tests.support.product import csv_rows, descendants, measurements, running, vgpubench, write_scenario
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.steps.accuracy import accuracy_checks
from vgpubench.schema.records import Accuracy
from vgpubench.spec.rulesets import RULESETS

pytestmark = pytest.mark.usefixtures("triton", "brisk")


def classifier(broken=False, **keys):
    file = graphs.colour_classifier(Path("reference.onnx"), broken)
    return {"model": "resnet50", "onnx": file, "modes": "single-stream", "accuracy": 99} | keys


def test_a_target_picks_the_fastest_passing_precision_for_every_scenario():
    workload = classifier(dataset=graphs.coloured_images(Path("images")))
    fixed = write_scenario("fixed", workloads=workload | {"precision": "fp16"})  # is no choice, so it binds nobody

    vgpubench("run", fixed, *(write_scenario(name, workloads=workload) for name in ("first", "second")))

    speeds = {m.jobs[0].workload.precision: m.jobs[0].metric.value for m in measurements(purpose="tuning")}
    assert set(speeds) == {"fp32", "fp16", "int8"}
    rows = {row["scenario"]: row for row in csv_rows()}
    assert rows["fixed"]["precision"] == "fp16"
    for row in (rows["first"], rows["second"]):
        assert (row["precision"], row["accuracy_metric"]) == (max(speeds, key=speeds.get), "top-1")
        assert float(row["accuracy_percent"]) == float(row["accuracy_fp32_percent"]) == pytest.approx(500 / 6)
        assert "accuracy unverified" not in row["label"]


def test_a_broken_model_fails_the_accuracy_check_and_is_not_timed():
    workload = classifier(broken=True, dataset=graphs.coloured_images(Path("images")))

    done = vgpubench("run", write_scenario("broken", workloads=workload), status=1)

    assert "top-1 is only 0.00% in FP32, so the model or its labels are broken" in done.stdout
    assert [m.purpose for m in measurements()] == ["accuracy"]


@pytest.mark.parametrize(
    ("percent", "target", "outcome"), [(79.3, 99, "pass"), (79.1, 99, "fail"), (79.9, 99.9, "fail")]
)
def test_the_target_is_relative_to_fp32(percent, target, outcome):
    score = Accuracy(metric="top-1", percent=percent, fp32_percent=80)

    assert accuracy_checks(score, "int8", target)[0].outcome == outcome


def test_without_labels_there_is_only_agreement_and_accuracy_can_be_added_later():
    workload = classifier(precision="fp16")
    del workload["accuracy"]  # a crash while scoring must fail the run even if there is no target to miss
    scenario = write_scenario("later", workloads=workload)
    vgpubench("run", scenario)
    (before,) = csv_rows()
    assert "labelled data" in vgpubench("run", scenario, "--accuracy-only", status=2).stderr
    Path("lab.yaml").write_text(f"datasets: {{imagenet: {graphs.coloured_images(Path('images'))}}}")

    with running("run", scenario, "--accuracy-only") as crashing:
        while crashing.poll() is None:
            with contextlib.suppress(psutil.Error):
                for server in descendants(crashing, "tritonserver"):
                    server.kill()
            time.sleep(0.05)
    assert crashing.returncode == 1
    assert "fp16 could not be scored" in Path("output.txt").read_text()

    vgpubench("run", scenario, "--accuracy-only")

    (after,) = csv_rows()
    assert (before["accuracy_percent"], before["fp32_agreement_percent"]) == ("", "100")
    assert "accuracy unverified" in before["label"]
    assert "accuracy unverified" not in after["label"]
    assert (after["value"], after["repeats"], after["accuracy_metric"]) == (before["value"], "1", "top-1")


def test_a_sweep_of_an_own_model_gives_a_row_for_each_point_and_no_verdict_if_it_is_harness_bound(monkeypatch):
    # How near a short run comes to the harness's ceiling is a matter of chance, so here any share is too near.
    monkeypatch.setattr("vgpubench.kinds.common.serving.ceiling._HARNESS_BOUND_SHARE", 0)
    workload = {"model": graphs.linear(Path("my model.onnx")), "modes": "offline", "batch_size": [1, 64]}

    done = vgpubench("run", write_scenario("own", workloads=workload))

    rows = csv_rows()
    assert [(row["model"], row["variant"]) for row in rows] == [("my model", f"batch_size {n}") for n in (1, 64)]
    assert [(row["harness_bound"], row["ratio"]) for row in rows] == [("true", "")] * 2
    assert "No recommendation.\n  The harness may be the limit for own (batch_size 1), at ≥ " in done.stdout
    ceiling_jobs = [record.jobs[0] for record in measurements(purpose="ceiling")]
    ceilings = {details_of(job).serving.batch_size: job.metric.value for job in ceiling_jobs}
    results = [details_of(record.jobs[0]) for record in measurements(purpose="result")]
    assert {result.serving.batch_size: result.ceiling for result in results} == ceilings
    assert set(ceilings) == {1, 64}


def test_a_ruleset_with_other_samples_gets_its_own_fp32_reference(brisk, monkeypatch):
    larger = {"name": "screen", "own_model": brisk.own_model.model_copy(update={"library": 32})}
    monkeypatch.setitem(RULESETS, "screen", brisk.model_copy(update=larger))
    workload = {"model": graphs.linear(Path("own.onnx")), "modes": "single-stream", "precision": "fp16"}

    vgpubench("run", *(write_scenario(name, workloads=workload, ruleset=name) for name in ("quick", "screen")))

    assert [m.jobs[0].accuracy.samples for m in measurements(purpose="accuracy") if m.jobs[0].accuracy] == [16, 32]
