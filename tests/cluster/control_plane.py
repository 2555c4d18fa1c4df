"""etcd, the API server, the scheduler and the controller manager."""

import json
import secrets
import socket
import subprocess
import sys
from pathlib import Path

from tests.cluster.enclosure import HERE, Enclosure
from tests.cluster.kubectl import Kubectl, Object, write_kubeconfig
from tests.cluster.programs import PATH

SERVICE_ADDRESS = "10.97.0.1"
"""Where nodes and pods reach the API server. `enclosure.sh` sets it up."""

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}
_API_SERVER = (
    "kube-apiserver",
    "--etcd-servers=http://127.0.0.1:2379",
    "--secure-port=443",
    "--advertise-address=10.99.0.1",
    "--service-cluster-ip-range=10.97.0.0/24",
    "--tls-cert-file=api.crt",
    "--tls-private-key-file=api.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=api.crt",
    "--service-account-signing-key-file=api.key",
    "--kubelet-preferred-address-types=InternalIP",
    "--audit-policy-file=audit-policy.json",
    "--audit-log-path=audit.jsonl",
    "--disable-admission-plugins=TaintNodesByCondition",  # only the node lifecycle controller takes that taint off
)
_AS_THE_ONLY_ONE = ("--kubeconfig=inside.kubeconfig", "--leader-elect=false", "--secure-port=0")
_CONTROLLER_MANAGER = (
    "kube-controller-manager",
    *_AS_THE_ONLY_ONE,
    "--controllers=*,-node-lifecycle-controller",  # it would find that made-up nodes send no heartbeat
    "--root-ca-file=api.crt",
    "--service-account-private-key-file=api.key",
    "--flex-volume-plugin-dir=/run/flex-volumes",
)


class ControlPlane:
    """Its API server has a port on this computer's loopback, which stays the same over restarts."""

    def __init__(self, enclosure: Enclosure) -> None:
        self._enclosure = enclosure
        self._folder = enclosure.folder
        self._authority = self._folder / "api.crt"
        self.audit_log = self._folder / "audit.jsonl"

        # A socket that is bound but not listening keeps the port ours, while connections are refused.
        self._port_holder = socket.socket()
        self._port_holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port_holder.bind(("127.0.0.1", 0))

        token = secrets.token_hex()
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self._folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        self._make_certificate()
        inside = f"https://{SERVICE_ADDRESS}"
        write_kubeconfig(self._folder / "inside.kubeconfig", inside, self._authority, {"token": token})
        self.admin_kubeconfig = self.write_kubeconfig("admin", {"token": token})

    def start(self) -> None:
        self._enclosure.start("etcd", "etcd", "--data-dir=/run/etcd")
        self.start_api_server()
        self._enclosure.start("scheduler", "kube-scheduler", *_AS_THE_ONLY_ONE)
        self._enclosure.start("controller-manager", *_CONTROLLER_MANAGER)

    def start_api_server(self) -> None:
        self._enclosure.start("api-server", *_API_SERVER)
        with socket.create_server(self._port_holder.getsockname()) as listener:
            relay = [sys.executable, "-I", "-S", HERE / "relay.py", listener.fileno()]
            self._enclosure.start("relay", *relay, pass_fds=[listener.fileno()])
        admin = Kubectl(self.admin_kubeconfig)
        self._enclosure.wait_for(lambda: admin.kubectl("get", "--raw=/readyz", check=False).returncode == 0)

    def stop_api_server(self) -> None:
        self._enclosure.kill("api-server")
        self._enclosure.kill("relay")

    def write_kubeconfig(self, name: str, user: Object, namespace: str = "default") -> Path:
        """Write a kubeconfig for use on this computer. `user` holds the credentials."""
        address, port = self._port_holder.getsockname()
        path = self._folder / f"{name}.kubeconfig"
        return write_kubeconfig(path, f"https://{address}:{port}", self._authority, user, namespace)

    def close(self) -> None:
        self._port_holder.close()

    def _make_certificate(self) -> None:
        """Make the API server's certificate, which is its own authority."""
        command = ["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", "/CN=test cluster", "-keyout", "api.key", "-out", self._authority]
        command += ["-addext", f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS}"]
        command += ["-addext", "keyUsage=digitalSignature,keyCertSign"]
        subprocess.run(command, cwd=self._folder, env={"PATH": PATH}, check=True, capture_output=True)
