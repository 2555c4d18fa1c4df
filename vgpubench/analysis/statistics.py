"""Means and ratios over repeats, with their 95% intervals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from statistics import fmean, median_low

from scipy.special import fdtri, stdtrit

from vgpubench.analysis.cards import CardEffects, Observation, fit_cards

_ERROR_RATE = 0.05
"""The chance that an interval misses, or for the intervals of one `Family`, that any of them does."""

_PEAK_ROUND = 6
_PEAK_ERROR_RATE = 0.024
_UNUSUAL_NOISE = 0.97
"""A pair of results is taken to be noisier than the others if its variance is above this quantile."""
_MAX_LOG_WIDTH = math.log(1000)
"""Two rounds can give an interval too wide for a float. A factor of 1,000 says just as little."""
_CARD_MARGIN = 1.05
"""How far two Server rates may differ because they were confirmed on different cards of one model."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. A single repeat gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    def covers(self, value: float) -> bool:
        """Whether it has an interval, and the value lies in it."""
        if self.low is None or self.high is None:
            return False
        return self.low <= value <= self.high

    def is_clearly_below(self, other: "Estimate") -> bool:
        """Whether both have an interval, and all of this one lies below the other."""
        return self.high is not None and other.low is not None and self.high < other.low

    def scaled(self, factor: float) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(self.value * factor)
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    def inverted(self) -> "Estimate":
        """One over a positive value."""
        if self.low is None or self.high is None:
            return Estimate(1 / self.value)
        return Estimate(1 / self.value, low=1 / self.high, high=1 / self.low)


@dataclass(frozen=True)
class Variance:
    """An estimate of a variance, with how much it rests on."""

    value: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class RepeatValues:
    """One value from each repeat."""

    values: Sequence[float] = ()
    bracket: float = 1.0
    """In Server mode, the true highest rate lies between the chosen rate and this many times it."""
    rounds: Sequence[str | None] = ()
    """For each value, the round in which it was measured. Imports and older records have none."""
    cards: Sequence[str | None] = ()
    """For each value, the card on which it was measured, if the run chose among several."""

    def scaled(self, factor: float) -> "RepeatValues":
        return replace(self, values=[value * factor for value in self.values])

    @cached_property
    def by_round(self) -> dict[str, float]:
        """The mean of each round's values, oldest first."""
        values_by_round = defaultdict(list)
        for round_id, value in zip(self.rounds, self.values, strict=False):
            if round_id is not None:
                values_by_round[round_id].append(value)
        return {round_id: fmean(values) for round_id, values in values_by_round.items()}

    @cached_property
    def card_by_round(self) -> dict[str, str]:
        """The card of each round that had one, and only one."""
        cards_by_round = defaultdict(set)
        for round_id, card in zip(self.rounds, self.cards, strict=False):
            cards_by_round[round_id].add(card)
        card_by_round = {}
        for round_id, (card, *others) in cards_by_round.items():
            if round_id is not None and card is not None and not others:
                card_by_round[round_id] = card
        return card_by_round

    @property
    def known_cards(self) -> set[str]:
        return {card for card in self.cards if card is not None}

    @property
    def is_a_chosen_rate(self) -> bool:
        """Such a value is the same on every card that can keep it up, so it says nothing of the card."""
        return self.bracket != 1

    @cached_property
    def variance_of_log_mean(self) -> float:
        """The variance of the mean of its logarithms. It is kept, because one baseline enters many ratios."""
        return _variance([math.log(value) for value in self.values]) / len(self.values)


@dataclass(frozen=True)
class Family:
    """The comparisons that a reader sees together. Their intervals are widened so that all hold at once."""

    size: int = 1
    pooled: Variance | None = None
    """The variance of the logarithm of one round's ratio, estimated from all the family's results."""
    cards: CardEffects | None = None
    """How much the cards differ, if its results have rotated over them for long enough to tell."""
    card_count: int = 0
    usual_bracket: float = 1.0
    """The median of its Server results' brackets."""

    @classmethod
    def of(cls, results: Sequence[RepeatValues]) -> "Family":
        """The family in which each of these results is compared with one baseline among them.

        A campaign from before there were rounds keeps the intervals that it has always shown.
        """
        with_interval = [result for result in results if len(result.values) > 1 and min(result.values) > 0]
        if not any(result.by_round for result in with_interval):
            return cls()
        brackets = [result.bracket for result in with_interval if result.is_a_chosen_rate]
        return cls(
            size=max(len(with_interval) - 1, 1),
            pooled=_pooled_variance(with_interval),
            cards=fit_cards(_observations(with_interval)),
            card_count=len(set().union(*(result.known_cards for result in results))),
            usual_bracket=median_low(brackets or [1.0]),
        )

    def bracket_of(self, result: RepeatValues) -> float:
        """A result's bracket, but at least the usual one. Among many searches, some end with a narrow one by luck."""
        return max(result.bracket, self.usual_bracket) if result.is_a_chosen_rate else result.bracket


@dataclass(frozen=True)
class RatioStatistics:
    """One result over another, with all that decides the width of its interval."""

    value: float
    rounds: int
    """How many rounds it is paired over. 0 if it is unpaired."""
    noise: Variance | None
    """The variance of the logarithm of `value`. None if there are too few repeats to tell."""
    brackets: tuple[float, float] = (1.0, 1.0)
    """Of the upper result, and of the lower."""
    family: Family = field(default_factory=Family)
    is_sequential: bool = False
    """Whether rounds are added until it is decided. Its interval must then hold after every round."""
    card_margin: float = 1.0
    """Widens the interval both ways, if these are Server rates that hold on different sets of cards."""
    cards_may_explain_it: bool = False
    """Whether the two had no card in common, and nothing allows for that."""
    has_failed_runs: bool = False
    """Whether a run to a target never reached it. The interval cannot allow for that, so it shows no equality."""

    @cached_property
    def estimate(self) -> Estimate:
        if self.noise is None:
            return Estimate(self.value)
        error_rate = _ERROR_RATE
        if self.is_sequential and self.rounds:
            error_rate = error_rate_after(self.rounds)
        quantile = _t_quantile(self.noise.degrees_of_freedom, error_rate / self.family.size)
        factor = math.exp(min(quantile * math.sqrt(self.noise.value), _MAX_LOG_WIDTH)) * self.card_margin
        top_bracket, bottom_bracket = self.brackets
        return Estimate(self.value, low=self.value / factor / bottom_bracket, high=self.value * factor * top_bracket)

    def scaled(self, factor: float) -> "RatioStatistics":
        return replace(self, value=self.value * factor)

    def after(self, rounds: int) -> "RatioStatistics":
        """What a paired ratio would be after so many rounds of `--until`, if its value and its noise stayed."""
        assert self.noise is not None and self.rounds > 1
        noise = Variance(
            value=self.noise.value * self.rounds / rounds,
            degrees_of_freedom=self.noise.degrees_of_freedom * (rounds - 1) / (self.rounds - 1),
        )
        card_margin = 1.0 if self.rounds < self.family.card_count <= rounds else self.card_margin
        return replace(self, rounds=rounds, noise=noise, is_sequential=True, card_margin=card_margin)

    def at_best(self) -> "RatioStatistics":
        """What no number of rounds could improve on: it has no noise, and any rotation that has begun is complete."""
        card_margin = 1.0 if self.rounds < self.family.card_count else self.card_margin
        return replace(self, noise=Variance(0, degrees_of_freedom=1), card_margin=card_margin)


def error_rate_after(rounds: int) -> float:
    """The part of the 5% that a sequential comparison spends on its look after this many rounds.

    Most goes to the rounds about the sixth, where a gain of a few percent first shows. Looks at the same growing
    rounds overlap, so these may add up to more than 5%: the chance that any of the first 100 errs is 4.5%.
    """
    if rounds < _PEAK_ROUND:
        return _PEAK_ERROR_RATE * (rounds / _PEAK_ROUND) ** 4
    return _PEAK_ERROR_RATE * (_PEAK_ROUND / rounds) ** 3


def mean_of(repeat_values: RepeatValues) -> Estimate:
    """The mean, with Student's interval on logarithms. The rate search's bracket widens it upwards."""
    values = repeat_values.values
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    quantile = _t_quantile(len(values) - 1, _ERROR_RATE)

    # A campaign from before there were rounds keeps the symmetric interval that it has always shown.
    if not repeat_values.by_round or min(values) <= 0:
        half_width = quantile * math.sqrt(_variance(values) / len(values))
        return Estimate(mean, low=max(mean - half_width, 0), high=(mean + half_width) * repeat_values.bracket)
    factor = math.exp(min(quantile * math.sqrt(repeat_values.variance_of_log_mean), _MAX_LOG_WIDTH))
    return Estimate(mean, low=mean / factor, high=mean * factor * repeat_values.bracket)


def ratio_of(
    top: RepeatValues, bottom: RepeatValues, family: Family | None = None, is_sequential: bool = False
) -> RatioStatistics:
    """The ratio of the means. All of `bottom` must be positive.

    Results that share two rounds or more are paired: only those rounds are used, and what changed from one round to
    the next cancels. Others get Welch's interval. Both intervals are on logarithms.

    If the family knows how its cards differ, paired values are first freed of that. Until then the cards are noise.
    """
    family = family or Family()
    shared_rounds = [round_id for round_id in top.by_round if round_id in bottom.by_round]
    has_repeats = len(top.values) > 1 and len(bottom.values) > 1
    has_logarithms = min(top.values) > 0
    noise = None
    without_cards = _without_cards(top, bottom, shared_rounds, family.cards)
    if without_cards is not None:
        value, noise = without_cards
        rounds = len(shared_rounds)
    elif len(shared_rounds) > 1:
        top_values = [top.by_round[round_id] for round_id in shared_rounds]
        bottom_values = [bottom.by_round[round_id] for round_id in shared_rounds]
        value = fmean(top_values) / fmean(bottom_values)
        rounds = len(shared_rounds)
        if has_logarithms:
            noise = _paired_noise(top_values, bottom_values, family.pooled)
    else:
        value = fmean(top.values) / fmean(bottom.values)
        rounds = 0 if has_repeats else len(shared_rounds)
        if has_repeats and has_logarithms:
            noise = _welch_noise(top, bottom)
    brackets = (family.bracket_of(top), family.bracket_of(bottom))
    ratio = RatioStatistics(value, rounds, noise, brackets, family, is_sequential)
    return ratio if without_cards is not None else _with_doubt_of_cards(ratio, top, bottom)


def _observations(results: Sequence[RepeatValues]) -> list[Observation]:
    observations = []
    for position, result in enumerate(results):
        if not result.is_a_chosen_rate:
            for round_id, card in result.card_by_round.items():
                observations.append(Observation(position, round_id, card, result.by_round[round_id]))
    return observations


def _without_cards(
    top: RepeatValues, bottom: RepeatValues, shared_rounds: Sequence[str], cards: CardEffects | None
) -> tuple[float, Variance] | None:
    """A paired ratio as it would be on one card, with its noise. None if that cannot be told."""
    if cards is None or len(shared_rounds) < 2 or min(top.values) <= 0:
        return None
    top_cards = [top.card_by_round.get(round_id) for round_id in shared_rounds]
    bottom_cards = [bottom.card_by_round.get(round_id) for round_id in shared_rounds]
    uncertainty = cards.uncertainty(top_cards, bottom_cards)
    if uncertainty is None:
        return None

    def on_one_card(side: RepeatValues) -> list[float]:
        return [side.by_round[round_id] / cards.factor(side.card_by_round[round_id]) for round_id in shared_rounds]

    top_values = on_one_card(top)
    bottom_values = on_one_card(bottom)
    chosen = Variance(2 * cards.variance, cards.degrees_of_freedom)
    own = _variance_of_log_ratios(top_values, bottom_values)
    if _is_unusual(own, chosen):
        chosen = own
    noise = Variance(chosen.value / len(shared_rounds) + cards.variance * uncertainty, chosen.degrees_of_freedom)
    return fmean(top_values) / fmean(bottom_values), noise


def _with_doubt_of_cards(ratio: RatioStatistics, top: RepeatValues, bottom: RepeatValues) -> RatioStatistics:
    """Allow for cards whose differences are not known.

    A Server rate holds on the slowest card that has confirmed it, so two are alike only if they had the same cards.
    """
    if not top.known_cards or not bottom.known_cards or top.known_cards == bottom.known_cards:
        return ratio
    if top.is_a_chosen_rate or bottom.is_a_chosen_rate:
        return replace(ratio, card_margin=_CARD_MARGIN)
    return replace(ratio, cards_may_explain_it=top.known_cards.isdisjoint(bottom.known_cards))


def _paired_noise(top: Sequence[float], bottom: Sequence[float], pooled: Variance | None) -> Variance:
    """The variance of the mean of the rounds' log ratios.

    A few rounds say little of a variance, so the family's is used, unless this pair is clearly noisier than that.
    """
    own = _variance_of_log_ratios(top, bottom)
    chosen = own
    if pooled is not None and pooled.degrees_of_freedom > own.degrees_of_freedom and not _is_unusual(own, pooled):
        chosen = pooled
    return Variance(chosen.value / len(top), chosen.degrees_of_freedom)


def _variance_of_log_ratios(top: Sequence[float], bottom: Sequence[float]) -> Variance:
    log_ratios = [math.log(upper / lower) for upper, lower in zip(top, bottom, strict=True)]
    return Variance(_variance(log_ratios), len(log_ratios) - 1)


def _is_unusual(own: Variance, pooled: Variance) -> bool:
    """Whether a pair is clearly noisier than its family."""
    return own.value > pooled.value * _f_quantile(own.degrees_of_freedom, pooled.degrees_of_freedom)


def _pooled_variance(results: Iterable[RepeatValues]) -> Variance | None:
    """The variance of one round's log ratio between any two results, as a two-way analysis of variance gives it.

    Each value is set against the mean of its result's earlier rounds. Results that went through the same rounds then
    differ by noise alone, whatever their levels and whatever time did to them all. So a result may stop early.
    """
    changes_by_rounds = defaultdict(list)
    for result in results:
        rounds_so_far: tuple[str, ...] = ()
        sum_of_logs = 0.0
        for round_id, value in result.by_round.items():
            earlier = len(rounds_so_far)
            rounds_so_far += (round_id,)
            if earlier:
                change = math.log(value) - sum_of_logs / earlier
                changes_by_rounds[rounds_so_far].append(change * math.sqrt(earlier / (earlier + 1)))
            sum_of_logs += math.log(value)

    sum_of_squares = 0.0
    degrees_of_freedom = 0
    for changes in changes_by_rounds.values():
        if len(changes) > 1:
            sum_of_squares += _variance(changes) * (len(changes) - 1)
            degrees_of_freedom += len(changes) - 1
    if degrees_of_freedom == 0:
        return None
    return Variance(2 * sum_of_squares / degrees_of_freedom, degrees_of_freedom)


def _welch_noise(first: RepeatValues, second: RepeatValues) -> Variance:
    """The variance of the difference between the means of the logarithms."""
    first_variance = first.variance_of_log_mean
    second_variance = second.variance_of_log_mean
    total_variance = first_variance + second_variance
    if total_variance == 0:
        return Variance(0, degrees_of_freedom=1)
    # The Welch–Satterthwaite equation.
    first_term = (first_variance / total_variance) ** 2 / (len(first.values) - 1)
    second_term = (second_variance / total_variance) ** 2 / (len(second.values) - 1)
    return Variance(total_variance, degrees_of_freedom=1 / (first_term + second_term))


def _variance(values: Sequence[float]) -> float:
    """The sample variance. `statistics.variance` computes in fractions, which takes many times as long."""
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


@cache
def _t_quantile(degrees_of_freedom: float, error_rate: float) -> float:
    """The upper end of a two-sided interval of Student's distribution."""
    return float(stdtrit(degrees_of_freedom, 1 - error_rate / 2))


@cache
def _f_quantile(own_degrees: float, pooled_degrees: float) -> float:
    return float(fdtri(own_degrees, pooled_degrees, _UNUSUAL_NOISE))
