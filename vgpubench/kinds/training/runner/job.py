"""What a training job's ranks are told, and what they say of the run."""

from enum import IntEnum
from typing import Literal

from vgpubench.schema.base import Frozen
from vgpubench.schema.records import Convergence

RUNNER = "vgpubench.kinds.training.runner.runner"
"""The module that a training `Job` names."""

TRAINING = "training"
"""The mode that measures throughput."""
JOB_FILE = "training.json"
"""The `TrainingJob`, in the job's folder."""
NCCL_LOGS = "nccl-*.log"
IMAGES_FILE = "images.bin"
"""A data set's image files, end to end and still encoded."""
INDEX_FILE = "index.npy"
"""Each training image's start and length in `IMAGES_FILE`, and its label.

For text, each pair's two sentences, each with its start and length in `TOKENS_FILE`.
"""
VALIDATION_INDEX_FILE = "validation.npy"
"""The same for the validation split."""
TOKENS_FILE = "tokens.npy"
"""A text's sentences, end to end. Each ends with `Token.END`."""
TARGET_COUNTS_FILE = "target-counts.npy"
"""How often each token occurs in the training split's translations."""
PIECES_FILE = "pieces.json"
"""The subword for which each token stands."""
WORD_START = "▁"
"""Stands for a space in a subword."""
REFERENCES_FILE = "references.json"
"""The validation split's translations, as they were written."""
MLPERF_LOG = "mlperf_training.log"

# The keys of the metrics that hold the last evaluation's scores.
TOP_1 = "top1_percent"
BLEU_CASED = "bleu_cased"
BLEU_UNCASED = "bleu_uncased"

Architecture = Literal["resnet50", "transformer-base", "transformer-big", "resnet8", "transformer-small"]
OptimizerName = Literal["sgd", "lars", "adam"]
ScheduleName = Literal["polynomial", "inverse-square-root"]
NcclAlgorithm = Literal["ring", "tree"]
NcclProtocol = Literal["simple", "ll", "ll128"]


class Token(IntEnum):
    """The tokens that stand for no subword. They come first in every vocabulary."""

    PADDING = 0
    START = 1
    END = 2
    UNKNOWN = 3


def classifies_images(model: str) -> bool:
    """The other models translate."""
    return model.startswith("resnet")


def measure_of(model: str) -> tuple[str, Literal["%", ""]]:
    """The name and the unit of the model's quality."""
    return ("top-1", "%") if classifies_images(model) else ("BLEU", "")


# The marker files by which the ranks and the agent keep in step, in the order in which they appear.
LOADED_FILE = "loaded"
"""From the ranks: they have warmed up. It holds the timed run's expected seconds."""
BEGIN_FILE = "go"
"""From the agent: begin the timed run."""
FINISHED_FILE = "finished"
"""From the ranks: the timed run has ended."""
STOP_FILE = "stop"
"""From the agent: stop training, and write the results."""
HEARTBEAT_FILE = "heartbeat"
"""The ranks of a run to a target quality touch it as they work, since nobody knows how long that will take."""


def error_file(rank: int | str) -> str:
    """Where a rank that fails says why, in a `JobOutcome`."""
    return f"error{rank}.json"


def result_file(rank: int) -> str:
    """Where a rank writes its `TrainingResult`."""
    return f"rank{rank}.json"


class Recipe(Frozen):
    """How a model is trained to a target quality."""

    target: float
    max_epochs: int
    optimizer: OptimizerName
    learning_rate: float
    """At the end of the warm-up."""
    warmup: float
    warmup_unit: Literal["epochs", "steps"]
    schedule: ScheduleName
    weight_decay: float
    label_smoothing: float


class DaliSettings(Frozen):
    """Each rank's DALI pipeline."""

    threads: int
    prefetch: int
    """How many batches it prepares ahead."""
    cpu_share: float | None
    """The part of the JPEGs whose decoding begins on its threads, and not in the GPU's decoder. None: DALI's own."""


class NcclSettings(Frozen):
    """What is None is left to NCCL."""

    channels: int | None = None
    algorithm: NcclAlgorithm | None = None
    protocol: NcclProtocol | None = None


class CheckpointSettings(Frozen):
    """Where and how often a run to a target quality saves its state."""

    folder: str
    """On node 0. It outlives the agent."""
    every_s: float
    may_continue: bool
    """Whether to go on from a checkpoint that is there. If not, it is removed."""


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
    recipe: Recipe | None = None
    """None if throughput is measured. The three values above are only for that."""
    classes: int = 1000
    augment: bool = True
    """Whether training images get random crops and flips."""
    dali: DaliSettings | None = None
    """None: PyTorch's loader decodes the images."""
    cold_page_cache: bool = False
    sentences: str | None = None
    """The folder of `TOKENS_FILE`."""
    batch_tokens: int | None = None
    """The most in one rank's batch of those sentences, on either side and with the padding."""
    nccl: NcclSettings = NcclSettings()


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
    checkpoints: CheckpointSettings | None = None


class QualityResult(Frozen):
    """What only a run to a target quality reports."""

    convergence: Convergence
    scores: dict[str, float]
    """Of the last evaluation."""
    evaluation_s: float
    evaluated_samples: int
    """How many were scored exactly once in the last evaluation. 0 if there was none."""
    validation_samples: int
    continued_after_epoch: int | None
    """Set if the run went on from a checkpoint. Its seconds are then no result."""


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
    storage_bytes: int | None = None
    """What it read past the page cache during the timed steps. None if the kernel does not count that."""
    all_reduce_gb_s: float | None = None
    """The bus bandwidth before a job on several nodes."""
    quality: QualityResult | None = None
