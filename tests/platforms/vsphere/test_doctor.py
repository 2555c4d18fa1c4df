"""What is said about a host, a login and a fault, against VMware's simulator."""

from contextlib import closing

import pytest
from pyVmomi import vim

from tests.support.lab import provision
from tests.support.product import vgpubench, write_scenario
from tests.support.simulator import HOST, TEMPLATE, reconfigure
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.doctor import vsphere_checks
from vgpubench.platforms.vsphere.host_facts import parse_scheduler
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.schema.records import HostFacts
from vgpubench.spec.files import load_lab, load_scenario

FIXED_SHARE = "NVreg_RegistryDwords=RmPVMRL=0x11"
PER_GPU = "NVreg_RegistryDwordsPerDevice=pci=0000:31:00.0;RmPVMRL=0x00180011;pci=0000:51:00.0;RmPVMRL=0x01"


@pytest.fixture
def open_pool(quiet):
    return lambda: closing(Pool(load_lab(), quiet))


def findings(pool, outcome):
    """What `doctor` finds with one scenario, as the lines that it prints."""
    checks = vsphere_checks(pool, [load_scenario("baseline-vgpu")])
    return "\n".join(f"{check.name}: {check.detail}" for check in checks if check.outcome == outcome)


def test_each_privilege_is_checked_on_the_object_that_needs_it(simulator, open_pool):
    lacking = {
        "VirtualMachine:VirtualMachine.Provisioning.Clone": f"the template {TEMPLATE}",
        "ResourcePool:Resource.AssignVMToPool": f"the resource pool of {HOST}",
        "Datastore:Datastore.AllocateSpace": "the datastore LocalDS_0",
        "Network:Network.Assign": "the network VM Network",
        "ClusterComputeResource:Host.Inventory.EditCluster": f"the cluster of {HOST}",
        "Folder:VirtualMachine.Config.DiskExtend": "the VM folder",
    }
    needless = "Folder:Datastore.AllocateSpace"
    perhaps = "Folder:VirtualMachine.Interact.DeviceConnection"
    lab = simulator("-gpus", "time-sliced", "-cloud-image", "-deny", ",".join([*lacking, needless, perhaps]))
    lab.write_lab(network="VM Network")

    with open_pool() as pool:
        faults, warnings = findings(pool, "fail"), findings(pool, "warn")

    for denied, where in lacking.items():
        assert f"on {where}, this user lacks {denied.partition(':')[2]}." in faults
    assert len(faults.splitlines()) == len(lacking)
    assert "lacks VirtualMachine.Interact.DeviceConnection" in warnings


@pytest.mark.parametrize(
    ("cause", "mend"),
    [
        ("Could not initialize plugin for vGPU. Module DevicePowerOn failed", "could not start the vGPU"),
        ("The firmware could not allocate the PCI MMIO", "too little MMIO space for its GPU"),
        ("Module DevicePowerOn failed", "vmware.log names the cause"),
    ],
)
def test_a_failed_power_on_shows_its_nested_cause_and_that_ones_mend(simulator, cause, mend):
    simulator("-power-on-fault", cause)

    with pytest.raises(VgpubenchError, match=f"NoCompatibleHost.*{cause}.*{mend}"):
        provision("scenario1")


def test_a_resource_pools_memory_is_counted_with_what_our_vms_give_back(simulator):
    lab = simulator("-pool-gb", 250, "-pool-taken-gb", 150)
    provision("scenario1")
    lab.changes()

    with pytest.raises(VgpubenchError, match=r"256 GB must be reserved.*is limited to 250 GB"):
        provision("scenario7")
    assert lab.changes() == []
    assert "has 100 GB unreserved" in vgpubench("provision", "scenario6", "--dry-run").stderr
    assert "unreserved" not in vgpubench("provision", "scenario2", "--dry-run").stderr


def test_a_slow_host_is_recorded_and_doctor_warns_of_each_setting(simulator, open_pool):
    simulator("-gpus", "time-sliced", "-power-policy", "dynamic", "-driver-options", FIXED_SHARE, "-lifecycle-managed")
    away = load_scenario("baseline-vgpu").resolved() | {"vm": {"settings": {"numa.nodeAffinity": "1"}}}

    with open_pool() as pool:
        (facts,) = pool.host_facts(pool.provision(load_scenario(write_scenario(**away))).vms)
        warnings = findings(pool, "warn")

    assert facts == HostFacts(
        esxi_build="7.0.3 build 24022510",
        vgpu_scheduler="fixed share",
        power_policy="Balanced",
        tenant_numa_nodes=(1,),
        gpu_numa_node=0,
    )
    assert "power policy: Balanced" in warnings
    assert "0000:31:00.0: fixed share" in warnings
    assert "runs on node 1 and its GPU is on node 0" in warnings
    assert "managed with an image" in warnings


def test_a_well_set_host_gets_no_warning_and_a_mig_slice_no_scheduler(simulator, open_pool):
    lab = simulator("-gpus", "time-sliced,mig")

    with open_pool() as pool:
        pool.provision(load_scenario("scenario1"))
        reconfigure(lab.running()[0], cpuAffinity=vim.vm.AffinityInfo(affinitySet=[64, 65]))
        (facts,) = pool.host_facts(pool.members(pool.inventory()))

        assert findings(pool, "warn") + findings(pool, "unverified") == ""
    assert (facts.power_policy, facts.vgpu_scheduler, facts.missing) == ("High Performance", None, {})
    assert (facts.tenant_numa_nodes, facts.gpu_numa_node) == ((1,), 1)


def test_a_fact_that_cannot_be_read_is_missing_with_its_reason(simulator, open_pool):
    simulator("-gpus", "time-sliced", "-power-policy", "off", "-deny", "HostSystem:Host.Config.Settings")

    with open_pool() as pool:
        (facts,) = pool.host_facts(pool.provision(load_scenario("baseline-vgpu")).vms)

    assert (facts.vgpu_scheduler, facts.power_policy, facts.tenant_numa_nodes) == (None, None, None)
    assert "Host.Config.Settings is missing" in facts.missing["vgpu_scheduler"]
    assert "firmware" in facts.missing["power_policy"]
    assert "numa.nodeAffinity" in facts.missing["tenant_numa_nodes"]


@pytest.mark.parametrize(
    ("options", "address", "policy"),
    [
        ("", None, "best effort"),
        ("NVreg_RegistryDwords=", None, "best effort"),
        ('NVreg_RegistryDwords="Other=1;RmPVMRL=0x00030003"', None, "equal share"),
        (PER_GPU, "0000:31:00.0", "fixed share"),
        (PER_GPU, "0000:51:00.0", "equal share"),
        (PER_GPU, "0000:71:00.0", "best effort"),
        (f"{PER_GPU} {FIXED_SHARE}", "0000:71:00.0", "fixed share"),
        (PER_GPU, None, None),
        ("NVreg_RegistryDwords=RmPVMRL=0x42", None, None),
        ("NVreg_RegistryDwords=RmPVMRL=fixed", None, None),
    ],
)
def test_the_scheduler_is_read_from_the_drivers_options(options, address, policy):
    assert parse_scheduler(options, address).policy == policy


def test_an_option_that_sets_more_than_the_policy_is_recorded():
    values = ("0x01", "17", "0x00030003", "0x001E0011")

    options = [parse_scheduler(f"NVreg_RegistryDwords=RmPVMRL={value}", None).option for value in values]

    assert options == [None, None, "RmPVMRL=0x30003", "RmPVMRL=0x1e0011"]
