"""Tells from a run's training loss whether it has diverged."""

import math
from collections import deque
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

_EXPLOSION = 10
"""A loss of this many times the untrained model's ends the run at once."""
_RELAPSE = 0.1
"""A loss has risen if it is above its lowest by this share of the untrained model's."""
_FEWEST_READINGS = 10
_NO_BETTER_THAN_GUESSING = 0.97
"""A loss of at least this share of the `guessing_loss` shows that the model ignores its input."""
_FEWEST_STEPS_OF_A_COLLAPSE = 200
"""A sound run may only guess for a while, before it begins to use its input."""
_GROWTH_OF_A_COLLAPSE = 2
"""A rate that is too low also leaves a model guessing, but it does not make the weights this many times as large."""


def guessing_loss(target_counts: NDArray[np.int64], label_smoothing: float) -> float:
    """The lowest loss of a model that knows only how often each class or token is the target."""
    shares = (1 - label_smoothing) * target_counts / target_counts.sum() + label_smoothing / len(target_counts)
    possible = shares[shares > 0]
    return float(-(possible * np.log(possible)).sum())


class DivergenceWatch:
    """A run has diverged if its loss is not finite or explodes, or if it has relapsed or collapsed for an epoch."""

    def __init__(self, steps_per_epoch: int, steps_per_reading: int, guessing_loss: float) -> None:
        readings_per_epoch = math.ceil(steps_per_epoch / steps_per_reading)
        self._recent: deque[float] = deque(maxlen=max(readings_per_epoch, _FEWEST_READINGS))
        self._untrained: float | None = None
        self._lowest = math.inf
        """The lowest mean of an epoch's readings. Single readings are too noisy."""
        self._guessing_loss = guessing_loss
        self._readings_of_a_collapse = max(readings_per_epoch, _FEWEST_STEPS_OF_A_COLLAPSE / steps_per_reading)
        self._guessing_readings = 0
        """How many of the latest readings in a row were no better than guessing."""

    def divergence_after(self, loss: float, weight_growth: float = 1) -> str | None:
        """Take the next reading, and say how the run has diverged, if it has.

        The first reading must be the untrained model's. `weight_growth` is the weights' norm over its first value.
        """
        if not math.isfinite(loss):
            return "the loss was not finite"
        if self._untrained is None:
            self._untrained = loss
        self._recent.append(loss)
        if len(self._recent) == self._recent.maxlen:
            self._lowest = min(self._lowest, fmean(self._recent))
        if loss >= _NO_BETTER_THAN_GUESSING * self._guessing_loss:
            self._guessing_readings += 1
        else:
            self._guessing_readings = 0

        if loss > _EXPLOSION * self._untrained:
            return f"the loss exploded from {self._untrained:.3g} to {loss:.3g}"
        has_an_epoch = len(self._recent) == self._recent.maxlen
        if has_an_epoch and min(self._recent) > self._lowest + _RELAPSE * self._untrained:
            return f"the loss relapsed from {self._lowest:.3g} to {fmean(self._recent):.3g}"
        only_guesses = self._guessing_readings > self._readings_of_a_collapse
        if only_guesses and weight_growth >= _GROWTH_OF_A_COLLAPSE:
            return f"the model collapsed to a loss of {loss:.3g}, and guessing gives {self._guessing_loss:.3g}"
        return None
