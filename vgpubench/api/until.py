"""Finds the comparisons for which `until` adds another round."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.result import Result

_MAX_ROUNDS_LOST = 3
"""A comparison is left open once this many of its added rounds have given no pair of repeats that count."""

_Key = tuple[object, ...]


@dataclass(frozen=True)
class OpenComparisons:
    """The comparisons that the next round is for."""

    count: int
    results: tuple[Result, ...]
    """Both sides of each, each result once."""

    @property
    def scenarios(self) -> set[str]:
        return {result.scenario for result in self.results}

    @property
    def measurement_ids(self) -> frozenset[str]:
        ids: set[str] = set()
        for result in self.results:
            ids.update(result.evidence.measurement_ids)
        return frozenset(ids)

    def measuring_s(self, scenario: str) -> float:
        """How long the latest repeats of this scenario's results took."""
        latest = {result.evidence.latest.id: result.evidence.latest for result in self.results}
        own = [measurement for measurement in latest.values() if measurement.scenario.name == scenario]
        return sum((measurement.ended - measurement.started).total_seconds() for measurement in own)


class UntilRule:
    """Asked before each added round, it says which comparisons are still worth one."""

    def __init__(self, tolerances: Mapping[str, float | None], run_ids: Mapping[str, str]) -> None:
        """Both are by the names of the run's scenarios: each one's `until`, and the run that its repeats belong to."""
        self._tolerances = tolerances
        self._run_ids = run_ids
        self._paired_rounds: dict[_Key, int] = {}
        self._rounds_lost: Counter[_Key] = Counter()

    def open_comparisons(self, analysis: Analysis, given_up: Iterable[str]) -> OpenComparisons:
        """Those that another round may decide. Both sides must be of this run, and of no scenario that is given up."""
        available = set(self._run_ids) - set(given_up)
        paired_rounds: dict[_Key, int] = {}
        results: dict[Result, None] = {}
        for finding in analysis.findings:
            comparison = finding.comparison
            if comparison is None or comparison.decision is None:
                continue
            sides = (finding.result, comparison.baseline)
            if not all(side.scenario in available and self._is_of_this_run(side) for side in sides):
                continue
            if not any(self._tolerances[side.scenario] for side in sides):
                continue
            # Reports go by the `until` that the records hold, so a changed one takes a round to enter them.
            has_a_new_until = not all(self._holds_its_until(side) for side in sides)
            if not comparison.decision.needs_another_round and not has_a_new_until:
                continue

            key = (finding.topic, _identity(finding.result), _identity(comparison.baseline))
            rounds = comparison.decision.statistics.rounds
            if key not in paired_rounds and self._paired_rounds.get(key, -1) >= rounds:
                self._rounds_lost[key] += 1
            if self._rounds_lost[key] < _MAX_ROUNDS_LOST:
                paired_rounds[key] = rounds
                results.update(dict.fromkeys(sides))
        self._paired_rounds = paired_rounds
        return OpenComparisons(len(paired_rounds), tuple(results))

    def _holds_its_until(self, result: Result) -> bool:
        return result.evidence.latest.scenario.until_percent == self._tolerances[result.scenario]

    def _is_of_this_run(self, result: Result) -> bool:
        return result.evidence.latest.run == self._run_ids[result.scenario]


def _identity(result: Result) -> _Key:
    """Equal for one result in the analyses of successive rounds."""
    subject = result.subject
    return subject.scenario, subject.model, subject.mode, subject.variant
