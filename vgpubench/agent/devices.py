"""Names the tenant's device, and checks that it did the work, alone and licensed."""

import contextlib
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from vgpubench.agent.errors import JobFailed
from vgpubench.agent.mps import joined_check
from vgpubench.agent.nvml import SLICE_MEND, NvmlDevice
from vgpubench.agent.shared_gpu import SharedGpu
from vgpubench.agent.telemetry import CpuMeter, Readings, Sampler
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.jobs import Device, Telemetry

_ROOT_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives the machine's own namespace of process ids: `PROC_PID_INIT_INO`."""
_OUTSIDERS_UNSEEN = Check(
    name="no-stranger",
    outcome="unverified",
    detail="from a container with its own process ids, other processes on the GPU cannot be seen",
)


@dataclass(frozen=True)
class Worker:
    """The software that is meant to compute on the device, such as Triton."""

    name: str
    on_cpu: bool
    processes: Callable[[], list[psutil.Process]]
    """Lists its processes of the moment."""
    gpu_count: int = 1
    """How many of the tenant's GPUs it uses."""
    outlives_load: bool = False
    """Whether its processes stay when the load stops, as a server's do. If so, checking them waits until then."""


class DeviceWatch:
    """Watches one GPU, or with none the tenant's cores, for the length of a job.

    Making one fails the job if the GPU is not fit to be measured.
    """

    def __init__(
        self, worker: Worker, gpu_uuid: str | None, telemetry_file: Path, shared: SharedGpu | None = None
    ) -> None:
        self._worker = worker
        self._shared = shared
        self._cores = os.sched_getaffinity(0)
        self._cpu_meter = CpuMeter(self._cores)
        self._licence_checks: list[Check] = []
        self._process_ids_seen: set[int] = set()
        self._throttle_reasons: set[str] = set()
        self._gpu = NvmlDevice.by_uuid(gpu_uuid) if gpu_uuid else None
        if self._gpu is None:
            self.device = this_cpu()
        else:
            self.device = self._gpu.identity()
            _refuse_other_slices(self._gpu)
            self._refuse_unlicensed(self._gpu)
        self._strangers_at_start = self._strangers()
        self._sampler = Sampler(self._sample, telemetry_file)
        self.sampling = self._sampler.active
        """Set it while the run is timed."""

    def checks(self) -> list[Check]:
        """What was seen during the timed run, and what holds now. The worker must still be running."""
        checks = []
        if self._worker.on_cpu:
            checks.append(self._cores_check())
        if self._gpu is not None:
            self._check_licence(self._gpu, "after")
            checks += self._licence_checks
            checks += self._process_checks(self._gpu)
            checks += self._mps_checks(self._gpu)
        if self._throttle_reasons:
            slowed = f"the GPU was slowed by {' and '.join(sorted(self._throttle_reasons))}"
            checks.append(Check(name="throttling", outcome="warn", detail=slowed))
        return checks

    def checks_after_no_memory(self) -> list[Check]:
        """A job that lacked memory was disturbed if another process had a part of the GPU from its start to its end.

        A process that is seen at only one end may be our own, which is dying.
        """
        strangers = self._strangers_at_start & self._strangers()
        return [_stranger_check(strangers)] if strangers else []

    def stop(self) -> Telemetry:
        """Write the telemetry file, and sum it up."""
        return self._sampler.stop(self._gpu.missing if self._gpu else {})

    def _strangers(self) -> set[int]:
        """The processes on the GPU now that are known to be neither the worker's nor its neighbours'."""
        if self._gpu is None or not _sees_the_machines_process_ids():
            return set()
        on_gpu = self._gpu.process_ids() or set()
        return on_gpu - self._own_processes() - self._neighbours()

    def _own_processes(self) -> set[int]:
        return {process.pid for process in self._worker.processes()}

    def _neighbours(self) -> set[int]:
        return self._shared.neighbours() if self._shared else set()

    def _sample(self) -> Readings:
        """Take one row of telemetry, and note what the checks need to know of this moment."""
        readings = {"cpu_percent": self._cpu_meter.busy_percent()}
        if self._gpu is None:
            return readings
        self._process_ids_seen |= self._gpu.process_ids() or set()
        self._throttle_reasons |= self._gpu.throttle_reasons()
        self._check_licence(self._gpu, "during")
        return readings | self._gpu.readings()

    def _check_licence(self, gpu: NvmlDevice, when: str) -> None:
        check = gpu.licence_check(when)
        if check is not None and check not in self._licence_checks:
            self._licence_checks.append(check)

    def _refuse_unlicensed(self, gpu: NvmlDevice) -> None:
        self._check_licence(gpu, "before")
        for check in self._licence_checks:
            if check.outcome == "fail":
                raise JobFailed(check.detail)

    def _process_checks(self, gpu: NvmlDevice) -> list[Check]:
        """That the worker computed on the GPU, and that nothing but its neighbours did."""
        on_gpu = gpu.process_ids()
        if on_gpu is None:
            why = f"NVML does not list the GPU's processes ({gpu.missing['processes']})"
            return [Check(name="device", outcome="unverified", detail=why)]
        on_gpu |= self._process_ids_seen

        ours = self._own_processes()
        strangers = on_gpu - ours - self._neighbours()
        alone = _stranger_check(strangers) if _sees_the_machines_process_ids() else _stranger_check_within(strangers)
        if self._worker.on_cpu:
            return [alone]
        if on_gpu.isdisjoint(ours):
            is_under_mps = self._shared is not None and self._shared.mps is not None
            if is_under_mps and _sees_the_machines_process_ids():
                return [alone]  # NVML may list the server in place of its clients, which are checked on their own
            if on_gpu and _sees_the_machines_process_ids():
                absent = f"{self._worker.name} did not compute on the GPU"
                return [Check(name="device", outcome="fail", detail=absent), alone]
            # A worker refuses to start without its GPU, so it has not fallen back to the CPU: NVML cannot see it.
            why = f"NVML does not show {self._worker.name} on the GPU, as in a container with its own process ids"
            unseen = Check(name="device", outcome="unverified", detail=why)
            return [unseen] if _sees_the_machines_process_ids() else [unseen, _OUTSIDERS_UNSEEN]
        return [Check(name="device", outcome="pass", detail=f"{self._worker.name} computed on the GPU"), alone]

    def _mps_checks(self, gpu: NvmlDevice) -> list[Check]:
        if self._shared is None or self._shared.mps is None or self._worker.on_cpu:
            return []
        return [joined_check(self._shared.mps, self._worker.name, self._own_processes(), gpu.process_ids() or set())]

    def _cores_check(self) -> Check:
        """That every thread of the worker is pinned to the tenant's cores."""
        used: set[int] = set()
        for process in self._worker.processes():
            used |= _cores_of(process)
        kept_to_its_cores = bool(used) and used <= self._cores
        ran_on = f"{self._worker.name} ran on cores {sorted(used)}"
        return Check.that("device", kept_to_its_cores, f"{ran_on}, not on {sorted(self._cores)}", ran_on)


def _cores_of(process: psutil.Process) -> set[int]:
    """The cores on which any of its threads may run. A thread that has just ended is passed over."""
    cores: set[int] = set()
    with contextlib.suppress(psutil.Error):
        for thread in process.threads():
            with contextlib.suppress(ProcessLookupError):
                cores |= os.sched_getaffinity(thread.id)
    return cores


def _stranger_check(strangers: set[int]) -> Check:
    shared = f"other processes used the GPU: {sorted(strangers)}"
    return Check.that("no-stranger", not strangers, shared, cause=Cause.DISTURBANCE)


def _stranger_check_within(strangers: set[int]) -> Check:
    """The same in a container with its own process ids, such as a pod.

    A recent driver lists only the container's processes there, by the container's ids (`os_find_ns_pid` in NVIDIA's
    kernel module). An older one lists all by the machine's ids, and an id that is not of this container may be ours.
    """
    in_this_container = {pid for pid in strangers if psutil.pid_exists(pid)}
    return _stranger_check(in_this_container) if in_this_container else _OUTSIDERS_UNSEEN


def _refuse_other_slices(gpu: NvmlDevice) -> None:
    """CUDA computes on the first slice that it sees, so a tenant must see no slice but its own."""
    others = gpu.other_slices()
    if others:
        raise JobFailed(f"the container sees other MIG slices beside its own: {', '.join(others)}. {SLICE_MEND}")


def _sees_the_machines_process_ids() -> bool:
    """Whether our process ids are those by which NVML names processes. In most containers they are not."""
    return Path("/proc/self/ns/pid").stat().st_ino == _ROOT_PID_NAMESPACE


def this_cpu() -> Device:
    """What a record says of this machine's processor."""
    return Device(kind="cpu", name=_cpu_name())


def _cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
