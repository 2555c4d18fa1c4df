"""A model in the user's Triton repository: what is sent to it, what is changed, and what is refused."""

import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from tests.support import graphs, own_models
from tests.support.product import vgpubench, write_scenario
from tests.support.tenants import preparation_context
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.prepared import WorkloadPreparer
from vgpubench.kinds.inference.models.repository_config import tenant_configs
from vgpubench.kinds.inference.runner.job import REPOSITORY_ARCHIVE, SEQUENCE
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.workload import parse_workload


def config(inputs="[4]", outputs="[2]", more="", backend="python"):
    return f"""backend: "{backend}" {more}
        input [{{ name: "x" data_type: TYPE_FP32 dims: {inputs} }}]
        output [{{ name: "y" data_type: TYPE_FP32 dims: {outputs} }}]"""


def ranker(text):
    return own_models.triton_model("repository/ranker", text, model_py="", model_plan="")


def prepared(model, **keys):
    (point,) = points_of([parse_workload({"model": model, "modes": "offline"} | keys)])
    preparer = WorkloadPreparer(point, RULESETS["quick"], "repository", False, preparation_context())
    return preparer.for_performance("fp32")


@pytest.mark.parametrize(
    ("text", "batches", "request_shape", "reply_shape"),
    [
        (config(more="max_batch_size: 8"), True, [5, 4], [5, 2]),
        (config("[-1, 4]", "[-1, 2]"), True, [5, 4], [5, 2]),
        (config("[3, 4]", "[2]"), False, [3, 4], [2]),
        (config("[1, 4]", "[1, 2]"), False, [1, 4], [1, 2]),
        (config("[-1, 4]", "[2]"), False, [1, 4], [2]),
        (config(outputs="[-1, 4]", more="max_batch_size: 8"), True, [5, 4], None),
    ],
)
def test_requests_have_the_shapes_that_the_configuration_takes(text, batches, request_shape, reply_shape):
    metadata = prepared(ranker(text)).metadata
    signature = metadata.signature

    assert (metadata.batches, signature.inputs[0].triton_shape(5, 0)) == (batches, request_shape)
    assert [tensor.triton_shape(5, 0) for tensor in signature.outputs] == ([reply_shape] if reply_shape else [])
    assert len(signature.open_outputs) == (0 if reply_shape else 1)


def test_a_repository_stands_for_the_model_that_no_other_calls_and_all_its_steps_travel():
    repository = own_models.text_ensemble()
    Path("t.txt").write_text("one é", encoding="utf-8")

    workload = prepared(repository, dataset="t.txt")

    assert (workload.metadata.repository.name, workload.info.precision) == ("search", None)
    assert workload.fixed_serving == {"batch_size": 1, "instances": 1}
    assert own_models.sent(workload) == [[6, 0, 0, 0, *"one é".encode()]]
    assert workload.info.dataset.endswith("all of 6 bytes")
    with pytest.raises(InputError, match="takes strings, which `max_tokens` cannot cut"):
        prepared(repository, dataset="t.txt", max_tokens=4)
    with tarfile.open(workload.model.folder / REPOSITORY_ARCHIVE) as archive:
        assert archive.getnames() == ["words/1/model.py", "model/1/encoder.onnx", "model/1/model.onnx_data"]
    Path(repository, "model/1/model.onnx_data").write_bytes(b"other weights")
    assert prepared(repository, dataset="t.txt").info.weights != workload.info.weights


def test_a_text_model_gets_tokens_and_its_hidden_states_follow_them():
    workload = prepared(f"{own_models.text_ensemble()}/model/config.pbtxt", max_tokens=20)

    assert [tensor.shape for tensor in workload.metadata.signature.outputs] == [(32,), (SEQUENCE, 32)]
    assert (workload.metadata.batches, workload.metadata.largest_batch, workload.lengths.longest) == (True, 8, 20)
    assert {token for sample in own_models.sent(workload) for token in sample} > set(range(2, 10))


def test_texts_are_cut_where_the_served_versions_positions_end():
    folder = Path(own_models.text_ensemble(), "model")
    for version, positions in [("2", 30), ("10", 12)]:
        model = onnx.load(folder / "1/encoder.onnx")
        table = np.zeros((positions, 1), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, "position_embeddings.weight"))
        (folder / version).mkdir()
        onnx.save(model, folder / version / "encoder.onnx")
    own_models.write_tokenizer(folder)
    Path("t.txt").write_text("one\n" + "two " * 100)

    assert prepared(str(folder), dataset="t.txt").lengths == (3, 12)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config.pbtxt", b'"hidden"', b'"states"', "has the output 'states', and"),
        ("config.pbtxt", b'input { name: "token_type_ids"', b"#", "lacks the input 'token_type_ids'"),
        ("config.pbtxt", b"dynamic_batching { }", b"version_policy { specific { versions: 7 } }", "names no version"),
        ("config.pbtxt", b"TYPE_INT64", b"TYPE_INT32", "'input_ids' is TYPE_INT32. Make it TYPE_INT64"),
        ("config.pbtxt", b"dims: [32]", b"dims: [16]", "'pooled' is ? × 32 in the ONNX file. Give it `dims: [32]`"),
        ("config.pbtxt", b"dims: [-1]", b"dims: [-1, -1]", "Give it `dims: [-1]`, as Triton adds the batch"),
        ("../search/config.pbtxt", b'key: "ids"', b'key: "id"', "the key 'id'. Use one of that model's outputs: ids,"),
        ("1/encoder.onnx", b"model.onnx_data", b"other.onnx_data", "other.onnx_data, which is missing"),
    ],
)
def test_a_step_whose_onnx_file_does_not_match_is_refused_by_validate(file, old, new, message):
    repository = own_models.text_ensemble()
    changed = Path(repository, "model", file)
    changed.write_bytes(changed.read_bytes().replace(old, new))
    Path("t.txt").write_text("one")
    scenario = write_scenario("own", workloads=[{"model": repository, "dataset": "t.txt", "modes": "offline"}])

    assert message in vgpubench("validate", scenario, status=2).stderr


@pytest.mark.parametrize(("on_gpu", "kind"), [(True, "KIND_GPU"), (False, "KIND_CPU")])
def test_only_the_instances_their_device_and_the_response_cache_are_changed(on_gpu, kind):
    kept = (
        "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 100 } optimization { cuda { graphs: 1 } }"
    )
    changed = (
        "instance_group [{ kind: KIND_CPU }, { count: 5 kind: KIND_GPU gpus: [2, 3] }] response_cache { enable: 1 }"
    )
    repository = prepared(ranker(config(more=f"{kept} {changed}"))).metadata.repository

    served = text_format.Parse(tenant_configs(repository, instances=3, on_gpu=on_gpu, cores=4)["ranker"], ModelConfig())

    assert list(served.instance_group) == [ModelInstanceGroup(count=3, kind=kind)]
    served.ClearField("instance_group")
    assert served == text_format.Parse(config(more=kept), ModelConfig())


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (config(more="max_batch: 8"), {}, 'config.pbtxt:1:19 : Message type "inference.ModelConfig" has no field'),
        (config("[-1]"), {}, "leaves the shape of 'x' open"),
        (config(backend="openvino"), {}, "needs the backend 'openvino', and the tenants' Triton has onnxruntime"),
        (config(backend="tensorrt"), {}, "is a TensorRT plan, which needs a GPU"),
        (config(backend="onnxruntime"), {}, "1 has no model.onnx"),
        (config(more="sequence_batching { }"), {}, "`sequence_batching` needs requests that belong together"),
        (config(more="model_transaction_policy { decoupled: true }"), {}, "a `decoupled` model"),
        (config(more='name: "other"'), {}, "names the model 'other'"),
        (config(more="max_batch_size: 8"), {"batch_size": 16}, "is configured for a `batch_size` of at most 8"),
        (config().replace("FP32", "STRING").replace("[4]", "[1]"), {}, "'x' takes strings. Name a `dataset`"),
        (config(more='ensemble_scheduling { step { model_name: "gone" } }'), {}, "has a step 'gone'"),
        ('backend: "python"', {}, "lists no `input` or no `output`"),
        (config(), {"provider": "cpu"}, "Leave out `provider`"),
        (config(), {"precision": "fp16"}, "is served as it is"),
    ],
)
def test_what_cannot_be_served_is_refused_by_validate(text, keys, message):
    file = write_scenario("own", workloads=[{"model": ranker(text), "modes": "offline"} | keys])

    assert message in vgpubench("validate", file, status=2).stderr


def test_a_file_for_one_batch_size_cannot_be_batched_by_triton():
    folder = ranker(config("[6]", "[3]", "max_batch_size: 8", "onnxruntime").replace('"x"', '"x:0"'))
    graphs.linear(f"{folder}/1/model.onnx", (1, 6))

    with pytest.raises(InputError, match="is 1 × 6 in the ONNX file, which is no open batch"):
        prepared(folder)


def test_a_versions_folder_is_not_served_without_its_configuration():
    version = f"{own_models.text_ensemble()}/model/1"
    file = write_scenario("own", workloads=[{"model": version, "modes": "offline"}])

    assert "is a version of a Triton model. Name" in vgpubench("validate", file, status=2).stderr


def test_a_labs_image_has_more_backends_and_its_gpu_must_be_used():
    lab = {"platform": "bare-metal", "tenants": [{"profile": "whole"}]}
    file = write_scenario("own", workloads=[{"model": ranker(config(backend="tensorrt")), "modes": "offline"}], **lab)
    assert "valid" in vgpubench("validate", file).stdout

    ranker(config(more="instance_group { kind: KIND_CPU }"))

    assert "would leave the GPU idle" in vgpubench("validate", file, status=2).stderr
