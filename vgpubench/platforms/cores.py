"""Shares a machine's cores between tenants. Pure."""

from collections.abc import Sequence
from itertools import chain

from vgpubench.gpus.profiles import Profile

Cores = Sequence[Sequence[int]]
"""Each physical core's hardware threads."""


def threads_of(cores: Cores) -> list[int]:
    """All their hardware threads, core by core."""
    return list(chain.from_iterable(cores))


def first_threads_first(cores: Cores) -> list[int]:
    """All hardware threads in the order in which ESXi uses them: a core's second only when every core is taken."""
    ordered = []
    for rank in range(max(map(len, cores))):
        ordered += [threads[rank] for threads in cores if rank < len(threads)]
    return ordered


def takes_turns_on_cores(profile: Profile) -> bool:
    """Whether the device that a tenant shares with its neighbours is the cores."""
    return profile.type == "cpu" and profile.sharing is not None


def cores_of_tenants(cores: Cores, profiles: Sequence[Profile]) -> list[tuple[int, ...]]:
    """Each tenant's hardware threads: all of them if the tenants take turns on them, and otherwise an equal set."""
    if takes_turns_on_cores(profiles[0]):
        return [tuple(threads_of(cores))] * len(profiles)
    return share_cores(cores, len(profiles))


def share_cores(cores: Cores, tenants: int) -> list[tuple[int, ...]]:
    """An equal set of hardware threads for each tenant. There must be at least one thread for each.

    Tenants get whole physical cores where there are enough and they are alike, so that no two compete for one.
    """
    are_alike = len({len(threads) for threads in cores}) == 1
    units = cores
    if len(cores) < tenants or not are_alike:
        units = [[thread] for thread in threads_of(cores)]
    units_each = len(units) // tenants
    shares = []
    for position in range(tenants):
        own_units = units[position * units_each : (position + 1) * units_each]
        shares.append(tuple(threads_of(own_units)))
    return shares
