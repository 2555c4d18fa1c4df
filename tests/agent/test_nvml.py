"""The real nvidia-ml-py against a stand-in library."""

import ctypes
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from tests.rehearsal.servers import build_nvml
from tests.support.product import wait_for
from tests.support.records import measurement
from vgpubench.agent import given_gpus, gpu_tool
from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.errors import JobFailed
from vgpubench.agent.runners import JobContext
from vgpubench.agent.stages import StagedJob, run_stages
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.profiles import ProfileError, parse_profile
from vgpubench.platforms.bare_metal.geometry import plan_slices
from vgpubench.platforms.devices import mismatch
from vgpubench.schema.base import Cause
from vgpubench.schema.counting import Status, assess
from vgpubench.schema.gpu_state import Instance, MigState

A100 = BOARDS["a100-80gb"]
TRITON = Worker("Triton", on_cpu=False, processes=lambda: [psutil.Process()])


@pytest.fixture(autouse=True)
def state(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NVML_STAND_IN", str(tmp_path))
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(build_nvml(tmp_path_factory.mktemp("nvml"))))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr("vgpubench.agent.telemetry._INTERVAL_S", 0.01)
    monkeypatch.setattr("vgpubench.agent.devices._ROOT_PID_NAMESPACE", Path("/proc/self/ns/pid").stat().st_ino)
    return tmp_path


def watched(folder, uuid="GPU-0"):
    watch = DeviceWatch(TRITON, uuid, folder / "telemetry.csv")
    watch.sampling.set()
    time.sleep(0.4)
    return {check.name: check.outcome for check in watch.checks()}, watch.stop()


@pytest.mark.parametrize(
    ("pids", "expected"),
    [
        ([os.getpid()], {"device": "pass", "no-stranger": "pass"}),
        ([os.getpid(), 1], {"device": "pass", "no-stranger": "fail"}),
        ([], {"device": "unverified"}),
    ],
)
def test_the_gpus_processes_must_be_tritons_alone(state, pids, expected):
    (state / "pids").write_text(" ".join(map(str, pids)))

    assert watched(state)[0] == expected


def test_a_stranger_on_the_gpu_is_a_disturbance(state):
    (state / "pids").write_text(f"{os.getpid()} 1")
    watch = DeviceWatch(TRITON, "GPU-0", state / "telemetry.csv")

    (assessment,) = assess([measurement("whole", [1], checks=watch.checks())])
    watch.stop()

    assert assessment.status is Status.DISTURBED


@pytest.mark.parametrize(("at_start", "at_end", "causes"), [(1, 1, [Cause.DISTURBANCE]), (1, 2, [])])
def test_a_lack_of_memory_is_a_disturbance_if_a_stranger_was_on_the_gpu_throughout(
    state, monkeypatch, at_start, at_end, causes
):
    class LacksMemory(StagedJob):
        worker = TRITON
        warm_up = run_timed = stop_load = outcome = None

        def start(self, tick):
            (state / "pids").write_text(f"{os.getpid()} {at_end}")
            raise MemoryError

    (state / "pids").write_text(f"{os.getpid()} {at_start}")

    outcome = run_stages(LacksMemory(), JobContext(None, state, ("GPU-0",), SimpleNamespace(tick_in_job=None), None))

    assert [check.cause for check in outcome.checks] == causes


@pytest.mark.parametrize(
    ("shares_process_ids", "expected"),
    [(True, {"device": "fail", "no-stranger": "fail"}), (False, {"device": "unverified", "no-stranger": "unverified"})],
)
def test_a_gpu_with_only_other_processes_fails_unless_a_container_hides_ours(
    state, monkeypatch, shares_process_ids, expected
):
    own_namespace = Path("/proc/self/ns/pid").stat().st_ino
    monkeypatch.setattr("vgpubench.agent.devices._ROOT_PID_NAMESPACE", own_namespace if shares_process_ids else 0)
    (state / "pids").write_text("1")

    assert watched(state)[0] == expected


@pytest.mark.parametrize(
    ("others", "outcome"),
    [([], "unverified"), ([2**22 + 1], "unverified"), ([1], "fail")],
    ids=["none is listed", "an id that is not the container's", "one in the container"],
)
def test_a_container_with_its_own_process_ids_cannot_vouch_that_it_was_alone(state, monkeypatch, others, outcome):
    monkeypatch.setattr("vgpubench.agent.devices._ROOT_PID_NAMESPACE", 0)
    (state / "pids").write_text(" ".join(map(str, [os.getpid(), *others])))

    assert watched(state)[0] == {"device": "pass", "no-stranger": outcome}


def test_a_container_tells_what_it_was_given_and_on_which_gpu(state, monkeypatch):
    (state / "second").mkdir()
    (state / "second/mig").write_text("9 0 4 2\n9 4 4 2\n")
    (state / "occupied").touch()

    def given(visible):
        monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", visible)
        devices = given_gpus.describe().devices
        return [(each.device.uuid, each.board_uuid, each.lacks_slice, each.allocated_mib) for each in devices]

    assert given("GPU-0") == [("GPU-0", "GPU-0", False, 4096)]
    assert given("MIG-104") == [("MIG-104", "GPU-1", False, 1)]
    (state / "second/mig").write_text("")
    assert given("GPU-1") == [("GPU-1", "GPU-1", True, 1)]


@pytest.mark.parametrize(("answer", "thread_percent"), [("25.0", 25), ("Cannot find MPS control daemon", None)])
def test_a_container_tells_what_its_mps_daemon_gives_it(state, monkeypatch, answer, thread_percent):
    control = state / "nvidia-cuda-mps-control"
    control.write_text(f'#!/bin/sh\n[ "$CUDA_MPS_PIPE_DIRECTORY" = /mps/pipe ] && echo {answer}\n')
    control.chmod(0o755)
    (state / "exclusive").touch()
    monkeypatch.setenv("PATH", str(state))
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", "/mps/pipe")

    given = given_gpus.describe()

    assert (given.has_mps_pipe, given.mps_thread_percent, given.devices[0].is_exclusive) == (True, thread_percent, True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is no other core to stray to")
def test_a_worker_on_the_cpu_must_keep_to_the_tenants_cores(state):
    all_cores = os.sched_getaffinity(0)
    tenants_cores = {min(all_cores)}
    with psutil.Popen(["cat"], stdin=subprocess.PIPE) as process:
        os.sched_setaffinity(0, tenants_cores)
        try:
            watch = DeviceWatch(Worker("Triton", on_cpu=True, processes=lambda: [process]), None, state / "telemetry")
        finally:
            os.sched_setaffinity(0, all_cores)

        (on_all_cores,) = watch.checks()
        process.cpu_affinity(list(tenants_cores))
        (on_its_own,) = watch.checks()
    watch.stop()

    assert (on_all_cores.outcome, on_its_own.outcome) == ("fail", "pass")


def test_a_licence_that_is_lost_during_the_run_fails_it_even_if_it_comes_back(state):
    (state / "profile").write_text("grid_a100d-20c")
    watch = DeviceWatch(TRITON, "GPU-0", state / "telemetry.csv")
    watch.sampling.set()

    (state / "unlicensed").touch()
    wait_for(lambda: any("unlicensed during" in check.detail for check in watch.checks()), limit_s=10)
    (state / "unlicensed").unlink()
    checks = watch.checks()
    watch.stop()

    assert any(check.outcome == "fail" and "during" in check.detail for check in checks)


def test_a_failed_reading_is_missing_with_its_reason_and_ends_nothing(state):
    (state / "broken").touch()

    checks, telemetry = watched(state)

    assert "fail" not in checks.values()
    assert telemetry.missing["board_power_w"] == "GPU is lost"
    assert "board_power_w" not in telemetry.mean
    assert telemetry.mean["gpu_memory_mib"] == 1


def test_heat_is_a_warning_and_the_power_cap_is_not(state):
    assert "throttling" not in watched(state)[0]
    (state / "hot").touch()
    assert watched(state)[0]["throttling"] == "warn"


@pytest.mark.parametrize("flags", [[], ["-DOLD_DRIVER"]], ids=["only the successors", "only the deprecated calls"])
def test_temperature_and_throttling_are_read_from_old_and_new_drivers(state, monkeypatch, flags):
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(build_nvml(state, *flags)))
    (state / "hot").touch()

    checks, telemetry = watched(state)

    assert telemetry.mean["temperature_c"] == 30
    assert checks["throttling"] == "warn"


def test_a_tenant_must_see_its_own_slice_and_no_other(state, monkeypatch):
    (state / "mig").write_text("9 0 4 2\n9 4 4 2\n")

    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "MIG-4")
    assert watched(state, "MIG-4")[1].mean["gpu_memory_mib"] == 1
    with pytest.raises(JobFailed, match="The container was not given this slice"):
        watched(state, "MIG-0")

    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "all")
    with pytest.raises(JobFailed, match="sees other MIG slices beside its own: MIG-0"):
        watched(state, "MIG-4")


def test_an_unlicensed_guest_does_not_start(state):
    (state / "profile").write_text("grid_a100d-20c")
    assert watched(state)[0]["licence"] == "pass"
    (state / "unlicensed").touch()

    with pytest.raises(JobFailed, match="unlicensed before the run"):
        watched(state)


def test_mig_instances_are_made_where_asked_and_told_apart(state):
    wanted = (Instance(profile_id=5, start=0, size=4), Instance(profile_id=15, start=6, size=2))

    gpu_tool.arrange(MigState(uuid="GPU-0", enabled=True, instances=wanted))

    (gpu,) = gpu_tool.describe().gpus
    verdicts = {
        (start, name): mismatch(device, parse_profile(name, A100), A100, in_vm=False) is None
        for start, device in gpu.slices.items()
        for name in ("4g.40gb", "3g.40gb", "1g.20gb", "1g.10gb", "whole")
    }
    assert [key for key, fits in verdicts.items() if fits] == [(0, "4g.40gb"), (6, "1g.20gb")]
    assert "not the H200" in mismatch(gpu.device, parse_profile("whole", None), BOARDS["h200"], in_vm=False)


def test_a_mode_change_that_needs_a_reset_is_explained(state, monkeypatch):
    monkeypatch.setattr(gpu_tool, "_RETRY_AFTER_S", 0)
    (state / "stuck").touch()

    with pytest.raises(SystemExit, match="needs a reset"):
        gpu_tool.arrange(MigState(uuid="GPU-0", enabled=True))


def test_a_mode_change_outlasts_a_process_that_has_the_gpu_open_for_a_moment(state, monkeypatch):
    (state / "stuck").touch()
    monkeypatch.setattr(gpu_tool, "time", SimpleNamespace(sleep=lambda _: (state / "stuck").unlink()))

    gpu_tool.arrange(MigState(uuid="GPU-0", enabled=True))

    assert gpu_tool.describe().gpus[0].mig.enabled


def make_slices(names, board):
    """Make these slices as a run would. Returns them as planned, and the GPU as it then is."""
    gpu_tool.arrange(MigState(uuid="GPU-0", enabled=True))
    planned = plan_slices(gpu_tool.describe().gpus[0], [parse_profile(name, board) for name in names], board)
    gpu_tool.arrange(MigState(uuid="GPU-0", enabled=True, instances=tuple(one.instance for one in planned)))
    return planned, gpu_tool.describe().gpus[0]


def test_profile_ids_are_the_gpus_own(state):
    (state / "renumbered").touch()

    planned, gpu = make_slices(["1g.10gb", "4g", "1g.20gb"], A100)

    assert [one.instance.profile_id for one in planned] == [119, 105, 115]
    for one in planned:
        assert mismatch(gpu.slices[one.instance.start], one.profile, A100, in_vm=False) is None


def test_a_slice_that_the_driver_names_otherwise_is_found_by_its_shape():
    planned, _ = make_slices(["1g.24gb", "1g.12gb"], BOARDS["h100-94gb"])

    assert [(one.profile.name, one.instance.profile_id) for one in planned] == [("1g.24gb", 15), ("1g.12gb", 19)]


def test_a_board_outside_the_catalogue_gives_its_own_names_places_and_shares(state):
    (state / "unlisted").touch()

    planned, gpu = make_slices(["1g", "2g", "1g.12gb"], None)

    found = [(one.profile.name, one.instance.start, one.share) for one in planned]
    assert found == [("1g.12gb", 6, 0.25), ("2g.24gb", 0, 0.5), ("1g.12gb", 9, 0.25)]
    assert sorted(gpu.slices) == [0, 6, 9]
    assert "`--gpu auto`" in mismatch(gpu.device, parse_profile("whole", None), A100, in_vm=False)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["2g", "2g", "1g"], "needs 5 compute slices, and the board has 4. The nearest that fit: 2 × 2g.24gb"),
        (["3g"], "the NVIDIA Unlisted 48GB has no slice '3g'. It has: 4g.48gb, 2g.24gb, 1g.12gb."),
        (["2g.20gb"], "Did you mean '2g.24gb'"),
    ],
)
def test_a_layout_that_the_gpu_cannot_hold_is_explained(state, names, message):
    (state / "unlisted").touch()

    with pytest.raises(ProfileError) as refusal:
        make_slices(names, None)

    assert message in str(refusal.value)
