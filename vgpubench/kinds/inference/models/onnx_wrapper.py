"""Loads a user's ONNX file, and wraps its graph in inputs and outputs that Triton and TensorRT can serve.

The new ones have a leading batch dimension, and names that TensorRT's shape profiles can spell (they cannot hold a
colon). `onnx_files` and `mlperf_files` decide what they are.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.external_data import external_files, load_external_data
from vgpubench.kinds.inference.models.graph import element_type, value_info
from vgpubench.kinds.inference.models.model import save_onnx
from vgpubench.kinds.inference.models.samples import quiet_session_options
from vgpubench.kinds.inference.models.shapes import DeclaredShape, is_plain_number
from vgpubench.kinds.inference.runner.job import MODEL_FILE, SEQUENCE, Signature, Tensor
from vgpubench.schema.base import fingerprint
from vgpubench.scratch import scratch_folder

_LFS_POINTER = b"version https://git-lfs"
_CODE_OR_SOURCE_LINE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ :|\S+\.(?:cc|h):\d+ .*?\)(?: const)? ")
_MIN_IR_VERSION = 4
"""Before this version, every initializer must also be listed as an input."""
_AS_IN_THE_INPUT = 0
"""In the shape that a Reshape is given."""


def load_onnx(path: Path, external_data: bool) -> onnx.ModelProto:
    """Read the file. Without `external_data`, weights that it keeps in other files are not read."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except Exception as error:  # protobuf's and onnx's errors share no base
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise InputError(f"{path} is only Git's pointer to the model. `git lfs pull` fetches that.") from error
        raise InputError(f"{path} is not an ONNX model, or only a part of one: {error}. Fetch it again.") from error
    if not model.graph.output or not required_inputs(model):
        raise InputError(f"{path} is not an ONNX model with inputs and outputs.")
    if external_data:
        load_external_data(model, path)
    return model


def onnx_digest(path: Path) -> str:
    """A digest of the file, and of any other files in which it keeps its weights."""
    weight_files = external_files(load_onnx(path, external_data=False), path)
    if not weight_files:
        return file_digest(path)
    return fingerprint([file_digest(file) for file in (path, *weight_files)])


def required_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must supply. Older files list their initializers as inputs too."""
    initializers = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in initializers]


def declared_shape(value: onnx.ValueInfoProto) -> DeclaredShape:
    """The shape that the file states for an input."""
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim)


def input_dtype(value: onnx.ValueInfoProto, path: Path) -> str:
    """NumPy's name for the type of an input of the file at `path`."""
    onnx_type = value.type.tensor_type.elem_type
    if onnx_type != onnx.TensorProto.UNDEFINED:
        dtype = helper.tensor_dtype_to_np_dtype(onnx_type)
        if is_plain_number(dtype):
            return str(dtype.name)
    raise InputError(
        f"{path}: the input {value.name!r} is not a tensor of plain numbers. Export the model with inputs of floats or "
        "integers. One that takes a string can be measured from a Triton repository."
    )


def has_dynamic_batch(value: onnx.ValueInfoProto) -> bool:
    """Whether the input's first dimension can have any size."""
    return declared_shape(value)[:1] == (None,)


class OnnxWrapper:
    """A user's model while it gets its new inputs and outputs. Add them all, then call `finish`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = load_onnx(path, external_data=True)
        self.original_inputs = required_inputs(self.model)
        self._input_nodes: list[onnx.NodeProto] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self._open_outputs: list[Tensor] = []

    def dtype_of(self, value: onnx.ValueInfoProto) -> str:
        """NumPy's name for the type of an original input."""
        return input_dtype(value, self.path)

    def add_input(self, tensor: Tensor, original_name: str, reshape_to: Sequence[int] | None = None) -> None:
        """Add an input that is passed on to an original one."""
        self.add_preprocessed_input(tensor, [self._connect(tensor.name, original_name, reshape_to)])

    def add_preprocessed_input(self, tensor: Tensor, nodes: Sequence[onnx.NodeProto]) -> None:
        """Add an input, with the nodes that compute an original input from it."""
        self._inputs.append(tensor)
        self._input_nodes.extend(nodes)

    def add_output(self, tensor: Tensor, original_name: str) -> None:
        """Add an output that gives a value of the original graph, with the batch as its first dimension."""
        reshape_to = None if SEQUENCE in tensor.shape else (-1, *tensor.shape)
        self._outputs.append(tensor)
        self.model.graph.node.append(self._connect(original_name, tensor.name, reshape_to))

    def add_open_output(self, tensor: Tensor, original_name: str, has_batch: bool) -> None:
        """Add an output of any size, which gives a value of the original graph as one flat row for each sample."""
        rows = _AS_IN_THE_INPUT if has_batch else 1
        self._open_outputs.append(tensor)
        self.model.graph.node.append(self._connect(original_name, tensor.name, (rows, -1)))

    def add_constant(self, name: str, value: NDArray[Any]) -> str:
        """Add an initializer, and return its name, which has a prefix that sets it apart from the user's."""
        prefixed_name = f"vgpubench_{name}"
        self.model.graph.initializer.append(numpy_helper.from_array(value, prefixed_name))
        return prefixed_name

    def finish(self) -> Signature:
        """Replace the graph's inputs and outputs with the added ones."""
        self.model.ir_version = max(self.model.ir_version, _MIN_IR_VERSION)
        graph = self.model.graph

        nodes = [*self._input_nodes, *graph.node]  # ONNX wants them in topological order
        del graph.node[:]
        graph.node.extend(nodes)

        del graph.input[:]
        graph.input.extend(value_info(tensor) for tensor in self._inputs)
        del graph.output[:]
        graph.output.extend(value_info(tensor) for tensor in self._outputs)
        for tensor in self._open_outputs:
            dims = ["batch", f"{tensor.name}_size"]
            graph.output.append(helper.make_tensor_value_info(tensor.name, element_type(tensor), dims))
        return Signature(
            inputs=tuple(self._inputs), outputs=tuple(self._outputs), open_outputs=tuple(self._open_outputs)
        )

    def _connect(self, source: str, target: str, reshape_to: Sequence[int] | None) -> onnx.NodeProto:
        if reshape_to is None:
            return helper.make_node("Identity", [source], [target])
        shape = self.add_constant(target, np.array(reshape_to, np.int64))
        return helper.make_node("Reshape", [source, shape], [target])


class TrialSession:
    """Runs a user's model on the CPU, to learn what its file need not declare, such as its outputs' shapes."""

    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        """`path` is the user's file, for messages."""
        self._path = path
        copy = onnx.ModelProto()
        copy.CopyFrom(model)  # saving a large model moves its weights out of it
        with scratch_folder() as folder:
            file = folder / MODEL_FILE
            save_onnx(copy, file)
            try:
                self._session = onnxruntime.InferenceSession(
                    str(file), quiet_session_options(), providers=["CPUExecutionProvider"]
                )
            except Exception as error:  # its errors have no common base
                mend = f"Export it with ONNX's own operators, in an opset that release {onnxruntime.__version__} has."
                reason = _reason(error).replace(str(file), str(path))
                raise InputError(f"ONNX Runtime cannot load {path}: {reason}\n{mend}") from error

    def run(self, feed: dict[str, NDArray[Any]]) -> list[Any]:
        """All the outputs, in the graph's order."""
        try:
            return list(self._session.run(None, feed))
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot run {self._path}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    """ONNX Runtime's message, without its status code and the place in its source."""
    return " ".join(_CODE_OR_SOURCE_LINE.sub("", str(error)).split())
