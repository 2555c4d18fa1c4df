"""What the results of one model and mode give a reader to choose between, and which to take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.comparison import Comparison, compare_per_gpu
from vgpubench.analysis.decision import Decision, Outcome
from vgpubench.analysis.findings import Finding, Topic
from vgpubench.analysis.result import Result
from vgpubench.analysis.sweep_points import MATCHED_AS_CONDITIONS

_TOPICS: tuple[Topic, ...] = ("named", "partition", "scaling", "scheduler", "sweep")
"""The comparisons that have an alternative on each side."""


@dataclass(frozen=True)
class Alternative:
    """A result that could be chosen instead of its baseline."""

    result: Result
    comparison: Comparison
    decision: Decision


@dataclass(frozen=True)
class Choice:
    """A baseline against all the results that were compared with it for one effect."""

    topic: Topic
    challenger: Alternative
    """The best of those that are clearly better. Without any, the best that is not clearly worse, or else the best."""
    rivals: tuple[Result, ...]
    """The other alternatives that may be as good as the challenger, unless all are worse than the baseline."""
    alternatives: int

    @property
    def baseline(self) -> Result:
        return self.challenger.comparison.baseline

    @property
    def outcome(self) -> Outcome:
        """How the challenger fares against the baseline. `worse` holds for all the alternatives."""
        return self.challenger.decision.outcome

    @property
    def leader(self) -> Result:
        """The challenger or the baseline, whichever has the better mean."""
        return self.challenger.result if self.challenger.comparison.gain > 1 else self.baseline


def choices_in(group: Group) -> list[Choice]:
    """One for each baseline and effect. A baseline that the user named takes the place of all others."""
    alternatives: dict[tuple[Topic, Result], list[Alternative]] = defaultdict(list)
    with_less_hardware = {compared.result for compared in group.compared if compared.has_less_hardware}
    for finding in group.findings:
        if finding.topic not in _TOPICS or (finding.topic == "named" and finding.result in with_less_hardware):
            continue
        comparison = _with_the_best_baseline(finding, group)
        if comparison is not None and comparison.decision is not None:
            alternative = Alternative(finding.result, comparison, comparison.decision)
            alternatives[finding.topic, comparison.baseline].append(alternative)

    choices = []
    for (topic, _), own_alternatives in alternatives.items():
        choice = _choice(topic, own_alternatives, group)
        if topic != "sweep" or _has_the_best_point(choice, group):
            choices.append(choice)
    named = [choice for choice in choices if choice.topic == "named"]
    return named or sorted(choices, key=lambda choice: _TOPICS.index(choice.topic))


def uncompared_splits(group: Group) -> list[Result]:
    """The full splits that are in no choice, such as those that failed or were harness-bound."""
    splits = []
    for compared in group.compared:
        result = compared.result
        has_a_ratio = compared.comparison is not None and compared.comparison.ratio is not None
        is_a_candidate = result.allocation.is_full_split and not result.is_distributed
        if is_a_candidate and result.fits and not has_a_ratio and compared.isolation is None:
            splits.append(result)
    return splits


def faster_partial_layouts(choice: Choice, group: Group) -> list[Alternative]:
    """The layouts that leave part of the hardware unused, are clearly better than the baseline, and beat the leader."""
    leaders_gain = max(choice.challenger.comparison.gain, 1)
    faster = []
    for compared in group.compared:
        comparison = compared.comparison
        if not compared.has_less_hardware or comparison is None or comparison.decision is None:
            continue
        is_better = comparison.baseline is choice.baseline and comparison.decision.outcome == "better"
        if is_better and comparison.gain > leaders_gain:
            faster.append(Alternative(compared.result, comparison, comparison.decision))
    return faster


def _with_the_best_baseline(finding: Finding, group: Group) -> Comparison | None:
    """A finding's comparison. But a split must beat the whole GPU's best settings, and not only its own point's."""
    comparison = finding.comparison
    if finding.topic != "partition" or comparison is None or not comparison.baseline.subject.workload.sweep:
        return comparison
    baseline = comparison.baseline
    points = [result for result in _points_of(baseline, group) if _held_settings(result) == _held_settings(baseline)]
    against_the_best = compare_per_gpu(finding.result, _best_of(points), group.family)
    return comparison if against_the_best.decision is None else against_the_best


def _held_settings(result: Result) -> dict[str, str]:
    """The swept settings that change what is computed, so that their points are no alternatives to each other."""
    return {key: value for key, value in result.subject.workload.sweep.items() if key in MATCHED_AS_CONDITIONS}


def _has_the_best_point(choice: Choice, group: Group) -> bool:
    """A sweep over several settings has many baselines. Only the choices that hold its best point are of interest."""
    best = _best_of(_points_of(choice.baseline, group))
    return best in (choice.baseline, choice.challenger.result, *choice.rivals)


def _points_of(result: Result, group: Group) -> list[Result]:
    """The results of its scenario that can enter a ratio."""
    points = []
    for other in group.results:
        if other.scenario == result.scenario and other.counts and not other.summary.harness_bound:
            points.append(other)
    return points


def _best_of(results: Sequence[Result]) -> Result:
    means = {result: result.summary.estimate.value for result in results if result.summary.estimate}
    best = max if results[0].is_throughput else min
    return best(means, key=means.__getitem__)


def _choice(topic: Topic, alternatives: Sequence[Alternative], group: Group) -> Choice:
    best_first = sorted(alternatives, key=lambda alternative: alternative.comparison.gain, reverse=True)
    not_worse = [alternative for alternative in best_first if alternative.decision.outcome != "worse"]
    better = [alternative for alternative in not_worse if alternative.decision.outcome == "better"]
    challenger = (better or not_worse or best_first)[0]

    rivals = []
    for other in not_worse:
        if other is not challenger and (not better or _may_be_as_good(other, challenger, topic, group)):
            rivals.append(other.result)
    return Choice(topic, challenger, tuple(rivals), len(alternatives))


def _may_be_as_good(other: Alternative, challenger: Alternative, topic: Topic, group: Group) -> bool:
    """Splits are ranked against each other. Of other alternatives, only the intervals of their gains are known."""
    for ranking in group.rankings:
        if topic == "partition" and other.result in ranking.candidates and challenger.result in ranking.candidates:
            return other.result in ranking.tied_for_best
    own_gain = other.comparison.gain_estimate
    best_gain = challenger.comparison.gain_estimate
    return own_gain is None or best_gain is None or not own_gain.is_clearly_below(best_gain)
