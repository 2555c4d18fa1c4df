"""Scenarios side by side, as far as that needs no guest, against VMware's simulator."""

from contextlib import ExitStack, closing

import pytest

from tests.support.dry_runs import EIGHT_SCENARIOS, planned_hours
from tests.support.lab import provision
from tests.support.simulator import HOST
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import on_each
from vgpubench.hosts.places import fit_together
from vgpubench.platforms.vsphere import changes
from vgpubench.platforms.vsphere.platform import VspherePlatform
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.spec.files import load_lab, load_scenario

SMALL_VMS = {"vm": {"vcpus": 3, "memory_gb": 32}}
"""The simulated host's 64 cores and 1 TB are then enough for the 19 VMs of all eight scenarios."""
FIRST, SECOND = "0000:31:00.0", "0000:51:00.0"


@pytest.fixture
def places_of(quiet):
    """Gives each named scenario's places, without the last, which has no name."""

    def find(*names, parallel=None):
        with closing(VspherePlatform(load_lab(), quiet)) as platform:
            places = platform.places([load_scenario(name) for name in names], parallel)
        return [places[name][:-1] for name in names]

    return find


def test_eight_gpus_plan_at_most_a_quarter_of_the_time_of_one(simulator):
    lab = simulator("-gpus", ",".join(["mig"] * 8))
    lab.write_lab(SMALL_VMS, gpu_address=FIRST)
    on_one, _ = planned_hours(*EIGHT_SCENARIOS)
    lab.write_lab(SMALL_VMS)
    lab.calls()

    on_eight, plan = planned_hours(*EIGHT_SCENARIOS)

    assert on_eight <= on_one / 4
    assert f"One after another they would take about {on_one} h" in plan
    assert planned_hours(*EIGHT_SCENARIOS, "--parallel", 1)[0] == on_one
    assert lab.changes() == []


@pytest.mark.parametrize(
    ("keys", "others"),
    [
        ({}, {"vm": {"vcpus": 16, "memory_gb": 8}}),
        ({}, {"vm": {"vcpus": 2, "memory_gb": 130}}),
        ({"addresses": [f"192.0.2.{number}/24" for number in range(1, 8)]}, SMALL_VMS),
    ],
    ids=["cores", "memory", "addresses"],
)
def test_scenarios_on_two_gpus_wait_for_what_the_host_lacks(simulator, places_of, keys, others):
    simulator("-gpus", "mig,mig").write_lab(others, **keys)

    one_vm, three_vms, seven_vms = places_of("scenario1", "scenario6", "scenario8")

    assert fit_together([one_vm[0], three_vms[1]])
    assert not fit_together([one_vm[0], three_vms[0]])
    assert not fit_together([one_vm[0], seven_vms[1]])


def test_places_are_spread_over_the_hosts_and_leave_out_a_gpu_with_a_stranger(simulator, places_of):
    lab = simulator("-gpus", "mig,mig")
    lab.write_lab(host=None, hosts=[HOST, "DC0_C0_H1"])
    lab.start_stranger("grid_a100d-1-10c")

    (places,) = places_of("scenario1")

    assert [place.name for place in places] == [f"{HOST} {SECOND}", f"DC0_C0_H1 {FIRST}", f"DC0_C0_H1 {SECOND}"]


@pytest.mark.parametrize(("version", "is_known"), [("7.0.3.0", False), ("8.0.3.0", True)])
def test_gpus_in_different_modes_are_lanes_only_if_the_host_says_which_is_which(
    simulator, places_of, version, is_known
):
    simulator("-gpus", "time-sliced,mig", "-api-version", version).write_lab(SMALL_VMS)

    sliced, whole = places_of("scenario1", "baseline-vgpu")

    assert [place.name for place in [*whole, *sliced]] == ([f"{HOST} {FIRST}", f"{HOST} {SECOND}"] if is_known else [])


def test_gpus_with_different_vgpu_schedulers_are_unlike(simulator, places_of):
    option = f"NVreg_RegistryDwordsPerDevice=pci={SECOND};RmPVMRL=0x01"
    simulator("-gpus", "time-sliced,time-sliced,time-sliced", "-driver-options", option)

    (first, second, third), _ = places_of("time-sliced-4", "baseline-vgpu")

    assert first.likeness == third.likeness != second.likeness


def test_lanes_are_provisioned_at_once_on_their_own_vms_and_swap_their_gpus(simulator, quiet):
    lab = simulator("-gpus", "mig,mig")
    lab.write_lab(SMALL_VMS)
    provision("scenario7")  # its four VMs are left running
    scenarios = [load_scenario("scenario6"), load_scenario("scenario1")]

    with closing(Pool(load_lab(), quiet)) as pool:
        places = pool.named_places(scenarios)
        for rotation, expected in enumerate([{FIRST: 3, SECOND: 1}, {FIRST: 1, SECOND: 3}]):
            lanes = [
                pool.provisioned_at(each, places[each.name][(seat + rotation) % 2])
                for seat, each in enumerate(scenarios)
            ]
            with ExitStack() as held:
                provisioned = on_each(lanes, held.enter_context)

                assert {address: len(vms) for address, vms in lab.gpu_users().items()} == expected
                assert {check.outcome for each in provisioned for check in pool.placement_checks(each)} == {"pass"}
            assert (len(lab.ours()), lab.running()) == (4, [])


@pytest.mark.parametrize(("flag", "cause"), [("-spread", f"not on {SECOND}"), ("-silent", "does not say which GPU")])
def test_a_lane_whose_gpu_is_not_certain_is_refused_and_powered_off(simulator, quiet, monkeypatch, flag, cause):
    monkeypatch.setattr(changes, "LISTING_LIMIT_S", 0)
    lab = simulator("-gpus", "mig,mig", flag)
    scenario = load_scenario("scenario1")

    with closing(Pool(load_lab(), quiet)) as pool:
        second = pool.named_places([scenario])["scenario1"][1]
        with pytest.raises(VgpubenchError, match=cause), pool.provisioned_at(scenario, second):
            pass

    assert lab.running() == []
