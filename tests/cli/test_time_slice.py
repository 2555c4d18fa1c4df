"""Tenants that take turns on this computer's cores, with real Triton and LoadGen."""

import os

import pytest

from tests.support.product import counted, csv_rows, vgpubench, write_scenario


@pytest.mark.usefixtures("triton", "brisk")
def test_two_tenants_are_measured_together_on_all_the_cores(tiny_resnet):
    workload = {"model": "resnet50", "weights": tiny_resnet, "modes": "single-stream"}
    scenario = write_scenario("turns", sharing="time-slice", tenants={"profile": "cpu", "count": 2}, workloads=workload)

    plan = vgpubench("run", scenario, "--dry-run").stdout
    vgpubench("run", scenario)

    assert "\n  2 × time slice of the cores\n" in plan
    on_all_cores = f"Triton ran on cores {sorted(os.sched_getaffinity(0))}"
    assert [job.check_named("device").detail for job in counted("result")[-1].jobs] == [on_all_cores] * 2
    assert [(row["sharing"], row["tenants"], row["valid"]) for row in csv_rows()] == [("time-slice", "2", "true")]
