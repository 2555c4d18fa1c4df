"""Triton's configuration for one model on one tenant, and how its TensorRT engine is built."""

from dataclasses import dataclass, replace

import numpy as np
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import np_to_triton_dtype

from vgpubench.kinds.inference.models.own_data import BUILT_IN_LENGTHS, LengthRange
from vgpubench.kinds.inference.runner.job import SEQUENCE, Engine, Precision, Serving, Signature, Tensor
from vgpubench.schema.providers import Provider

GRAPH_LENGTH_STEP = 32
"""A CUDA graph fits one shape only, so a plan's sequences are padded to a multiple of this many tokens."""

_SMALL_IMAGE_BATCH = 32
_SMALL_SEQUENCE_BATCH = 8
"""Launching kernels costs most in small batches, so each up to these sizes gets a graph. So does the full batch."""
_LONGEST_WITH_GRAPH = 512
"""A longer sequence keeps the GPU busy while its kernels are launched."""

_BACKENDS: dict[Provider, str] = {
    "cpu": "onnxruntime",
    "cuda": "onnxruntime",
    "tensorrt": "onnxruntime",
    "tensorrt-plan": "tensorrt",
    "pytorch": "python",
}
_TRTEXEC_PRECISION_FLAGS = {"fp32": (), "fp16": ("--fp16",), "int8": ("--int8", "--fp16")}
_WORKSPACE_MIB = 2048
_WARMUP_TOKENS = 8

# Values as Triton's ONNX Runtime backend reads them.
_CUDNN_HEURISTIC_SEARCH = "1"
_NO_GRAPH_OPTIMIZATION = 2


@dataclass(frozen=True)
class ModelSetup:
    """Everything that decides a Triton configuration."""

    signature: Signature
    serving: Serving
    provider: Provider
    on_gpu: bool
    precision: Precision
    cores: int
    engine_folder: str | None = None
    """Where the tenant keeps the TensorRT engine. None for the other providers."""
    cuda_graphs: bool = False
    lengths: LengthRange = BUILT_IN_LENGTHS
    """Of the sequences that it is sent."""


def triton_config(setup: ModelSetup, warm_up: bool = False) -> str:
    """The text of `config.pbtxt`. With `warm_up`, Triton runs one inference before it reports that it is ready."""
    # There is no dynamic batcher, because it merges only requests of equal shape. The harness forms the batches.
    config = model_config_pb2.ModelConfig(backend=_BACKENDS[setup.provider], max_batch_size=setup.serving.batch_size)
    for tensor in setup.signature.inputs:
        config.input.add(name=tensor.name, data_type=_data_type(tensor), dims=tensor.shape)
    for tensor in setup.signature.outputs:
        config.output.add(name=tensor.name, data_type=_data_type(tensor), dims=tensor.shape)
    for tensor in setup.signature.open_outputs:
        config.output.add(name=tensor.name, data_type=_data_type(tensor), dims=[-1])

    if setup.on_gpu:
        config.instance_group.add(count=setup.serving.instances, kind="KIND_GPU", gpus=[0])
    else:
        config.instance_group.add(count=setup.serving.instances, kind="KIND_CPU")

    for key, value in _backend_parameters(setup).items():
        config.parameters[key].string_value = value
    if setup.provider == "tensorrt":
        _add_tensorrt_accelerator(config, setup)
    if setup.cuda_graphs:
        _add_cuda_graphs(config, setup)
    if warm_up:
        _add_warmup(config, setup)

    text: str = text_format.MessageToString(config, as_utf8=False, use_short_repeated_primitives=True)
    return text


def engine_of(setup: ModelSetup) -> Engine | None:
    """How the tenant builds the setup's TensorRT engine. None for a provider that needs no engine."""
    if setup.engine_folder is None:
        return None

    if setup.provider == "tensorrt":
        one_instance = setup.serving.model_copy(update={"instances": 1})
        build_config = triton_config(replace(setup, serving=one_instance), warm_up=True)
        return Engine(folder=setup.engine_folder, build_config=build_config)

    arguments = [f"--{bound}Shapes={shapes}" for bound, shapes in _optimization_profile(setup).items()]
    arguments.append(f"--memPoolSize=workspace:{_WORKSPACE_MIB}")
    return Engine(
        folder=setup.engine_folder,
        trtexec_arguments=tuple(arguments),
        precision_flags=_TRTEXEC_PRECISION_FLAGS[setup.precision],
    )


def _backend_parameters(setup: ModelSetup) -> dict[str, str]:
    backend = _BACKENDS[setup.provider]
    if backend == "tensorrt":
        return {}

    parameters = {"intra_op_thread_count": str(_threads_per_instance(setup))}
    if backend == "python":
        parameters["precision"] = setup.precision
        return parameters

    parameters["inter_op_thread_count"] = "1"
    if setup.on_gpu:
        # An exhaustive search for each new batch size would stall requests.
        parameters["cudnn_conv_algo_search"] = _CUDNN_HEURISTIC_SEARCH
    return parameters


def _threads_per_instance(setup: ModelSetup) -> int:
    if setup.on_gpu:
        return 1  # only a few shape operations stay on the CPU
    return max(setup.cores // setup.serving.instances, 1)


def _add_tensorrt_accelerator(config: model_config_pb2.ModelConfig, setup: ModelSetup) -> None:
    """Make ONNX Runtime compute with its TensorRT execution provider."""
    parameters = {
        # Triton sets one precision flag only. From TensorRT 10 on, a model's own quantization nodes make their
        # layers INT8 without one, and FP16 is then what the other layers run in.
        "precision_mode": "FP32" if setup.precision == "fp32" else "FP16",
        "max_workspace_size_bytes": str(_WORKSPACE_MIB * 2**20),
        "trt_engine_cache_enable": "1",
        "trt_engine_cache_path": str(setup.engine_folder),
    }
    for bound, shapes in _optimization_profile(setup).items():
        parameters[f"trt_profile_{bound}_shapes"] = shapes
    config.optimization.execution_accelerators.gpu_execution_accelerator.add(name="tensorrt", parameters=parameters)

    if setup.precision == "int8":
        # ONNX Runtime's optimiser would quantize the biases to INT32, which TensorRT refuses.
        config.optimization.graph.level = _NO_GRAPH_OPTIMIZATION


def _add_cuda_graphs(config: model_config_pb2.ModelConfig, setup: ModelSetup) -> None:
    """Capture a CUDA graph for each common shape. Any other shape runs without one.

    No graph has a lower bound: a request that borrowed a longer sequence's graph would be read with the wrong strides.
    """
    inputs = setup.signature.inputs
    if any(SEQUENCE in tensor.shape for tensor in inputs):
        small_batch = _SMALL_SEQUENCE_BATCH
        lengths = _graph_lengths(setup.lengths)
    else:
        small_batch = _SMALL_IMAGE_BATCH
        lengths = [0]  # no shape depends on the length, so any one will do

    full_batch = setup.serving.batch_size
    batch_sizes = [size for size in range(1, small_batch + 1) if size < full_batch]
    batch_sizes.append(full_batch)

    config.optimization.cuda.graphs = True
    for batch_size in batch_sizes:
        for length in lengths:
            graph = config.optimization.cuda.graph_spec.add(batch_size=batch_size)
            for tensor in inputs:
                graph.input[tensor.name].dim.extend(tensor.sample_shape(length))


def _graph_lengths(lengths: LengthRange) -> list[int]:
    """The lengths to which a batch can be padded, as far as they get a graph."""
    padded_lengths = [*range(GRAPH_LENGTH_STEP, lengths.longest, GRAPH_LENGTH_STEP), lengths.longest]
    possible = [length for length in padded_lengths if length >= lengths.shortest]
    return [length for length in possible if length <= _LONGEST_WITH_GRAPH] or possible[:1]


def _add_warmup(config: model_config_pb2.ModelConfig, setup: ModelSetup) -> None:
    length = min(max(_WARMUP_TOKENS, setup.lengths.shortest), setup.lengths.longest)
    warmup = config.model_warmup.add(name="build", batch_size=1)
    for tensor in setup.signature.inputs:
        warmup_input = warmup.inputs[tensor.name]
        warmup_input.data_type = _data_type(tensor)
        warmup_input.dims.extend(tensor.sample_shape(length))
        warmup_input.zero_data = True


def _optimization_profile(setup: ModelSetup) -> dict[str, str]:
    """The shapes that the engine takes. Outside them, ONNX Runtime would rebuild it in the middle of a run."""
    batch_size = setup.serving.batch_size
    shortest, longest = setup.lengths
    return {
        "min": _tensorrt_shapes(setup.signature, batch_size=1, length=shortest),
        "opt": _tensorrt_shapes(setup.signature, batch_size, length=(shortest + longest) // 2),
        "max": _tensorrt_shapes(setup.signature, batch_size, length=longest),
    }


def _tensorrt_shapes(signature: Signature, batch_size: int, length: int) -> str:
    """The inputs' shapes in TensorRT's notation, as in `input_ids:8x384,attention_mask:8x384`."""
    shapes = []
    for tensor in signature.inputs:
        dims = [batch_size, *tensor.sample_shape(length)]
        shapes.append(f"{tensor.name}:{'x'.join(map(str, dims))}")
    return ",".join(shapes)


def _data_type(tensor: Tensor) -> int:
    name = np_to_triton_dtype(np.dtype(tensor.dtype))
    data_type: int = model_config_pb2.DataType.Value(f"TYPE_{name}")
    return data_type
