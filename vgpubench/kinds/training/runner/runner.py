"""What one node of a training job does at each stage. Files in the job's folder steer its ranks."""

import math
import time

from vgpubench.agent.devices import Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.runners import BaseRunner, JobContext
from vgpubench.agent.stages import StagedJob, WaitUntil, run_stages
from vgpubench.kinds.training.runner.job import (
    BEGIN_FILE,
    FINISHED_FILE,
    HEARTBEAT_FILE,
    JOB_FILE,
    LOADED_FILE,
    STOP_FILE,
    TrainingJob,
    TrainingResult,
    result_file,
)
from vgpubench.kinds.training.runner.torchrun import Torchrun
from vgpubench.schema.control import TorchInstall
from vgpubench.schema.jobs import JobOutcome, Load


class Runner(BaseRunner):
    """Runs training jobs. The tenant's runtime is a `TorchInstall`."""

    def run(self, context: JobContext) -> JobOutcome:
        """Run a `TrainingJob`. The outcome's details are the `TrainingResult` of each of this node's ranks."""
        install = TorchInstall.model_validate(self.setup.runtime)
        job = TrainingJob.model_validate(context.details)
        (context.folder / JOB_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        return run_stages(_TrainingStages(job, install, context), context)


class _TrainingStages(StagedJob):
    """Starts `torchrun`, and passes each stage that the controller allows on to the ranks."""

    def __init__(self, job: TrainingJob, install: TorchInstall, context: JobContext) -> None:
        self._job = job
        self._folder = context.folder
        self._torchrun = Torchrun(job, install, context.folder)
        self._stop_ordered = False
        self._results: list[TrainingResult] = []
        self.stall_s = job.stall_s
        if job.settings.recipe is not None:
            self.overrun = math.inf  # the heartbeat bounds it
        on_cpu = job.settings.device == "cpu"
        self.worker = Worker("PyTorch", on_cpu, self._torchrun.processes, gpu_count=job.ranks)

    def warm_up(self, wait_until: WaitUntil) -> float:
        self._torchrun.start()
        loaded_file = self._folder / LOADED_FILE
        wait_until(loaded_file.exists)
        return float(loaded_file.read_text())

    def run_timed(self, wait_until: WaitUntil) -> None:
        (self._folder / BEGIN_FILE).touch()
        (self._folder / HEARTBEAT_FILE).touch()
        wait_until(self._has_finished)

    def _has_finished(self) -> bool:
        if self._job.settings.recipe is not None:
            silent_s = time.time() - (self._folder / HEARTBEAT_FILE).stat().st_mtime
            if silent_s > self.stall_s:
                raise JobFailed(self.overrun_error(self.stall_s))
        return (self._folder / FINISHED_FILE).exists()

    def stop_load(self, wait_until: WaitUntil) -> None:
        (self._folder / STOP_FILE).touch()
        self._stop_ordered = True
        wait_until(self._torchrun.has_ended)

    def outcome(self) -> JobOutcome:
        first_rank = self._job.node * self._job.ranks
        files = [self._folder / result_file(first_rank + offset) for offset in range(self._job.ranks)]
        self._results = [TrainingResult.model_validate_json(file.read_bytes()) for file in files]
        load = Load(
            loaded_from=self._results[0].loaded_from,
            loaded_until=self._results[0].loaded_until,
            timed_s=max(result.seconds for result in self._results),
        )
        return JobOutcome(load=load, details=self._results)

    def poll(self) -> None:
        if self._torchrun.has_ended() and not self._stop_ordered:
            raise JobFailed("the ranks ended early")

    def overrun_error(self, limit_s: float) -> str:
        return f"the ranks made no progress for {limit_s:.0f} s"

    def close(self, failed: bool) -> None:
        self._torchrun.stop()

    def versions(self) -> dict[str, str]:
        return self._results[0].versions if self._results else {}
