"""The pods of tenants that have no GPU."""

from collections.abc import Sequence

from vgpubench.hosts.host import on_each
from vgpubench.platforms.kubernetes.placement import GpuRequest, PodStarter, TenantPod
from vgpubench.schema.base import Check


class CpuPlacement:
    """A `Placement` in which any pod will do."""

    def __init__(self, starter: PodStarter, tenants: int) -> None:
        self._starter = starter
        self.tenants = on_each(range(tenants), self._tenant_pod)

    def replace(self, positions: Sequence[int]) -> None:
        for position, tenant in zip(positions, on_each(positions, self._tenant_pod), strict=True):
            self.tenants[position] = tenant

    def checks(self) -> list[Check]:
        return []

    def _tenant_pod(self, position: int) -> TenantPod:
        return TenantPod(self._starter.start_tenant(position, GpuRequest()))
