"""Triton's configuration for one model on one tenant, and how its TensorRT engine is built."""

from dataclasses import dataclass, replace
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.runner.job import SEQUENCE, Engine, Precision, Serving, Signature, Tensor
from vgpubench.schema.providers import Provider
from vgpubench.shipped import shipped

GRAPH_LENGTH_STEP = 32
"""A CUDA graph fits one shape only, so a plan's sequences are padded to a multiple of this many tokens."""

_WORKSPACE_MIB = 2048
_BACKENDS = {"tensorrt-plan": "tensorrt", "pytorch": "python"}
_PRECISION_FLAGS = {"fp32": (), "fp16": ("--fp16",), "int8": ("--int8", "--fp16")}
_SMALL_IMAGE_BATCH = 32
_SMALL_SEQUENCE_BATCH = 8
"""Launching kernels costs most in small batches, so each up to these sizes gets a graph. So does the full batch."""


@dataclass(frozen=True)
class ModelSetup:
    """All that decides a Triton configuration."""

    signature: Signature
    serving: Serving
    provider: Provider
    on_gpu: bool
    precision: Precision
    cores: int
    engine_folder: str | None = None
    cuda_graphs: bool = False


def triton_config(setup: ModelSetup, warm_up: bool = False) -> str:
    """With `warm_up`, Triton runs one inference before it is ready."""
    # On a GPU the CPU only runs the few shape operations that stay there.
    threads = 1 if setup.on_gpu else max(setup.cores // setup.serving.instances, 1)
    return _template().render(
        setup=setup,
        backend=_BACKENDS.get(setup.provider, "onnxruntime"),
        threads=threads,
        tensorrt=_tensorrt_parameters(setup) if setup.provider == "tensorrt" else {},
        graphs=_graph_shapes(setup) if setup.cuda_graphs else [],
        warm_up=warm_up,
    )


def engine_of(setup: ModelSetup) -> Engine | None:
    """None for a provider that needs no engine."""
    if setup.engine_folder is None:
        return None
    if setup.provider == "tensorrt":
        one_instance = setup.serving.model_copy(update={"instances": 1})
        config = triton_config(replace(setup, serving=one_instance), warm_up=True)
        return Engine(folder=setup.engine_folder, build_config=config)
    arguments = [f"--{bound}Shapes={shapes}" for bound, shapes in _profile(setup).items()]
    arguments.append(f"--memPoolSize=workspace:{_WORKSPACE_MIB}")
    return Engine(
        folder=setup.engine_folder,
        trtexec_arguments=tuple(arguments),
        precision_flags=_PRECISION_FLAGS[setup.precision],
    )


def _tensorrt_parameters(setup: ModelSetup) -> dict[str, str]:
    parameters = {
        # Triton sets one precision flag only. From TensorRT 10 on, a model's own quantization nodes make their
        # layers INT8 without one, and FP16 is then what the other layers run in.
        "precision_mode": "FP32" if setup.precision == "fp32" else "FP16",
        "max_workspace_size_bytes": str(_WORKSPACE_MIB << 20),
        "trt_engine_cache_enable": "1",
        "trt_engine_cache_path": str(setup.engine_folder),
    }
    for bound, shapes in _profile(setup).items():
        parameters[f"trt_profile_{bound}_shapes"] = shapes
    return parameters


def _profile(setup: ModelSetup) -> dict[str, str]:
    """The shapes that the engine takes. Outside them, ONNX Runtime would rebuild it in the middle of a run."""
    batch_size = setup.serving.batch_size
    return {
        "min": _shapes(setup.signature, 1, 1),
        "opt": _shapes(setup.signature, batch_size, MAX_TOKENS // 2),
        "max": _shapes(setup.signature, batch_size, MAX_TOKENS),
    }


def _shapes(signature: Signature, batch_size: int, length: int) -> str:
    """As in `input_ids:8x384,attention_mask:8x384`."""
    shapes = []
    for tensor in signature.inputs:
        sizes = [batch_size, *_sample_shape(tensor, length)]
        shapes.append(f"{tensor.name}:{'x'.join(map(str, sizes))}")
    return ",".join(shapes)


def _graph_shapes(setup: ModelSetup) -> list[tuple[int, int]]:
    """The batch sizes and sequence lengths that get a CUDA graph. Any other shape runs without one."""
    full_batch = setup.serving.batch_size
    if any(SEQUENCE in tensor.shape for tensor in setup.signature.inputs):
        small_batch = _SMALL_SEQUENCE_BATCH
        lengths = list(range(GRAPH_LENGTH_STEP, MAX_TOKENS + 1, GRAPH_LENGTH_STEP))
    else:
        small_batch = _SMALL_IMAGE_BATCH
        lengths = [0]
    batch_sizes = sorted({*range(1, min(small_batch, full_batch) + 1), full_batch})
    return [(batch_size, length) for batch_size in batch_sizes for length in lengths]


def _sample_shape(tensor: Tensor, length: int) -> list[int]:
    return [length if size == SEQUENCE else size for size in tensor.shape]


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(shipped("templates")), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"quoted": _quoted, "triton_type": _triton_type, "sample_shape": _sample_shape}
    return environment.get_template("config.pbtxt.j2")


def _quoted(text: str) -> str:
    """A protobuf string literal."""
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _triton_type(dtype: str) -> str:
    return "TYPE_" + dtype.replace("float", "fp").upper()
