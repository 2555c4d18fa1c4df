"""Tenants in real pods: what they are given, how files reach them, and what happens when they end."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from tests.cluster.cluster import STORAGE_CLASS
from tests.cluster.images import TRITON_IMAGE
from tests.cluster.kubectl import new_object
from tests.support.pods import deploy, names_in, opened_platform, pod_of, run_in, write_cpu_scenario, write_lab
from tests.support.product import vgpubench, wait_for
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.software import ContainerSetup, ExtraPackage, ExtraPackages, ImageRecipe, Software
from vgpubench.hosts.tenants import AgentEnded, Unreachable
from vgpubench.platforms.kubernetes.bundles import HOLDERS_REQUIREMENTS
from vgpubench.schema.base import Cause
from vgpubench.schema.control import Control, Stage
from vgpubench.spec.files import load_scenario

pytestmark = pytest.mark.usefixtures("cluster", "namespace")


@pytest.fixture
def model():
    folder = Path("a model é").absolute()
    folder.mkdir()
    (folder / "weights").write_bytes(os.urandom(5_000_000))
    return folder


def has_arrived(namespace, role, model, path):
    digest = hashlib.sha256((model / "weights").read_bytes()).hexdigest()
    return run_in(namespace, role, "sha256sum", f"{path}/weights").startswith(digest)


def next_status(link):
    """Poll as a campaign does, until the agent has written a status."""

    def poll():
        try:
            return link.exchange(Control(beat=time.monotonic_ns())).status
        except Unreachable:
            return None

    return wait_for(poll)


def loss_of(link):
    def poll():
        try:
            next_status(link)
        except AgentEnded as loss:
            return loss

    return wait_for(poll)


@pytest.mark.slow
def test_tenants_are_guaranteed_their_own_cores_and_get_a_model_that_was_sent_once(namespace, model, capsys):
    write_lab(nodes="node1", labels={"team": "x"}, annotations={"example.com/note": "$(HOME)"})

    with opened_platform() as platform:
        with deploy(platform, write_cpu_scenario(count=2)) as deployment:
            paths = [tenant.link.upload(model) for tenant in deployment.tenants]
            for tenant in deployment.tenants:
                tenant.link.start()
                next_status(tenant.link)
            pod = pod_of(namespace, "tenant2")
            cores = [
                run_in(
                    namespace, role, "sh", "-c", "grep Cpus_allowed_list /proc/$(cat /work/agent/pid)/status"
                ).split()
                for role in ("tenant1", "tenant2")
            ]
            assert has_arrived(namespace, "tenant2", model, paths[1])
            assert run_in(namespace, "tenant2", "df", "--output=size", "-BG", "/dev/shm").split()[-1] == "2G"
            assert run_in(namespace, "tenant2", "sh", "-c", "id -u; echo $NVIDIA_VISIBLE_DEVICES").split() == [
                "1000",
                "void",
            ]
        assert [each["metadata"]["labels"]["vgpubench/role"] for each in namespace.get("pods")] == ["store"]
        with deploy(platform, write_cpu_scenario("next")) as deployment:
            assert has_arrived(namespace, "tenant1", model, deployment.tenants[0].link.upload(model))

    assert cores[0] != cores[1]
    assert pod["status"]["qosClass"] == "Guaranteed"
    assert pod["metadata"]["labels"]["team"] == "x"
    assert pod["metadata"]["annotations"]["example.com/note"] == "$(HOME)"
    assert capsys.readouterr().err.count("Copying a model é to node1") == 1
    assert names_in(namespace) == []


@pytest.mark.slow
def test_a_pod_that_is_evicted_fails_its_measurement_and_is_replaced_with_its_files(namespace, model):
    write_lab(nodes="node1")

    with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
        (tenant,) = deployment.tenants
        path = tenant.link.upload(model)
        tenant.link.start()
        next_status(tenant.link)
        name = pod_of(namespace, "tenant1")["metadata"]["name"]
        eviction = json.dumps(new_object("Eviction", name, "policy/v1"))
        namespace.kubectl("delete", "pod", pod_of(namespace, "store")["metadata"]["name"])
        namespace.kubectl(
            "create", f"--raw=/api/v1/namespaces/{namespace.name}/pods/{name}/eviction", "-f-", input=eviction
        )

        (check,) = deployment.checks_after(1)
        loss = loss_of(tenant.link)
        address = tenant.find_address()
        tenant.link.start()

        assert (check.outcome, check.cause, loss.cause) == ("fail", Cause.DISTURBANCE, Cause.DISTURBANCE)
        assert "was evicted: Eviction API" in check.detail
        assert address == pod_of(namespace, "tenant1")["status"]["podIP"]
        assert next_status(tenant.link)
        assert has_arrived(namespace, "tenant1", model, path)
        assert [check.outcome for check in deployment.checks_after(0)] == ["pass"]


@pytest.mark.slow
def test_an_agent_that_is_killed_is_started_anew_and_leaves_no_process_or_shared_memory(namespace):
    write_lab(nodes="node1")

    with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
        link = deployment.tenants[0].link
        link.start()
        next_status(link)
        orphan = "VGPUBENCH_AGENT_FOLDER=/work/agent sleep 999 >/dev/null 2>&1 & echo $!"
        leave = f"{orphan}; touch /dev/shm/$(cat /etc/hostname)-1; kill -9 $(cat /work/agent/pid)"
        process_id = run_in(namespace, "tenant1", "sh", "-c", leave).strip()

        loss = loss_of(link)
        link.start()

        assert (str(loss), loss.cause) == ("the agent ended with status -9", Cause.OUT_OF_MEMORY)
        assert next_status(link)
        assert run_in(namespace, "tenant1", "ls", "/dev/shm") == ""
        assert process_id not in run_in(namespace, "tenant1", "ls", "/proc").split()


@pytest.mark.slow
def test_work_beside_the_agent_shows_as_throttling(namespace):
    write_lab({"vm": {"vcpus": 1, "memory_gb": 2}}, nodes="node1")
    spin = "for each in 1 2 3 4; do timeout 600 sh -c 'while :; do :; done' >/dev/null 2>&1 & done"

    with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
        link = deployment.tenants[0].link
        link.start()
        next_status(link)
        run_in(namespace, "tenant1", "sh", "-c", spin)

        def fails():
            link.exchange(Control(beat=1, number=0, stage=Stage.UNDER_LOAD))
            time.sleep(2)
            run_in(namespace, "tenant1", "sh", "-c", "echo '{\"stage\": 3}' >/work/agent/status.json")
            link.exchange(Control(beat=2, number=0, stage=Stage.TIMED))
            return [check for check in deployment.checks_after(2) if check.outcome == "fail"]

        run_in(namespace, "tenant1", "sh", "-c", "kill -STOP $(cat /work/agent/pid)")  # we write its status
        (check,) = wait_for(fails)

    assert check.name == "unthrottled"


@pytest.mark.slow
def test_where_pods_cannot_reach_the_store_they_get_files_through_the_api_server(namespace, model, capsys):
    write_lab(nodes="node1")

    with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
        stop_server = "kill $(grep -l 'store_serve[r]' /proc/[0-9]*/cmdline | cut -d/ -f3)"
        run_in(namespace, "store", "sh", "-c", stop_server)

        assert has_arrived(namespace, "tenant1", model, deployment.tenants[0].link.upload(model))

    assert "our pods on node1 cannot reach each other" in capsys.readouterr().err


@pytest.mark.slow
def test_a_copy_that_cannot_be_made_is_refused_before_it_begins(namespace, model, monkeypatch):
    write_lab(nodes="node1")
    monkeypatch.setattr("vgpubench.platforms.kubernetes.store._LARGE_BYTES", 1000)

    with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
        link = deployment.tenants[0].link
        monkeypatch.setattr("vgpubench.platforms.kubernetes.store._FREE_PART_OF_A_NODE", 1)
        with pytest.raises(VgpubenchError, match=r"node1 lacks .* for a model é.*`kubernetes.storage_class`"):
            link.upload(model)

        monkeypatch.setattr("vgpubench.platforms.kubernetes.store._FREE_PART_OF_A_NODE", 0)
        run_in(namespace, "tenant1", "mkdir", "--mode=500", "/store/files")
        with pytest.raises(VgpubenchError, match=r"Cannot make room for a model é on .*Permission denied"):
            link.upload(model)

        run_in(namespace, "tenant1", "rmdir", "/store/files")
        assert has_arrived(namespace, "tenant1", model, link.upload(model))


@pytest.mark.slow
def test_a_volume_keeps_files_for_the_next_run_until_teardown(cluster, namespace, model, capsys):
    cluster.add_volume("node2")
    write_lab(nodes="node2", storage_class=STORAGE_CLASS, storage_gb=5, keep_days=2)
    scenario = write_cpu_scenario(count=2)

    assert "node2 is ready" in vgpubench("provision", scenario).stdout
    for _ in range(2):
        with opened_platform() as platform, deploy(platform, scenario) as deployment:
            path = deployment.tenants[0].link.upload(model)
            assert has_arrived(namespace, "tenant2", model, path)
            deployment.tenants[1].link.start()
            next_status(deployment.tenants[1].link)
    status = vgpubench("status").stdout
    vgpubench("teardown", "--yes")

    assert capsys.readouterr().err.count("Copying") == 1
    assert "stays for 2.0 days" in status
    assert names_in(namespace) == []


@pytest.mark.slow
def test_a_volume_that_no_run_uses_ends_by_itself(cluster, namespace):
    cluster.add_volume("node1")
    write_lab(nodes="node1", storage_class=STORAGE_CLASS, storage_gb=5, keep_days=0.0001, timeout_s=10)

    vgpubench("provision", write_cpu_scenario())

    assert len(names_in(namespace, "pvc")) == 1
    wait_for(lambda: not names_in(namespace))


def test_a_failed_pull_is_named_with_the_mend(namespace):
    write_lab({"container": {"triton_image": "registry.invalid/triton", "triton_tag": "1"}}, nodes="node1")

    refusal = vgpubench("provision", write_cpu_scenario(), status=1).stderr

    assert "on node1 cannot pull registry.invalid/triton:1" in refusal
    assert "`kubernetes.pull_secret`" in refusal
    assert names_in(namespace) == []


@pytest.mark.slow
def test_a_pending_pod_is_named_with_the_mend_and_the_next_node_is_taken(namespace, capsys):
    namespace.start_pod("stranger", node="node1", resources={"requests": {"cpu": "500m"}})
    scenario = write_cpu_scenario()

    write_lab(nodes="node1")
    with opened_platform() as platform, pytest.raises(VgpubenchError) as refusal, deploy(platform, scenario):
        pass
    write_lab()
    with opened_platform() as platform, deploy(platform, scenario) as deployment:
        assert deployment.tenants[0].info.host == "node2"

    assert "stays pending: 0/2 nodes are available: 1 Insufficient cpu" in str(refusal.value)
    assert "Make the tenants smaller with `vm`" in str(refusal.value)
    assert "node1 is passed over" in capsys.readouterr().err
    assert names_in(namespace) == ["stranger"]


@pytest.mark.slow
def test_two_users_of_one_namespace_and_node_keep_apart(namespace, monkeypatch, tmp_path):
    write_lab({"vm": {"vcpus": 1, "memory_gb": 1}}, nodes="node1")
    scenario = write_cpu_scenario()

    with opened_platform() as first, deploy(first, scenario):
        of_the_first = names_in(namespace)
        own_status = vgpubench("status").stdout
        own_teardown = vgpubench("teardown", "--yes", status=1).stderr
        monkeypatch.setenv("VGPUBENCH_CACHE", str(tmp_path / "another user"))
        with opened_platform() as second, deploy(second, scenario):
            cores = [pod["metadata"]["annotations"].get("vgpubench/cores") for pod in namespace.get("pods")]
        others_status = vgpubench("status").stdout
        vgpubench("teardown", "--yes")

        assert names_in(namespace) == of_the_first
    assert len(set(filter(None, cores))) == 2
    assert "a run is going, with 2 pods on node1" in own_status
    assert "a run is still going" in own_teardown
    assert "nothing of ours" in others_status


class WithExtras(Software):
    """It needs a package that the image lacks and one that it has, and builds engines."""

    def images(self):
        packages = (ExtraPackage("idna", "not a requirement", "idna"), ExtraPackage("pip", "not a requirement"))
        extra = ExtraPackages("/opt/extra", packages)
        return [ImageRecipe(TRITON_IMAGE, HOLDERS_REQUIREMENTS, "this test", extra_packages=extra)]

    def in_container(self, image_tag, on_gpu):
        return ContainerSetup(engines="1")


@pytest.mark.slow
def test_a_pod_gets_the_packages_that_its_image_lacks_and_the_engines_of_earlier_pods(namespace, monkeypatch):
    monkeypatch.setattr("vgpubench.platforms.kubernetes.node_tenants.uses_gpu", lambda *_: True)
    write_lab(nodes="node1")
    scenario = load_scenario(write_cpu_scenario())

    with opened_platform() as platform:
        with platform.deploy(scenario, WithExtras()) as deployment:
            engine = f"{deployment.tenants[0].engines}/resnet50"
            run_in(namespace, "tenant1", "sh", "-c", f"mkdir -p {engine} && echo built >{engine}/plan")
            deployment.checks_after(0)
        with platform.deploy(scenario, WithExtras()) as deployment:
            deployment.checks_before()
            deployment.tenants[0].link.start()

            assert run_in(namespace, "tenant1", "cat", f"{engine}/plan") == "built\n"
            run_in(namespace, "tenant1", "env", "PYTHONPATH=/opt/extra", "python3", "-c", "import idna")
