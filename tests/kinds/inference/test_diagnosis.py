"""The logs have the wording of Triton's and ONNX Runtime's source and bug reports. None was captured on a GPU."""

import pytest

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.diagnosis import cause_in_log, explain
from vgpubench.schema.base import Cause

PARTITIONED = (
    "E0121 22:12:18.273322 1 model_lifecycle.cc:654] \"failed to load 'model' version 1: Internal: onnx runtime error "
    "11: User needs to provide all the dynamic shape inputs with associated profiles if they want to explicitly set "
    "profiles through provider options.\nPlease note that main graph could be partitioned into TRT/CUDA/CPU "
    "subgraphs, in this case, user also needs to provide shape profiles for the TRT subgraph's input if it's dynamic "
    'shape input.\nFollowing input(s) has no associated shape profiles provided: /encoder/NonZero_output_0"'
)
ENDING = "\nI0121 22:12:18.3 1 model_lifecycle.cc:789] \"failed to load 'model'\"\nerror: creating server: Internal\n"
NO_PINNED_MEMORY = (
    "W0121 22:12:18.273157 1 pinned_memory_manager.cc:271] Unable to allocate pinned system memory, pinned memory "
    "pool will not be available: operation not supported\n"
)


def explained(error, log, cause=None, cuda_graphs=False):
    return str(explain(JobFailed(error, cause), log, cuda_graphs))


@pytest.mark.parametrize("line_end", ["\n", "\\n"])
def test_a_model_that_tensorrt_cannot_take_whole_names_the_tensor_and_the_provider_that_works(line_end):
    log = PARTITIONED.replace("\n", line_end) + ENDING

    said = explained(cause_in_log(log), log)

    assert "no associated shape profiles provided: /encoder/NonZero_output_0" in said
    assert said.endswith("`provider: cuda` can serve it.")
    assert "creating server" not in said


def test_a_python_model_that_lacks_a_package_names_it_without_pythons_own_frames():
    log = (
        "E0121 22:12:18.2 1 model_lifecycle.cc:654] failed to load 'words' version 1: ModuleNotFoundError: No module "
        "named 'transformers'\n\nAt:\n  words/1/model.py(1): <module>\n  <frozen importlib._bootstrap>(705): _load\n"
    )

    said = explained(cause_in_log(log), log)

    assert "'transformers' At: words/1/model.py(1): <module>. A Python model finds only its Triton's packages" in said


def test_a_vgpu_that_refuses_pinned_memory_names_the_setting():
    error = "Triton exited with status 1: unable to create stream: operation not supported"

    assert "`container.pinned_memory_mb` and `container.cuda_memory_mb` to 0" in explained(error, NO_PINNED_MEMORY)
    assert explained(error, "") == error


def test_a_computer_without_a_gpu_is_not_told_to_change_its_memory_pools():
    log = NO_PINNED_MEMORY.replace("operation not supported", "CUDA driver version is insufficient")

    assert explained("a request failed", log) == "a request failed"


@pytest.mark.parametrize(
    ("error", "mend"),
    [
        ("CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available", "no kernels for this GPU"),
        ("Int8 precision has been set for a layer, but int8 is not configured in the builder", "tensorrt-plan"),
        ("instance group model_0 of model model specifies invalid or unsupported gpu id 0", "libcuda.so.1"),
        ("CUDA failure 802: system not yet initialized", "Fabric Manager"),
    ],
)
def test_a_known_failure_gets_its_mend(error, mend):
    assert mend in explained(error, "")


def test_every_lack_of_memory_is_named_alike():
    failure = explain(JobFailed("a request failed"), "E0121 22:12 1 x.cc:1] CUBLAS_STATUS_ALLOC_FAILED")

    assert (str(failure), failure.cause) == ("out of memory: a request failed", Cause.OUT_OF_MEMORY)


def test_wrong_outputs_under_cuda_graphs_name_the_way_to_turn_them_off():
    error = "output logits differs from ONNX Runtime's by 1.3"

    assert explained(error, "", Cause.WRONG_OUTPUT, cuda_graphs=True).endswith("`cuda_graphs: off`.")
    assert explained(error, "", Cause.WRONG_OUTPUT) == error
