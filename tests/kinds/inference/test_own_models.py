"""A user's own model as it is published: its name, its samples, its outputs and its weights. Without Triton."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.support import graphs, own_models
from tests.support.own_models import EMBEDDINGS, prepared, sent
from tests.support.product import vgpubench, write_scenario
from vgpubench.errors import InputError
from vgpubench.hosts.workspace import files_to_copy
from vgpubench.kinds.common import hub
from vgpubench.kinds.inference.models import model as model_module
from vgpubench.kinds.inference.models.external_data import load_external_data
from vgpubench.kinds.inference.models.own_data import LengthRange
from vgpubench.kinds.inference.models.scoring import agreement
from vgpubench.kinds.inference.models.triton_config import ModelSetup, engine_of, triton_config
from vgpubench.kinds.inference.runner.job import OPEN_REFERENCES_FILE, SEQUENCE, Serving, reference_file
from vgpubench.spec.files import load_scenario
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.workload import parse_workload

SEQUENCES = [[2, 4, 3], [2, 4, 5, 6, 7, 8, 3], [2, 5, 1, 3]]
TEXTS = ["one", "one two three four é", "two five"]


def objects(rows):
    return np.array(rows, dtype=object)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("minilm/onnx/model.onnx", "minilm"),
        ("minilm/onnx/model_quantized.onnx", "minilm-quantized"),
        ("t5/encoder_model.onnx", "t5-encoder"),
        ("ranker/2/model.onnx", "ranker-2"),
        ("my ranker (new)/model.pt2", "my ranker -new"),
        (f"hub/models--org--e5-small/snapshots/{'a' * 40}/onnx/model.onnx", "e5-small"),
        ("bert/model.onnx", "bert file"),
        ("minilm/onnx/model_qint8_avx512_vnni.onnx", "minilm-qint8_avx512_vnni"),
        ("exports/ranker.onnx", "ranker"),
        ("exports/model_v2.onnx", "model_v2"),
        ("exports/model-large.onnx", "model-large"),
        ("exports/c++.onnx", "c++"),
        (f"exports/{'long' * 20}.onnx", "long" * 20),
    ],
)
def test_a_file_that_is_named_as_every_export_goes_by_its_folder(path, name):
    Path(path).parent.mkdir(parents=True)

    workload = parse_workload({"model": path, "modes": "offline"})

    assert (workload.model, workload.model_file) == (name, Path(path).resolve())
    assert parse_workload(workload.resolved()) == workload


@pytest.mark.parametrize(
    ("text", "source", "name"),
    [
        ("org/e5", "org/e5", "e5"),
        ("org/e5/onnx/model_O4.onnx", "org/e5/onnx/model_O4.onnx", "e5-O4"),
        ("org/e5:onnx/model.onnx", "org/e5/onnx/model.onnx", "e5"),
        ("hf://org/e5/model.onnx", "org/e5/model.onnx", "e5"),
        ("https://huggingface.co/org/e5/tree/main", "org/e5", "e5"),
        ("https://huggingface.co/org/e5/resolve/main/onnx/model.onnx?download=true", "org/e5/onnx/model.onnx", "e5"),
    ],
)
def test_a_hub_name_is_read_as_people_copy_it(text, source, name):
    flags = Overrides(models=(text,), latency_bound_ms=20, latency_percentile=95)

    (workload,) = flags.apply(load_scenario("local-cpu-whole")).workloads

    assert (workload.KIND, workload.hub, workload.model) == ("inference", source, name)
    assert workload.variant == "bound 20 ms, p95"


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"input_tokens": 32, "output_tokens": 8}, "llm"),
        ({"dataset": "prompts.jsonl"}, "llm"),
        ({"dataset": "texts.jsonl", "latency_bound_ms": 20}, "inference"),
        ({"dataset": "texts.txt", "modes": "offline"}, "inference"),
    ],
)
def test_the_other_keys_tell_an_onnx_model_from_a_language_model(keys, kind):
    own_models.export("mini")

    assert [parse_workload({"model": model} | keys).KIND for model in ("org/name", "./mini")] == [kind, kind]


@pytest.fixture
def on_hub(monkeypatch):
    """The folder `published` stands in for every repository of the hub."""

    def list_files(repository, proxy):
        files = [file.relative_to("published").as_posix() for file in Path("published").rglob("*") if file.is_file()]
        return hub.Listing(revision="1", sizes=dict.fromkeys(files))

    monkeypatch.setattr(hub, "list_files", list_files)
    monkeypatch.setattr(hub, "download", lambda repository, revision, name, *_: Path("published", name))
    return own_models.export("published")


def test_a_hub_model_brings_its_external_weights_and_its_tokenizer(on_hub):
    own_models.with_external_weights(on_hub)
    graphs.linear("published/onnx/other.onnx")
    Path("texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")

    assert sent(prepared(model="org/whole", dataset="texts.txt")) == SEQUENCES
    assert prepared(model="org/whole/onnx/other.onnx").metadata.input_names == ("x:0",)
    with pytest.raises(InputError, match=r"has no onnx/gone\.onnx\. It has: onnx/model\.onnx, onnx/other\.onnx"):
        prepared(model="org/whole/onnx/gone.onnx")
    Path(on_hub).rename("published/onnx/first.onnx")
    with pytest.raises(InputError, match=r"has 2 ONNX files\. Name one, as in org/two/onnx/first\.onnx"):
        prepared(model="org/two")


def test_generated_tokens_are_valid_and_vary_in_length():
    workload = prepared(model=own_models.export())
    ids, masks, types = (sent(workload, position) for position in range(3))

    lengths = [len(sample) for sample in ids]
    assert {token for sample in ids for token in sample} == set(range(50))
    assert (masks, types) == ([[1] * length for length in lengths], [[0] * length for length in lengths])
    assert [tensor.shape for tensor in workload.metadata.signature.outputs] == [(SEQUENCE, 32), (32,)]
    assert workload.metadata.batches
    assert workload.info.dataset == "synthetic, seed 20220, 11 to 42 tokens, mean 22"
    assert (min(lengths), max(lengths), round(np.mean(lengths))) == (11, 42, 22)


def test_one_stated_shape_fixes_the_length_of_all_tokens():
    workload = prepared(model=own_models.export(), shapes={"input_ids": 16})

    assert [tensor.shape for tensor in workload.metadata.signature.inputs] == [(16,)] * 3


def test_an_image_model_with_open_dimensions_takes_its_preprocessors_size():
    Path("vit").mkdir()
    pool = helper.make_node("GlobalAveragePool", ["pixel_values"], ["y"])
    graphs.save("vit/model.onnx", [pool], [("pixel_values", graphs.FLOAT, list("nchw"))], [("y", graphs.FLOAT, None)])
    settings = {"size": {"shortest_edge": 12}, "crop_size": {"height": 8, "width": 10}}
    Path("vit/preprocessor_config.json").write_text(json.dumps(settings))

    assert prepared(model="vit").metadata.signature.inputs[0].shape == (3, 8, 10)


def _padded_by_hand(left):
    ids = np.zeros((3, 40), np.int32)
    for row, sequence in zip(ids, SEQUENCES, strict=True):
        row[slice(-len(sequence), None) if left else slice(len(sequence))] = sequence
    return {"input_ids": ids, "attention_mask": ids > 0}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.txt", lambda name: Path(name).write_text("\n".join(TEXTS), encoding="utf-8")),
        ("t.TXT", lambda name: Path(name).write_text("\r\n\r\n".join(TEXTS) + "\r\n", encoding="utf-16")),
        ("t.jsonl", lambda name: Path(name).write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))),
        ("t.npz", lambda name: np.savez(name, input_ids=objects(SEQUENCES))),
        ("t.npz", lambda name: np.savez_compressed(name, *SEQUENCES)),
        ("t.npy", lambda name: np.save(name, objects([np.array(each) for each in SEQUENCES]))),
        ("t.npz", lambda name: np.savez(name, **_padded_by_hand(left=False))),
        ("t.npz", lambda name: np.savez(name, **_padded_by_hand(left=True))),
        ("t.npz", lambda name: np.savez(name, **{key: rows[:, None] for key, rows in _padded_by_hand(False).items()})),
    ],
)
def test_texts_and_sequences_are_measured_at_their_own_lengths(name, write):
    write(name)

    workload = prepared(model=own_models.export(), dataset=name)

    assert sent(workload) == SEQUENCES
    assert sent(workload, 1) == [[1] * len(each) for each in SEQUENCES]
    assert workload.info.dataset.endswith("3 to 7 tokens, mean 5")
    pooled = np.load(workload.references / reference_file(1))
    assert pooled == pytest.approx(np.array([EMBEDDINGS[each].sum(axis=0) for each in SEQUENCES]), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "keys", "expected"),
    [
        ({}, {}, [[2, 4, 3], [2, *[5] * 46, 3]]),
        ({}, {"max_tokens": 5}, [[2, 4, 3], [2, 5, 5, 5, 3]]),
        ({}, {"shapes": {"input_ids": 5}}, [[2, 4, 3, 0, 0], [2, 5, 5, 5, 3]]),
        ({"length": 5}, {}, [[2, 4, 3, 0, 0], [2, 5, 5, 5, 3]]),
    ],
)
def test_texts_are_cut_at_the_limit_and_padded_only_to_a_fixed_length(options, keys, expected):
    Path("t.txt").write_text("one\n" + "two " * 100)

    assert sent(prepared(model=own_models.export(**options), dataset="t.txt", **keys)) == expected


def test_a_small_library_has_the_mix_of_lengths_of_the_whole_file():
    Path("t.txt").write_text("\n".join(["one", "one " * 28] * 80))

    lengths = [len(each) for each in sent(prepared(model=own_models.export(), dataset="t.txt"))]

    assert sorted(lengths) == [3] * 8 + [30] * 8


def test_results_state_the_lengths_that_are_timed_and_not_those_of_the_file():
    Path("t.txt").write_text("\n".join(["one", "one two three"] * 80 + ["one " * 40]))

    name = prepared(model=own_models.export(), dataset="t.txt").info.dataset

    assert re.fullmatch(r"16 of 161 texts, \w{8}, 3 to 5 tokens, mean 4", name)


def test_a_model_whose_outputs_change_with_padding_is_sent_none():
    workload = prepared(model=own_models.export(uses_mask=False))

    assert (workload.metadata.takes_padding, workload.fixed_serving) == (False, {"batch_size": 1})


def test_tensorrt_is_built_for_the_lengths_that_are_sent():
    signature = prepared(model=own_models.export()).metadata.signature
    serving = Serving(batch_size=1, instances=1, in_flight=1)
    setup = ModelSetup(signature, serving, "tensorrt-plan", True, "fp16", 1, "engine", True, LengthRange(40, 70))

    shapes = [argument.split(",")[0] for argument in engine_of(setup).trtexec_arguments[:3]]

    assert shapes == [f"--{bound}Shapes=sample_input0:1x{n}" for bound, n in [("min", 40), ("opt", 55), ("max", 70)]]
    assert {line.strip() for line in triton_config(setup).splitlines() if "dim:" in line} == {"dim: [64]", "dim: [70]"}


def test_answers_of_any_length_are_compared_with_those_in_fp32():
    metadata = prepared(model=own_models.export()).metadata
    short, long = (np.ones((length + 1, 32), np.float32) for length in (3, 7))

    assert agreement(metadata, [short.tobytes(), (2 * long).tobytes()], [short.tobytes(), long.tobytes()]) == 50


@pytest.mark.parametrize("threshold", [0.5, -1, 2])
def test_an_output_is_open_even_if_every_sample_gives_it_the_same_size(threshold):
    metadata = prepared(model=own_models.detector("detector.onnx", threshold)).metadata

    assert (metadata.signature.outputs, len(metadata.signature.open_outputs), metadata.batches) == ((), 1, False)


def test_a_published_file_in_fp16_is_served_and_labelled_as_that():
    file = own_models.export()
    onnx.save(convert_float_to_float16(onnx.load(file), keep_io_types=True), file)

    workload = prepared(model=file)

    assert (workload.info.precision, workload.metadata.batches) == ("fp16", True)
    with pytest.raises(InputError, match="is in fp16 already"):
        prepared(model=file, precision="int8")


def _quantized(zero_point_type, with_quantize=True):
    """A model that rounds its input to this type, or that only stores a weight in it."""
    nodes = [helper.make_node("DequantizeLinear", ["q" if with_quantize else "zero", "scale", "zero"], ["rounded"])]
    if with_quantize:
        nodes.insert(0, helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]))
    nodes.append(helper.make_node("Add", ["x", "rounded"], ["y"]))
    values = [[helper.make_tensor_value_info(name, graphs.FLOAT, ["n", 6])] for name in "xy"]
    weights = [
        helper.make_tensor("scale", graphs.FLOAT, [], [0.5]),
        helper.make_tensor("zero", zero_point_type, [], [0]),
    ]
    graph = helper.make_graph(nodes, "graph", *values, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.mark.parametrize(
    ("zero_point_type", "with_quantize", "precision"),
    [
        (onnx.TensorProto.UINT8, True, "int8"),
        (onnx.TensorProto.INT8, False, "int8-weights"),
        (onnx.TensorProto.INT16, True, "int16"),
        (onnx.TensorProto.INT4, False, "int4"),
    ],
)
def test_a_quantized_file_is_labelled_with_the_type_that_it_uses(zero_point_type, with_quantize, precision):
    onnx.save(_quantized(zero_point_type, with_quantize), "quantized.onnx")

    assert prepared(model="quantized.onnx").info.precision == precision


def test_a_file_in_fp8_is_not_measured_in_wider_floats():
    onnx.save(_quantized(onnx.TensorProto.FLOAT8E4M3FN), "narrow.onnx")

    with pytest.raises(InputError, match="is in fp8, which every provider would compute in wider floats"):
        prepared(model="narrow.onnx")


def test_a_file_that_was_quantized_for_cpus_is_refused_for_tensorrt():
    own_models.dynamically_quantized("small.onnx")
    workloads = [{"model": "small.onnx", "modes": "offline"}]
    on_gpu = write_scenario("own", workloads=workloads, platform="bare-metal", tenants=[{"profile": "whole"}])

    assert prepared(model="small.onnx").info.precision == "int8"
    assert "TensorRT lacks its operator DynamicQuantizeLinear" in vgpubench("validate", on_gpu, status=2).stderr


def test_a_dynamically_quantized_model_is_batched_and_checked_only_on_lone_samples():
    workload = prepared(model=own_models.dynamically_quantized("small.onnx"))

    assert workload.metadata.batches
    assert len(np.load(workload.references / reference_file(0))) == 0
    with np.load(workload.references / OPEN_REFERENCES_FILE) as alone:
        assert list(alone) == [f"{sample}.sample_output0" for sample in range(4)]
    assert len(np.load(workload.with_null_model().references / reference_file(0))) == 4


def test_a_dry_run_states_the_files_own_precision_and_a_batch_that_counts_as_one_sample():
    models = [own_models.dynamically_quantized("small.onnx"), graphs.linear("eight.onnx", (8, 6))]
    file = write_scenario("own", workloads=[{"model": model, "modes": "offline"} for model in models])

    lines = vgpubench("run", file, "--dry-run").stdout.splitlines()

    assert [line.strip() for line in lines if "fp32" in line or "int8" in line] == [
        "small: its file is in int8, and is served as it is.",
        "eight: its file is in fp32, and is served in fp32.",
    ]
    assert [line.split(",")[0] for line in lines if "rows" in line] == ["  eight: all its tensors have 8 rows"]


def test_onnx_runtimes_refusal_comes_without_its_source_code():
    model = onnx.load(graphs.linear("future.onnx"))
    model.opset_import[0].version = 999
    onnx.save(model, "future.onnx")

    with pytest.raises(InputError, match=r"(?s)999.*Export it with ONNX's own operators") as refusal:
        prepared(model="future.onnx")

    assert "::" not in str(refusal.value)


def test_an_empty_tensor_among_external_weights_stays_empty():
    tensor = onnx.TensorProto(name="none", data_type=graphs.FLOAT, dims=[0], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    tensor.external_data.add(key="length", value="0")
    model = helper.make_model(helper.make_graph([], "graph", [], [], [tensor]))
    Path("weights").write_bytes(b"next")

    load_external_data(model, Path("model.onnx"))

    assert model.graph.initializer[0].raw_data == b""


def test_external_weights_are_in_the_hash_and_travel_with_the_model(monkeypatch):
    monkeypatch.setattr(model_module, "_MAX_INLINE_WEIGHT_BYTES", 0)
    file = own_models.export()
    weights = own_models.with_external_weights(file)
    first = prepared(model=file)
    weights.write_bytes(np.float32(9).tobytes() + weights.read_bytes()[4:])

    second = prepared(model=file)

    assert first.info.weights != second.info.weights
    Path("tenant").mkdir()
    for copied in files_to_copy(second.model.folder):
        shutil.copy(copied, "tenant")
    assert Path("tenant/model.weights").stat().st_size >= EMBEDDINGS.nbytes
    assert onnx.numpy_helper.to_array(onnx.load("tenant/model.onnx").graph.initializer[0])[0, 0] == 9


def test_a_model_is_read_where_the_hubs_client_keeps_it_behind_links():
    snapshot = Path("models--org--mini/snapshots", "a" * 40)
    own_models.with_external_weights(own_models.export(snapshot))
    Path("blobs").mkdir()
    for number, file in enumerate([file for file in snapshot.rglob("*") if file.is_file()]):
        file.symlink_to(file.rename(f"blobs/{number}").resolve())
    Path("t.txt").write_text("\n".join(TEXTS), encoding="utf-8")

    for model in (snapshot, snapshot / "onnx/model.onnx"):
        workload = prepared(model=str(model), dataset="t.txt")
        assert (workload.info.model, sent(workload)) == ("mini", SEQUENCES)


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "open.onnx"}, "leaves the shape of 'x:0' open: ? × ?. Give one sample's shape"),
        ({"model": "open.onnx", "dataset": "t.txt"}, "takes 'x:0' (float32). Give a .npz"),
        ({"model": "bare.onnx", "dataset": "t.txt"}, "to make 'input_ids' of them. Name the model's as `tokenizer`"),
        ({"model": "mini", "dataset": "none.txt"}, "none.txt: cannot be read"),
        ({"model": "mini", "dataset": "t.csv", "max_tokens": 8}, "not a NumPy file. Give a .npy or .npz, or texts"),
        ({"model": "mini", "dataset": "large.npz"}, "gives 'input_ids' the id 50, and the model's ids end at 49"),
        ({"model": "mini", "dataset": "uneven.npz"}, "'input_ids' and 'attention_mask' have different lengths"),
        ({"model": "mini", "dataset": "long.npz"}, "may have 8,192. Cut them with `max_tokens`"),
        ({"model": "mini", "dataset": "code.npy"}, "mkdir. Save each sequence as a NumPy array or a list"),
        ({"model": "mini", "dataset": "row.npy"}, "holds one row for 'input_ids'. Save a row of tokens for each"),
        ({"model": "mini", "dataset": "strings.npy"}, "holds strings for 'input_ids'. Save them as a .txt"),
        ({"model": "mini", "dataset": "dict.npy"}, "Save a dict with `np.savez(file, **arrays)`"),
        ({"model": "mini", "dataset": "narrow.npz"}, "have different lengths in the first sample: 3 and 2"),
        ({"model": "weights.pt"}, "cannot be served by itself. Export it to ONNX"),
        ({"model": "./no-export"}, "Any other model needs an ONNX file"),
        ({"model": "split"}, "model.onnx_data, which is missing. Copy or download it there"),
        ({"model": "pointer.onnx"}, "`git lfs pull` fetches that"),
        ({"model": "resnet50", "dataset": "mini"}, "mini holds no images"),
        ({"model": "bert", "dataset": "none.json"}, "none.json does not exist"),
        ({"model": "resnet50", "modes": "training", "dataset": "mini"}, "There are no images in"),
        ({"model": "bert", "weights": "mini"}, "has no model.safetensors"),
    ],
)
def test_what_run_refuses_is_refused_alike_by_validate_and_a_dry_run(keys, message):
    own_models.export("mini")
    own_models.encoder("bare.onnx")
    own_models.with_external_weights(own_models.export("split")).unlink()
    graphs.linear("open.onnx", ("n", "m"))
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90387606\n")
    for name in ("t.txt", "t.csv"):
        Path(name).write_text("one")
    np.savez("large.npz", [2, 50, 3], [2, 3])
    np.savez("long.npz", [2] * 8193, [2, 3])
    np.savez("uneven.npz", input_ids=objects([[2, 3], [2]]), attention_mask=objects([[1], [1, 1]]))
    np.savez("narrow.npz", input_ids=[[2, 4, 3]], attention_mask=[[1, 1]])
    np.save("row.npy", [2, 4, 3])
    np.save("strings.npy", TEXTS)
    np.save("dict.npy", {"input_ids": SEQUENCES})
    Path("no-export").mkdir()
    np.save("code.npy", objects([_MakesAFolder(), None]))
    file = write_scenario("own", workloads=[{"modes": "offline"} | keys])
    commands = [["validate"], ["run", "--dry-run"]]
    if keys["model"] not in ("resnet50", "bert"):  # whose weights a run downloads first
        commands.append(["run"])

    for command in commands:
        assert message in vgpubench(*command, file, status=2).stderr

    assert not Path("results").exists()
    assert not Path("made").exists()


def test_validate_and_the_dry_runs_say_what_will_be_sent():
    Path("t.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    file = write_scenario("own", workloads=[{"model": own_models.export(), "dataset": "t.txt", "modes": "offline"}])
    exploring = ["explore", "--model", "mini", "--dry-run", "--platform", "local", "--dataset"]

    for command in (["validate", file], ["run", file, "--dry-run"], [*exploring, "t.txt"]):
        printed = vgpubench(*command, variables={"CUDA_VISIBLE_DEVICES": ""}).stdout
        assert "mini: its samples are: 3 texts" in printed
        assert "3 to 7 tokens, mean 5." in printed
    Path("t.txt").write_text("\n")
    assert "t.txt has no text" in vgpubench(*exploring, "t.txt", status=2).stderr
