"""The note on a node that says how to undo our change of its layout. Any later command can read it. Pure."""

from pydantic import ValidationError

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.kubernetes.api.objects import Json, labels_of, name_of
from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus, gpu_units, read_node_gpus
from vgpubench.schema.base import Frozen

ANNOTATION = "vgpubench/mig-change"


class ConfigLocation(Frozen):
    """Where a MIG manager's configuration file is."""

    namespace: str
    config_map: str
    key: str

    def __str__(self) -> str:
        return f"the ConfigMap {self.namespace}/{self.config_map}"


class Change(Frozen):
    """One change of a node's layout. It is written before anything is changed, and removed when all is undone."""

    namespace: str
    run: str
    """These two name the run that made it."""
    entry: str
    """Of the MIG manager's configuration, which we ask for."""
    added_to: ConfigLocation | None
    """None if the entry is the cluster's own."""
    earlier_labels: dict[str, str]
    earlier_units: dict[str, str]

    @property
    def earlier_entry(self) -> str:
        return self.earlier_labels.get(names.MIG_CONFIG_LABEL, "")


def change_of(node: Json) -> Change | None:
    """The change that is yet to be undone on a node, if there is one."""
    text = (node["metadata"].get("annotations") or {}).get(ANNOTATION)
    if text is None:
        return None
    try:
        return Change.model_validate_json(text)
    except ValidationError as error:
        name = name_of(node)
        raise VgpubenchError(
            f"The annotation {ANNOTATION} of {name} is damaged. Check the node's MIG layout, and remove the "
            f"annotation with `kubectl annotate node {name} {ANNOTATION}-`."
        ) from error


def new_change(node: Json, namespace: str, run: str, entry: str, added_to: ConfigLocation | None) -> Change:
    labels = {key: value for key, value in labels_of(node).items() if key.startswith(names.PREFIX)}
    units = {resource: str(count) for resource, count in gpu_units(_allocatable(node)).items()}
    return Change(
        namespace=namespace, run=run, entry=entry, added_to=added_to, earlier_labels=labels, earlier_units=units
    )


def gpus_now(node: Json) -> NodeGpus:
    return read_node_gpus(name_of(node), labels_of(node), _allocatable(node))


def gpus_before(node_name: str, change: Change) -> NodeGpus:
    """The node's GPUs as they were before the change, and will be after it."""
    return read_node_gpus(node_name, change.earlier_labels, change.earlier_units)


def _allocatable(node: Json) -> dict[str, str]:
    return node.get("status", {}).get("allocatable") or {}
