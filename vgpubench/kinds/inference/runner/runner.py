"""What an inference job does at each stage: Triton serves, and the harness sends it LoadGen's queries."""

import contextlib
import re
import shutil
import time
from importlib.metadata import version
from pathlib import Path

from vgpubench.agent.devices import Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.mailbox import POLL_S
from vgpubench.agent.runners import BaseRunner, JobContext
from vgpubench.agent.stages import StagedJob, Tick, WaitUntil, run_stages
from vgpubench.kinds.inference.runner import engines
from vgpubench.kinds.inference.runner.diagnosis import explain
from vgpubench.kinds.inference.runner.harness import JOB_FILE
from vgpubench.kinds.inference.runner.harness_process import HarnessProcess
from vgpubench.kinds.inference.runner.job import Engine, InferenceJob, TritonInstalls
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentSetup, AgentStatus, Stage
from vgpubench.schema.jobs import JobOutcome

_HARNESS_PACKAGES = ("mlcommons-loadgen", "tritonclient", "numpy")
_GRAPH_NOT_CAPTURED = re.compile(r"unable to \w+ CUDA graph|CUDA graph is not captured|Failed to set cuda graph shape")
"""Triton's TensorRT backend logs this, and then serves all the same."""


class Runner(BaseRunner):
    """Runs inference jobs, and keeps Triton up between them. The tenant's runtime is a `TritonInstalls`."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        super().__init__(setup, folder)
        self._triton = Triton(setup, TritonInstalls.model_validate(setup.runtime), folder)

    def run(self, context: JobContext) -> JobOutcome:
        """Run an `InferenceJob`. The outcome's details are its `LoadTrace`."""
        job = InferenceJob.model_validate(context.details)
        (context.folder / JOB_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        stages = _InferenceStages(job, self._triton, context.folder, memory_name=f"{self.setup.token}-slots")
        return run_stages(stages, context)

    def close(self) -> None:
        """Stop Triton."""
        self._triton.stop()


class _InferenceStages(StagedJob):
    def __init__(self, job: InferenceJob, triton: Triton, folder: Path, memory_name: str) -> None:
        self._job = job
        self._triton = triton
        self._folder = folder
        self._memory_name = memory_name
        self._harness: HarnessProcess | None = None
        self._harness_status = AgentStatus()
        self.stall_s = job.stall_s
        self.worker = Worker("Triton", not job.on_gpu, triton.processes, outlives_load=True)

    def start(self, tick: Tick) -> None:
        if self._triton.serves(self._job) and not self._job.restart:
            return
        self._triton.stop()
        self._triton.log.unlink(missing_ok=True)  # an earlier job's errors must not explain this one's
        engine = self._job.engine
        if engine is not None:
            engines.ensure_engine(Path(engine.folder), lambda: self._build_engine(engine, tick), tick)
        self._triton.start(self._job, tick)

    def warm_up(self, wait_until: WaitUntil) -> float:
        self._harness = HarnessProcess(self._folder, self._triton.address, self._memory_name)
        wait_until(lambda: self._harness_status.stage >= Stage.LOADED)
        return self._harness_status.expected_s or 0

    def run_timed(self, wait_until: WaitUntil) -> None:
        self._advance_harness(Stage.FINISHED, wait_until)

    def stop_load(self, wait_until: WaitUntil) -> None:
        self._advance_harness(Stage.DONE, wait_until)

    def outcome(self) -> JobOutcome:
        outcome = self._harness_status.outcome
        assert outcome is not None, "the harness's last status carries one"
        return outcome.model_copy(update={"checks": (*outcome.checks, *self._provider_checks())})

    def raise_if_failed(self) -> None:
        assert self._harness is not None, "asked only from the warm-up on"
        self._raise_if_triton_died()
        status = self._harness.news()
        if status is None:
            return
        if status.outcome is not None and status.outcome.error:
            time.sleep(POLL_S)  # a broken stream is only a symptom, so give the cause time to show
            self._raise_if_triton_died()
            raise JobFailed(status.outcome.error)
        self._harness_status = status

    def overrun_error(self, limit_s: float) -> str:
        return "the harness overran its deadline"

    def explain(self, error: str) -> str:
        return explain(error, self._triton.read_log(), self._job.cuda_graphs)

    def close(self, failed: bool) -> None:
        if self._harness is not None:
            self._harness.stop()
        for file in (self._triton.log, self._triton.config):
            with contextlib.suppress(OSError):
                shutil.copy(file, self._folder)
        if failed or self._job.restart:
            self._triton.stop()  # it may still be working on requests, or be stuck

    def versions(self) -> dict[str, str]:
        harness_versions = {package: version(package) for package in _HARNESS_PACKAGES}
        return harness_versions | self._triton.versions(self._job)

    def _advance_harness(self, stage: Stage, wait_until: WaitUntil) -> None:
        assert self._harness is not None, "the warm-up has started it"
        self._harness.allow(stage)
        wait_until(lambda: self._harness_status.stage >= stage)

    def _raise_if_triton_died(self) -> None:
        cause = self._triton.death()
        if cause is not None:
            raise JobFailed(cause)

    def _build_engine(self, engine: Engine, tick: Tick) -> None:
        log = self._folder / engines.BUILD_LOG
        if engine.build_config is None:
            engines.build_plan(engine, Path(self._job.model_folder), log, tick)
            return
        # Several instances would each build the engine, at once and into the same file.
        building_job = self._job.model_copy(update={"triton_config": engine.build_config})
        self._triton.start(building_job, tick, engines.BUILD_LIMIT_S)
        self._triton.stop()
        shutil.copy(self._triton.log, log)

    def _provider_checks(self) -> list[Check]:
        engine = self._job.engine
        if engine is None:
            return []
        checks = [engines.engine_check(Path(engine.folder))]
        if self._job.provider == "tensorrt-plan":
            checks += engines.plan_precision_checks(engine)
            if _GRAPH_NOT_CAPTURED.search(self._triton.read_log()):
                detail = "Triton could not capture CUDA graphs of this plan, and launched its kernels one by one"
                checks.append(Check(name="cuda-graphs", outcome="warn", detail=detail))
        return checks
