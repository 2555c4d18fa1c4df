"""Tells from a run's training loss whether it has diverged."""

import math
from collections import deque
from statistics import fmean

_EXPLOSION = 10
"""A loss of this many times the untrained model's ends the run at once."""
_RELAPSE = 0.1
"""A loss has risen if it is above its lowest by this share of the untrained model's."""
_FEWEST_READINGS = 10


class DivergenceWatch:
    """A run has diverged if its loss is not finite, explodes, or has risen and stays up for a whole epoch."""

    def __init__(self, readings_per_epoch: int) -> None:
        self._recent: deque[float] = deque(maxlen=max(readings_per_epoch, _FEWEST_READINGS))
        self._untrained: float | None = None
        self._lowest = math.inf
        """The lowest mean of an epoch's readings. Single readings are too noisy."""

    def has_diverged_after(self, loss: float) -> bool:
        """Take the next reading. The first must be that of the untrained model."""
        if not math.isfinite(loss):
            return True
        if self._untrained is None:
            self._untrained = loss
            self._lowest = loss
        if loss > _EXPLOSION * self._untrained:
            return True
        self._recent.append(loss)
        if len(self._recent) != self._recent.maxlen:
            return False
        self._lowest = min(self._lowest, fmean(self._recent))
        return min(self._recent) > self._lowest + _RELAPSE * self._untrained
