"""What TensorRT would be given: Triton's configurations, trtexec's arguments, and the INT8 graph."""

from dataclasses import replace
from pathlib import Path

import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from tests.support.tenants import local_tenant, preparation_context
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.prepared import WorkloadPreparer
from vgpubench.kinds.inference.models.random_weights import write_resnet
from vgpubench.kinds.inference.models.small import small_workload
from vgpubench.kinds.inference.models.triton_config import ModelSetup, engine_of, triton_config
from vgpubench.kinds.inference.runner.job import Serving, Signature, Tensor, TritonInstalls
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.schema.providers import PROVIDERS
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS

AWKWARD = 'in "put"\\:0 é\n'
TOKENS = Signature(
    inputs=(Tensor(name=AWKWARD, dtype="int32", shape=(-1,)),),
    outputs=(Tensor(name="class", dtype="int64", shape=()),),
)
IMAGES = Signature(inputs=(Tensor(name="pixels", dtype="uint8", shape=(224, 224, 3)),), outputs=TOKENS.outputs)

LEVELS = {
    0: onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    2: onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
"""How Triton's ONNX Runtime backend reads `optimization.graph.level`."""


def setup(provider, precision="fp16", signature=TOKENS, batch_size=64):
    serving = Serving(batch_size=batch_size, instances=2, in_flight=4)
    return ModelSetup(
        signature, serving, provider, provider != "cpu", precision, 4, "/work/e", provider == "tensorrt-plan"
    )


def parsed(text):
    return text_format.Parse(text, model_config_pb2.ModelConfig())


def accelerator(config):
    (only,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert only.name == "tensorrt"
    return only.parameters


@pytest.mark.parametrize("provider", PROVIDERS)
def test_configurations_parse_with_tritons_own_schema(provider):
    config = parsed(triton_config(setup(provider)))

    assert config.backend == {"tensorrt-plan": "tensorrt", "pytorch": "python"}.get(provider, "onnxruntime")
    assert (config.input[0].name, config.max_batch_size, config.instance_group[0].count) == (AWKWARD, 64, 2)
    assert bool(config.instance_group[0].gpus) == (provider != "cpu")
    assert config.optimization.HasField("execution_accelerators") == (provider == "tensorrt")
    assert config.optimization.cuda.graphs == (provider == "tensorrt-plan")


@pytest.mark.parametrize(
    ("provider", "on_gpu", "parameters"),
    [
        ("cpu", False, {"intra_op_thread_count": "2", "inter_op_thread_count": "1"}),
        ("cuda", True, {"intra_op_thread_count": "1", "inter_op_thread_count": "1", "cudnn_conv_algo_search": "1"}),
        ("pytorch", False, {"intra_op_thread_count": "2", "precision": "fp16"}),
        ("tensorrt-plan", True, {}),
    ],
)
def test_each_backend_gets_its_own_parameters_and_instances_share_the_cores(provider, on_gpu, parameters):
    config = parsed(triton_config(replace(setup(provider), on_gpu=on_gpu)))

    assert {key: value.string_value for key, value in config.parameters.items()} == parameters


def test_onnx_runtimes_engine_takes_every_shape_and_is_built_by_one_instance():
    serving = parsed(triton_config(setup("tensorrt")))
    building = parsed(engine_of(setup("tensorrt")).build_config)

    parameters = accelerator(serving)
    assert parameters["trt_profile_min_shapes"] == f"{AWKWARD}:1x1"
    assert parameters["trt_profile_max_shapes"] == f"{AWKWARD}:64x384"
    assert (parameters["precision_mode"], parameters["trt_engine_cache_path"]) == ("FP16", "/work/e")
    assert building.optimization == serving.optimization
    assert (building.instance_group[0].count, len(building.model_warmup)) == (1, 1)


def test_what_is_not_int8_runs_in_fp16():
    assert accelerator(parsed(triton_config(setup("tensorrt", "int8"))))["precision_mode"] == "FP16"
    assert engine_of(setup("tensorrt-plan", "int8")).precision_flags == ("--int8", "--fp16")
    assert engine_of(setup("tensorrt-plan", "fp32")).precision_flags == ()


def test_a_plan_has_exact_graphs_for_small_and_full_batches_of_every_padded_length():
    def graphs(signature):
        specs = parsed(triton_config(setup("tensorrt-plan", signature=signature))).optimization.cuda.graph_spec
        assert not any(spec.HasField("graph_lower_bound") for spec in specs)
        return {(spec.batch_size, *spec.input[signature.inputs[0].name].dim) for spec in specs}

    assert graphs(IMAGES) == {(size, 224, 224, 3) for size in [*range(1, 33), 64]}
    assert graphs(TOKENS) == {(size, length) for size in [*range(1, 9), 64] for length in range(32, 385, 32)}
    assert engine_of(setup("tensorrt-plan", signature=IMAGES)).trtexec_arguments[:3] == (
        "--minShapes=pixels:1x224x224x3",
        "--optShapes=pixels:64x224x224x3",
        "--maxShapes=pixels:64x224x224x3",
    )


def optimised(path, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = "optimised.onnx"
    options.log_severity_level = 3
    onnxruntime.InferenceSession(path, options)
    return onnx.load("optimised.onnx").graph


def dequantized_types(graph):
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    return {
        types[node.input[0]] for node in graph.node if node.op_type == "DequantizeLinear" and node.input[0] in types
    }


def has_weights(node, graph):
    """Whether its second input is a constant, quantized or not. Attention's products have none."""
    constants = {tensor.name for tensor in graph.initializer}
    for other in graph.node:
        if other.op_type == "DequantizeLinear" and other.input[0] in constants:
            constants.add(other.output[0])
    return node.input[1] in constants


@pytest.mark.parametrize("model", ["resnet50", "bert"])
def test_the_int8_graph_reaches_tensorrt_with_float_biases_and_outputs(model):
    workload = small_workload(model, "tensorrt", "int8", True, preparation_context())
    config = parsed(triton_config(setup("tensorrt", "int8", workload.metadata.signature)))

    graph = optimised(workload.model.path, LEVELS[config.optimization.graph.level])

    assert dequantized_types(graph) == {onnx.TensorProto.INT8}
    producers = {output: node.op_type for node in graph.node for output in node.output}
    quantized = {producers.get(node.input[0]) for node in graph.node if node.op_type == "QuantizeLinear"}
    assert quantized and not quantized & {"Conv", "Gemm", "MatMul"}
    weighted = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul") and has_weights(node, graph)]
    assert {producers[node.input[0]] for node in weighted} == {"DequantizeLinear"}


def test_onnx_runtimes_optimiser_would_give_the_cpus_int8_graph_int32_biases():
    """This is why TensorRT gets a graph of its own, with the optimiser off."""
    workload = small_workload("resnet50", "cpu", "int8", False, preparation_context())

    graph = optimised(workload.model.path, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC)

    assert onnx.TensorProto.INT32 in dequantized_types(graph)


def test_a_plans_cuda_graphs_can_be_turned_off():
    workload = small_workload("bert", "tensorrt-plan", "fp32", True, preparation_context())
    without = replace(workload, info=workload.info.model_copy(update={"fixed": {"cuda_graphs": "off"}}))

    def served(prepared):
        tenant = TritonWorkload.untuned(local_tenant(TritonInstalls()), prepared, RULESETS["quick"])
        job = tenant.job(tenant.calibration(), "test", restart=True).details
        return parsed(job.triton_config).optimization.cuda.graphs, job.pad_multiple

    assert (served(workload), served(without)) == ((True, 32), (False, 8))


def test_the_path_around_a_residual_block_is_in_int8_too():
    """TensorRT fuses the sum into the block's last convolution only then."""
    weights = write_resnet(Path("weights"), depths=[2], width=8, classes=4)
    (point,) = points_of([InferenceWorkload(model="resnet50", weights=weights, precision="int8")])

    graph = onnx.load(
        WorkloadPreparer(point, RULESETS["quick"], "tensorrt", True, preparation_context())
        .for_performance("int8")
        .model.path
    ).graph

    producers = {output: node.op_type for node in graph.node for output in node.output}
    last_sum = [node for node in graph.node if node.op_type == "Add"][-1]
    assert [producers[name] for name in last_sum.input] == ["Conv", "DequantizeLinear"]
