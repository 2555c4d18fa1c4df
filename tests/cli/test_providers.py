"""Choosing a provider, and the pytorch provider from the command to the record."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import graphs
from tests.support.product import ROOT, csv_rows, measurements, vgpubench, write_scenario
from tests.support.tenants import preparation_context
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.keys import InferenceWorkload, providers_of
from vgpubench.kinds.inference.models.prepared import WorkloadPreparer
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS

ON_A_GPU = {"platform": "bare-metal", "gpu": "a100-80gb", "tenants": {"profile": "whole"}}


@pytest.mark.parametrize(
    ("lab", "providers"),
    [
        ({}, ["cpu", "cuda", "tensorrt"]),
        ({"container": {"provider": "tensorrt-plan"}}, ["cpu", "cuda", "tensorrt-plan"]),
        ({"container": {"provider": "PyTorch"}}, ["pytorch", "pytorch", "pytorch"]),
        ({"provider": "pytorch"}, ["pytorch", "pytorch", "pytorch"]),
        ({"provider": "cuda", "container": {"provider": "pytorch"}}, ["cpu", "cuda", "cuda"]),
        ({"rehearsal": True}, ["cpu", "cpu", "cpu"]),
    ],
)
def test_the_labs_provider_serves_workloads_that_name_none(lab, providers):
    scenarios = map(load_scenario, ["local-cpu-whole", "local-gpu", "scenario7"])

    assert [providers_of(scenario, Lab.model_validate(lab)) for scenario in scenarios] == [{one} for one in providers]


@pytest.mark.parametrize(
    ("keys", "workload", "problem"),
    [
        ({}, {"provider": "cuda"}, "the provider cuda needs a GPU"),
        (ON_A_GPU, {"provider": "cpu"}, "would leave the GPU idle"),
        ({"tenants": {"profile": "whole"}}, {"provider": "TensorRT Plan"}, "needs NVIDIA's Triton image"),
        (ON_A_GPU, {"provider": "cuda", "precision": "int8"}, "cuda does not compute in INT8"),
        ({}, {"provider": "pytorch", "precision": ["fp32", "int8"]}, "pytorch does not compute in INT8"),
        (ON_A_GPU, {"provider": "tensorrt", "cuda_graphs": "off"}, "`cuda_graphs` is for the provider tensorrt-plan"),
        ({}, {"model": "own.onnx", "provider": "pytorch"}, "pytorch cannot read own.onnx"),
        ({}, {"model": "own.pt2", "provider": "cpu"}, "only the provider pytorch can read own.pt2"),
    ],
)
def test_validate_refuses_a_provider_that_cannot_serve_the_workload(keys, workload, problem):
    scenario = write_scenario("wrong", workloads={"model": "bert", "modes": "offline"} | workload, **keys)

    assert problem in vgpubench("validate", scenario, status=2).stderr


def test_the_labs_provider_is_never_swapped_for_one_that_would_work():
    Path("lab.yaml").write_text(json.dumps({"provider": "cuda", "bare_metal": {"address": "gpu01.invalid"}}))
    scenario = write_scenario("int8", workloads={"model": "bert", "precision": "int8"}, **ON_A_GPU)

    assert "cuda does not compute in INT8" in vgpubench("run", scenario, "--dry-run", status=2).stderr
    assert "provider tensorrt-plan" in vgpubench("run", scenario, "--dry-run", "--provider", "tensorrt-plan").stdout


@pytest.mark.parametrize(
    ("provider", "precisions"), [("cuda", ("fp32", "fp16")), ("tensorrt", ("fp32", "fp16", "int8"))]
)
def test_int8_is_a_choice_only_where_it_is_computed(provider, precisions):
    model = graphs.colour_classifier(Path("colours.onnx"))
    data = graphs.coloured_images(Path("images"))
    (point,) = points_of([InferenceWorkload(model="resnet50", onnx=model, dataset=str(data), accuracy=99)])

    assert WorkloadPreparer(point, RULESETS["quick"], provider, True, preparation_context()).precisions == precisions


@pytest.fixture(scope="module")
def exports(pytorch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    subprocess.run([pytorch.python, "-I", ROOT / "tests/support/exports.py", folder], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.usefixtures("triton_with_pytorch", "brisk")
def test_a_torch_export_file_is_served_beside_an_onnx_model_and_each_result_names_its_provider(exports):
    workloads = [
        {"model": exports / "ranker.pt2", "modes": "offline"},
        {"model": graphs.linear(Path("linear.onnx")), "modes": "offline"},
    ]

    vgpubench("run", write_scenario("own", workloads=workloads))

    assert [(row["provider"], row["valid"]) for row in csv_rows()] == [("pytorch", "true"), ("cpu", "true")]
    results = measurements(purpose="result")
    exported, onnx = results[0].jobs[0], results[-1].jobs[0]
    assert (exported.provider, onnx.provider) == ("pytorch", "cpu")
    assert ("torch" in exported.versions, "torch" in onnx.versions) == (True, False)
    assert next(check.detail for check in exported.checks if check.name == "outputs").endswith("of PyTorch's")
    assert details_of(exported).ceiling > 0


@pytest.mark.slow
@pytest.mark.usefixtures("triton_with_pytorch", "brisk")
def test_an_exported_text_model_is_served_at_the_lengths_of_its_sequences(exports):
    workload = {"model": exports / "encoder.pt2", "modes": "offline"}
    assert "`max_tokens` cuts them" in vgpubench("validate", write_scenario("own", workloads=workload), status=2).stderr

    vgpubench("run", write_scenario("own", workloads=workload | {"max_tokens": 64}))

    job = measurements(purpose="result")[-1].jobs[0]
    assert job.workload.dataset.endswith("14 to 56 tokens, mean 30")
    assert details_of(job).serving.batch_size == 2


@pytest.mark.slow
def test_an_exported_model_runs_in_fp16_and_keeps_within_its_largest_batch(exports, pytorch):
    (point,) = points_of([InferenceWorkload(model=str(exports / "ranker.pt2"), modes="offline", precision="fp16")])

    metadata = (
        WorkloadPreparer(point, RULESETS["quick"], "pytorch", True, preparation_context(pytorch))
        .for_performance("fp16")
        .metadata
    )

    assert (metadata.input_names, metadata.largest_batch) == (("features", "user"), 3)
    assert [(tensor.dtype, tensor.shape) for tensor in metadata.signature.outputs] == [
        ("float32", (5,)),
        ("int64", (1,)),
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("triton")
def test_an_export_that_cannot_be_served_is_refused_with_the_mend(exports):
    Path("text.pt2").write_text("not a model")

    def refusal(file, **keys):
        scenario = write_scenario("own", workloads={"model": file, "modes": "offline", **keys})
        return vgpubench("run", scenario, status=2).stderr

    assert "'input' is 8 × 6, which is no batch. Export it with" in refusal(exports / "eights.pt2")
    assert "exported for a `batch_size` of at most 3" in refusal(exports / "ranker.pt2", batch_size=4)
    assert "is not a file that `torch.export.save` wrote" in refusal("text.pt2")
    assert "No such file" in refusal("missing.pt2")
    assert not Path("results").exists()


def test_resume_refuses_a_lab_whose_provider_has_changed():
    shutil.copytree(ROOT / "tests/release/campaign-v1", "results/earlier")
    assert "provider cpu" in vgpubench("run", "--resume", "--dry-run").stdout
    Path("lab.yaml").write_text("provider: pytorch")

    assert "it was measured with the provider cpu" in vgpubench("run", "--resume", status=2).stderr


@pytest.mark.usefixtures("triton")
def test_the_flag_given_twice_measures_both_providers():
    planned = vgpubench("run", "local-cpu-whole", "--dry-run", "--provider", "cpu", "--provider", "PyTorch").stdout

    assert "resnet50 (provider cpu)" in planned
    assert "resnet50 (provider pytorch)" in planned


def test_the_cpu_cannot_be_a_labs_provider():
    Path("lab.yaml").write_text("provider: CPU")

    assert "cpu is already the provider of CPU tenants" in vgpubench("doctor", status=2).stderr
