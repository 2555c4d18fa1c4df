"""Stands in for the MIG manager of one node, as cmd/nvidia-mig-manager and pkg/mig/reconfigure of mig-parted behave.

It acts only when its label changes, and a moment late. It refuses an entry that its file lacks, shows no `pending` if
it has nothing to do, and reports success before the node's labels and resources follow.
"""

import threading
from collections import Counter

from ruamel.yaml import YAML

from tests.cluster.kubectl import new_object
from tests.platforms.kubernetes.gpus.nvidia import CONFIG
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import CONFIG_MAPS, NODES
from vgpubench.platforms.kubernetes.keys import Kubernetes

LABEL = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
_PCI_ID = "0x20B510DE"
_STEP_S = 0.05


class MigManager:
    """It runs in a `with` block. `config_map` is the one that its pod mounts, or None if it generates its entries."""

    def __init__(self, cluster, namespace, node, gpus, config_map="custom-mig-config"):
        self.gpus = gpus
        self.asked_for = []
        self.stale_reads = 0
        """How often it will still read the file as it was, because the kubelet has not updated it."""
        self.fails = set()
        """The entries that cannot be applied."""
        self.publish = lambda resources: cluster.offer(node, resources)
        self._node = node
        self._namespace = namespace.name
        self._config_map = config_map or f"{node}-mig-config"
        self._api = Cluster(Kubernetes(kubeconfig=cluster.kubeconfig))
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=[gpus.entry])
        namespace.apply(new_object("ConfigMap", self._config_map, data={"config.yaml": CONFIG}), _pod(node, config_map))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._api.close()

    def config(self):
        return self._api.get(CONFIG_MAPS, self._config_map, self._namespace)["data"]["config.yaml"]

    def _serve(self, last_read):
        while not self._stopped.wait(_STEP_S):
            entry = self._api.get(NODES, self._node)["metadata"]["labels"].get(LABEL)
            if entry and entry != last_read:
                last_read = entry
                self.asked_for.append(entry)
                self._stopped.wait(3 * _STEP_S)
                self._apply(entry)

    def _apply(self, entry):
        config = CONFIG if self.stale_reads else self.config()
        self.stale_reads = max(self.stale_reads - 1, 0)
        parts = YAML(typ="safe").load(config)["mig-configs"].get(entry)
        if parts is None:
            self._label({STATE: "failed"})
            return
        (part,) = [part for part in parts if _PCI_ID in part.get("device-filter", _PCI_ID)]
        slices = Counter(part.get("mig-devices", {}))
        if all(Counter(card) == slices for card in self.gpus.cards):
            self._label({STATE: "success"})
            return

        self._label({STATE: "pending"})
        self._stopped.wait(5 * _STEP_S)
        if entry in self.fails:
            self._label({STATE: "failed"})
            return
        self._label({STATE: "success"})
        self.gpus.entry = None
        old_labels = dict.fromkeys(self.gpus.labels())
        withdrawn = dict.fromkeys(self.gpus.resources(), 0)
        self.gpus.cards = [list(slices.elements()) for _ in self.gpus.cards]
        self._stopped.wait(2 * _STEP_S)
        self._label(old_labels | self.gpus.labels())
        self.publish(withdrawn | self.gpus.resources())

    def _label(self, labels):
        self._api.patch(NODES, self._node, {"metadata": {"labels": labels}})


def restricted_pod(name, node, labels=None, volumes=(), **container):
    """A pod on a node, which the `restricted` level admits. With no node, the scheduler finds one."""
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {
        "nodeName": node,
        "containers": [{"name": "main", "image": "stand-in/pause:1", "securityContext": security, **container}],
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": volumes,
    }
    return new_object("Pod", name, labels=labels, spec=spec)


def _pod(node, config_map):
    """As in gpu-operator, assets/state-mig-manager/0600_daemonset.yaml."""
    variable = {"name": "CONFIG_FILE", "value": "/mig-parted-config/config.yaml"}
    if config_map is None:
        variable = {"name": "DEFAULT_CONFIG_FILE", "value": "/mig-parted-config/config-default.yaml"}
    source = {"name": config_map or "default-mig-parted-config", "optional": True}
    return restricted_pod(
        f"nvidia-mig-manager-{node}",
        node,
        labels={"app": "nvidia-mig-manager"},
        volumes=[{"name": "mig-parted-config", "configMap": source}],
        env=[variable],
        volumeMounts=[{"name": "mig-parted-config", "mountPath": "/mig-parted-config"}],
    )
