"""The short form of `make rehearsal`."""

import json
import re
import socket
import zipfile
from pathlib import Path

import pytest

from tests.support.product import counted, csv_rows, measurements, wait_for
from tests.support.sshd import free_port
from vgpubench.schema.counting import assess
from vgpubench.spec.rulesets import RULESETS

pytestmark = pytest.mark.timeout(600)


@pytest.mark.first
@pytest.mark.usefixtures("brisk")
def test_run_all_goes_across_the_lab_and_says_that_it_is_a_rehearsal(lab, brisk, monkeypatch):
    # Telemetry is read once a second, so a shorter run may have no reading.
    monkeypatch.setitem(RULESETS, "quick", brisk.model_copy(update={"min_duration_s": 1.2}))
    assert lab.docker("images", "--quiet").stdout == "", "this test needs a lab that has not been used"
    lab.write_scenarios(["scenario5", "scenario1", "baseline-vgpu", "baseline-bare-metal"], ["offline"], 1)
    planned = lab.vgpubench("run", "--all", "--dry-run").stdout
    fetched = lab.vgpubench("fetch", "scenario1")

    done = lab.vgpubench("run", "--all")

    assert re.search(r"distilbert: offline; fp32.*synthetic.*About \d+ (s|min) in all", planned, re.DOTALL)
    assert "Building the image" in fetched.stderr
    assert "Pushing the image" in done.stderr
    assert "Building the image" not in done.stderr
    assert re.search(r"Skipped baseline-vgpu: .*vgpubench host mig-off", done.stderr)
    (bare,) = [m for m in counted("result") if m.scenario.platform == "bare-metal"]  # it has a lane of its own
    # A drift check that ended too soon for LoadGen does not count, but its rate is used.
    drift_checks = [each.measurement for each in assess(measurements(purpose="drift")) if not each.went_wrong]
    in_vms = [m for m in counted("result") + drift_checks if m.scenario.platform == "vsphere"]
    assert [(m.scenario.name, m.purpose) for m in in_vms] == [
        ("scenario1", "result"),
        ("scenario5", "result"),
        ("scenario1", "drift"),
    ]
    assert {m.hardware for m in measurements()} == {"rehearsal"}
    assert [(row["valid"], "rehearsal" in row["label"]) for row in csv_rows()] == [("true", True)] * 3
    assert "not a GPU result" in done.stdout
    assert "not a GPU result" in next(Path("results").glob("*/report.html")).read_text()
    guest = in_vms[1]
    assert (bare.tenants[0].cores, guest.tenants[0].device.name) == (1, "GRID A100D-1-10C")
    assert bare.jobs[0].telemetry.mean["board_power_w"] == 50
    assert guest.jobs[0].telemetry.missing["board_power_w"] == "Not Supported"
    assert guest.tenants[0].host_facts.esxi_build == "7.0.3 build 24022510"
    assert not lab.vcenter.running()
    assert not lab.docker.containers("--all")


def test_provision_skips_what_holds_and_doctor_tries_an_inference(lab):
    lab.vgpubench("provision", "scenario4")

    again = lab.vgpubench("provision", "scenario4").stderr
    examined = lab.vgpubench("doctor").stdout

    assert not re.search("Applying|Pushing|Building", again)
    for finding in ("SSH", "sudo", "disk", "guest/docker", "driver", "licence", "inference"):
        assert re.search(rf"ok +vgpubench-\S+, {finding}:", examined)
    assert re.search(rf"ok +{lab.bare_metal.address}, inference", examined)
    assert f"{lab.bare_metal.address}, board: the NVIDIA A100 80GB PCIe is `gpu: a100-80gb`" in examined
    for finding in ("CPU governor", "NUMA", "guest/persistence", "guest/fabric-manager"):
        assert f"{lab.bare_metal.address}, {finding}:" in examined


@pytest.mark.slow
def test_selftest_reads_the_gpu_in_a_tenant_of_each_machine_and_keeps_no_name(lab, only_parts):
    lab.vgpubench("provision", "scenario4")
    lab.vgpubench("provision", "baseline-bare-metal")
    only_parts("nvml", "tensorrt-plan fp16", "cpu fp32", "pytorch fp32 on the CPU")

    done = lab.vgpubench("selftest", "--lab", "lab.yaml", "--json", "--output", "logs.zip")

    results = json.loads(done.stdout)
    assert [result["outcome"] for result in results] == ["pass", "skip", "pass", "skip"] * 2
    assert results[0]["part"] == f"{lab.bare_metal.address}: nvml"
    assert "a rehearsal" in results[1]["detail"]
    assert "`provider: pytorch`" in results[3]["detail"]
    assert re.search(r"GRID A100D-2-20C.*Not available: .*board_power_w", results[4]["detail"])
    with zipfile.ZipFile("logs.zip") as archive:
        readings = json.loads(archive.read("machine1/nvml/readings/selftest/nvml.json"))
        everything = b"".join(map(archive.read, archive.namelist())).decode()
    assert readings["readings"]["board_power_w"] == 50
    guest = results[4]["part"].partition(":")[0]
    assert not re.search(rf"127\.0\.0|{guest}|\broot\b|labpass", everything)


def test_a_guest_with_another_device_is_refused_and_the_run_goes_on(lab):
    lab.write_scenarios(["scenario4", "baseline-bare-metal"], ["single-stream"], 1)
    lab.vgpubench("provision", "scenario4", "--vms-only")
    (lab.guests[0].gpu / "profile").write_text("grid_a100d-3-40c")

    done = lab.vgpubench("run", "scenario4", "baseline-bare-metal", "--detach")
    assert "Running as process" in done.stdout
    wait_for(lambda: "finished with 1 problem at" in lab.vgpubench("status").stdout, 300)

    assert "it sees GRID A100D-3-40C (3g slice), not 2g.20gb" in next(Path("results").glob("*/run.log")).read_text()
    assert [row["scenario"] for row in csv_rows()] == ["baseline-bare-metal"]


def test_another_users_run_from_this_computer_is_left_running(lab):
    lab.write_scenarios(["baseline-bare-metal"], ["offline"], 1)
    name, label = "vgpubench-theirs-tenant1", f"vgpubench.controller={socket.gethostname()}/other"
    lab.vgpubench("provision", "baseline-bare-metal")
    image = lab.docker("images", "--quiet").stdout.split()[0]
    lab.docker("run", "--detach", "--network", "none", "--name", name, "--label", label, image, "sleep", "300")

    done = lab.vgpubench("provision", "baseline-bare-metal", status=1)

    assert lab.docker.containers() == [name]
    lab.docker("rm", "--force", name)
    assert "/other is using" in done.stderr


def test_a_machine_that_is_down_is_passed_over_and_a_gpu_in_use_is_refused(lab):
    lab.write_scenarios(["scenario7-bare-metal"], ["offline"], 1)
    lab.write_lab(
        bare_metal=[{"address": lab.bare_metal.address, "port": free_port()}, {"address": lab.bare_metal.address}]
    )
    (lab.bare_metal.gpu / "pids").write_text("4242")

    done = lab.vgpubench("run", "--all", status=1)

    (lab.bare_metal.gpu / "pids").unlink()
    assert "is in use" in done.stderr
    assert not (lab.bare_metal.gpu / "mig").exists()
