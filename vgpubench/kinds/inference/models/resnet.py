"""ResNet v1.5 for ONNX Runtime and for PyTorch, from weights in the layout of `microsoft/resnet-50`."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.graph import Graph, Weights
from vgpubench.kinds.inference.runner.job import Signature, Tensor

IMAGE_SIZE = 224
_MEAN = np.array([0.485, 0.456, 0.406])
_DEVIATION = np.array([0.229, 0.224, 0.225])
_NORM_EPSILON = 1e-5


def build_resnet(config: dict[str, Any], weights: Weights) -> onnx.ModelProto:
    """Takes uint8 pixels and normalises them itself, which saves three quarters of the bytes sent."""
    blocks = _blocks(config)
    classes = len(weights["classifier.1.bias"])
    graph = Graph(
        "resnet",
        Signature(
            inputs=(Tensor(name="pixels", dtype="uint8", shape=(IMAGE_SIZE, IMAGE_SIZE, 3)),),
            outputs=(Tensor(name="logits", dtype="float32", shape=(classes,)),),
        ),
    )

    def convolve(x: str, name: str, stride: int = 1) -> str:
        kernel, bias = _folded(weights, name)
        pads = [kernel.shape[-1] // 2] * 4
        return graph.op("Conv", x, graph.constant(kernel), graph.constant(bias), strides=[stride] * 2, pads=pads)

    x = graph.op("Cast", "pixels", to=onnx.TensorProto.FLOAT)  # TensorRT wants this first
    x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
    x = graph.op("Sub", x, graph.constant((255 * _MEAN).reshape(1, 3, 1, 1)))
    x = graph.op("Mul", x, graph.constant((1 / (255 * _DEVIATION)).reshape(1, 3, 1, 1)))
    x = graph.op("Relu", convolve(x, "resnet.embedder.embedder", stride=2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for name, stride in blocks.items():
        y = graph.op("Relu", convolve(x, f"{name}.layer.0"))
        y = graph.op("Relu", convolve(y, f"{name}.layer.1", stride))
        y = convolve(y, f"{name}.layer.2")
        if f"{name}.shortcut.convolution.weight" in weights:
            x = convolve(x, f"{name}.shortcut", stride)
        x = graph.op("Relu", graph.op("Add", y, x))
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    classifier = [graph.constant(weights[f"classifier.1.{part}"]) for part in ("weight", "bias")]
    graph.op("Gemm", x, *classifier, transB=1, output="logits")
    return graph.model


def resnet_for_pytorch(config: dict[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    """The description and the weights of the `pytorch` provider's network."""
    blocks = _blocks(config)
    convolutions = {"stem": "resnet.embedder.embedder"}
    for number, block in enumerate(blocks):
        for position, part in enumerate(("reduce", "middle", "expand")):
            convolutions[f"block{number}.{part}"] = f"{block}.layer.{position}"
        if f"{block}.shortcut.convolution.weight" in weights:
            convolutions[f"block{number}.shortcut"] = f"{block}.shortcut"

    renamed = {
        "mean": (255 * _MEAN).astype(np.float32),
        "scale": (1 / (255 * _DEVIATION)).astype(np.float32),
        "classifier.weight": weights["classifier.1.weight"],
        "classifier.bias": weights["classifier.1.bias"],
    }
    for ours, theirs in convolutions.items():
        renamed[f"{ours}.weight"], renamed[f"{ours}.bias"] = _folded(weights, theirs)
    return {"kind": "resnet", "strides": list(blocks.values())}, renamed


def _blocks(config: dict[str, Any]) -> dict[str, int]:
    """By the name of each bottleneck block's weights, its stride."""
    if config.get("layer_type", "bottleneck") != "bottleneck" or config.get("downsample_in_first_stage"):
        raise ValueError("only ResNet v1.5 with bottleneck layers is supported")
    strides = {}
    for stage, depth in enumerate(config["depths"]):
        for layer in range(depth):
            downsamples = stage > 0 and layer == 0
            strides[f"resnet.encoder.stages.{stage}.layers.{layer}"] = 2 if downsamples else 1
    return strides


def _folded(weights: Weights, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A convolution's kernel and bias, with its batch normalisation folded in."""
    norm = f"{name}.normalization"
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
    kernel = weights[f"{name}.convolution.weight"] * scale[:, None, None, None]
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return kernel, bias
