"""What a training job's ranks are told, and what they say of the run."""

from typing import Literal

from vgpubench.schema.base import Frozen

RUNNER = "vgpubench.kinds.training.runner.runner"
"""The module that a training `Job` names."""

TRAINING = "training"
"""The name of this kind's only mode."""
JOB_FILE = "training.json"
"""The `TrainingJob`, in the job's folder."""
NCCL_LOGS = "nccl-*.log"
IMAGES_FILE = "images.bin"
"""A data set's image files, end to end and still encoded."""
INDEX_FILE = "index.npy"
"""Each image's start and length in `IMAGES_FILE`, and its label."""

Architecture = Literal["resnet50", "transformer-base", "transformer-big"]

# The marker files by which the ranks and the agent keep in step, in the order in which they appear.
LOADED_FILE = "loaded"
"""From the ranks: they have warmed up. It holds the timed run's expected seconds."""
BEGIN_FILE = "go"
"""From the agent: begin the timed run."""
FINISHED_FILE = "finished"
"""From the ranks: the timed run has ended."""
STOP_FILE = "stop"
"""From the agent: stop training, and write the results."""


def error_file(rank: int | str) -> str:
    """Where a rank that fails says why, in a `JobOutcome`."""
    return f"error{rank}.json"


def result_file(rank: int) -> str:
    """Where a rank writes its `TrainingResult`."""
    return f"rank{rank}.json"


class TrainingSettings(Frozen):
    """What every rank of a job trains, and for how long."""

    model: Architecture
    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "fp16", "bf16"]
    batch_size: int
    """Of one rank."""
    input_size: int
    """An image's side in pixels, or a sentence's tokens."""
    vocabulary: int
    layers: int
    """These two size a Transformer."""
    threads: int
    """PyTorch's, in each rank."""
    workers: int
    """Each rank's data loader processes."""
    images: str | None = None
    """The folder of `IMAGES_FILE`. None: one synthetic batch, kept on the device."""
    seed: int
    warmup_steps: int
    min_steps: int
    min_duration_s: float


class TrainingJob(Frozen):
    """One node's part of a training job. A node is a tenant."""

    settings: TrainingSettings
    nodes: int
    node: int
    """This one's number, from 0."""
    ranks: int
    """On each node."""
    master: str
    port: int
    """The address and port of node 0, at which the ranks meet."""
    interface: str | None
    """The network interface for the ranks' traffic. None takes the one that leads to the master."""
    rdma: bool | None
    """Whether to use GPUDirect. None leaves it to NCCL."""
    stall_s: float
    """How long the ranks may make no progress before the job fails."""


class TrainingResult(Frozen):
    """One rank's timed steps."""

    steps: int
    seconds: float
    items: int
    """The images or target tokens that this rank trained on."""
    data_s: float
    """Spent waiting for batches."""
    communication_s: float
    """Spent waiting for gradients after the backward pass had ended."""
    first_loss: float | None
    last_loss: float | None
    """None if it was not finite."""
    weights: str
    """A digest of the final weights."""
    began: float
    ended: float
    """The timed steps' window, in seconds on the node's wall clock."""
    loaded_from: float
    loaded_until: float
    """It trained without a pause through all of this."""
    versions: dict[str, str] = {}
