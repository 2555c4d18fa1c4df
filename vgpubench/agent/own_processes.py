"""Finds the processes of this run that can use a tenant's cores."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from vgpubench.schema.control import AGENT_MODULE


class OwnProcesses:
    """This agent, the agents that share cores with it, all that they have started, and the controller.

    The controller may run on any core. Taking all of its time as spent on these can only understate a disturbance.
    """

    def __init__(self, agent_folder: Path, controller_pid: int | None) -> None:
        """`controller_pid` is None if the controller is on another machine."""
        siblings = sibling_agents(agent_folder, controller_pid)
        self.cores = joined_cores(os.sched_getaffinity(0), siblings.values())
        """All that these agents may use."""
        self._agents = [psutil.Process()]
        self._agents += [agent for agent, cores in siblings.items() if cores & self.cores]
        self._controller_pid = controller_pid
        self._seen: set[psutil.Process] = set()

    def find(self) -> set[psutil.Process]:
        """Those of the moment. One that was found earlier stays ours when its parent ends."""
        found = {process for process in self._seen if process.is_running()}
        for agent in self._agents:
            with contextlib.suppress(psutil.Error):
                found.update([agent, *agent.children(recursive=True)])
        if self._controller_pid is not None:
            with contextlib.suppress(psutil.Error):
                found.add(psutil.Process(self._controller_pid))
        self._seen = found
        return found


def joined_cores(own: set[int], of_siblings: Iterable[set[int]]) -> set[int]:
    """A tenant's cores, and those of every tenant that shares some with it or with such a tenant.

    Linux does not say on which of its cores a process spent its time, so tenants that overlap are watched as one.
    """
    joined = set(own)
    siblings = list(of_siblings)
    while True:
        overlapping = [cores for cores in siblings if cores & joined and not cores <= joined]
        if not overlapping:
            return joined
        joined.update(*overlapping)


def sibling_agents(agent_folder: Path, controller_pid: int | None) -> dict[psutil.Process, set[int]]:
    """The other agents of this run on this machine, each with its cores.

    On this computer they are children of our controller. A lab machine serves one controller at a time, and its
    containers share the machine's process ids.
    """
    siblings = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            process = psutil.Process(pid)
            if controller_pid is not None and process.ppid() != controller_pid:
                continue
            command = process.cmdline()
            if command[-3:-1] != ["-m", AGENT_MODULE]:
                continue
            folder = Path(command[-1])
            if folder != agent_folder and folder.parent == agent_folder.parent:
                siblings[process] = os.sched_getaffinity(pid)
    return siblings
