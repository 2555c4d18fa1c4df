"""The samples of a user's own model: their lengths, their names in results, and the files that hold them."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib import format as npy
from onnx import helper

from tests.support import graphs, own_models
from tests.support.graphs import FLOAT, INT64
from tests.support.own_models import prepared, sent
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.arrays import read_columns
from vgpubench.kinds.inference.models.texts import Text, read_texts
from vgpubench.store.records import open_measurement

RELEASED = Path(__file__).parents[2] / "release/campaign-v3/measurements"


def adds_up(path, **shapes):
    """A model that takes integers of these shapes, and gives their sum."""
    nodes = []
    for name in shapes:
        nodes.append(helper.make_node("Cast", [name], [f"{name}_float"], to=FLOAT))
        nodes.append(helper.make_node("Flatten", [f"{name}_float"], [f"{name}_rows"]))
        nodes.append(helper.make_node("ReduceSum", [f"{name}_rows"], [f"{name}_sum"], axes=[1]))
    nodes.append(helper.make_node("Sum", [f"{name}_sum" for name in shapes], ["sum"]))
    inputs = [(name, INT64, shape) for name, shape in shapes.items()]
    return graphs.save(path, nodes, inputs, [("sum", FLOAT, None)])


def save_padded(lengths, width, with_mask=True):
    ids = np.zeros((len(lengths), width), np.int64)
    for row, length in zip(ids, lengths, strict=True):
        row[:length] = 4 + np.arange(length) % 5
    np.savez("padded.npz", input_ids=ids, **({"attention_mask": ids > 0} if with_mask else {}))
    return "padded.npz"


def lengths_sent(workload):
    return [len(sample) for sample in sent(workload)]


def test_generated_data_is_named_by_what_the_models_hash_does_not_tell():
    text_model = own_models.export()
    open_model = graphs.linear("open.onnx", ("n", "m"))
    workloads = [
        prepared(model=text_model, shapes={"input_ids": 8}),
        prepared(model=text_model, shapes={"input_ids": 32}),
        prepared(model=open_model, shapes={"x:0": 6}),
        prepared(model=graphs.linear("fixed.onnx")),
    ]

    assert [workload.info.dataset.removeprefix("synthetic, seed 20220") for workload in workloads] == [
        ", random ids, shapes: input_ids 8",
        ", random ids, shapes: input_ids 32",
        ", shapes: x:0 6",
        "",
    ]


def test_a_released_result_on_stated_shapes_meets_todays_on_the_same_shapes():
    today = prepared(model=graphs.linear("open.onnx", ("n", "m")), shapes={"x:0": 6}).info
    record = json.loads(min(RELEASED.glob("*resnet50-offline-result/record.json")).read_text())
    record["jobs"][0]["workload"] |= {"model": "open", "dataset": "synthetic, seed 20220"}

    names = []
    for size in (6, 60):
        record["scenario"]["resolved"]["workloads"] = [{"model": "open", "shapes": {"x:0": [size]}}]
        names.append(open_measurement(record).jobs[0].workload.dataset)

    assert names[0] == today.dataset != names[1]


@pytest.mark.parametrize("keys", [{}, {"dataset": "t.txt"}])
def test_models_that_order_their_inputs_differently_do_not_share_cached_samples(keys):
    Path("t.txt").write_text("one\none two")
    first = own_models.export("first")
    second = own_models.export("second")
    model = onnx.load(second)
    model.graph.input.append(model.graph.input.pop(1))
    onnx.save(model, second)

    masks = [sent(prepared(model=file, **keys), position) for file, position in [(first, 1), (second, 2)]]

    assert masks[0] == masks[1]
    assert {value for mask in masks[1] for value in mask} == {1}


@pytest.mark.parametrize("name", ["segment_id", "position", "task_mask"])
def test_an_input_with_one_value_for_each_sample_does_not_set_the_number_of_tokens(name):
    rows = ["batch", "tokens"]
    file = adds_up("text.onnx", input_ids=rows, attention_mask=rows, **{name: ["batch", 1]})

    workload = prepared(model=file, max_tokens=40)

    assert workload.info.dataset.endswith("9 to 35 tokens, mean 19")
    assert {len(sample) for sample in sent(workload, 2)} == {1}


def test_a_decoders_length_is_not_taken_for_its_encoders():
    rows = ["batch", "tokens"]
    file = adds_up("both.onnx", input_ids=rows, attention_mask=rows, decoder_input_ids=["batch", 1])

    with pytest.raises(InputError, match="leaves the shape of 'input_ids' open"):
        prepared(model=file)
    assert set(lengths_sent(prepared(model=file, shapes={"input_ids": 9, "attention_mask": 9}))) == {9}


@pytest.mark.parametrize("name", ["position", "segment", "mask", "ids"])
def test_a_rankers_one_value_for_each_sample_is_no_sequence(name):
    workload = prepared(model=adds_up("ranker.onnx", features=["batch", 4], **{name: ["batch"]}))

    assert [tensor.shape for tensor in workload.metadata.signature.inputs] == [(4,), (1,)]
    assert workload.metadata.batches


def test_ids_that_were_padded_and_saved_without_their_mask_are_not_measured_as_tokens():
    model = own_models.export()
    dataset = save_padded([3, 7, 40], 40, with_mask=False)

    with pytest.raises(InputError, match=r"looks padded to 40, and no 'attention_mask'.*\{input_ids: \[40\]\}"):
        prepared(model=model, dataset=dataset)
    assert lengths_sent(prepared(model=model, dataset=dataset, shapes={"input_ids": 40})) == [40] * 3
    assert lengths_sent(prepared(model=model, dataset=save_padded([40] * 3, 40, with_mask=False))) == [40] * 3


def test_one_file_at_two_lengths_has_two_names_and_two_sets_of_outputs():
    model = own_models.export()
    dataset = save_padded([5, 5], 40)

    cut = prepared(model=model, dataset=dataset)
    whole = prepared(model=model, dataset=dataset, shapes={"input_ids": 40})

    assert cut.info.dataset == f"{whole.info.dataset}, all of 5 tokens"
    assert [each.metadata.signature.outputs[0].shape for each in (cut, whole)] == [(5, 32), (40, 32)]


def test_max_tokens_cuts_arrays_of_one_length():
    workload = prepared(model=own_models.export(), dataset=save_padded([40, 40], 40), max_tokens=6)

    assert sent(workload) == [[4, 5, 6, 7, 8, 4]] * 2
    assert workload.info.dataset.endswith("all of 6 tokens")


def test_padded_sequences_that_are_too_long_to_vary_stay_padded():
    rows = ["batch", "samples"]
    mask = np.arange(9000) < np.array([[8500], [100]])
    np.savez("audio.npz", input_values=mask.astype(int), attention_mask=mask)

    workload = prepared(model=adds_up("speech.onnx", input_values=rows, attention_mask=rows), dataset="audio.npz")

    assert lengths_sent(workload) == [9000, 9000]


def test_a_named_tokenizer_must_be_there_and_leaves_the_models_limit_alone():
    model = own_models.export()
    Path("t.txt").write_text("one\n" + "two " * 100)
    Path("other").mkdir()
    Path("other/config.json").write_text('{"max_position_embeddings": 512}')

    with pytest.raises(InputError, match=r"other holds no tokenizer\.json"):
        prepared(model=model, dataset="t.txt", tokenizer="other")
    own_models.write_tokenizer("other")
    assert lengths_sent(prepared(model=model, dataset="t.txt", tokenizer="other")) == [3, 48]


def test_json_lines_skip_empty_texts_and_name_half_a_character():
    file = Path("t.jsonl")
    file.write_text('{"text": " "}\n{"text": "one \\ud83d\\ude00"}\n')
    assert read_texts(file) == [Text("one \N{GRINNING FACE}")]

    file.write_text('{"text": "one"}\n{"text": "cut \\ud83d"}\n')
    with pytest.raises(InputError, match=r"t\.jsonl:2: '\\ud83d' is half of a character"):
        read_texts(file)


@pytest.mark.parametrize(
    "samples",
    [
        [np.array([1, 2], ">i4"), np.array([3], np.uint8)],
        [np.asfortranarray([[1.5, 2], [3, 4], [5, 6]]), np.ones((1, 2), np.float16)],
        [[np.int64(1), np.int64(2)], (3,)],
        ["one é", np.str_("two")],
    ],
)
def test_saved_objects_are_read_as_numpy_would_read_them(samples):
    np.save("objects.npy", np.fromiter(samples, object))

    read = read_columns(Path("objects.npy"), "x")["x"]

    assert [each.tolist() for each in read] == [np.asarray(each).tolist() for each in samples]


class _CallsNumpy:
    def __reduce__(self):
        return np.ndarray, ((2,), "O")


@pytest.mark.parametrize("content", [pickle.dumps(_CallsNumpy()), b"\x80\x04K\x01K\x02R."])
def test_a_pickle_that_is_no_saved_array_is_refused(content):
    with Path("odd.npy").open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (2,)})
        file.write(content)

    with pytest.raises(InputError, match="cannot be read as arrays of numbers: it is damaged"):
        read_columns(Path("odd.npy"), "x")


def test_an_archive_may_hold_other_files_and_says_when_it_is_damaged():
    array = io.BytesIO()
    np.save(array, np.arange(600).reshape(100, 6))
    with zipfile.ZipFile("packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", array.getvalue())
        archive.writestr("README.txt", "inputs")
        archive.writestr("__MACOSX/._x.npy", "attributes")
    file = Path("packed.npz")
    assert read_columns(file, "x")["x"].shape == (100, 6)

    file.write_bytes(file.read_bytes()[:35] + b"\xff" * 8 + file.read_bytes()[43:])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_columns(file, "x")


def test_samples_with_no_values_are_refused():
    np.save("empty.npy", np.zeros((3, 0), np.int64))

    with pytest.raises(InputError, match="the samples of 'input_ids' are empty"):
        prepared(model=own_models.export(), dataset="empty.npy")
