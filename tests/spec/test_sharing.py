"""Scenarios whose tenants share one device."""

import json
from pathlib import Path

import pytest

from vgpubench.api.validating import validate_file
from vgpubench.errors import InputError
from vgpubench.spec.files import all_scenarios, load_scenario
from vgpubench.spec.scenario import set_up_keys


def load(tenants, sharing="mps", platform="bare-metal", more="", workloads="{model: resnet50}"):
    lines = ["name: s", f"platform: {platform}", f"sharing: {sharing}", f"tenants: [{tenants}]"]
    Path("s.yaml").write_text("\n".join([*lines, f"workloads: [{workloads}]", more]))
    return load_scenario("s.yaml")


@pytest.mark.parametrize(
    ("sharing", "tenants", "layout", "share"),
    [
        ("Time Slicing", "{profile: cpu, count: 2}", "2 × time slice of the cores", 1),
        ("time-slice", "{profile: whole, count: 7}", "7 × time slice of the GPU", 1),
        ("mps", "{profile: whole, count: 7}", "7 × 15% MPS share of the GPU", 1),
        ("mps", "{profile: whole, count: 48}", "48 × 3% MPS share of the GPU", 1),
        ("mps", "{profile: 3g.40gb, count: 2}", "2 × 50% MPS share of 3g.40gb", 3 / 7),
        (
            "MPS",
            "{profile: whole, count: 2, thread_percent: 100%}",
            "2 × 100% MPS share of the GPU with 50% of its memory",
            1,
        ),
        ("mps", "{profile: whole, thread_percent: 25, memory_percent: 25}", "25% MPS share of the GPU", 0.25),
        (
            "mps",
            "{profile: whole, count: 2, thread_percent: 20}, {profile: whole, thread_percent: 60, memory_percent: 60}",
            "60% MPS share of the GPU + 2 × 20% MPS share of the GPU",
            1,
        ),
    ],
)
def test_tenants_have_parts_of_one_device(sharing, tenants, layout, share):
    scenario = load(tenants, sharing)

    assert scenario.layout == layout
    assert scenario.gpus == (None if scenario.on_cpu else 1)
    assert sum(map(scenario.share, scenario.profiles)) == pytest.approx(share)
    Path("again.yaml").write_text(json.dumps(scenario.resolved()))
    assert load_scenario("again.yaml").profiles == scenario.profiles


def test_each_host_has_one_shared_gpu():
    scenario = load("{profile: whole, count: 4}", more="hosts: 2")

    assert (scenario.gpus, scenario.layout) == (2, "4 × 50% MPS share of the GPU")
    assert scenario.share(scenario.profiles[0]) == 0.25


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tenants": "{profile: cpu, count: 2}"}, r"yaml:3.*cpu tenants have none. Use `sharing: time-slice`"),
        ({"tenants": "{profile: whole}", "sharing": "time-slice"}, "nobody to take turns with"),
        ({"tenants": "{profile: whole}", "sharing": "mig"}, "remove this line.* the MIG profile"),
        ({"tenants": "{profile: whole}", "sharing": "turns"}, "'turns' is not known"),
        ({"tenants": "{profile: whole, sharing: mps}"}, "'sharing'. It belongs at the top"),
        ({"tenants": "{profile: whole}", "more": "thread_percent: 50"}, "It belongs in one of the `tenants`"),
        ({"tenants": "{profile: nvidia-20c, count: 2}", "more": "gpu: a100-80gb"}, "is a vGPU type.*`profile: whole`"),
        ({"tenants": "{profile: 3g}, {profile: 4g}"}, "one profile, not 4g and 3g"),
        ({"tenants": "{profile: whole, count: 49}"}, "at most 48 clients"),
        ({"tenants": "{profile: 1g, count: 7}"}, "at most 6 clients"),
        ({"tenants": "{profile: whole, count: 2, gpus: 2}"}, "Remove `gpus`"),
        ({"tenants": "{profile: whole, count: 3, memory_percent: 40}"}, "adds up to 120"),
        ({"tenants": "{profile: whole, memory_percent: 100}, {profile: whole}"}, "leaves too little"),
        ({"tenants": "{profile: whole, count: 2, thread_percent: 0}"}, "thread_percent"),
        ({"tenants": "{profile: whole, count: 2, thread_percent: 50}", "sharing": "time-slice"}, "only MPS holds"),
        ({"tenants": "{profile: whole, memory_percent: 50}", "sharing": "null"}, "only MPS holds"),
        ({"tenants": "{profile: 3g, count: 2}", "platform": "local"}, "mig tenants need the platform"),
        (
            {"tenants": "{profile: whole, count: 2}", "platform": "vsphere", "more": "gpu: a100-80gb"},
            "not vsphere.* such as nvidia-20c",
        ),
        (
            {"tenants": "{profile: whole, count: 2}", "workloads": "{model: resnet50, modes: training}"},
            "training needs a device for each tenant",
        ),
    ],
)
def test_a_way_of_sharing_that_cannot_exist_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load(**keys)


def test_a_scenario_that_shares_nothing_has_the_set_up_that_it_had():
    """Series ids are made from it."""
    assert set_up_keys(load_scenario("local-cpu-split").resolved()) == {
        "name": "local-cpu-split",
        "platform": "local",
        "tenants": [{"profile": "cpu", "count": 2}],
        "ruleset": "quick",
    }


def test_the_shipped_ways_of_sharing_run_only_by_name():
    assert load_scenario("local-cpu-time-slice").sharing == "time-slice"
    assert not any(scenario.sharing for scenario in all_scenarios())


@pytest.mark.parametrize(("sharing", "is_said"), [("null", True), ("mps", False)])
def test_validate_says_that_whole_tenants_without_sharing_need_a_gpu_each(sharing, is_said):
    load("{profile: whole, count: 4}", sharing)

    assert ("it needs 4 GPUs" in validate_file("s.yaml", gpu=None).description) == is_said
