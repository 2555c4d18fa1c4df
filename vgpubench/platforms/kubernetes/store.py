"""A node's store: the one place to which files travel through the API server."""

import secrets
import threading
from collections.abc import Iterator

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import CommandResult
from vgpubench.hosts.software import ImageRecipe
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.bundles import Bundle
from vgpubench.platforms.kubernetes.in_pod.archive import pack
from vgpubench.platforms.kubernetes.in_pod.store_client import NO_CONNECTION
from vgpubench.platforms.kubernetes.launcher import Launcher
from vgpubench.platforms.kubernetes.manifests import PodPlan
from vgpubench.platforms.kubernetes.nodes import GB
from vgpubench.platforms.kubernetes.ownership import Run
from vgpubench.platforms.kubernetes.pod import Pod, PodEnded
from vgpubench.platforms.kubernetes.pod_facts import read_facts
from vgpubench.platforms.kubernetes.tools import STORE, tool
from vgpubench.platforms.kubernetes.volumes import claim_volume
from vgpubench.progress import Progress, Update

_FREE_PART_OF_A_NODE = 0.15
"""With less free disk, a kubelet deletes images and evicts pods, also those of others."""
_LARGE_BYTES = 256 << 20
"""Smaller bundles, such as the agent, are copied whatever is free."""


class Store:
    """A small pod that stays for the whole run, while tenants come and go. Several threads may use it at once.

    With a storage class, it and the tenants mount the node's volume. Without one, tenants copy from it over the pods'
    network. Where a policy forbids that, each gets its files through the API server.
    """

    def __init__(
        self, cluster: Cluster, run: Run, launcher: Launcher, node: str, image: ImageRecipe, progress: Progress
    ) -> None:
        """Start its pod. Any image with our Python will do."""
        self.volume_claim = claim_volume(cluster, run, node, image.base)
        self._cluster = cluster
        self._launcher = launcher
        self._progress = progress
        self._plan = PodPlan("store", node, image, volume_claim=self.volume_claim)
        self._token = secrets.token_hex(32)
        self._lock = threading.Lock()
        self._copying_large = threading.Lock()
        self._present: set[str] = set()
        self._is_cut_off = False
        self._pod = self._start()
        self.node_facts = read_facts(self._pod, image)

    def bring(self, bundle: Bundle, pod: Pod) -> None:
        """Make sure that the bundle is in the store folder of a pod on this node."""
        if self.volume_claim is not None:
            self._put(bundle)
        elif bundle.size_bytes < _LARGE_BYTES:
            self._copy(bundle, pod)
        else:
            with self._copying_large:  # so that each copy's room is known before it begins
                if not self._is_cut_off:
                    self._put(bundle)
                if self._needs_copy(bundle, pod):
                    self._copy(bundle, pod)

    def _copy(self, bundle: Bundle, pod: Pod) -> None:
        if not self._is_cut_off:
            result = self._ask(pod, self._put(bundle), "get", bundle.name)
            if not result.ok and self._pod.ending() is not None:
                result = self._ask(pod, self._put(bundle), "get", bundle.name)
            if result.status != NO_CONNECTION:
                result.check(f"copy {bundle.title}")
                return
            self._note_cut_off(result)
        self._send(bundle, pod)

    def keep_new(self, parent: str, pod: Pod) -> None:
        """Keep for other pods what a pod has made in this folder of its store. A failure costs only time."""
        if self.volume_claim is None and not self._is_cut_off:
            self._ask(pod, self._pod, "put-new", parent)

    def hand_out(self, parent: str, pod: Pod) -> None:
        """Give a pod those of the kept folders that it lacks."""
        if self.volume_claim is None and not self._is_cut_off:
            self._ask(pod, self._pod, "get-all", parent)

    def _start(self) -> Pod:
        pod = Pod(self._cluster, self._launcher.start(self._plan))
        if self.volume_claim is None:
            serving = pod.feed(tool("store_server", STORE, pod.address), self._token_line)
            serving.check(f"run the python3 of {self._plan.image.base}")
        return pod

    def _token_line(self) -> list[bytes]:
        """The token travels as input, since a command's arguments stand in the API server's logs."""
        return [f"{self._token}\n".encode()]

    def _put(self, bundle: Bundle) -> Pod:
        """Send a bundle unless the store has it, and return the store's pod. One that has ended is replaced."""
        with self._lock:
            try:
                self._cluster.patiently(self._pod.raise_if_ended)
                if bundle.name not in self._present:
                    self._send(bundle, self._pod)
            except PodEnded:
                self._present.clear()
                self._pod.delete()
                self._pod = self._start()
                self._send(bundle, self._pod)
            self._present.add(bundle.name)
            return self._pod

    def _ask(self, pod: Pod, store: Pod, action: str, folder: str) -> CommandResult:
        command = tool("store_client", STORE, store.address, action, folder)
        return pod.feed(command, self._token_line)

    def _note_cut_off(self, result: CommandResult) -> None:
        with self._lock:
            if not self._is_cut_off:
                self._progress.warn(
                    f"our pods on {self._plan.node} cannot reach each other ({result.err.strip()}), so each gets its "
                    "files through the API server. Allow that traffic, or set `kubernetes.storage_class`."
                )
            self._is_cut_off = True

    def _needs_copy(self, bundle: Bundle, pod: Pod) -> bool:
        """Whether the pod lacks the bundle. Raises `VgpubenchError` if there is no room for it."""
        size_bytes = bundle.size_bytes
        fills_the_node = self.volume_claim is None and size_bytes >= _LARGE_BYTES
        kept_free = _FREE_PART_OF_A_NODE if fills_the_node else 0
        command = tool("files", "has-room", f"{STORE}/{bundle.name}", str(size_bytes), str(kept_free))
        lacking = pod.run(command).check(f"make room for {bundle.title}").text
        if lacking == "present":
            return False
        if int(lacking) == 0:
            return True
        mend = f"Each tenant has a copy, and {_FREE_PART_OF_A_NODE:.0%} must stay free. Set `kubernetes.storage_class`."
        if self.volume_claim is not None:
            mend = "`vgpubench teardown` empties the volume, and `kubernetes.storage_gb` sets its size."
        raise VgpubenchError(f"{pod.node} lacks {int(lacking) / GB:.1f} GB of disk for {bundle.title}. {mend}")

    def _send(self, bundle: Bundle, pod: Pod) -> None:
        if not self._needs_copy(bundle, pod):
            return
        folder = f"{STORE}/{bundle.name}"
        with self._progress.task(f"Copying {bundle.title} to {pod.node}") as update:
            result = pod.feed(tool("files", "receive", folder), lambda: _with_progress(bundle, update))
        result.check(f"copy {bundle.title}")


def _with_progress(bundle: Bundle, update: Update) -> Iterator[bytes]:
    total_bytes = bundle.size_bytes
    sent_bytes = 0
    for chunk in pack(bundle.folder, bundle.files):
        pause(0)  # a lane must be able to stop in a copy of many minutes
        yield chunk
        sent_bytes += len(chunk)
        update(min(sent_bytes, total_bytes), total_bytes)
