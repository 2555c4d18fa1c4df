"""The seats of tenants that have no GPU."""

from collections.abc import Sequence

from vgpubench.hosts.host import on_each
from vgpubench.platforms.kubernetes.seats import GpuRequest, PodStarter, Seat
from vgpubench.schema.base import Check


class CpuSeating:
    """A `Seating` in which any pod will do."""

    def __init__(self, starter: PodStarter, tenants: int) -> None:
        self._starter = starter
        self.seats = on_each(range(tenants), self._seat)

    def reseat(self, positions: Sequence[int]) -> None:
        for position, seat in zip(positions, on_each(positions, self._seat), strict=True):
            self.seats[position] = seat

    def checks(self) -> list[Check]:
        return []

    def _seat(self, position: int) -> Seat:
        return Seat(self._starter.start_tenant(position, GpuRequest()))
