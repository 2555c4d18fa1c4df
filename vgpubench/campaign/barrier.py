"""Runs jobs on several tenants at once, and keeps them in step."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from vgpubench.campaign.agent_connection import AgentConnection
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant, Unreachable
from vgpubench.interrupts import pause, uninterrupted
from vgpubench.kinds.step import EndedJob
from vgpubench.progress import Update
from vgpubench.schema.control import Stage
from vgpubench.schema.jobs import Job, JobOutcome

_POLL_S = 0.05


class Barrier:
    """Lets no tenant go on to a stage until all have reached the one before.

    So no timed run starts until all tenants are loaded, and no load stops until all timed runs have finished.
    An agent is started for its tenant's first job, and all are stopped when the `with` block ends.
    """

    def __init__(self, tenants: Sequence[ReadyTenant]) -> None:
        self._tenants = tenants
        self._connections: dict[str, AgentConnection] = {}
        self._job_number = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted(), ThreadPoolExecutor(len(self._tenants)) as pool:
            list(pool.map(self._stop_agent, self._tenants))

    def run(self, tenants: Sequence[ReadyTenant], jobs: Sequence[Job], folder: Path, update: Update) -> list[EndedJob]:
        """Run one job on each of `tenants`. Each one's files end up in `folder`, under its name."""
        agents = [self._connect(tenant) for tenant in tenants]
        self._job_number += 1
        self._send_jobs(agents, jobs)
        self._go_through_stages(agents, update)

        failed = [tenant.info.name for tenant, agent in zip(tenants, agents, strict=True) if self._has_failed(agent)]
        if failed:
            for agent in agents:
                agent.abort()
        while not all(self._has_ended(agent) for agent in agents):
            pause(_POLL_S)
        lost_hosts: dict[str | None, Unreachable] = {}
        return [
            self._collect(tenant, job, failed, folder, lost_hosts) for tenant, job in zip(tenants, jobs, strict=True)
        ]

    def restart_lost_agents(self) -> None:
        """Start those anew that were lost. Raises `Unreachable` if their host is gone."""
        for tenant in self._tenants:
            if tenant.info.name in self._connections:
                self._connect(tenant)

    def _connect(self, tenant: ReadyTenant) -> AgentConnection:
        """The connection to a tenant's agent. A new agent is started if there is none, or if it was lost."""
        name = tenant.info.name
        if name not in self._connections or self._connections[name].lost:
            tenant.link.start()
            self._connections[name] = AgentConnection(tenant.link)
        return self._connections[name]

    def _stop_agent(self, tenant: ReadyTenant) -> None:
        if tenant.info.name in self._connections:
            self._connections[tenant.info.name].close()
        tenant.link.stop()

    def _send_jobs(self, agents: Sequence[AgentConnection], jobs: Sequence[Job]) -> None:
        one_at_a_time = any(job.starts_alone for job in jobs)
        for agent, job in zip(agents, jobs, strict=True):
            agent.send_job(self._job_number, job)
            if one_at_a_time:
                self._wait_for(Stage.STARTED, [agent])

    def _go_through_stages(self, agents: Sequence[AgentConnection], update: Update) -> None:
        """Allow one stage after another, until the jobs are done or one of them fails."""
        for stage in (Stage.STARTED, Stage.UNDER_LOAD, Stage.TIMED, Stage.LOAD_STOPPED):
            for agent in agents:
                agent.allow(stage)
            if stage == Stage.TIMED:
                update(0, None)
                self._wait_for(stage, agents, update)
            else:
                self._wait_for(stage, agents)
            if any(self._has_failed(agent) for agent in agents):
                return

    def _wait_for(self, stage: Stage, agents: Sequence[AgentConnection], update: Update | None = None) -> None:
        """Wait until all agents have reached the stage, or one has failed.

        The wait is bounded, because agents enforce their own deadlines and connections notice silence.
        """
        while any(self._stage(agent) < stage for agent in agents):
            if any(self._has_failed(agent) for agent in agents):
                return
            if update is not None:
                expected_s = max(agent.status.expected_s or 0 for agent in agents)
                elapsed_s = max(agent.status.elapsed_s for agent in agents)
                update(min(elapsed_s, expected_s), expected_s)
            pause(_POLL_S)

    def _stage(self, agent: AgentConnection) -> Stage:
        """The stage that the agent has reached in the current job."""
        status = agent.status
        return status.stage if status.number == self._job_number else Stage.IDLE

    def _outcome(self, agent: AgentConnection) -> JobOutcome | None:
        """The outcome of the current job, or None while it runs."""
        status = agent.status
        if status.number == self._job_number and status.outcome is not None:
            return status.outcome
        return agent.lost

    def _has_ended(self, agent: AgentConnection) -> bool:
        return self._outcome(agent) is not None

    def _has_failed(self, agent: AgentConnection) -> bool:
        outcome = self._outcome(agent)
        return outcome is not None and outcome.error is not None

    def _collect(
        self,
        tenant: ReadyTenant,
        job: Job,
        failed: Sequence[str],
        folder: Path,
        lost_hosts: dict[str | None, Unreachable],
    ) -> EndedJob:
        """Fetch an ended job's files. `failed` names the tenants whose failure stopped the others.

        A host that does not answer is added to `lost_hosts`, so that it is not waited for again for each tenant.
        """
        name = tenant.info.name
        agent = self._connections[name]
        outcome = self._outcome(agent)
        assert outcome is not None
        if outcome.error and failed and name not in failed:
            outcome = outcome.model_copy(update={"error": f"stopped because {failed[0]} failed", "cause": None})

        (folder / name).mkdir()
        try:
            if tenant.info.host in lost_hosts:
                raise lost_hosts[tenant.info.host]
            tenant.link.collect(self._job_number, folder / name)
        except VgpubenchError as loss:
            if isinstance(loss, Unreachable):
                lost_hosts[tenant.info.host] = loss
            outcome = outcome.model_copy(update={"error": outcome.error or f"its logs were lost: {loss}"})
        return EndedJob(name, job, outcome, agent.clock, folder / name)
