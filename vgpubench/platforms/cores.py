"""Shares a machine's cores between tenants. Pure."""

from collections.abc import Sequence
from itertools import chain

Cores = Sequence[Sequence[int]]
"""Each physical core's hardware threads."""


def threads_of(cores: Cores) -> list[int]:
    """All their hardware threads, core by core."""
    return list(chain.from_iterable(cores))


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
