"""Starts one scenario's pods on one node, and deletes them all at the end."""

import re
import threading
from dataclasses import replace

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import on_each
from vgpubench.hosts.software import ImageRecipe
from vgpubench.hosts.tenants import tenant_name
from vgpubench.platforms.kubernetes import sizing
from vgpubench.platforms.kubernetes.agent_pod import AgentPod
from vgpubench.platforms.kubernetes.api.objects import PODS, Json, name_of
from vgpubench.platforms.kubernetes.bundles import HOLDERS_REQUIREMENTS
from vgpubench.platforms.kubernetes.manifests import CORES_ANNOTATION, HOLDER, PodPlan
from vgpubench.platforms.kubernetes.ownership import OURS
from vgpubench.platforms.kubernetes.placement import GpuRequest
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.spec.scenario import Scenario


class NodePods:
    """The `PodStarter` of one scenario on one node. `first_position` is that of its first tenant among all."""

    def __init__(
        self, session: Session, scenario: Scenario, image: ImageRecipe, node: Json, first_position: int
    ) -> None:
        self.node = node
        self.first_position = first_position
        self.store = session.store(name_of(node), image)
        self._session = session
        self._scenario = scenario
        self._image = image
        self._started: list[AgentPod] = []
        self._lock = threading.Lock()
        self._is_closed = False

        facts = self.store.node_facts
        self.size = sizing.tenant_size(scenario, session.lab, node, len(facts.cores), facts.memory_gb)
        self._threads = sizing.planned_threads(
            facts.cores,
            facts.allowed_threads,
            self._threads_of_other_runs(),
            tenants=len(scenario.per_host),
            each=self.size.vcpus,
            whole_cores=sizing.divides_the_node(scenario, session.lab),
        )

    def start_tenant(self, position: int, request: GpuRequest) -> AgentPod:
        adapter = self._session.cluster.settings.rdma_resource
        uses_adapter = self._scenario.is_distributed and bool(request.resources)
        plan = PodPlan(
            role=tenant_name(self.first_position + position),
            node=name_of(self.node),
            image=self._image,
            size=self.size,
            threads=self._threads[position],
            gpus=request,
            other_resources={adapter: 1} if adapter and uses_adapter else {},
            volume_claim=self.store.volume_claim,
        )
        return self._start(plan)

    def start_holder(self, request: GpuRequest) -> AgentPod:
        image = replace(self._image, requirements=HOLDERS_REQUIREMENTS, extra_packages=None)
        return self._start(
            PodPlan(HOLDER, name_of(self.node), image, gpus=request, volume_claim=self.store.volume_claim)
        )

    def start_small(self, role: str) -> AgentPod:
        """A pod with a tenant's software, but with no device and next to no CPU or memory."""
        return self._start(PodPlan(role, name_of(self.node), self._image, volume_claim=self.store.volume_claim))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        on_each(self._started, AgentPod.delete)

    def _start(self, plan: PodPlan) -> AgentPod:
        session = self._session
        pod = AgentPod(session.cluster, session.launcher.start(plan), plan, self.store, session.packages)
        with self._lock:
            self._started.append(pod)
            is_too_late = self._is_closed
        if is_too_late:  # Ctrl-C does not wait for the threads that start pods
            pod.delete()
            raise VgpubenchError("The scenario's turn has ended.")
        return pod

    def _threads_of_other_runs(self) -> set[int]:
        taken: set[int] = set()
        for pod in self._session.cluster.find(PODS, OURS, {"spec.nodeName": name_of(self.node)}):
            threads = (pod["metadata"].get("annotations") or {}).get(CORES_ANNOTATION, "")
            if re.fullmatch(r"[0-9]+(,[0-9]+)*", threads):
                taken.update(map(int, threads.split(",")))
        return taken
