"""Which tenants can share one device, and what part of it each one has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.gpus.boards import Board
from vgpubench.gpus.profiles import Profile
from vgpubench.plugins import platform_names
from vgpubench.schema.sharing import Sharing, SharingMode
from vgpubench.spec.parsing import Located
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.splits import gpu_share

MOST_MPS_CLIENTS = 48
"""What one MPS server takes on a whole GPU, from Volta on."""

_SHARING = ("sharing",)
_TENANTS = ("tenants",)


@dataclass(frozen=True)
class Request:
    """What one group of tenants asks of the shared device."""

    count: int
    thread_percent: int | None
    memory_percent: float | None


def divide(mode: SharingMode, requests: Sequence[Request], hosts: int) -> list[Sharing]:
    """The part of one tenant of each group. What a group leaves open is an equal part."""
    tenants = sum(request.count for request in requests)
    on_each_host = tenants / hosts
    equal_threads = min(math.ceil(100 / on_each_host), 100)  # rounded up, so that no thread is left idle
    threads = [request.thread_percent or equal_threads for request in requests]
    all_threads = sum(percent * request.count for percent, request in zip(threads, requests, strict=True)) / hosts
    equal_memory = _equal_memory_percent(requests, hosts)

    parts = []
    for request, thread_percent in zip(requests, threads, strict=True):
        part = Sharing(
            mode=mode,
            compute_share=thread_percent / max(all_threads, 100),
            memory_percent=request.memory_percent or equal_memory,
            thread_percent=thread_percent if mode == "mps" else None,
        )
        parts.append(part)
    return parts


def _equal_memory_percent(requests: Sequence[Request], hosts: int) -> float:
    """What each tenant that names no part of the memory gets of the rest, rounded down to a tenth."""
    named_percent = sum((request.memory_percent or 0) * request.count for request in requests) / hosts
    rest_percent = round(100 - named_percent, 6)
    if rest_percent < 0:
        raise Located(_TENANTS, f"their `memory_percent` adds up to {named_percent:g}, and the device has 100.")
    others = sum(request.count for request in requests if request.memory_percent is None) / hosts
    if not others:
        return 0
    equal_percent = math.floor(10 * rest_percent / others) / 10
    if equal_percent < 1:
        problem = f"their `memory_percent` adds up to {named_percent:g}, which leaves too little for the other tenants."
        raise Located(_TENANTS, problem)
    return equal_percent


def refuse_mig(mode: object) -> object:
    """MIG is the third way to share a GPU, but the tenants' profiles choose it."""
    if isinstance(mode, str) and mode.lower() in ("mig", "none"):
        raise ValueError("remove this line. Each tenant then has a device of its own, such as the MIG profile 1g.10gb.")
    return mode


def check_requests(mode: SharingMode | None, requests: Sequence[Request]) -> None:
    """Refuse a limit that nothing would enforce."""
    if mode == "mps":
        return
    for position, request in enumerate(requests):
        for key in ("thread_percent", "memory_percent"):
            if getattr(request, key) is not None:
                problem = "only MPS holds a tenant to this. Set `sharing: mps`, or remove it."
                raise Located(("tenants", position, key), problem)


def check_platform(mode: SharingMode, platform: str) -> None:
    """Refuse a platform that cannot put several tenants on one device in this way."""
    keys = keys_of(platform)
    if mode in keys.sharing_modes:
        return
    capable = " or ".join(name for name in platform_names() if mode in keys_of(name).sharing_modes)
    problem = f"{mode} needs the platform {capable}, not {platform}."
    if "time-sliced" in keys.profile_types:
        problem += " There, tenants share a GPU by time if they have a vGPU type such as nvidia-20c. Remove this line."
    raise Located(_SHARING, problem)


def check_tenants(mode: SharingMode, board: Board | None, profiles: Sequence[Profile]) -> None:
    """Refuse tenants of one host that cannot share one device."""
    names = list(dict.fromkeys(profile.name for profile in profiles))
    if len(names) > 1:
        problem = f"with `sharing`, all tenants are on one device, so they need one profile, not {' and '.join(names)}."
        raise Located(_TENANTS, problem)
    if profiles[0].type == "time-sliced":
        raise Located(
            _TENANTS, f"{names[0]} is a vGPU type, which only a VM has. With `sharing`, use `profile: whole`."
        )
    if any(profile.gpus > 1 for profile in profiles):
        raise Located(_TENANTS, "with `sharing`, all tenants are on one device. Remove `gpus`.")
    if mode == "mps" and profiles[0].type == "cpu":
        raise Located(_SHARING, "MPS shares an NVIDIA GPU, and cpu tenants have none. Use `sharing: time-slice`.")
    most_clients = _most_mps_clients(profiles[0], board)
    if mode == "mps" and len(profiles) > most_clients:
        raise Located(_TENANTS, f"MPS takes at most {most_clients} clients on this device, not {len(profiles)}.")
    if mode == "time-slice" and len(profiles) == 1:
        raise Located(_SHARING, "a lone tenant has nobody to take turns with. Give it a `count`, or remove this line.")


def _most_mps_clients(profile: Profile, board: Board | None) -> int:
    """A MIG slice takes fewer, in proportion to its size."""
    return int(MOST_MPS_CLIENTS * gpu_share(profile, board, tenants=1))
