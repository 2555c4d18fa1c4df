"""`python -m vgpubench.agent FOLDER` runs the jobs that the controller puts in the folder."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

from vgpubench.agent.errors import JOB_ERRORS, JobFailed
from vgpubench.agent.mailbox import Mailbox
from vgpubench.agent.mps import MpsControl, joining
from vgpubench.agent.runners import BaseRunner, JobContext, load_runner
from vgpubench.agent.shared_gpu import SharedGpu
from vgpubench.schema.control import SETUP_FILE, AgentSetup, Stage, job_folder
from vgpubench.schema.jobs import Job, JobOutcome


class Agent:
    """Runs one job after another, each with the runner that it names."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        self._setup = setup
        self._folder = folder
        self._mailbox = Mailbox(setup, folder)
        self._runners: dict[str, BaseRunner] = {}

    def serve(self) -> None:
        """Run jobs until a signal, or the controller's silence, raises `SystemExit`."""
        mailbox = self._mailbox
        mailbox.post()
        while True:
            mailbox.tick()
            control = mailbox.control
            if control.job is None or control.number == mailbox.status.number:
                continue
            mailbox.post(number=control.number, stage=Stage.IDLE, outcome=None, elapsed_s=0, expected_s=None)
            outcome = self._run(control.job, self._folder / job_folder(control.number))
            mailbox.post(stage=Stage.LOAD_STOPPED, outcome=outcome)

    def close(self) -> None:
        """End whatever the runners have kept running."""
        for runner in self._runners.values():
            runner.close()

    def _run(self, job: Job, folder: Path) -> JobOutcome:
        try:
            folder.mkdir()
            context = JobContext(
                job.details, folder, self._setup.gpu_uuids, self._mailbox, self._setup.parent_pid, self._shared_gpu()
            )
            return self._runner(job.runner).run(context)
        except JOB_ERRORS as error:
            return JobFailed.from_error(error).outcome()

    def _shared_gpu(self) -> SharedGpu | None:
        shared = self._setup.shared_gpu
        if shared is None:
            return None
        mps = MpsControl(Path(shared.mps.folder)) if shared.mps else None
        return SharedGpu(self._folder, self._setup.parent_pid, mps)

    def _runner(self, name: str) -> BaseRunner:
        # Imported only now: an image has the libraries of one kind alone, and their threads must inherit our cores.
        if name not in self._runners:
            self._runners[name] = load_runner(name, self._setup, self._folder)
        return self._runners[name]


def main(folder: Path) -> None:
    """Be the agent that the folder's setup file describes."""
    setup = AgentSetup.model_validate_json((folder / SETUP_FILE).read_bytes())
    if setup.cores:
        os.sched_setaffinity(0, setup.cores)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("told to end"))

    agent = Agent(setup, folder)
    mps = setup.shared_gpu.mps if setup.shared_gpu else None
    with joining(mps) if mps else nullcontext():
        try:
            agent.serve()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the clean-up short
            agent.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
