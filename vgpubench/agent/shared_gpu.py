"""Tells a tenant's neighbours from strangers on a GPU that they share."""

import contextlib
from pathlib import Path

import psutil

from vgpubench.agent.mps import MpsControl, NoAnswer
from vgpubench.agent.own_processes import sibling_agents


class SharedGpu:
    """Who may be on the tenant's GPU or slice beside its own worker, for the length of one job."""

    def __init__(self, agent_folder: Path, controller_pid: int | None, mps: MpsControl | None) -> None:
        self.mps = mps
        """None if the tenants take turns by time."""
        self._agent_folder = agent_folder
        self._controller_pid = controller_pid
        self._seen: set[int] = set()

    def neighbours(self) -> set[int]:
        """The processes of the other tenants, and our MPS servers. One that an earlier call found stays among them."""
        for agent in sibling_agents(self._agent_folder, self._controller_pid):
            with contextlib.suppress(psutil.Error):
                self._seen.update(process.pid for process in [agent, *agent.children(recursive=True)])
        if self.mps is not None:
            with contextlib.suppress(NoAnswer):  # the check of its clients reports that
                self._seen |= self.mps.servers()
        return set(self._seen)
