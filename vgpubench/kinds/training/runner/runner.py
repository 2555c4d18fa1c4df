"""Takes one node of a training job through its stages."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.mailbox import Mailbox
from vgpubench.kinds.training.runner import job as files
from vgpubench.kinds.training.runner.job import TrainingJob, TrainingResult
from vgpubench.kinds.training.runner.torchrun import Torchrun
from vgpubench.schema.control import OVERRUN, WARM_UP_LIMIT_S, AgentSetup, Stage, TorchInstall
from vgpubench.schema.jobs import TELEMETRY_FILE, JobOutcome


def run_training(
    job: TrainingJob, setup: AgentSetup, install: TorchInstall, mailbox: Mailbox, folder: Path
) -> JobOutcome:
    ranks: Torchrun | None = None
    watches: list[DeviceWatch] = []
    try:
        folder.mkdir()
        (folder / files.SETTINGS_FILE).write_text(job.model_dump_json(indent=1), encoding="utf-8")
        worker = Worker("PyTorch", job.settings.device == "cpu", lambda: ranks.processes() if ranks else [])
        for number, uuid in enumerate(setup.gpu_uuids[: job.ranks] or (None,)):
            watches.append(DeviceWatch(worker, uuid, folder / (f"gpu{number}-" * bool(number) + TELEMETRY_FILE)))
        mailbox.post(stage=Stage.STARTED)
        while mailbox.control.stage < Stage.LOADED:
            mailbox.tick_in_job()
        ranks = Torchrun(job, install, folder)
        outcome = _drive(job, ranks, watches, mailbox, folder)
    except (JobFailed, OSError, ValueError) as error:
        outcome = JobOutcome(error=str(error))
    finally:
        if ranks:
            ranks.stop()
    telemetry = [watch.stop() for watch in watches]
    versions = {"python": sys.version.split()[0], **(outcome.ranks[0].versions if outcome.ranks else {})}
    seen = {"device": watches[0].device, "telemetry": telemetry[0]} if watches else {}
    return outcome.model_copy(update={"versions": versions, **seen})


def _drive(job: TrainingJob, ranks: Torchrun, watches: list[DeviceWatch], mailbox: Mailbox, folder: Path) -> JobOutcome:
    def wait(condition: Callable[[], bool], limit_s: float | None, timed: bool = False) -> None:
        """The other tenants' deadlines bound a wait at a barrier."""
        began = time.monotonic()
        while not condition():
            mailbox.tick_in_job()
            if ranks.has_ended() and not condition():
                raise JobFailed("the ranks ended early")
            if limit_s is not None and time.monotonic() - began > limit_s:
                raise JobFailed(f"the ranks made no progress for {limit_s:.0f} s")
            if timed:
                mailbox.status = mailbox.status.model_copy(update={"elapsed_s": time.monotonic() - began})

    wait((folder / files.LOADED_FILE).exists, WARM_UP_LIMIT_S)
    expected_s = float((folder / files.LOADED_FILE).read_text())
    mailbox.post(stage=Stage.LOADED, expected_s=expected_s)
    wait(lambda: mailbox.control.stage >= Stage.FINISHED, None)
    (folder / files.GO_FILE).touch()
    for watch in watches:
        watch.sampling.set()
    wait((folder / files.FINISHED_FILE).exists, job.stall_s + OVERRUN * expected_s, timed=True)
    for watch in watches:
        watch.sampling.clear()
    checks = tuple(dict.fromkeys(check for watch in watches for check in watch.checks()))
    mailbox.post(stage=Stage.FINISHED)
    wait(lambda: mailbox.control.stage >= Stage.DONE, None)
    (folder / files.STOP_FILE).touch()
    wait(ranks.has_ended, job.stall_s)
    results = [folder / files.rank_file(job.node * job.ranks + rank) for rank in range(job.ranks)]
    return JobOutcome(checks=checks, ranks=tuple(TrainingResult.model_validate_json(r.read_bytes()) for r in results))
