"""Tenants that share this computer's GPU: our MPS daemon, which is a stand-in here, and the checks of its clients."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from tests.rehearsal.servers import HERE, build_nvml
from tests.support.product import alive, wait_for
from tests.support.records import measurement
from vgpubench.agent.devices import DeviceWatch, Worker
from vgpubench.agent.mps import MpsControl, joining
from vgpubench.agent.mps_keeper import Daemon
from vgpubench.agent.shared_gpu import SharedGpu
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.mps import LocalMpsDaemon, abandoned_processes
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.schema.control import SETUP_FILE, AgentSetup
from vgpubench.schema.counting import Status, assess
from vgpubench.schema.jobs import Device
from vgpubench.schema.mps import CONTROL_PROGRAM, KEEPER_MODULE, KEEPER_SETUP_FILE, OWNER_VARIABLE, KeeperSetup
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

A100 = Device(kind="gpu", name="A100", uuid="GPU-0", memory_mib=80000)
HALF = Sharing(mode="mps", compute_share=0.5, memory_percent=25, thread_percent=50)
NO_SOFTWARE = SimpleNamespace(install_locally=lambda: None)


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    return ctypes.CDLL(build_nvml(tmp_path_factory.mktemp("nvml")))


@pytest.fixture(autouse=True)
def state(tmp_path, nvml, monkeypatch):
    """The folder that steers the stand-ins. Its `bin` is first on the path, and its `proc` stands in for /proc."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / CONTROL_PROGRAM).symlink_to(HERE / "mps-control.py")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("NVML_STAND_IN", str(tmp_path))
    monkeypatch.setenv("VGPUBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlLib", nvml)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr("vgpubench.agent.devices._ROOT_PID_NAMESPACE", Path("/proc/self/ns/pid").stat().st_ino)
    monkeypatch.setattr("vgpubench.platforms.shared_gpu.PROCESSES", str(tmp_path / "proc"))
    monkeypatch.setattr("vgpubench.platforms.local.platform.usable_cores", lambda: [[min(os.sched_getaffinity(0))]] * 2)
    return tmp_path


@pytest.fixture
def daemon():
    with closing(LocalMpsDaemon(A100)) as started:
        started.ensure_running()
        yield started


def deploy(sharing, quiet):
    keys = {"name": "s", "platform": "local", "sharing": sharing, "tenants": {"profile": "whole", "count": 2}}
    scenario = Scenario.model_validate(keys | {"workloads": {"model": "resnet50"}})
    return LocalPlatform(Lab(), quiet).deploy(scenario, NO_SOFTWARE)


def child(module):
    """Our newest child that runs this module."""

    def running():
        found = []
        for process in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):  # which a zombie raises too
                if module in process.cmdline():
                    found.append(process)
        return found

    wait_for(running)  # a new process shows its command a moment after it has started
    return max(running(), key=psutil.Process.create_time)


def waiting_process():
    process = psutil.Popen(["sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def client_process(client):
    """A process that an agent with this setup has started."""
    before = dict(os.environ)
    try:
        with joining(client):
            return waiting_process()
    finally:
        os.environ.clear()
        os.environ.update(before)


def checks_of(state, workers, on_gpu, mps=None):
    (state / "pids").write_text(" ".join(map(str, on_gpu)))
    shared = SharedGpu(state / "agents/own", os.getpid(), mps)
    watch = DeviceWatch(Worker("Triton", False, lambda: workers), "GPU-0", state / "telemetry.csv", shared)
    checks = watch.checks()
    watch.stop()
    return checks


def outcomes(checks):
    return {check.name: check.outcome for check in checks}


def test_a_deployment_has_a_daemon_of_its_own_until_it_ends(state, quiet):
    with deploy("mps", quiet) as deployment:
        keeper = child(KEEPER_MODULE)
        family = [keeper, *keeper.children(recursive=True)]
        folder = Path(keeper.cmdline()[-1])
        link = deployment.tenants[1].link
        link.start()
        setup_file = Path(child("vgpubench.agent").cmdline()[-1]) / SETUP_FILE
        client = AgentSetup.model_validate_json(setup_file.read_bytes()).shared_gpu.mps
        link.stop()

    assert [(each.info.device.uuid, each.info.share) for each in deployment.tenants] == [("GPU-0", 0.5)] * 2
    assert (client.folder, client.thread_percent, client.memory_limit_mib) == (str(folder), 50, 38912)
    assert (state / "mps-commands").read_text().endswith("GPU-0 quit\n")
    assert (len(family), alive(family)) == (3, [])
    assert not folder.exists()


def test_a_client_gets_its_limits_and_none_of_the_users(daemon, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_CLIENT_PRIORITY", "1")
    client = daemon.client(HALF)

    with client_process(client) as process:
        variables = {name: value for name, value in process.environ().items() if name.startswith("CUDA_MPS")}

    assert variables == {
        "CUDA_MPS_PIPE_DIRECTORY": f"{client.folder}/pipe",
        "CUDA_MPS_LOG_DIRECTORY": f"{client.folder}/log",
        "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "50",
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=20000MB",
    }


def test_a_measurement_counts_only_if_the_worker_computes_through_our_daemon(state, daemon):
    client = daemon.client(HALF)
    mps = MpsControl(Path(client.folder))
    (server,) = mps.servers()

    with client_process(client) as joined, waiting_process() as outside:
        through_it = checks_of(state, [joined], [server, joined.pid], mps)
        only_the_server_is_listed = checks_of(state, [joined], [server], mps)
        beside_it = checks_of(state, [outside], [server, outside.pid], mps)
        partly = checks_of(state, [joined, outside], [server, joined.pid, outside.pid], mps)
        with_a_stranger = checks_of(state, [joined], [server, outside.pid], mps)
        daemon.close()
        without_a_daemon = checks_of(state, [joined], [joined.pid], mps)

    assert outcomes(through_it) == {"device": "pass", "no-stranger": "pass", "mps": "pass"}
    assert outcomes(only_the_server_is_listed) == {"no-stranger": "pass", "mps": "pass"}
    assert outcomes(with_a_stranger) == {"no-stranger": "fail", "mps": "pass"}
    failed = assess([measurement("mps", [1], checks=checks) for checks in (beside_it, partly, without_a_daemon)])
    assert [each.status for each in failed] == [Status.FAULT] * 3
    assert [each.reasons for each in failed] == [
        ("tenant1: Triton is no client of our MPS daemon",),
        (f"tenant1: some of Triton's processes used the GPU outside our MPS daemon: [{outside.pid}]",),
        ("tenant1: our MPS daemon does not answer: Cannot find MPS control daemon process",),
    ]


def test_a_worker_with_many_clients_is_said_to_have_more_than_its_part(state, daemon):
    client = daemon.client(HALF)

    with client_process(client) as first, client_process(client) as second, client_process(client) as third:
        checks = checks_of(state, [first, second, third], [first.pid], MpsControl(Path(client.folder)))

    assert outcomes(checks)["mps"] == "warn"


def test_a_neighbour_is_no_stranger_even_once_it_has_ended_but_any_other_process_is(state):
    as_an_agent = ["sh", "-c", "cat; true", "-m", "vgpubench.agent", str(state / "agents/neighbour")]
    shared = SharedGpu(state / "agents/own", os.getpid(), mps=None)

    with (
        waiting_process() as own,
        waiting_process() as stranger,
        psutil.Popen(as_an_agent, stdin=subprocess.PIPE) as agent,
    ):
        wait_for(agent.children, limit_s=30)
        (neighbour,) = agent.children()
        together = checks_of(state, [own], [own.pid, neighbour.pid])
        disturbed = checks_of(state, [own], [own.pid, neighbour.pid, stranger.pid])
        absent = checks_of(state, [own], [neighbour.pid])
        shared.neighbours()

    assert outcomes(together) == {"device": "pass", "no-stranger": "pass"}
    assert disturbed[1].detail == f"other processes used the GPU: [{stranger.pid}]"
    assert outcomes(absent)["device"] == "fail"
    assert neighbour.pid in shared.neighbours()


@pytest.mark.parametrize("sharing", ["mps", "time-slice"])
def test_another_users_daemon_is_refused_and_left_alone(state, quiet, sharing):
    processes = {"7": ("-d", ""), "8": ("-f", f"{OWNER_VARIABLE}=another-run\0"), "9": ("", "")}
    for pid, (flag, environment) in processes.items():
        folder = state / "proc" / pid
        folder.mkdir(parents=True)
        (folder / "comm").write_text("nvidia-cuda-mps\n")
        (folder / "cmdline").write_text(f"{CONTROL_PROGRAM}\0{flag}\0")
        (folder / "environ").write_text(f"HOME=/\0{environment}")

    refusal = r"did not start runs on this computer \(process 7\)"
    with pytest.raises(VgpubenchError, match=refusal), deploy(sharing, quiet):
        pass

    assert not (state / "mps-commands").exists()


def test_a_gpu_that_takes_one_process_cannot_be_time_sliced(state, quiet):
    (state / "bin/nvidia-smi").write_text("#!/bin/sh\necho Exclusive_Process")
    (state / "bin/nvidia-smi").chmod(0o755)

    with pytest.raises(VgpubenchError, match="nvidia-smi -i GPU-0 -c DEFAULT"), deploy("time-slice", quiet):
        pass


def test_a_temporary_folder_that_is_too_long_for_sockets_is_not_used(state, monkeypatch):
    (state / ("long" * 25)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(state / ("long" * 25)))

    with closing(LocalMpsDaemon(A100)) as daemon:
        daemon.ensure_running()

        assert MpsControl(Path(daemon.client(HALF).folder)).servers()


def test_a_daemon_that_does_not_start_says_why(state, quiet):
    (state / "mps-broken").touch()

    with pytest.raises(VgpubenchError, match=r"Cannot start an MPS daemon.*already running"), deploy("mps", quiet):
        pass


def test_a_keeper_that_was_killed_is_replaced_with_all_that_it_had_started(daemon):
    keeper = child(KEEPER_MODULE)
    family = keeper.children(recursive=True)
    keeper.kill()
    wait_for(lambda: not alive([keeper]))

    daemon.ensure_running()

    assert alive(family) == []
    assert MpsControl(Path(daemon.client(HALF).folder)).servers()


@pytest.mark.parametrize("keeper_is_killed", [False, True])
def test_a_killed_runs_daemon_ends_by_itself_or_else_by_teardown(quiet, keeper_is_killed):
    program = (
        "from vgpubench.hosts.mps import LocalMpsDaemon; from vgpubench.schema.jobs import Device;"
        f"daemon = LocalMpsDaemon({A100!r}); daemon.ensure_running(); print(flush=True); input()"
    )
    with psutil.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        (keeper,) = run.children()
        family = keeper.children(recursive=True)
        assert abandoned_processes() == []
        if keeper_is_killed:
            keeper.kill()
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not alive([keeper]))

    with LocalPlatform(Lab(), quiet).teardown(None) as teardown:
        teardown.remove()

    assert len(teardown.listing) == (1 if keeper_is_killed else 0)
    wait_for(lambda: not alive(family))


def test_a_daemon_that_no_agent_uses_ends_itself(state):
    """That is how one on a lab machine ends after its controller's crash."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        setup = KeeperSetup(device_uuid="MIG-4", owner="test", idle_limit_s=0.1)
        (folder / KEEPER_SETUP_FILE).write_text(setup.model_dump_json())

        subprocess.run([sys.executable, "-m", KEEPER_MODULE, folder], check=True, timeout=120)

    assert (state / "mps-commands").read_text().endswith("MIG-4 quit\n")


def test_a_keeper_that_knows_its_server_does_not_search_the_machines_processes(tmp_path_factory, monkeypatch):
    daemon = Daemon(KeeperSetup(device_uuid="GPU-0", owner="a test"), tmp_path_factory.mktemp("mps"))
    daemon.start()
    try:
        daemon.is_running()  # it has answered, so the stand-in has its server
        with monkeypatch.context() as patches:
            patches.setattr(psutil.Process, "children", lambda *_, **__: pytest.fail("It searched."))
            assert daemon.is_running()
    finally:
        daemon.stop()


def test_a_missing_gpu_is_named_before_missing_cores(quiet, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    software = SimpleNamespace(local_obstacle=lambda: None)
    keys = {"name": "s", "platform": "local", "sharing": "mps", "tenants": {"profile": "whole", "count": 4}}
    scenario = Scenario.model_validate(keys | {"workloads": {"model": "resnet50"}})

    assert "GPU" in LocalPlatform(Lab(), quiet).obstacle(scenario, software)
