"""A user's own models, through Triton and LoadGen to a report."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import graphs, own_models
from tests.support.product import counted, csv_rows, vgpubench, write_scenario
from vgpubench.kinds.inference.details import was_sent_in_place

pytestmark = pytest.mark.usefixtures("triton")


def results_of(*workloads):
    """The job of each workload's Offline result, by its model's name."""
    vgpubench("run", write_scenario("own", workloads=[{"modes": "offline"} | keys for keys in workloads]))
    jobs = [result.jobs[0] for result in counted("result")]
    assert all(map(was_sent_in_place, jobs))
    return {job.workload.model: job for job in jobs}


def outputs_check(job):
    (check,) = [check for check in job.checks if check.name == "outputs"]
    return check.outcome


@pytest.mark.usefixtures("brisk")
def test_texts_of_varying_length_are_served_from_an_export_and_through_an_ensemble(monkeypatch):
    monkeypatch.setattr("vgpubench.kinds.inference.models.model._MAX_INLINE_WEIGHT_BYTES", 0)  # as if it had 2 GB
    own_models.with_external_weights(own_models.export("mini"))
    Path("texts.txt").write_text("one é\none two three\n", encoding="utf-8")
    ensemble = f"{own_models.text_ensemble()}/search"

    jobs = results_of({"model": "mini", "dataset": "texts.txt"}, {"model": ensemble, "dataset": "texts.txt"})

    found = {name: (job.provider, job.workload.precision, outputs_check(job)) for name, job in jobs.items()}
    assert found == {"mini": ("cpu", "fp32", "pass"), "search": ("repository", None, "unverified")}
    assert jobs["mini"].facts["data file"] == "texts.txt"


@pytest.mark.usefixtures("brisk")
def test_an_output_of_any_size_is_served_and_checked():
    jobs = results_of({"model": own_models.detector("detector.onnx", threshold=0.9)})

    assert outputs_check(jobs["detector"]) == "pass"


@pytest.mark.slow
@pytest.mark.usefixtures("brisk")
def test_models_that_take_no_batch_no_padding_or_another_precision_are_served():
    config = """backend: "onnxruntime" max_batch_size: 0
        input { name: "x:0" data_type: TYPE_FP32 dims: [6] } output { name: "y" data_type: TYPE_FP32 dims: [3] }"""
    Path("repository/single/1").mkdir(parents=True)
    graphs.linear("repository/single/1/model.onnx", (6,))
    workloads = [
        {"model": own_models.triton_model("repository/single", config)},
        {"model": f"{own_models.text_ensemble()}/model", "max_tokens": 20},
        {"model": own_models.export("unmasked", uses_mask=False)},
        {"model": own_models.export("half"), "precision": "fp16"},
        {"model": own_models.detector("detector.onnx"), "precision": "fp16"},
    ]

    assert len(results_of(*workloads)) == len(workloads)
    assert [scoring.jobs[0].accuracy.percent for scoring in counted("accuracy")[1:]] == [100]


@pytest.mark.slow
@pytest.mark.usefixtures("brisk")
def test_a_model_whose_outputs_depend_on_the_rest_of_the_batch_passes_its_check():
    np.save("uneven.npy", np.array([[1, 2, 3, 4, 5, 6]], np.float32) * np.array([[1], [1e4]] * 8, np.float32))
    model = own_models.dynamically_quantized("small.onnx")

    jobs = results_of({"model": model, "dataset": "uneven.npy", "batch_size": 8})

    assert (jobs["small"].workload.precision, outputs_check(jobs["small"])) == ("int8", "pass")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_minilm_goes_from_its_hub_name_and_a_p95_bound_to_a_report():
    flags = ["--model", "Xenova/all-MiniLM-L6-v2", "--latency-bound-ms", 1000, "--latency-percentile", 95]

    vgpubench("run", "local-cpu-whole", *flags, "--repeats", 1)

    rows = {row["mode"]: row for row in csv_rows()}
    assert {(row["model"], row["valid"]) for row in rows.values()} == {("all-MiniLM-L6-v2", "true")}
    assert float(rows["offline"]["value"]) > 0
    (server,) = [result for result in counted("result") if result.mode == "server"]
    (bound,) = server.jobs[0].bounds
    assert (bound.percentile, bound.limit_ms) == (95, 1000)
    assert 0 < bound.measured_ms <= 1000
    (report,) = Path("results").glob("*/report.html")
    assert "Xenova/all-MiniLM-L6-v2" in report.read_text(encoding="utf-8")
