"""Where time-sliced vGPUs go on a GPU in mixed-size mode.

The tables in NVIDIA AI Enterprise's user guide follow one rule. The memory is halved again and again, for as long as
a part still holds the vGPU. It then lies at the start of an even part, or at the end of an odd one.
"""

from collections.abc import Iterable

from vgpubench.gpus.boards import Board


def starts_gb(board: Board, size_gb: int) -> list[int]:
    """The places in the GPU's memory at which a vGPU of this size can start."""
    parts = 1
    while 2 * parts * size_gb <= board.memory_gb:
        parts *= 2
    starts = []
    for part in range(parts):
        if part % 2 == 0:
            starts.append(part * board.memory_gb // parts)
        else:
            starts.append((part + 1) * board.memory_gb // parts - size_gb)
    return starts


def first_without_a_place(board: Board, sizes_gb: Iterable[int]) -> int | None:
    """The size of the first vGPU that finds no free place when the largest start first. None if all find one."""
    taken: set[int] = set()
    for size_gb in sorted(sizes_gb, reverse=True):
        places = [range(start, start + size_gb) for start in starts_gb(board, size_gb)]
        free_places = [place for place in places if taken.isdisjoint(place)]
        if not free_places:
            return size_gb
        taken.update(free_places[0])
    return None
