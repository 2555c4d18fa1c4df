"""A small builder for ONNX graphs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from vgpubench.kinds.inference.runner.job import SEQUENCE, Signature, Tensor

Weights = Mapping[str, NDArray[np.float32]]

_OPSET = 17  # the first with LayerNormalization, and within what TensorRT 8.6 reads
_IR_VERSION = 8


class GraphBuilder:
    """Adds nodes and constants to an empty model. Each method returns the name of the value that it adds.

    Nodes and constants are numbered as they are added, so the order of the calls is part of the model's file.
    """

    def __init__(self, name: str, signature: Signature) -> None:
        inputs = [value_info(tensor) for tensor in signature.inputs]
        outputs = [value_info(tensor) for tensor in signature.outputs]
        graph = helper.make_graph([], name, inputs, outputs)
        opset = helper.make_opsetid("", _OPSET)
        self.model: onnx.ModelProto = helper.make_model(graph, opset_imports=[opset], ir_version=_IR_VERSION)

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        """Add an initializer."""
        name = f"constant{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        """Add an INT64 vector, which is how operators take shapes, axes and indices."""
        return self.constant(values, np.int64)

    def op(self, op_type: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Add a node. Give `output` if its result is one of the model's outputs."""
        name = f"{op_type}{len(self.model.graph.node)}"
        output = output or f"{name}_out"
        self.model.graph.node.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output


def value_info(tensor: Tensor) -> onnx.ValueInfoProto:
    """Declare a model's input or output, with a dynamic batch dimension in front."""
    sample_dims: list[str | int] = ["sequence" if size == SEQUENCE else size for size in tensor.shape]
    return helper.make_tensor_value_info(tensor.name, element_type(tensor), ["batch", *sample_dims])


def element_type(tensor: Tensor) -> int:
    """ONNX's number for the tensor's data type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
