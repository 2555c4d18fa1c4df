"""Where MIG slices go on a board."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from vgpubench.gpus.boards import Board, Slice

Layout = tuple[Slice, ...]
"""Slices, largest first."""


@dataclass(frozen=True)
class Placed:
    slice: Slice
    start: int


def place(board: Board, slices: Iterable[Slice]) -> tuple[Placed, ...] | None:
    """A place for each slice, largest first, or None if they do not fit together."""
    layout = _ordered(board, slices)
    if sum(one.compute for one in layout) > board.compute_slices:
        return None
    return next(_placements(layout, taken=0), None)


def _placements(layout: Layout, taken: int) -> Iterator[tuple[Placed, ...]]:
    if not layout:
        yield ()
        return
    for start in _free_starts(layout[0], taken):
        for rest in _placements(layout[1:], taken | _units(layout[0], start)):
            yield (Placed(layout[0], start), *rest)


@cache
def full_layouts(board: Board) -> tuple[Layout, ...]:
    """Every set of slices that has a placement which leaves no room for another."""
    full = [
        layout
        for layout in _fitting(board)
        if any(_leaves_no_room(board, placed) for placed in _placements(layout, taken=0))
    ]
    return tuple(layout for layout in full if layout)


def full_placement(board: Board, layout: Layout) -> tuple[Placed, ...]:
    """The placement that makes a layout of `full_layouts` full."""
    return next(placed for placed in _placements(layout, taken=0) if _leaves_no_room(board, placed))


def takes_all_memory(board: Board, profiles: Sequence[str]) -> bool:
    """Such as 2 × 3g: a compute slice is left over, and nothing could use it."""
    sizes = {one.name: one.size for one in board.slices}
    return bool(sizes) and sum(sizes.get(name, 0) for name in profiles) == board.placement_units


def fills_the_board(board: Board | None, profiles: Sequence[str], share: float) -> bool:
    """Whether tenants leave no room for another. `profiles` are those on one GPU, and `share` is their summed share."""
    if round(share, 9) >= 1:
        return True
    return board is not None and takes_all_memory(board, profiles)


def why_not(board: Board, slices: Iterable[Slice]) -> str:
    """Explain a split that `place` refuses, and name the nearest that fit."""
    layout = _ordered(board, slices)
    compute, memory = sum(one.compute for one in layout), sum(one.memory_slices for one in layout)
    if compute > board.compute_slices:
        cause = f"it needs {compute} compute slices, and the board has {board.compute_slices}"
    elif memory > board.slices[0].memory_slices:
        cause = f"it needs {memory} memory slices, and the board has {board.slices[0].memory_slices}"
    else:
        starts = (f"{one.name} at {' or '.join(map(str, one.starts))}" for one in dict.fromkeys(layout))
        cause = f"its slices would overlap, since each can start only at fixed places ({'; '.join(starts)})"

    def distance(other: Layout) -> tuple[int, int]:
        ours, theirs = Counter(layout), Counter(other)
        return (ours - theirs).total() + (theirs - ours).total(), -sum(one.compute for one in other)

    nearest = sorted(filter(None, _fitting(board)), key=distance)[:3]
    names = "; ".join(describe(one.name for one in other) for other in nearest)
    split = describe(one.name for one in layout)
    return f"{split} does not fit the {board.title}: {cause}. The nearest that fit: {names}."


def describe(profiles: Iterable[str]) -> str:
    """Such as `3 × 2g.20gb + 1g.10gb`."""
    return " + ".join(f"{count} × {name}" if count > 1 else name for name, count in Counter(profiles).items())


def power_on_order(board: Board, slices: Sequence[Slice]) -> list[Slice]:
    """An order for a host that picks each place itself and never moves a slice.

    Hosts do not document their choice, so take the order that leaves the least to it: next comes
    the slice whose free places most often leave room for the rest, and the largest among equals.
    """
    waiting, order = list(_ordered(board, slices)), []
    states = {0}
    while waiting:
        chosen = max(dict.fromkeys(waiting), key=lambda one: _safe_share(one, waiting, states))
        waiting.remove(chosen)
        order.append(chosen)
        states = {taken for taken in _after(chosen, states) if _has_room(waiting, taken)}
    return order


def _safe_share(one: Slice, waiting: list[Slice], states: set[int]) -> float:
    rest = list(waiting)
    rest.remove(one)
    outcomes = _after(one, states)
    return sum(_has_room(rest, taken) for taken in outcomes) / max(len(outcomes), 1)


def _after(one: Slice, states: set[int]) -> list[int]:
    return [taken | _units(one, start) for taken in states for start in _free_starts(one, taken)]


def _has_room(slices: Sequence[Slice], taken: int) -> bool:
    return next(_placements(tuple(slices), taken), None) is not None


@cache
def _fitting(board: Board) -> tuple[Layout, ...]:
    def extend(layout: Layout, first: int) -> Iterator[Layout]:
        for position in range(first, len(board.slices)):
            longer = (*layout, board.slices[position])
            if place(board, longer):
                yield from extend(longer, position)
        yield layout

    return tuple(extend((), 0))


def _leaves_no_room(board: Board, placed: tuple[Placed, ...]) -> bool:
    taken = sum(_units(one.slice, one.start) for one in placed)
    compute_left = board.compute_slices - sum(one.slice.compute for one in placed)
    return not any(one.compute <= compute_left and _free_starts(one, taken) for one in board.slices)


def _ordered(board: Board, slices: Iterable[Slice]) -> Layout:
    return tuple(sorted(slices, key=board.slices.index))


def _free_starts(one: Slice, taken: int) -> list[int]:
    return [start for start in one.starts if not taken & _units(one, start)]


def _units(one: Slice, start: int) -> int:
    return ((1 << one.size) - 1) << start
