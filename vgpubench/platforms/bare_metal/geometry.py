"""Fits a scenario's MIG profiles to what one GPU says that it offers. Pure."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.gpus.boards import Board, Slice
from vgpubench.gpus.placement import place, why_not
from vgpubench.gpus.profiles import Profile, ProfileError, mig_profile, parse_profile
from vgpubench.schema.gpu_state import GpuState, Instance, MigProfile

_PLAIN_NAME = re.compile(r"[0-9]+g\.[0-9]+gb")
"""Other profiles, such as `1g.10gb+me`, differ from a plain one only in their media or graphics engines."""


@dataclass(frozen=True)
class TenantSlice:
    """One tenant's slice on a real GPU."""

    profile: Profile
    instance: Instance
    share: float
    """Its part of the GPU's compute slices."""


def plan_slices(gpu: GpuState, profiles: Sequence[Profile], named_board: Board | None) -> list[TenantSlice]:
    """A slice of this GPU for each profile, in their order. `named_board` is the scenario's, if it has one.

    Ids and placements always come from the GPU. Raises ProfileError if it lacks a profile or they do not fit.
    """
    offered = _plain_profiles(gpu)
    board = _board_of(gpu, offered)
    slices = [_slice_for(profile, named_board, board) for profile in profiles]
    placed = place(board, slices)
    if placed is None:
        raise ProfileError(why_not(board, slices))
    unassigned = list(placed)
    tenant_slices = []
    for profile, chosen in zip(profiles, slices, strict=True):
        position = next(one for one in unassigned if one.slice == chosen)
        unassigned.remove(position)
        instance = Instance(profile_id=offered[chosen.name].id, start=position.start, size=chosen.size)
        # A catalogue board keeps the catalogue's names, so that results from all drivers line up.
        recorded = profile if named_board else mig_profile(chosen)
        tenant_slices.append(TenantSlice(recorded, instance, chosen.compute / board.compute_slices))
    return tenant_slices


def _plain_profiles(gpu: GpuState) -> dict[str, MigProfile]:
    """By name. Of two profiles with one name, the one that takes less room is kept."""
    offered: dict[str, MigProfile] = {}
    for profile in sorted(gpu.profiles, key=lambda one: one.size):
        if _PLAIN_NAME.fullmatch(profile.name):
            offered.setdefault(profile.name, profile)
    if not offered:
        raise ProfileError(f"the {gpu.device.name} lists no MIG profile. See `nvidia-smi mig -lgip` there.")
    return offered


def _board_of(gpu: GpuState, offered: dict[str, MigProfile]) -> Board:
    """The GPU as the placement solver needs it."""
    units_per_memory_slice = math.gcd(*(profile.size for profile in offered.values()))
    slices = []
    for name, profile in offered.items():
        memory_gb = parse_profile(name, None).memory_gb
        memory_slices = profile.size // units_per_memory_slice
        slices.append(Slice(name, profile.compute, memory_slices, memory_gb, profile.starts, profile.size))
    slices.sort(key=lambda one: (one.compute, one.size), reverse=True)
    return Board(
        name=gpu.device.name,
        title=gpu.device.name,
        memory_gb=slices[0].memory_gb,
        compute_capability=gpu.compute_capability,
        pci_ids=(),
        vgpu_boards=(),
        vgpu_sizes_gb=(),
        slices=tuple(slices),
    )


def _slice_for(profile: Profile, named_board: Board | None, board: Board) -> Slice:
    """The GPU's slice of this name. Drivers round some sizes differently, so one of the same shape also serves."""
    is_offered = any(one.name == profile.name for one in board.slices)
    if named_board and profile.slice and not is_offered:
        memory_part = profile.slice.size / named_board.placement_units
        for one in board.slices:
            if one.compute == profile.compute and one.size / board.placement_units == memory_part:
                return one
    found = parse_profile(profile.name, board).slice
    assert found is not None
    return found
