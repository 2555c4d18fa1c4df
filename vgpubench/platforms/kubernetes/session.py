"""All that one command holds in a cluster: its login, its run, and a store on each node that it has used."""

import threading
from collections import defaultdict

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.software import ImageRecipe
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import JOBS, PODS, labels_of
from vgpubench.platforms.kubernetes.bundles import Packages
from vgpubench.platforms.kubernetes.gpus.operator import GpuOperator
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.platforms.kubernetes.launcher import Launcher
from vgpubench.platforms.kubernetes.manifests import PodPlan
from vgpubench.platforms.kubernetes.nodes import lab_nodes
from vgpubench.platforms.kubernetes.ownership import OURS, RUN, Run
from vgpubench.platforms.kubernetes.pod import delete_pods
from vgpubench.platforms.kubernetes.store import Store
from vgpubench.progress import Progress, duration
from vgpubench.spec.lab import Lab


class Session:
    """It changes nothing in the cluster until a store is asked for. Several lanes may use it at once."""

    def __init__(self, settings: Kubernetes, lab: Lab, progress: Progress) -> None:
        self.lab = lab
        self.cluster = Cluster(settings)
        self.run = Run(self.cluster, progress)
        self.launcher = Launcher(self.cluster, self.run, progress)
        self.packages = Packages(lab.download_proxy, progress)
        self.gpus = GpuOperator(self.cluster, progress, self.run.id, self.run.has_ended)
        self.progress = progress
        self._stores: dict[str, Store] = {}
        self._store_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._pulled: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._has_begun = False

    def store(self, node: str, image: ImageRecipe) -> Store:
        """The node's store. It is started on first use. Afterwards the node has this image."""
        with self._lock:
            if not self._has_begun:
                self._remove_killed_runs()
                if self.cluster.settings.reconfigure:
                    self.gpus.restore_left_over(lab_nodes(self.cluster))
                self._has_begun = True
            store_lock = self._store_locks[node]
        with store_lock:
            if node not in self._stores:
                self._stores[node] = Store(self.cluster, self.run, self.launcher, node, image, self.progress)
            elif (node, image.base) not in self._pulled:
                # One pod pulls it. Many at once would exceed the kubelet's limit, and hold the GPUs meanwhile.
                delete_pods(self.cluster, [self.launcher.start(PodPlan("pull", node, image))])
            self._pulled.add((node, image.base))
            return self._stores[node]

    def close(self) -> None:
        """Remove all that this run has made, but for its volumes."""
        self.cluster.stop_waiting()
        try:
            self.run.close()
            if self._has_begun:
                delete_pods(self.cluster, self.cluster.find(PODS, self.run.labels))
        except VgpubenchError as error:
            lease = duration(self.cluster.settings.timeout_s)
            self.progress.warn(f"{str(error).rstrip('.')}. Whatever is left of this run ends by itself in {lease}.")
        finally:
            self.cluster.close()

    def _remove_killed_runs(self) -> None:
        """Their pods would hold the nodes until their lease ends."""
        for owner_job in self.run.dead_owner_jobs():
            self.cluster.delete(JOBS, owner_job)
        pods = self.cluster.find(PODS, OURS)
        delete_pods(self.cluster, [pod for pod in pods if self.run.is_dead(labels_of(pod).get(RUN, ""))])
