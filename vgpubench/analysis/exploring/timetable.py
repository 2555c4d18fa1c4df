"""How long an exploration's next rounds would take, from guesses at first, and then from its own records."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Protocol

from vgpubench.analysis.exploring.candidates import Entry
from vgpubench.analysis.exploring.choosing import Round
from vgpubench.schema.records import Measurement

_MARGIN = 1.1
"""A measured time is taken to be this much longer the next time."""


class Guesses(Protocol):
    """What a turn's parts take, before anything has been measured."""

    provision_s: float

    def tuning_s(self, entry: Entry, earlier: Sequence[Entry]) -> float:
        """The searches for serving settings that none of the earlier entries has made."""

    def first_turn_s(self, entry: Entry) -> float:
        """All the other measurements of its first turn."""

    def repeat_s(self, entry: Entry) -> float:
        """Those of a later turn."""

    def side_by_side_s(self, turns: Sequence[tuple[Entry, float]]) -> float:
        """A round of turns of these lengths, in as many lanes as the lab has."""


class Timetable:
    """The expected length of rounds. Once a first turn or a repeat has been timed, that replaces the guess."""

    def __init__(self, guesses: Guesses, begun: Sequence[Entry], measurements: Sequence[Measurement]) -> None:
        """`begun` are the entries that have a result, and `measurements` the exploration's own."""
        self._guesses = guesses
        self._begun = list(begun)
        by_scenario = defaultdict(list)
        for measurement in measurements:
            by_scenario[measurement.scenario.name].append(measurement)
        turns = {entry: _turns(by_scenario[entry.scenario]) for entry in begun}
        self._first_turns_s = [_length_s(own[0]) for own in turns.values()]
        self._later_turns_s = {entry: _mean_later_turn_s(own) for entry, own in turns.items()}

    def fits(self, left_s: float, rounds: Sequence[Round]) -> bool:
        return self.expected_s(rounds) < left_s

    def expected_s(self, rounds: Sequence[Round]) -> float:
        begun = list(self._begun)
        total_s = 0.0
        for entries in rounds:
            turns = []
            for entry in entries:
                if entry in begun:
                    measuring_s = self._later_turn_s(entry)
                else:
                    measuring_s = self._guesses.tuning_s(entry, begun) + self._first_turn_s(entry)
                    begun.append(entry)
                turns.append((entry, self._guesses.provision_s + measuring_s))
            total_s += self._guesses.side_by_side_s(turns)
        return total_s

    def _first_turn_s(self, entry: Entry) -> float:
        if not self._first_turns_s:
            return self._guesses.first_turn_s(entry)
        return _MARGIN * fmean(self._first_turns_s)

    def _later_turn_s(self, entry: Entry) -> float:
        if not self._later_turns_s:
            return self._guesses.repeat_s(entry)
        return _MARGIN * self._later_turns_s.get(entry, fmean(self._later_turns_s.values()))


def _turns(measurements: Sequence[Measurement]) -> list[list[Measurement]]:
    """A scenario's measurements by turn, without the tuning that later scenarios reuse. A turn ends with a repeat."""
    by_round: dict[str | None, list[Measurement]] = defaultdict(list)
    since_last_repeat = []
    for measurement in measurements:
        if measurement.purpose != "tuning":
            since_last_repeat.append(measurement)
        if measurement.purpose == "result":
            by_round[measurement.round_id] += since_last_repeat
            since_last_repeat = []
    return list(by_round.values())


def _mean_later_turn_s(turns: Sequence[Sequence[Measurement]]) -> float:
    """The mean of the turns after the first, with their probes and retakes. Until there is one, that of a repeat."""
    first, *later = turns
    return fmean(map(_length_s, later or [first[-1:]]))


def _length_s(measurements: Sequence[Measurement]) -> float:
    return sum((measurement.ended - measurement.started).total_seconds() for measurement in measurements)
