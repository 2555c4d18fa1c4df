"""What an exploration's turns should take, by the estimates that `run --dry-run` gives, and where they would run."""

from collections.abc import Sequence
from functools import cache

from vgpubench.analysis.exploring.candidates import Entry
from vgpubench.api.exploring.plan import ExplorationPlan
from vgpubench.campaign import schedule
from vgpubench.campaign.lanes import Lanes, length_s
from vgpubench.campaign.rounds import PlannedTurn
from vgpubench.hosts.places import Place
from vgpubench.kinds.interface import Kind
from vgpubench.platforms.interface import Platform
from vgpubench.spec.platforms import keys_of


class LabsGuesses:
    """The `Guesses` of a timetable, from the kind of work and the platform."""

    def __init__(self, plan: ExplorationPlan, kind: Kind, platform: Platform, parallel: int | None) -> None:
        self.provision_s = keys_of(plan.setting.platform).provision_s
        self._kind = kind
        self._platform = platform
        self._parallel = parallel
        self._scenario = cache(plan.setting.scenario)
        self._after_s = cache(self._estimate_after_s)
        self._baseline = Entry(plan.choices.baseline)
        self._widest = Entry(max(plan.choices.candidates()[1:], key=lambda candidate: len(candidate.profiles)))
        self._places: dict[str, Sequence[Place]] = {}

    def tuning_s(self, entry: Entry, earlier: Sequence[Entry]) -> float:
        return self._after_s(entry, tuple(earlier)) - self.first_turn_s(entry)

    def first_turn_s(self, entry: Entry) -> float:
        return self._after_s(entry, (entry,))

    def repeat_s(self, entry: Entry) -> float:
        return schedule.one_repeat_s(self._scenario(entry), self._kind)

    def side_by_side_s(self, turns: Sequence[tuple[Entry, float]]) -> float:
        """An entry whose places have not been asked for is taken to need as much as the one with most tenants."""
        (widest_places,) = self.places([self._widest]).values()
        work_s = {entry.scenario: seconds for entry, seconds in turns}
        places = {name: self._places.get(name, widest_places) for name in work_s}
        planned = [PlannedTurn(1, name, 1, seconds) for name, seconds in work_s.items()]
        return length_s(Lanes(places, work_s, self._parallel).timetable(planned, rotation=0))

    def places(self, entries: Sequence[Entry]) -> dict[str, Sequence[Place]]:
        """By scenario. A platform divides the lab by the scenarios that it is shown, so it always sees the widest."""
        unknown = [entry for entry in entries if entry.scenario not in self._places]
        if unknown:
            asked = dict.fromkeys([self._baseline, self._widest, *unknown])
            found = self._platform.places([self._scenario(entry) for entry in asked], self._parallel)
            self._places = {**found, **self._places}
        return {entry.scenario: self._places[entry.scenario] for entry in entries}

    def _estimate_after_s(self, entry: Entry, earlier: tuple[Entry, ...]) -> float:
        """Its first turn, if these have had theirs."""
        return self._kind.estimates_s([self._scenario(each) for each in (*earlier, entry)])[-1]
