"""What the inference runner is asked to do, and what it says of the run."""

from typing import Literal, get_args

from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenSettings
from vgpubench.schema.providers import Provider

RUNNER = "vgpubench.kinds.inference.runner.runner"
"""The module that an inference `Job` names."""

InferenceProvider = Literal[Provider, "repository"]
"""A model from the user's Triton repository names its own backend, which takes the place of a provider."""
Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
EXACT_TOLERANCE = 1e-3
"""The relative error that is allowed between two runs of an FP32 model on CPUs."""
SEQUENCE = -1
"""Stands for the batch's sequence length in a tensor's shape, as in Triton's `dims`."""
LENGTHS_FILE = "lengths.npy"
"""In a folder of samples that are sequences: each one's number of tokens."""
MODEL_FILE = "model.onnx"
PLAN_FILE = "model.plan"
REPOSITORY_ARCHIVE = "repository.tar"
"""In the folder of a model from the user's Triton repository: its files, and those of the models that it calls."""
OPEN_REFERENCES_FILE = "open.npz"
"""In a folder of references: the open outputs of the first few samples, each under the name `<sample>.<output>`."""
MODEL_NAME = "model"
"""What Triton calls the model, unless that comes from the user's repository and has a name there."""
IN_PLACE = "samples-in-place"
GATHERED = "samples-gathered"
"""An Offline job has a check of one of these names, which says how its samples reached Triton."""


def input_file(position: int) -> str:
    """In a folder of samples: the values of the model's input at this position, a row for each sample."""
    return f"input{position}.npy"


def reference_file(position: int) -> str:
    """In a folder of references: the right values of the output at this position, for the first few samples."""
    return f"reference{position}.npy"


class Tensor(Frozen):
    """One input or output of a model."""

    name: str
    dtype: str
    """NumPy's name for it."""
    shape: tuple[int, ...]
    """Of one sample. Only the first dimension can be `SEQUENCE`."""
    whole_shape: tuple[int, ...] | None = None
    """The shape that Triton knows it by, where that is not a batch of `shape`. A request then has one sample."""
    is_text: bool = False
    """Whether Triton knows it as BYTES. A sample is then the sequence of bytes in which Triton expects one string."""

    def sample_shape(self, length: int) -> tuple[int, ...]:
        """The shape of one sample when sequences have this many tokens."""
        return tuple(length if size == SEQUENCE else size for size in self.shape)

    def triton_shape(self, batch_size: int, length: int) -> list[int]:
        """The shape that a request, or its reply, states for it."""
        if self.whole_shape is None:
            return [batch_size, *self.sample_shape(length)]
        return [length if size == SEQUENCE else size for size in self.whole_shape]


class Signature(Frozen):
    """A model's inputs and outputs."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    open_outputs: tuple[Tensor, ...] = ()
    """The outputs whose size is not known beforehand, each with a typical shape.

    No room can be kept for them in shared memory, so Triton sends them in its reply.
    """

    @property
    def fixed_outputs(self) -> list[int]:
        """The positions of the outputs that are no sequences."""
        return [position for position, tensor in enumerate(self.outputs) if SEQUENCE not in tensor.shape]


class Serving(Frozen):
    """The settings that tuning chooses for a tenant."""

    batch_size: int
    """The most samples in one request."""
    instances: int
    """Triton's model instances."""
    in_flight: int
    """The most requests that Triton has at once."""

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self)


class Engine(Frozen):
    """A TensorRT engine that a job needs, and how to build it if the tenant lacks it."""

    folder: str
    build_config: str | None = None
    """For `tensorrt`: a Triton configuration with one instance, which builds the engine as it loads."""
    trtexec_arguments: tuple[str, ...] = ()
    """For `tensorrt-plan`."""
    precision_flags: tuple[str, ...] = ()
    """More arguments for trtexec. They stand apart because TensorRT 11 no longer has them."""


class InferenceJob(Frozen):
    """One tenant's model, samples and traffic."""

    model_folder: str
    samples_folder: str
    reference_folder: str
    reference_runtime: str = "ONNX Runtime"
    """What computed the reference outputs."""
    signature: Signature
    model_name: str = MODEL_NAME
    triton_config: str
    """The text of `config.pbtxt`."""
    called_configs: dict[str, str] = {}
    """The same for the other models in the user's repository that this one calls, by their names."""
    provider: InferenceProvider
    on_gpu: bool
    engine: Engine | None = None
    cuda_graphs: bool = False
    serving: Serving
    loadgen: LoadGenSettings
    tolerance: float
    """The largest relative error that an output may have against its reference."""
    pad_multiple: int
    """A batch's sequences are padded to a multiple of this many tokens."""
    shm_share: float = 0
    """Offline uses its samples in place if they and its slots fit in this part of `/dev/shm`. With 0, it gathers."""
    warmup_s: float
    """The least time for which filler is sent before the timed run."""
    stall_s: float
    """How long Triton may owe a reply before the job fails."""
    restart: bool
    """The job gets a Triton that serves no other, even one of the same configuration."""


class HarnessCounters(Frozen):
    """The harness's own counts of samples and requests, and its timestamps, in seconds on the tenant's wall clock."""

    loaded_from: float
    first_query: float
    last_reply: float
    """LoadGen's timed run lies between these two."""
    loaded_until: float
    longest_idle_s: float
    """The longest time for which Triton had no request."""
    filler_before: int
    filler_after: int
    """The untimed samples that were answered before LoadGen's first query, and after it."""
    samples: int
    requests: int
    """LoadGen's samples, and the requests that carried them."""


class TritonInstall(Frozen):
    """How to start one installation of Triton."""

    executable: str
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    versions: dict[str, str] = {}
    """Of the software that comes with it, for the record."""


class TritonInstalls(Frozen):
    """How to start Triton for each provider. One that the scenario does not use may be None."""

    onnx: TritonInstall | None = None
    """For the providers that start from an ONNX file, and for the user's repository."""
    pytorch: TritonInstall | None = None

    def for_provider(self, provider: InferenceProvider) -> TritonInstall:
        """The installation that has this provider's backend."""
        install = self.pytorch if provider == "pytorch" else self.onnx
        assert install is not None, "a platform installs the providers that its scenario uses"
        return install
