"""What the controller, the keeper of an MPS daemon and the daemon's clients agree on.

They meet in one folder, which holds the daemon's pipes and logs, and the files that are named here.
"""

from vgpubench.schema.base import Frozen

CONTROL_PROGRAM = "nvidia-cuda-mps-control"
PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
KEEPER_MODULE = "vgpubench.agent.mps_keeper"
"""A keeper is `python -m` of this module, with the folder as the only argument."""
OWNER_VARIABLE = "VGPUBENCH_MPS_OWNER"
"""In the environment of every daemon and server that a keeper has started, and of no other."""

KEEPER_SETUP_FILE = "keeper.json"
STATE_FILE = "state"
"""The keeper writes `READY` into it, or else why the daemon did not start."""
READY = "ready"
IN_USE_FILE = "in-use"
"""Each client's agent holds a shared lock on it. Touching it also tells the keeper that the daemon is wanted."""

START_LIMIT_S = 60
QUIT_LIMIT_S = 10


class KeeperSetup(Frozen):
    """What a keeper is told once, before it starts."""

    device_uuid: str
    """Of the one GPU or MIG slice that the daemon serves."""
    owner: str
    """The value of `OWNER_VARIABLE`."""
    idle_limit_s: float = 60
    """The keeper ends the daemon when no agent has used it for this long."""
    parent_pid: int | None = None
    """The controller's, if it starts the keeper itself. The keeper ends when that process does."""


class MpsClient(Frozen):
    """How one tenant's processes join the daemon."""

    folder: str
    """As the tenant sees it."""
    thread_percent: int
    memory_limit_mib: int


def folder_variables(folder: str) -> dict[str, str]:
    """The environment variables that lead MPS's programs and clients to the daemon of this folder."""
    return {PIPE_VARIABLE: f"{folder}/pipe", "CUDA_MPS_LOG_DIRECTORY": f"{folder}/log"}


def limit_variables(thread_percent: int, memory_limit_mib: int) -> dict[str, str]:
    """The environment variables that hold a client to its part. The daemon has one device, whose number is 0."""
    return {
        "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(thread_percent),
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": f"0={memory_limit_mib}MB",
    }
