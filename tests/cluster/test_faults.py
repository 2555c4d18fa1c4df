"""Whole runs that meet faults, as a user who holds only the shipped Role."""

import pytest

from tests.cluster.runs import held_in_timed_run, left_behind, output, pods_on_disk, single_stream
from tests.support.pods import pod_of, write_cpu_scenario, write_lab
from tests.support.product import csv_rows, measurements, reasons_against_results, running, vgpubench, wait_for
from vgpubench.platforms.kubernetes.ownership import OWNER, RUN

pytestmark = pytest.mark.timeout(900)
COLLEAGUES_RUN = "0123456789-abcdef"


def write_pair(weights, repeats):
    return write_cpu_scenario("pair", count=2, workloads=single_stream(weights), repeats=repeats)


def start_strangers(namespace):
    """Two pods of other people, named like ours. They ask for no CPU, so busy tenants would hardly let them start."""
    return [namespace.start_pod(f"vgpubench-{COLLEAGUES_RUN}-{role}", node="node1") for role in ("tenant1", "store")]


def label_like(tenant, namespace, strangers):
    """Give the strangers a tenant's labels, as another tool's and as another user's."""
    differences = [{"app.kubernetes.io/managed-by": "helm"}, {OWNER: "colleague", RUN: COLLEAGUES_RUN}]
    for stranger, difference in zip(strangers, differences, strict=True):
        labels = tenant["metadata"]["labels"] | difference
        namespace.kubectl("label", "pod", stranger["metadata"]["name"], *map("=".join, labels.items()))


def assert_untouched(namespace, strangers):
    names = [pod["metadata"]["name"] for pod in strangers]
    assert [request for request in namespace.requests() if request.name in names] == []
    for before, after in zip(strangers, namespace.get("pods", *names), strict=True):
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert "deletionTimestamp" not in after["metadata"]
        assert after["status"]["containerStatuses"][0]["state"] == before["status"]["containerStatuses"][0]["state"]


def test_a_study_outlasts_a_deleted_pod_the_api_server_and_its_controller(cluster, namespace, tiny_resnet):
    strangers = start_strangers(namespace)
    on_disk_before = pods_on_disk(cluster)
    write_lab(nodes="node1")

    with running("run", write_pair(tiny_resnet, repeats=3)) as run:
        with held_in_timed_run(run, cluster, results_before=1):
            deleted = pod_of(namespace, "tenant2")
            label_like(deleted, namespace, strangers)
            namespace.kubectl("delete", "pod", deleted["metadata"]["name"])
        with held_in_timed_run(run, cluster, results_before=2):
            cluster.stop_api_server()
        cluster.start_api_server()
        with held_in_timed_run(run, cluster, results_before=3):
            finished = measurements()
            run.kill()
            run.wait()
    assert "a run that has ended has left 3 pods on node1" in vgpubench("status").stdout

    resumed = vgpubench("run", "--resume")

    assert measurements()[: len(finished)] == finished
    assert [record.purpose for record in measurements()[len(finished) :]] == ["result"]
    undisturbed, without_its_pod, over_the_restart, after_the_kill = reasons_against_results()
    assert (undisturbed, over_the_restart, after_the_kill) == ("", "", "")
    assert f"{deleted['metadata']['name']} was deleted" in without_its_pod
    (row,) = csv_rows()
    assert (row["platform"], row["repeats"], row["valid"]) == ("kubernetes", "3", "true")
    assert "Report: " in resumed.stdout
    assert left_behind(namespace, *strangers) == []
    wait_for(lambda: pods_on_disk(cluster) <= on_disk_before)
    assert_untouched(namespace, strangers)


@pytest.mark.slow
def test_what_a_killed_run_leaves_ends_by_itself(cluster, namespace, tiny_resnet):
    write_lab(nodes="node1", timeout_s=30)

    with running("run", write_pair(tiny_resnet, repeats=2)) as run, held_in_timed_run(run, cluster, results_before=1):
        run.kill()
        run.wait()
    asked_by_then = namespace.requests()

    wait_for(lambda: not left_behind(namespace) and not pods_on_disk(cluster), 240)
    assert "delete" not in {request.verb for request in namespace.requests()[len(asked_by_then) :]}
    assert csv_rows()[0]["repeats"] == "1"


@pytest.mark.slow
def test_teardown_spares_a_run_that_is_going_and_removes_one_that_was_killed(cluster, namespace, tiny_resnet):
    strangers = start_strangers(namespace)
    write_lab(nodes="node1")

    with running("run", write_pair(tiny_resnet, repeats=2)) as run, held_in_timed_run(run, cluster, results_before=0):
        label_like(pod_of(namespace, "tenant1"), namespace, strangers)
        ours = left_behind(namespace, *strangers)
        assert "a run is going, with 3 pods on node1" in vgpubench("status").stdout
        vgpubench("teardown", "--yes", status=None)
        assert left_behind(namespace, *strangers) == ours
        run.kill()
        run.wait()
    assert "3 pods on node1" in vgpubench("teardown", input="n\n", status=1).stdout
    assert left_behind(namespace, *strangers) == ours

    vgpubench("teardown", "--yes")

    assert left_behind(namespace, *strangers) == []
    assert_untouched(namespace, strangers)


@pytest.mark.slow
def test_an_interrupt_removes_the_pods_at_once(cluster, namespace, tiny_resnet):
    write_lab(nodes="node1")

    with running("run", write_pair(tiny_resnet, repeats=3)) as run:
        with held_in_timed_run(run, cluster, results_before=1):
            run.terminate()
        assert run.wait(120) == 130, output()

    assert left_behind(namespace) == []
    assert csv_rows()[0]["repeats"] == "1"


@pytest.mark.slow
def test_a_run_whose_cluster_stays_away_ends_and_can_be_resumed(cluster, namespace, tiny_resnet):
    write_lab(nodes="node1", timeout_s=30)

    with running("run", write_pair(tiny_resnet, repeats=3)) as run:
        with held_in_timed_run(run, cluster, results_before=1):
            cluster.stop_api_server()
        try:
            assert run.wait(400) == 1, output()
        finally:
            cluster.start_api_server()
    assert "--resume" in output()
    assert "Traceback" not in output()
    first = measurements(purpose="result")[0]
    wait_for(lambda: not left_behind(namespace), 240)

    vgpubench("run", "--resume")

    assert measurements(purpose="result")[0] == first
    assert int(csv_rows()[0]["repeats"]) >= 2
    assert left_behind(namespace) == []
