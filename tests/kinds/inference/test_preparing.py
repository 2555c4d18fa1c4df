"""Precisions, data sets and the user's own files, without Triton."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.support import graphs
from tests.support.product import shared_data
from tests.support.tenants import preparation_context
from vgpubench.errors import InputError
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.images import list_images
from vgpubench.kinds.inference.models.loading import data_path
from vgpubench.kinds.inference.models.prepared import WorkloadPreparer
from vgpubench.kinds.inference.models.samples import feeds
from vgpubench.kinds.inference.models.squad import f1
from vgpubench.kinds.inference.runner.job import reference_file
from vgpubench.spec.lab import Datasets
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS


@pytest.fixture
def preparer():
    def make(on_cpu=True, **keys):
        (point,) = points_of([InferenceWorkload(**{"modes": "offline"} | keys)])
        return WorkloadPreparer(
            point, RULESETS["quick"], "cpu" if on_cpu else "tensorrt", not on_cpu, preparation_context()
        )

    return make


@pytest.fixture(params=["resnet50", "distilbert"])
def tiny(request, preparer, tiny_resnet, tiny_bert):
    return preparer(model=request.param, weights=tiny_resnet if request.param == "resnet50" else tiny_bert)


def output(prepared, position=0):
    return np.load(prepared.references / reference_file(position))


def error(prepared, reference):
    return np.linalg.norm(output(prepared) - output(reference)) / np.linalg.norm(output(reference))


def test_fp16_keeps_the_signature_and_nearly_the_outputs(tiny):
    half = tiny.for_performance("fp16")
    model = onnx.load(half.model.path)

    onnx.checker.check_model(model, full_check=True)
    assert model.graph.input == onnx.load(tiny.for_performance("fp32").model.path).graph.input
    assert onnx.TensorProto.FLOAT not in {tensor.data_type for tensor in model.graph.initializer}
    assert 0 < error(half, tiny.for_performance("fp32")) < 0.01


def test_fp16_casts_pixels_to_fp32_first(preparer, tiny_resnet):
    graph = onnx.load(preparer(model="resnet50", weights=tiny_resnet).for_performance("fp16").model.path).graph

    (cast,) = [node for node in graph.node if "pixels" in node.input]

    assert (cast.op_type, cast.attribute[0].i) == ("Cast", onnx.TensorProto.FLOAT)


def test_int8_is_explicit_and_symmetric_with_biases_in_fp32(tiny):
    quantized = tiny.for_performance("int8")
    graph = onnx.load(quantized.model.path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]

    assert len(zeros) > 5
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert {node.domain for node in graph.node} == {""}
    assert 0 < error(quantized, tiny.for_performance("fp32")) < 0.15


def test_only_labelled_data_offers_int8_and_gpus_default_to_fp16(preparer, tmp_path):
    keys = {"model": "resnet50", "onnx": graphs.colour_classifier(tmp_path / "r.onnx"), "accuracy": 99}

    assert preparer(**keys).precisions == ("fp32",)
    assert preparer(on_cpu=False, **keys).precisions == ("fp16",)
    assert preparer(dataset=str(graphs.coloured_images(tmp_path / "i")), **keys).precisions == ("fp32", "fp16", "int8")


def test_mlperfs_bert_file_gets_its_own_inputs_at_full_length(preparer, tmp_path):
    prepared = preparer(model="bert", onnx=graphs.mlperf_bert(tmp_path / "model.onnx")).for_performance("fp32")

    ids, mask, segments = next(feeds(prepared.model, prepared.samples)).values()

    assert (ids.dtype, ids.shape, mask.min(), mask.max()) == (np.int64, (1, 384), 0, 1)
    assert (output(prepared)[0] == ids[0]).all()
    assert (output(prepared, 1)[0] == segments[0]).all()


@pytest.mark.parametrize(("shape", "batches"), [(("n", 6), True), ((1, 6), False), ((6,), False)])
def test_an_own_model_runs_on_npy_inputs_and_is_batched_only_if_it_can_be(preparer, tmp_path, shape, batches):
    file, inputs = graphs.linear(tmp_path / "own.onnx", shape), np.random.default_rng(1).random((5, 6))
    np.save("inputs.npy", inputs)

    prepared = preparer(model=str(file), dataset="inputs.npy").for_performance("fp32")

    direct = onnxruntime.InferenceSession(file).run(None, {"x:0": inputs[0].astype("f").reshape([1, 6][-len(shape) :])})
    assert output(prepared)[0] == pytest.approx(direct[0].ravel())
    assert (prepared.samples.count, prepared.metadata.batches) == (5, batches)


def test_what_is_wrong_with_an_own_model_is_named(preparer, tmp_path):
    Path("text.onnx").write_text("hello")
    np.save("wide.npy", np.zeros((5, 7)))
    for keys, message in [
        ({"model": "text.onnx"}, "is not an ONNX model"),
        ({"model": "none.onnx"}, "Cannot read"),
        ({"model": str(graphs.linear(tmp_path / "open.onnx", ("n", "m")))}, "leaves the shape of 'x:0' open"),
        ({"model": str(graphs.linear(tmp_path / "a.onnx")), "dataset": "wide.npy"}, "do not fit"),
        ({"model": str(graphs.linear(tmp_path / "b.onnx", (1, 6))), "batch_size": 8}, "one sample at a time"),
        ({"model": "a.onnx", "shapes": {"y": [6]}}, "has no input 'y'. It has: x:0"),
        ({"model": "resnet50", "onnx": "a.onnx"}, "is not MLPerf's reference ResNet50"),
        ({"model": "bert", "onnx": "a.onnx"}, "is not MLPerf's reference BERT"),
    ]:
        with pytest.raises(InputError, match=message):
            preparer(**keys)


def test_an_own_model_that_returns_a_sequence_is_refused(preparer):
    split = helper.make_node("SplitToSequence", ["x"], ["rows"])
    inputs = [helper.make_tensor_value_info("x", graphs.FLOAT, ["n", 6])]
    outputs = [helper.make_tensor_sequence_value_info("rows", graphs.FLOAT, None)]
    graph = helper.make_graph([split], "graph", inputs, outputs)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), "rows.onnx")

    with pytest.raises(InputError, match="the output 'rows' is not a tensor of numbers"):
        preparer(model="rows.onnx")


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({"model": "resnet50"}, Path("/lab/images")),
        ({"model": "resnet50", "dataset": "imagenet"}, Path("/lab/images")),
        ({"model": "resnet50", "dataset": "/own/images"}, Path("/own/images")),
        ({"model": "resnet50", "dataset": "synthetic"}, None),
        ({"model": "bert"}, None),
        ({"model": "own.onnx", "modes": "offline"}, None),
    ],
)
def test_a_workload_takes_the_data_that_it_names_or_else_the_labs(keys, path):
    (point,) = points_of([InferenceWorkload(**keys)])

    assert data_path(point, Datasets(imagenet="/lab/images")) == path


def test_a_data_set_that_the_lab_lacks_is_named():
    (point,) = points_of([InferenceWorkload(model="bert", dataset="squad")])

    with pytest.raises(InputError, match=r"bert asks for the lab's `datasets\.squad`, which is not set"):
        data_path(point, Datasets())


@pytest.mark.parametrize(("folders", "classes", "labels"), [(["10", "2"], 1000, [10, 2]), (["cat", "dog"], 2, [0, 1])])
def test_class_folders_give_labels_by_number_or_by_order(tmp_path, folders, classes, labels):
    files = [tmp_path / folder / "image.png" for folder in folders]
    for file in files:
        file.parent.mkdir()
        file.touch()

    assert list_images(tmp_path, classes) == (files, labels)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_label_file_from_windows_reads_alike(tmp_path, encoding):
    folder = graphs.coloured_images(tmp_path / "images")
    plain, labels = list_images(folder, 1000), folder / "val_map.txt"

    labels.write_bytes(labels.read_text().replace("\n", " \r\n").encode(encoding))

    assert list_images(folder, 1000) == plain
    labels.write_text("é 0.png 1000\n")
    with pytest.raises(InputError, match=r"val_map\.txt:1: .* there is no 1000"):
        list_images(folder, 1000)


def test_resnet50_names_the_photos_rightly(preparer):
    real = preparer(model="resnet50", dataset=str(shared_data("photos")))
    prepared = real.for_accuracy("fp32")
    session = onnxruntime.InferenceSession(prepared.model.path)

    answers = [
        np.int32(session.run(None, feed)[0].argmax()).tobytes() for feed in feeds(prepared.model, prepared.samples)
    ]

    assert real.data.score(answers) == 100


def test_f1_ignores_case_punctuation_and_articles():
    assert f1("The Denver Broncos!", "denver broncos") == 1
    assert f1("Denver", "the Denver Broncos") == pytest.approx(2 / 3)
    assert f1("", "Denver") == 0


def test_a_long_paragraph_is_read_in_windows_and_its_answer_is_found_in_the_last(preparer):
    context = "Nothing is here. " * 150 + "The answer is São Paulo."
    questions = [{"question": "Where?", "answers": [{"text": "nowhere"}, {"text": "São Paulo"}]}]
    Path("squad.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": context, "qas": questions}]}]}))
    real = preparer(model="distilbert", dataset="squad.json")
    prepared = real.for_accuracy("fp32")

    lengths = [int(feed["attention_mask"].sum()) for feed in feeds(prepared.model, prepared.samples)]
    logits = [np.zeros((2, length), np.float32) for length in lengths]
    logits[-1][0, -4] = logits[-1][1, -3] = 9

    assert len(lengths) == 3
    assert real.data.score([window.tobytes() for window in logits]) == 100
