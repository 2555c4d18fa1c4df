"""The ways to fill a board with MIG slices."""

from vgpubench.api.arguments import checking_arguments
from vgpubench.errors import InputError
from vgpubench.gpus.boards import Board
from vgpubench.gpus.placement import full_layouts
from vgpubench.report.layouts import draw_layouts
from vgpubench.spec.overrides import board_named


@checking_arguments
def layouts(gpu: str) -> list[tuple[str, ...]]:
    """Every way to fill a board, such as `a100-80gb`, with MIG slices. A board without MIG has none.

    Each is the names of its profiles, largest first.
    """
    profile_names = []
    for layout in full_layouts(_board(gpu)):
        profile_names.append(tuple(mig_slice.name for mig_slice in layout))
    return profile_names


def layouts_as_text(gpu: str) -> str:
    """The same layouts, drawn to scale."""
    return draw_layouts(_board(gpu))


def _board(gpu: str) -> Board:
    board = board_named(gpu)
    if board is None:
        raise InputError(
            "`layouts` contacts no machine, so it needs a board's name. "
            "For another card, `nvidia-smi mig -lgipp` on its machine lists the placements."
        )
    return board
