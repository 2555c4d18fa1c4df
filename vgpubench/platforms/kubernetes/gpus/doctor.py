"""What `doctor` says of the nodes' GPUs."""

from collections.abc import Iterator, Mapping, Sequence

from vgpubench.platforms.kubernetes.api.cluster import ALL_NAMESPACES, Cluster
from vgpubench.platforms.kubernetes.api.objects import NODES, PODS
from vgpubench.platforms.kubernetes.gpus.changes import Change
from vgpubench.platforms.kubernetes.gpus.layouts import ManagerConfig
from vgpubench.platforms.kubernetes.gpus.mig_manager import RIGHTS_MEND
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus
from vgpubench.platforms.kubernetes.gpus.products import vgpu_type_of
from vgpubench.schema.base import Check
from vgpubench.spec.scenario import Scenario
from vgpubench.wording import listed


def rights_check(cluster: Cluster, node_names: Sequence[str]) -> Check:
    """Whether the user may do what `reconfigure: true` needs in the whole cluster."""
    allowed = {
        "patch the nodes": all(cluster.may("patch", NODES, name=name) for name in node_names),
        "list the pods of all namespaces": cluster.may("list", PODS, namespace=ALL_NAMESPACES),
    }
    denied = [action for action, is_allowed in allowed.items() if not is_allowed]
    refusal = f"You may not {' or '.join(denied)}. {RIGHTS_MEND}."
    return Check.that("Kubernetes, rights to reconfigure", not denied, refusal, f"you may {' and '.join(allowed)}")


def node_checks(gpus: NodeGpus, change: Change | None) -> Iterator[Check]:
    """What a node with GPUs offers, and which board it has."""
    yield Check.that(f"{gpus.name}, GPUs", gpus.problem is None, f"None is offered: {gpus.problem}.", gpus.offered)
    if gpus.product is not None:
        yield _board_check(gpus, gpus.product)
    if change is not None:
        detail = (
            f"A run in the namespace {change.namespace} has changed it from {change.earlier_entry}. "
            "If that run is over, `vgpubench teardown` restores it."
        )
        yield Check(name=f"{gpus.name}, MIG layout", outcome="warn", detail=detail)


def config_check(name: str, config: ManagerConfig) -> Check:
    """Whether a MIG manager can be given any layout, or only those that it has."""
    if config.why_read_only is None:
        return Check(name=name, outcome="pass", detail=f"any layout can be added to {config.location}")
    detail = f"Only the entries of {config.location} can be used. For other layouts, {config.why_read_only}."
    return Check(name=name, outcome="warn", detail=detail)


def scenario_check(scenario: Scenario, obstacles: Mapping[str, str | None]) -> Check:
    """Whether enough nodes have a scenario's GPUs. `obstacles` has an item for each node with GPUs."""
    name = f"Kubernetes, GPUs for {scenario.name}"
    hosts = [node for node, obstacle in obstacles.items() if obstacle is None]
    if len(hosts) >= scenario.hosts:
        return Check(name=name, outcome="pass", detail=f"on {listed(hosts, 4)}")
    reasons = [obstacle for obstacle in obstacles.values() if obstacle is not None]
    reason = reasons[0] if reasons else f"it needs GPUs on {scenario.hosts} of the nodes, and {len(hosts)} have any"
    return Check(name=name, outcome="warn", detail=f"It cannot run: {reason}.")


def _board_check(gpus: NodeGpus, product: str) -> Check:
    name = f"{gpus.name}, board"
    if gpus.board is None:
        detail = f"The {product} is not in the catalogue. `--gpu auto` or `gpu: auto` runs a scenario on it."
        return Check(name=name, outcome="warn", detail=detail)
    detail = f"the {product} is `gpu: {gpus.board.name}`"
    if vgpu_type_of(product) is not None:
        detail = f"It is a vGPU, so other VMs on the same card cannot be seen from the cluster; {detail}."
        return Check(name=name, outcome="warn", detail=detail)
    return Check(name=name, outcome="pass", detail=detail)
