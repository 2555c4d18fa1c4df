"""Draws a board's layouts as text."""

from vgpubench.gpus.boards import Board
from vgpubench.gpus.placement import Layout, describe, full_layouts, full_placement
from vgpubench.gpus.profiles import time_sliced

_WIDTH = 72
"""Of a whole GPU, in characters."""


def draw_layouts(board: Board) -> str:
    """One line for each way to fill the board with MIG slices. For a board without MIG, how else it is shared."""
    if not board.slices:
        ways = [f"{board.memory_gb // size_gb} × {time_sliced(size_gb).name}" for size_gb in board.vgpu_sizes_gb]
        return f"The {board.title} has no MIG. It can be passed through, or time-sliced as: {', '.join(ways)}."
    layouts = full_layouts(board)
    lines = [f"{len(layouts)} ways to fill the {board.title}. Width is memory; dots stay unused.", ""]
    for layout in layouts:
        words = describe(mig_slice.name for mig_slice in layout)
        lines.append(f"{_picture(board, layout)}  {words}")
    if board.placements_inferred:
        lines += ["", "This board's placements are inferred from the H100's."]
    return "\n".join(lines)


def _picture(board: Board, layout: Layout) -> str:
    characters_per_unit = _WIDTH // board.placement_units
    picture = ["."] * _WIDTH
    for placed in full_placement(board, layout):
        start = placed.start * characters_per_unit
        width = placed.slice.size * characters_per_unit
        picture[start : start + width] = f"[{placed.slice.name:^{width - 2}}]"
    return "".join(picture)
