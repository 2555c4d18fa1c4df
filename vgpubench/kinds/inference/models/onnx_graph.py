"""What can be read from an ONNX graph without running it. Pure."""

import math
from collections import Counter
from collections.abc import Iterator

import onnx

_KEEP_THEIR_VALUES = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand")
_SHAPED_BY_VALUES = ("NonZero", "NonMaxSuppression", "Unique", "Compress", "Loop")
_INT8_OPS = ("QuantizeLinear", "DynamicQuantizeLinear", "MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul")
_EMBEDDINGS_OF_FUSED_INPUT = {0: 2, 1: 4}
"""By the position of an input of EmbedLayerNormalization, the position of the table in which that is looked up."""


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The graph's nodes, and those in its branches and loops."""
    for node in graph.node:
        yield node
        for subgraph in _subgraphs(node):
            yield from all_nodes(subgraph)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor that is stored in the model, also in its constants, branches, loops and functions."""
    yield from model.graph.initializer
    nodes = list(all_nodes(model.graph))
    for function in model.functions:
        nodes += function.node
    for node in nodes:
        for subgraph in _subgraphs(node):
            yield from subgraph.initializer
        for attribute in node.attribute:
            yield from attribute.tensors
            if attribute.HasField("t"):
                yield attribute.t


def table_rows(graph: onnx.GraphProto, input_name: str) -> int | None:
    """The number of rows in the smallest table in which this input's values are looked up. None if there is none."""
    tables = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    indices = {input_name}
    rows = []
    for node in graph.node:
        if node.op_type in _KEEP_THEIR_VALUES and node.input[0] in indices:
            indices.add(node.output[0])
        elif node.op_type in ("DequantizeLinear", "Cast", "Identity") and node.input[0] in tables:
            tables[node.output[0]] = tables[node.input[0]]
        elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] in indices:
            rows.append(tables[node.input[0]][_integer_attribute(node, "axis", 0)])
        elif node.op_type == "EmbedLayerNormalization":
            for position, table_position in _EMBEDDINGS_OF_FUSED_INPUT.items():
                if node.input[position] in indices and node.input[table_position] in tables:
                    rows.append(tables[node.input[table_position]][0])
    return min(rows, default=None)


def positions(graph: onnx.GraphProto) -> int | None:
    """The longest sequence for which a Hugging Face export has position embeddings."""
    for tensor in graph.initializer:
        if "position_embeddings.weight" in tensor.name and len(tensor.dims) == 2:
            rows: int = tensor.dims[0]
            return rows - 2 if rows % 64 == 2 else rows  # RoBERTa's first two rows are no positions
    return None


def shaped_by_values(graph: onnx.GraphProto) -> set[str]:
    """The values that are computed from a result whose shape depends on the data, such as a detector's boxes."""
    names: set[str] = set()
    for node in graph.node:
        inner_types = [inner.op_type for subgraph in _subgraphs(node) for inner in all_nodes(subgraph)]
        is_origin = any(op_type in _SHAPED_BY_VALUES for op_type in (node.op_type, *inner_types))
        if is_origin or names.intersection(node.input):
            names.update(node.output)
    return names


def stored_precision(model: onnx.ModelProto) -> str | None:
    """The precision that a model was converted to before it was published. None for FP32."""
    nodes = list(all_nodes(model.graph))
    for node in nodes:
        if node.op_type == "MatMulNBits":
            return f"int{_integer_attribute(node, 'bits', 4)}"
        if node.op_type == "MatMulBnb4":
            return "int4"
    if any(node.op_type in _INT8_OPS or node.op_type.startswith("QLinear") for node in nodes):
        return "int8"

    elements: Counter[int] = Counter()
    for tensor in all_tensors(model):
        elements[tensor.data_type] += math.prod(tensor.dims)
    return "fp16" if elements[onnx.TensorProto.FLOAT16] > elements[onnx.TensorProto.FLOAT] else None


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _integer_attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), default)
