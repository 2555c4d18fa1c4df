"""GPU scenarios in real pods, whose devices a real kubelet hands out. Only the plugin and NVML are stand-ins."""

import json
from contextlib import ExitStack, closing

import pytest

from tests.cluster.cluster import Cluster
from tests.cluster.kubectl import new_object
from tests.platforms.kubernetes.gpus.device_plugin import DevicePlugin
from tests.platforms.kubernetes.gpus.mig_manager import LABEL, MigManager, restricted_pod
from tests.platforms.kubernetes.gpus.nvidia import CONFIG, WHOLE, Gpus
from tests.support.pods import deploy, names_in, opened_platform, pod_of, run_in, write_cpu_scenario, write_lab
from tests.support.product import ROOT, counted, csv_rows, vgpubench

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TWO_SLICES = ["4g.40gb", "3g.40gb"]
REHEARSAL = {"rehearsal": True}


@pytest.fixture
def node(monkeypatch):
    """Makes a cluster of one node with these GPUs, and gives its plugin and the user's namespace."""
    with ExitStack() as held:

        def make(gpus):
            cluster = held.enter_context(Cluster(nodes=1))
            plugin = held.enter_context(closing(DevicePlugin(cluster, cluster.nodes[0], gpus)))
            namespace = cluster.new_namespace()
            monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
            return cluster, plugin, namespace

        yield make


def write_gpu_scenario(name, profiles, **keys):
    return write_cpu_scenario(name, gpu="a100-80gb", tenants=[{"profile": profile} for profile in profiles], **keys)


def given_to(namespace, role):
    return run_in(namespace, role, "printenv", "NVIDIA_VISIBLE_DEVICES").strip()


def test_a_split_avoids_the_gpu_of_another_pod_which_it_never_evicts_and_survives_a_deleted_pod(node):
    cluster, plugin, namespace = node(Gpus([["2g.20gb"] * 3] * 2, entry="all-2g.20gb"))
    cluster.apply(new_object("PriorityClass", "urgent", "scheduling.k8s.io/v1", value=1000))
    namespace.apply(restricted_pod("somebodys", "node1", resources={"limits": {"nvidia.com/mig-2g.20gb": 1}}))
    namespace.kubectl("wait", "pod/somebodys", "--for=condition=Ready", "--timeout=120s")
    (strangers_slice,) = plugin.allocations
    free_gpu = {"MIG-0", "MIG-2", "MIG-4"}
    if strangers_slice in free_gpu:
        free_gpu = {"MIG-100", "MIG-102", "MIG-104"}
    write_lab(REHEARSAL, priority_class="urgent")

    with opened_platform() as platform, deploy(platform, write_gpu_scenario("split", ["2g"] * 2)) as deployment:
        recorded = [tenant.info.device.uuid for tenant in deployment.tenants]
        assert recorded == [given_to(namespace, "tenant1"), given_to(namespace, "tenant2")]
        assert {*recorded, given_to(namespace, "holder")} == free_gpu

        namespace.kubectl("delete", "pod", pod_of(namespace, "tenant2")["metadata"]["name"])
        outcomes = {check.name: check.outcome for check in deployment.checks_before()}

        assert given_to(namespace, "tenant2") == recorded[1]
        assert outcomes == {"placement": "pass", "no-stranger": "pass"}

    assert names_in(namespace) == ["somebodys"]


@pytest.mark.usefixtures("brisk")
def test_a_study_reconfigures_the_node_for_its_split_and_leaves_it_as_it_was(node, tiny_resnet):
    gpus = Gpus([WHOLE] * 2, entry="all-disabled")
    cluster, plugin, namespace = node(gpus)
    namespace.grant(ROOT / "templates/kubernetes-reconfigure-role.yaml")
    write_lab(REHEARSAL, reconfigure=True, nodes="node1")
    whole = write_gpu_scenario("whole", ["whole"], weights=tiny_resnet, ruleset="quick")
    split = write_gpu_scenario("split", TWO_SLICES, weights=tiny_resnet, ruleset="quick")

    with MigManager(cluster, namespace, "node1", gpus) as manager:
        manager.publish = lambda resources: plugin.restart()
        vgpubench("run", whole, split)
        config = manager.config()

    rows = {row["scenario"]: row for row in csv_rows()}
    assert (rows["split"]["valid"], rows["split"]["whole_baseline"]) == ("true", "whole")
    result = next(record for record in counted("result") if record.scenario.name == "split")
    assert [tenant.device.uuid for tenant in result.tenants] in (["MIG-0", "MIG-4"], ["MIG-100", "MIG-104"])
    assert ("no-stranger", "unverified") in [(check.name, check.outcome) for check in result.jobs[0].checks]
    found = cluster.get("node", "node1")
    assert (found["metadata"]["labels"][LABEL], config) == ("all-disabled", CONFIG)
    assert not found["spec"].get("unschedulable")
    assert "vgpubench" not in json.dumps(found["metadata"])
    assert names_in(namespace) == ["nvidia-mig-manager-node1"]


@pytest.mark.usefixtures("brisk")
def test_time_sliced_tenants_are_measured_on_one_of_two_gpus(node, tiny_resnet):
    node(Gpus([WHOLE] * 2, replicas={"nvidia.com/gpu": 2}, rename=True))
    write_lab(REHEARSAL)

    vgpubench("run", write_gpu_scenario("s", ["whole"] * 2, sharing="time-slice", weights=tiny_resnet, ruleset="quick"))

    (result,) = counted("result")
    assert len({tenant.device.uuid for tenant in result.tenants}) == 1
    assert [(tenant.sharing.mode, tenant.share) for tenant in result.tenants] == [("time-slice", 0.5)] * 2


def test_doctor_and_explore_see_what_the_node_offers(node):
    node(Gpus([WHOLE, TWO_SLICES]))
    write_lab(REHEARSAL)

    doctor = vgpubench("doctor").stdout
    preview = vgpubench("explore", "--model", "resnet50", "--platform", "kubernetes", "--budget", "8h", "--dry-run")

    assert "1 × 3g.40gb as nvidia.com/mig-3g.40gb" in doctor
    assert "4g.40gb + 3g.40gb" in preview.stdout
    assert "7 × 1g.10gb" not in preview.stdout
