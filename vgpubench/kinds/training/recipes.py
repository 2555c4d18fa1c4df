"""How each model is trained to its target, where the scenario does not say."""

from collections.abc import Mapping
from typing import Any

from vgpubench.kinds.training.runner.job import Recipe, classifies_images

RECIPE_KEYS = ("optimizer", "learning_rate", "warmup", "schedule", "weight_decay", "label_smoothing", "max_epochs")

MLPERF_TARGETS = {"resnet50": 75.9, "transformer-big": 25.0}
MLPERF_BATCH_SIZE = 408
"""Each GPU's, in the runs of MLPerf Training v1.0 that `_RESNET` is from. They had eight GPUs."""

_RESNET = {
    "optimizer": "lars",
    "warmup": "2 epochs",
    "schedule": "polynomial",
    "weight_decay": 5e-5,
    "label_smoothing": 0.1,
    "max_epochs": 37,
}
_TRANSFORMER = {
    "optimizer": "adam",
    "warmup": "4000 steps",
    "schedule": "inverse-square-root",
    "weight_decay": 0,
    "label_smoothing": 0.1,
    "max_epochs": 30,
}
_LEARNING_RATES = {"lars": 10.5, "sgd": 0.1, "adam": 0.001}


def recipe_of(model: str, target: float, given: Mapping[str, Any]) -> Recipe:
    """The model's usual recipe, with the values that a point of its workload gives."""
    usual = _RESNET if classifies_images(model) else _TRANSFORMER
    keys: dict[str, Any] = usual | {key: given[key] for key in RECIPE_KEYS if key in given}
    keys.setdefault("learning_rate", _LEARNING_RATES[keys["optimizer"]])
    length, unit = keys.pop("warmup").split()
    return Recipe(target=target, warmup=float(length), warmup_unit=unit, **keys)


def in_words(recipe: Recipe) -> str:
    return (
        f"{recipe.optimizer} at {recipe.learning_rate:g}, warm-up of {recipe.warmup:g} {recipe.warmup_unit}, "
        f"{recipe.schedule}, weight decay {recipe.weight_decay:g}, label smoothing {recipe.label_smoothing:g}, "
        f"at most {recipe.max_epochs} epochs"
    )
