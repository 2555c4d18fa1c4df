"""`python -m vgpubench.agent FOLDER` runs the jobs that the controller puts in the folder."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vgpubench.agent.mailbox import Mailbox
from vgpubench.agent.readings import take_readings
from vgpubench.kinds.inference.runner.job import TritonInstalls
from vgpubench.schema.control import SETUP_FILE, AgentSetup, Stage, job_folder
from vgpubench.schema.jobs import JobOutcome


def main(folder: Path) -> None:
    setup = AgentSetup.model_validate_json((folder / SETUP_FILE).read_bytes())
    if setup.cores:
        os.sched_setaffinity(0, setup.cores)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("told to end"))

    mailbox = Mailbox(setup, folder)
    with _runner(setup, mailbox, folder) as run:
        mailbox.post()
        while True:
            mailbox.tick()
            number, job = mailbox.control.number, mailbox.control.job
            if job is not None and number != mailbox.status.number:
                mailbox.post(number=number, stage=Stage.IDLE, outcome=None, elapsed_s=0, expected_s=None)
                if job.kind == "readings":
                    outcome = take_readings(setup, folder / job_folder(number))
                else:
                    outcome = run(job, folder / job_folder(number))
                mailbox.post(stage=Stage.DONE, outcome=outcome)


@contextmanager
def _runner(setup: AgentSetup, mailbox: Mailbox, folder: Path) -> Iterator[Callable[[Any, Path], JobOutcome]]:
    """Imports late: an image has the libraries of one kind of job, and they start threads, which must be pinned."""
    if not isinstance(runtime := setup.runtime, TritonInstalls):
        from vgpubench.kinds.training.runner.runner import run_training

        yield lambda job, files: run_training(job, setup, runtime, mailbox, files)
        return
    from vgpubench.kinds.inference.runner.runner import run_inference
    from vgpubench.kinds.inference.runner.triton import Triton

    triton = Triton(setup, runtime, folder)
    try:
        yield lambda job, files: run_inference(job, setup, triton, mailbox, files)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        triton.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
