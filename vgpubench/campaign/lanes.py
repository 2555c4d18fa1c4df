"""Decides where each scenario takes its turn in each round, and which turns run side by side. Pure.

Each scenario has a seat among the alike cards that the run uses, and all seats move on between rounds. So with
n cards, every scenario has had each of them once after n rounds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from vgpubench.campaign.rounds import PlannedTurn
from vgpubench.hosts.places import Place, fit_together

_WORTH_ANOTHER_CARD = 1.05
"""Every further card adds to what the analysis must estimate. Fewer are used if that takes only this much longer."""
_MAX_REFUSALS = 3
"""A scenario that so many places in a row have refused probably has a fault of its own."""


@dataclass(frozen=True)
class Slot:
    """Where and when a turn is expected to run, in seconds from the start of its round."""

    turn: PlannedTurn
    place: Place
    start_s: float
    end_s: float


class Lanes:
    """The places of one run's scenarios."""

    def __init__(
        self, places: Mapping[str, Sequence[Place]], work_s: Mapping[str, float], limit: int | None = None
    ) -> None:
        """Both are by scenario: its places from the best to the last resort, and roughly how long its turns take.

        `limit` is the most turns that may run at once.
        """
        self._places = {name: list(own) for name, own in places.items()}
        self._all_places = dict(places)
        self._lost_hosts: set[str] = set()
        self._suspect_hosts: set[str | None] = set()
        """Those where a guest has not answered, and no turn has been finished since."""
        self._work_s = work_s
        self._limit = limit
        self._refusals: dict[str, int] = defaultdict(int)
        self._seating = self._best_seating()

    def seat(self, places: Mapping[str, Sequence[Place]], work_s: Mapping[str, float]) -> None:
        """Seat these scenarios anew, for a run that chooses them round by round. Lost places stay lost."""
        for name, own in places.items():
            self._all_places.setdefault(name, own)
            self._places.setdefault(name, [place for place in own if place.host not in self._lost_hosts])
        self._work_s = work_s
        self._seating = self._best_seating()

    def place_of(self, scenario: str, rotation: int) -> Place:
        """`rotation` is the number of rounds that came before."""
        return self._seating.place_of(scenario, rotation)

    def has_room(self, place: Place, in_use: Sequence[Place]) -> bool:
        """Whether a turn can start at this place, beside those that are running."""
        if self._limit is not None and len(in_use) >= self._limit:
            return False
        return not in_use or fit_together([*in_use, place])

    def timetable(self, turns: Sequence[PlannedTurn], rotation: int) -> list[Slot]:
        """One round's turns, in the order in which they start. Each starts as soon as its place has room."""
        return self._timetable(turns, self._seating, rotation)

    def peer_hosts(self, scenario: str, place: Place) -> tuple[str, ...]:
        """The hosts that may take each other's place in the scenario's series. Empty if there is only one."""
        hosts = {other.host for other in _alike(place, self._all_places[scenario]) if other.host}
        return tuple(sorted(hosts)) if len(hosts) > 1 else ()

    def confirm(self, scenario: str, place: Place) -> None:
        """Note that the scenario has finished a turn here, which clears both it and the host of suspicion."""
        self._refusals[scenario] = 0
        self._suspect_hosts.discard(place.host)

    def blames_host(self, place: Place) -> bool:
        """Note that a tenant here does not answer, and say whether its host is to be given up for that.

        One guest may have a fault of its own, so it takes two in a row.
        """
        was_suspect = place.host in self._suspect_hosts
        self._suspect_hosts.add(place.host)
        return was_suspect or not place.has_guests

    def lose_host(self, host: str) -> None:
        """Use none of its places again."""
        self._lost_hosts.add(host)
        for name, places in self._places.items():
            self._places[name] = [place for place in places if place.host != host]
        self._seating = self._best_seating()

    def refuse(self, scenario: str, place: Place) -> None:
        """Do not bring the scenario to this named place again."""
        self._refusals[scenario] += 1
        places = [other for other in self._places[scenario] if other is not place]
        if self._refusals[scenario] >= _MAX_REFUSALS:
            places = [other for other in places if other.name is None]
        self._places[scenario] = places
        self._seating = self._best_seating()

    def _best_seating(self) -> "_Seating":
        """The seating on the fewest cards with which the work takes about as long as with any number."""
        turns = [PlannedTurn(1, name, 1, seconds) for name, seconds in self._work_s.items()]
        most_cards = max(map(len, self._places.values()), default=1)
        lengths_s = {}
        for cards in range(1, min(most_cards, self._limit or most_cards) + 1):
            seating = _Seating(self._places, self._work_s, cards)
            lengths_s[seating] = length_s(self._timetable(turns, seating, rotation=0))
        acceptable_s = min(lengths_s.values()) * _WORTH_ANOTHER_CARD
        return next(seating for seating, seconds in lengths_s.items() if seconds <= acceptable_s)

    def _timetable(self, turns: Sequence[PlannedTurn], seating: "_Seating", rotation: int) -> list[Slot]:
        waiting = list(turns)
        running: list[Slot] = []
        slots = []
        now_s = 0.0
        while waiting:
            for turn in list(waiting):
                place = seating.place_of(turn.scenario, rotation)
                if self.has_room(place, [slot.place for slot in running]):
                    estimate_s = turn.estimate_s + _for_shared_searches_s(turn, running, waiting, now_s)
                    if seating.rotates(turn.scenario):
                        estimate_s += turn.moving_s
                    running.append(Slot(turn, place, now_s, now_s + estimate_s))
                    slots.append(running[-1])
                    waiting.remove(turn)
            now_s = min(slot.end_s for slot in running)
            running = [slot for slot in running if slot.end_s > now_s]
        return slots


def _for_shared_searches_s(
    turn: PlannedTurn, running: Sequence[Slot], waiting: Sequence[PlannedTurn], now_s: float
) -> float:
    """How much longer a turn takes if it starts before the turns whose searches it needs have ended.

    Those that are running make theirs at the same time, so it waits for the longest. It makes the others' itself.
    """
    shared_s = turn.shared_searches_s
    waits_s = [min(shared_s.get(slot.turn.scenario, 0), slot.end_s - now_s) for slot in running]
    making_s = sum(shared_s.get(other.scenario, 0) for other in waiting)
    return max(waits_s, default=0) + making_s


def length_s(slots: Sequence[Slot]) -> float:
    """How long a round takes."""
    return max((slot.end_s for slot in slots), default=0)


def most_at_once(slots: Sequence[Slot]) -> int:
    """How many lanes a round has."""
    counts = [1]
    for slot in slots:
        counts.append(len([other for other in slots if other.start_s <= slot.start_s < other.end_s]))
    return max(counts)


def gaps_between_ends_s(slots: Sequence[Slot]) -> list[float]:
    """The time until a round's first turn ends, from then until its second does, and so on."""
    ends_s = sorted(slot.end_s for slot in slots)
    return [end_s - earlier_s for earlier_s, end_s in zip([0, *ends_s], ends_s, strict=False)]


class _Seating:
    """Gives each scenario a seat among its first few alike places, so that all seats have about as much work."""

    def __init__(self, places: Mapping[str, Sequence[Place]], work_s: Mapping[str, float], cards: int) -> None:
        self._cards = {name: _alike(own[0], own)[:cards] for name, own in places.items()}
        self._seats: dict[str, int] = {}
        loads_s: dict[str | None, float] = defaultdict(float)
        for name in sorted(places, key=lambda name: -work_s.get(name, 0)):
            card_names = [place.name for place in self._cards[name]]
            emptiest = min(card_names, key=loads_s.__getitem__)
            loads_s[emptiest] += work_s.get(name, 0)
            self._seats[name] = card_names.index(emptiest)

    def place_of(self, scenario: str, rotation: int) -> Place:
        cards = self._cards[scenario]
        shift = _shifts(len(cards))[rotation % len(cards)]
        return cards[(self._seats[scenario] + shift) % len(cards)]

    def rotates(self, scenario: str) -> bool:
        return len(self._cards[scenario]) > 1


def _alike(place: Place, places: Sequence[Place]) -> list[Place]:
    if place.name is None:
        return [place]
    return [other for other in places if other.name is not None and other.likeness == place.likeness]


@cache
def _shifts(cards: int) -> tuple[int, ...]:
    """How far the seats have moved in each round: 0, 1, 3, 6..., with none twice.

    With growing steps a scenario shares its cards with more of the others, which tells the cards apart sooner.
    """
    shifts: list[int] = []
    for step in range(cards):
        shift = step * (step + 1) // 2 % cards
        while shift in shifts:
            shift = (shift + 1) % cards
        shifts.append(shift)
    return tuple(shifts)
