"""Which sets of tenants can exist together, and what part of the hardware each one has."""

from collections.abc import Sequence
from fractions import Fraction

from vgpubench.gpus.boards import USUAL_COMPUTE_SLICES, Board
from vgpubench.gpus.placement import describe, place, why_not
from vgpubench.gpus.profiles import Profile
from vgpubench.plugins import platform_names
from vgpubench.spec.parsing import Located
from vgpubench.spec.platforms import keys_of

_TENANTS = ("tenants",)


def check_hosts(platform: str, board: Board | None, profiles: Sequence[Profile], hosts: int) -> None:
    """Refuse tenants that cannot be spread over this many hosts, or cannot have as many GPUs as they ask for."""
    first = profiles[0]
    if hosts > 1 and not keys_of(platform).spans_hosts:
        raise Located(("hosts",), f"the platform {platform} is one computer.")
    has_several_gpus = any(profile.gpus > 1 for profile in profiles)
    if (hosts > 1 or has_several_gpus) and len(set(profiles)) > 1:
        raise Located(_TENANTS, "with several hosts, or several GPUs for a tenant, all tenants must be alike.")
    if len(profiles) % hosts:
        raise Located(("hosts",), f"{len(profiles)} tenants cannot be shared equally between {hosts} hosts.")
    if first.gpus > 1 and not is_whole(first, board):
        raise Located(_TENANTS, f"a tenant can have several GPUs only if they are whole, and {first.name} is not.")


def is_whole(profile: Profile, board: Board | None) -> bool:
    """Whether the profile is all of a GPU. The largest time-sliced vGPU type is."""
    if profile.type == "time-sliced":
        return board is not None and profile.memory_gb == board.vgpu_sizes_gb[-1]
    return profile.type in ("whole", "passthrough")


def check_split(platform: str, board: Board | None, profiles: Sequence[Profile]) -> None:
    """Refuse profiles that cannot share one host's GPU."""
    profile_types = list(dict.fromkeys(profile.type for profile in profiles))
    if len(profile_types) > 1:
        mixed = " and ".join(profile_types)
        raise Located(_TENANTS, f"{mixed} tenants cannot be mixed: a GPU is in one mode at a time.")
    profile_type = profile_types[0]
    if profile_type not in keys_of(platform).profile_types:
        capable = " or ".join(name for name in platform_names() if profile_type in keys_of(name).profile_types)
        raise Located(_TENANTS, f"{profile_type} tenants need the platform {capable}, not {platform}.")
    if board is None:
        if keys_of(platform).uses_vms and profile_type != "cpu":
            mend = "Add a line such as `gpu: a100-80gb`. `auto` is for bare metal."
            raise Located(_TENANTS, f"a {profile_type} tenant needs a board. {mend}")
    elif profile_type == "cpu":
        raise Located(("gpu",), "cpu tenants use no GPU. Remove this line.")
    elif profile_type == "mig":
        slices = [profile.slice for profile in profiles if profile.slice]
        if place(board, slices) is None:
            raise Located(_TENANTS, why_not(board, slices))
    elif profile_type == "time-sliced":
        _check_time_sliced(board, profiles)


def _check_time_sliced(board: Board, profiles: Sequence[Profile]) -> None:
    """Refuse more time-sliced vGPUs than the memory holds."""
    if len({profile.name for profile in profiles}) > 1:
        _check_mixed_types(board, profiles)
        return
    profile = profiles[0]
    most = board.memory_gb // profile.memory_gb
    if len(profiles) > most:
        raise Located(
            _TENANTS,
            f"{len(profiles)} × {profile.name} does not fit the {board.memory_gb} GB of the "
            f"{board.title}. The nearest that fits: {most} × {profile.name}.",
        )


def _check_mixed_types(board: Board, profiles: Sequence[Profile]) -> None:
    """Refuse what no GPU of this board holds. Only the host can say whether its GPU is in mixed-size mode."""
    if not board.has_mixed_size_mode:
        raise Located(_TENANTS, f"the {board.title} has no mixed-size mode, so its vGPUs must all be of one type.")
    taken = sum(Fraction(1, board.memory_gb // profile.memory_gb) for profile in profiles)
    if taken > 1:
        layout = describe(profile.name for profile in profiles)
        raise Located(_TENANTS, f"{layout} does not fit the {board.memory_gb} GB of the {board.title}.")


def physical_gpus(profiles: Sequence[Profile]) -> int | None:
    """How many GPUs these tenants of one host use. None on CPUs."""
    first = profiles[0]
    if first.type == "cpu":
        return None
    if first.type in ("whole", "passthrough"):
        return first.gpus * len(profiles)
    return first.gpus


def gpu_share(profile: Profile, board: Board | None, tenants: int) -> float:
    """One tenant's part of the scenario's GPUs: by compute slices under MIG, by places otherwise."""
    if board and profile.slice:
        return profile.slice.compute / board.compute_slices
    if profile.type == "mig":
        # The board is not read yet. This orders the scenarios of a run; records get the GPU's own count.
        return profile.compute / USUAL_COMPUTE_SLICES
    if board and profile.type == "time-sliced":
        return 1 / (board.memory_gb // profile.memory_gb)
    return 1 / tenants
