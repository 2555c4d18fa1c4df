"""What the record of a training job holds, beside what every job's record does."""

from vgpubench.kinds.training.runner.job import TrainingResult, TrainingSettings
from vgpubench.schema.base import Frozen


class TrainingDetails(Frozen):
    nodes: int | None = None
    ranks: int | None = None
    """In all. An imported run has neither count."""
    settings: TrainingSettings | None = None
    result: TrainingResult | None = None
    transport: str | None = None
    """What carried the gradients, as NCCL logged it."""
