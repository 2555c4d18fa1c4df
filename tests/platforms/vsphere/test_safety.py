import contextlib
import hashlib
import os
import ssl
import time
from pathlib import Path

import pytest
from pyVim.task import WaitForTask
from pyVmomi import vim

from tests.support.lab import provision, teardown
from tests.support.product import running, vgpubench, write_scenario
from tests.support.simulator import HOST, PASSWORD, TEMPLATE, backings, cards, reconfigure, settings
from tests.support.sshd import make_key
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.spec.files import load_lab, load_scenario


def assert_is_scenario6(lab):
    assert [b.vgpu[11:] for vm in lab.running() for b in backings(vm)] == ["4-40c", "2-20c", "1-10c"]
    assert (len(lab.ours()), len(lab.gpu_users())) == (3, 1)
    assert [override.enabled for override in lab.drs_overrides()] == [False] * 3


@pytest.mark.parametrize("how", ["fail", "drop"])
@pytest.mark.parametrize("then", ["provision", "teardown"])
@pytest.mark.slow
def test_after_a_fault_at_any_step_the_next_command_converges(simulator, how, then):
    """A dropped reply is a change that was made unseen, just as when the command is killed."""
    lab = simulator("-gpus", "mig,mig")
    others = set(lab.all(vim.VirtualMachine))
    for step in range(1, 100):
        provision("scenario5")
        lab.control(f"fault?at={step}&how={how}")
        with contextlib.suppress(VgpubenchError):
            provision("scenario6")
            lab.control("fault?at=0")
            break
        if then == "provision":
            provision("scenario6")
            assert_is_scenario6(lab)
        teardown()
        assert set(lab.all(vim.VirtualMachine)) == others
        assert not lab.drs_overrides()

    assert step > 10  # every step before this one was made to fail


@pytest.mark.parametrize("step", [1, 5, 9])
def test_after_kill_9_the_next_provision_converges(simulator, step):
    lab = simulator()
    lab.control(f"fault?at={step}&how=hold")
    with running("provision", "scenario6", "--vms-only") as command:
        lab.control("held")
        command.kill()

    provision("scenario6")

    assert_is_scenario6(lab)


def test_an_interrupted_teardown_can_be_repeated(simulator):
    lab = simulator()
    for step in range(1, 3):
        provision("scenario1")
        lab.control(f"fault?at={step}&how=drop")
        with pytest.raises(VgpubenchError, match="safe to run the command again"):
            teardown()
        teardown()
        assert not lab.ours()


def test_an_unmarked_vm_with_our_name_is_never_touched(simulator):
    lab = simulator()
    lab.write_lab(pool="mine")
    lab.clone(lab.vm(TEMPLATE), "vgpubench-mine-1")
    lab.changes()

    with pytest.raises(VgpubenchError, match="is not ours, so it is left alone"):
        provision("scenario1")
    teardown()

    assert lab.changes() == []


def test_someones_copy_of_our_vm_is_not_ours(simulator):
    lab = simulator()
    provision("scenario1")
    (ours,) = lab.ours()
    lab.clone(ours, "vgpubench-copy", extraConfig=ours.config.extraConfig)

    teardown()

    assert [vm.name for vm in lab.ours()] == ["vgpubench-copy"]


def test_two_peoples_pools_do_not_collide(simulator):
    lab = simulator("-gpus", "mig,mig")
    for person in ("first", "second"):
        vgpubench("provision", "scenario6", "--vms-only", variables={"LOGNAME": person})
    assert [len(vms) for vms in lab.gpu_users().values()] == [3, 3]

    vgpubench("teardown", "--yes", variables={"LOGNAME": "first"})

    assert [vm.name.split("-")[1] for vm in lab.running()] == ["second"] * 3


def test_teardown_lists_and_asks_first_and_needs_no_local_state(simulator, tmp_path):
    lab = simulator()
    provision("scenario1")
    name = lab.ours()[0].name
    (tmp_path / "elsewhere").mkdir()
    fresh = {
        "cwd": "elsewhere",
        "env": os.environ | {"HOME": str(tmp_path), "VGPUBENCH_CACHE": str(tmp_path)},
    }

    for answer in ("", "n\n"):
        assert name in vgpubench("teardown", "--lab", "../lab.yaml", input=answer, status=1, **fresh).stdout
        assert lab.running()
    vgpubench("teardown", "--lab", "../lab.yaml", input="y\n", **fresh)

    assert not lab.ours()


def test_adopted_vms_are_given_back_and_never_destroyed(simulator):
    lab = simulator("-esx")
    names = sorted(lab.all(vim.VirtualMachine))
    before = [(vm.config.hardware.numCPU, vm.config.hardware.memoryMB, settings(vm)) for vm in map(lab.vm, names)]
    lab.write_lab(template=None, host=None, vms=names)

    provision("scenario2")
    assert [b.vgpu for b in backings(lab.vm(names[0]))] == ["grid_a100d-4-40c"]
    assert "guestinfo.metadata" not in settings(lab.vm(names[0]))
    assert "nothing changed" in provision("scenario2")
    with pytest.raises(VgpubenchError, match="needs 4 VMs"):
        provision("scenario7")
    teardown()

    vms = [lab.vm(name) for name in names]
    assert [(vm.config.hardware.numCPU, vm.config.hardware.memoryMB, settings(vm)) for vm in vms] == before
    assert not backings(vms[0])


def test_a_vm_that_was_moved_away_is_brought_back(simulator):
    lab = simulator()
    provision("scenario1")
    WaitForTask(lab.ours()[0].PowerOff())
    WaitForTask(lab.ours()[0].Relocate(vim.vm.RelocateSpec(host=lab.all(vim.HostSystem)["DC0_C0_H2"])))

    provision("scenario1")

    assert [vm.runtime.host.name for vm in lab.ours()] == [HOST]


def test_tls_is_verified_unless_the_lab_says_how_to_trust_it(simulator):
    lab = simulator()
    certificate = ssl.get_server_certificate(("127.0.0.1", lab.port))
    thumbprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest().hex(":").upper()
    Path("root.pem").write_text(certificate)
    lab.calls()

    for keys, message in [({}, "is not trusted"), ({"thumbprint": "ab" * 32}, "does not match")]:
        lab.write_lab(insecure=None, **keys)
        with pytest.raises(VgpubenchError, match=f"{message}.*{thumbprint}"):
            teardown()
    assert "Login" not in lab.calls()
    for keys in ({"thumbprint": thumbprint}, {"ca_file": "root.pem"}):
        lab.write_lab(insecure=None, **keys)
        assert "is empty" in teardown()


def test_the_password_is_needed_and_never_shown(simulator):
    simulator()
    variable = "VGPUBENCH_VSPHERE_PASSWORD"

    missing = vgpubench("status", status=2, input="", env=os.environ | {variable: ""})
    wrong = vgpubench("status", status=1, env=os.environ | {variable: "wr0ng-secret"})
    right = vgpubench("provision", "scenario1", "--vms-only")

    assert variable in missing.stderr
    assert "InvalidLogin" in wrong.stderr
    assert "wr0ng-secret" not in wrong.stdout + wrong.stderr
    assert PASSWORD not in right.stdout + right.stderr


def test_an_expired_login_is_renewed(simulator, quiet):
    lab = simulator("-session-timeout", "1s")
    with contextlib.closing(Pool(load_lab(), quiet)) as pool:
        host = pool.inventory().hosts[0]
        lab.calls()
        time.sleep(3)

        assert pool.session.read([host.ref], ["name"]) == {host.ref: {"name": HOST}}
        assert "Login" in lab.calls()


def test_api_calls_do_not_grow_with_the_inventory(simulator):
    counts = []
    for vms in (2, 30):
        lab = simulator("-vms", vms)
        lab.calls()
        provision("scenario7", dry_run=True)
        counts.append(len(lab.calls()))

    assert counts[0] == counts[1]


def test_an_adopted_vm_in_a_cluster_gets_drs_back(simulator):
    lab = simulator()
    lab.clone(lab.vm(TEMPLATE), "theirs")
    reconfigure(lab.vm("theirs"), firmware="efi")
    lab.write_lab(template=None, vms=["theirs"])

    provision("scenario1")
    assert len(lab.drs_overrides()) == 1
    teardown()

    assert not lab.drs_overrides()


def test_a_pool_at_work_on_another_labs_host_is_left_running(simulator):
    lab = simulator()
    provision("scenario1")
    lab.write_lab(host="DC0_C0_H1")

    provision("scenario1")

    assert [vm.runtime.host.name for vm in lab.running()] == [HOST, "DC0_C0_H1"]


def test_colleagues_who_share_both_logins_are_told_apart_by_their_keys(simulator, quiet):
    lab = simulator()
    lab.write_lab({"ssh": {"key_file": make_key(Path("first"))}})
    provision("scenario1")
    lab.write_lab({"ssh": {"key_file": make_key(Path("second"))}})
    lab.changes()

    for command in (lambda: provision("scenario2"), teardown):
        with pytest.raises(VgpubenchError, match="made with another SSH key"):
            command()
    with contextlib.closing(Pool(load_lab(), quiet)) as pool:
        pool.power_off()  # as at the end of a run

    assert lab.changes() == []


def test_a_running_vm_with_its_own_gpu_is_adopted_and_given_back_whole(simulator):
    lab = simulator()
    lab.start_stranger("grid_a100d-1-10c")
    vm = lab.vm("stranger")
    own = vim.option.OptionValue(key="pciPassthru.64bitMMIOSizeGB", value="512")
    reconfigure(
        vm,
        extraConfig=[own],
        cpuAllocation=vim.ResourceAllocationInfo(limit=2000),
        memoryAllocation=vim.ResourceAllocationInfo(limit=4096, reservation=32),
    )
    lab.override_drs(vm, enabled=True, behavior="manual")
    lab.write_lab(template=None, vms=["stranger"], network="VM Network")

    def state():
        (override,) = lab.drs_overrides()
        (card,) = cards(vm)
        port = getattr(card.backing, "port", None)
        return {
            "power": vm.runtime.powerState,
            "gpus": [backing.vgpu for backing in backings(vm)],
            "limits": (vm.config.cpuAllocation.limit, vm.config.memoryAllocation.limit),
            "network": port and (port.portgroupKey, port.switchUuid),
            "drs": (override.enabled, override.behavior),
            "settings": settings(vm),
        }

    before = state()
    provision("scenario1")
    adopted = state()
    teardown()

    assert [key for key in before if adopted[key] == before[key]] == ["power"]
    assert state() == before


def test_a_vm_adopted_without_a_record_of_its_devices_is_still_given_back(simulator):
    lab = simulator()
    vm = lab.clone(lab.vm(TEMPLATE), "theirs")
    vcpus = vm.config.hardware.numCPU
    lab.write_lab(template=None, vms=["theirs"])
    provision("scenario1")
    reconfigure(vm, extraConfig=[vim.option.OptionValue(key="vgpubench.original", value="")])

    teardown()

    assert (vm.config.hardware.numCPU, backings(vm), lab.drs_overrides()) == (vcpus, [], [])


def test_an_adopted_vm_keeps_its_drs_override_and_gets_back_what_a_later_scenario_replaced(simulator):
    lab, own = simulator(), {"numa.nodeAffinity": "1", "pciPassthru0.cfg.gpu-pci-id": "0000:99:00.0"}
    lab.clone(lab.vm(TEMPLATE), "theirs")
    vm = lab.vm("theirs")
    reconfigure(vm, firmware="efi", extraConfig=[vim.option.OptionValue(key=k, value=v) for k, v in own.items()])
    lab.override_drs(vm, enabled=False)
    lab.write_lab(template=None, vms=["theirs"])
    later = load_scenario("scenario2").resolved() | {"vm": {"settings": {"numa.nodeAffinity": "0"}}}

    for scenario in ("scenario1", write_scenario(**later), "scenario1"):
        provision(scenario)
    teardown()

    assert settings(vm).items() >= own.items()
    assert len(lab.drs_overrides()) == 1
