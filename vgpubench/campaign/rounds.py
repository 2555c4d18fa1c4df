"""Plans the rounds in which scenarios take turns, so that time falls on all of them alike. Pure.

Every second round runs backwards. So each pair of scenarios is measured in both orders, and a steady drift cancels.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

_COSTLY_SHARE = 0.25
"""Layout changes are costly if making them in every round would add this much to the time spent measuring."""


@dataclass(frozen=True)
class ScenarioWork:
    """What there is to do for one scenario, and roughly how long each part takes."""

    name: str
    platform: str
    repeats: int
    repeat_s: float
    """One repeat of all its results."""
    layout_change_s: float = 0
    """Its platform's change to its layout from another. 0 if there is nothing to change."""
    provision_s: float = 0
    """Making its tenants ready, with that change."""
    searches_s: float = 0
    """What comes before its first repeat, such as tuning."""
    repeats_made: int = 0
    """The repeats that all its results had before the run was resumed."""
    shared_searches_s: Mapping[str, float] = field(default_factory=dict)
    """By each earlier scenario, the part of that one's `searches_s` that it needs too."""


@dataclass(frozen=True)
class PlannedTurn:
    """One scenario's part in one round."""

    round_number: int
    """The first round is number 1."""
    scenario: str
    repeats_due: int
    """How many repeats each of its results should have afterwards."""
    estimate_s: float
    shared_searches_s: Mapping[str, float] = field(default_factory=dict)
    """By scenario, the searches that it needs, and that its estimate leaves to that one's turn."""
    moving_s: float = 0
    """How much longer it takes if it moves to another card, where its estimate counts on tenants that stay ready."""

    @property
    def is_backwards(self) -> bool:
        return _runs_backwards(self.round_number)


class Rounds:
    """The order of a run's scenarios in each round."""

    def __init__(self, scenarios: Sequence[ScenarioWork]) -> None:
        """`scenarios` are in the order of the first round."""
        self._work = {work.name: work for work in scenarios}

    @cached_property
    def are_two_passes(self) -> bool:
        """Whether layout changes cost so much that the repeats are made in two rounds: forwards, then backwards.

        No plan with fewer changes gives every pair of scenarios both orders.
        """
        scenarios_on = Counter(work.platform for work in self._work.values())
        changing_s = sum(work.layout_change_s for work in self._work.values() if scenarios_on[work.platform] > 1)
        measuring_s = sum(work.repeat_s for work in self._work.values())
        return changing_s > _COSTLY_SHARE * measuring_s

    @property
    def count(self) -> int:
        """How many rounds it takes to make every scenario's `repeats`."""
        most_repeats = max((work.repeats for work in self._work.values()), default=0)
        return min(most_repeats, 2) if self.are_two_passes else most_repeats

    @cached_property
    def planned(self) -> list[PlannedTurn]:
        """The turns of those rounds, in their order."""
        turns: list[PlannedTurn] = []
        repeats_made = {work.name: work.repeats_made for work in self._work.values()}
        for number in range(1, self.count + 1):
            for work in self._order(number):
                repeats_due = math.ceil(work.repeats * number / 2) if self.are_two_passes else min(number, work.repeats)
                new_repeats = repeats_due - repeats_made[work.name]
                if new_repeats <= 0:
                    continue
                estimate_s = new_repeats * work.repeat_s
                shared_s: Mapping[str, float] = {}
                if repeats_made[work.name] == 0:
                    estimate_s += work.searches_s
                    shared_s = work.shared_searches_s
                moving_s = 0.0
                if turns and turns[-1].scenario == work.name:
                    moving_s = work.provision_s
                else:
                    estimate_s += work.provision_s
                turns.append(PlannedTurn(number, work.name, repeats_due, estimate_s, shared_s, moving_s))
                repeats_made[work.name] = repeats_due
        return turns

    def by_round(self) -> dict[int, list[PlannedTurn]]:
        """The planned turns, by the number of their round. A resumed run may have none in the first rounds."""
        turns = defaultdict(list)
        for turn in self.planned:
            turns[turn.round_number].append(turn)
        return dict(turns)

    def work_s(self) -> dict[str, float]:
        """By scenario, roughly how long its planned turns and one added round take."""
        work_s = {work.name: work.provision_s + work.repeat_s for work in self._work.values()}
        for turn in self.planned:
            work_s[turn.scenario] += turn.estimate_s
        return work_s

    def added(self, number: int, scenarios: Collection[str]) -> list[PlannedTurn]:
        """The turns of these scenarios in a round that `until` adds. The estimates allow for all their results."""
        turns = []
        for work in self._order(number):
            if work.name in scenarios:
                turns.append(PlannedTurn(number, work.name, work.repeats, work.provision_s + work.repeat_s))
        return turns

    def layout_changes_s(self) -> list[float]:
        """The length of each layout change in the planned rounds. A platform keeps its last layout."""
        changes_s = []
        last_on_platform: dict[str, str] = {}
        for turn in self.planned:
            work = self._work[turn.scenario]
            if work.layout_change_s and last_on_platform.get(work.platform) != work.name:
                changes_s.append(work.layout_change_s)
            last_on_platform[work.platform] = work.name
        return changes_s

    def _order(self, number: int) -> list[ScenarioWork]:
        """All scenarios, in their order in the round with this number."""
        scenarios = list(self._work.values())
        if not self.are_two_passes:  # rotating would add a layout change at every second round
            pairs_of_rounds = (number - 1) // 2
            shift = pairs_of_rounds * math.ceil(len(scenarios) / 3) % len(scenarios)
            scenarios = scenarios[shift:] + scenarios[:shift]
        if _runs_backwards(number):
            scenarios.reverse()
        return scenarios


def _runs_backwards(round_number: int) -> bool:
    return round_number % 2 == 0
