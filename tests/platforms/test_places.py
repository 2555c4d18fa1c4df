"""The places of bare metal, on a real SSH server whose tools describe a large machine, and of this computer."""

import json
from pathlib import Path

import pytest

from tests.support.dry_runs import EIGHT_SCENARIOS, planned_hours
from tests.support.sshd import Sshd, free_port, make_key, prepare_ssh_client
from vgpubench.hosts.places import fit_together
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.platforms.bare_metal.platform import BareMetalPlatform
from vgpubench.platforms.local.places import local_places
from vgpubench.schema.jobs import Device
from vgpubench.spec.files import load_lab, load_scenario

TOOLS = {
    "lscpu": 'for core in $(seq 0 127); do echo "$core,0,$core"; done',
    "grep": '[ "$1" = MemTotal ] && echo "MemTotal: 2147483648 kB" || PATH=${PATH#*:} exec grep "$@"',
    "nvidia-smi": 'case $1 in --query-gpu*) cat "$HOME/cards" ;; *) cat "$HOME/busy" ;; esac',
}


def card(number, watts=300):
    return f"00000000:{number + 1:02}:00.0, 0x20B510DE, NVIDIA A100 80GB PCIe, 570.86, {watts} W, Enabled\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has 128 cores, 2 TB and eight A100s. Call it with the lab's keys for it, to get the study's scenarios."""
    prepare_ssh_client(tmp_path, monkeypatch)
    Path("bin").mkdir()
    for name, text in TOOLS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("bin", name).chmod(0o755)
    key = make_key(tmp_path / "key")
    Path("scenarios").mkdir()
    for name in EIGHT_SCENARIOS:
        keys = load_scenario(name).resolved() | {"platform": "bare-metal"}
        Path(f"scenarios/{name}.yaml").write_text(json.dumps(keys))

    with Sshd(tmp_path / "home", "127.0.0.1", free_port(), key, {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}) as server:
        Path("home/cards").write_text("".join(map(card, range(8))))

        def write_lab(vcpus=6, **keys):
            listed = {"address": server.address, "port": server.port, "key_file": str(key), **keys}
            Path("lab.yaml").write_text(json.dumps({"bare_metal": listed, "vm": {"vcpus": vcpus}}))

        yield write_lab


def test_eight_gpus_on_bare_metal_plan_at_most_a_quarter_of_the_time_of_one(machine):
    machine(gpu_address="0000:01:00.0")
    on_one, _ = planned_hours(*EIGHT_SCENARIOS)
    machine(vcpus=32)
    short_of_cores, _ = planned_hours(*EIGHT_SCENARIOS)
    machine()

    on_eight, _ = planned_hours(*EIGHT_SCENARIOS)

    assert on_eight <= on_one / 4 < short_of_cores < on_one


def test_a_card_in_use_comes_last_and_one_with_another_power_limit_is_unlike(machine, quiet):
    machine()
    Path("home/cards").write_text(card(0) + card(1) + card(2, watts=250))
    Path("home/busy").write_text("00000000:01:00.0\n")
    scenarios = [load_scenario("scenario1"), load_scenario("scenario8")]

    *named, anywhere = BareMetalPlatform(load_lab(), quiet).places(scenarios, None)["scenario1"]

    assert [place.name.split()[1] for place in named] == ["0000:02:00.0", "0000:01:00.0", "0000:03:00.0"]
    assert named[0].likeness == named[1].likeness != named[2].likeness
    assert not fit_together([named[0], anywhere])


def local_gpu(number, mig=False):
    device = Device(kind="gpu", name="A100")
    return LocalGpu(f"GPU-{number}", "A100", 0x20B5, mig, f"0000:0{number}:00.0", "570", (8, 0), device)


@pytest.mark.parametrize(
    ("scenarios", "cores", "parallel", "cores_of_lanes"),
    [(2, 24, None, [8, 8, 8]), (2, 24, 2, [12, 12]), (2, 9, None, [4, 4]), (2, 7, None, []), (1, 24, None, [])],
)
def test_this_computers_cores_are_divided_between_its_alike_gpus(scenarios, cores, parallel, cores_of_lanes):
    on_gpus = [load_scenario("local-gpu").model_copy(update={"name": f"gpu{number}"}) for number in range(scenarios)]
    gpus = [local_gpu(0), local_gpu(1, mig=True), local_gpu(2), local_gpu(3)]

    places = local_places(
        [*on_gpus, load_scenario("local-cpu-whole")], gpus, [[core] for core in range(cores)], "here", parallel
    )

    lanes = places["gpu0"][:-1]
    assert [len(lane.cores) for lane in lanes] == cores_of_lanes
    assert len({thread for lane in lanes for (thread,) in lane.cores}) == sum(cores_of_lanes)
    assert fit_together(lanes)
    assert not any(fit_together([lane, *places["local-cpu-whole"]]) for lane in lanes)
