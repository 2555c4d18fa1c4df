"""The places of bare metal, on a real SSH server whose tools describe a large machine, and of this computer."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.corpora import colours
from tests.support.dry_runs import EIGHT_SCENARIOS, planned_hours
from tests.support.product import vgpubench, write_scenario
from tests.support.sshd import Sshd, free_port, make_key, prepare_ssh_client
from vgpubench.hosts.places import fit_together
from vgpubench.hosts.tenants import Unreachable
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.platforms.bare_metal.platform import BareMetalPlatform
from vgpubench.platforms.bare_metal.shared_machine import MachineLock
from vgpubench.platforms.local.places import local_places
from vgpubench.progress import Progress
from vgpubench.schema.jobs import Device
from vgpubench.spec.files import load_lab, load_scenario

TOOLS = {
    "lscpu": 'for core in $(seq 0 127); do echo "$core,0,$core"; done',
    "grep": '[ "$1" = MemTotal ] && echo "MemTotal: 2147483648 kB" || PATH=${PATH#*:} exec grep "$@"',
    "nvidia-smi": 'case $1 in --query-gpu*) cat "$HOME/cards" ;; *) cat "$HOME/busy" ;; esac',
}


def card(number, watts=300):
    return f"00000000:{number + 1:02}:00.0, 0x20B510DE, NVIDIA A100 80GB PCIe, 570.86, {watts} W, Enabled\n"


def tools(folder):
    return {"PATH": f"{folder}/bin:/usr/bin:/bin"}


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

    with Sshd(tmp_path / "home", "127.0.0.1", free_port(), key, tools(tmp_path)) as server:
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


def test_a_dry_run_says_when_parallel_changes_nothing(machine):
    machine(gpu_address="0000:01:00.0")

    _, plan = planned_hours("scenario1", "scenario2", "--parallel", 2)

    assert "--parallel changes nothing" in plan


@pytest.mark.parametrize(("keys", "is_alone"), [({"modes": "time-to-quality", "target": 90}, True), ({}, False)])
def test_a_run_to_a_target_has_its_host_to_itself(machine, keys, is_alone):
    machine()
    lab = {"platform": "bare-metal", "gpu": "a100-80gb", "tenants": {"profile": "whole"}}
    throughput = {"model": "resnet8", "modes": "training", "dataset": str(colours()), "batch_size": 8}
    files = [
        write_scenario("first", workloads=throughput | keys, **lab),
        write_scenario("second", workloads=throughput, **lab),
    ]

    plan = vgpubench("run", *files, "--dry-run", "--parallel", 2).stdout

    assert ("--parallel changes nothing" in plan) == is_alone


def places_of_scenario1(progress):
    scenarios = [load_scenario("scenario1"), load_scenario("scenario8")]
    return BareMetalPlatform(load_lab(), progress).places(scenarios, None)["scenario1"]


def test_a_card_in_use_comes_last_and_is_unlike_as_is_one_with_another_power_limit(machine, quiet):
    machine()
    Path("home/cards").write_text(card(0) + card(1) + card(2, watts=250) + card(3))
    Path("home/busy").write_text("00000000:01:00.0\n")

    *named, anywhere = places_of_scenario1(quiet)

    assert [place.name.split()[1][5:7] for place in named] == ["02", "04", "03", "01"]
    assert [place.likeness == named[0].likeness for place in named] == [True, True, False, False]
    assert not fit_together([named[0], anywhere])


def test_cards_that_a_killed_runs_agents_may_still_use_are_not_passed_over(machine, quiet):
    machine()
    Path("home/busy").write_text("00000000:01:00.0\n")
    Path("home/.cache/vgpubench-agent/agents/tenant1").mkdir(parents=True)

    *named, _ = places_of_scenario1(quiet)

    assert (len(named), len({place.likeness for place in named})) == (8, 1)


@pytest.mark.parametrize("folder_is_shared", [True, False])
def test_machines_that_share_our_folder_do_not_both_get_lanes(machine, tmp_path, capsys, folder_is_shared):
    machine(gpu_address="0000:01:00.0")
    lab = json.loads(Path("lab.yaml").read_text())
    first = lab["bare_metal"]
    with Sshd(tmp_path / "other", "127.0.0.1", free_port(), tmp_path / "key", tools(tmp_path)) as other:
        Path("other/cards").write_text(card(0))
        lab["bare_metal"] = [first, first | {"port": other.port}]
        if folder_is_shared:
            lab["ssh"] = {"work_dir": str(tmp_path / "shared")}
        Path("lab.yaml").write_text(json.dumps(lab))

        *named, _ = places_of_scenario1(Progress())

    assert len(named) == (1 if folder_is_shared else 2)
    assert ("put `ssh.work_dir` on a local disk" in capsys.readouterr().err) == folder_is_shared


def test_lanes_that_wait_for_a_machine_give_it_up_with_the_one_that_holds_it(monkeypatch):
    lock = MachineLock()
    is_waiting = threading.Event()
    ticks = count()

    def now():
        tick = next(ticks)
        if threading.current_thread() is not holder:
            is_waiting.set()
        return tick

    holder = threading.current_thread()
    monkeypatch.setattr("vgpubench.platforms.bare_metal.shared_machine.time", SimpleNamespace(monotonic=now))
    with ThreadPoolExecutor() as pool, suppress(Unreachable), lock:
        waiter = pool.submit(lock.__enter__)
        is_waiting.wait(60)
        raise Unreachable("It does not answer.")

    with lock, pytest.raises(Unreachable, match="does not answer"):  # one that comes later tries again
        waiter.result()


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


@pytest.mark.parametrize(
    ("busy", "parallel", "expected"),
    [
        ({0}, None, {"GPU-1": 8, "GPU-2": 8}),
        ({0}, 2, {"GPU-1": 12, "GPU-2": 12}),
        ({0, 1, 2}, 2, {"GPU-0": 12, "GPU-1": 12}),
    ],
)
def test_a_gpu_of_this_computer_that_is_in_use_gets_no_lane_and_changes_nobodys_cores(busy, parallel, expected):
    scenarios = [load_scenario("local-gpu").model_copy(update={"name": name}) for name in "ab"]
    gpus = [replace(local_gpu(number), is_busy=number in busy) for number in range(3)]

    *lanes, _ = local_places(scenarios, gpus, [[core] for core in range(24)], "here", parallel)["a"]

    assert {lane.gpu.uuid: len(lane.cores) for lane in lanes} == expected
