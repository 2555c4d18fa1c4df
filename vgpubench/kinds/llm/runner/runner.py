"""What an LLM job does at each stage: an engine serves, and the harness sends it LoadGen's queries."""

import contextlib
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import psutil

from vgpubench.agent.devices import Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.runners import BaseRunner, JobContext
from vgpubench.agent.stages import Tick, run_stages
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.kinds.common.runner.stages import JOB_FILE, HarnessStages
from vgpubench.kinds.llm.runner import costless
from vgpubench.kinds.llm.runner.diagnosis import explain
from vgpubench.kinds.llm.runner.engine import Engine
from vgpubench.kinds.llm.runner.harness import Harness
from vgpubench.kinds.llm.runner.job import PORT, EngineLaunch, LlmJob, StreamCounts
from vgpubench.schema.control import AgentSetup
from vgpubench.schema.jobs import JobOutcome

ENGINE_LOG = "engine.log"
"""In a job's folder: what the engine wrote as it started, and during that job."""

_HARNESS_PACKAGES = ("mlcommons-loadgen", "httptools", "msgspec", "uvloop")


class Runner(BaseRunner):
    """Runs LLM jobs, and keeps the engine up between them. It needs no runtime: a job has its engine's command."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        super().__init__(setup, folder)
        self._engine = Engine(folder / ENGINE_LOG)
        self._costless_server = Engine(folder / "costless.log")
        """It runs beside an idle engine, because that can take minutes to start again."""

    def run(self, context: JobContext) -> JobOutcome:
        """Run an `LlmJob`. The outcome's details are its `StreamCounts`."""
        job = LlmJob.model_validate(context.details)
        without_secrets = job.model_dump_json(indent=1, exclude={"engine": {"environment"}})
        (context.folder / JOB_FILE).write_text(without_secrets, encoding="utf-8")
        engine = self._costless_server if job.engine is None else self._engine
        return run_stages(_LlmStages(job, context.folder, engine, self._processes), context)

    def close(self) -> None:
        """Stop the engine."""
        self._engine.stop()
        self._costless_server.stop()

    def _processes(self) -> list[psutil.Process]:
        return [*self._engine.processes(), *self._costless_server.processes()]


class _LlmStages(HarnessStages):
    """Starts the engine and the harness."""

    def __init__(
        self, job: LlmJob, folder: Path, engine: Engine, processes: Callable[[], list[psutil.Process]]
    ) -> None:
        super().__init__()
        self._job = job
        self._folder = folder
        self._engine = engine
        self._launch = job.engine or costless_launch()
        self.stall_s = job.stall_s
        on_cpu = job.engine is None or not job.on_gpu
        self.worker = Worker(self._launch.name, on_cpu, processes, outlives_load=True)

    def start(self, tick: Tick) -> None:
        self._engine.ensure(self._launch, tick, self._job.restart)

    def start_harness(self) -> HarnessProcess:
        return HarnessProcess(Harness, self._folder, self._job, self._engine.endpoint)

    def raise_if_server_ended(self) -> None:
        self._engine.raise_if_ended()

    def outcome(self) -> JobOutcome:
        outcome = super().outcome()
        counts = StreamCounts.model_validate(outcome.details)
        self._engine.count_requests(counts.requests + counts.untimed_requests)
        return outcome

    def explain(self, failure: JobFailed) -> JobFailed:
        return explain(failure, self._engine.read_log())

    def close(self, failed: bool) -> None:
        super().close(failed)
        with contextlib.suppress(OSError):
            (self._folder / ENGINE_LOG).write_text(self._engine.read_log(), encoding="utf-8")
        if failed or self._job.restart:
            self._engine.stop()  # after a failure it may be stuck

    def versions(self) -> dict[str, str]:
        harness_versions = {package: version(package) for package in _HARNESS_PACKAGES}
        return harness_versions | self._engine.versions()


def costless_launch() -> EngineLaunch:
    """How to start the costless server."""
    command = (sys.executable, "-P", "-m", costless.MODULE, "--port", PORT)
    return EngineLaunch(name="the costless server", command=command)
