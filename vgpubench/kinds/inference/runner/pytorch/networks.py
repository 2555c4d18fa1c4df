"""The networks that the `pytorch` provider serves. Each takes a batch's input tensors and returns its outputs."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from vgpubench.kinds.inference.runner.pytorch.exported import ExportedNetwork
from vgpubench.kinds.inference.runner.pytorch.files import NETWORK_FILE, PROGRAM_FILE, WEIGHTS_FILE

Network = Callable[..., Sequence[Any]]

_FLOAT_TYPES = {"fp32": torch.float32, "fp16": torch.float16}


def load_network(folder: Path, device: Any, precision: str) -> Network:
    """The network in a model's folder, with its weights on the device."""
    description = json.loads((folder / NETWORK_FILE).read_bytes())
    architecture = description["kind"]
    if architecture == "null":
        return NullNetwork(description["outputs"])
    if architecture == "exported":
        return ExportedNetwork(folder / PROGRAM_FILE, device, precision)

    weights = {}
    with np.load(folder / WEIGHTS_FILE) as stored:
        for name, values in stored.items():
            weights[name] = torch.from_numpy(values).to(device, _FLOAT_TYPES[precision])
    if architecture == "resnet":
        return ResNet(description, weights)
    return Bert(description, weights)


class ResNet:
    """ResNet v1.5 on uint8 pixels, with each batch normalisation folded into its convolution."""

    def __init__(self, description: dict[str, Any], weights: dict[str, Any]) -> None:
        self._strides = description["strides"]
        self._weights = {}
        for name, values in weights.items():
            is_kernel = values.dim() == 4
            # Tensor cores want the channels last, which is also how the pixels arrive.
            self._weights[name] = values.contiguous(memory_format=torch.channels_last) if is_kernel else values

    def __call__(self, pixels: Any) -> list[Any]:
        weights = self._weights
        x = (pixels.to(weights["mean"].dtype) - weights["mean"]) * weights["scale"]
        x = x.permute(0, 3, 1, 2)
        x = self._convolve(x, "stem", stride=2).relu_()
        x = functional.max_pool2d(x, kernel_size=3, stride=2, padding=1)
        for number, stride in enumerate(self._strides):
            x = self._bottleneck(x, f"block{number}", stride)
        features = x.mean(dim=(2, 3))
        logits = functional.linear(features, weights["classifier.weight"], weights["classifier.bias"])
        return [logits.float()]

    def _bottleneck(self, x: Any, block: str, stride: int) -> Any:
        path = self._convolve(x, f"{block}.reduce").relu_()
        path = self._convolve(path, f"{block}.middle", stride).relu_()
        path = self._convolve(path, f"{block}.expand")
        if f"{block}.shortcut.weight" in self._weights:
            x = self._convolve(x, f"{block}.shortcut", stride)
        return path.add_(x).relu_()

    def _convolve(self, x: Any, name: str, stride: int = 1) -> Any:
        kernel = self._weights[f"{name}.weight"]
        bias = self._weights[f"{name}.bias"]
        return functional.conv2d(x, kernel, bias, stride, padding=kernel.shape[-1] // 2)


class Bert:
    """BERT or DistilBERT for question answering, on sequences of any length."""

    def __init__(self, description: dict[str, Any], weights: dict[str, Any]) -> None:
        self._layers = description["layers"]
        self._heads = description["heads"]
        self._epsilon = description["epsilon"]
        self._weights = weights

    def __call__(self, token_ids: Any, attention_mask: Any, token_types: Any = None) -> list[Any]:
        length = token_ids.shape[1]
        x = functional.embedding(token_ids, self._weights["words"]) + self._weights["positions"][:length]
        if token_types is not None:
            x = x + functional.embedding(token_types, self._weights["token_types"])
        x = self._normalise(x, "embedding_norm")

        may_attend = attention_mask.bool()[:, None, None, :]
        for number in range(self._layers):
            layer = f"layer{number}"
            attended = self._linear(self._attend(x, may_attend, layer), f"{layer}.attention_out")
            x = self._normalise(attended + x, f"{layer}.attention_norm")
            expanded = functional.gelu(self._linear(x, f"{layer}.expand"))
            contracted = self._linear(expanded, f"{layer}.contract")
            x = self._normalise(contracted + x, f"{layer}.output_norm")

        start_logits, end_logits = self._linear(x, "answer").float().unbind(dim=2)
        return [start_logits, end_logits]

    def _attend(self, x: Any, may_attend: Any, layer: str) -> Any:
        batch, length, width = x.shape
        projected = self._linear(x, f"{layer}.query_key_value")
        by_head = projected.view(batch, length, 3, self._heads, width // self._heads)
        query, key, value = by_head.permute(2, 0, 3, 1, 4)
        context = functional.scaled_dot_product_attention(query, key, value, attn_mask=may_attend)
        return context.transpose(1, 2).reshape(batch, length, width)

    def _linear(self, x: Any, name: str) -> Any:
        return functional.linear(x, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _normalise(self, x: Any, name: str) -> Any:
        scale = self._weights[f"{name}.weight"]
        return functional.layer_norm(x, scale.shape, scale, self._weights[f"{name}.bias"], self._epsilon)


class NullNetwork:
    """Does no work, for the harness's ceiling. It fills every output with the sample's first value."""

    def __init__(self, outputs: list[dict[str, Any]]) -> None:
        self._outputs = outputs

    def __call__(self, *inputs: Any) -> list[Any]:
        first_input = inputs[0]
        batch = len(first_input)
        first_values = first_input.reshape(batch, -1)[:, 0].float()
        replies = []
        for output in self._outputs:
            # A negative size stands for the batch's sequence length.
            sequences = inputs[output.get("sequence_input", 0)]
            shape = [sequences.shape[1] if size < 0 else size for size in output["shape"]]
            column = first_values.to(getattr(torch, output["dtype"])).view(batch, *[1] * len(shape))
            replies.append(column.expand(batch, *shape))
        return replies
