"""The ways to share one GPU, or one computer's cores, between which `explore` chooses."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from vgpubench.analysis.allocation import is_mig_profile
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.placement import describe, full_layouts

_SCREENING_PREFIX = "screen-"


@dataclass(frozen=True)
class Candidate:
    """One way to share the hardware."""

    profiles: tuple[str, ...]
    """Of each tenant, largest first, as a scenario spells them."""
    sharing: str | None = None
    """The scenario's key of that name."""

    @property
    def name(self) -> str:
        """Of its scenario, such as `3x2g.20gb+1g.10gb` or `4xwhole-mps`."""
        layout = describe(self.profiles).replace("×", "x").replace(" ", "")
        return f"{layout}-{self.sharing}" if self.sharing else layout

    @property
    def title(self) -> str:
        """Such as `3 × 2g.20gb + 1g.10gb` or `4 × whole (mps)`."""
        layout = describe(self.profiles)
        return f"{layout} ({self.sharing})" if self.sharing else layout

    @property
    def is_mig(self) -> bool:
        return is_mig_profile(self.profiles[0])

    @property
    def parts(self) -> Counter[str]:
        """Its tenants, by a name that is equal wherever they should have the same rate.

        A MIG slice has its own hardware in any layout. Any other share exists only in this candidate.
        """
        if self.is_mig:
            return Counter(self.profiles)
        return Counter({self.name: len(self.profiles)})


@dataclass(frozen=True)
class Entry:
    """A candidate in the screening, or in the rounds after it. Each has a scenario of its own."""

    candidate: Candidate
    is_screening: bool = False

    @property
    def scenario(self) -> str:
        return f"{_SCREENING_PREFIX}{self.candidate.name}" if self.is_screening else self.candidate.name


@dataclass(frozen=True)
class Choices:
    """All the candidates that a lab offers for one model."""

    baseline: Candidate
    """The whole GPU, or what stands in for it."""
    board: str | None = None
    """The catalogue's name for the GPU."""
    slices: tuple[str, ...] = ()
    """The MIG profiles that can be used, largest first."""
    equal_shares: tuple[Candidate, ...] = ()
    """The candidates without MIG, in the order in which they are screened."""
    layouts: tuple[tuple[str, ...], ...] | None = None
    """The only MIG layouts that the lab has, if it cannot make every one."""

    def candidates(self, without: Collection[str] = ()) -> list[Candidate]:
        """The baseline and then the others, but for those with one of these parts.

        Without a MIG profile, the room that it would have filled stays empty. So `3 × 2g` may become a candidate.
        """
        slices = [name for name in self.slices if name not in without]
        equal_shares = [candidate for candidate in self.equal_shares if candidate.name not in without]
        return list(dict.fromkeys([self.baseline, *equal_shares, *self._mig_layouts(slices)]))

    def memory_gb(self, part: str) -> int:
        """The memory of a MIG profile. 0 for any other part."""
        if self.board is None:
            return 0
        sizes_gb = {mig_slice.name: mig_slice.memory_gb for mig_slice in BOARDS[self.board].slices}
        return sizes_gb.get(part, 0)

    def _mig_layouts(self, names: Collection[str]) -> list[Candidate]:
        if self.board is None or not names:
            return []
        if self.layouts is not None:
            usable_parts = [tuple(name for name in layout if name in names) for layout in self.layouts]
            return [Candidate(profiles) for profiles in usable_parts if profiles]
        board = BOARDS[self.board]
        largest, *smaller = board.slices  # the largest gives the board its size, so it always stays
        usable = [mig_slice for mig_slice in smaller if mig_slice.name in names]
        layouts = []
        for layout in full_layouts(replace(board, slices=(largest, *usable))):
            if layout[0].name in names:
                layouts.append(Candidate(tuple(mig_slice.name for mig_slice in layout)))
        return layouts
