"""Putting tenants on one GPU, and verifying what their pods were given."""

import pytest

from tests.platforms.kubernetes.gpus.nvidia import BALANCED, SEVEN, SPLIT, WHOLE, Gpus
from tests.platforms.kubernetes.gpus.starter import Node, Pod
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.kubernetes.placement import Unschedulable
from vgpubench.schema.base import Cause
from vgpubench.schema.gpu_state import GivenDevice

GPU = "nvidia.com/gpu"
ONE_G = "nvidia.com/mig-1g.10gb"


def outcomes(placement):
    return {check.name: check.outcome for check in placement.checks()}


def uuids(placement):
    return [tenant.devices[0].uuid for tenant in placement.tenants]


@pytest.mark.parametrize(
    ("gpus", "profiles", "sharing", "units_of_a_card"),
    [
        (Gpus([SPLIT] * 4), SPLIT, None, 4),
        (Gpus([SEVEN] * 2, "single"), SEVEN, None, 7),
        (Gpus([BALANCED] * 2), ["1g.10gb"], None, 4),
        (Gpus([SEVEN, BALANCED, WHOLE]), ["3g", "1g", "1g"], None, 4),
        (Gpus([WHOLE] * 3, replicas={GPU: 4}), ["whole"] * 2, "time-slice", 4),
        (Gpus([WHOLE] * 2, sharing="mps", replicas={GPU: 3}), ["whole"] * 3, "mps", 3),
        (Gpus([SPLIT] * 2, replicas={"nvidia.com/mig-2g.20gb": 2}), ["2g"] * 2, "time-slice", 7),
    ],
)
def test_the_tenants_get_one_gpu_whose_other_units_are_held_while_other_gpus_are_left_free(
    gpus, profiles, sharing, units_of_a_card
):
    node = Node(gpus)
    placement = node.place(profiles, sharing=sharing)

    assert list(node.cards_in_use().values()) == [units_of_a_card]
    assert len(set(uuids(placement))) == (1 if sharing else len(profiles))
    assert set(outcomes(placement).values()) == {"pass"}
    assert all((tenant.shared_gpu is not None) == bool(sharing) for tenant in placement.tenants)


def test_the_shares_are_those_of_the_board_and_the_plugin():
    split = Node(Gpus([SPLIT])).place(["2g", "1g"], gpu=None)
    shared = Node(Gpus([WHOLE], sharing="mps", replicas={GPU: 7})).place(["whole"] * 7, sharing="mps")

    assert [(tenant.profile.name, tenant.share) for tenant in split.tenants] == [("2g.20gb", 2 / 7), ("1g.10gb", 1 / 7)]
    assert {(tenant.profile.title, tenant.share) for tenant in shared.tenants} == {("14% MPS share of the GPU", 1 / 7)}


def test_a_split_that_no_single_gpu_has_is_refused():
    with pytest.raises(VgpubenchError, match=r"no single GPU of gpu1 has .* Its GPUs have: 3 × 2g.20gb; 7 × 1g.10gb"):
        Node(Gpus([SPLIT[:3], SEVEN])).place(SPLIT)


@pytest.mark.parametrize(
    ("gpus", "resource", "profiles", "sharing"),
    [
        (Gpus([SPLIT] * 2, entry="all-split"), ONE_G, ["2g"], None),
        (Gpus([SEVEN] * 2, "single"), GPU, ["1g"], None),
        (Gpus([WHOLE] * 2, replicas={GPU: 4}), GPU, ["whole"] * 2, "time-slice"),
    ],
)
def test_a_gpu_with_another_pod_is_passed_over(gpus, resource, profiles, sharing):
    node = Node(gpus)
    stranger = node.stranger(resource)

    placement = node.place(profiles, sharing=sharing)

    assert {tenant.gpu_address for tenant in placement.tenants} == {"0000:31:00.0"}
    assert outcomes(placement)["no-stranger"] == "pass"
    assert [pod for pod in node.pods if pod.units[0].card == 0] == [stranger]


def test_the_only_gpu_is_refused_if_another_pod_has_a_slice_of_it():
    node = Node(Gpus([SPLIT]))
    node.stranger(ONE_G)

    with pytest.raises(VgpubenchError, match="other pods hold 1 of its slices or replicas"):
        node.place(["2g"])


def test_another_pod_whose_gpu_cannot_be_told_is_stated():
    node = Node(Gpus([["2g.20gb"], ["1g.10gb"]]))
    node.stranger(ONE_G)

    assert outcomes(node.place(["2g"]))["no-stranger"] == "unverified"


def test_a_tenant_that_lands_on_a_unit_just_freed_elsewhere_is_placed_again():
    node = Node(Gpus([SEVEN] * 2, entry="all-1g.10gb"))
    strangers = [node.stranger(ONE_G)]
    for _ in range(7):  # so that the plugin prefers the stranger's card
        node.pods.append(Pod(node, [node.gpus.units()[ONE_G][-1]._replace(id="none")]))
    attempts = []

    def stranger_leaves():
        attempts.append(1)
        strangers[0].delete()

    node.before_a_tenant = stranger_leaves

    placement = node.place(["1g"])

    assert len(attempts) == 2
    assert outcomes(placement) == {"placement": "pass", "no-stranger": "pass"}


def with_device(**fields):
    def alter(given):
        (first,) = given.devices
        own = {key: value for key, value in fields.items() if key in GivenDevice.model_fields}
        device = first.device.model_copy(update={key: fields[key] for key in fields.keys() - own.keys()})
        return given.model_copy(update={"devices": (first.model_copy(update={"device": device, **own}),)})

    return alter


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (with_device(mig_slices=7), r"\(7g slice\), not whole"),
        (with_device(lacks_slice=True), "in MIG mode, and no slice of it"),
        (with_device(pci_id=0x2335), "which is not the A100 80 GB"),
        (with_device(virtual=True, name="GRID A100D-20C"), "it sees GRID A100D-20C"),
        (with_device(uuid="GPU-0"), "some have the same device"),
        (lambda given: given.model_copy(update={"devices": given.devices * 2}), "asked for 1 of .*, and sees 2"),
        (lambda given: given.model_copy(update={"has_mps_pipe": True}), "a client of an MPS daemon"),
    ],
)
def test_what_a_pod_sees_counts_over_what_the_labels_say(alter, message):
    node = Node(Gpus([WHOLE] * 2))
    node.alter = alter

    with pytest.raises(VgpubenchError, match=message):
        node.place(["whole"] * 2)


def test_a_split_whose_gpus_cannot_be_read_is_refused_unless_there_is_only_one():
    one, two = Node(Gpus([SPLIT])), Node(Gpus([SPLIT] * 2))
    one.alter = two.alter = with_device(board_uuid=None, address=None)

    assert len(one.place(SPLIT).tenants) == 4
    with pytest.raises(VgpubenchError, match="cannot read which GPU its slice is on"):
        two.place(SPLIT)


def test_the_limits_of_the_plugins_mps_daemon_are_verified_or_said_not_to_be():
    def place(thread_percent):
        node = Node(Gpus([WHOLE], sharing="mps", replicas={GPU: 2}))
        node.alter = lambda given: given.model_copy(update={"mps_thread_percent": thread_percent})
        return node.place(["whole"] * 2, sharing="mps")

    assert outcomes(place(None))["mps"] == "unverified"
    with pytest.raises(VgpubenchError, match="gives it 100% of the threads, not 50%"):
        place(100)


def test_a_device_with_memory_in_use_is_refused_unless_an_mps_server_may_have_it():
    whole, under_mps = Node(Gpus([WHOLE])), Node(Gpus([WHOLE], sharing="mps", replicas={GPU: 2}))
    whole.alter = under_mps.alter = with_device(allocated_mib=4096)

    assert "warn" in [check.outcome for check in under_mps.place(["whole"] * 2, sharing="mps").checks()]
    with pytest.raises(VgpubenchError, match=r"4096 MiB .* so another process is on it"):
        whole.place(["whole"])


def test_an_exclusive_gpu_is_not_time_sliced():
    node = Node(Gpus([WHOLE], replicas={GPU: 2}))
    node.alter = with_device(is_exclusive=True)

    with pytest.raises(VgpubenchError, match="EXCLUSIVE_PROCESS"):
        node.place(["whole"] * 2, sharing="time-slice")


def test_a_node_without_room_for_the_holders_says_why_they_are_needed():
    def start_holder(request):
        raise Unschedulable("Too many pods.", [])

    node = Node(Gpus([SEVEN] * 8))
    node.start_holder = start_holder

    with pytest.raises(VgpubenchError, match=r"a small pod for each of the 56 slices .* Too many pods"):
        node.place(SEVEN)


def test_a_node_that_has_changed_fails_the_placement():
    node = Node(Gpus([SPLIT]))
    placement = node.place(["2g"])

    node.gpus.replicas = {"nvidia.com/mig-2g.20gb": 2}

    assert outcomes(placement)["placement"] == "fail"


def test_a_lost_holder_disturbs_the_measurements_until_its_replica_is_held_again():
    node = Node(Gpus([WHOLE], replicas={GPU: 3}))
    placement = node.place(["whole"] * 2, sharing="time-slice")
    holder = node.pods[0]
    holder.end = "was evicted"
    holder.delete()
    stranger = node.stranger(GPU)

    with_the_stranger = [placement.checks()[-1] for _ in range(2)]
    stranger.delete()
    after_it_left = [placement.checks()[-1].outcome for _ in range(2)]

    assert [(check.outcome, check.cause) for check in with_the_stranger] == [("fail", Cause.DISTURBANCE)] * 2
    assert (after_it_left, len(node.pods)) == (["fail", "pass"], 3)


@pytest.mark.parametrize(
    ("gpus", "profiles", "sharing"),
    [
        (Gpus([SEVEN] * 2), ["1g"] * 3, None),
        (Gpus([WHOLE] * 4), ["whole"] * 3, None),
        (Gpus([WHOLE] * 2, replicas={GPU: 4}), ["whole"] * 3, "time-slice"),
    ],
)
def test_tenants_whose_pods_ended_get_their_devices_back(gpus, profiles, sharing):
    node = Node(gpus)
    placement = node.place(profiles, sharing=sharing)
    devices_before, in_use_before = uuids(placement), node.cards_in_use()
    placement.tenants[0].pod.delete()
    placement.tenants[2].pod.delete()

    placement.replace([0, 2])

    assert (uuids(placement), node.cards_in_use()) == (devices_before, in_use_before)
    assert all(tenant.pod in node.pods for tenant in placement.tenants)


def test_a_tenant_whose_device_was_taken_is_not_moved_to_another():
    node = Node(Gpus([WHOLE] * 2))
    placement = node.place(["whole"])
    placement.tenants[0].pod.delete()
    stranger = node.stranger(GPU)

    with pytest.raises(VgpubenchError, match="tenant1 cannot have its device on gpu1 back"):
        placement.replace([0])
    assert node.pods == [stranger]
