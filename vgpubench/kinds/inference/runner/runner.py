"""Takes one inference job through its stages."""

import contextlib
import re
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path

from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.mailbox import Mailbox
from vgpubench.kinds.inference.runner import engines
from vgpubench.kinds.inference.runner.diagnosis import explain
from vgpubench.kinds.inference.runner.harness import JOB_FILE
from vgpubench.kinds.inference.runner.harness_process import HarnessProcess
from vgpubench.kinds.inference.runner.job import Engine, InferenceJob
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.schema.base import Check
from vgpubench.schema.control import OVERRUN, WARM_UP_LIMIT_S, AgentSetup, Stage
from vgpubench.schema.jobs import TELEMETRY_FILE, JobOutcome

_GRAPH_NOT_CAPTURED = re.compile(r"unable to \w+ CUDA graph|CUDA graph is not captured|Failed to set cuda graph shape")
"""Triton's TensorRT backend logs this, and then serves all the same."""


def run_inference(job: InferenceJob, setup: AgentSetup, triton: Triton, mailbox: Mailbox, folder: Path) -> JobOutcome:
    watch = None
    try:
        folder.mkdir()
        (folder / JOB_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        worker = Worker("Triton", not job.on_gpu, triton.processes)
        watch = DeviceWatch(worker, next(iter(setup.gpu_uuids), None), folder / TELEMETRY_FILE)
        if job.restart or not triton.serves(job):
            triton.stop()
            triton.log.unlink(missing_ok=True)  # an earlier job's errors must not explain this one's
            if job.engine:
                _ensure_engine(job, job.engine, triton, mailbox, folder)
            triton.start(job, mailbox.tick_in_job)
        mailbox.post(stage=Stage.STARTED)
        while mailbox.control.stage < Stage.LOADED:
            mailbox.tick_in_job()
        outcome = _drive_harness(job, setup, triton, mailbox, folder, watch)
        checks = (*outcome.checks, *watch.checks(), *_provider_checks(job, triton))
        outcome = outcome.model_copy(update={"checks": checks})
    except (JobFailed, OSError) as error:
        outcome = JobOutcome(error=explain(str(error), triton.read_log(), job.cuda_graphs))
    telemetry = watch.stop() if watch else None
    for kept in (triton.log, triton.config):
        with contextlib.suppress(OSError):
            shutil.copy(kept, folder)
    if outcome.error or job.restart:
        triton.stop()  # it may still be working on requests, or be stuck
    versions = {name: version(name) for name in ("mlcommons-loadgen", "tritonclient", "numpy")}
    versions |= {"python": sys.version.split()[0], **triton.versions(job)}
    return outcome.model_copy(
        update={"versions": versions, "device": watch.device if watch else None, "telemetry": telemetry}
    )


def _ensure_engine(job: InferenceJob, engine: Engine, triton: Triton, mailbox: Mailbox, folder: Path) -> None:
    log = folder / engines.BUILD_LOG

    def build() -> None:
        if engine.build_config is None:
            engines.build_plan(engine, Path(job.model_folder), log, mailbox.tick_in_job)
            return
        # Several instances would each build the engine, at once and into the same file.
        building_job = job.model_copy(update={"triton_config": engine.build_config})
        triton.start(building_job, mailbox.tick_in_job, engines.BUILD_LIMIT_S)
        triton.stop()
        shutil.copy(triton.log, log)

    engines.ensure_engine(Path(engine.folder), build, mailbox.tick_in_job)


def _provider_checks(job: InferenceJob, triton: Triton) -> list[Check]:
    if job.engine is None:
        return []
    checks = [engines.engine_check(Path(job.engine.folder))]
    if job.provider == "tensorrt-plan":
        checks += engines.plan_precision_checks(job.engine)
        if _GRAPH_NOT_CAPTURED.search(triton.read_log()):
            detail = "Triton could not capture CUDA graphs of this plan, and launched its kernels one by one"
            checks.append(Check(name="cuda-graphs", outcome="warn", detail=detail))
    return checks


def _drive_harness(
    job: InferenceJob, setup: AgentSetup, triton: Triton, mailbox: Mailbox, folder: Path, watch: DeviceWatch
) -> JobOutcome:
    harness = HarnessProcess(folder, triton.address, f"{setup.token}-slots")
    deadline: float | None = time.monotonic() + WARM_UP_LIMIT_S
    timing_since = None
    try:
        while True:
            mailbox.tick_in_job()
            now = time.monotonic()
            if reason := triton.death():
                raise JobFailed(reason)
            if (news := harness.news()) is not None:
                if news.outcome is None:
                    watch.sampling.clear()
                    deadline = timing_since = None  # the other tenants' deadlines bound a wait at a barrier
                    mailbox.post(stage=news.stage, expected_s=news.expected_s or mailbox.status.expected_s)
                elif news.outcome.error:
                    mailbox.tick()  # a broken stream is the symptom; give the cause time to show
                    raise JobFailed(triton.death() or news.outcome.error)
                else:
                    return news.outcome
            if mailbox.control.stage > harness.allowed:
                harness.allow(mailbox.control.stage)
                timing = mailbox.control.stage == Stage.FINISHED
                timing_since = now if timing else None
                deadline = now + job.stall_s + timing * OVERRUN * (mailbox.status.expected_s or 0)
            if timing_since is not None:
                mailbox.status = mailbox.status.model_copy(update={"elapsed_s": now - timing_since})
                watch.sampling.set()
            if deadline is not None and now > deadline:
                raise JobFailed("the harness overran its deadline")
    finally:
        harness.stop()
