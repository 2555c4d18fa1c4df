"""The tests' own client. It is kubectl, so that it shares no code with the product's."""

import json
import subprocess
from pathlib import Path
from typing import Any

from tests.cluster.programs import KUBERNETES

Object = dict[str, Any]
"""One of Kubernetes' objects, as JSON."""


class Kubectl:
    """Acts as the user of one kubeconfig, in one namespace."""

    def __init__(self, kubeconfig: Path, namespace: str = "default") -> None:
        self._command = [KUBERNETES / "kubectl", f"--kubeconfig={kubeconfig}", f"--namespace={namespace}"]
        self._command.append(f"--cache-dir={kubeconfig.parent / 'kubectl-cache'}")

    def kubectl(self, *arguments: object, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess:
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(command, input=input or "", capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def get(self, *arguments: str) -> Any:
        """A list of objects, as for `get("pods")`, or one, as for `get("pod", name)`."""
        answer = json.loads(self.kubectl("get", *arguments, "--output=json").stdout)
        return answer.get("items", answer)

    def apply(self, *objects: Object) -> None:
        """Create the objects, or change them to be like this."""
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-", input=listed)


def new_object(kind: str, name: str, version: str = "v1", labels: Object | None = None, **fields: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels or {}}, **fields}


def write_kubeconfig(path: Path, server: str, authority: Path, user: Object, namespace: str = "default") -> Path:
    """Write a kubeconfig whose one context is called `test`."""
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": str(authority)}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(kubeconfig, indent=1))
    return path
