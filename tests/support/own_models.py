"""Tiny models, laid out as people publish theirs."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.support.graphs import FLOAT, INT64, save
from tests.support.tenants import preparation_context
from vgpubench.kinds.inference.models.prepared import WorkloadPreparer
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, input_file
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.workload import parse_workload

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "one", "two", "three", "four", "é"]
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
WIDTH = 32
EMBEDDINGS = np.random.default_rng(0).random((50, WIDTH), np.float32)


def prepared(**keys):
    (point,) = points_of([parse_workload({"modes": "offline"} | keys)])
    preparer = WorkloadPreparer(point, RULESETS["quick"], "cpu", False, preparation_context())
    return preparer.for_performance(preparer.precisions[0])


def sent(workload, position=0):
    """What the harness sends for one input, for each sample."""
    rows = np.load(workload.samples.folder / input_file(position))
    if not (workload.samples.folder / LENGTHS_FILE).exists():
        return rows.tolist()
    lengths = np.load(workload.samples.folder / LENGTHS_FILE)
    return [row[:length].tolist() for row, length in zip(rows, lengths, strict=True)]


def encoder(path, length="tokens", uses_mask=True):
    """Gives each token's embedding, and their sum. It has one token type, as RoBERTa does."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nodes = [
        helper.make_node("Gather", ["words", "input_ids"], ["by_word"]),
        helper.make_node("Gather", ["types", "token_type_ids"], ["by_type"]),
        helper.make_node("Add", ["by_word", "by_type"], ["hidden"]),
        helper.make_node("Cast", ["attention_mask"], ["flat_mask"], to=FLOAT),
        helper.make_node("Unsqueeze", ["flat_mask"], ["mask"], axes=[2]),
        helper.make_node("Mul", ["hidden", "mask"], ["masked"]),
        helper.make_node("ReduceSum", ["masked" if uses_mask else "hidden"], ["pooled"], axes=[1], keepdims=0),
    ]
    inputs = [(name, INT64, ["batch", length]) for name in TOKEN_INPUTS]
    outputs = [("hidden", FLOAT, ["batch", length, WIDTH]), ("pooled", FLOAT, ["batch", WIDTH])]
    return save(path, nodes, inputs, outputs, words=EMBEDDINGS, types=np.zeros((1, WIDTH), np.float32))


def write_tokenizer(folder):
    """It pads and cuts to 4 tokens, as published ones do to whatever they were last used with."""
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=4)
    tokenizer.enable_truncation(4)
    tokenizer.save(str(Path(folder, "tokenizer.json")))


def export(folder="mini", **options):
    """A Hugging Face export of a text model that takes 48 tokens."""
    file = encoder(Path(folder, "onnx/model.onnx"), **options)
    write_tokenizer(folder)
    Path(folder, "config.json").write_text(json.dumps({"vocab_size": 50, "max_position_embeddings": 48}))
    return str(file)


def with_external_weights(file):
    model = onnx.load(file)
    onnx.save(model, file, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    return Path(file).with_name("model.onnx_data")


def detector(path, threshold=0.5):
    """Gives the values above a threshold, however many those are."""
    nodes = [
        helper.make_node("Reshape", ["x", "flat"], ["values"]),
        helper.make_node("Greater", ["values", "threshold"], ["found"]),
        helper.make_node("Compress", ["values", "found"], ["scores"]),
    ]
    inputs = [("x", FLOAT, ["batch", 6])]
    return str(save(path, nodes, inputs, [("scores", FLOAT, ["found"])], flat=[-1], threshold=np.float32(threshold)))


def dynamically_quantized(path):
    """Rounds its input to 8 bits of the batch's range, so one large sample ruins the outputs of the others."""
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["rounded", "scale", "zero"]),
        helper.make_node("DequantizeLinear", ["rounded", "scale", "zero"], ["y"]),
    ]
    return str(save(path, nodes, [("x", FLOAT, ["batch", 6])], [("y", FLOAT, ["batch", 6])]))


def triton_model(folder, config, **files):
    """A model's folder in a repository. `files` are those of its version 1, with `_` for the dot in their names."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "config.pbtxt").write_text(config, encoding="utf-8")
    for name, content in files.items():
        Path(folder, "1").mkdir(exist_ok=True)
        Path(folder, "1", name.replace("_", ".")).write_text(content, encoding="utf-8")
    return str(folder)


_SPLITS_WORDS = """
import sys
sys.path.append("/opt/tritonserver/packages")  # where the stand-in for Triton's image has NumPy
import numpy as np
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        replies = []
        for request in requests:
            (text,) = triton.get_input_tensor_by_name(request, "text").as_numpy().ravel()
            assert text.decode() in ("one é", "one two three"), text
            ids = np.array([[len(word) for word in text.split()]], np.int64)
            values = {"ids": ids, "mask": np.ones_like(ids), "types": np.zeros_like(ids)}
            replies.append(triton.InferenceResponse([triton.Tensor(*each) for each in values.items()]))
        return replies
"""


def _tensors(side, data_type, dims, *names):
    return "".join(f'{side} {{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} }}\n' for name in names)


def text_ensemble(repository="repository"):
    """`search` takes a string, which `words` splits in Python for the ONNX `model`. Returns the repository."""
    text = _tensors("input", "STRING", [1], "text")
    tokens = _tensors("output", "INT64", [-1], "ids", "mask", "types")
    triton_model(f"{repository}/words", f'backend: "python" max_batch_size: 8\n{text}{tokens}', model_py=_SPLITS_WORDS)

    pooled = _tensors("output", "FP32", [WIDTH], "pooled")
    config = f"""
        platform: "onnxruntime_onnx"  # as it was written for another server
        max_batch_size: 8
        default_model_filename: "encoder.onnx"
        instance_group [ {{ count: 1, kind: KIND_GPU, gpus: [ 3 ] }} ]
        dynamic_batching {{ }}
        {_tensors("input", "INT64", [-1], *TOKEN_INPUTS)}{pooled}{_tensors("output", "FP32", [-1, WIDTH], "hidden")}
    """
    triton_model(f"{repository}/model", config)
    with_external_weights(encoder(Path(repository, "model/1/encoder.onnx")))

    def mapping(side, **names):
        return " ".join(f'{side}_map {{ key: "{key}" value: "{value}" }}' for key, value in names.items())

    steps = f"""ensemble_scheduling {{ step [
        {{ model_name: "words" model_version: -1 {mapping("input", text="text")}
           {mapping("output", ids="i", mask="m", types="t")} }},
        {{ model_name: "model" model_version: -1 {mapping("output", pooled="pooled")}
           {mapping("input", input_ids="i", attention_mask="m", token_type_ids="t")} }}
    ] }}"""
    triton_model(
        f"{repository}/search", f'name: "search" platform: "ensemble" max_batch_size: 8\n{text}{pooled}{steps}'
    )
    return repository


def workloads_with_all_that_travels():
    """External weights with tokenized texts, an ensemble, and a model whose folder of references is empty."""
    with_external_weights(export("mini"))
    Path("texts.txt").write_text("one é\none two three\n", encoding="utf-8")
    config = """backend: "onnxruntime" input { name: "x" data_type: TYPE_FP32 dims: [1, 6] }
        output { name: "scores" data_type: TYPE_FP32 dims: [-1] }"""
    boxes = triton_model("detectors/boxes", config)
    Path(boxes, "1").mkdir()
    detector(f"{boxes}/1/model.onnx")
    settings = {"modes": "offline", "in_flight": 2}
    return [
        {"model": "mini", "dataset": "texts.txt", "precision": "fp32", "batch_size": 2, "instances": 1, **settings},
        {"model": f"{text_ensemble()}/search", "dataset": "texts.txt", **settings},
        {"model": boxes, "instances": 1, **settings},
    ]
