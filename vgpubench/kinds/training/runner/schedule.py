"""The learning rate of each step."""

import math
from dataclasses import dataclass

from vgpubench.kinds.training.runner.job import Recipe

POLYNOMIAL_POWER = 2
_FINAL_SHARE = 1e-5
"""Of the peak, at the end of the polynomial decay. MLPerf's ResNet50 goes from about 10 to 0.0001."""


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up to the recipe's learning rate, and then its decay."""

    recipe: Recipe
    steps_per_epoch: int

    @property
    def warmup_steps(self) -> int:
        steps_in_unit = self.steps_per_epoch if self.recipe.warmup_unit == "epochs" else 1
        return round(self.recipe.warmup * steps_in_unit)

    @property
    def decay_steps(self) -> int:
        """The length of the polynomial decay."""
        return self.recipe.max_epochs * self.steps_per_epoch - self.warmup_steps

    @property
    def final_rate(self) -> float:
        """At the end of the polynomial decay."""
        return self.recipe.learning_rate * _FINAL_SHARE

    def learning_rate(self, step: int) -> float:
        """The rate of a step, of which the first is 0."""
        peak = self.recipe.learning_rate
        if step < self.warmup_steps:
            return peak * (step + 1) / self.warmup_steps
        if self.recipe.schedule == "inverse-square-root":
            return peak * math.sqrt(max(self.warmup_steps, 1) / (step + 1))
        share_left = 1 - (step - self.warmup_steps) / self.decay_steps
        return self.final_rate + (peak - self.final_rate) * share_left**POLYNOMIAL_POWER
