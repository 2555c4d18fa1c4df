"""Converts an FP32 ONNX model to FP16 or to calibrated INT8, in the forms that TensorRT accepts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import (
    Model,
    ModelMetadata,
    cached_onnx_model,
    needs_external_data,
    save_onnx,
)
from vgpubench.kinds.inference.models.samples import Samples, feeds
from vgpubench.kinds.inference.runner.job import MODEL_FILE
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint
from vgpubench.scratch import scratch_folder

_PER_CHANNEL_OPSET = 13
"""The first opset that can give each channel a quantization scale of its own."""
_PRODUCT_OPS = ["Conv", "Gemm", "MatMul"]
_SUM_AND_POOLING_OPS = ["Add", "MaxPool", "GlobalAveragePool"]


def fp16_model(model: Model, progress: Progress) -> Model:
    """The model in FP16. Its inputs and outputs keep their types, so the harness sends the same bytes."""

    def build() -> tuple[onnx.ModelProto, ModelMetadata]:
        with progress.task("Converting to FP16"), _converting_to("FP16"):
            return _convert_to_fp16(model), model.metadata

    return cached_onnx_model(f"fp16-{fingerprint(model.folder.name)}", build)


def int8_model(model: Model, calibration: Samples, for_tensorrt: bool, progress: Progress) -> Model:
    """The model in INT8, with explicit, symmetric quantization and its biases left in FP32."""
    # Often only the inputs of convolutions and matrix products may be quantized. A transformer's sums have outliers
    # that 8 bits cannot hold, and TensorRT fuses a product with the sum and the activation after it only if nothing
    # is quantized between them. The CPU, though, runs a convolution in INT8 only if its output is quantized too.
    only_product_inputs = for_tensorrt or model.metadata.task != "images"

    def build() -> tuple[onnx.ModelProto, ModelMetadata]:
        with progress.task("Calibrating INT8") as update, _converting_to("INT8"):
            return _quantize(model, calibration, only_product_inputs, update), model.metadata

    prefix = "int8-products" if only_product_inputs else "int8"
    return cached_onnx_model(f"{prefix}-{fingerprint(model.folder.name, calibration.folder.name)}", build)


def _convert_to_fp16(model: Model) -> onnx.ModelProto:
    from onnxruntime.quantization.onnx_model import ONNXModel
    from onnxruntime.transformers.float16 import convert_float_to_float16

    fp32 = onnx.load(model.path)
    # TensorRT takes uint8 only if it is first cast to FP32, so those casts stay as they are.
    uint8_inputs = {tensor.name for tensor in model.metadata.signature.inputs if tensor.dtype == "uint8"}
    uint8_casts = [node.name for node in fp32.graph.node if node.op_type == "Cast" and node.input[0] in uint8_inputs]
    fp16: onnx.ModelProto = convert_float_to_float16(
        fp32, keep_io_types=True, node_block_list=uint8_casts, disable_shape_infer=needs_external_data(fp32)
    )
    ONNXModel(fp16).topological_sort()
    return fp16


def _quantize(model: Model, calibration: Samples, only_product_inputs: bool, update: Update) -> onnx.ModelProto:
    from onnxruntime import quantization

    options: dict[str, object] = {"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False}
    if only_product_inputs:
        op_types = _PRODUCT_OPS
        options["MatMulConstBOnly"] = True
        options["OpTypesToExcludeOutputQuantization"] = _PRODUCT_OPS
    else:
        op_types = _PRODUCT_OPS + _SUM_AND_POOLING_OPS

    # The quantizer writes files beside its input, so it gets a copy outside the cache.
    with scratch_folder() as folder:
        fp32_file = folder / MODEL_FILE
        int8_file = folder / "int8.onnx"
        fp32 = onnx.load(model.path)
        external_data = needs_external_data(fp32)
        save_onnx(_with_per_channel_opset(fp32), fp32_file)
        del fp32  # the quantizer loads its own copy, and a model can take gigabytes

        quantization.quantize_static(
            fp32_file,
            int8_file,
            _CalibrationReader(model, calibration, update),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=op_types,
            per_channel=True,
            activation_type=quantization.QuantType.QInt8,
            weight_type=quantization.QuantType.QInt8,
            use_external_data_format=external_data,
            extra_options=options,
        )
        return onnx.load(int8_file)


def _with_per_channel_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    version = next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))
    if version >= _PER_CHANNEL_OPSET:
        return model
    return onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)


class _CalibrationReader:
    """Gives the quantizer one sample at a time. ONNX Runtime takes any class with `get_next` as a reader."""

    def __init__(self, model: Model, samples: Samples, update: Update) -> None:
        self._feeds = feeds(model, samples)
        self._total = samples.count
        self._given = 0
        self._update = update

    def get_next(self) -> dict[str, Any] | None:
        self._update(self._given, self._total)
        self._given += 1
        return next(self._feeds, None)


@contextmanager
def _converting_to(precision: str) -> Iterator[None]:
    """Silence ONNX Runtime's tools, which give advice on the root logger, and explain their failures."""
    logging.disable(logging.WARNING)
    try:
        yield
    except OSError:
        raise  # a full disk, which the cache explains
    except Exception as error:
        raise InputError(f"The model cannot be converted to {precision}: {error}\nSet `precision: fp32`.") from error
    finally:
        logging.disable(logging.NOTSET)
