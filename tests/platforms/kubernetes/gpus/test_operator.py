"""The GPU Operator's labels and resources on a real API server and scheduler, as a user with the shipped roles."""

from contextlib import ExitStack, closing

import pytest
from ruamel.yaml import YAML

from tests.cluster.kubectl import new_object
from tests.platforms.kubernetes.gpus.mig_manager import LABEL, STATE, MigManager, restricted_pod
from tests.platforms.kubernetes.gpus.nvidia import CONFIG, SEVEN, SPLIT, WHOLE, Gpus, scenario_of
from tests.platforms.kubernetes.gpus.starter import Node as Starter
from tests.support.product import ROOT, wait_for
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import NODES, PODS
from vgpubench.platforms.kubernetes.gpus.assignments import assign
from vgpubench.platforms.kubernetes.gpus.changes import gpus_now
from vgpubench.platforms.kubernetes.gpus.operator import GpuOperator
from vgpubench.platforms.kubernetes.gpus.reconfiguring import Reconfigurer
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.platforms.kubernetes.nodes import why_closed
from vgpubench.platforms.kubernetes.priority import GpuPriority
from vgpubench.progress import Progress
from vgpubench.spec.parsing import parse_keys

GPU = "nvidia.com/gpu"


class Lab:
    """One made-up node, `gpu1`, and the product's login to its cluster."""

    def __init__(self, control_plane, namespace, held):
        self.admin = control_plane
        self.namespace = namespace
        self.api = held.enter_context(closing(Cluster(Kubernetes(reconfigure=True, nodes="gpu1"))))
        self.ended_runs = set()
        self._held = held

    def add_node(self, gpus, **manager_options):
        self.admin.add_made_up_node("gpu1", gpus.labels(), gpus.resources())
        self.manager = self._held.enter_context(MigManager(self.admin, self.namespace, "gpu1", gpus, **manager_options))
        self.at_first = self.state()

    def node(self):
        return self.api.get(NODES, "gpu1")

    def state(self):
        """All that we could leave behind."""
        node = self.node()
        annotations = node["metadata"].get("annotations")
        return node["metadata"]["labels"], annotations, self.is_cordoned(), gpus_now(node), self.manager.config()

    def is_cordoned(self):
        return self.node()["spec"].get("unschedulable", False)

    def operator(self, run_id="run"):
        return GpuOperator(self.api, Progress(), run_id, self.ended_runs.__contains__)

    def placed(self, profiles, run_id="run"):
        return self.operator(run_id).placed(scenario_of(profiles), self.node(), Starter(self.manager.gpus))

    def crash_during(self, profiles):
        """Leave the node as a run that is killed does."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Reconfigurer, "restore", lambda *_: None)
            with self.placed(profiles, run_id="crashed"):
                pass

    def start_gpu_pod(self, resource):
        self.namespace.apply(restricted_pod("somebodys", "gpu1", resources={"limits": {resource: 1}}))


@pytest.fixture
def lab(control_plane, namespace, monkeypatch):
    monkeypatch.setattr("vgpubench.platforms.kubernetes.gpus.mig_manager.POLL_S", 0.02)
    monkeypatch.setattr("vgpubench.platforms.kubernetes.gpus.mig_manager._RETRY_S", 0)
    namespace.grant(ROOT / "templates/kubernetes-reconfigure-role.yaml")
    with ExitStack() as held:
        yield Lab(control_plane, namespace, held)


def test_the_scheduler_finds_room_for_what_tenants_ask_and_for_no_more(control_plane, namespace):
    cases = {
        "whole": (Gpus([WHOLE] * 2, "single"), ["whole"] * 2, None),
        "single": (Gpus([SEVEN], "single"), SEVEN, None),
        "mixed": (Gpus([SPLIT]), SPLIT, None),
        "time-sliced": (Gpus([WHOLE], replicas={GPU: 2}), ["whole"] * 2, "time-slice"),
        "mps-renamed": (Gpus([WHOLE], sharing="mps", replicas={GPU: 2}, rename=True), ["whole"] * 2, "mps"),
        "shared-single": (Gpus([["7g.80gb"]], "single", replicas={GPU: 2}), ["7g"] * 2, "time-slice"),
        "shared-mixed": (
            Gpus([["3g.40gb"]], replicas={"nvidia.com/mig-3g.40gb": 2}, rename=True),
            ["3g"] * 2,
            "time-slice",
        ),
    }
    for name, (gpus, _, _) in cases.items():
        control_plane.add_made_up_node(name, gpus.labels(), gpus.resources())
    with closing(Cluster(Kubernetes())) as api:
        nodes = {node["metadata"]["name"]: node for node in api.find(NODES)}
        operator = GpuOperator(api, Progress(), "run", bool)
        pods = []
        for name, (_, profiles, sharing) in cases.items():
            scenario = scenario_of(profiles, sharing=sharing)
            assert [other for other in cases if operator.obstacle(scenario, nodes[other]) is None] == [name]
            assignments = assign(scenario, gpus_now(nodes[name]))
            for position, assignment in enumerate([*assignments, assignments[-1]]):
                pod = restricted_pod(f"{name}-{position}", None, resources={"limits": assignment.request.resources})
                pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": name}
                pods.append(pod)
    namespace.apply(*pods)

    def once_only_the_extra_pods_wait():
        """At first the scheduler may also refuse a pod because its node is new."""
        waiting = [pod for pod in namespace.get("pods") if "nodeName" not in pod["spec"]]
        lack_a_gpu = all("Insufficient nvidia.com/" in str(pod["status"]) for pod in waiting)
        return waiting if lack_a_gpu and len(waiting) <= len(cases) else None

    unplaced = wait_for(once_only_the_extra_pods_wait)
    assert sorted(pod["spec"]["nodeSelector"]["kubernetes.io/hostname"] for pod in unplaced) == sorted(cases)
    assert {request.verb for request in namespace.requests()} == {"list"}


def test_a_layout_is_added_applied_and_taken_back_without_a_trace(lab):
    lab.add_node(Gpus([WHOLE] * 2, entry="all-disabled"))
    lab.manager.stale_reads = 2

    with lab.placed(SPLIT) as placement:
        profiles = [tenant.profile.name for tenant in placement.tenants]
        config = lab.manager.config()
        assert lab.is_cordoned()
        assert why_closed(lab.node(), lab.api.settings) is None
        assert why_closed(lab.node(), Kubernetes()) == "gpu1 is cordoned"
        whole_gpu_obstacle = lab.operator().obstacle(scenario_of(["whole"]), lab.node())
        obstacle_for_another_run = lab.operator("another").obstacle(scenario_of(SPLIT), lab.node())

    assert profiles == SPLIT
    assert set(CONFIG.splitlines()) < set(config.splitlines())
    assert whole_gpu_obstacle is None
    assert "has changed the layout of gpu1" in obstacle_for_another_run
    assert lab.state() == lab.at_first


@pytest.mark.slow
@pytest.mark.parametrize("config_map", ["default-mig-parted-config", None], ids=["the operator's", "generated"])
def test_a_configuration_that_is_not_the_clusters_own_is_used_as_it_is(lab, config_map):
    lab.add_node(Gpus([SEVEN], "single", entry="all-1g.10gb"), config_map=config_map)

    with lab.placed(["whole"]) as placement:
        assert placement.tenants[0].devices[0].uuid == "GPU-0"
    outcomes = {check.name: check.outcome for check in lab.operator().doctor([lab.node()], [scenario_of(["3g"] * 2)])}

    assert lab.manager.asked_for == ["all-disabled", "all-1g.10gb"]
    assert lab.state() == lab.at_first
    assert "name that in `migManager.config.name`" in lab.operator().obstacle(scenario_of(["3g"] * 2), lab.node())
    assert outcomes == {
        "Kubernetes, rights to reconfigure": "pass",
        "gpu1, GPUs": "pass",
        "gpu1, board": "pass",
        "gpu1, MIG manager": "warn",
        "Kubernetes, GPUs for s": "warn",
    }


def test_a_node_whose_gpus_another_pod_uses_is_not_touched(lab):
    lab.add_node(Gpus([WHOLE] * 2, entry="all-disabled"))
    lab.start_gpu_pod(GPU)

    with pytest.raises(VgpubenchError, match=f"used by {lab.namespace.name}/somebodys"), lab.placed(SPLIT):
        pass

    assert "patch" not in {request.verb for request in lab.namespace.requests()}


@pytest.mark.slow
def test_a_pod_that_arrives_just_before_the_cordon_keeps_its_gpu(lab, monkeypatch):
    lab.add_node(Gpus([WHOLE] * 2, entry="all-disabled"))
    monkeypatch.setattr("vgpubench.platforms.kubernetes.gpus.reconfiguring.pause", lambda _: lab.start_gpu_pod(GPU))

    with pytest.raises(VgpubenchError, match="somebodys"), lab.placed(SPLIT):
        pass

    assert (lab.manager.asked_for, lab.state()) == ([], lab.at_first)


@pytest.mark.slow
def test_pods_with_gpus_get_a_priority_class_that_evicts_nobody(control_plane, namespace, request):
    request.addfinalizer(lambda: control_plane.kubectl("delete", "priorityclasses", "urgent", "vgpubench", check=False))
    control_plane.apply(new_object("PriorityClass", "urgent", "scheduling.k8s.io/v1", value=9, globalDefault=True))

    def class_for(labs_class):
        with closing(Cluster(Kubernetes())) as api:
            priority = GpuPriority(labs_class, lambda pod: api.create(PODS, pod, dry_run=True), Progress())
            return priority.harmless(restricted_pod("holder", None))["spec"].get("priorityClassName")

    with pytest.raises(VgpubenchError, match="default priority class would evict"):
        class_for("urgent")
    control_plane.apply(list(YAML(typ="safe").load_all(ROOT / "templates/kubernetes-role.yaml"))[-1])
    assert class_for("urgent") == class_for(None) == "vgpubench"


def test_only_nodes_that_the_lab_names_may_be_reconfigured():
    with pytest.raises(InputError, match="name the nodes that may be changed"):
        parse_keys(Kubernetes, {"reconfigure": True})


def test_the_old_success_is_not_taken_for_that_of_a_change_that_fails(lab):
    lab.add_node(Gpus([WHOLE], entry="all-disabled"))
    lab.manager.fails = {"all-1g.10gb"}

    with pytest.raises(VgpubenchError, match=r"failed to apply all-1g\.10gb\. See the log"), lab.placed(SEVEN):
        pass

    assert lab.state() == lab.at_first


def test_after_a_crash_teardown_restores_the_layout_once_nobody_uses_it(lab):
    lab.add_node(Gpus([WHOLE], entry="all-disabled"))
    lab.crash_during(SPLIT)
    assert not lab.operator().teardown([lab.node()]).listing
    lab.ended_runs.add("crashed")
    lab.start_gpu_pod("nvidia.com/mig-1g.10gb")

    (status,) = lab.operator().status([lab.node()])
    with pytest.raises(VgpubenchError, match="somebodys, so its earlier layout cannot be restored"):
        lab.operator().teardown([lab.node()]).remove()
    lab.namespace.kubectl("delete", "pod", "somebodys", "--force")
    lab.manager.fails = {"all-disabled"}
    with pytest.raises(VgpubenchError, match="failed to apply all-disabled"):
        lab.operator().teardown([lab.node()]).remove()
    lab.manager.fails = set()
    lab.operator().teardown([lab.node()]).remove()

    assert "`vgpubench teardown` restores it" in status
    assert lab.state() == lab.at_first


@pytest.mark.slow
def test_after_a_crash_the_next_run_restores_the_layout(lab):
    lab.add_node(Gpus([WHOLE], entry="all-disabled"))
    lab.crash_during(SPLIT)
    lab.ended_runs.add("crashed")

    lab.operator().restore_left_over([lab.node()])

    assert lab.state() == lab.at_first


@pytest.mark.slow
def test_a_layout_that_somebody_has_chosen_meanwhile_stays(lab):
    lab.add_node(Gpus([WHOLE], entry="all-disabled"))

    with lab.placed(SPLIT):
        lab.admin.kubectl("label", "node", "gpu1", f"{LABEL}=all-balanced", "--overwrite")

    labels, annotations, _, _, config = lab.state()
    assert (labels[LABEL], annotations, config) == ("all-balanced", lab.at_first[1], CONFIG)


@pytest.mark.slow
def test_a_layout_that_could_not_be_restored_is_not_changed(lab):
    lab.add_node(Gpus([WHOLE], entry="all-disabled"))
    lab.admin.kubectl("label", "node", "gpu1", f"{STATE}=failed", "--overwrite")

    assert "could not be restored" in lab.operator().obstacle(scenario_of(SEVEN), lab.node())


@pytest.mark.slow
def test_without_the_labs_word_or_the_rights_nothing_is_changed(control_plane, namespace):
    gpus = Gpus([WHOLE], entry="all-disabled")
    control_plane.add_made_up_node("gpu1", gpus.labels(), gpus.resources())
    node = control_plane.get("node", "gpu1")

    with closing(Cluster(Kubernetes())) as api:
        assert "With `reconfigure: true`" in GpuOperator(api, Progress(), "run", bool).obstacle(
            scenario_of(SEVEN), node
        )
    with closing(Cluster(Kubernetes(reconfigure=True, nodes="gpu1"))) as api:
        operator = GpuOperator(api, Progress(), "run", bool)
        rights, *_ = operator.doctor([node], [scenario_of(SEVEN)])
        with pytest.raises(VgpubenchError, match=r"cannot list .* kubernetes-reconfigure-role\.yaml"):
            operator.obstacle(scenario_of(SEVEN), node)

    assert rights.outcome == "fail"
