"""What an inference job does at each stage: Triton serves, and the harness sends it LoadGen's queries."""

import contextlib
import re
import shutil
from importlib.metadata import version
from pathlib import Path

from vgpubench.agent.devices import Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.runners import BaseRunner, JobContext
from vgpubench.agent.stages import Tick, run_stages
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.kinds.common.runner.stages import JOB_FILE, HarnessStages
from vgpubench.kinds.inference.runner import trtexec
from vgpubench.kinds.inference.runner.diagnosis import explain
from vgpubench.kinds.inference.runner.engines import BUILD_LIMIT_S, BUILD_LOG, EngineCache
from vgpubench.kinds.inference.runner.harness import Harness
from vgpubench.kinds.inference.runner.job import Engine, InferenceJob, TritonInstalls
from vgpubench.kinds.inference.runner.open_outputs import check_open_outputs
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentSetup
from vgpubench.schema.jobs import JobOutcome

_HARNESS_PACKAGES = ("mlcommons-loadgen", "tritonclient", "numpy")
_GRAPH_NOT_CAPTURED = re.compile(r"unable to \w+ CUDA graph|CUDA graph is not captured|Failed to set cuda graph shape")
"""Triton's TensorRT backend logs this, and then serves all the same."""


class Runner(BaseRunner):
    """Runs inference jobs, and keeps Triton up between them. The tenant's runtime is a `TritonInstalls`."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        super().__init__(setup, folder)
        self._triton = Triton(TritonInstalls.model_validate(setup.runtime), folder, setup.token)
        self._engines = EngineCache()

    def run(self, context: JobContext) -> JobOutcome:
        """Run an `InferenceJob`. The outcome's details are its `HarnessCounters`."""
        job = InferenceJob.model_validate(context.details)
        (context.folder / JOB_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        stages = _InferenceStages(job, context.folder, self._triton, self._engines, self.setup.token)
        return run_stages(stages, context)

    def close(self) -> None:
        """Stop Triton."""
        self._triton.stop()


class _InferenceStages(HarnessStages):
    """Starts Triton and the harness."""

    def __init__(self, job: InferenceJob, folder: Path, triton: Triton, engines: EngineCache, token: str) -> None:
        super().__init__()
        self._job = job
        self._folder = folder
        self._triton = triton
        self._engines = engines
        self._token = token
        self._open_outputs_check: Check | None = None
        self.stall_s = job.stall_s
        self.worker = Worker("Triton", on_cpu=not job.on_gpu, processes=triton.processes, outlives_load=True)

    def start(self, tick: Tick) -> None:
        if self._job.restart or not self._triton.serves(self._job):
            self._start_triton(tick)
        self._open_outputs_check = check_open_outputs(self._job, self._triton.address)

    def _start_triton(self, tick: Tick) -> None:
        self._triton.stop()
        self._triton.log_file.unlink(missing_ok=True)  # an earlier job's errors must not explain this one's
        engine = self._job.engine
        if engine is not None:
            self._engines.ensure(Path(engine.folder), lambda: self._build_engine(engine, tick), tick)
        self._triton.start(self._job, tick)

    def start_harness(self) -> HarnessProcess:
        return HarnessProcess(Harness, self._folder, self._job, self._triton.address, self._token)

    def raise_if_server_ended(self) -> None:
        self._triton.raise_if_ended()

    def outcome(self) -> JobOutcome:
        outcome = super().outcome()
        checks = []
        for check in outcome.checks:
            harness_compared_nothing = check.name == "outputs" and check.outcome == "unverified"
            if harness_compared_nothing and self._open_outputs_check is not None:
                checks.append(self._open_outputs_check)
            else:
                checks.append(check)
        return outcome.model_copy(update={"checks": (*checks, *self._tensorrt_checks())})

    def explain(self, failure: JobFailed) -> JobFailed:
        return explain(failure, self._triton.read_log(), self._job.cuda_graphs)

    def close(self, failed: bool) -> None:
        super().close(failed)
        for file in (self._triton.log_file, self._triton.config_file):
            with contextlib.suppress(OSError):
                shutil.copy(file, self._folder)
        if failed or self._job.restart:
            self._triton.stop()  # it may still be working on requests, or be stuck

    def versions(self) -> dict[str, str]:
        harness_versions = {package: version(package) for package in _HARNESS_PACKAGES}
        return harness_versions | self._triton.versions(self._job)

    def _build_engine(self, engine: Engine, tick: Tick) -> None:
        log_file = self._folder / BUILD_LOG
        if engine.build_config is None:
            trtexec.build_plan(engine, Path(self._job.model_folder), log_file, tick)
            return
        # ONNX Runtime builds as Triton loads the model. With the job's own configuration, several instances would each
        # do so, at once and into the same file.
        building_job = self._job.model_copy(update={"triton_config": engine.build_config})
        self._triton.start(building_job, tick, BUILD_LIMIT_S)
        self._triton.stop()
        shutil.copy(self._triton.log_file, log_file)

    def _tensorrt_checks(self) -> list[Check]:
        engine = self._job.engine
        if engine is None:
            return []
        checks = [self._engines.provider_check(Path(engine.folder), self._triton.mapped_files())]
        if self._job.provider == "tensorrt-plan":
            checks += trtexec.precision_checks(engine)
            if _GRAPH_NOT_CAPTURED.search(self._triton.read_log()):
                detail = "Triton could not capture CUDA graphs of this plan, and launched its kernels one by one"
                checks.append(Check(name="cuda-graphs", outcome="warn", detail=detail))
        return checks
