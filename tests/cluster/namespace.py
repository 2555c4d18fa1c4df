"""A namespace at the `restricted` Pod Security level, with a user who holds only the roles that they are granted."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from tests.cluster.control_plane import ControlPlane
from tests.cluster.images import PAUSE_IMAGE
from tests.cluster.kubectl import Kubectl, Object, new_object
from tests.support.product import ROOT, wait_for

SHIPPED_ROLE = ROOT / "templates/kubernetes-role.yaml"
ACCOUNT = "tester"
"""The user's ServiceAccount."""

_RBAC = "rbac.authorization.k8s.io"


class Request(NamedTuple):
    """One request to the API server."""

    verb: str
    resource: str
    """Such as `pods` or `pods/exec`. It is the path of a request that is for no resource."""
    name: str | None
    code: int


class Namespace(Kubectl):
    """Its `kubectl`, `get` and `apply` act as the admin. Its `kubeconfig` is the user's."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self.name = f"test-{secrets.token_hex(3)}"
        super().__init__(control_plane.admin_kubeconfig, self.name)
        self.user = f"system:serviceaccount:{self.name}:{ACCOUNT}"
        self._control_plane = control_plane
        self._granted: list[Object] = []

        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.apply(
            new_object("Namespace", self.name, labels=restricted),
            new_object("ServiceAccount", "default"),  # no pod is admitted before it exists
            new_object("ServiceAccount", ACCOUNT),
        )
        self._token = self.kubectl("create", "token", ACCOUNT, "--duration=24h").stdout.strip()
        self.kubeconfig = control_plane.write_kubeconfig(self.name, {"token": self._token}, self.name)

    def grant(self, roles: Path | Object) -> None:
        """Bind the user to one Role or ClusterRole, or to each of those in a file."""
        documents = list(YAML(typ="safe").load_all(roles)) if isinstance(roles, Path) else [roles]
        granted = [one for one in documents if one and one["kind"] in ("Role", "ClusterRole")]
        for role in granted:
            self.apply(*self._bound(role))
        wait_for(lambda: all(map(self._holds, granted)))
        self._granted += granted

    def revoke_all(self) -> None:
        kinds = "roles,rolebindings,clusterroles,clusterrolebindings"
        self.kubectl("delete", kinds, f"--selector=test-namespace={self.name}")
        wait_for(lambda: not any(map(self._holds, self._granted)))
        self._granted = []

    def exec_kubeconfig(self) -> Path:
        """A kubeconfig in which a command gives the user's token, as in those of the public clouds."""
        version = "client.authentication.k8s.io/v1"
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": self._token}}
        plugin = {
            "apiVersion": version,
            "command": "echo",
            "args": [json.dumps(credential)],
            "interactiveMode": "Never",
        }
        return self._control_plane.write_kubeconfig(f"{self.name}-exec", {"exec": plugin}, self.name)

    def requests(self) -> list[Request]:
        """All that the user has asked of the API server, from its audit log."""
        by_id = {}  # a long request is logged when it starts, and again when it ends
        for line in self._control_plane.audit_log.read_text().splitlines():
            if f'"username":"{self.user}"' in line and line.endswith("}}"):
                event = json.loads(line)
                by_id[event["auditID"]] = _request(event)
        return list(by_id.values())

    def start_pod(
        self,
        name: str,
        labels: Object | None = None,
        image: str = PAUSE_IMAGE,
        command: Sequence[str] | None = None,
        node: str | None = None,
        **spec: object,
    ) -> Object:
        """Start somebody's pod, which asks for no resources, and return it once it runs. `spec` adds to its spec."""
        container = {
            "name": "main",
            "image": image,
            "command": command,
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        defaults = {
            "containers": [container],
            "nodeName": node,
            "securityContext": {"runAsNonRoot": True, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}},
            "terminationGracePeriodSeconds": 1,
        }
        self.apply(new_object("Pod", name, labels=labels, spec=defaults | spec))
        self.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=120s")
        return self.get("pod", name)

    def delete(self) -> None:
        """Delete it. Its pods are gone at once, so that the next test finds the nodes free."""
        self.kubectl("delete", "namespace", self.name, "--wait=false")
        self.kubectl("delete", "pods", "--all", "--force", "--wait=false")

    def _bound(self, role: Object) -> tuple[Object, Object]:
        """The role under a name that no other test uses, and its binding to the user."""
        kind = role["kind"]
        name = f"{self.name}-{role['metadata']['name']}"
        labels = {"test-namespace": self.name}
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.name}],
        }
        return (
            new_object(kind, name, f"{_RBAC}/v1", labels, rules=role["rules"]),
            new_object(f"{kind}Binding", name, f"{_RBAC}/v1", labels, **binding),
        )

    def _holds(self, role: Object) -> bool:
        """Whether the API server, which learns of a binding a moment late, allows the role's first verb."""
        rule = role["rules"][0]
        resource, _, subresource = rule["resources"][0].partition("/")
        attributes = {
            "namespace": self.name,
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "name": rule.get("resourceNames", [""])[0],
        }
        review = json.dumps({"spec": {"user": self.user, "resourceAttributes": attributes}})
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        answer = self.kubectl("create", f"--raw={path}", "--filename=-", input=review)
        return json.loads(answer.stdout)["status"]["allowed"]


def _request(event: Object) -> Request:
    target = event.get("objectRef", {})
    resource = target.get("resource", event["requestURI"])
    if "subresource" in target:
        resource += f"/{target['subresource']}"
    return Request(event["verb"], resource, target.get("name"), event["responseStatus"]["code"])
