"""What a node's pods tell: who uses its GPUs, and which file its MIG manager reads. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from vgpubench.platforms.kubernetes.api.objects import Json, is_being_deleted, labels_of
from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.changes import ConfigLocation
from vgpubench.platforms.kubernetes.gpus.offers import gpu_units

_ENDED = ("Succeeded", "Failed")


@dataclass(frozen=True)
class ManagersFile:
    """The file that a MIG manager reads."""

    location: ConfigLocation
    follows_config_map: bool
    """Whether a change to the ConfigMap reaches the running manager."""


def gpu_users(pods: Sequence[Json]) -> list[Json]:
    """The pods that have, or are about to get, some of the device plugin's resources.

    So do those with a claim of Dynamic Resource Allocation, since the claim's devices cannot be read from a pod's spec.
    """
    users = []
    for pod in pods:
        containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
        limits = [container.get("resources", {}).get("limits", {}) for container in containers]
        may_have_gpus = any(map(gpu_units, limits)) or pod["spec"].get("resourceClaims")
        if may_have_gpus and pod.get("status", {}).get("phase") not in _ENDED:
            users.append(pod)
    return users


def managers_file(pods: Sequence[Json], node_name: str) -> ManagersFile | None:
    """None if no MIG manager is among a node's pods, or if it reads no ConfigMap."""
    for pod in pods:
        if labels_of(pod).get("app") == names.MIG_MANAGER_APP and not is_being_deleted(pod):
            return _file_of(pod, node_name)
    return None


def _file_of(pod: Json, node_name: str) -> ManagersFile | None:
    namespace = pod["metadata"]["namespace"]
    container = pod["spec"]["containers"][0]
    environment = {variable["name"]: variable.get("value") for variable in container.get("env", ())}
    if not environment.get(names.CONFIG_FILE_VARIABLE):
        generated = node_name + names.GENERATED_CONFIG_MAP_SUFFIX
        location = ConfigLocation(namespace=namespace, config_map=generated, key=names.CONFIG_KEY)
        return ManagersFile(location, follows_config_map=False)

    path = PurePosixPath(environment[names.CONFIG_FILE_VARIABLE])
    sources = {volume["name"]: volume.get("configMap") for volume in pod["spec"].get("volumes", ())}
    for mount in container.get("volumeMounts", ()):
        source = sources.get(mount["name"])
        mount_path = PurePosixPath(mount["mountPath"])
        if source is None or mount_path not in (path, path.parent):
            continue
        file_name = mount.get("subPath") if mount_path == path else path.name
        keys = {item["path"]: item["key"] for item in source.get("items", ())}
        location = ConfigLocation(namespace=namespace, config_map=source["name"], key=keys.get(file_name, file_name))
        return ManagersFile(location, follows_config_map="subPath" not in mount)
    return None
