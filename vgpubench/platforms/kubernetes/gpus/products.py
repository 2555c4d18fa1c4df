"""Finds the catalogue's board and slice for the names in a node's labels, which hold no PCI id. Pure."""

import re
from collections.abc import Sequence

from vgpubench.gpus.boards import BOARDS, Board
from vgpubench.gpus.profiles import Profile, ProfileError, mig_profile, parse_profile
from vgpubench.gpus.vgpu_names import VgpuType, parse_vgpu_type

_SIZE_SUFFIX = re.compile(r"-[0-9]+gb$")
_MIB_IN_GB = 1024
_SIZE_TOLERANCE = 0.1
"""Drivers round the size in a name differently, and a card shows a little less memory than its name says."""
_OTHER_SPELLINGS = {"v100s": "v100"}
_VGPU_SERIES = "abcq"


def board_of_product(product: str, memory_mib: int | None, slice_name: str | None) -> Board | None:
    """The board of a card such as `NVIDIA-A100-SXM4-80GB`, or of a vGPU. None unless exactly one fits.

    The card's memory, or the name of one of its slices, tells apart boards that differ only in size.
    """
    vgpu_type = vgpu_type_of(product)
    if vgpu_type is not None:
        return _only([board for board in BOARDS.values() if vgpu_type.board in board.vgpu_boards])

    words = [_OTHER_SPELLINGS.get(word, word) for word in product.lower().split("-")]
    spelling = f"-{'-'.join(words)}-"
    family = [board for board in BOARDS.values() if f"-{_SIZE_SUFFIX.sub('', board.name)}-" in spelling]
    if memory_mib:
        return _only([board for board in family if _is_near(memory_mib / _MIB_IN_GB, board.memory_gb)])
    named_with_size = [board for board in family if f"{board.memory_gb}gb" in words]
    with_the_slice = [board for board in family if slice_name in [mig_slice.name for mig_slice in board.slices]]
    return _only(named_with_size) or _only(with_the_slice) or _only(family)


def slice_profile(name: str, board: Board | None) -> Profile | None:
    """The profile of a slice that a node offers, under the catalogue's name. None for one with other engines."""
    try:
        profile = parse_profile(name, None)
    except ProfileError:
        return None
    if profile.type != "mig":
        return None
    for mig_slice in board.slices if board else ():
        if mig_slice.compute == profile.compute and _is_near(profile.memory_gb, mig_slice.memory_gb):
            return mig_profile(mig_slice)
    return profile


def card_profile(product: str, board: Board | None) -> Profile | None:
    """What one of the node's cards is without MIG: a whole GPU, unless the node is a VM with a smaller vGPU."""
    vgpu_type = vgpu_type_of(product)
    if vgpu_type is None:
        return parse_profile("whole", None)
    if board is not None and vgpu_type.compute is None and vgpu_type.memory_gb in board.vgpu_sizes_gb[-1:]:
        return parse_profile("whole", None)
    return None


def vgpu_type_of(product: str) -> VgpuType | None:
    """None for a physical card, even one such as `NVIDIA-H20-3e`, whose name has the form of a vGPU's."""
    vgpu_type = parse_vgpu_type(product)
    return vgpu_type if vgpu_type is not None and vgpu_type.series in _VGPU_SERIES else None


def _is_near(size_gb: float, named_gb: int) -> bool:
    return abs(size_gb / named_gb - 1) <= _SIZE_TOLERANCE


def _only(boards: Sequence[Board]) -> Board | None:
    return boards[0] if len(boards) == 1 else None
