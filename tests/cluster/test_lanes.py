"""Scenarios side by side on two real nodes, and `explore`."""

import json
from contextlib import ExitStack

import pytest

from tests.cluster.runs import held_in_timed_run, left_behind, output, refused, single_stream
from tests.support.pods import write_cpu_scenario, write_lab
from tests.support.product import counted, csv_rows, measurements, running, vgpubench, wait_for
from vgpubench.analysis.exploring import choosing
from vgpubench.spec.files import load_scenario

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("cluster")]


def write_whole_and_split(weights, repeats):
    keys = {"workloads": single_stream(weights), "repeats": repeats}
    return [write_cpu_scenario("whole", **keys), write_cpu_scenario("split", count=2, **keys)]


def nodes_with_tenants(namespace):
    tenants = namespace.get("pods", "--selector=vgpubench/role=tenant1", "--field-selector=status.phase=Running")
    return {pod["spec"]["nodeName"] for pod in tenants}


def test_two_scenarios_run_at_once_and_swap_nodes_between_rounds(namespace, tiny_resnet):
    write_lab()

    with running("run", *write_whole_and_split(tiny_resnet, repeats=2)) as run:
        wait_for(lambda: run.poll() is not None or len(nodes_with_tenants(namespace)) == 2, 400)
        assert run.poll() is None, output()
        assert run.wait(600) == 0, output()

    for name in ("whole", "split"):
        own = [result for result in counted("result") if result.scenario.name == name]
        assert sorted(result.tenants[0].host for result in own) == ["node1", "node2"]
        assert len({result.series for result in own}) == 1
    whole, split = csv_rows()
    assert whole["repeats"] == split["repeats"] == "2"
    assert split["baseline"] == "whole" or split["harness_bound"] == "true"  # as a tiny model can be on busy cores
    assert "Warning" not in output()
    assert left_behind(namespace) == refused(namespace) == []


@pytest.mark.parametrize("loss", ["drained", "cut_off"])
def test_a_run_goes_on_without_one_of_its_nodes(loss, cluster, namespace, tiny_resnet):
    write_lab()

    with running("run", *write_whole_and_split(tiny_resnet, repeats=2)) as run, ExitStack() as until_the_end:
        with held_in_timed_run(run, cluster, results_before=2):
            finished = measurements()
            until_the_end.enter_context(getattr(cluster, loss)("node2"))
        assert run.wait(600) == 0, output()

    assert "goes on elsewhere" in output()
    assert all(record in measurements() for record in finished)
    assert [row["repeats"] for row in csv_rows()] == ["2", "2"]
    assert len({(each.scenario.name, each.series) for each in counted("result")}) == 2
    wait_for(lambda: not left_behind(namespace))


@pytest.mark.usefixtures("brisk")
def test_a_nodes_cpus_are_explored_and_the_answer_is_a_scenario_for_the_cluster(namespace, tiny_resnet, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_ROUNDS", 1)
    write_lab(nodes="node1")
    model = ["--model", "resnet50", "--set", f"weights={tiny_resnet}", "--precision", "fp32"]

    answer = json.loads(vgpubench("explore", *model, "--platform", "kubernetes", "--budget", "1h", "--json").stdout)

    assert answer["recommended"] in answer["measured"]
    assert len(answer["measured"]) >= 2
    assert answer["instructions"]
    assert load_scenario(answer["scenario_file"]).platform == "kubernetes"
    assert {(row["platform"], row["valid"]) for row in csv_rows()} == {("kubernetes", "true")}
    assert left_behind(namespace) == refused(namespace) == []
