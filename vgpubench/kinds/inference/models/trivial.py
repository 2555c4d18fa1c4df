"""The model that does nothing, with which the harness measures itself."""

import numpy as np
import onnx

from vgpubench.kinds.inference.models.graph import Graph
from vgpubench.kinds.inference.models.model import Facts, Model, cached_model, cached_network
from vgpubench.kinds.inference.runner.job import SEQUENCE
from vgpubench.schema.base import fingerprint


def null_model(like: Facts) -> Model:
    """Takes and returns the same tensors, and does no work: it repeats each sample's first value."""

    def build() -> tuple[onnx.ModelProto, Facts]:
        graph, first = Graph("null", like.signature), like.signature.inputs[0]
        axes = range(1, len(first.shape) + 1)
        bounds = (graph.integers(*[0] * len(axes)), graph.integers(*[1] * len(axes)), graph.integers(*axes))
        values, sizes = graph.op("Slice", first.name, *bounds), graph.op("Shape", first.name)
        for output in like.signature.outputs:
            leading = 1 + (SEQUENCE in output.shape)
            taken = graph.op("Slice", sizes, graph.integers(0), graph.integers(leading))
            shape = graph.op("Concat", taken, graph.integers(*output.shape[leading - 1 :]), axis=0)
            x = graph.op("Cast", values, to=onnx.TensorProto.FLOAT)
            x = graph.op("Expand", graph.op("Reshape", x, graph.integers(-1, *[1] * len(output.shape))), shape)
            graph.op("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(output.dtype)), output=output.name)
        return graph.model, like

    return cached_model(f"null-{fingerprint(like)}", build)


def null_network(like: Facts) -> Model:
    """The null model, for the `pytorch` provider."""
    description = {"kind": "null", "outputs": [tensor.model_dump() for tensor in like.signature.outputs]}
    return cached_network(f"null-{fingerprint(like)}", lambda _: (description, like))
