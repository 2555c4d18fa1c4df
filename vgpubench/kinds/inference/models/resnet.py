"""ResNet v1.5 for ONNX Runtime and for PyTorch, from weights in the layout of `microsoft/resnet-50`."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from vgpubench.kinds.inference.models.graph import GraphBuilder, Weights
from vgpubench.kinds.inference.models.model import NetworkConfig
from vgpubench.kinds.inference.runner.job import Signature, Tensor

IMAGE_SIZE = 224
PIXELS = Tensor(name="pixels", dtype="uint8", shape=(IMAGE_SIZE, IMAGE_SIZE, 3))
"""The input. The model normalises the pixels itself, which saves three quarters of the bytes sent."""
CHANNELS_FIRST = [0, 3, 1, 2]
"""The permutation from NHWC to NCHW."""

# ImageNet's mean and standard deviation for each channel, for pixels from 0 to 255.
_PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406])
_PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225])
_BATCH_NORM_EPSILON = 1e-5
_STEM = "resnet.embedder.embedder"


def resnet_for_onnx(config: dict[str, Any], weights: Weights) -> onnx.ModelProto:
    """The ONNX model, from a checkpoint's `config.json` and weights."""
    strides = _block_strides(config)
    classes = len(weights["classifier.1.bias"])
    logits = Tensor(name="logits", dtype="float32", shape=(classes,))
    graph = GraphBuilder("resnet", Signature(inputs=(PIXELS,), outputs=(logits,)))

    def convolve(x: str, name: str, stride: int = 1) -> str:
        kernel, bias = _fold_batch_norm(weights, name)
        pads = [kernel.shape[-1] // 2] * 4
        return graph.op("Conv", x, graph.constant(kernel), graph.constant(bias), strides=[stride, stride], pads=pads)

    x = graph.op("Cast", PIXELS.name, to=onnx.TensorProto.FLOAT)  # TensorRT takes uint8 only if it is cast first
    x = graph.op("Transpose", x, perm=CHANNELS_FIRST)
    x = graph.op("Sub", x, graph.constant(_PIXEL_MEAN.reshape(1, 3, 1, 1)))
    x = graph.op("Mul", x, graph.constant(1 / _PIXEL_DEVIATION.reshape(1, 3, 1, 1)))

    x = graph.op("Relu", convolve(x, _STEM, stride=2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])

    for block, stride in strides.items():
        residual = graph.op("Relu", convolve(x, f"{block}.layer.0"))
        residual = graph.op("Relu", convolve(residual, f"{block}.layer.1", stride))
        residual = convolve(residual, f"{block}.layer.2")
        if _has_shortcut_convolution(weights, block):
            x = convolve(x, f"{block}.shortcut", stride)
        x = graph.op("Relu", graph.op("Add", residual, x))

    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    classifier_weight = graph.constant(weights["classifier.1.weight"])
    classifier_bias = graph.constant(weights["classifier.1.bias"])
    graph.op("Gemm", x, classifier_weight, classifier_bias, transB=1, output=logits.name)
    return graph.model


def resnet_for_pytorch(config: dict[str, Any], weights: Weights) -> tuple[NetworkConfig, Weights]:
    """The configuration of the `pytorch` provider's network, and the weights under the names of its modules."""
    strides = _block_strides(config)
    checkpoint_names = {"stem": _STEM}
    for number, block in enumerate(strides):
        checkpoint_names[f"block{number}.reduce"] = f"{block}.layer.0"
        checkpoint_names[f"block{number}.middle"] = f"{block}.layer.1"
        checkpoint_names[f"block{number}.expand"] = f"{block}.layer.2"
        if _has_shortcut_convolution(weights, block):
            checkpoint_names[f"block{number}.shortcut"] = f"{block}.shortcut"

    renamed = {
        "mean": _PIXEL_MEAN.astype(np.float32),
        "scale": (1 / _PIXEL_DEVIATION).astype(np.float32),
        "classifier.weight": weights["classifier.1.weight"],
        "classifier.bias": weights["classifier.1.bias"],
    }
    for module, checkpoint_name in checkpoint_names.items():
        kernel, bias = _fold_batch_norm(weights, checkpoint_name)
        renamed[f"{module}.weight"] = kernel
        renamed[f"{module}.bias"] = bias
    return {"kind": "resnet", "strides": list(strides.values())}, renamed


def _block_strides(config: dict[str, Any]) -> dict[str, int]:
    """The stride of each bottleneck block, by the block's name in the checkpoint."""
    if config.get("layer_type", "bottleneck") != "bottleneck" or config.get("downsample_in_first_stage"):
        raise ValueError("only ResNet v1.5 with bottleneck layers is supported")
    strides = {}
    for stage, depth in enumerate(config["depths"]):
        for layer in range(depth):
            downsamples = stage > 0 and layer == 0
            strides[f"resnet.encoder.stages.{stage}.layers.{layer}"] = 2 if downsamples else 1
    return strides


def _has_shortcut_convolution(weights: Weights, block: str) -> bool:
    return f"{block}.shortcut.convolution.weight" in weights


def _fold_batch_norm(weights: Weights, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A convolution's kernel and bias, with the batch normalisation that follows it folded in."""
    norm = f"{name}.normalization"
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
    kernel = weights[f"{name}.convolution.weight"] * scale[:, None, None, None]
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return kernel, bias
