"""Each fault strikes in the middle of a timed run."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.product import csv_rows, measurements, reasons_against_results, running, wait_for

pytestmark = pytest.mark.timeout(600)
LEASE_S = 8


def write_pair(lab, platform, repeats):
    """Write a scenario with two tenants."""
    lab.write_scenarios(["scenario7"], ["single-stream"], repeats)
    file = Path("scenarios/scenario7.yaml")
    changes = {"platform": platform, "tenants": [{"profile": "3g", "count": 2}]}
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def results():
    return measurements(purpose="result")


def stored(purpose):
    """How many records have this purpose. It is asked often, so it does not read them."""
    return len(list(Path("results").glob(f"*/measurements/*-{purpose}/record.json")))


def about_to_time(finished):
    """Whether the run has ended its preparations, and has stored this many results."""
    return stored("ceiling") > 0 and stored("result") == finished


def timed_run(guest, seen):
    """Wait until LoadGen starts a run that it has not started before, and return its log."""

    def fresh():
        try:
            logs = {
                (log, log.stat().st_ino) for log in guest.home.glob(".cache/*/agents/tenant1/*/mlperf_log_detail.txt")
            }
        except FileNotFoundError:
            return None
        return logs - seen

    found = wait_for(fresh)
    seen |= found
    return found.pop()[0]


@pytest.mark.slow
def test_each_fault_ends_in_a_right_result_or_a_reason(lab):
    one, two = lab.guests[:2]

    def ssh_cut():
        one.stop()
        time.sleep(3)
        one.start()

    def guest_lost():
        one.stop()
        wait_for(lambda: len(lab.docker.containers()) < 2)  # its agent ends by itself
        wait_for(lambda: stored("result") > done_before)
        one.start()

    def container_killed():
        lab.docker("kill", next(name for name in lab.docker.containers() if name.endswith("tenant1")))

    def disk_full():
        subprocess.run(["dd", "if=/dev/zero", f"of={agents}/filler", "bs=1M"], capture_output=True)
        wait_for(lambda: stored("result") > done_before)
        (agents / "filler").unlink()

    def licence_lost():
        (one.gpu / "unlicensed").touch()
        wait_for(lambda: stored("result") > done_before)
        (one.gpu / "unlicensed").unlink()

    def controller_suspended():
        run.suspend()
        wait_for(lambda: not lab.docker.containers())
        run.resume()

    causes = {
        guest_lost: "the tenant was lost",
        container_killed: "container ended with status 137",
        disk_full: "No space left on device",
        licence_lost: "the vGPU was unlicensed",
        controller_suspended: "nothing was heard from the controller",
    }
    faults = [ssh_cut, *causes]
    lab.write_lab(timeout_s=LEASE_S)
    write_pair(lab, "vsphere", repeats=len(faults) + 1)
    agents = one.home / ".cache/vgpubench-agent/agents"
    agents.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", agents], check=True)
    lab.callback(subprocess.run, ["umount", "--lazy", agents])
    two.shift_clock(-420)
    seen = set()

    with running("run", "--all", env=lab.environment) as run:
        for done_before, fault in enumerate(faults):
            wait_for(lambda: about_to_time(done_before), 400)  # noqa: B023
            timed_run(one, seen)
            fault()
        assert run.wait(200) == 0, Path("output.txt").read_text()

    (two.gpu / "clock").unlink()
    after_ssh_cut, *after_other_faults, after_no_fault = reasons_against_results()
    assert (after_ssh_cut, after_no_fault) == ("", "")
    for reasons, cause in zip(after_other_faults, causes.values(), strict=True):
        assert cause in reasons
    assert measurements()[-1].jobs[1].clock_offset_s == pytest.approx(-420, abs=1)
    assert csv_rows()[0]["repeats"] == "2"
    assert not lab.docker.containers("--all")


@pytest.mark.slow
def test_after_kill_9_resume_repeats_nothing_and_the_mig_state_comes_back(lab):
    write_pair(lab, "bare-metal", repeats=2)
    mig = lab.bare_metal.gpu / "mig"
    before = "14 4 2 1\n19 6 1 -1\n"
    split = "9 0 4 2\n9 4 4 2\n"
    mig.write_text(before)

    @contextmanager
    def killed_after(finished, *flags):
        with running("run", "--all", *flags, env=lab.environment) as run:
            wait_for(lambda: about_to_time(finished), 400)
            timed_run(lab.bare_metal, set())
            yield
            run.kill()

    with killed_after(0):
        assert "Another vgpubench" in lab.vgpubench("run", "--all", "--resume", status=1).stderr
    assert mig.read_text() == split
    lab.vgpubench("teardown", "--yes")
    assert mig.read_text() == before
    with killed_after(1, "--resume"):
        assert mig.read_text() == split
    assert mig.read_text() == split
    (first,) = results()
    assert "stopped at turn" in lab.vgpubench("status").stdout
    assert "ruleset changed" in lab.vgpubench("run", "--all", "--resume", "--ruleset", "screen", status=2).stderr
    lab.write_lab(vsphere=None)

    lab.vgpubench("run", "--resume")

    assert results()[0] == first
    assert len(results()) == int(csv_rows()[0]["repeats"]) == 2
    assert mig.read_text() == before
    assert not lab.docker.containers("--all")
    assert "already finished" in lab.vgpubench("run", "--all", "--resume").stderr
    mig.unlink()
