"""Checks CPU ready: how long VMs waited for a physical core. A guest on ESXi cannot see that for itself."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from statistics import fmean
from typing import Any

from pyVmomi import vim

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import VmState
from vgpubench.schema.base import Check

_INTERVAL_S = 20
"""The time that one of vSphere's real-time samples covers."""
_LIMIT_PERCENT = 5


class CpuReady:
    """Reads CPU ready from vCenter's performance counters."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._manager = session.content.perfManager

    def check(self, vms: Sequence[VmState], timed_s: float) -> Check:
        """Whether a VM waited too long in the time just past. That is counted in samples, not by vCenter's clock."""
        sample_count = max(math.floor(timed_s / _INTERVAL_S), 1)
        try:
            percents = self._percents_per_vcpu(vms, sample_count)
        except VgpubenchError as error:
            return Check(name="cpu-ready", outcome="unverified", detail=str(error))
        if len(percents) < len(vms):
            return Check(name="cpu-ready", outcome="unverified", detail="vCenter has no CPU ready figures for the VMs")
        worst = max(percents)
        if worst <= _LIMIT_PERCENT:
            return Check(name="cpu-ready", outcome="pass", detail=f"at most {worst:.1f}% per vCPU")
        detail = f"CPU ready reached {worst:.0f}% per vCPU, above {_LIMIT_PERCENT}%: the VMs waited for cores"
        return Check(name="cpu-ready", outcome="warn", detail=detail)

    def _percents_per_vcpu(self, vms: Sequence[VmState], sample_count: int) -> list[float]:
        """The mean share of the time that a vCPU waited, for each of the VMs that has samples."""
        if self._counter_id is None:
            return []
        all_vcpus = vim.PerformanceManager.MetricId(counterId=self._counter_id, instance="")
        queries = []
        for vm in vms:
            query = vim.PerformanceManager.QuerySpec(
                entity=vm.ref, metricId=[all_vcpus], intervalId=_INTERVAL_S, maxSample=sample_count
            )
            queries.append(query)
        replies = self._session.call("read CPU ready", partial(self._manager.QueryPerf, queries), attempts=2)

        vcpus_by_ref = {vm.ref: vm.vcpus for vm in vms}
        percents = []
        for reply in replies:
            waits_ms = _samples(reply)
            if waits_ms:
                vcpu_time_ms = _INTERVAL_S * 1000 * vcpus_by_ref[reply.entity]
                percents.append(100 * fmean(waits_ms) / vcpu_time_ms)
        return percents

    @cached_property
    def _counter_id(self) -> int | None:
        """The id of the counter `cpu.ready.summation`, which differs from one server to another."""
        counters = self._session.read_property(self._manager, "perfCounter") or ()
        for counter in counters:
            if (counter.groupInfo.key, counter.nameInfo.key, counter.rollupType) == ("cpu", "ready", "summation"):
                return int(counter.key)
        return None


def _samples(reply: Any) -> list[int]:
    """The samples in one VM's `PerfEntityMetric`. One that was not taken is negative, and is left out."""
    samples = []
    for series in reply.value:
        samples += [sample for sample in series.value if sample >= 0]
    return samples
