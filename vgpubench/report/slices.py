"""A scenario's layout as a picture of one GPU, or of the cores."""

from collections.abc import Mapping, Sequence

from vgpubench.analysis.allocation import Allocation, profile_title
from vgpubench.analysis.campaign import Analysis
from vgpubench.gpus.placement import place
from vgpubench.report.plots import Segment, colours

Palette = Mapping[str, str]
"""A colour for each profile."""

_TEXT_WIDTH = 16
"""Of a picture in characters. Each of a board's eight units gets two."""


def palette_of(analysis: Analysis) -> Palette:
    """A colour for each profile, which it keeps through the report."""
    profiles = []
    for result in analysis.results:
        profiles += [profile_title(tenant) for tenant in result.allocation.all_tenants]
    return colours(profiles)


def slices_of(allocation: Allocation, palette: Palette) -> list[Segment]:
    """One GPU's tenants, on a bar of length 1. MIG slices of a known board stand where the board would place them."""
    if not allocation.share:
        return []
    tenants = allocation.on_one_gpu(allocation.all_tenants) or allocation.all_tenants[:1]
    profiles = [profile_title(tenant) for tenant in tenants]
    placed = _placed_slices(allocation, profiles, palette)
    if placed:
        return placed
    widths = [min(allocation.part_of_one_gpu(tenant), 1) for tenant in tenants]
    return end_to_end(list(zip(profiles, widths, strict=True)), palette)


def end_to_end(widths: Sequence[tuple[str, float]], palette: Palette) -> list[Segment]:
    """Segments of these profiles and widths, each starting where the last ended."""
    segments = []
    left = 0.0
    for profile, width in widths:
        segments.append(Segment(profile, palette[profile], left, width))
        left += width
    return segments


def slices_as_text(slices: Sequence[Segment]) -> str:
    """Such as `[======][==][]..`, where the dots stay unused."""
    if not slices:
        return ""
    picture = ["."] * _TEXT_WIDTH
    for segment in slices:
        start = min(round(segment.left * _TEXT_WIDTH), _TEXT_WIDTH - 1)
        end = min(round((segment.left + segment.width) * _TEXT_WIDTH), _TEXT_WIDTH)
        inside = end - start - 2
        drawn = f"[{'=' * inside}]" if inside >= 0 else "|"
        picture[start : start + len(drawn)] = drawn
    return "".join(picture)


def _placed_slices(allocation: Allocation, profiles: Sequence[str], palette: Palette) -> list[Segment]:
    """Empty unless the profiles are MIG slices of a known board."""
    board = allocation.board
    if board is None:
        return []
    known = {mig_slice.name: mig_slice for mig_slice in board.slices}
    if not all(profile in known for profile in profiles):
        return []
    segments = []
    units = board.placement_units
    for placed in place(board, [known[profile] for profile in profiles]) or ():
        name = placed.slice.name
        segments.append(Segment(name, palette[name], placed.start / units, placed.slice.size / units))
    return segments
