"""Takes one job through the four stages, in step with the other tenants.

The controller allows a stage only when every tenant has reached the one before. So no timed run begins until all
tenants are under load, and no load stops until every timed run has ended.

    stage          hook of `StagedJob`   time limit
    STARTED        start                 the hook's own
    UNDER_LOAD     warm_up               WARM_UP_LIMIT_S
    TIMED          run_timed             stall_s + overrun × the expected length
    LOAD_STOPPED   stop_load             stall_s
"""

import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.disturbance import DisturbanceMeter
from vgpubench.agent.errors import JOB_ERRORS, JobFailed, count_memory_kills
from vgpubench.agent.runners import JobContext
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.control import OVERRUN, WARM_UP_LIMIT_S, Stage
from vgpubench.schema.jobs import TELEMETRY_FILE, Disturbance, JobOutcome

Tick = Callable[[], None]
"""Sleeps for a moment and shows that the agent is alive. Raises `JobFailed` if the controller has stopped the job."""

WaitUntil = Callable[[Callable[[], bool]], None]
"""Ticks until a condition holds. Also raises `JobFailed` if the work fails, or the stage runs out of time."""


class StagedJob(ABC):
    """What one job does at each stage. Any hook may raise `JobFailed`.

    The work itself belongs in another process or thread. A hook waits for it through its argument, which keeps the
    agent in touch with the controller.
    """

    worker: Worker
    """What is meant to compute on the tenant's device."""
    stall_s: float = 60
    """How long the work may make no progress."""
    overrun: float = OVERRUN
    """How many times its expected length the timed run may take."""

    def start(self, tick: Tick) -> None:
        """Start what must be there before any tenant is under load, such as a server."""

    @abstractmethod
    def warm_up(self, wait_until: WaitUntil) -> float:
        """Put the device under load, and leave it so. Return the seconds that the timed run is expected to take."""

    @abstractmethod
    def run_timed(self, wait_until: WaitUntil) -> None:
        """Make the timed run, and leave the device under load."""

    @abstractmethod
    def stop_load(self, wait_until: WaitUntil) -> None:
        """Stop the load. Every tenant's timed run has ended."""

    @abstractmethod
    def outcome(self) -> JobOutcome:
        """The `load`, `details` and own `checks` of a job that has passed all its stages."""

    def poll(self) -> None:
        """Note how far the work is, or raise `JobFailed` if it failed. Called at every tick from the warm-up on."""

    def overrun_error(self, limit_s: float) -> str:
        """The error of a job whose stage has run out of time."""
        return f"{self.worker.name} made no progress for {limit_s:.0f} s"

    def explain(self, failure: JobFailed) -> JobFailed:
        """Add to a failure whatever is known of its cause and mend."""
        return failure

    def close(self, failed: bool) -> None:
        """End the job's processes. Always called, however far the job got."""

    def versions(self) -> dict[str, str]:
        """The versions of the software that did the work, as far as they are known. Called last."""
        return {}


def run_stages(job: StagedJob, context: JobContext) -> JobOutcome:
    """Run a job. Its outcome gains the device, its checks, the telemetry, the disturbance and the versions."""
    return _StageDriver(job, context).run()


class _StageDriver:
    """Calls one job's hooks as the controller allows, posts each stage that it reaches, and watches its devices."""

    def __init__(self, job: StagedJob, context: JobContext) -> None:
        self._job = job
        self._context = context
        self._mailbox = context.mailbox
        self._watches: list[DeviceWatch] = []
        self._timed_since: float | None = None

    def run(self) -> JobOutcome:
        failed = True
        memory_kills_before = count_memory_kills()
        try:
            outcome = self._pass_stages()
            failed = False
        except JOB_ERRORS as error:
            outcome = self._outcome_after(error, kernel_has_killed=count_memory_kills() > memory_kills_before)
        finally:
            telemetry = [watch.stop() for watch in self._watches]
            self._job.close(failed)

        additions: dict[str, object] = {"versions": {"python": platform.python_version(), **self._job.versions()}}
        if self._watches:  # the readings of any further GPUs are in their own files only
            additions["device"] = self._watches[0].device
            additions["telemetry"] = telemetry[0]
        return outcome.model_copy(update=additions)

    def _pass_stages(self) -> JobOutcome:
        job = self._job
        mailbox = self._mailbox

        self._watch_devices()
        job.start(mailbox.tick_in_job)
        mailbox.post(stage=Stage.STARTED)
        while mailbox.control.stage < Stage.UNDER_LOAD:
            mailbox.tick_in_job()

        expected_s = job.warm_up(self._wait_within(WARM_UP_LIMIT_S))
        mailbox.post(stage=Stage.UNDER_LOAD, expected_s=expected_s)
        self._wait_at_barrier(Stage.TIMED)

        disturbance = self._run_timed(limit_s=job.stall_s + job.overrun * expected_s)
        device_checks = []
        if not job.worker.outlives_load:
            device_checks = self._device_checks()
        mailbox.post(stage=Stage.TIMED)
        self._wait_at_barrier(Stage.LOAD_STOPPED)

        job.stop_load(self._wait_within(job.stall_s))
        if job.worker.outlives_load:
            device_checks = self._device_checks()
        outcome = job.outcome()
        return outcome.model_copy(update={"checks": (*outcome.checks, *device_checks), "disturbance": disturbance})

    def _outcome_after(self, error: Exception, kernel_has_killed: bool) -> JobOutcome:
        """The outcome of a job that has failed. `kernel_has_killed` any process for memory since the job began."""
        failure = self._job.explain(JobFailed.from_error(error))
        # The victim may be a process that we do not watch, such as a server's backend or a data loader.
        if failure.cause is None and kernel_has_killed:
            failure = JobFailed(f"the kernel killed a process for lack of memory: {failure}", Cause.OUT_OF_MEMORY)
        checks = []
        if failure.cause is Cause.OUT_OF_MEMORY:
            for watch in self._watches:
                checks += watch.checks_after_no_memory()
        return failure.outcome().model_copy(update={"checks": tuple(checks)})

    def _watch_devices(self) -> None:
        """Watch each GPU that the job uses, or the cores if the tenant has no GPU."""
        worker = self._job.worker
        gpu_uuids = self._context.gpu_uuids[: worker.gpu_count] or (None,)
        for gpu_number, gpu_uuid in enumerate(gpu_uuids):
            telemetry_file = self._context.folder / _telemetry_file(gpu_number)
            self._watches.append(DeviceWatch(worker, gpu_uuid, telemetry_file, self._context.shared_gpu))

    def _device_checks(self) -> list[Check]:
        """The checks of all devices. One that several GPUs give alike is listed once."""
        checks = []
        for watch in self._watches:
            checks += watch.checks()
        return list(dict.fromkeys(checks))

    def _run_timed(self, limit_s: float) -> Disturbance:
        """Watch the devices and the cores, and tell the controller the elapsed time, while the timed run lasts."""
        if self._context.shared_gpu is not None:
            self._context.shared_gpu.neighbours()  # all are there now, and some may have gone when they are checked
        meter = DisturbanceMeter(self._context.folder.parent, self._context.controller_pid)
        self._timed_since = time.monotonic()
        for watch in self._watches:
            watch.sampling.set()
        self._job.run_timed(self._wait_within(limit_s))
        for watch in self._watches:
            watch.sampling.clear()
        self._timed_since = None
        return meter.stop()

    def _wait_at_barrier(self, stage: Stage) -> None:
        """Wait until the controller allows a stage. The other tenants' time limits bound this wait."""
        while self._mailbox.control.stage < stage:
            self._tick()

    def _wait_within(self, limit_s: float) -> WaitUntil:
        """The means to wait for a stage that begins now and may take `limit_s`."""
        return partial(self._wait_until, deadline=time.monotonic() + limit_s, limit_s=limit_s)

    def _wait_until(self, condition: Callable[[], bool], deadline: float, limit_s: float) -> None:
        while not condition():
            if time.monotonic() > deadline:
                raise JobFailed(self._job.overrun_error(limit_s))
            self._tick()

    def _tick(self) -> None:
        self._mailbox.tick_in_job()
        self._job.poll()
        if self._timed_since is not None:
            self._mailbox.set_elapsed(time.monotonic() - self._timed_since)


def _telemetry_file(gpu_number: int) -> str:
    if gpu_number == 0:
        return TELEMETRY_FILE
    return f"gpu{gpu_number}-{TELEMETRY_FILE}"
