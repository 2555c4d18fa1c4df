"""Real pyvmomi against VMware's simulator."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from tests.support.lab import provision, teardown
from tests.support.product import vgpubench, write_scenario
from tests.support.simulator import HOST, TEMPLATE, backings, reconfigure, settings
from vgpubench.errors import VgpubenchError
from vgpubench.spec.files import all_scenarios

ALL_MODES = ("-gpus", "mig,time-sliced,passthrough")
VGPUS = {
    "baseline-passthrough": [None],
    "baseline-vgpu": ["80c"],
    "scenario1": ["7-80c"],
    "scenario2": ["4-40c"],
    "scenario3": ["3-40c"],
    "scenario4": ["2-20c"],
    "scenario5": ["1-10c"],
    "scenario6": ["4-40c", "2-20c", "1-10c"],
    "scenario7": ["2-20c"] * 3 + ["1-10c"],
    "scenario8": ["1-10c"] * 7,
    "time-sliced-4": ["20c"] * 4,
    "llm-8b-whole": ["80c"],
    "llm-8b-time-sliced": ["40c"] * 2,
    "llm-8b-2x3g": ["3-40c"] * 2,
    "llm-8b-3x2g": ["2-20c"] * 3,
    "llm-8b-3x2g-1g": ["2-20c"] * 3 + ["1-20c"],
}


def own_scenario(tenants, **keys):
    return write_scenario(
        "own", platform="vsphere", gpu="a100-80gb", tenants=tenants, workloads={"model": "bert"}, **keys
    )


def test_every_shipped_scenario_is_provisioned_from_seven_vms(simulator):
    lab = simulator(*ALL_MODES)
    assert {one.name for one in all_scenarios() if one.platform == "vsphere" and not one.is_distributed} == set(VGPUS)

    for name, types in VGPUS.items():
        provision(name)

        vms = lab.running()
        assert [getattr(b, "vgpu", None) for vm in vms for b in backings(vm)] == [
            t and f"grid_a100d-{t}" for t in types
        ]
        for vm in vms:
            config = vm.config
            assert (config.hardware.numCPU, config.hardware.memoryMB, config.firmware) == (32, 65536, "efi")
            assert config.memoryReservationLockedToMax
            assert config.memoryAllocation.reservation == 65536
            assert vm.runtime.host.name == HOST
            assert {key: value for key, value in settings(vm).items() if key.startswith("pciPassthru.")} == {
                "pciPassthru.use64bitMMIO": "TRUE",
                "pciPassthru.allowP2P": "TRUE",
                "pciPassthru.64bitMMIOSizeGB": "256",
            }
        assert list(lab.gpu_users().values()) == ([[vm.name for vm in vms]] if types[0] else [])
    assert lab.changes().count("CloneVM_Task") == 7
    assert [override.enabled for override in lab.drs_overrides()] == [False] * 7


def test_a_second_provision_changes_nothing_and_a_smaller_scenario_clones_nothing(simulator):
    lab = simulator()
    first = vgpubench("provision", "scenario8.yaml", "--vms-only")
    lab.changes()

    assert "oversubscribe it. `vm: {vcpus: 9}`" in first.stderr
    assert "nothing changed" in vgpubench("provision", "scenario8", "--vms-only").stdout
    assert lab.changes() == []

    provision("scenario7")
    assert "CloneVM_Task" not in lab.changes()
    assert (len(lab.ours()), len(lab.running())) == (7, 4)
    assert "7 VMs" in vgpubench("status").stdout


def test_a_dry_run_changes_nothing_and_needs_no_lab(simulator):
    without = vgpubench("provision", "scenario7", "--dry-run").stdout
    lab = simulator()
    with_lab = vgpubench("provision", "scenario7", "--dry-run").stdout

    assert without.count("power on") == with_lab.count("power on") == 4
    assert "grid_a100d-2-20c" in with_lab
    assert lab.changes() == []


def test_extra_settings_arrive_as_written_and_go_with_their_scenario(simulator):
    lab = simulator()
    Path("own.yaml").write_text(
        "name: own\nplatform: vsphere\ngpu: a100-80gb\ntenants: {profile: 1g}\nworkloads: {model: bert}\n"
        "vm: {mmio_gb: 512, settings: {numa.a: TRUE, numa.b: 010, numa.c: no}}"
    )

    provision("own.yaml")
    held = settings(lab.running()[0])
    assert [held[key] for key in ("numa.a", "numa.b", "numa.c")] == ["TRUE", "010", "no"]
    assert held["pciPassthru.64bitMMIOSizeGB"] == "512"

    provision("scenario5")
    assert not [key for key in settings(lab.running()[0]) if key.startswith("numa.")]


def test_cloud_init_gets_the_hostname_key_and_address(simulator):
    lab = simulator()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    public = " ".join(Path("key.pub").read_text().split()[:2])
    Path("key.pub").unlink()
    lab.write_lab({"ssh": {"user": "bench", "key_file": "key"}}, addresses=["192.0.2.11/24"], gateway="192.0.2.1")

    provision("scenario1")

    (vm,) = lab.running()
    metadata = json.loads(base64.b64decode(settings(vm)["guestinfo.metadata"]))
    header, userdata = base64.b64decode(settings(vm)["guestinfo.userdata"]).decode().split("\n", 1)
    assert (header, metadata["local-hostname"]) == ("#cloud-config", vm.name)
    assert metadata["network"]["ethernets"]["lab"]["addresses"] == ["192.0.2.11/24"]
    assert json.loads(userdata)["users"][0]["ssh_authorized_keys"] == [public]
    with pytest.raises(VgpubenchError, match="has 1 addresses, and 4 are needed"):
        provision("scenario7")


@pytest.mark.parametrize("network", ["VM Network", "DC0_DVPG0"])
def test_the_lab_can_name_the_network_folder_and_size(simulator, network):
    lab = simulator()
    lab.vm(TEMPLATE).parent.CreateFolder("bench")
    reconfigure(lab.vm(TEMPLATE), numCoresPerSocket=4)
    lab.write_lab({"vm": {"vcpus": 9}}, network=network, folder="vm/bench", datastore="LocalDS_0")

    provision("scenario1")

    (vm,) = lab.running()
    (nic,) = [one for one in vm.config.hardware.device if isinstance(one, vim.VirtualEthernetCard)]
    assert getattr(nic.backing, "deviceName", None) == (network if network == "VM Network" else None)
    assert (vm.parent.name, vm.config.hardware.numCPU, vm.config.hardware.memoryMB) == ("bench", 9, 65536)
    assert "nothing changed" in provision("scenario1")


def test_an_unset_size_is_the_same_for_every_scenario_and_fits_the_largest(simulator):
    lab = simulator("-memory-gb", 256)
    sizes = set()
    for count in (1, 7):
        provision(own_scenario({"profile": "1g", "count": count}))
        sizes |= {(vm.config.hardware.numCPU, vm.config.hardware.memoryMB // 1024) for vm in lab.running()}

    assert sizes == {(9, 34)}


def test_a_template_with_a_snapshot_gives_linked_clones(simulator):
    lab = simulator()
    assert "(full)" in provision("scenario1", dry_run=True)
    WaitForTask(lab.vm(TEMPLATE).CreateSnapshot("base", "", False, False))

    assert "(linked)" in provision("scenario1", dry_run=True)
    assert "is provisioned" in provision("scenario1")


@pytest.mark.parametrize(
    ("flags", "scenario", "keys", "message"),
    [
        (("-gpus", "time-sliced"), "scenario7", {}, "MIG mode is off.*nvidia-smi -i 0000:31:00.0 -mig 1"),
        (("-gpus", "mig"), "baseline-vgpu", {}, "MIG mode is on"),
        (("-gpus", "shared"), "scenario7", {}, "is shared, not sharedDirect"),
        (("-gpus", "passthrough"), "scenario7", {}, "set to passthrough, so it offers no vGPU"),
        (("-gpus", "mig"), "baseline-passthrough", {}, "Toggle Passthrough"),
        (("-memory-gb", 256), "scenario8", {}, "7 × 64 GB must be reserved.*memory_gb: 34"),
        (("-free-gb", 0), "scenario8", {}, "0 GB free"),
        ((), "scenario1", {"host": "DC0_C0_H9"}, "no host 'DC0_C0_H9'"),
        ((), "scenario1", {"host": None}, "Set `vsphere.host` to one of"),
        ((), "scenario1", {"template": "ubuntu"}, "there is no VM 'ubuntu'"),
        ((), "scenario1", {"gpu_address": "ca:00.0"}, "no GPU at 0000:ca:00.0"),
        (("-esx",), "scenario1", {}, "cannot clone"),
    ],
)
def test_a_lab_that_cannot_work_is_refused_before_any_change(simulator, flags, scenario, keys, message):
    lab = simulator(*flags)
    lab.write_lab(**keys)

    with pytest.raises(VgpubenchError, match=message):
        provision(scenario)

    assert lab.changes() == []


def test_a_bios_template_is_refused_and_doctor_says_so(simulator):
    lab = simulator()
    healthy = vgpubench("doctor").stdout
    reconfigure(lab.vm(TEMPLATE), firmware="bios")
    lab.changes()

    assert "can provision scenario1," in healthy
    assert "MIG mode is on" in healthy
    assert "has BIOS firmware" in vgpubench("doctor", status=1).stdout
    assert "has BIOS firmware" in vgpubench("provision", "scenario1", "--vms-only", status=1).stderr
    assert lab.changes() == []


@pytest.mark.parametrize("flags", [(), ("-silent",)])
def test_a_stranger_on_the_only_gpu_is_refused(simulator, flags):
    lab = simulator(*flags)
    lab.start_stranger("grid_a100d-1-10c")
    lab.changes()

    with pytest.raises(VgpubenchError, match=r"0000:31:00\.0 is used by stranger"):
        provision("scenario2")

    assert lab.changes() == []


def test_a_split_keeps_to_one_gpu_that_no_stranger_uses(simulator):
    lab = simulator("-gpus", "mig,mig,mig")
    provision("scenario7")
    assert [len(vms) for vms in lab.gpu_users().values()] == [4]
    teardown()
    lab.start_stranger("grid_a100d-1-10c")

    provision("scenario7")

    assert [len(vms) for vms in lab.gpu_users().values()] == [1, 4]


def test_a_split_spread_over_two_gpus_is_a_failure_every_time(simulator):
    simulator("-gpus", "mig,mig", "-spread")

    for _ in range(2):
        with pytest.raises(VgpubenchError, match=r"spread over 2 GPUs.*Leave only one GPU"):
            provision("scenario7")


def test_an_unknown_placement_is_a_warning(simulator, monkeypatch):
    monkeypatch.setattr("vgpubench.platforms.vsphere.changes.LISTING_LIMIT_S", 0.2)
    simulator("-gpus", "mig,mig", "-silent")

    assert "does not say which GPU" in vgpubench("provision", "scenario7", "--vms-only").stderr


def test_a_vm_that_goes_off_after_its_task_is_explained(simulator):
    simulator()

    with pytest.raises(VgpubenchError, match=r"went off again.*vm\.mmio_gb"):
        provision(own_scenario({"profile": "7g"}, vm={"mmio_gb": 16}))


def test_each_gpu_mode_can_have_its_own_gpu_or_host(simulator):
    lab = simulator("-gpus", "mig,mig,time-sliced")
    lab.write_lab(mig={"gpu_address": "51:00.0"}, time_sliced={"host": "DC0_C0_H1"})

    provision("scenario6")
    assert list(lab.gpu_users()) == ["0000:51:00.0"]
    provision("baseline-vgpu")
    assert (lab.gpu_users(), list(lab.gpu_users("DC0_C0_H1"))) == ({}, ["0000:71:00.0"])


@pytest.mark.parametrize(
    ("api", "address", "fixed"),
    [("7.0.3.0", None, None), ("6.7.3", None, "0000:31:00.0"), ("7.0.3.0", "51:00.0", "0000:51:00.0")],
)
def test_passthrough_is_dynamic_unless_it_cannot_be(simulator, api, address, fixed):
    lab = simulator("-gpus", "passthrough,passthrough", "-api-version", api)
    lab.write_lab(gpu_address=address)

    provision("baseline-passthrough")

    (backing,) = backings(lab.running()[0])
    if fixed:
        assert (backing.id, backing.deviceId, backing.systemId) == (fixed, "20b5", "system-id")
    else:
        assert [(one.vendorId, one.deviceId) for one in backing.allowedDevice] == [(0x10DE, 0x20B5)]
    assert "nothing changed" in provision("baseline-passthrough")
