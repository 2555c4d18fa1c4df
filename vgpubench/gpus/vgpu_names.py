"""Takes apart the name of a vGPU type."""

import re
from dataclasses import dataclass

_VGPU = re.compile(r"(?P<board>[a-z].*?)(?:-(?P<compute>[1-7]))?-(?P<gb>[0-9]{1,3})(?P<series>[a-z])(?P<extra>me)?")
"""Such as `grid_a100d-2-20c`, which is backed by MIG, or `nvidia-20c`, which is time-sliced."""


@dataclass(frozen=True)
class VgpuType:
    """A vGPU type's name, taken apart."""

    board: str
    """In lower case, without separators. Empty in a name such as `nvidia-20c`."""
    compute: int | None
    """Its MIG compute slices. None for a time-sliced type."""
    memory_gb: int
    series: str
    media: bool
    """Whether it has extra media engines."""


def parse_vgpu_type(text: str) -> VgpuType | None:
    """Take apart a name such as `GRID A100D-2-20C`. None if the text is no vGPU type's name."""
    match = _VGPU.fullmatch(text.strip().lower())
    if match is None:
        return None
    brand_and_board = re.sub(r"[ _-]", "", match["board"])
    return VgpuType(
        board=re.sub(r"^(grid|nvidia)+", "", brand_and_board),
        compute=int(match["compute"]) if match["compute"] else None,
        memory_gb=int(match["gb"]),
        series=match["series"],
        media=bool(match["extra"]),
    )
