"""A user's `torch.export` file as a network."""

from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind, TensorArgument
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree


class ExportedNetwork:
    """Takes the program's input tensors as a flat list, and returns its outputs as one. FP16 is PyTorch's autocast."""

    def __init__(self, path: Path, device: Any, precision: str) -> None:
        self.program = move_to_device_pass(torch.export.load(path), device)
        self._device_type = device.type
        self._autocast = precision == "fp16"
        self._module = self.program.module()
        if self._autocast:
            _drop_type_assertions(self._module)

        self._arguments = []
        for specification in self.program.graph_signature.input_specs:
            if specification.kind == InputKind.USER_INPUT:
                self._arguments.append(specification.arg)
        # Triton needs a dimension besides the batch, so a tensor with one value for each sample travels as a column.
        self._flat_inputs = [traced.dim() == 1 for traced in self.traced_inputs().values()]

    def traced_inputs(self) -> dict[str, Any]:
        """By name, a stand-in for each input tensor that has its type and its sizes. An open size is symbolic."""
        traced = {node.name: node.meta.get("val") for node in self.program.graph.nodes}
        return {one.name: traced[one.name] for one in self._arguments if isinstance(one, TensorArgument)}

    def __call__(self, *tensors: Any) -> list[Any]:
        traced = zip(tensors, self._flat_inputs, strict=True)
        remaining = (tensor.flatten() if is_flat else tensor for tensor, is_flat in traced)
        values = []
        for argument in self._arguments:
            # An argument that is no tensor was fixed at its example's value by the export.
            values.append(next(remaining) if isinstance(argument, TensorArgument) else argument.value)
        positional, named = pytree.tree_unflatten(values, self.program.call_spec.in_spec)

        with torch.autocast(self._device_type, torch.float16, enabled=self._autocast):
            returned = self._module(*positional, **named)

        outputs = []
        for output in pytree.tree_leaves(returned):
            if isinstance(output, torch.Tensor):
                outputs.append(_as_triton_output(output))
        return outputs


def _as_triton_output(output: Any) -> Any:
    """Floats become FP32, and one value for each sample becomes a column."""
    if output.is_floating_point():
        output = output.float()
    return output.unsqueeze(1) if output.dim() == 1 else output


def _drop_type_assertions(module: Any) -> None:
    """The export asserts the types that it saw before each cast, and autocast changes those types."""
    for node in list(module.graph.nodes):
        if "_assert_tensor_metadata" in str(node.target):
            module.graph.erase_node(node)
    module.recompile()
