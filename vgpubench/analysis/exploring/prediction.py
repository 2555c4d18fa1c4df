"""Predicts the throughput of every candidate from those that were measured."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from vgpubench.analysis.exploring.candidates import Candidate, Entry
from vgpubench.analysis.exploring.measured import rates_by_part
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Family, RepeatValues

# How far each effect is thought to move the logarithm of a tenant's rate, as a standard deviation.
_PART = 1.0
_EACH_TENANT = 0.005
_LAYOUT = 0.015
_PART_IN_LAYOUT = 0.01
_ROUND = 0.1
_CARD = 0.03
_USUAL_NOISE = 0.02
_USUAL_NOISE_DEGREES = 4
"""The measured noise takes over once it rests on more degrees of freedom than this."""
WIDE_BRACKET = 1.25
"""A Server rate with a wider bracket was found only roughly."""

_Effects = dict[tuple[object, ...], float]
"""The unknown effects that add up to a logarithm, each with the standard deviation that it contributes."""


def summed_rate(candidate: Candidate, rates: Mapping[str, float]) -> float | None:
    """Its throughput if its tenants add up. None if the rate of one is not known."""
    if not all(part in rates for part in candidate.parts):
        return None
    return sum(count * rates[part] for part, count in candidate.parts.items())


class Forecast:
    """What some results say of each candidate, measured or not. It only chooses: no interval rests on it.

    It is a Bayesian linear model of the logarithm of a tenant's rate. That is the sum of its part's own rate, an
    effect of the number of tenants, the layout's interference, the round's level, the card's, and noise.
    """

    def __init__(self, results: Mapping[Entry, Result]) -> None:
        noise = _noise(results.values())
        self._first_logs: dict[str, float] = {}
        """By part, the logarithm that was seen first. The effects are counted from there."""
        observed: list[_Effects] = []
        deviations = []
        for entry, result in results.items():
            for part, rates in rates_by_part(entry.candidate, result).items():
                for round_id, rate in _likeliest(rates).by_round.items():
                    if rate > 0:
                        first_log = self._first_logs.setdefault(part, math.log(rate))
                        deviations.append(math.log(rate) - first_log)
                        observed.append(_in_one_round(entry, part, rates, round_id, noise))

        self._columns: dict[tuple[object, ...], int] = {}
        for effects in observed:
            for key in effects:
                self._columns.setdefault(key, len(self._columns))
        design = np.array([self._row(effects) for effects in observed]).reshape(len(observed), len(self._columns))
        gain = np.linalg.solve(design @ design.T + (noise / 2) ** 2 * np.eye(len(observed)), design).T
        self._means = gain @ np.array(deviations)
        self._explained = gain @ design

    def covers(self, candidate: Candidate) -> bool:
        """Whether all its parts have been measured."""
        return all(part in self._first_logs for part in candidate.parts)

    def best_first(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those of the candidates that it covers."""
        return sorted(filter(self.covers, candidates), key=self._throughput, reverse=True)

    def expected_gain(self, candidate: Candidate, leader: Candidate) -> float:
        """What is lost by taking the leader without a further look at the candidate, as a part of the throughput."""
        difference = self._effects_on_total(candidate)
        for key, size in self._effects_on_total(leader).items():
            difference[key] = difference.get(key, 0) - size
        row = self._row(difference)
        variance = sum(size**2 for size in difference.values()) - row @ self._explained @ row
        spread = math.sqrt(max(variance, 1e-12))
        mean = math.log(self._throughput(candidate) / self._throughput(leader))
        density = math.exp(-((mean / spread) ** 2) / 2) / math.sqrt(2 * math.pi)
        return spread * density + mean * float(ndtr(mean / spread))

    def _throughput(self, candidate: Candidate) -> float:
        return sum(self._rates(candidate).values())

    def _rates(self, candidate: Candidate) -> dict[str, float]:
        """By part, the rate of all its tenants of that part."""
        rates = {}
        for part, count in candidate.parts.items():
            deviation = self._row(_lasting(candidate, part)) @ self._means
            rates[part] = count * math.exp(self._first_logs[part] + deviation)
        return rates

    def _effects_on_total(self, candidate: Candidate) -> _Effects:
        """Each part's effects, weighted by its share of the throughput."""
        rates = self._rates(candidate)
        total = sum(rates.values())
        effects: _Effects = {}
        for part, rate in rates.items():
            for key, size in _lasting(candidate, part).items():
                effects[key] = effects.get(key, 0) + size * rate / total
        return effects

    def _row(self, effects: _Effects) -> np.ndarray:
        """The effects as a vector. One that no measurement has had is left out."""
        row = np.zeros(len(self._columns))
        for key, size in effects.items():
            if key in self._columns:
                row[self._columns[key]] = size
        return row


def _likeliest(rates: RepeatValues) -> RepeatValues:
    """Server rates as the middle of their bracket, so far as that is not wide. Other rates stay as they are.

    The lower end only falls from round to round, so it would favour the candidates that have had the fewest.
    """
    return rates.scaled(math.sqrt(min(rates.bracket, WIDE_BRACKET)))


def _lasting(candidate: Candidate, part: str) -> _Effects:
    """The effects that a tenant has whenever it is measured."""
    return {
        ("part", part): _PART,
        ("tenants",): _EACH_TENANT * len(candidate.profiles),
        ("layout", candidate): _LAYOUT,
        ("part in layout", candidate, part): _PART_IN_LAYOUT,
    }


def _in_one_round(entry: Entry, part: str, rates: RepeatValues, round_id: str, noise: float) -> _Effects:
    """The effects on one measurement of a tenant. A Server rate is found once, so its error is in all its rounds."""
    return _lasting(entry.candidate, part) | {
        ("round", round_id): _ROUND,
        ("card", rates.card_by_round.get(round_id)): _CARD,
        ("noise", entry, round_id): noise,
        ("rate search", entry): math.log(rates.bracket),
    }


def _noise(results: Iterable[Result]) -> float:
    """The standard deviation of the logarithm of one measurement."""
    pooled = Family.of([result.summary.repeat_values for result in results]).pooled
    if pooled is None:
        return _USUAL_NOISE
    sum_of_squares = _USUAL_NOISE_DEGREES * _USUAL_NOISE**2 + pooled.degrees_of_freedom * pooled.value / 2
    return math.sqrt(sum_of_squares / (_USUAL_NOISE_DEGREES + pooled.degrees_of_freedom))
