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
        self._first_turns_s = [_first_turn_s(by_scenario[entry.scenario]) for entry in begun]
        self._repeats_s = {entry: _repeat_s(by_scenario[entry.scenario]) for entry in begun}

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
        if not self._repeats_s:
            return self._guesses.repeat_s(entry)
        return _MARGIN * self._repeats_s.get(entry, fmean(self._repeats_s.values()))


def _first_turn_s(measurements: Sequence[Measurement]) -> float:
    """The time up to the end of a scenario's first repeat, without the tuning that later scenarios reuse."""
    total_s = 0.0
    for measurement in measurements:
        if measurement.purpose != "tuning":
            total_s += _length_s(measurement)
        if measurement.purpose == "result":
            break
    return total_s


def _repeat_s(measurements: Sequence[Measurement]) -> float:
    return fmean(_length_s(measurement) for measurement in measurements if measurement.purpose == "result")


def _length_s(measurement: Measurement) -> float:
    return (measurement.ended - measurement.started).total_seconds()
