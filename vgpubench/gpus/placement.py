"""Where MIG slices go on a board.

A board is a row of placement units. A slice covers several in a row, and can start only at fixed ones.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from vgpubench.gpus.boards import Board, Slice

Layout = tuple[Slice, ...]
"""Slices, largest first."""
_Units = frozenset[int]
"""The numbers of some of a board's placement units."""

_NO_UNITS: _Units = frozenset()
_SUGGESTED_LAYOUTS = 3


@dataclass(frozen=True)
class Placed:
    """A slice, and the placement unit at which it starts."""

    slice: Slice
    start: int


def place(board: Board, slices: Iterable[Slice]) -> tuple[Placed, ...] | None:
    """A place for each slice, largest first, or None if they do not fit together."""
    layout = _largest_first(board, slices)
    if _compute_slices(layout) > board.compute_slices:
        return None
    return next(_placements(layout), None)


@cache
def full_layouts(board: Board) -> tuple[Layout, ...]:
    """Every set of slices that has a placement which leaves no room for another."""
    full = []
    for layout in _fitting_layouts(board):
        if any(_leaves_no_room(board, placement) for placement in _placements(layout)):
            full.append(layout)
    return tuple(full)


def full_placement(board: Board, layout: Layout) -> tuple[Placed, ...]:
    """The placement that makes a layout of `full_layouts` full."""
    return next(placement for placement in _placements(layout) if _leaves_no_room(board, placement))


def fills_the_board(board: Board | None, profiles: Sequence[str], share: float) -> bool:
    """Whether tenants leave no room for another. `profiles` are those on one GPU, and `share` is their summed share."""
    if round(share, 9) >= 1:
        return True
    if board is None or not board.slices:
        return False
    # A layout such as 2 × 3g leaves a compute slice over, but no memory with which to use it.
    units_by_name = {mig_slice.name: mig_slice.size for mig_slice in board.slices}
    units = sum(units_by_name.get(name, 0) for name in profiles)
    return units == board.placement_units


def why_not(board: Board, slices: Iterable[Slice]) -> str:
    """Explain a layout that `place` refuses, and name the nearest that fit."""
    layout = _largest_first(board, slices)
    cause = _why_it_does_not_fit(board, layout)
    nearest = "; ".join(_describe_layout(other) for other in _nearest_fitting_layouts(board, layout))
    return f"{_describe_layout(layout)} does not fit the {board.title}: {cause}. The nearest that fit: {nearest}."


def describe(profiles: Iterable[str]) -> str:
    """A layout in words, such as `3 × 2g.20gb + 1g.10gb`."""
    terms = []
    for name, count in Counter(profiles).items():
        terms.append(f"{count} × {name}" if count > 1 else name)
    return " + ".join(terms)


def power_on_order(board: Board, slices: Sequence[Slice]) -> list[Slice]:
    """The order in which to create slices on a host that picks each place itself and never moves a slice.

    Hosts do not document their choice, so take the order that leaves the least to it: next comes
    the slice whose free places most often leave room for the rest, and the largest among equals.
    """
    waiting = list(_largest_first(board, slices))
    order = []
    possibly_taken = {_NO_UNITS}  # one entry for each choice that the host may have made so far
    while waiting:
        chances = {candidate: _chance_of_room(candidate, waiting, possibly_taken) for candidate in waiting}
        chosen = max(chances, key=lambda candidate: chances[candidate])
        waiting.remove(chosen)
        order.append(chosen)
        outcomes = _outcomes_of_adding(chosen, possibly_taken)
        possibly_taken = {taken for taken in outcomes if _has_room(waiting, taken)}
    return order


def _chance_of_room(candidate: Slice, waiting: Sequence[Slice], possibly_taken: set[_Units]) -> float:
    """The part of the host's choices for `candidate` after which the other waiting slices still fit."""
    outcomes = _outcomes_of_adding(candidate, possibly_taken)
    if not outcomes:
        return 0
    others = list(waiting)
    others.remove(candidate)
    with_room = [taken for taken in outcomes if _has_room(others, taken)]
    return len(with_room) / len(outcomes)


def _outcomes_of_adding(mig_slice: Slice, possibly_taken: set[_Units]) -> list[_Units]:
    """The units that are taken afterwards, once for each place that the slice could be given."""
    outcomes = []
    for taken in possibly_taken:
        for start in _free_starts(mig_slice, taken):
            outcomes.append(taken | _units(mig_slice, start))
    return outcomes


def _why_it_does_not_fit(board: Board, layout: Layout) -> str:
    compute = _compute_slices(layout)
    if compute > board.compute_slices:
        return f"it needs {compute} compute slices, and the board has {board.compute_slices}"
    memory = sum(mig_slice.memory_slices for mig_slice in layout)
    board_memory = board.slices[0].memory_slices
    if memory > board_memory:
        return f"it needs {memory} memory slices, and the board has {board_memory}"
    places = []
    for mig_slice in dict.fromkeys(layout):
        starts = " or ".join(str(start) for start in mig_slice.starts)
        places.append(f"{mig_slice.name} at {starts}")
    return f"its slices would overlap, since each can start only at fixed places ({'; '.join(places)})"


def _nearest_fitting_layouts(board: Board, layout: Layout) -> list[Layout]:
    """The layouts that need the fewest slices added or removed. Among equals, those with more compute come first."""

    def distance(other: Layout) -> tuple[int, int]:
        removed = Counter(layout) - Counter(other)
        added = Counter(other) - Counter(layout)
        return removed.total() + added.total(), -_compute_slices(other)

    return sorted(_fitting_layouts(board), key=distance)[:_SUGGESTED_LAYOUTS]


def _describe_layout(layout: Layout) -> str:
    return describe(mig_slice.name for mig_slice in layout)


@cache
def _fitting_layouts(board: Board) -> tuple[Layout, ...]:
    """Every layout of one or more slices that fits the board."""
    return tuple(_fitting_extensions(board, (), board.slices))


def _fitting_extensions(board: Board, layout: Layout, candidates: Sequence[Slice]) -> Iterator[Layout]:
    """Every layout that fits and is `layout` followed by one or more of `candidates`, which are largest first."""
    for position, candidate in enumerate(candidates):
        longer = (*layout, candidate)
        if place(board, longer) is not None:
            yield from _fitting_extensions(board, longer, candidates[position:])
            yield longer


def _placements(slices: Sequence[Slice], taken: _Units = _NO_UNITS) -> Iterator[tuple[Placed, ...]]:
    """Every way to put the slices on units that are not taken."""
    if not slices:
        yield ()
        return
    first, *others = slices
    for start in _free_starts(first, taken):
        for others_placed in _placements(others, taken | _units(first, start)):
            yield (Placed(first, start), *others_placed)


def _has_room(slices: Sequence[Slice], taken: _Units) -> bool:
    return next(_placements(slices, taken), None) is not None


def _leaves_no_room(board: Board, placement: tuple[Placed, ...]) -> bool:
    taken = _NO_UNITS
    compute_left = board.compute_slices
    for placed in placement:
        taken |= _units(placed.slice, placed.start)
        compute_left -= placed.slice.compute
    return not any(other.compute <= compute_left and _free_starts(other, taken) for other in board.slices)


def _largest_first(board: Board, slices: Iterable[Slice]) -> Layout:
    return tuple(sorted(slices, key=board.slices.index))


def _compute_slices(layout: Layout) -> int:
    return sum(mig_slice.compute for mig_slice in layout)


def _free_starts(mig_slice: Slice, taken: _Units) -> list[int]:
    return [start for start in mig_slice.starts if taken.isdisjoint(_units(mig_slice, start))]


def _units(mig_slice: Slice, start: int) -> _Units:
    """The units that a slice covers if it starts there."""
    return frozenset(range(start, start + mig_slice.size))
