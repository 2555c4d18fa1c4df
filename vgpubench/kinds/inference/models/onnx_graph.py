"""What can be read from an ONNX graph without running it. Pure."""

import math
from collections import Counter
from collections.abc import Iterator

import onnx

_KEEP_THEIR_VALUES = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand")
_SHAPED_BY_VALUES = ("NonZero", "NonMaxSuppression", "Unique", "Compress", "Loop")
_INTEGER_OPS = ("DynamicQuantizeLinear", "MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul", "QGemm", "QAttention")
_QUANTIZED_TYPES = {"int4": "INT4", "fp4": "FLOAT4", "fp8": "FLOAT8", "int8": "INT8", "int16": "INT16"}
"""By precision, the narrowest first: what ONNX's names for its types contain."""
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


def integer_operator(graph: onnx.GraphProto) -> str | None:
    """The first operator that computes on integers itself, as in files that were quantized for CPUs."""
    for node in all_nodes(graph):
        if node.op_type in _INTEGER_OPS or node.op_type.startswith("QLinear"):
            return str(node.op_type)
    return None


def quantizes_dynamically(graph: onnx.GraphProto) -> bool:
    """Whether it finds a scale for each batch as it runs. A sample's outputs then depend on the others in that."""
    return any(node.op_type.startswith("DynamicQuantize") for node in all_nodes(graph))


def stored_precision(model: onnx.ModelProto) -> str | None:
    """The precision that a model was converted to before it was published. None for FP32.

    `int8-weights` is for a model that only stores its weights in INT8, and computes in floats.
    """
    nodes = list(all_nodes(model.graph))
    for node in nodes:
        if node.op_type in ("MatMulNBits", "MatMulBnb4"):
            bits = _integer_attribute(node, "bits", 4)
            return "int8-weights" if bits == 8 else f"int{bits}"
    if integer_operator(model.graph) is not None:
        return "int8"

    quantized = _narrowest_quantized_type(model)
    quantizes_values = any(node.op_type == "QuantizeLinear" for node in nodes)
    if quantized == "int8" and not quantizes_values:
        return "int8-weights"
    if quantized is not None:
        return quantized

    elements: Counter[int] = Counter()
    for tensor in all_tensors(model):
        elements[tensor.data_type] += math.prod(tensor.dims)
    return "fp16" if elements[onnx.TensorProto.FLOAT16] > elements[onnx.TensorProto.FLOAT] else None


def _narrowest_quantized_type(model: onnx.ModelProto) -> str | None:
    """Among those of the `QuantizeLinear` and `DequantizeLinear` nodes. None if there is no such node."""
    stored_types = {tensor.name: tensor.data_type for tensor in all_tensors(model)}
    used_types = []
    for node in all_nodes(model.graph):
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            stored_types[node.output[0]] = node.attribute[0].t.data_type
        elif node.op_type == "DequantizeLinear":
            used_types += [stored_types[name] for name in node.input if name and name in stored_types]
        elif node.op_type == "QuantizeLinear":
            output_type = _integer_attribute(node, "output_dtype", 0) or onnx.TensorProto.UINT8
            zero_point = "".join(node.input[2:])
            used_types.append(stored_types.get(zero_point, output_type) if zero_point else output_type)

    type_names = [onnx.TensorProto.DataType.Name(each) for each in used_types]
    for precision, part_of_name in _QUANTIZED_TYPES.items():
        if any(part_of_name in name for name in type_names):
            return precision
    return None


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _integer_attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), default)
