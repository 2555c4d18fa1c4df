"""Talks to our MPS control daemon, and checks that a tenant's processes are its clients."""

import fcntl
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vgpubench.schema.base import Check
from vgpubench.schema.mps import CONTROL_PROGRAM, IN_USE_FILE, MpsClient, folder_variables, limit_variables

_ANSWER_LIMIT_S = 10
_JOINED = "mps"
_USUAL_CLIENTS = 2
"""A server's own process, and one that holds the model."""


class NoAnswer(Exception):
    """The daemon could not be asked. The message says why."""


class MpsControl:
    """The control daemon whose pipes are in one folder."""

    def __init__(self, folder: Path | None) -> None:
        """With None, it is the daemon that our own environment names."""
        self.environment = dict(os.environ)
        if folder is not None:
            self.environment = _without_mps_settings() | folder_variables(str(folder))

    def ask(self, command: str) -> str:
        """The daemon's answer to one command. Raises `NoAnswer`."""
        try:
            reply = subprocess.run(
                [CONTROL_PROGRAM],
                input=f"{command}\n",
                capture_output=True,
                text=True,
                errors="replace",
                env=self.environment,
                timeout=_ANSWER_LIMIT_S,
            )
        except OSError as error:
            raise NoAnswer(f"{CONTROL_PROGRAM}: {error.strerror}") from error
        except subprocess.TimeoutExpired as error:
            raise NoAnswer(f"no answer to `{command}` in {_ANSWER_LIMIT_S} s") from error
        if reply.returncode != 0:
            raise NoAnswer((reply.stderr or reply.stdout).strip() or f"status {reply.returncode}")
        return reply.stdout

    def servers(self) -> set[int]:
        """The process ids of its servers. It starts one when the first client comes."""
        return _process_ids(self.ask("get_server_list"))

    def clients(self) -> set[int]:
        """The process ids of all its servers' clients."""
        clients = set()
        for server in self.servers():
            clients |= _process_ids(self.ask(f"get_client_list {server}"))
        return clients


@contextmanager
def joining(client: MpsClient) -> Iterator[None]:
    """Make all that this process starts a client of the daemon, and keep the daemon until the block ends."""
    environment = _without_mps_settings() | folder_variables(client.folder)
    environment |= limit_variables(client.thread_percent, client.memory_limit_mib)
    os.environ.clear()
    os.environ.update(environment)
    with (Path(client.folder) / IN_USE_FILE).open("a") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_SH)
        yield


def joined_check(control: MpsControl, worker_name: str, own: set[int], on_gpu: set[int]) -> Check:
    """That the worker computes through the daemon. A process that cannot reach it silently takes turns instead.

    `own` are the worker's processes, and `on_gpu` all those that NVML lists.
    """
    try:
        joined = own & control.clients()
    except NoAnswer as error:
        return Check(name=_JOINED, outcome="fail", detail=f"our MPS daemon does not answer: {error}")
    outside = (own & on_gpu) - joined
    if not joined:
        return Check(name=_JOINED, outcome="fail", detail=f"{worker_name} is no client of our MPS daemon")
    if outside:
        detail = f"some of {worker_name}'s processes used the GPU outside our MPS daemon: {sorted(outside)}"
        return Check(name=_JOINED, outcome="fail", detail=detail)
    if len(joined) > _USUAL_CLIENTS:
        detail = f"{worker_name} has {len(joined)} MPS clients, and MPS holds each to the tenant's part, not their sum"
        return Check(name=_JOINED, outcome="warn", detail=detail)
    return Check(name=_JOINED, outcome="pass", detail=f"{worker_name} is a client of our MPS daemon")


def _without_mps_settings() -> dict[str, str]:
    """Our environment, without any setting of the user's that would change the daemon or limit its clients."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CUDA_MPS_")}


def _process_ids(answer: str) -> set[int]:
    """A line with any other word is a message, such as `Server 123 not found`."""
    process_ids: set[int] = set()
    for line in answer.splitlines():
        words = line.split()
        if all(word.isdecimal() for word in words):
            process_ids.update(map(int, words))
    return process_ids
