"""The lab's nodes: which they are, whether they take our pods, and what they have."""

import re
from collections.abc import Hashable
from fractions import Fraction

from vgpubench.errors import InputError
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import NODES, Json, condition, labels_of, name_of
from vgpubench.platforms.kubernetes.gpus.changes import ANNOTATION
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.platforms.kubernetes.manifests import tolerations

GB = 1 << 30

_POWERS_OF_1000 = {"m": -1, "": 0, "k": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_PROCESSOR_LABELS = (
    "kubernetes.io/arch",
    "node.kubernetes.io/instance-type",
    "feature.node.kubernetes.io/cpu-model.vendor_id",
    "feature.node.kubernetes.io/cpu-model.family",
    "feature.node.kubernetes.io/cpu-model.id",
)


def lab_nodes(cluster: Cluster) -> list[Json]:
    """In the lab file's order, or else by name. Raises `InputError` if the lab file names one that does not exist."""
    settings = cluster.settings
    if not settings.nodes:
        found = cluster.find(NODES, settings.selector)
        if not found and settings.selector:
            raise InputError(
                "No node has the labels of `kubernetes.selector`. `kubectl get nodes --show-labels` helps."
            )
        return sorted(found, key=name_of)
    nodes = []
    for name in settings.nodes:
        node = cluster.get(NODES, name)
        if node is None:
            raise InputError(f"The cluster has no node {name}. Check `kubernetes.nodes` in the lab file.")
        nodes.append(node)
    return nodes


def is_ready(node: Json | None) -> bool:
    return node is not None and condition(node, "Ready").get("status") == "True"


def why_closed(node: Json, settings: Kubernetes) -> str | None:
    """Why the node takes none of our pods, or None if it does."""
    name = name_of(node)
    if not is_ready(node):
        return f"{name} is not ready"
    is_cordon_ours = settings.reconfigure and ANNOTATION in (node["metadata"].get("annotations") or {})
    if node["spec"].get("unschedulable") and not is_cordon_ours:
        return f"{name} is cordoned"
    if labels_of(node).get("kubernetes.io/os", "linux") != "linux":
        return f"{name} does not run Linux"
    for taint in node["spec"].get("taints") or []:
        is_tolerated = any(_tolerates(toleration, taint) for toleration in tolerations(settings))
        if taint["effect"] != "PreferNoSchedule" and not is_tolerated:
            return f"{name} has the taint {taint['key']}, which `kubernetes.tolerations` lacks"
    return None


def _tolerates(toleration: Json, taint: Json) -> bool:
    is_meant = all(toleration.get(part, taint[part]) == taint[part] for part in ("key", "effect"))
    return is_meant and (toleration["operator"] == "Exists" or toleration.get("value", "") == taint.get("value", ""))


def allocatable_cpus(node: Json) -> int:
    """The whole CPUs that it offers to all pods together."""
    return int(quantity(node["status"]["allocatable"]["cpu"]))


def allocatable_gb(node: Json) -> int:
    return int(quantity(node["status"]["allocatable"]["memory"]) // GB)


def likeness(node: Json) -> Hashable:
    """Equal for nodes whose processors and memory are alike, as far as that shows from outside."""
    labels = labels_of(node)
    return allocatable_cpus(node), allocatable_gb(node), *(labels.get(key) for key in _PROCESSOR_LABELS)


def quantity(text: str) -> Fraction:
    """The value of an amount such as `3920m`, `64Gi` or `1e3`."""
    match = re.fullmatch(r"(.*[0-9.])([A-Za-z]*)", text)
    assert match is not None, "the API server has checked it"
    number, unit = match.groups()
    if unit.endswith("i"):
        return Fraction(number) * Fraction(1024) ** _POWERS_OF_1000[unit[0].replace("K", "k")]
    return Fraction(number) * Fraction(1000) ** _POWERS_OF_1000[unit]
