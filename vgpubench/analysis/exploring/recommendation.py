"""The end of an exploration: the best candidate that was measured, its gain, and what is still in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.exploring.candidates import Candidate, Entry
from vgpubench.analysis.exploring.choosing import has_an_interval
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.prediction import Forecast, summed_rate
from vgpubench.analysis.result import Result


@dataclass(frozen=True)
class Finalist:
    """A candidate that was measured in the rounds. Only its prediction comes from the screening."""

    candidate: Candidate
    result: Result = field(repr=False)
    rounds: int
    predicted: float | None
    against_baseline: Comparison = field(repr=False)
    against_best: Comparison = field(repr=False)

    @property
    def throughput(self) -> float:
        return self.result.throughput or 0

    @property
    def prediction_error(self) -> float | None:
        """The prediction over the measurement, less 1."""
        if self.predicted is None or not self.throughput:
            return None
        return self.predicted / self.throughput - 1

    @property
    def may_be_better(self) -> bool:
        """Whether it is not known to be worse than the recommended one, or equal. False for that one itself."""
        if self.against_best.baseline is self.result or not self.throughput:
            return False
        decision = self.against_best.decision
        return decision is None or decision.outcome in ("open", "better")


@dataclass(frozen=True)
class Recommendation:
    """The candidate to use, and all that bears on that choice."""

    finalists: tuple[Finalist, ...]
    """The recommended one, and then the others from the best to the worst."""
    baseline: Finalist
    predicted_only: dict[Candidate, float]
    """The predicted throughputs of the candidates that were in no round, the highest first."""
    not_screened: tuple[Candidate, ...]
    """Those that have a part without a rate, so that nothing is known of them."""
    ruled_out: dict[str, str]
    """By part, why it cannot serve the model."""

    @property
    def best(self) -> Finalist:
        return self.finalists[0]

    @property
    def worst_prediction_error(self) -> float | None:
        errors = [finalist.prediction_error for finalist in self.finalists]
        return max((abs(error) for error in errors if error is not None), default=None)

    @property
    def within_the_error(self) -> list[Candidate]:
        """Those that were in no round, and would reach the recommended one if underrated by the worst factor seen."""
        margin = 1.0
        for finalist in self.finalists:
            if finalist.predicted and finalist.throughput:
                factor = finalist.predicted / finalist.throughput
                margin = max(margin, factor, 1 / factor)
        return [candidate for candidate, value in self.predicted_only.items() if value * margin >= self.best.throughput]


def recommend(measured: Measured) -> Recommendation | None:
    """Choose by the rounds alone. None unless the baseline has a result in them, and serves the model."""
    baseline = measured.choices.baseline
    in_rounds = [candidate for candidate in measured.candidates if measured.rounds_of(candidate)]
    ranked = Forecast(measured.results_of_rounds).best_first(in_rounds)
    if baseline not in ranked or baseline.parts.keys() & measured.ruled_out:
        return None
    best = _best_of(ranked, measured)

    rates = measured.screened_rates()
    finalists = {}
    for candidate in dict.fromkeys([best, *ranked]):
        against_baseline = measured.compare(candidate, baseline)
        against_best = measured.compare(candidate, best)
        assert against_baseline is not None and against_best is not None
        finalists[candidate] = Finalist(
            candidate=candidate,
            result=measured.results[Entry(candidate)],
            rounds=measured.rounds_of(candidate),
            predicted=summed_rate(candidate, rates),
            against_baseline=against_baseline,
            against_best=against_best,
        )

    predictions = {}
    not_screened = []
    for candidate in measured.candidates:
        predicted = summed_rate(candidate, rates)
        if predicted is None:
            not_screened.append(candidate)
        elif candidate not in finalists:
            predictions[candidate] = predicted
    highest_first = sorted(predictions, key=predictions.__getitem__, reverse=True)
    return Recommendation(
        finalists=tuple(finalists.values()),
        baseline=finalists[baseline],
        predicted_only={candidate: predictions[candidate] for candidate in highest_first},
        not_screened=tuple(not_screened),
        ruled_out=dict(measured.ruled_out),
    )


def _best_of(ranked: Sequence[Candidate], measured: Measured) -> Candidate:
    """The first that has an interval, and was not measured to be worse than another. The ranking is only a model's."""
    with_an_interval = [candidate for candidate in ranked if has_an_interval(candidate, measured)]
    if len(with_an_interval) < 2:
        return ranked[0]
    for candidate in with_an_interval:
        if not any(_is_worse(candidate, other, measured) for other in with_an_interval):
            return candidate
    return with_an_interval[0]


def _is_worse(candidate: Candidate, other: Candidate, measured: Measured) -> bool:
    comparison = measured.compare(candidate, other)
    return comparison is not None and comparison.decision is not None and comparison.decision.outcome == "worse"
