"""`python -m vgpubench.agent.mps_keeper FOLDER` runs an MPS control daemon for as long as it is wanted.

NVIDIA's daemon would outlive a run that crashed, and hold the GPU. Its keeper ends it when told to, when the
controller has ended, or when no agent has used it for a while.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from vgpubench.agent.mps import MpsControl, NoAnswer
from vgpubench.schema.mps import (
    CONTROL_PROGRAM,
    IN_USE_FILE,
    KEEPER_SETUP_FILE,
    OWNER_VARIABLE,
    QUIT_LIMIT_S,
    READY,
    START_LIMIT_S,
    STATE_FILE,
    KeeperSetup,
    folder_variables,
)

_POLL_S = 0.2
_OUTPUT_FILE = "daemon.log"


class CannotStart(Exception):
    """The daemon did not start. The message says why."""


class Daemon:
    """NVIDIA's control daemon, as a child of this process."""

    def __init__(self, setup: KeeperSetup, folder: Path) -> None:
        self._setup = setup
        self._folder = folder
        self._control = MpsControl(folder)
        self._process: subprocess.Popen[bytes] | None = None
        self._servers: set[psutil.Process] = set()

    def start(self) -> None:
        """Replace any running daemon, and wait until the new one answers. Raises `CannotStart`."""
        self.stop()
        self._make_folders()
        own = {"CUDA_VISIBLE_DEVICES": self._setup.device_uuid, OWNER_VARIABLE: self._setup.owner}
        try:
            with (self._folder / _OUTPUT_FILE).open("wb") as output:
                self._process = subprocess.Popen(
                    [CONTROL_PROGRAM, "-f"],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=self._control.environment | own,
                )
        except OSError as error:
            raise CannotStart(f"{CONTROL_PROGRAM}: {error.strerror}. It comes with NVIDIA's driver") from error
        self._wait_until_it_answers()

    def is_running(self) -> bool:
        """It also notes the daemon's servers, which cannot be found once their parent has died."""
        if self._process is None or self._process.poll() is not None:
            return False
        self._servers = {server for server in self._servers if server.is_running()}
        if not self._servers:  # looking reads all of /proc, and would take cores from tenants that are being timed
            with contextlib.suppress(psutil.Error):
                self._servers.update(psutil.Process(self._process.pid).children(recursive=True))
        return True

    def stop(self) -> None:
        """Ask it to quit, which waits for its clients, and then kill whatever is left of it and its servers."""
        if self._process is None:
            return
        if self.is_running():
            with contextlib.suppress(NoAnswer, subprocess.TimeoutExpired):
                self._control.ask("quit")
                self._process.wait(QUIT_LIMIT_S)
        self._process.kill()
        self._process.wait()
        self._process = None
        for server in self._servers:
            with contextlib.suppress(psutil.Error):
                server.kill()

    def _make_folders(self) -> None:
        pipe_folder, log_folder = folder_variables(str(self._folder)).values()
        shutil.rmtree(pipe_folder, ignore_errors=True)  # a daemon that was killed leaves its sockets and its pid file
        Path(pipe_folder).mkdir()
        Path(log_folder).mkdir(exist_ok=True)

    def _wait_until_it_answers(self) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while self.is_running():
            try:
                self._control.servers()
                return
            except NoAnswer as error:
                if time.monotonic() > deadline:
                    raise CannotStart(f"it did not answer within {START_LIMIT_S} s: {error}") from error
            time.sleep(_POLL_S)
        output_lines = (self._folder / _OUTPUT_FILE).read_text(errors="replace").strip().splitlines()
        raise CannotStart(output_lines[-1] if output_lines else f"{CONTROL_PROGRAM} ended without a word")


def _is_wanted(setup: KeeperSetup, folder: Path) -> bool:
    if setup.parent_pid is not None and setup.parent_pid != os.getppid():
        return False
    in_use_file = folder / IN_USE_FILE
    try:
        with in_use_file.open() as in_use:
            fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:  # an agent holds it
        in_use_file.touch()
    except FileNotFoundError:  # our folder has been removed
        return False
    return time.time() - in_use_file.stat().st_mtime < setup.idle_limit_s


def _post(folder: Path, state: str) -> None:
    draft = folder / f"{STATE_FILE}.new"
    draft.write_text(state, encoding="utf-8")
    draft.replace(folder / STATE_FILE)


def main(folder: Path) -> None:
    """Keep the daemon that the folder's setup file describes."""
    setup = KeeperSetup.model_validate_json((folder / KEEPER_SETUP_FILE).read_bytes())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    daemon = Daemon(setup, folder)
    try:
        daemon.start()
        (folder / IN_USE_FILE).touch()
        _post(folder, READY)
        while _is_wanted(setup, folder):
            if not daemon.is_running():
                daemon.start()  # its clients have failed their jobs, and those that replace them need one
            time.sleep(_POLL_S)
        (folder / STATE_FILE).unlink(missing_ok=True)  # so that nobody counts on a daemon that is ending
    except CannotStart as error:
        _post(folder, str(error))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the clean-up short
        daemon.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
