"""What others take of a tenant's cores. Other tests run beside these, so none expects a quiet machine."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.product import busy_loops
from vgpubench.agent import disturbance
from vgpubench.agent.cpu_times import (
    CoreTimes,
    ProcessTime,
    Unreadable,
    cpu_quota,
    has_emulated_core_times,
    read_core_times,
    read_process_times,
    time_used_s,
)
from vgpubench.agent.disturbance import DisturbanceMeter, Reading, disturbance_between
from vgpubench.agent.own_processes import OwnProcesses, joined_cores

START = Reading(0, CoreTimes(0, 0, 0, 0), {})
WITH_CORE_1_OFFLINE = """\
cpu  1111 0 0 0 0 0 0 0 0 0
cpu0 1000 0 0 9000 0 0 0 0 0 0
cpu2 100 10 20 300 40 5 6 70 50 0
cpu3 100 10 20 300 40 5 6 70 50 0
intr 565183 0
"""
BURN_AT_EACH_LINE = """
import sys, time
while sys.stdin.readline():
    until = time.process_time() + 0.3
    while time.process_time() < until:
        pass
    print(flush=True)
"""


def after_10_s(cores, idle_s, ours_s, stolen_s=0, interrupts_s=0, quota=None):
    end = Reading(10, CoreTimes(10 * cores, idle_s, interrupts_s, stolen_s), {"triton": ProcessTime(ours_s, 0)})
    measured = disturbance_between(START, end, cores, quota)
    return measured.others_share, measured.steal_share


@contextmanager
def burner(*arguments):
    """A child that uses 0.3 s of CPU time at each call of its `burn`."""
    command = [sys.executable, "-S", "-c", BURN_AT_EACH_LINE, *map(str, arguments)]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.burn = lambda: (process.stdin.write(b"\n"), process.stdout.readline())
        yield process


@pytest.mark.parametrize(
    ("times", "shares"),
    [
        ({"cores": 2, "idle_s": 0, "ours_s": 20}, (0, 0)),
        ({"cores": 2, "idle_s": 0, "ours_s": 10}, (0.5, 0)),
        ({"cores": 2, "idle_s": 4, "ours_s": 10, "stolen_s": 5}, (0.05, 0.25)),
        ({"cores": 2, "idle_s": 6, "ours_s": 10, "interrupts_s": 4}, (0, 0)),
        ({"cores": 32, "idle_s": 290, "ours_s": 22}, (0.025, 0)),
        ({"cores": 1, "idle_s": 0, "ours_s": 10.3}, (0, 0)),  # the controller ran on another core
        ({"cores": 32, "idle_s": 100, "ours_s": 20, "quota": 2}, (0, 0)),
        ({"cores": 32, "idle_s": 0, "ours_s": 10, "quota": 2}, (0.5, 0)),
        ({"cores": 1, "idle_s": 0, "ours_s": 5, "quota": 2}, (0.5, 0)),
    ],
)
def test_the_others_share_is_what_is_left_of_the_time_that_the_tenant_could_use(times, shares):
    assert after_10_s(**times) == shares


def test_counters_that_stand_still_give_no_reading():
    measured = disturbance_between(START, Reading(10, START.cores, {}), 2, None)

    assert (measured.others_share, measured.steal_share) == (None, None)
    assert "stood still" in measured.missing


def test_a_container_that_emulates_the_counters_gives_no_reading(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text("proc /proc proc rw 0 0\nlxcfs /proc/stat fuse.lxcfs rw 0 0\n")
    monkeypatch.setattr(disturbance, "has_emulated_core_times", lambda: has_emulated_core_times(tmp_path))

    measured = DisturbanceMeter(tmp_path, None).stop()

    assert measured.others_share is None
    assert "hides the rest of the machine" in measured.missing


def test_cores_are_found_by_their_number(tmp_path):
    (tmp_path / "stat").write_text(WITH_CORE_1_OFFLINE)

    assert read_core_times({2, 3}, tmp_path) == pytest.approx((11.02, 6.8, 0.22, 1.4))
    with pytest.raises(Unreadable, match="does not list"):
        read_core_times({0, 1}, tmp_path)


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_the_quota_is_read_from_either_version_of_cgroups(files, quota, tmp_path):
    Path("cpu").mkdir()
    for name, text in files.items():
        Path(name).write_text(f"{text}\n")

    assert cpu_quota(tmp_path) == quota


def test_tenants_whose_cores_overlap_are_watched_as_one():
    assert joined_cores({0, 1}, [{2, 3}]) == {0, 1}
    assert joined_cores({0, 1}, [{3, 4}, {1, 2}, {2, 3}, {5}]) == {0, 1, 2, 3, 4}


def test_our_time_has_only_the_intervals_part_of_processes_that_start_or_end_in_it(tmp_path):
    ours = OwnProcesses(tmp_path, None)
    with burner() as ending:
        ending.burn()
        before = read_process_times(ours.find())
        own_before_s = time.process_time()
        ending.burn()
    with burner() as passing:
        passing.burn()
    with burner() as starting:
        starting.burn()
        after = read_process_times(ours.find())
        own_s = time.process_time() - own_before_s

    assert 0.8 < time_used_s(before, after) - own_s < 1.17


def test_an_orphan_that_ends_takes_none_of_the_others_time_with_it():
    before = {"agent": ProcessTime(1, 0), "orphan": ProcessTime(100, 0)}

    assert time_used_s(before, {"agent": ProcessTime(3, 0)}) == 2


def test_only_this_runs_agents_are_siblings(tmp_path):
    """The controller is this process, so every agent here is its child. Only their cores show which were found."""
    all_cores = os.sched_getaffinity(0)
    own_cores = {min(all_cores)}
    if own_cores == all_cores:
        pytest.skip("there is no other core to share")

    def watched(controller_pid):
        os.sched_setaffinity(0, own_cores)
        try:
            return OwnProcesses(tmp_path / "tenant1", controller_pid).cores
        finally:
            os.sched_setaffinity(0, all_cores)

    with burner("-m", "vgpubench.agent", tmp_path / "elsewhere/tenant2"):
        assert watched(None) == own_cores
    with burner("-m", "vgpubench.agent", tmp_path / "tenant2") as sibling:
        sibling.burn()
        assert watched(os.getpid()) == watched(None) == all_cores
        assert watched(os.getppid()) == own_cores
        sibling.cpu_affinity(list(all_cores - own_cores))
        assert watched(os.getpid()) == own_cores


def test_busy_loops_that_are_not_ours_are_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(OwnProcesses, "find", lambda self: {psutil.Process()})  # the loops are this test's children
    with busy_loops():
        meter = DisturbanceMeter(tmp_path, None)
        time.sleep(0.3)
        measured = meter.stop()

    assert measured.others_share + measured.steal_share > 0.7
    assert 0 < measured.resolution_share < 0.07
