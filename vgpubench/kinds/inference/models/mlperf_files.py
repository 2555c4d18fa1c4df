"""MLPerf's reference ResNet50 and BERT files, wrapped so that they take the same samples as the built-in models."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.model import Model, ModelMetadata, cached_onnx_model
from vgpubench.kinds.inference.models.onnx_wrapper import (
    OnnxWrapper,
    TrialSession,
    declared_shape,
    has_dynamic_batch,
    onnx_digest,
)
from vgpubench.kinds.inference.models.resnet import CHANNELS_FIRST, IMAGE_SIZE, PIXELS
from vgpubench.kinds.inference.runner.job import SEQUENCE, Tensor
from vgpubench.schema.base import fingerprint

_RESNET_INPUT_SHAPE = (3, IMAGE_SIZE, IMAGE_SIZE)
_RESNET_PIXEL_MEAN = (123.68, 116.78, 103.94)
_BERT_INPUT_NAMES = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}
"""The built-in BERT's name for each input of MLPerf's. A file may use either."""
_BERT_VOCABULARY = {"bert": 30_522, "distilbert": 28_996}


def mlperf_model(name: str, path: Path) -> Model:
    """The built-in model of this name, from the file that a workload names as its `onnx`."""
    if name != "resnet50" and name not in _BERT_VOCABULARY:
        raise InputError(f"MLPerf has no reference file for {name}. To measure {path}, give the workload another name.")
    digest = onnx_digest(path)

    def build() -> tuple[onnx.ModelProto, ModelMetadata]:
        wrapper = OnnxWrapper(path)
        if name == "resnet50":
            metadata = _wrap_resnet(wrapper, digest)
        else:
            metadata = _wrap_bert(wrapper, digest, _BERT_VOCABULARY[name])
        return wrapper.model, metadata

    # The key has the form of an `OnnxFile`'s, with no shapes.
    return cached_onnx_model(f"file-{fingerprint(name, digest, {})}", build)


def _wrap_resnet(wrapper: OnnxWrapper, digest: str) -> ModelMetadata:
    """Make the model take uint8 pixels, and return the logits from before its ArgMax."""
    image, *other_inputs = wrapper.original_inputs
    if other_inputs or declared_shape(image)[1:] != _RESNET_INPUT_SHAPE or wrapper.dtype_of(image) != "float32":
        raise _not_the_reference(wrapper.path, "ResNet50", "one float input of N × 3 × 224 × 224")
    graph = wrapper.model.graph
    argmax_nodes = [node for node in graph.node if node.op_type == "ArgMax"]
    if not argmax_nodes:
        raise _not_the_reference(wrapper.path, "ResNet50", "an ArgMax output")

    mean = wrapper.add_constant("mean", np.array(_RESNET_PIXEL_MEAN, np.float32).reshape(1, 3, 1, 1))
    preprocessing = [
        helper.make_node("Cast", [PIXELS.name], ["vgpubench_float"], "vgpubench_cast", to=onnx.TensorProto.FLOAT),
        helper.make_node("Transpose", ["vgpubench_float"], ["vgpubench_planes"], perm=CHANNELS_FIRST),
        helper.make_node("Sub", ["vgpubench_planes", mean], [image.name]),
    ]
    wrapper.add_preprocessed_input(PIXELS, preprocessing)

    # The file need not declare the logits' shape, so the classes are counted in a trial run.
    logits_name = argmax_nodes[0].input[0]
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info(logits_name, onnx.TensorProto.FLOAT, None))
    blank_image = np.zeros((1, *_RESNET_INPUT_SHAPE), np.float32)
    (logits,) = TrialSession(wrapper.model, wrapper.path).run({image.name: blank_image})
    wrapper.add_output(Tensor(name="logits", dtype="float32", shape=(logits.size,)), logits_name)

    return ModelMetadata(
        signature=wrapper.finish(), weights_sha256=digest, task="images", batches=has_dynamic_batch(image)
    )


def _wrap_bert(wrapper: OnnxWrapper, digest: str, usual_vocabulary: int) -> ModelMetadata:
    """Name the inputs after the built-in BERT's, and return only the start and end logits."""
    inputs = wrapper.original_inputs
    built_in_names = [_BERT_INPUT_NAMES.get(value.name, value.name) for value in inputs]
    sample_shapes = {declared_shape(value)[1:] for value in inputs}
    start_logits = _output_containing(wrapper.model, "start")
    end_logits = _output_containing(wrapper.model, "end")

    has_known_names = set(built_in_names) <= set(_BERT_INPUT_NAMES.values())
    has_known_shapes = sample_shapes <= {(MAX_TOKENS,), (None,)}
    if not has_known_names or not has_known_shapes or start_logits is None or end_logits is None:
        expected = "input_ids, input_mask and segment_ids of N × 384, and start and end logits"
        raise _not_the_reference(wrapper.path, "BERT", expected)

    has_fixed_length = (MAX_TOKENS,) in sample_shapes
    shape = (MAX_TOKENS,) if has_fixed_length else (SEQUENCE,)
    for value, built_in_name in zip(inputs, built_in_names, strict=True):
        # The file may use the built-in name itself, so the new input needs a prefix.
        tensor = Tensor(name=f"sample_{built_in_name}", dtype=wrapper.dtype_of(value), shape=shape)
        wrapper.add_input(tensor, value.name)
    wrapper.add_output(Tensor(name="sample_logits0", dtype="float32", shape=shape), start_logits)
    wrapper.add_output(Tensor(name="sample_logits1", dtype="float32", shape=shape), end_logits)

    return ModelMetadata(
        signature=wrapper.finish(),
        weights_sha256=digest,
        task="questions",
        vocabulary=_vocabulary(wrapper.model, usual_vocabulary),
        batches=has_dynamic_batch(inputs[0]),
    )


def _output_containing(model: onnx.ModelProto, word: str) -> str | None:
    """The name of the first output that has this word in its name."""
    for output in model.graph.output:
        if word in output.name:
            return str(output.name)
    return None


def _vocabulary(model: onnx.ModelProto, usual: int) -> int:
    """How many token ids are safe to send: the usual number, or fewer if the word embeddings have fewer rows."""
    vocabulary = usual
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 2 and "word" in tensor.name:
            vocabulary = min(vocabulary, tensor.dims[0])
    return vocabulary


def _not_the_reference(path: Path, model: str, expected: str) -> InputError:
    return InputError(
        f"{path} is not MLPerf's reference {model}, which has {expected}. "
        "To measure another model, give the workload another name."
    )
