"""Logging in, and all that is refused before a pod runs. The API server and the scheduler are real."""

import json
import os
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.cluster.kubectl import new_object
from tests.support.pods import deploy, names_in, opened_platform, write_cpu_scenario, write_lab
from tests.support.product import vgpubench, wait_for
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.spec.files import load_scenario

pytestmark = pytest.mark.usefixtures("control_plane", "namespace")


def changed_kubeconfig(namespace, name, change):
    config = YAML(typ="safe").load(namespace.kubeconfig)
    change(config)
    Path(name).write_text(json.dumps(config))
    return name


@pytest.mark.slow
def test_the_kubeconfig_is_read_as_kubectl_reads_it(namespace, monkeypatch):
    def to_another_namespace(config):
        config["contexts"][0]["context"]["namespace"] = "other"
        config["contexts"][0]["name"] = config["current-context"] = "other"

    other = changed_kubeconfig(namespace, "other", to_another_namespace)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["missing", str(namespace.exec_kubeconfig()), other]))
    write_lab()

    assert vgpubench("status").stdout.strip().endswith(f"Kubernetes, namespace {namespace.name}: nothing of ours.")
    assert Cluster(Kubernetes(context="other")).namespace == "other"
    assert Cluster(Kubernetes(context="other", namespace="third")).namespace == "third"


def test_a_plug_in_is_run_again_when_its_credential_is_refused_and_only_then(namespace):
    version = "client.authentication.k8s.io/v1"
    token = YAML(typ="safe").load(namespace.kubeconfig)["users"][0]["user"]["token"]
    for name, text in {"first": "expired", "next": token}.items():
        status = {"token": text, "expirationTimestamp": "2020-01-01T00:00:00Z"}
        Path(name).write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    script = "cat first; cp next first; echo run >>runs"
    user = {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}
    write_lab(kubeconfig=changed_kubeconfig(namespace, "config", lambda config: config["users"][0].update(user=user)))

    assert "nothing of ours" in vgpubench("status").stdout
    assert Path("runs").read_text().split() == ["run", "run"]


@pytest.mark.slow
def test_each_fault_of_a_login_is_named(namespace):
    def user(**keys):
        return lambda config: config["users"][0].update(user=keys)

    def only_the_server(config):
        config["clusters"][0]["cluster"] = {"server": config["clusters"][0]["cluster"]["server"]}

    plug_in = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", "echo expired >&2; false"],
    }
    Path("no-config").write_text("- a list")
    faults = {
        "There is no file": {"kubeconfig": "missing"},
        "cannot be used": {"kubeconfig": "no-config"},
        "has no context 'prod'. Set `kubernetes.context` to one that it has: test.": {"context": "prod"},
        "expired. Log in": {"kubeconfig": changed_kubeconfig(namespace, "plug-in", user(exec=plug_in))},
        "Unauthorized. Log in": {"kubeconfig": changed_kubeconfig(namespace, "token", user(token="old"))},
        "is not trusted": {"kubeconfig": changed_kubeconfig(namespace, "no-ca", only_the_server)},
        "The cluster has no node gpu9": {"nodes": "gpu9"},
        "No node has the labels": {"selector": {"pool": "none"}},
    }
    for words, keys in faults.items():
        write_lab(**keys)
        assert words in vgpubench("doctor", status=1).stdout


def test_a_denied_verb_is_named_with_the_mend(control_plane, namespace):
    control_plane.add_made_up_node("gpu1")
    namespace.revoke_all()
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list"]}]
    namespace.grant({"kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": rules})
    write_lab()

    refusal = vgpubench("provision", write_cpu_scenario(), "--dry-run", status=1).stderr
    examined = vgpubench("doctor", status=1).stdout

    assert 'cannot create resource "pods"' in refusal
    assert "kubernetes-role.yaml" in refusal
    assert "you may not create pods, delete pods, get pods/exec, create pods/exec, create jobs" in examined


@pytest.mark.slow
def test_a_quota_is_named_with_the_mend_and_nothing_is_left(control_plane, namespace):
    control_plane.add_made_up_node("gpu1")
    namespace.apply(new_object("ResourceQuota", "small", spec={"hard": {"pods": "0"}}))
    wait_for(lambda: namespace.get("resourcequota", "small")["status"].get("used"))
    write_lab()

    refusal = vgpubench("provision", write_cpu_scenario(), status=1).stderr

    assert "exceeded quota: small" in refusal
    assert "Have the quota raised" in refusal
    assert names_in(namespace) == []


@pytest.mark.slow
def test_a_limit_range_is_met_if_it_can_be_and_named_if_not(control_plane, namespace):
    control_plane.add_made_up_node("gpu1")
    write_lab()

    def dry_run(**limits):
        namespace.apply(new_object("LimitRange", "range", spec={"limits": [{"type": "Container", **limits}]}))
        return vgpubench("provision", write_cpu_scenario(), "--dry-run", status=None)

    wait_for(lambda: "Have the namespace's LimitRange changed" in dry_run(min={"cpu": "8"}).stderr)
    wait_for(lambda: dry_run(min={"cpu": "100m"}, maxLimitRequestRatio={"memory": "2"}).returncode == 0)


@pytest.mark.slow
def test_nodes_that_take_no_pods_are_passed_over_and_each_other_is_a_place(control_plane):
    control_plane.add_made_up_node("a", taints=[{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}])
    control_plane.add_made_up_node("b", taints=[{"key": "team", "value": "x", "effect": "NoSchedule"}])
    control_plane.add_made_up_node("c", resources={"cpu": 8})
    control_plane.add_made_up_node("d")
    control_plane.kubectl("cordon", "d")
    scenario = write_cpu_scenario()

    def places(**keys):
        write_lab(**keys)
        with opened_platform() as platform:
            *named, _ = platform.places([load_scenario(scenario)], None)["pods"]
        return {place.name: place.likeness for place in named}

    wait_for(lambda: list(places()) == ["a", "c"])  # a new node is tainted for a moment
    tolerated = places(tolerations={"key": "team", "value": "x"})
    write_lab(nodes=["b", "d"])
    refusal = vgpubench("run", scenario, "--dry-run", status=1).stderr

    assert tolerated["a"] == tolerated["b"] != tolerated["c"]
    assert "b has the taint team, which `kubernetes.tolerations` lacks; d is cordoned" in refusal


@pytest.mark.slow
def test_scenarios_go_first_to_the_sort_of_node_that_can_host_them_all(control_plane):
    control_plane.add_made_up_node("a-small", resources={"cpu": 2})
    control_plane.add_made_up_node("b-large")
    scenarios = [load_scenario(write_cpu_scenario(f"{count} pods", count)) for count in (1, 4)]
    write_lab()
    wait_for(lambda: not any(node["spec"].get("taints") for node in control_plane.get("nodes")))

    with opened_platform() as platform:
        places = platform.places(scenarios, None)

    assert [place.name for place in places["1 pods"]] == ["b-large", "a-small", None]


@pytest.mark.slow
def test_tenants_cannot_take_turns_on_cores_or_span_more_nodes_than_there_are(control_plane):
    control_plane.add_made_up_node("a")
    write_lab()

    def refusal(**keys):
        return vgpubench("run", write_cpu_scenario(count=2, **keys), "--dry-run", status=1).stderr

    assert "tenants cannot take turns on the cores" in refusal(sharing="time-slice")
    assert "it needs 2 of the lab's nodes" in refusal(hosts=2)


@pytest.mark.slow
def test_a_dry_run_makes_nothing(control_plane, namespace):
    control_plane.add_made_up_node("a")
    write_lab(storage_class="fast", storage_gb=50, labels={"team": "x"})
    scenario = write_cpu_scenario()

    plan = wait_for(lambda: vgpubench("provision", scenario, "--dry-run", status=None).stdout)
    vgpubench("run", scenario, "--dry-run")

    assert "stand-in/tritonserver:embedded will be pulled on a" in plan
    assert "a volume of 50 GB from fast" in plan
    assert names_in(namespace) == []


@pytest.mark.slow
def test_a_storage_class_that_does_not_exist_is_named(control_plane, namespace):
    control_plane.add_made_up_node("a")
    wait_for(lambda: not control_plane.get("node", "a")["spec"].get("taints"))
    write_lab(storage_class="misspelt")

    with (
        opened_platform() as platform,
        pytest.raises(VgpubenchError) as refusal,
        deploy(platform, write_cpu_scenario()),
    ):
        pass
    vgpubench("teardown", "--yes")

    assert '"misspelt" not found. Check `kubernetes.storage_class`' in str(refusal.value)
    assert names_in(namespace) == []
