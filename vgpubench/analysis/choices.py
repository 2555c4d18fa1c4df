"""What the results of one model and mode give a reader to choose between, and which to take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import Decision, Outcome
from vgpubench.analysis.findings import Topic
from vgpubench.analysis.result import Result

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
        comparison = finding.comparison
        if finding.topic not in _TOPICS or comparison is None or comparison.decision is None:
            continue
        if finding.topic == "named" and finding.result in with_less_hardware:
            continue
        alternative = Alternative(finding.result, comparison, comparison.decision)
        alternatives[finding.topic, comparison.baseline].append(alternative)

    choices = [_choice(topic, own, group) for (topic, _), own in alternatives.items()]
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
    is_tied = group.is_tied_for_best(other.result) if topic == "partition" else None
    if is_tied is not None:
        return is_tied
    own_gain = other.comparison.gain_estimate
    best_gain = challenger.comparison.gain_estimate
    if own_gain is None or own_gain.high is None or best_gain is None or best_gain.low is None:
        return True
    return own_gain.high >= best_gain.low
