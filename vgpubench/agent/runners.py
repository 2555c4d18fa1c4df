"""What the agent asks of a kind of work.

A job names a module, and that module's class `Runner`, a subclass of `BaseRunner`, runs it.
"""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vgpubench.agent.mailbox import Mailbox
from vgpubench.agent.shared_gpu import SharedGpu
from vgpubench.schema.control import AgentSetup
from vgpubench.schema.jobs import JobOutcome


@dataclass(frozen=True)
class JobContext:
    """One job, as a runner gets it."""

    details: Any
    """`Job.details` as plain JSON values, for the runner to validate."""
    folder: Path
    """New and empty, within the agent's folder. The files left in it are kept beside the measurement's record."""
    gpu_uuids: tuple[str, ...]
    mailbox: Mailbox
    controller_pid: int | None
    """None if the controller is on another machine."""
    shared_gpu: SharedGpu | None = None
    """None if the tenant has its GPUs to itself."""


class BaseRunner(ABC):
    """Runs the jobs of one kind. An agent makes it for the first such job, and keeps it for the later ones."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        self.setup = setup
        """Its `runtime` is plain JSON values, for the runner to validate."""
        self.folder = folder
        """The agent's own folder, for what outlives a job."""

    @abstractmethod
    def run(self, context: JobContext) -> JobOutcome:
        """Run one job to its end. A job that is timed goes through `stages.run_stages`."""

    def close(self) -> None:
        """End whatever was kept between jobs. Called when the agent ends."""


def load_runner(module_name: str, setup: AgentSetup, folder: Path) -> BaseRunner:
    """Import a runner's module, and make its `Runner`."""
    runner: BaseRunner = importlib.import_module(module_name).Runner(setup, folder)
    return runner
