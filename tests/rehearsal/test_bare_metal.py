"""A bare-metal machine's GPU, from the scenario to the advice."""

import json
import re
from pathlib import Path

import psutil
import pytest

from tests.support.product import alive, csv_rows, measurements, wait_for, write_scenario
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.image import Image
from vgpubench.hosts.mps import ContainerMpsDaemon
from vgpubench.kinds.inference.software import triton_image
from vgpubench.platforms.bare_metal.platform import BareMetalPlatform
from vgpubench.schema.gpu_state import Instance, MigState
from vgpubench.schema.jobs import Device
from vgpubench.spec.files import load_lab, load_scenario

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def gpu(lab):
    """The folder of the machine's stand-in GPU, which is an A100 with MIG off again afterwards."""
    lab.write_lab(vsphere=None)
    yield lab.bare_metal.gpu
    for name in ("unlisted", "no-mig", "mig"):
        (lab.bare_metal.gpu / name).unlink(missing_ok=True)


def write_split(lab, name, tenants, **keys):
    workload = {"model": "distilbert", "weights": lab.weights, "modes": "offline", "precision": "fp32"}
    workload |= {"batch_size": 8, "instances": 1, "in_flight": 2}
    return write_scenario(name, platform="bare-metal", tenants=tenants, workloads=workload, ruleset="quick", **keys)


@pytest.mark.slow
def test_a_board_outside_the_catalogue_is_split_measured_and_advised_on(lab, gpu, brisk):
    (gpu / "unlisted").touch()
    split = write_split(lab, "split", [{"profile": "2g.20gb"}, {"profile": "1g.10gb"}], gpu="a100-80gb")

    refusal = lab.vgpubench("provision", split, status=1).stderr
    lab.vgpubench("run", split, "--gpu", "auto")

    assert "The NVIDIA Unlisted 48GB (PCI id 7FFF) is not in the catalogue. On bare metal, `--gpu auto`" in refusal
    result = measurements(purpose="result")[-1]  # on a busy computer, INVALID runs may come before it
    assert [(t.profile, t.share, t.device.mig_slices) for t in result.tenants] == [
        ("2g.24gb", 0.5, 2),
        ("1g.12gb", 0.25, 1),
    ]
    facts = result.tenants[0].host_facts
    numa_nodes = {int(node.name.removeprefix("node")) for node in Path("/sys/devices/system/node").glob("node[0-9]*")}
    assert set(facts.tenant_numa_nodes) <= numa_nodes
    assert facts.tenant_numa_nodes != ()
    assert facts.gpu_numa_node is None  # the kernel does not know the stand-in
    assert "NUMA node" in facts.missing["gpu_numa_node"]
    assert [row["valid"] for row in csv_rows()] == ["true"]
    assert "NVIDIA Unlisted 48GB" in next(Path("results").glob("*/report.html")).read_text()
    assert not (gpu / "mig").exists()
    advice = json.loads(lab.vgpubench("advise", "--service", "distilbert:1", "--json").stdout)
    assert (advice["gpu"], advice["gpus"]) == ("NVIDIA Unlisted 48GB", 1)
    confirming = load_scenario(advice["scenario_files"][0])
    assert (confirming.gpu, [profile.name for profile in confirming.profiles]) == (None, ["1g.12gb"])


def test_a_layout_that_the_gpu_cannot_hold_is_refused_and_the_gpu_is_left_as_it_was(lab, gpu):
    (gpu / "unlisted").touch()
    split = write_split(lab, "split", {"profile": "1g", "count": 5})

    too_many = lab.vgpubench("run", split, status=1).stderr
    (gpu / "no-mig").touch()
    without_mig = lab.vgpubench("provision", split, status=1).stderr

    assert re.search(r"5 × 1g.12gb does not fit the NVIDIA Unlisted 48GB.*nearest that fit: 4 × 1g.12gb", too_many)
    assert not (gpu / "mig").exists()
    assert "This needs 1 × GPU with MIG" in without_mig


def test_containers_get_new_slices_from_nvidias_runtime(lab, gpu, quiet, monkeypatch):
    """This daemon has no driver for `--gpus`, so that option fails here as it does with an outdated CDI file."""
    lab.vgpubench("provision", write_split(lab, "whole", {"profile": "whole"}))
    monkeypatch.setenv("XDG_STATE_HOME", lab.environment["XDG_STATE_HOME"])
    lab_file = load_lab(None)
    image = Image(triton_image(lab_file), lab_file, quiet)
    with BareMetalPlatform(lab_file, quiet).claimed(lab_file.bare_metal[0]) as reached:
        machine = DockerHost(reached.workspace, reached.docker, image.name, with_gpus=True)

        machine.arrange(MigState(uuid="GPU-0", enabled=True, instances=[Instance(profile_id=9, start=4, size=4)]))
        arranged_with = (gpu / "last-docker-run").read_text().split()
        machine.start("vgpubench-slice", ["this"], ["MIG-4"], ["--network", "none"])

    (started,) = json.loads(lab.docker("inspect", "vgpubench-slice").stdout)
    lab.docker("rm", "--force", "vgpubench-slice")
    assert started["HostConfig"]["Runtime"] == "nvidia"
    assert "NVIDIA_VISIBLE_DEVICES=MIG-4" in started["Config"]["Env"]
    assert {"NVIDIA_VISIBLE_DEVICES=GPU-0", "NVIDIA_MIG_CONFIG_DEVICES=all", "--privileged"} <= set(arranged_with)
    assert (gpu / "device-nodes").read_text() == "9 4 4 2\n"


def test_teardown_removes_the_mps_daemon_of_a_run_that_crashed(lab, gpu, quiet, monkeypatch):
    lab.vgpubench("provision", write_split(lab, "whole", {"profile": "whole"}))
    for name in ("XDG_STATE_HOME", "VGPUBENCH_CACHE"):
        monkeypatch.setenv(name, lab.environment[name])
    lab_file = load_lab(None)
    with BareMetalPlatform(lab_file, quiet).claimed(lab_file.bare_metal[0]) as machine:
        machine.image = Image(triton_image(lab_file), lab_file, quiet).name
        ContainerMpsDaemon(Device(kind="gpu", name="A100", uuid="GPU-0", memory_mib=1), machine, 2).ensure_running()
    (container,) = lab.docker.containers()
    keeper = psutil.Process(int(lab.docker("inspect", "--format", "{{.State.Pid}}", container).stdout))
    daemon_and_server = keeper.children(recursive=True)

    lab.vgpubench("teardown", "--yes")

    assert len(daemon_and_server) == 2
    assert lab.docker.containers("--all") == []
    wait_for(lambda: not alive(daemon_and_server))


@pytest.mark.slow
def test_tenants_share_a_slice_through_an_mps_daemon_that_ends_with_the_run(lab, gpu, brisk):
    shared = write_split(lab, "shared", {"profile": "3g", "count": 2}, sharing="mps", gpu="a100-80gb", repeats=1)

    lab.vgpubench("run", shared)

    result = measurements(purpose="result")[-1]
    (slice_uuid,) = {tenant.device.uuid for tenant in result.tenants}
    assert [row["layout"] for row in csv_rows()] == ["2 × 50% MPS share of 3g.40gb"]
    assert [tenant.share for tenant in result.tenants] == pytest.approx([3 / 14] * 2)
    commands = (gpu / "mps-commands").read_text().splitlines()
    assert commands.count(f"{slice_uuid} get_server_list") > 2  # the agents reach it from their containers
    assert commands[-1] == f"{slice_uuid} quit"
    assert lab.docker.containers("--all") == []
    assert not (gpu / "mig").exists()
