"""A scenario's tenants on one node. It keeps them ready when their pods end, and makes the platform's checks."""

import contextlib
import threading
from collections.abc import Sequence
from functools import partial

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import board_of_card
from vgpubench.hosts.host import on_each
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import ReadyTenant, tenant_name
from vgpubench.platforms.cores import threads_of
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.kubernetes import sizing
from vgpubench.platforms.kubernetes.agent_pod import AgentPod
from vgpubench.platforms.kubernetes.bundles import software_tag
from vgpubench.platforms.kubernetes.node_pods import NodePods
from vgpubench.platforms.kubernetes.placement import Placement
from vgpubench.platforms.kubernetes.pod import PodEnded
from vgpubench.platforms.kubernetes.pod_agent import PodAgent
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.platforms.kubernetes.tools import STORE
from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentSetup
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import uses_gpu
from vgpubench.spec.scenario import Scenario


class NodeTenants:
    """Positions count from 0 on this node."""

    def __init__(
        self, session: Session, scenario: Scenario, software: Software, pods: NodePods, placement: Placement
    ) -> None:
        """Raises `VgpubenchError` if the image cannot compute on a tenant's GPU."""
        self._cluster = session.cluster
        self._lab = session.lab
        self._scenario = scenario
        self._software = software
        self._pods = pods
        self._placement = placement
        self._progress = session.progress
        self._positions = range(len(scenario.per_host))
        self._replacing = threading.Lock()
        self._on_gpu = uses_gpu(scenario, session.lab)
        self._container = software.in_container(software_tag(software.images()[0]), self._on_gpu)
        self._engines = f"engines/{self._container.engines}" if self._container.engines else None
        self._links = [self._link(position) for position in self._positions]
        self.tenants = on_each(self._positions, self._ready_tenant)

    def checks_before(self) -> list[Check]:
        self._replace_ended_pods()
        if self._engines and self._on_gpu:
            with contextlib.suppress(VgpubenchError):  # an engine that is missing is built
                on_each(self._all_pods(), partial(self._pods.store.hand_out, self._engines))
        cores = self._pods.store.node_facts.cores
        warnings = [sizing.shared_cores_check(cores, pod.plan.threads, self._threads(pod)) for pod in self._all_pods()]
        return [*filter(None, warnings), *self._placement.checks()]

    def checks_after(self, timed_s: float) -> list[Check]:
        checks = self._ending_checks()
        if checks:
            return checks
        if self._engines and self._on_gpu:
            with contextlib.suppress(VgpubenchError):
                for pod in self._all_pods():  # one at a time, since equal slices have engines of the same name
                    self._pods.store.keep_new(self._engines, pod)
        for link, tenant in zip(self._links, self.tenants, strict=True):
            throttling = link.throttling.take_check(tenant.info.name, self._pods.size.vcpus)
            if throttling is not None and timed_s > 0:
                checks.append(throttling)
        undisturbed = Check(name="pods", outcome="pass", detail="none was evicted, killed or restarted")
        return [undisturbed, *checks, *self._placement.checks()]

    # Pods

    def _pod(self, position: int) -> AgentPod:
        pod = self._placement.tenants[position].pod
        assert isinstance(pod, AgentPod), "we have started it"
        return pod

    def _all_pods(self) -> list[AgentPod]:
        return [self._pod(position) for position in self._positions]

    def _running_pod(self, position: int) -> AgentPod:
        self._replace_ended_pods()
        return self._pod(position)

    def _replace_ended_pods(self) -> None:
        with self._replacing:
            ended = [position for position in self._positions if self._pod(position).ending() is not None]
            for position in ended:
                pod = self._pod(position)
                self._progress.warn(f"the pod {pod.name} {pod.ending()}. Another takes its place.")
                pod.delete()
            if ended:
                self._placement.replace(ended)

    def _ending_checks(self) -> list[Check]:
        checks = []
        for pod in self._all_pods():
            try:
                self._cluster.patiently(pod.raise_if_ended)
            except PodEnded as ending:
                checks.append(Check(name="pods", outcome="fail", detail=str(ending), cause=ending.cause))
        return checks

    # Tenants

    def _link(self, position: int) -> PodAgent:
        return PodAgent(
            current_pod=partial(self._pod, position),
            running_pod=partial(self._running_pod, position),
            setup_for=partial(self._agent_setup, position),
            patience_s=self._cluster.settings.timeout_s,
        )

    def _agent_setup(self, position: int, pod: AgentPod) -> AgentSetup:
        tenant = self._placement.tenants[position]
        return AgentSetup(
            token=pod.name,
            runtime=self._container.runtime,
            cores=self._threads(pod),
            gpu_uuids=tuple(device.uuid for device in tenant.devices if device.uuid),
            shared_gpu=tenant.shared_gpu,
            lease_s=self._cluster.settings.timeout_s,
        )

    def _threads(self, pod: AgentPod) -> tuple[int, ...]:
        return sizing.pinned_threads(pod.plan.threads, pod.facts.allowed_threads, self._pods.size.vcpus)

    def _ready_tenant(self, position: int) -> ReadyTenant:
        tenant = self._placement.tenants[position]
        pod = self._pod(position)
        profile = tenant.profile or self._scenario.profiles[self._pods.first_position + position]
        threads = self._threads(pod)
        info = Tenant(
            name=tenant_name(self._pods.first_position + position),
            profile=profile.name,
            host=pod.node,
            cores=len(threads),
            memory_gb=self._pods.size.memory_gb,
            gpus=profile.gpus,
            share=self._cpu_share(threads) if self._scenario.on_cpu else tenant.share or self._scenario.share(profile),
            device=next(iter(tenant.devices), Device(kind="cpu", name=pod.facts.processor)),
            host_facts=read_host_settings(pod).facts(threads, tenant.gpu_address),
            sharing=profile.sharing,
        )
        for device in tenant.devices:
            board = board_of_card(device.pci_id, device.name)  # a scenario that names none learns of it only now
            reason = self._software.image_obstacle(board) if board and self._on_gpu else None
            if reason is not None:
                raise VgpubenchError(f"{pod.node} is refused as {info.name}: {reason}.")
        engines = f"{STORE}/{self._engines}" if self._engines else None
        return ReadyTenant(
            info, self._links[position], self._on_gpu, engines, lambda: self._running_pod(position).address
        )

    def _cpu_share(self, threads: Sequence[int]) -> float:
        """A tenant's part of the cores that the scenario could have had."""
        available = len(threads_of(self._pods.store.node_facts.cores))
        if sizing.divides_the_node(self._scenario, self._lab):
            available = sizing.usable_cpus(self._pods.node)
        return min(len(threads) / available, 1 / len(self._positions)) / self._scenario.hosts
