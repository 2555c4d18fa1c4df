"""The files through which the controller steers an agent.

Both sides only ever replace a whole file and poll the other's, so a dropped connection loses nothing.
"""

from enum import IntEnum
from typing import Any

from vgpubench.schema.base import Frozen
from vgpubench.schema.jobs import Job, JobOutcome
from vgpubench.schema.mps import MpsClient

AGENT_MODULE = "vgpubench.agent"
"""An agent is `python -m` of this module, with its folder as the only argument."""

SETUP_FILE = "setup.json"
CONTROL_FILE = "control.json"
STATUS_FILE = "status.json"
AGENT_LOG = "agent.log"

WARM_UP_LIMIT_S = 1800
"""How long a job may take from `Stage.STARTED` to `Stage.UNDER_LOAD`."""
OVERRUN = 5
"""A timed run may take this many times its expected length, plus the stall limit."""


def job_folder(number: int) -> str:
    """Where a job's files go, within the agent's folder."""
    return f"job{number}"


class Stage(IntEnum):
    """How far a job has come. The controller names the stage that an agent may reach, and the agent the one it has."""

    IDLE = 0
    STARTED = 1
    """Whatever must start before there is any load, such as a server, has started."""
    UNDER_LOAD = 2
    """The warm-up is over, and untimed load keeps the device busy."""
    TIMED = 3
    """The timed run has been made, and untimed load keeps the device busy again. Allowing it starts that run."""
    LOAD_STOPPED = 4
    """The load has stopped, and the outcome and the files are final."""


class TorchInstall(Frozen):
    """How to start PyTorch in a tenant."""

    python: str
    """An interpreter that has PyTorch."""
    packages: tuple[str, ...] = ()
    """Further folders for its path."""


Runtime = Any
"""How to start the software of one kind of work in a tenant. Only that kind reads it."""


class SharedGpuSetup(Frozen):
    """What an agent must know of a GPU or slice on which its neighbours compute too."""

    mps: MpsClient | None = None
    """None if they take turns by time."""


class AgentSetup(Frozen):
    """What an agent is told once, before it starts."""

    token: str
    """Unique to this agent, and the start of the name of all its shared memory."""
    runtime: Runtime
    cores: tuple[int, ...] | None = None
    """The agent pins itself, and so all that it starts, to these."""
    gpu_uuids: tuple[str, ...] = ()
    shared_gpu: SharedGpuSetup | None = None
    lease_s: float
    """The agent ends itself when the control file has not changed for this long."""
    parent_pid: int | None = None
    """The controller's, if it starts the agent itself. The agent ends when that process does."""


class Control(Frozen):
    """What the controller orders."""

    beat: int
    """Counts the writes, so that the file changes and the lease is renewed."""
    number: int = 0
    """The job's. A new number starts `job`, and stops any other."""
    job: Job | None = None
    stage: Stage = Stage.IDLE
    """The furthest that the job may go."""
    abort: bool = False


class AgentStatus(Frozen):
    """What the agent answers."""

    beat: int = 0
    """Counts the writes, so that the controller can tell a live agent from a frozen one."""
    number: int = 0
    """Of the job that the other fields describe."""
    stage: Stage = Stage.IDLE
    elapsed_s: float = 0
    """How long the timed run has lasted."""
    expected_s: float | None = None
    """How long it should last. Known from `Stage.UNDER_LOAD` on."""
    outcome: JobOutcome | None = None
    """Set at `Stage.LOAD_STOPPED`, to which a job that fails goes from any stage."""
