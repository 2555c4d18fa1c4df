"""What a clone gets that its template lacks, against VMware's simulator."""

import base64
import getpass
import json
from unittest.mock import patch

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from tests.rehearsal.servers import Guest, stand_in_commands
from tests.support.lab import provision
from tests.support.product import vgpubench
from tests.support.simulator import TEMPLATE, backings, cards, cloud_init, disk_gb, reconfigure
from tests.support.sshd import free_port, make_key, prepare_ssh_client
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.machine_setup import MachineSetup


def take_snapshot(vm):
    WaitForTask(vm.CreateSnapshot("base", "", False, False))


@pytest.mark.parametrize(("api", "version", "is_dynamic"), [("7.0.3.0", "vmx-17", True), ("6.7.3", "vmx-14", False)])
def test_ubuntus_cloud_image_works_as_imported(simulator, api, version, is_dynamic):
    lab = simulator("-cloud-image", "-gpus", "passthrough", "-api-version", api)
    template = lab.vm(TEMPLATE)
    take_snapshot(template)

    plan = provision("baseline-passthrough", dry_run=True)
    provision("baseline-passthrough")

    (vm,) = lab.running()
    assert "(full)" in plan
    assert "a disk of 100 GB" in plan
    assert (vm.config.firmware, vm.config.version, disk_gb(vm)) == ("efi", version, 100)
    assert isinstance(backings(vm)[0], vim.VirtualPCIPassthrough.DynamicBackingInfo) == is_dynamic
    assert cloud_init(vm, "userdata")["growpart"] == {"mode": "auto", "devices": ["/"]}
    assert (template.config.firmware, template.config.version, disk_gb(template)) == ("bios", "vmx-10", 10)
    assert "nothing changed" in provision("baseline-passthrough")


def test_a_disk_in_use_grows_only_when_the_lab_asks(simulator):
    lab = simulator("-cloud-image")
    lab.write_lab(disk_gb=60)
    provision("scenario1")

    lab.write_lab()
    assert "nothing changed" in provision("scenario1")
    lab.write_lab(disk_gb=200)
    provision("scenario1")

    assert disk_gb(lab.running()[0]) == 200


def test_a_linked_clone_keeps_its_disk_and_a_warning_says_so(simulator):
    lab = simulator()
    take_snapshot(lab.vm(TEMPLATE))
    provision("scenario1")
    lab.write_lab(disk_gb=200)

    done = vgpubench("provision", "scenario1", "--vms-only")

    assert "cannot extend the disk of a linked clone" in done.stderr
    assert disk_gb(lab.running()[0]) == 100


@pytest.mark.parametrize(
    ("root_gb", "message"),
    [
        (9, "a disk of 100 GB and a root file system of 9 GB: cloud-init did not grow it"),
        (97, "The installing began."),
    ],
)
def test_nothing_is_installed_unless_the_file_system_grew_with_its_disk(
    simulator, tmp_path, monkeypatch, root_gb, message
):
    prepare_ssh_client(tmp_path, monkeypatch)
    lab = simulator("-cloud-image", "-addresses", "127.0.0.2")
    tools = stand_in_commands(tmp_path / "bin")
    (tools / "df").write_text(f"#!/bin/sh\necho 1B-blocks; echo {root_gb << 30}\n")
    (tools / "df").chmod(0o755)
    key = make_key(tmp_path / "key")
    guest = Guest(tmp_path / "guest", "127.0.0.2", free_port(), key, {"PATH": f"{tools}:/usr/bin:/bin"})
    lab.write_lab({"ssh": {"user": getpass.getuser(), "key_file": key, "port": guest.port}})

    with guest, patch.object(MachineSetup, "set_up", side_effect=VgpubenchError("The installing began.")):
        done = vgpubench("provision", "scenario1", status=1)

    assert message in done.stderr


def test_cloud_init_finds_each_adapter_by_its_mac_address(simulator):
    lab = simulator()
    backing = vim.VirtualEthernetCard.NetworkBackingInfo(deviceName="VM Network")
    second = vim.vm.device.VirtualDeviceSpec(operation="add", device=vim.VirtualE1000(key=-1, backing=backing))
    WaitForTask(lab.vm(TEMPLATE).PowerOff())
    reconfigure(lab.vm(TEMPLATE), deviceChange=[second])

    provision("scenario6")

    macs = []
    for vm in lab.running():
        ethernets = cloud_init(vm, "metadata")["network"]["ethernets"].values()
        matched = sorted(entry["match"]["macaddress"] for entry in ethernets)
        assert matched == sorted(card.macAddress for card in cards(vm))
        macs += matched
    assert len(set(macs)) == 6


def test_a_vm_from_an_earlier_release_keeps_its_hardware_and_gets_new_cloud_init_data(simulator):
    lab = simulator()
    provision("scenario1")
    (vm,) = lab.running()
    earlier = {"instance-id": "earlier", "network": {"version": 2, "ethernets": {"lab": {"match": {"name": "e*"}}}}}
    metadata = vim.option.OptionValue(
        key="guestinfo.metadata", value=base64.b64encode(json.dumps(earlier).encode()).decode()
    )
    reconfigure(vm, version="vmx-14", extraConfig=[metadata])

    provision("scenario1")

    assert (lab.running(), vm.config.version) == ([vm], "vmx-14")
    assert cloud_init(vm, "metadata")["network"]["ethernets"]["lab"]["match"] == {"macaddress": cards(vm)[0].macAddress}
