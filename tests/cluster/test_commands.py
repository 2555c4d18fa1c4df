"""The commands that look after a cluster, and the ways to log in to one."""

import sys
import sysconfig
from pathlib import Path

import pytest

from tests.cluster.cluster import STORAGE_CLASS
from tests.cluster.namespace import ACCOUNT
from tests.cluster.runs import left_behind, refused
from tests.support.pods import write_cpu_scenario, write_lab
from tests.support.product import ROOT, csv_rows, vgpubench
from vgpubench.cache import cache_root

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("cluster", "brisk")]


def files_on(volume):
    """Each file's inode and time, which change if it is copied again."""
    stats = {file: file.stat() for file in volume.rglob("*") if file.is_file()}
    return {file: (stat.st_ino, stat.st_ctime_ns) for file, stat in stats.items()}


def test_doctor_passes_with_exec_credentials_and_leaves_nothing(namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(namespace.exec_kubeconfig()))
    write_lab(nodes=["node1", "node2"], context="test")

    report = vgpubench("doctor").stdout

    assert f"namespace {namespace.name}" in report
    assert "the cluster removes what a killed run leaves" in report
    assert "pods/exec" in {request.resource for request in namespace.requests()}
    assert left_behind(namespace) == refused(namespace) == []


def test_a_volume_is_provisioned_keeps_the_model_and_is_torn_down(cluster, namespace, tiny_resnet):
    volume = cluster.add_volume("node1")
    write_lab(nodes="node1", storage_class=STORAGE_CLASS, storage_gb=5)
    scenario = write_cpu_scenario(count=2, weights=tiny_resnet)
    assert "a volume of 5 GB" in vgpubench("provision", scenario, "--dry-run").stdout
    assert left_behind(namespace) == []

    assert "node1 is ready" in vgpubench("provision", scenario).stdout
    provisioned = files_on(volume)
    vgpubench("run", scenario, "--results", "both")
    after_one_run = files_on(volume)
    vgpubench("run", scenario, "--results", "both")

    assert csv_rows("--results", "both")[0]["repeats"] == "2"
    assert provisioned
    assert provisioned.items() < after_one_run.items()
    assert files_on(volume) == after_one_run
    assert [name.split()[0] for name in left_behind(namespace)] == ["Job", "PersistentVolumeClaim"]
    assert "stays for 7.0 days" in vgpubench("status").stdout

    vgpubench("teardown", "--yes")

    assert "nothing of ours" in vgpubench("status").stdout
    assert left_behind(namespace) == refused(namespace) == []


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the stand-in image has Python 3.11")
def test_inside_a_pod_its_service_account_is_used(cluster, namespace):
    write_lab(nodes="node1")
    scenario = write_cpu_scenario()
    vgpubench("provision", scenario)  # a pod can download nothing, so it is given what this puts in the cache
    files = {f"/app/{name}": ROOT / name for name in ("vgpubench", "scenarios", "templates", "playbooks")}
    files |= {f"/given/{name}": Path(name) for name in ("lab.yaml", scenario)}
    files |= {f"/given/cache/kubernetes/{entry.name}": entry for entry in cache_root().glob("kubernetes/packages-*/")}
    files["/packages"] = Path(sysconfig.get_path("purelib"))
    environment = {"PYTHONPATH": "/app:/packages", "HOME": "/tmp", "VGPUBENCH_CACHE": "/tmp/given/cache"}
    cluster.add_image("stand-in/controller:1", files, environment)
    controller = namespace.start_pod(
        "controller", image="stand-in/controller:1", command=["sleep", "infinity"], serviceAccountName=ACCOUNT
    )

    script = f"cp -r /given /tmp && cd /tmp/given && python3 -m vgpubench provision {scenario}"
    done = namespace.kubectl("exec", "controller", "--", "sh", "-c", script)

    assert "node1 is ready" in done.stdout
    assert left_behind(namespace, controller) == refused(namespace) == []
