"""What the inference runner is asked to do, and what it says of the run."""

from typing import Literal, get_args

from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenSettings
from vgpubench.schema.providers import Provider

RUNNER = "vgpubench.kinds.inference.runner.runner"

Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
EXACT = 1e-3
"""The tolerance between two runs of an FP32 model on CPUs."""
SEQUENCE = -1
"""In a tensor's shape: the batch's sequence length."""
LENGTHS_FILE = "lengths.npy"
MODEL_FILE = "model.onnx"
PLAN_FILE = "model.plan"


def input_file(position: int) -> str:
    return f"input{position}.npy"


def reference_file(position: int) -> str:
    """Holds the right output for the first few samples."""
    return f"reference{position}.npy"


class Tensor(Frozen):
    name: str
    dtype: str
    shape: tuple[int, ...]
    """Of one sample. Only the first dimension can be `SEQUENCE`."""


class Signature(Frozen):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


class Serving(Frozen):
    """How a tenant is fed."""

    batch_size: int
    instances: int
    in_flight: int

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self)


class Engine(Frozen):
    """A TensorRT engine that a job needs, and how to build it if the tenant lacks it."""

    folder: str
    build_config: str | None = None
    """For `tensorrt`: a Triton configuration with one instance, which builds the engine as it loads."""
    trtexec_arguments: tuple[str, ...] = ()
    precision_flags: tuple[str, ...] = ()
    """For `tensorrt-plan`. They are apart from the other arguments because TensorRT 11 no longer has them."""


class InferenceJob(Frozen):
    """One tenant's model, samples and traffic."""

    model_folder: str
    samples_folder: str
    reference_folder: str
    reference_runtime: str = "ONNX Runtime"
    """What computed the reference outputs."""
    signature: Signature
    triton_config: str
    provider: Provider
    on_gpu: bool
    engine: Engine | None = None
    cuda_graphs: bool = False
    serving: Serving
    loadgen: LoadGenSettings
    tolerance: float
    """The largest relative error that an output may have against its reference."""
    pad_multiple: int
    warmup_s: float
    stall_s: float
    """How long Triton may owe a reply before the job fails."""
    restart: bool
    """The job gets a Triton that serves no other, even one of the same configuration."""


class LoadTrace(Frozen):
    """When a tenant was under load, filler included, in seconds on its own wall clock."""

    loaded_from: float
    first_query: float
    last_reply: float
    loaded_until: float
    longest_idle_s: float
    filler_before: int
    filler_after: int
    samples: int
    requests: int


class TritonInstall(Frozen):
    executable: str
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    versions: dict[str, str] = {}


class TritonInstalls(Frozen):
    """How to start Triton for each provider. One that the scenario does not use may be None."""

    onnx: TritonInstall | None = None
    """For the providers that start from an ONNX file."""
    pytorch: TritonInstall | None = None

    def for_provider(self, provider: Provider) -> TritonInstall:
        install = self.pytorch if provider == "pytorch" else self.onnx
        assert install is not None, "a platform installs the providers that its scenario uses"
        return install
