"""Names the tenant's device, and checks that it did the work, alone and licensed."""

import contextlib
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from vgpubench.agent.errors import JobFailed
from vgpubench.agent.nvml import SLICE_MEND, Gpu
from vgpubench.agent.telemetry import Sampler
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Device, Telemetry


@dataclass(frozen=True)
class Worker:
    """What is meant to compute on the device."""

    name: str
    on_cpu: bool
    processes: Callable[[], list[psutil.Process]]
    gpu_count: int = 1
    """How many of the tenant's GPUs it uses."""
    outlives_load: bool = False
    """Whether its processes stay when the load stops, as a server's do. If so, checking them waits until then."""


class DeviceWatch:
    """Lives for one job. Set `sampling` while the run is timed."""

    def __init__(self, worker: Worker, gpu_uuid: str | None, telemetry_file: Path) -> None:
        self._worker = worker
        self._cores = os.sched_getaffinity(0)
        self._gpu = Gpu.by_uuid(gpu_uuid) if gpu_uuid else None
        self.device = self._gpu.identity() if self._gpu else Device(kind="cpu", name=_cpu_name())
        if self._gpu is not None:
            _refuse_other_slices(self._gpu)
        before = self._gpu.licence("before") if self._gpu else None
        if before and before.outcome == "fail":
            raise JobFailed(before.detail)
        self._licences = {before: None}
        self._users: set[int] = set()
        self._throttles: set[str] = set()
        self._cpu_times: tuple[float, float] | None = None
        self._sampler = Sampler(self._read, telemetry_file)
        self.sampling = self._sampler.active

    def _read(self) -> dict[str, float | None]:
        before, self._cpu_times = self._cpu_times, (now := _cpu_times(self._cores))
        busy, elapsed = (now[0] - before[0], now[1] - before[1]) if before else (0, 0)
        readings = {"cpu_percent": round(100 * busy / elapsed, 1) if elapsed else None}
        if self._gpu is None:
            return readings
        self._users |= self._gpu.users() or set()
        self._throttles |= self._gpu.throttles()
        self._licences[self._gpu.licence("during")] = None
        return readings | self._gpu.readings()

    def stop(self) -> Telemetry:
        return self._sampler.stop(self._gpu.missing if self._gpu else {})

    def checks(self) -> list[Check]:
        checks = [self._stayed_on_its_cores()] if self._worker.on_cpu else []
        if self._gpu is not None:
            checks += filter(None, dict.fromkeys([*self._licences, self._gpu.licence("after")]))
            checks += self._usage(self._gpu)
        if self._throttles:
            slowed = f"the GPU was slowed by {' and '.join(sorted(self._throttles))}"
            checks.append(Check(name="throttling", outcome="warn", detail=slowed))
        return checks

    def _usage(self, gpu: Gpu) -> list[Check]:
        if (users := gpu.users()) is None:
            why = f"NVML does not list the GPU's processes ({gpu.missing['processes']})"
            return [Check(name="device", outcome="unverified", detail=why)]
        users |= self._users
        ours = {process.pid for process in self._worker.processes()}
        strangers = sorted(users - ours)
        alone = Check.that("no-stranger", not strangers, f"other processes used the GPU: {strangers}")
        if self._worker.on_cpu:
            return [alone]
        if not users & ours:
            # A worker refuses to start without its GPU, so this is NVML's blindness and not a fallback.
            why = f"NVML does not show {self._worker.name} on the GPU, as in a container with its own process ids"
            return [Check(name="device", outcome="unverified", detail=why)]
        return [Check(name="device", outcome="pass", detail=f"{self._worker.name} computed on the GPU"), alone]

    def _stayed_on_its_cores(self) -> Check:
        used: set[int] = set()
        for process in self._worker.processes():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                for thread in process.threads():
                    used |= os.sched_getaffinity(thread.id)
        found, given = f"{self._worker.name} ran on cores {sorted(used)}", sorted(self._cores)
        return Check.that("device", bool(used) and used <= self._cores, f"{found}, not on {given}", found)


def _refuse_other_slices(gpu: Gpu) -> None:
    """CUDA computes on the first slice that it sees, so a tenant must see no slice but its own."""
    others = gpu.other_slices()
    if others:
        raise JobFailed(f"the container sees other MIG slices beside its own: {', '.join(others)}. {SLICE_MEND}")


def _cpu_times(cores: set[int]) -> tuple[float, float]:
    """Busy and total seconds of these cores."""
    times = [one for core, one in enumerate(psutil.cpu_times(percpu=True)) if core in cores]
    total = sum(sum(one) for one in times)
    return total - sum(one.idle + one.iowait for one in times), total


def _cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
