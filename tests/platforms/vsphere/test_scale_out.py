"""Several hosts, several GPUs for a VM, and fast network adapters, against VMware's simulator."""

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from tests.support.lab import provision, teardown
from tests.support.product import vgpubench, write_scenario
from tests.support.simulator import TEMPLATE, backings, reconfigure, settings
from vgpubench.errors import VgpubenchError

HOSTS = ["DC0_C0_H0", "DC0_C0_H1", "DC0_C0_H2", "DC0_H0"]


def functions(vm):
    cards = [one for one in vm.config.hardware.device if isinstance(one, vim.vm.device.VirtualSriovEthernetCard)]
    return [card.sriovBacking.physicalFunctionBacking.id for card in cards]


def test_the_shipped_training_scenarios_are_provisioned_and_leave_nothing_for_the_next(simulator):
    lab = simulator("-gpus", ",".join(["passthrough"] * 4), "-nics")
    lab.write_lab(host=None, hosts=HOSTS, nic_network="VM Network")

    provision("training-multi-node")

    assert [(vm.runtime.host.name, functions(vm)) for vm in lab.running()] == [(h, ["0000:98:00.1"]) for h in HOSTS]
    assert {settings(vm)["pciPassthru.RelaxACSforP2P"] for vm in lab.running()} == {"TRUE"}
    assert "nothing changed" in provision("training-multi-node")
    provision("training-network")

    provision("training-multi-gpu")

    assert [(vm.runtime.host.name, functions(vm)) for vm in lab.running()] == [(HOSTS[0], [])] * 2
    assert len({backing.assignedId for vm in lab.running() for backing in backings(vm)}) == 4
    assert {settings(vm)["pciPassthru.64bitMMIOSizeGB"] for vm in lab.running()} == {"512"}
    provision("training-input")
    assert "pciPassthru.RelaxACSforP2P" not in settings(lab.running()[0])
    teardown()
    assert not lab.ours()


def test_a_vm_gets_two_whole_vgpus_and_a_passthrough_adapter(simulator):
    lab = simulator("-gpus", "time-sliced,time-sliced", "-nics")
    keys = {"platform": "vsphere", "gpu": "a100-80gb", "workloads": {"model": "resnet50", "modes": "training"}}

    provision(write_scenario("own", tenants={"profile": "whole", "gpus": 2}, vm={"nic": "passthrough"}, **keys))

    found = [getattr(backing, "vgpu", None) or backing.id for backing in backings(lab.running()[0])]
    assert found == ["grid_a100d-80c", "grid_a100d-80c", "0000:98:00.0"]
    assert len(lab.gpu_users()) == 2


def test_a_lab_that_lacks_hosts_or_adapters_is_told_before_any_change(simulator):
    lab = simulator("-gpus", "passthrough")
    with pytest.raises(VgpubenchError, match="needs 4 hosts, and the lab has 1"):
        provision("training-multi-node")
    lab.write_lab(host=None, hosts=HOSTS)
    with pytest.raises(VgpubenchError, match="offers 0 of the 1 free sr-iov network adapters"):
        provision("training-multi-node")

    assert not lab.changes()


def test_running_vms_on_several_hosts_are_all_adopted_before_any_is_powered_off(simulator):
    lab = simulator("-gpus", "passthrough")
    hosts = HOSTS[:2]
    for name in hosts:
        vm = lab.clone(lab.vm(TEMPLATE), f"on-{name}")
        reconfigure(vm, firmware="efi")
        WaitForTask(vm.Relocate(vim.vm.RelocateSpec(host=lab.all(vim.HostSystem)[name])))
        WaitForTask(vm.PowerOn())
    names = [f"on-{name}" for name in hosts]
    lab.write_lab(host=None, hosts=hosts, template=None, vms=names)
    keys = {"platform": "vsphere", "gpu": "a100-80gb", "workloads": {"model": "resnet50", "modes": "training"}}

    provision(write_scenario("own", hosts=2, tenants={"profile": "passthrough", "count": 2}, **keys))

    assert [len(backings(lab.vm(name))) for name in names] == [1, 1]


@pytest.mark.parametrize(
    ("keys", "lack"),
    [
        ({"template": None, "vms": [TEMPLATE]}, "needs 4 VMs, and `vsphere.vms` names"),
        ({"addresses": ["192.0.2.11/24"]}, "has 1 addresses, and 4 are needed"),
    ],
)
def test_a_run_is_refused_before_it_starts_if_the_lab_lists_too_few_vms_or_addresses(simulator, keys, lack):
    lab = simulator()
    lab.write_lab(**keys)
    lab.calls()

    assert lack in vgpubench("run", "scenario7", "--dry-run", status=1).stderr
    assert lack in vgpubench("run", "scenario7", status=1).stderr
    assert lab.changes() == []


def test_a_scenario_goes_to_the_host_that_has_the_listed_vms(simulator):
    lab = simulator()
    vm = lab.clone(lab.vm(TEMPLATE), "listed")
    reconfigure(vm, firmware="efi")
    WaitForTask(vm.Relocate(vim.vm.RelocateSpec(host=lab.all(vim.HostSystem)[HOSTS[1]])))
    lab.write_lab(host=None, hosts=HOSTS[:2], template=None, vms=["listed"])

    assert f"The plan for scenario1 on {HOSTS[1]}:" in vgpubench("provision", "scenario1", "--dry-run").stdout
