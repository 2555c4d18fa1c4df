"""What `provision` does ahead of a run: nodes pull the image, and a volume gets our software."""

from collections.abc import Sequence
from contextlib import closing

from vgpubench.hosts.host import on_each
from vgpubench.hosts.software import ImageRecipe
from vgpubench.platforms.kubernetes.api.objects import Json, name_of
from vgpubench.platforms.kubernetes.deploying import claimed
from vgpubench.platforms.kubernetes.manifests import PodPlan
from vgpubench.platforms.kubernetes.node_pods import NodePods
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.spec.scenario import Scenario
from vgpubench.wording import listed


def describe(session: Session, scenario: Scenario, image: ImageRecipe, nodes: Sequence[Json]) -> list[str]:
    """Raises `Refused` if the cluster would refuse a pod of ours."""
    settings = session.cluster.settings
    session.launcher.try_out(PodPlan("store", name_of(nodes[0]), image))
    names = listed(map(name_of, nodes), 8)
    lines = [f"The plan for {scenario.name}:", f"The image {image.base} will be pulled on {names}, if it is not there."]
    if settings.storage_class is not None:
        volume = f"a volume of {settings.storage_gb} GB from {settings.storage_class}"
        lines.append(f"Each node will get {volume}, with the agent on it. It stays for {settings.keep_days:g} days.")
    pods = "a pod for its tenant" if len(scenario.profiles) == 1 else "a pod for each tenant"
    lines.append(f"`run` starts {pods} in the namespace {session.cluster.namespace}, and deletes it afterwards.")
    if not scenario.on_cpu:
        for node in nodes:
            lines += session.gpus.plan(scenario, node)
    return lines


def prepare(session: Session, scenario: Scenario, image: ImageRecipe, nodes: Sequence[Json]) -> list[str]:
    """Start a small pod on each node and install the software in it, which also shows that a run could."""

    def prepare_node(node: Json) -> str:
        with claimed(session, node), closing(NodePods(session, scenario, image, node, first_position=0)) as pods:
            pods.start_small("provision").install_software()
        return f"{name_of(node)} is ready for {scenario.name}. `run` starts its pods."

    return on_each(nodes, prepare_node)
