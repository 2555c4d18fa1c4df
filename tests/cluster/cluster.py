"""A real Kubernetes cluster on this computer. Several can run at once."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from tests.cluster.control_plane import ControlPlane
from tests.cluster.enclosure import Enclosure
from tests.cluster.images import Image, make_layer, pause_image, triton_image
from tests.cluster.kubectl import Kubectl, Object, new_object
from tests.cluster.namespace import SHIPPED_ROLE, Namespace
from tests.cluster.node import Node
from tests.cluster.programs import check_available

STORAGE_CLASS = "local"

_MADE_UP = "made-up-for-a-test"
_MADE_UP_SIZE = {"cpu": 64, "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": 110}


class Cluster(Kubectl):
    """It starts at once, and a `with` block ends it. Its `kubectl`, `get` and `apply` act as the admin.

    The nodes are `node1`, `node2` and so on. Each offers all of this computer's cores, and `kubelet` changes the
    settings of their kubelets. Pods reach each other and the API server, but no DNS and nothing outside.
    """

    def __init__(self, nodes: int = 2, kubelet: Object | None = None) -> None:
        check_available()
        with ExitStack() as started:
            self._enclosure = started.enter_context(closing(Enclosure()))
            self._control_plane = started.enter_context(closing(ControlPlane(self._enclosure)))
            self.folder = self._enclosure.folder
            self.kubeconfig = self._control_plane.admin_kubeconfig
            super().__init__(self.kubeconfig)
            self.nodes = [Node(self._enclosure, number, kubelet or {}) for number in range(1, nodes + 1)]
            with ThreadPoolExecutor() as threads:
                loading = threads.submit(self._load_stand_ins)
                self._control_plane.start()
                loading.result()
            self._enclosure.wait_for(self._nodes_are_ready)
            self._started = started.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def new_namespace(self) -> Namespace:
        """A namespace whose user holds only the shipped Role."""
        namespace = Namespace(self._control_plane)
        namespace.grant(SHIPPED_ROLE)
        return namespace

    def stop_api_server(self) -> None:
        """Kill the API server. Open connections break, and new ones are refused."""
        self._control_plane.stop_api_server()

    def start_api_server(self) -> None:
        self._control_plane.start_api_server()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    @contextmanager
    def cut_off(self, node: str) -> Iterator[None]:
        """Take a node off the network, and mark it as the node lifecycle controller would. Its pods go on running."""
        self._enclosure.run("ip", "link", "set", node, "down")
        try:
            self._set_ready("Unknown", "node", node)
            for pod in self.get("pods", "--all-namespaces", f"--field-selector=spec.nodeName={node}"):
                self._set_ready("False", "pod", pod["metadata"]["name"], f"--namespace={pod['metadata']['namespace']}")
            yield
        finally:
            self._enclosure.run("ip", "link", "set", node, "up")
            self._enclosure.wait_for(self._nodes_are_ready)

    @contextmanager
    def drained(self, node: str) -> Iterator[None]:
        """Evict a node's pods and keep new ones off it, as an admin does before maintenance."""
        try:
            self.kubectl("drain", node, "--delete-emptydir-data", "--force")
            yield
        finally:
            self.kubectl("uncordon", node)

    def add_image(self, name: str, files: Mapping[str, Path], environment: Mapping[str, str] | None = None) -> None:
        """Give each node an image: the Triton stand-in, and this computer's `files` at the paths that are the keys."""
        layer = make_layer(self.folder / f"layer-{secrets.token_hex(4)}", files)
        self._load(Image(name, [*self._triton.layers, layer], {**self._triton.environment, **(environment or {})}))

    def add_volume(self, node: str, size_gb: int = 10) -> Path:
        """Make a PersistentVolume of `STORAGE_CLASS` on a node, for one claim, and return its folder."""
        folder = self.folder / f"volume-{secrets.token_hex(4)}"
        folder.mkdir()
        on_the_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        volume = {
            "storageClassName": STORAGE_CLASS,
            "capacity": {"storage": f"{size_gb}Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}},
        }
        by_hand = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        self.apply(
            new_object("StorageClass", STORAGE_CLASS, "storage.k8s.io/v1", **by_hand),
            new_object("PersistentVolume", folder.name, spec=volume),
        )
        return folder

    def add_made_up_node(
        self, name: str, labels: Object | None = None, resources: Object | None = None, taints: Sequence[Object] = ()
    ) -> None:
        """Add a ready Node that has no kubelet. The scheduler binds pods to it, and they never start."""
        usual_labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        offered = _quantities(_MADE_UP_SIZE | (resources or {}))
        status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        node = new_object("Node", name, labels=usual_labels | (labels or {}), spec={"taints": taints}, status=status)
        node["metadata"]["labels"][_MADE_UP] = "true"
        self.kubectl("create", "--raw=/api/v1/nodes", "--filename=-", input=json.dumps(node))

    def delete_made_up_nodes(self) -> None:
        self.kubectl("delete", "nodes", f"--selector={_MADE_UP}")

    def offer(self, node: str, resources: Object) -> None:
        """Set how much of each resource a real or made-up node has, as a device plugin would. None takes one away."""
        offered = _quantities(resources)
        patch = json.dumps({"status": {"capacity": offered, "allocatable": offered}})
        self.kubectl("patch", "node", node, "--subresource=status", "--type=merge", f"--patch={patch}")

    def _set_ready(self, status: str, *target: str) -> None:
        patch = json.dumps({"status": {"conditions": [{"type": "Ready", "status": status}]}})
        done = self.kubectl("patch", *target, "--subresource=status", f"--patch={patch}", check=False)
        assert done.returncode == 0 or "NotFound" in done.stderr, done.stderr

    def _load_stand_ins(self) -> None:
        if self.nodes:
            self._triton = triton_image(self.folder)
            self._load(self._triton)
            self._load(pause_image(self.folder))

    def _load(self, image: Image) -> None:
        for node in self.nodes:
            node.load(image)

    def _nodes_are_ready(self) -> bool:
        ready = {node["metadata"]["name"] for node in self.get("nodes") if _is_ready(node)}
        return all(node.name in ready for node in self.nodes)


def _is_ready(node: Object) -> bool:
    conditions = node["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def _quantities(resources: Object) -> Object:
    return {name: None if amount is None else str(amount) for name, amount in resources.items()}
