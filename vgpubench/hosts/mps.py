"""Starts and stops our own MPS daemon: as a process of this computer, or in a container on a lab machine."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path

import psutil

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import MOUNT, SHARED_MEMORY_GB, DockerHost, agent_folder
from vgpubench.hosts.host import script
from vgpubench.interrupts import pause
from vgpubench.schema.base import fingerprint
from vgpubench.schema.jobs import Device
from vgpubench.schema.mps import (
    IN_USE_FILE,
    KEEPER_MODULE,
    KEEPER_SETUP_FILE,
    OWNER_VARIABLE,
    QUIT_LIMIT_S,
    READY,
    START_LIMIT_S,
    STATE_FILE,
    KeeperSetup,
    MpsClient,
)
from vgpubench.schema.sharing import Sharing
from vgpubench.scratch import ScratchFolder

_POLL_S = 0.2
_STOP_LIMIT_S = 3 * QUIT_LIMIT_S
_KEEPER_LOG = "keeper.log"
_LONGEST_TEMPORARY_PATH = 50
"""A Unix socket's path has at most 107 bytes, and those of the daemon lie two folders further down."""


class MpsDaemon(ABC):
    """The controller's end of the keeper of one device's daemon."""

    def __init__(self, device: Device, host_name: str) -> None:
        if device.uuid is None or not device.memory_mib:
            raise VgpubenchError(f"Cannot use MPS on {host_name}: NVML does not give the GPU's UUID and memory.")
        self._device_uuid = device.uuid
        self._memory_mib = device.memory_mib
        self._host_name = host_name

    def client(self, sharing: Sharing) -> MpsClient:
        """How a tenant with this part of the device joins it."""
        assert sharing.thread_percent is not None, "a part under MPS has one"
        memory_limit_mib = int(self._memory_mib * sharing.memory_percent / 100)
        folder = self._clients_folder
        return MpsClient(folder=folder, thread_percent=sharing.thread_percent, memory_limit_mib=memory_limit_mib)

    def ensure_running(self) -> None:
        """Start it unless it runs. Call it before each measurement: a daemon that no agent uses soon ends itself."""
        self._mark_as_wanted()
        if self._keeper_runs() and self._read_state() == READY:
            return
        self._start_keeper()
        deadline = time.monotonic() + 2 * START_LIMIT_S
        while True:
            keeper_runs = self._keeper_runs()  # first, so that the last state of one that has ended is read
            state = self._read_state()
            if state == READY:
                return
            if state or not keeper_runs or time.monotonic() > deadline:
                reason = state or self._last_words() or "its keeper did not answer"
                raise VgpubenchError(f"Cannot start an MPS daemon on {self._host_name}: {reason}.")
            pause(_POLL_S)

    @abstractmethod
    def close(self) -> None:
        """End the daemon and its servers, and remove its folder."""

    @property
    @abstractmethod
    def _clients_folder(self) -> str:
        """Its folder, as its clients see it."""

    @abstractmethod
    def _mark_as_wanted(self) -> None: ...

    @abstractmethod
    def _keeper_runs(self) -> bool: ...

    @abstractmethod
    def _start_keeper(self) -> None:
        """Start one that has no state file yet."""

    @abstractmethod
    def _read_state(self) -> str:
        """Empty until the keeper has written it."""

    @abstractmethod
    def _last_words(self) -> str:
        """The last line that the keeper printed."""


class LocalMpsDaemon(MpsDaemon):
    """Its keeper is a child process, and its folder a temporary one."""

    def __init__(self, device: Device) -> None:
        super().__init__(device, "this computer")
        is_too_long = len(tempfile.gettempdirb()) > _LONGEST_TEMPORARY_PATH
        self._scratch = ScratchFolder(Path("/tmp") if is_too_long else None)
        self._folder = self._scratch.path
        self._keeper: subprocess.Popen[bytes] | None = None
        self._owner = f"{_this_cache()}:{os.getpid()}:{self._folder.name}"

    def close(self) -> None:
        self._stop_keeper()
        self._scratch.remove()

    @property
    def _clients_folder(self) -> str:
        return str(self._folder)

    def _mark_as_wanted(self) -> None:
        (self._folder / IN_USE_FILE).touch()

    def _keeper_runs(self) -> bool:
        return self._keeper is not None and self._keeper.poll() is None

    def _start_keeper(self) -> None:
        self._stop_keeper()
        (self._folder / STATE_FILE).unlink(missing_ok=True)
        setup = KeeperSetup(device_uuid=self._device_uuid, owner=self._owner, parent_pid=os.getpid())
        (self._folder / KEEPER_SETUP_FILE).write_text(setup.model_dump_json(), encoding="utf-8")
        with (self._folder / _KEEPER_LOG).open("wb") as log:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", KEEPER_MODULE, str(self._folder)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only the controller, which ends the clients first
            )

    def _stop_keeper(self) -> None:
        """End the keeper, and then whatever it has left, as it does if it was killed."""
        if self._keeper is None:
            return
        self._keeper.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._keeper.wait(_STOP_LIMIT_S)
        self._keeper.kill()
        self._keeper.wait()
        self._keeper = None
        end_processes([process for process, owner in _marked_processes().items() if owner == self._owner])

    def _read_state(self) -> str:
        return _text_of(self._folder / STATE_FILE)

    def _last_words(self) -> str:
        return _text_of(self._folder / _KEEPER_LOG).rpartition("\n")[2]


class ContainerMpsDaemon(MpsDaemon):
    """Its keeper runs in a container that is named like a tenant's, so all that clears those away clears it too."""

    _NAME = "mps"

    def __init__(self, device: Device, machine: DockerHost, clients: int) -> None:
        super().__init__(device, machine.docker.host.name)
        self._machine = machine
        self._workspace = machine.workspace
        self._clients = clients
        self._container_name = f"{machine.prefix}-{machine.lane}{self._NAME}"
        self._folder = agent_folder(machine.lane + self._NAME)
        self._folder_on_host = f"{self._workspace.path}/{self._folder}"

    @property
    def client_options(self) -> list[str]:
        """The options of `docker run` for a client, which talks to the server through shared memory."""
        return ["--ipc", f"container:{self._container_name}"]

    def close(self) -> None:
        with contextlib.suppress(VgpubenchError):  # out of reach, it ends by itself once its clients have
            self._machine.docker("stop", "-t", str(_STOP_LIMIT_S), self._container_name)
            self._machine.docker("rm", "--force", self._container_name)
            self._workspace.host.run(["rm", "-rf", self._folder_on_host])

    @property
    def _clients_folder(self) -> str:
        return f"{MOUNT}/{self._folder}"

    def _mark_as_wanted(self) -> None:
        self._workspace.run(script('mkdir -p "$1" && touch "$1/$2"', self._folder_on_host, IN_USE_FILE))

    def _keeper_runs(self) -> bool:
        arguments = ["inspect", "--format", "{{.State.Running}}", self._container_name]
        return self._workspace.patiently(lambda: self._machine.docker(*arguments)).text.endswith("true")

    def _start_keeper(self) -> None:
        self._workspace.patiently(self._replace_container)

    def _replace_container(self) -> None:
        self._machine.docker("rm", "--force", self._container_name)
        self._workspace.run(["rm", "-f", f"{self._folder_on_host}/{STATE_FILE}"])
        setup = KeeperSetup(device_uuid=self._device_uuid, owner=self._container_name)
        self._workspace.write(f"{self._folder}/{KEEPER_SETUP_FILE}", setup.model_dump_json().encode())
        options = ["--network", "none", "--ipc", "shareable"]
        options += ["--shm-size", f"{SHARED_MEMORY_GB * self._clients}g"]  # its clients' /dev/shm is this one
        module = [KEEPER_MODULE, self._clients_folder]
        self._machine.start(self._container_name, module, [self._device_uuid], options)

    def _read_state(self) -> str:
        reading = self._workspace.run(["cat", f"{self._folder_on_host}/{STATE_FILE}"])
        return reading.text.rpartition("\n")[2] if reading.ok else ""  # the user's shell may print something first

    def _last_words(self) -> str:
        return self._machine.docker("logs", "--tail", "1", self._container_name).err.strip()


def abandoned_processes() -> list[psutil.Process]:
    """The daemons and servers on this computer that a run with this cache started, and whose run has ended.

    A keeper ends them when its run dies, so there are some only if the keeper was killed too.
    """
    abandoned = []
    for process, owner in _marked_processes().items():
        cache, _, run = owner.partition(":")
        if cache == _this_cache() and not _descends_from(process, int(run.partition(":")[0])):
            abandoned.append(process)
    return abandoned


def end_processes(processes: list[psutil.Process]) -> None:
    """Kill these daemons and servers, and wait until the GPU is rid of them."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + QUIT_LIMIT_S
    while not _marked_processes().keys().isdisjoint(processes) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _marked_processes() -> dict[psutil.Process, str]:
    """The living processes that some keeper has started, each with its owner."""
    marked = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            owner = process.environ().get(OWNER_VARIABLE)
            if owner is not None:
                marked[process] = owner
    return marked


def _descends_from(process: psutil.Process, pid: int) -> bool:
    try:
        return any(parent.pid == pid for parent in process.parents())
    except psutil.Error:
        return False


def _this_cache() -> str:
    return fingerprint(cache_root())


def _text_of(file: Path) -> str:
    return file.read_text(errors="replace").strip() if file.exists() else ""
