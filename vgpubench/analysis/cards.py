"""Estimates how much the cards differ over which scenarios rotate, so that a ratio can be freed of that."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST_DEGREES = 3
"""With fewer degrees of freedom left, an interval would be wider than one that takes the cards for noise."""
_ROUNDING = 1e-8


@dataclass(frozen=True)
class Observation:
    """One result's value in one round."""

    result: int
    round_id: str
    card: str
    value: float


@dataclass(frozen=True, eq=False)
class CardEffects:
    """The least-squares fit of log value = result + round + card."""

    columns: dict[str, int]
    """By card, its position in the arrays."""
    effects: NDArray[np.floating[Any]]
    covariance: NDArray[np.floating[Any]]
    """Of the effects, over `variance`."""
    undetermined: NDArray[np.floating[Any]]
    """Projects a contrast of the cards on what the fit cannot tell from differences between results or rounds."""
    variance: float
    """Of one log value, once all three are allowed for."""
    degrees_of_freedom: int

    def factor(self, card: str) -> float:
        """How fast a card is. Only the ratio of two cards' factors means anything."""
        return math.exp(self.effects[self.columns[card]])

    def uncertainty(self, top_cards: Sequence[str | None], bottom_cards: Sequence[str | None]) -> float | None:
        """What allowing for these cards adds to the variance of a mean log ratio, over `variance`.

        It is 0 if both sides had each card equally often, and None if the rotation does not tell their cards apart.
        """
        excess = Counter(top_cards)
        excess.subtract(bottom_cards)
        contrast = np.zeros(len(self.columns))
        for card, count in excess.items():
            if card is None or card not in self.columns:
                return None
            contrast[self.columns[card]] = count / len(top_cards)
        if np.abs(self.undetermined @ contrast).max() > _ROUNDING:
            return None
        return float(contrast @ self.covariance @ contrast)


def fit_cards(observations: Sequence[Observation]) -> CardEffects | None:
    """None if there is only one card, or there are too few rounds to tell the cards from the noise."""
    cards = _numbered(each.card for each in observations)
    if len(cards) < 2:
        return None
    results = _numbered((str(each.result) for each in observations), first=len(cards))
    rounds = _numbered((each.round_id for each in observations), first=len(cards) + len(results))
    design = np.zeros((len(observations), len(cards) + len(results) + len(rounds)))
    for row, each in enumerate(observations):
        design[row, [cards[each.card], results[str(each.result)], rounds[each.round_id]]] = 1
    logs = np.log([each.value for each in observations])

    normal = design.T @ design
    inverse = np.linalg.pinv(normal, _ROUNDING, hermitian=True)
    determined = inverse @ normal
    degrees_of_freedom = len(observations) - round(float(np.trace(determined)))
    if degrees_of_freedom < _FEWEST_DEGREES:
        return None
    coefficients = inverse @ design.T @ logs
    residuals = logs - design @ coefficients
    of_cards = slice(len(cards))
    return CardEffects(
        columns=cards,
        effects=coefficients[of_cards],
        covariance=inverse[of_cards, of_cards],
        undetermined=(np.eye(len(normal)) - determined)[:, of_cards],
        variance=float(residuals @ residuals) / degrees_of_freedom,
        degrees_of_freedom=degrees_of_freedom,
    )


def _numbered(names: Iterable[str], first: int = 0) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), first)}
