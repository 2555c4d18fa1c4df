"""Scenarios side by side on bare metal, with real agents in containers."""

import os
import shutil
from pathlib import Path

import pytest

from tests.rehearsal.test_faults import stored, timed_run
from tests.support.product import counted, csv_rows, running, wait_for, write_scenario

pytestmark = pytest.mark.timeout(600)


def write_slices(lab, profiles, **keys):
    """A scenario for each profile, with two repeats."""
    workload = {"model": "distilbert", "weights": lab.weights, "modes": "single-stream", "precision": "fp32"}
    keys |= {"platform": "bare-metal", "gpu": "a100-80gb", "workloads": workload, "ruleset": "quick", "repeats": 2}
    return [write_scenario(f"one-{profile}", tenants={"profile": profile}, **keys) for profile in profiles]


@pytest.fixture
def second_gpu(lab):
    folder = lab.bare_metal.gpu / "second"
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.mark.slow
def test_two_gpus_of_one_machine_are_swapped_between_rounds_and_both_restored(lab, second_gpu, brisk):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two lanes need two cores")
    lab.write_lab(vsphere=None, vm={"vcpus": 1, "memory_gb": 2})
    before = "14 4 2 1\n"
    (second_gpu / "mig").write_text(before)

    done = lab.vgpubench("run", *write_slices(lab, ["3g", "2g"]))

    assert "Warning" not in done.stderr
    for name, slices in (("one-3g", 3), ("one-2g", 2)):
        own = [result for result in counted("result") if result.scenario.name == name]
        assert {result.place.split()[1] for result in own} == {"0000:31:00.0", "0000:32:00.0"}
        assert len({result.tenants[0].device.uuid for result in own}) == 2
        assert {(result.series, result.tenants[0].device.mig_slices) for result in own} == {(own[0].series, slices)}
    assert [row["repeats"] for row in csv_rows()] == ["2", "2"]
    assert (second_gpu / "mig").read_text() == before
    assert not (lab.bare_metal.gpu / "mig").exists()
    assert not lab.docker.containers("--all")


@pytest.mark.slow
def test_a_run_survives_losing_one_of_two_machines(lab):
    lost = lab.spare_machine()
    lab.write_lab(timeout_s=5, vsphere=None, bare_metal=[{"address": each.address} for each in (lab.bare_metal, lost)])

    with running("run", *write_slices(lab, ["3g", "2g"]), env=lab.environment) as run:
        wait_for(lambda: stored("result") >= 2, 400)
        timed_run(lost, set())
        lost.stop()
        assert run.wait(300) == 0, Path("output.txt").read_text()

    assert f"{lost.address} is lost" in Path("output.txt").read_text()
    assert [row["repeats"] for row in csv_rows()] == ["2", "2"]
    assert len({(each.scenario.name, each.series) for each in counted("result")}) == 2
    assert sorted(each.scenario.name for each in counted("ceiling")) == ["one-2g", "one-3g"]
    assert lost.address in {each.tenants[0].host for each in counted("result")}
    assert not (lab.bare_metal.gpu / "mig").exists()
    wait_for(lambda: not lab.docker.containers())  # the lost machine's agent ends by itself
    for name in lab.docker.containers("--all"):
        lab.docker("rm", name)
