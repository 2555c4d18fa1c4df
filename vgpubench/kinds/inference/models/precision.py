"""FP16 and calibrated INT8 forms of an FP32 model, in the forms that TensorRT accepts."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import Facts, Model, cached_model, is_large, save
from vgpubench.kinds.inference.models.samples import Samples, feeds
from vgpubench.kinds.inference.runner.job import MODEL_FILE
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint

_PER_CHANNEL_OPSET = 13
_PRODUCTS = ["Conv", "Gemm", "MatMul"]


def fp16_model(model: Model, progress: Progress) -> Model:
    """Inputs and outputs keep their types, so the harness sends the same bytes."""

    def build() -> tuple[onnx.ModelProto, Facts]:
        from onnxruntime.quantization.onnx_model import ONNXModel
        from onnxruntime.transformers.float16 import convert_float_to_float16

        with progress.task("Converting to FP16"), _converting("FP16"):
            source = onnx.load(model.path)
            pixels = {tensor.name for tensor in model.facts.signature.inputs if tensor.dtype == "uint8"}
            # TensorRT takes uint8 only if it is first cast to FP32.
            kept = [node.name for node in source.graph.node if node.op_type == "Cast" and node.input[0] in pixels]
            converted = convert_float_to_float16(
                source, keep_io_types=True, node_block_list=kept, disable_shape_infer=is_large(source)
            )
            ONNXModel(converted).topological_sort()
        return converted, model.facts

    return cached_model(f"fp16-{fingerprint(model.folder.name)}", build)


def int8_model(model: Model, calibration: Samples, for_tensorrt: bool, progress: Progress) -> Model:
    """Explicit, symmetric quantization with biases left in FP32."""
    # A transformer's sums have outliers that 8 bits cannot hold. TensorRT fuses a product with the sum and the
    # activation after it only if nothing is quantized between them. The CPU needs a convolution's output quantized.
    only_inputs_of_products = for_tensorrt or model.facts.task != "images"

    def build() -> tuple[onnx.ModelProto, Facts]:
        from onnxruntime import quantization

        with progress.task("Calibrating INT8") as update, _converting("INT8"), tempfile.TemporaryDirectory() as folder:
            batches = enumerate(feeds(model, calibration))

            class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
                def get_next(self) -> object:
                    done, feed = next(batches, (calibration.count, None))
                    update(done, calibration.count)
                    return feed

            source = onnx.load(model.path)
            large = is_large(source)
            if next(o.version for o in source.opset_import if o.domain in ("", "ai.onnx")) < _PER_CHANNEL_OPSET:
                source = onnx.version_converter.convert_version(source, _PER_CHANNEL_OPSET)
            save(source, Path(folder, MODEL_FILE))  # the tool writes beside its input
            del source
            options: dict[str, object] = {"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False}
            kinds = [*_PRODUCTS, "Add", "MaxPool", "GlobalAveragePool"]
            if only_inputs_of_products:
                kinds = _PRODUCTS
                options |= {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": _PRODUCTS}
            quantization.quantize_static(
                Path(folder, MODEL_FILE),
                Path(folder, "int8.onnx"),
                Reader(),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=kinds,
                per_channel=True,
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                use_external_data_format=large,
                extra_options=options,
            )
            return onnx.load(Path(folder, "int8.onnx")), model.facts

    source = fingerprint(model.folder.name, calibration.folder.name)
    return cached_model(f"int8-products-{source}" if only_inputs_of_products else f"int8-{source}", build)


@contextmanager
def _converting(precision: str) -> Iterator[None]:
    logging.disable(logging.WARNING)  # the tools advise on the root logger
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise InputError(f"The model cannot be converted to {precision}: {error}\nSet `precision: fp32`.") from error
    finally:
        logging.disable(logging.NOTSET)
