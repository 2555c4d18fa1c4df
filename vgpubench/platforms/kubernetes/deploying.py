"""Makes a scenario's tenants on the first nodes that will have them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.platforms.claims import claim
from vgpubench.platforms.kubernetes.api.objects import Json, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.cpu_placement import CpuPlacement
from vgpubench.platforms.kubernetes.node_pods import NodePods
from vgpubench.platforms.kubernetes.node_tenants import NodeTenants
from vgpubench.platforms.kubernetes.placement import Placement
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.schema.base import Check
from vgpubench.spec.lab import hardware_of
from vgpubench.spec.scenario import Scenario


@contextmanager
def deployed(session: Session, scenario: Scenario, software: Software, nodes: Sequence[Json]) -> Iterator[Deployment]:
    """Hold the tenants until the block ends. A node that fails is passed over while enough others are left."""
    on_nodes: list[NodeTenants] = []

    def checks_before() -> list[Check]:
        return [check for tenants in on_nodes for check in tenants.checks_before()]

    def checks_after(timed_s: float) -> list[Check]:
        return [check for tenants in on_nodes for check in tenants.checks_after(timed_s)]

    with ExitStack() as held:
        for position, node in enumerate(nodes):
            if len(on_nodes) == scenario.hosts:
                break
            first_position = len(on_nodes) * len(scenario.per_host)
            try:
                on_nodes.append(held.enter_context(_on_node(session, scenario, software, node, first_position)))
            except VgpubenchError as error:
                nodes_left = len(nodes) - position - 1
                holds_for_all_nodes = isinstance(error, Refused | InputError)
                if holds_for_all_nodes or len(on_nodes) + nodes_left < scenario.hosts:
                    raise
                session.progress.warn(f"{name_of(node)} is passed over: {error}")
        tenants: list[ReadyTenant] = [tenant for on_node in on_nodes for tenant in on_node.tenants]
        yield Deployment(tuple(tenants), hardware_of(scenario, session.lab), checks_before, checks_after)


@contextmanager
def claimed(session: Session, node: Json) -> Iterator[None]:
    """Keep this controller's other runs off a node."""
    with claim(f"the node {name_of(node)} of {session.cluster.server}"):
        yield


@contextmanager
def _on_node(
    session: Session, scenario: Scenario, software: Software, node: Json, first_position: int
) -> Iterator[NodeTenants]:
    with ExitStack() as held:
        held.enter_context(claimed(session, node))
        pods = held.enter_context(closing(NodePods(session, scenario, software.images()[0], node, first_position)))
        placement: Placement
        if scenario.on_cpu:
            placement = CpuPlacement(pods, len(scenario.per_host))
        else:
            placement = held.enter_context(session.gpus.placed(scenario, node, pods))
        try:
            yield NodeTenants(session, scenario, software, pods, placement)
        except KeyboardInterrupt:
            session.cluster.stop_waiting()
            raise
