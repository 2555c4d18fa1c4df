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


class Graph:
    def __init__(self, name: str, signature: Signature) -> None:
        graph = helper.make_graph(
            [], name, [value_info(t) for t in signature.inputs], [value_info(t) for t in signature.outputs]
        )
        self.model: onnx.ModelProto = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
        )

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        name = f"{kind}{len(self.model.graph.node)}"
        output = output or f"{name}_out"
        self.model.graph.node.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output


def value_info(tensor: Tensor) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["batch", *("sequence" if n == SEQUENCE else n for n in tensor.shape)]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
    return helper.make_tensor_value_info(tensor.name, element, shape)
