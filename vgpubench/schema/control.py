"""The files through which the controller steers an agent.

Both sides only ever replace a whole file and poll the other's, so a dropped connection loses nothing.
"""

from enum import IntEnum
from typing import Any

from vgpubench.schema.base import Frozen
from vgpubench.schema.jobs import Job, JobOutcome

SETUP_FILE = "setup.json"
CONTROL_FILE = "control.json"
STATUS_FILE = "status.json"
AGENT_LOG = "agent.log"

WARM_UP_LIMIT_S = 1800
OVERRUN = 5
"""A timed run may take this many times its expected length, plus the stall limit."""


def job_folder(number: int) -> str:
    return f"job{number}"


class Stage(IntEnum):
    """The controller names the stage that an agent may reach; the agent names the one it has."""

    IDLE = 0
    STARTED = 1
    """Whatever must start before there is any load, such as a server, has started."""
    LOADED = 2
    """The warm-up is over, and untimed load keeps the device busy."""
    FINISHED = 3
    """The timed run has ended, and untimed load keeps the device busy again."""
    DONE = 4
    """The load has stopped, and the outcome and the files are final."""


class TorchInstall(Frozen):
    python: str
    """An interpreter that has PyTorch."""
    packages: tuple[str, ...] = ()
    """Further folders for its path."""


Runtime = Any
"""How to start the software of one kind of work in a tenant. Only that kind reads it."""


class AgentSetup(Frozen):
    token: str
    """Unique to this agent, and the start of the name of all its shared memory."""
    runtime: Runtime
    cores: tuple[int, ...] | None = None
    gpu_uuids: tuple[str, ...] = ()
    lease_s: float
    """The agent ends itself when the control file has not changed for this long."""
    parent_pid: int | None = None


class Control(Frozen):
    beat: int
    number: int = 0
    job: Job | None = None
    stage: Stage = Stage.IDLE
    abort: bool = False


class AgentStatus(Frozen):
    beat: int = 0
    number: int = 0
    stage: Stage = Stage.IDLE
    elapsed_s: float = 0
    expected_s: float | None = None
    outcome: JobOutcome | None = None
