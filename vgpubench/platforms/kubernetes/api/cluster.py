"""Reads and changes a cluster's objects. Requests are repeated while the API server is away."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

from vgpubench.hosts.host import retry_while_unreachable
from vgpubench.hosts.tenants import Unreachable
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.api.objects import ACCESS_REVIEWS, Json, Resource, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.keys import Kubernetes

if TYPE_CHECKING:
    from vgpubench.platforms.kubernetes.api.streams import Stream

Result = TypeVar("Result")

ALL_NAMESPACES = "*"
GONE_WITHIN_S = 120

_JSON = "application/json"
_SHORTEST_WAIT_S = 3
_STARTING_S = 20
"""An API server that has just started denies everything, until it has read the roles."""
_BUSY = (429, 500, 502, 503, 504)


class Cluster:
    """One login to a cluster, with its namespace. Several threads may use it at once.

    Every method raises `Refused` if the API server refuses, and `Unreachable` once it has been away for the lab's
    `timeout_s`. `namespace` is ours unless it is given.
    """

    def __init__(self, settings: Kubernetes) -> None:
        from vgpubench.platforms.kubernetes.api.login import Login

        self.settings = settings
        self._login = Login(settings)
        self.server = self._login.server
        self.namespace = self._login.namespace
        self._has_answered = False
        self._away_since: float | None = None
        self._is_closing = False

    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Json | None:
        """None if there is no such object."""
        return self.patiently(lambda: self.get_at_once(resource, name, namespace))

    def get_at_once(self, resource: Resource, name: str, namespace: str | None = None) -> Json | None:
        """The same, with one attempt."""
        return self._unless_missing(resource.path(namespace or self.namespace, name), f"read {name}")

    def find(
        self,
        resource: Resource,
        labels: Mapping[str, str] | None = None,
        fields: Mapping[str, str] | None = None,
        namespace: str | None = None,
    ) -> list[Json]:
        """The objects with these labels and fields. `namespace` may be `ALL_NAMESPACES`."""
        path = resource.path(None if namespace == ALL_NAMESPACES else namespace or self.namespace)
        query = urlencode({"labelSelector": _selector(labels), "fieldSelector": _selector(fields)})
        return self._request("GET", f"{path}?{query}", f"list the {resource.name}").get("items") or []

    def create(self, resource: Resource, manifest: Json, dry_run: bool = False) -> Json:
        """Make an object, or return the one that has its name: an answer may have been lost."""
        name = name_of(manifest)
        path = resource.path(self.namespace) + ("?dryRun=All" if dry_run else "")
        try:
            return self._request("POST", path, f"create the {manifest['kind']} {name}", manifest)
        except Refused as refusal:
            existing = self.get(resource, name) if refusal.code == 409 else None
            if existing is None:
                raise
            return existing

    def patch(self, resource: Resource, name: str, changes: Json, namespace: str | None = None) -> Json:
        """Apply a JSON merge patch, in which None removes a key."""
        path = resource.path(namespace or self.namespace, name)
        return self._request("PATCH", path, f"change {name}", changes, "application/merge-patch+json")

    def delete(self, resource: Resource, thing: Json) -> None:
        """Begin to delete this very object and all that it owns, but no other that has taken its name."""
        metadata = thing["metadata"]
        options = {"preconditions": {"uid": metadata["uid"]}, "propagationPolicy": "Background"}
        path = resource.path(metadata.get("namespace"), name_of(thing))
        try:
            self._request("DELETE", path, f"delete {name_of(thing)}", options)
        except Refused as refusal:
            if refusal.code not in (404, 409):
                raise

    def wait_until_gone(self, resource: Resource, name: str, limit_s: float = GONE_WITHIN_S) -> bool:
        """Whether the object is gone in time."""
        deadline = time.monotonic() + limit_s
        while self.get(resource, name) is not None:
            if time.monotonic() > deadline:
                return False
            pause(0.3)
        return True

    def may(
        self, verb: str, resource: Resource, subresource: str = "", namespace: str | None = None, name: str = ""
    ) -> bool:
        """Whether the user's roles allow this, on all objects or the named one. `namespace` may be `ALL_NAMESPACES`."""
        attributes = {"verb": verb, "group": resource.group, "resource": resource.name, "subresource": subresource}
        attributes["name"] = name
        if resource.is_namespaced and namespace != ALL_NAMESPACES:
            attributes["namespace"] = namespace or self.namespace
        review = {"spec": {"resourceAttributes": attributes}}
        return bool(self._request("POST", ACCESS_REVIEWS.path(None), "ask for our rights", review)["status"]["allowed"])

    def version(self) -> str:
        return str(self._request("GET", "/version", "read the cluster's version")["gitVersion"])

    def has_api_group(self, group: str) -> bool:
        return self.patiently(lambda: self._unless_missing(f"/apis/{group}", f"look for {group}")) is not None

    def stream(self, pod: str, container: str, command: Sequence[str], has_input: bool, limit_s: float) -> "Stream":
        """Start a command in a pod, with one attempt."""
        from vgpubench.platforms.kubernetes.api.streams import Stream

        return self._attempt(lambda: Stream(self._login, pod, container, command, has_input, limit_s))

    def patiently(self, action: Callable[[], Result]) -> Result:
        """Call an action, and repeat it while the cluster is unreachable. It must be safe to repeat."""
        patience_s = 0.0
        away_since = self._away_since
        if self._has_answered and not self._is_closing:
            away_s = 0 if away_since is None else time.monotonic() - away_since
            patience_s = self.settings.timeout_s - away_s
        return retry_while_unreachable(action, max(patience_s, _SHORTEST_WAIT_S))

    def stop_waiting(self) -> None:
        """From now on, give up soon if the API server is away. What is left then ends by itself."""
        self._is_closing = True

    def close(self) -> None:
        self._login.close()

    def _unless_missing(self, path: str, doing: str) -> Json | None:
        try:
            return self._attempt(lambda: self._send("GET", path, doing, None, _JSON))
        except Refused as refusal:
            if refusal.code != 404:
                raise
            return None

    def _request(self, method: str, path: str, doing: str, body: Json | None = None, form: str = _JSON) -> Json:
        return self.patiently(lambda: self._attempt(lambda: self._send(method, path, doing, body, form)))

    def _send(self, method: str, path: str, doing: str, body: Json | None, form: str) -> Json:
        code, answer = self._login.send(method, path, body, form)
        if code not in _BUSY:
            self._away_since = None
        if code >= 300:
            raise Refused(doing, code, answer)
        try:
            thing: Json = json.loads(answer)
        except ValueError as error:
            raise Refused(doing, code, f"{self.server} does not answer as an API server does".encode()) from error
        self._has_answered = True
        return thing

    def _attempt(self, action: Callable[[], Result]) -> Result:
        """Call an action, and raise as `Unreachable` those refusals that will pass."""
        try:
            return self._login.renewing(action)
        except Unreachable:
            self._away_since = self._away_since or time.monotonic()
            raise
        except Refused as refusal:
            may_be_starting = time.monotonic() - self._login.last_failure_at < _STARTING_S
            is_denied = refusal.is_denied_verb or refusal.code == 401
            if refusal.code in _BUSY or (may_be_starting and is_denied):
                raise Unreachable(str(refusal)) from refusal
            raise


def _selector(values: Mapping[str, str] | None) -> str:
    return ",".join(f"{key}={value}" for key, value in (values or {}).items())
