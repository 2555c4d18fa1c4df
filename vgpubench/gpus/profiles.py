"""The many spellings of a tenant's share of a GPU, and the one that we use."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from vgpubench.gpus.boards import BOARDS, Board, Slice
from vgpubench.gpus.names import boards_in, is_only_a_card
from vgpubench.gpus.vgpu_names import VgpuType, parse_vgpu_type
from vgpubench.schema.sharing import Sharing

ProfileType = Literal["mig", "time-sliced", "passthrough", "whole", "cpu"]

_PLAIN: tuple[ProfileType, ...] = ("passthrough", "whole", "cpu")
"""The profiles whose name is their type."""
_MIG = re.compile(
    r"""
    (?: (?P<card>[a-z].*?) [ _-]+ )?? (?: mig [ _-]* )?
    (?P<compute>[0-9]{1,2}) g
    (?: [._-]? (?P<gb>[0-9]{1,3}) [ ]? gb (?P<extra> [+-].+ | \.(?:me|gfx).* )? )?
    """,
    re.VERBOSE,
)
"""Such as `2g`, `2g.20gb`, `mig 1g.10gb+me`, or after its card as in Slurm's `nvidia_a100_3g.39gb`."""
_TOOLS_PREFIX = re.compile(r"^(nvidia\.com/|(gres/)?gpu:)")
"""What Kubernetes and Slurm put before a device's name."""
_DEVICE_NUMBER = re.compile(r" device [0-9]+(:.*)?$")
"""What `nvidia-smi -L` puts after a slice's name."""
_SLURMS_COUNT = re.compile(r".+[:=][0-9]+")
_MIG_BEFORE_VGPU = re.compile(r"^mig[ _-]+(?=.*-[1-7]-[0-9]+[a-z])")
"""As in `MIG nvidia-2-20c`."""
_WHOLE_GPU_RESOURCE = "nvidia.com/gpu"
_MDEV_ID = re.compile(r"nvidia-[0-9]+")
_MAX_SPELLING = 100
_ROUNDING_PERCENT = 1.05
"""An equal part of the threads is rounded up and one of the memory down, so the two differ by less than this."""


class ProfileError(ValueError):
    """A profile is misspelt, or the board does not have it."""


@dataclass(frozen=True)
class Profile:
    """What one tenant gets: a MIG slice, a time-sliced vGPU, whole GPUs or CPU cores."""

    type: ProfileType
    name: str
    """Canonical: `2g.20gb`, `nvidia-20c`, `passthrough`, `whole` or `cpu`."""
    memory_gb: int = 0
    slice: Slice | None = None
    series: str = "c"
    """A vGPU type's last letter: `c` for compute, `q` for a workstation."""
    gpus: int = 1
    """How many of it the tenant has."""
    compute: int = 0
    """A MIG profile's compute slices. They are known even when its board, and so its `slice`, is not."""
    sharing: Sharing | None = None
    """The tenant's part of the device, if its neighbours are on the same one."""

    @property
    def is_own_slice(self) -> bool:
        """Whether it is a MIG slice that no neighbour can take anything from."""
        return self.type == "mig" and self.sharing is None

    @property
    def title(self) -> str:
        """Its name, with its part of a shared device."""
        return self.name if self.sharing is None else shared_title(self.name, self.sharing)


def parse_profile(text: str, board: Board | None) -> Profile:
    """The profile that `text` spells. With no board, a MIG profile has no `slice` until a GPU is read."""
    spelling = " ".join(text.lower().split())[:_MAX_SPELLING]
    if spelling == _WHOLE_GPU_RESOURCE:
        spelling = "whole"
    for profile_type in _PLAIN:
        if spelling == profile_type:
            return Profile(profile_type, name=profile_type)

    spelling = _TOOLS_PREFIX.sub("", spelling)
    spelling = _DEVICE_NUMBER.sub("", spelling)
    mig = _MIG.fullmatch(spelling)
    if mig and mig["card"] and not (mig["gb"] and is_only_a_card(mig["card"])):
        mig = None
    vgpu = parse_vgpu_type(_MIG_BEFORE_VGPU.sub("", spelling))
    has_extra_engines = (mig and mig["extra"]) or (vgpu and vgpu.media)
    if has_extra_engines:
        raise ProfileError(f"{text!r} differs only in media or graphics engines. Name the plain profile.")
    if mig:
        compute = int(mig["compute"])
        memory_gb = int(mig["gb"]) if mig["gb"] else None
        if board is None:
            return _mig_of_any_board(text, compute, memory_gb)
        if mig["card"]:
            _check_owner(text, boards_in(mig["card"]), board)
        return _mig_of_board(text, board, compute, memory_gb)
    if vgpu:
        if board is None:
            raise ProfileError(needs_a_board(text))
        return _vgpu_of_board(text, board, vgpu)
    raise ProfileError(f"{text!r} is not a profile. {_suggestion(spelling, board)}")


def shared_title(device: str, sharing: Sharing) -> str:
    """A part of a device in words, such as `time slice of the GPU` or `50% MPS share of 3g.40gb`."""
    device = {"whole": "the GPU", "cpu": "the cores"}.get(device, device)
    if sharing.thread_percent is None:
        return f"time slice of {device}"
    title = f"{sharing.thread_percent}% MPS share of {device}"
    if abs(sharing.memory_percent - sharing.thread_percent) >= _ROUNDING_PERCENT:
        title += f" with {sharing.memory_percent:g}% of its memory"
    return title


def needs_a_board(text: str) -> str:
    """The message for a profile that means nothing until the scenario names its GPU."""
    return f"the profile {text!r} needs a board. Add a line such as `gpu: a100-80gb`."


def time_sliced(memory_gb: int, series: str = "c") -> Profile:
    """The profile of a time-sliced vGPU."""
    return Profile("time-sliced", f"nvidia-{memory_gb}{series}", memory_gb, series=series)


def mig_profile(chosen: Slice) -> Profile:
    """The profile of one of a board's MIG slices."""
    return Profile("mig", chosen.name, chosen.memory_gb, slice=chosen, compute=chosen.compute)


def on_other_board(profile: Profile, old: Board, new: Board) -> Profile:
    """The profile that takes the same part of `new` as this one does of `old`."""
    if profile.slice:
        for other in new.slices:
            if other.compute == profile.slice.compute and other.memory_slices == profile.slice.memory_slices:
                return mig_profile(other)
    elif profile.type == "time-sliced":
        vgpus_per_gpu = old.memory_gb // profile.memory_gb
        sizes_gb = [size for size in new.vgpu_sizes_of(profile.series) if new.memory_gb // size == vgpus_per_gpu]
        if sizes_gb:
            return time_sliced(max(sizes_gb), profile.series)
    else:
        return profile
    names = ", ".join(_profile_names(new))
    raise ProfileError(f"the {new.title} has nothing like {profile.name}. It has: {names}.")


def on_any_board(profile: Profile, old: Board) -> Profile:
    """A profile of `old` without its memory size, such as `2g`, so that it suits a board that is not known yet."""
    if profile.type == "time-sliced":
        raise ProfileError(needs_a_board(profile.name))
    if profile.type != "mig":
        return profile
    short_name = f"{profile.compute}g"
    if parse_profile(short_name, old).name != profile.name:
        raise ProfileError(
            f"{profile.name} has more memory than a plain {short_name}, so its name on another board is not known. "
            "Write that name in the scenario, with `gpu: auto`."
        )
    return parse_profile(short_name, None)


def _check_owner(text: str, owners: list[Board], board: Board) -> None:
    """Refuse a profile whose name is that of another board than the scenario's."""
    if board not in owners:
        names = " or ".join(owner.name for owner in owners)
        whose = f"belongs to {names}" if owners else "names an unknown board"
        raise ProfileError(f"{text!r} {whose}, and the scenario's GPU is {board.name}.")


def _vgpu_of_board(text: str, board: Board, vgpu: VgpuType) -> Profile:
    if vgpu.board:
        _check_owner(text, [other for other in BOARDS.values() if vgpu.board in other.vgpu_boards], board)
    is_time_sliced = vgpu.compute is None
    runs_cuda = vgpu.series == "c" or (vgpu.series == "q" and is_time_sliced)
    if not runs_cuda:
        raise ProfileError(f"{text!r} is not a compute type. Use a C type, or a time-sliced Q type.")
    if vgpu.compute is not None:
        return _mig_of_board(text, board, vgpu.compute, vgpu.memory_gb)
    if vgpu.memory_gb not in board.vgpu_sizes_of(vgpu.series):
        names = ", ".join(_time_sliced_names(board, vgpu.series)) or "none that is published"
        raise ProfileError(f"the {board.title} has no time-sliced {text!r}. It has: {names}.")
    return time_sliced(vgpu.memory_gb, vgpu.series)


def _mig_of_board(text: str, board: Board, compute: int, memory_gb: int | None) -> Profile:
    """The board's slice of this size. Without a memory size, as in `1g`, the one with the least memory."""
    if not board.slices:
        names = ", ".join(_profile_names(board))
        raise ProfileError(f"the {board.title} has no MIG. Use passthrough or one of: {names}.")
    smallest_first = reversed(board.slices)
    candidates = [candidate for candidate in smallest_first if candidate.compute == compute]
    hint = ""
    if candidates:
        wanted_gb = memory_gb or 0
        nearest = min(candidates, key=lambda candidate: abs(candidate.memory_gb - wanted_gb))
        if memory_gb in (None, nearest.memory_gb) or _is_rounded_down(nearest, wanted_gb):
            return mig_profile(nearest)
        hint = f"Did you mean {nearest.name!r}? "
    names = ", ".join(_mig_names(board))
    raise ProfileError(f"the {board.title} has no slice {text!r}. {hint}It has: {names}.")


def _is_rounded_down(mig_slice: Slice, memory_gb: int) -> bool:
    """Whether this is the slice's size as some drivers print it, as in `3g.39gb`, and not another board's slice."""
    name = f"{mig_slice.compute}g.{memory_gb}gb"
    is_of_other_board = any(name in _mig_names(board) for board in BOARDS.values())
    return memory_gb == mig_slice.memory_gb - 1 and not is_of_other_board


def _mig_of_any_board(text: str, compute: int, memory_gb: int | None) -> Profile:
    if compute == 0 or memory_gb == 0:
        raise ProfileError(f"no GPU has a slice {text!r}. The smallest is 1g.")
    if memory_gb is None:
        return Profile("mig", f"{compute}g", compute=compute)
    return Profile("mig", f"{compute}g.{memory_gb}gb", memory_gb, compute=compute)


def _suggestion(spelling: str, board: Board | None) -> str:
    """A sentence that says what the text is instead, or else names the profiles.

    Only words are guessed from their spelling: `1g.12gb` looks like `1g.22gb`, and is half its size.
    """
    known: list[str] = list(_PLAIN)
    if board is not None:
        known += _profile_names(board)
    choices = f"Use one of: {', '.join(known)}."
    if _MDEV_ID.fullmatch(spelling):
        return f"That is an mdev id. Give the type's name, which `mdevctl types` lists beside it. {choices}"
    if spelling.endswith(".shared"):
        return "That is a replica. Name the device that it is a part of, and set `sharing`."
    if _SLURMS_COUNT.fullmatch(spelling):
        return "It ends in a number of devices. Name one, and give their number as `count`."
    if spelling.startswith("all-"):
        return "That is a layout of the MIG manager. Name one slice, and give their number as `count`."
    matches = get_close_matches(spelling, _PLAIN, n=1, cutoff=0.7)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return choices


def _profile_names(board: Board) -> list[str]:
    return _mig_names(board) + _time_sliced_names(board)


def _mig_names(board: Board) -> list[str]:
    return [mig_slice.name for mig_slice in board.slices]


def _time_sliced_names(board: Board, series: str = "c") -> list[str]:
    return [time_sliced(size_gb, series).name for size_gb in board.vgpu_sizes_of(series)]
