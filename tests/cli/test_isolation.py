"""Whole isolation tests on real servers. No figure is judged here: `make bench-isolation` does that."""

import json

import pytest

from tests.support.product import csv_rows, measurements, vgpubench, write_scenario
from vgpubench.kinds.common.serving.details import details_of

TWO = {"profile": "cpu", "count": 2}


def last_pair():
    result = measurements(purpose="result")[-1]
    (reference,) = [each for each in measurements(purpose="reference") if each.pair == result.pair]
    return reference, result


@pytest.mark.usefixtures("triton", "brisk")
def test_loadgen_sends_the_held_tenant_the_same_queries_beside_idle_and_loaded_neighbours(tiny_resnet):
    workload = {"model": "resnet50", "weights": tiny_resnet, "modes": "isolation", "latency_bound_ms": 5000}
    write_scenario("pair", tenants=TWO, workloads=workload)

    vgpubench("run", "pair")

    (row,) = csv_rows()
    idle, loaded = (details_of(each.held_job) for each in last_pair())
    assert (row["valid"], row["mode"], row["unit"]) == ("true", "isolation", "ms")
    assert (float(row["idle_tail_ms"]), float(row["value"])) == pytest.approx(
        (idle.latency_ms(90), loaded.latency_ms(90))
    )
    assert (idle.queries, idle.loadgen.scheduled_per_s) == (loaded.queries, loaded.loadgen.scheduled_per_s)
    assert last_pair()[1].held_job.check_named("neighbours").outcome == "pass"


@pytest.mark.slow
@pytest.mark.xdist_group("llama.cpp")
@pytest.mark.usefixtures("llama_cpp", "brisk")
def test_a_language_model_has_a_tail_for_its_first_token_and_one_for_the_later_ones(tiny_llama):
    workload = {"model": tiny_llama, "input_tokens": 16, "output_tokens": 8, "modes": "isolation"}
    write_scenario("pair", tenants=TWO, workloads=workload, repeats=2)

    vgpubench("run", "pair")

    (row,) = json.loads(vgpubench("report", "--format", "json").stdout)["rows"]
    assert (row["metric"], row["repeats"]) == ("p90 TTFT", 2)
    assert [(tail["name"], len(tail["idle_ms"])) for tail in row["isolation"]["tails"]] == [("TTFT", 2), ("TPOT", 2)]
    assert row["tpot_isolation_ratio_low"] < row["tpot_isolation_ratio"] < row["tpot_isolation_ratio_high"]
