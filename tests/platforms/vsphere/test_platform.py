"""What a run and the self-test ask of the platform, as far as it needs no guest, against VMware's simulator."""

from contextlib import closing

import pytest

from tests.support.lab import provision
from tests.support.simulator import PASSWORD
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.sites import Lacking
from vgpubench.hosts.software import Software
from vgpubench.platforms.vsphere.cpu_ready import CpuReady
from vgpubench.platforms.vsphere.platform import VspherePlatform
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.spec.files import load_lab, load_scenario


@pytest.fixture
def open_platform(quiet):
    return lambda: closing(VspherePlatform(load_lab(), quiet))


def test_vcenter_is_not_contacted_until_it_is_needed(simulator, open_platform):
    lab = simulator()
    lab.write_lab(pool="mine")
    lab.calls()

    with open_platform() as platform:
        assert platform.secrets() == {}
        platform.power_off()
        assert lab.calls() == []

        platform.status()
        assert platform.secrets() == {"VGPUBENCH_VSPHERE_PASSWORD": PASSWORD}
    assert lab.calls()[-1] == "Logout"


def test_a_run_holds_the_pool_until_it_ends_and_powers_off_what_it_provisioned(simulator, open_platform):
    lab = simulator()

    with open_platform() as platform:
        platform.provision(load_scenario("scenario6"), Software(), vms_only=True)
        with pytest.raises(VgpubenchError, match="Another vgpubench is using the pool"):
            provision("scenario1")
        platform.power_off()

    assert (len(lab.ours()), lab.running()) == (3, [])
    assert "is provisioned" in provision("scenario1")


def test_the_self_test_gets_one_running_vm_of_each_host(simulator, open_platform):
    lab = simulator()
    with open_platform() as platform, pytest.raises(Lacking, match="no VM is on"):
        platform.self_test_sites()
    provision("scenario6")
    lab.write_lab(host="DC0_C0_H1")
    provision("scenario1")

    with open_platform() as platform:
        names = list(platform.self_test_sites())

    assert names == [lab.running()[0].name, lab.running()[3].name]


def test_cpu_ready_is_read_for_each_vcpu(simulator, quiet):
    simulator()

    with closing(Pool(load_lab(), quiet)) as pool:
        vms = pool.provision(load_scenario("scenario6")).vms
        check = CpuReady(pool.session).check(vms, timed_s=60)

    assert check.outcome == "pass"
    assert check.detail.endswith("% per vCPU")
