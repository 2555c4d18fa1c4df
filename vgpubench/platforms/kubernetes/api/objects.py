"""The types of object that we ask the API server for. Pure."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]


@dataclass(frozen=True)
class Resource:
    """A type of object, by the names that a Role uses."""

    name: str
    group: str = ""
    is_namespaced: bool = True

    def path(self, namespace: str | None, name: str | None = None) -> str:
        """The address of one object, or of all. Without a namespace, it is that of all in the cluster."""
        path = f"/apis/{self.group}/v1" if self.group else "/api/v1"
        if self.is_namespaced and namespace is not None:
            path += f"/namespaces/{quote(namespace, safe='')}"
        path += f"/{self.name}"
        return path if name is None else f"{path}/{quote(name, safe='')}"


ACCESS_REVIEWS = Resource("selfsubjectaccessreviews", "authorization.k8s.io", is_namespaced=False)
CONFIG_MAPS = Resource("configmaps")
EVENTS = Resource("events")
JOBS = Resource("jobs", "batch")
NODES = Resource("nodes", is_namespaced=False)
PODS = Resource("pods")
VOLUME_CLAIMS = Resource("persistentvolumeclaims")


def name_of(thing: Json) -> str:
    name: str = thing["metadata"]["name"]
    return name


def labels_of(thing: Json) -> dict[str, str]:
    return thing["metadata"].get("labels") or {}


def is_being_deleted(thing: Json) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def condition(thing: Json, condition_type: str) -> Json:
    """The entry of this type among the object's conditions. It is empty if there is none."""
    conditions = thing.get("status", {}).get("conditions") or []
    return next((each for each in conditions if each["type"] == condition_type), {})
