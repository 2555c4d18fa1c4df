"""Takes one inference job through its stages."""

import contextlib
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path

from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.harness import JOB_FILE
from vgpubench.agent.harness_process import HarnessProcess
from vgpubench.agent.mailbox import Mailbox
from vgpubench.agent.triton import Triton
from vgpubench.schema.base import Check
from vgpubench.schema.control import OVERRUN, WARM_UP_LIMIT_S, AgentSetup, Stage
from vgpubench.schema.jobs import TELEMETRY_FILE, InferenceJob, JobOutcome


def run_inference(job: InferenceJob, setup: AgentSetup, triton: Triton, mailbox: Mailbox, folder: Path) -> JobOutcome:
    watch = None
    try:
        folder.mkdir()
        (folder / JOB_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        worker = Worker("Triton", job.provider == "cpu", triton.processes)
        watch = DeviceWatch(worker, next(iter(setup.gpu_uuids), None), folder / TELEMETRY_FILE)
        if job.engine_folder:
            Path(job.engine_folder).mkdir(parents=True, exist_ok=True)
        if job.restart or not triton.serves(job):
            triton.start(job, mailbox.tick_in_job)
        mailbox.post(stage=Stage.SERVING)
        while mailbox.control.stage < Stage.LOADED:
            mailbox.tick_in_job()
        outcome = _drive_harness(job, setup, triton, mailbox, folder, watch)
        outcome = outcome.model_copy(
            update={"checks": (*outcome.checks, *watch.checks(), *provider_checks(job.engine_folder))}
        )
    except (JobFailed, OSError) as error:
        outcome = JobOutcome(error=triton.explain(str(error)))
    telemetry = watch.stop() if watch else None
    for kept in (triton.log, triton.config):
        with contextlib.suppress(OSError):
            shutil.copy(kept, folder)
    if outcome.error or job.restart:
        triton.stop()  # it may still be working on requests, or be stuck
    versions = {name: version(name) for name in ("mlcommons-loadgen", "tritonclient", "numpy")}
    versions |= {"triton": triton.version, "python": sys.version.split()[0], **triton.install.versions}
    return outcome.model_copy(
        update={"versions": versions, "device": watch.device if watch else None, "telemetry": telemetry}
    )


def provider_checks(engine_folder: str | None) -> list[Check]:
    if engine_folder is None:
        return []
    built = any(Path(engine_folder).glob("*.engine"))
    return [Check.that("provider", built, "TensorRT built no engine, so it did not do the work")]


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
