"""Smoke-test workloads, which show whether a tenant can serve at all. They need no download."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.prepared import PreparationContext, PreparedWorkload, WorkloadPreparer
from vgpubench.kinds.inference.models.random_weights import write_bert, write_resnet
from vgpubench.kinds.inference.runner.job import Precision
from vgpubench.schema.providers import Provider
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS

SMALL_MODELS: dict[str, Callable[[Path], Path]] = {
    "resnet50": partial(write_resnet, depths=(1, 1), width=16, classes=16),
    "bert": partial(write_bert, layers=1, width=128, heads=2, vocabulary=128),
}
"""The built-in architectures with few, narrow layers. They have every operator and input type of the full ones."""


def small_workload(
    model: str, provider: Provider, precision: Precision, on_gpu: bool, context: PreparationContext, batch_size: int = 4
) -> PreparedWorkload:
    """One of `SMALL_MODELS`, with random weights and synthetic samples, under the `quick` ruleset."""
    keys = {
        "model": model,
        "weights": cached("random-weights", f"small-{model}", SMALL_MODELS[model]),
        "dataset": "synthetic",
        "precision": precision,
        "batch_size": batch_size,
    }
    (point,) = points_of([InferenceWorkload.model_validate(keys)])
    return WorkloadPreparer(point, RULESETS["quick"], provider, on_gpu, context).for_performance(precision)
