"""What a training job's ranks are told, and what they say of the run."""

from typing import Literal

from vgpubench.schema.base import Frozen

RUNNER = "vgpubench.kinds.training.runner.runner"

TRAINING = "training"
"""The mode."""
SETTINGS_FILE = "training.json"
NCCL_LOGS = "nccl-*.log"
IMAGES_FILE, INDEX_FILE = "images.bin", "index.npy"
"""Image files as they were, end to end; and each one's start, length and label."""

Architecture = Literal["resnet50", "transformer-base", "transformer-big"]


LOADED_FILE, GO_FILE, FINISHED_FILE, STOP_FILE = "loaded", "go", "finished", "stop"
"""Their presence steers the ranks. The first holds the timed run's expected seconds."""


def error_file(rank: int | str) -> str:
    return f"error{rank}.txt"


def rank_file(rank: int | str) -> str:
    return f"rank{rank}.json"


class TrainingSettings(Frozen):
    model: Architecture
    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "fp16", "bf16"]
    batch_size: int
    """Of one rank."""
    input_size: int
    """An image's side in pixels, or a sentence's tokens."""
    vocabulary: int
    layers: int
    threads: int
    workers: int
    images: str | None = None
    """The folder of `IMAGES_FILE`. None: one synthetic batch, kept on the device."""
    seed: int
    warmup_steps: int
    min_steps: int
    min_duration_s: float


class TrainingJob(Frozen):
    """One node's part."""

    settings: TrainingSettings
    nodes: int
    node: int
    ranks: int
    """On each node."""
    master: str
    port: int
    interface: str | None
    """Default: the one that leads to the master."""
    rdma: bool | None
    """Whether to use GPUDirect. None leaves it to NCCL."""
    stall_s: float


class TrainingResult(Frozen):
    """One rank's timed steps."""

    steps: int
    seconds: float
    items: int
    """The images or target tokens that this rank trained on."""
    data_s: float
    communication_s: float
    """Spent waiting for gradients after the backward pass had ended."""
    first_loss: float | None
    last_loss: float | None
    """None if it was not finite."""
    weights: str
    """A digest of the final weights."""
    began: float
    ended: float
    loaded_from: float
    loaded_until: float
    """It trained without a pause through all of this."""
    versions: dict[str, str] = {}
