"""The board catalogue.

MIG geometry is from NVIDIA's MIG guide, mig-parted's default configuration and published `nvidia-smi` output.
vGPU types are from NVIDIA AI Enterprise's tables, and PCI ids from the driver's list of supported GPUs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

USUAL_COMPUTE_SLICES = 7
"""How many compute slices most MIG boards have."""


@dataclass(frozen=True)
class Slice:
    """One of a board's MIG profiles, such as `2g.20gb`."""

    name: str
    compute: int
    """How many of the board's compute slices it takes."""
    memory_slices: int
    memory_gb: int
    starts: tuple[int, ...]
    """The placement units at which it can start."""
    size: int
    """How many placement units it takes. On most boards a unit is a memory slice."""


@dataclass(frozen=True)
class Board:
    """A GPU model with one memory size. Its PCIe and SXM cards are one board."""

    name: str
    """As scenarios spell it."""
    title: str
    """As messages and reports spell it."""
    memory_gb: int
    compute_capability: tuple[int, int]
    pci_ids: tuple[int, ...]
    vgpu_boards: tuple[str, ...]
    """How vGPU type names spell this board, in lower case without separators."""
    vgpu_sizes_gb: tuple[int, ...]
    """Time-sliced compute profiles. The last is the whole GPU. Empty where none is published."""
    slices: tuple[Slice, ...] = ()
    """Largest first. Empty on a board without MIG."""
    placements_inferred: bool = False
    """Whether the slices' `starts` are those of a similar board, for want of published ones."""
    small_q_sizes_gb: tuple[int, ...] = ()
    """The time-sliced sizes that only its workstation (Q) types have."""

    def vgpu_sizes_of(self, series: str) -> tuple[int, ...]:
        """The sizes of its time-sliced types of the series `c` or `q`, in GB and smallest first."""
        if series == "q":
            return self.small_q_sizes_gb + self.vgpu_sizes_gb
        return self.vgpu_sizes_gb

    @property
    def has_mixed_size_mode(self) -> bool:
        """Whether it can hold time-sliced vGPUs of several sizes at once, as boards from Ampere on can."""
        return self.compute_capability >= (8, 0)

    @property
    def compute_slices(self) -> int:
        """How many compute slices MIG divides it into. 0 without MIG."""
        return self.slices[0].compute if self.slices else 0

    @property
    def placement_units(self) -> int:
        """How many units it has for slices to be placed on. 0 without MIG."""
        return self.slices[0].size if self.slices else 0


def _slice(compute: int, memory_slices: int, memory_gb: int, starts: Iterable[int], unit: int = 1) -> Slice:
    """`unit` is the number of placement units in one memory slice."""
    name = f"{compute}g.{memory_gb}gb"
    return Slice(name, compute, memory_slices, memory_gb, tuple(starts), size=memory_slices * unit)


def _seven_way(eighth_gb: int, quarter_gb: int, half_gb: int, whole_gb: int) -> tuple[Slice, ...]:
    """The profiles of a board with seven compute slices and eight memory slices, such as the A100."""
    return (
        _slice(compute=7, memory_slices=8, memory_gb=whole_gb, starts=[0]),
        _slice(compute=4, memory_slices=4, memory_gb=half_gb, starts=[0]),
        _slice(compute=3, memory_slices=4, memory_gb=half_gb, starts=[0, 4]),
        _slice(compute=2, memory_slices=2, memory_gb=quarter_gb, starts=[0, 2, 4]),
        _slice(compute=1, memory_slices=2, memory_gb=quarter_gb, starts=[0, 2, 4, 6]),
        _slice(compute=1, memory_slices=1, memory_gb=eighth_gb, starts=[0, 1, 2, 3, 4, 5, 6]),
    )


def _four_way(quarter_gb: int, unit: int) -> tuple[Slice, ...]:
    """The profiles of a board with four compute slices and four memory slices, such as the A30."""
    slices = []
    for quarters in (4, 2, 1):
        starts = range(0, 4 * unit, quarters * unit)
        slices.append(_slice(quarters, quarters, quarters * quarter_gb, starts, unit))
    return tuple(slices)


# Name, title, memory in GB, compute capability, PCI ids, vGPU spellings, time-sliced sizes in GB, MIG profiles.
# fmt: off
BOARDS = {board.name: board for board in (
    Board("a30", "A30", 24, (8, 0), (0x20B7,), ("a30",), (4, 6, 8, 12, 24), _four_way(6, unit=1)),
    Board("a100-40gb", "A100 40 GB", 40, (8, 0), (0x20B0, 0x20B1, 0x20F1), ("a100", "a100x"),
          (4, 5, 8, 10, 20, 40), _seven_way(5, 10, 20, 40)),
    Board("a100-80gb", "A100 80 GB", 80, (8, 0), (0x20B2, 0x20B5), ("a100d", "a100dx"),
          (4, 8, 10, 16, 20, 40, 80), _seven_way(10, 20, 40, 80)),
    Board("a800-40gb", "A800 40 GB", 40, (8, 0), (0x20BD, 0x20F6), ("a800",),
          (4, 5, 8, 10, 20, 40), _seven_way(5, 10, 20, 40), placements_inferred=True),
    Board("a800-80gb", "A800 80 GB", 80, (8, 0), (0x20F3, 0x20F5), ("a800d", "a800dx"),
          (4, 8, 10, 16, 20, 40, 80), _seven_way(10, 20, 40, 80), placements_inferred=True),
    Board("h100-80gb", "H100 80 GB", 80, (9, 0), (0x2330, 0x2331), ("h100", "h100xm"),
          (4, 5, 8, 10, 16, 20, 40, 80), _seven_way(10, 20, 40, 80)),
    Board("h100-94gb", "H100 NVL 94 GB", 94, (9, 0), (0x2321, 0x2339), ("h100l", "h100xl"),
          (4, 6, 11, 15, 23, 47, 94), _seven_way(12, 24, 47, 94)),
    Board("h800-80gb", "H800 80 GB", 80, (9, 0), (0x2322, 0x2324), ("h800", "h800xm"),
          (4, 5, 8, 10, 16, 20, 40, 80), _seven_way(10, 20, 40, 80), placements_inferred=True),
    Board("h800-94gb", "H800 NVL 94 GB", 94, (9, 0), (0x233A,), ("h800l",),
          (4, 6, 11, 15, 23, 47, 94), _seven_way(12, 24, 47, 94), placements_inferred=True),
    Board("h20-96gb", "H20 96 GB", 96, (9, 0), (0x2329,), ("h20",),
          (4, 6, 12, 16, 24, 48, 96), _seven_way(12, 24, 48, 96), placements_inferred=True),
    Board("h20-141gb", "H20 141 GB", 141, (9, 0), (0x232C,), ("h20x",),
          (4, 7, 8, 14, 17, 28, 35, 70, 141), _seven_way(18, 35, 71, 141), placements_inferred=True),
    Board("h200", "H200", 141, (9, 0), (0x2335, 0x233B), ("h200", "h200x"),
          (4, 7, 8, 14, 17, 28, 35, 70, 141), _seven_way(18, 35, 71, 141), placements_inferred=True),
    Board("gh200-96gb", "GH200 96 GB", 96, (9, 0), (0x2342,), ("gh200",),
          (96,), _seven_way(12, 24, 48, 96), placements_inferred=True),
    Board("gh200-144gb", "GH200 144 GB", 144, (9, 0), (0x2348,), (),
          (), _seven_way(18, 36, 72, 144), placements_inferred=True),
    Board("b200", "B200", 180, (10, 0), (0x2901,), ("b200x",),
          (180,), _seven_way(23, 45, 90, 180), placements_inferred=True),
    Board("b300", "B300", 269, (10, 3), (0x3182,), ("b300x",),
          (269,), _seven_way(34, 67, 135, 269), placements_inferred=True),
    Board("rtx-pro-6000", "RTX PRO 6000 Blackwell", 96, (12, 0), (0x2BB5,), ("rtxpro6000blackwelldc",),
          (8, 12, 16, 24, 32, 48, 96), _four_way(24, unit=3), small_q_sizes_gb=(2, 3, 4, 6)),
    Board("t4", "T4", 16, (7, 5), (0x1EB8,), ("t4",), (4, 8, 16), small_q_sizes_gb=(1, 2)),
    Board("v100-16gb", "V100 16 GB", 16, (7, 0), (0x1DB1, 0x1DB4), ("v100", "v100x"),
          (4, 8, 16), small_q_sizes_gb=(1, 2)),
    Board("v100-32gb", "V100 32 GB", 32, (7, 0), (0x1DB5, 0x1DB6, 0x1DF6), ("v100d", "v100dx", "v100s"),
          (4, 8, 16, 32), small_q_sizes_gb=(1, 2)),
    Board("a2", "A2", 16, (8, 6), (0x25B6,), ("a2",), (4, 8, 16), small_q_sizes_gb=(1, 2)),
    Board("a16", "A16 (one of its four GPUs)", 16, (8, 6), (0x25B6,), ("a16",), (4, 8, 16), small_q_sizes_gb=(1, 2)),
    Board("a10", "A10", 24, (8, 6), (0x2236,), ("a10",), (4, 6, 8, 12, 24), small_q_sizes_gb=(1, 2, 3)),
    Board("a40", "A40", 48, (8, 6), (0x2235,), ("a40",), (4, 6, 8, 12, 16, 24, 48), small_q_sizes_gb=(1, 2, 3)),
    Board("l4", "L4", 24, (8, 9), (0x27B8,), ("l4",), (4, 6, 8, 12, 24), small_q_sizes_gb=(1, 2, 3)),
    Board("l40", "L40", 48, (8, 9), (0x26B5,), ("l40",), (4, 6, 8, 12, 16, 24, 48), small_q_sizes_gb=(1, 2, 3)),
    Board("l40s", "L40S", 48, (8, 9), (0x26B9,), ("l40s",), (4, 6, 8, 12, 16, 24, 48), small_q_sizes_gb=(1, 2, 3)),
)}
# fmt: on

SHORT_NAMES = {"h800": "h800-80gb", "h20": "h20-96gb", "gh200": "gh200-96gb"}
"""Product names that, with no size after them, mean the first model."""

AUTO = "auto"
"""In place of a board's name: whichever GPU the machine has."""


def board_of_card(pci_id: int | None, card_name: str) -> Board | None:
    """The catalogue's board for a physical card, or None. The name tells apart boards that share a PCI id."""
    candidates = [board for board in BOARDS.values() if pci_id in board.pci_ids]
    if len(candidates) == 1:
        return candidates[0]
    words = card_name.lower().split()
    for board in candidates:
        if board.name in words:
            return board
    return None


def how_to_name(pci_id: int | None, card_name: str) -> str:
    """A sentence that tells the user how to run a scenario on this card."""
    board = board_of_card(pci_id, card_name)
    if board is not None:
        return f"`--gpu {board.name}` runs the scenario on the {board.title}."
    card = card_name if pci_id is None else f"{card_name} (PCI id {pci_id:04X})"
    return f"The {card} is not in the catalogue. On bare metal, `--gpu {AUTO}` or `gpu: {AUTO}` reads it from the GPU."


def mmio_size_gb(board: Board, gpus: int = 1) -> int:
    """The 64-bit MMIO space that a VM needs for its GPUs.

    Broadcom's rule, which gives NVIDIA's figures: round all GPU memory up to a power of two, and double it.
    """
    total_gb = board.memory_gb * gpus
    rounded_gb = 1
    while rounded_gb < total_gb:
        rounded_gb *= 2
    return 2 * rounded_gb
