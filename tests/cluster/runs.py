"""What the whole runs share: a workload, and ways to look at a run from the nodes and from the API server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.cluster.cluster import Cluster
from tests.cluster.kubectl import Object
from tests.cluster.namespace import Namespace
from tests.rehearsal.test_faults import about_to_time
from tests.support.product import wait_for

_KINDS = "pods,jobs,persistentvolumeclaims"
"""All that the shipped Role can create."""
_LOADGEN_LOG = "*/lib/kubelet/pods/*/volumes/kubernetes.io~empty-dir/work/agent/*/mlperf_log_detail.txt"


def single_stream(weights: Path) -> Object:
    """A workload with no rate to find and no bound to keep, whose runs count however busy the cores are."""
    return {"model": "resnet50", "weights": weights, "modes": "single-stream", "precision": "fp32"}


def output() -> str:
    """What the command in the background has printed."""
    return Path("output.txt").read_text()


@contextmanager
def held_in_timed_run(run: psutil.Popen, cluster: Cluster, results_before: int) -> Iterator[None]:
    """Suspend the controller once LoadGen has begun to time the next result, so that a fault cannot come too late."""

    def is_being_timed() -> bool:
        assert run.poll() is None, output()
        try:
            return about_to_time(results_before) and any(cluster.folder.glob(_LOADGEN_LOG))
        except FileNotFoundError:
            return False

    wait_for(is_being_timed, 400)
    run.suspend()
    try:
        yield
    finally:
        if run.poll() is None:
            run.resume()


def left_behind(namespace: Namespace, *others: Object) -> list[str]:
    """The namespace's objects, but for `others`."""
    theirs = {thing["metadata"]["uid"] for thing in others}
    found = [thing for thing in namespace.get(_KINDS) if thing["metadata"]["uid"] not in theirs]
    return [f"{thing['kind']} {thing['metadata']['name']}" for thing in found]


def pods_on_disk(cluster: Cluster) -> set[str]:
    """The ids of the pods whose files the kubelets still hold."""
    return {folder.name for folder in cluster.folder.glob("*/lib/kubelet/pods/*")}


def refused(namespace: Namespace) -> list[object]:
    """The user's requests that the Role does not allow."""
    return [request for request in namespace.requests() if request.code == 403]
