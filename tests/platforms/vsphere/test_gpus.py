"""Which GPUs a scenario gets, and how, against VMware's simulator."""

from contextlib import closing

import pytest
from pyVim.task import WaitForTask

from tests.support.lab import provision
from tests.support.product import vgpubench, write_scenario
from tests.support.simulator import backings, settings
from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.profiles import parse_profile
from vgpubench.platforms.vsphere.planning.vgpu_types import mig_mend
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.spec.files import load_lab, load_scenario

VSPHERE_8 = ("-api-version", "8.0.3.0")
GROUP = "Nvidia:2@grid_a100d-80c%NVLink"


def training(tenants, **keys):
    workloads = {"model": "resnet50", "modes": "training"}
    return write_scenario("own", platform="vsphere", gpu="a100-80gb", tenants=tenants, workloads=workloads, **keys)


@pytest.fixture
def result_checks(quiet):
    """Provisions a scenario, and gives by name the checks that its results would carry."""

    def checks(scenario):
        with closing(Pool(load_lab(), quiet)) as pool:
            return {check.name: check for check in pool.provision(load_scenario(scenario)).checks}

    return checks


def test_a_host_with_the_graphics_driver_is_told_to_get_ai_enterprises(simulator):
    simulator("-gpus", "time-sliced", "-graphics-driver")

    with pytest.raises(VgpubenchError, match=r"only Q, B and A types.*NVD-AIE"):
        provision("baseline-vgpu")
    assert "driver: the host offers only Q, B and A types" in vgpubench("doctor", status=1).stdout


def test_a_gpu_in_the_wrong_mode_is_not_chosen_where_the_host_says_its_mode(simulator):
    lab = simulator("-gpus", "mig,time-sliced,mig", *VSPHERE_8)
    lab.start_stranger("grid_a100d-1-10c")

    provision("scenario1")
    assert lab.gpu_users()["0000:71:00.0"] == [lab.running()[0].name]

    lab.write_lab(gpu_address="51:00.0")
    with pytest.raises(VgpubenchError, match=r"0000:51:00\.0 on \S+ cannot take 7g\.80gb\. MIG mode is off"):
        provision("scenario1")


def test_a_spreading_policy_and_mixed_size_mode_are_warned_of(simulator):
    lab = simulator("-gpus", "time-sliced,time-sliced", "-mixed-size", *VSPHERE_8)

    spreading = vgpubench("doctor").stdout
    graphics = lab.host().config.graphicsConfig
    graphics.sharedPassthruAssignmentPolicy = "consolidation"
    lab.host().configManager.graphicsManager.UpdateGraphicsConfig(graphics)
    grouping = vgpubench("provision", "time-sliced-4", "--dry-run").stderr

    assert "spreads VMs across its GPUs" in spreading
    assert "spreads VMs" not in grouping
    assert "is in mixed-size mode" in grouping


def mixed_sizes():
    tenants = [{"profile": "nvidia-20c", "count": 2}, {"profile": "nvidia-40c"}]
    return write_scenario("own", platform="vsphere", gpu="a100-80gb", tenants=tenants, workloads={"model": "bert"})


def test_vgpus_of_several_sizes_start_on_a_gpu_in_mixed_size_mode(simulator, result_checks):
    lab = simulator("-gpus", "time-sliced", "-mixed-size", *VSPHERE_8)

    checks = result_checks(mixed_sizes())

    assert sorted(backings(vm)[0].vgpu for vm in lab.running()) == ["grid_a100d-20c"] * 2 + ["grid_a100d-40c"]
    assert {"vGPU mode", "vGPU places"}.isdisjoint(checks)


@pytest.mark.parametrize(("options", "mend"), [(VSPHERE_8, "choose Mixed Size"), ((), "takes vSphere 8.0.3")])
def test_vgpus_of_several_sizes_are_refused_on_any_other_gpu(simulator, options, mend):
    lab = simulator("-gpus", "time-sliced", *options)

    with pytest.raises(VgpubenchError, match=f"needs a GPU in mixed-size mode.*{mend}"):
        provision(mixed_sizes())
    assert lab.running() == []


def test_vms_keep_to_one_gpu_when_vcenter_lists_them_late(simulator, result_checks):
    simulator("-gpus", "mig,mig", "-late", "300ms")

    assert result_checks("scenario6")["placement"].outcome == "pass"


def test_a_colleagues_vm_that_is_off_does_not_block_the_gpu(simulator, result_checks):
    lab = simulator("-list-off")
    lab.start_stranger("grid_a100d-1-10c")
    WaitForTask(lab.vm("stranger").PowerOff())

    assert lab.gpu_users() == {"0000:31:00.0": ["stranger"]}
    assert result_checks("scenario1")["no-stranger"].outcome == "pass"


def test_a_gpus_virtual_functions_are_neither_gpus_nor_network_adapters(simulator):
    lab = simulator("-gpus", "time-sliced,passthrough", "-functions")

    with pytest.raises(VgpubenchError, match="has 1 of the 2 GPUs"):
        provision(training({"profile": "passthrough", "gpus": 2}))
    with pytest.raises(VgpubenchError, match="offers 0 of the 1 free sr-iov network adapters"):
        provision(training({"profile": "whole"}, vm={"nic": "sr-iov"}))
    provision("baseline-passthrough")

    assert [backing.id for backing in backings(lab.running()[0])] == ["0000:51:00.0"]


def test_only_an_ampere_gpu_is_told_to_reboot_for_mig(simulator, quiet):
    simulator()
    with closing(Pool(load_lab(), quiet)) as pool:
        (host,) = pool.inventory().hosts

    def advice(name):
        return mig_mend(host, host.gpus[0], parse_profile("1g", BOARDS[name]), BOARDS[name])

    assert "needs a reboot" in advice("a30")
    assert "Do not reboot" in advice("h100-80gb")


def test_two_vgpus_come_as_a_device_group_and_leave_as_one(simulator, result_checks):
    lab = simulator("-gpus", "time-sliced,time-sliced", "-nvlink", *VSPHERE_8)
    pair = training({"profile": "whole", "gpus": 2})

    assert result_checks(pair)["nvlink"].outcome == "pass"
    (vm,) = lab.running()
    assert [group.deviceGroupName for group in vm.config.deviceGroups.deviceGroup] == [GROUP]
    assert (vm.config.version, len(backings(vm))) == ("vmx-20", 2)
    assert "nothing changed" in provision(pair)

    provision("baseline-vgpu")
    assert (vm.config.deviceGroups, len(backings(vm))) == (None, 1)


@pytest.mark.parametrize(
    ("flags", "profile", "outcome", "detail"),
    [
        (("-gpus", "time-sliced,time-sliced"), "whole", "warn", "may talk over PCIe"),
        (("-gpus", "passthrough,passthrough", "-nvswitch"), "passthrough", "warn", "they have no NVLink"),
        (("-gpus", "passthrough,passthrough"), "passthrough", "unverified", "does not say whether NVLink"),
    ],
)
def test_a_result_says_when_gpus_may_lack_nvlink(simulator, result_checks, flags, profile, outcome, detail):
    simulator(*flags)

    check = result_checks(training({"profile": profile, "gpus": 2}))["nvlink"]

    assert check.outcome == outcome
    assert detail in check.detail


def test_vgpus_that_train_get_unified_memory(simulator):
    lab = simulator("-gpus", "time-sliced,time-sliced")

    def unified():
        return {key: value for key, value in settings(lab.running()[0]).items() if "uvm" in key}

    provision(training({"profile": "whole", "gpus": 2}))
    assert unified() == {"pciPassthru0.cfg.enable_uvm": "1", "pciPassthru1.cfg.enable_uvm": "1"}

    fraction = vgpubench("provision", training({"profile": "nvidia-20c"}), "--vms-only")
    assert unified() == {}
    assert "NCCL may not start on nvidia-20c" in fraction.stderr
