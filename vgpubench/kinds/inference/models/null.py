"""The null model, which computes nothing. Serving it shows the highest rate that the harness can reach."""

from pathlib import Path

import onnx

from vgpubench.kinds.inference.models.graph import GraphBuilder, element_type
from vgpubench.kinds.inference.models.model import (
    Model,
    ModelMetadata,
    NetworkConfig,
    cached_onnx_model,
    cached_pytorch_model,
)
from vgpubench.kinds.inference.runner.job import SEQUENCE, Signature, Tensor
from vgpubench.schema.base import fingerprint


def null_model(metadata: ModelMetadata) -> Model:
    """An ONNX model with a real model's inputs and outputs. It fills each output with the sample's first value."""

    def build() -> tuple[onnx.ModelProto, ModelMetadata]:
        signature = metadata.signature
        plain = Signature(
            inputs=_as_plain_batches(signature.inputs),
            outputs=_as_plain_batches(signature.outputs),
            open_outputs=signature.open_outputs,
        )
        changes = {"signature": plain, "repository": None, "quantizes_dynamically": False}
        return _null_graph(plain), metadata.model_copy(update=changes)

    return cached_onnx_model(f"null-{fingerprint(metadata)}", build)


def null_pytorch_model(metadata: ModelMetadata) -> Model:
    """The null model for the `pytorch` provider."""

    def build(folder: Path) -> tuple[NetworkConfig, ModelMetadata]:
        outputs = [
            tensor.model_dump() | {"sequence_input": _sequence_input(metadata.signature)}
            for tensor in metadata.signature.outputs
        ]
        return {"kind": "null", "outputs": outputs}, metadata

    return cached_pytorch_model(f"null-{fingerprint(metadata)}", build)


def _as_plain_batches(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The same bytes, for a model in the user's repository that takes strings or no batch."""
    return tuple(Tensor(name=tensor.name, dtype=tensor.dtype, shape=tensor.shape) for tensor in tensors)


def _sequence_input(signature: Signature) -> int:
    """The position of the first input that is a sequence, or 0 if none is."""
    for position, tensor in enumerate(signature.inputs):
        if SEQUENCE in tensor.shape:
            return position
    return 0


def _null_graph(signature: Signature) -> onnx.ModelProto:
    outputs = (*signature.outputs, *signature.open_outputs)  # an open one has its typical size
    graph = GraphBuilder("null", Signature(inputs=signature.inputs, outputs=outputs))
    first_input = signature.inputs[_sequence_input(signature)]
    sample_rank = len(first_input.shape)

    starts = graph.integers(*[0] * sample_rank)
    ends = graph.integers(*[1] * sample_rank)
    sample_axes = graph.integers(*range(1, sample_rank + 1))
    first_values = graph.op("Slice", first_input.name, starts, ends, sample_axes)
    input_shape = graph.op("Shape", first_input.name)

    for output in outputs:
        # The batch size and any sequence length come from the input. The other dimensions are fixed.
        if SEQUENCE in output.shape:
            dynamic_rank = 2
            fixed_dims = output.shape[1:]
        else:
            dynamic_rank = 1
            fixed_dims = output.shape
        dynamic_dims = graph.op("Slice", input_shape, graph.integers(0), graph.integers(dynamic_rank))
        output_shape = graph.op("Concat", dynamic_dims, graph.integers(*fixed_dims), axis=0)

        ones = [1] * len(output.shape)
        values = graph.op("Cast", first_values, to=onnx.TensorProto.FLOAT)
        if output.dtype == "float16":
            values = graph.op("Sign", values)  # a token id can be too large for it
        values = graph.op("Reshape", values, graph.integers(-1, *ones))
        values = graph.op("Expand", values, output_shape)
        graph.op("Cast", values, to=element_type(output), output=output.name)
    return graph.model
