"""What a node offers, and which resource each tenant asks for."""

import pytest

from tests.platforms.kubernetes.gpus.nvidia import BALANCED, SEVEN, SPLIT, WHOLE, Gpus, scenario_of
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost, assign
from vgpubench.platforms.kubernetes.gpus.offers import read_node_gpus
from vgpubench.platforms.kubernetes.gpus.products import board_of_product

GPU = "nvidia.com/gpu"
WHOLE_GPU = scenario_of(["whole"])


def refusal(scenario, node):
    with pytest.raises(CannotHost) as raised:
        assign(scenario, node)
    return str(raised.value)


@pytest.mark.parametrize(
    ("product", "memory_mib", "slice_name", "board"),
    [
        ("NVIDIA-A100-SXM4-80GB", 81920, None, "a100-80gb"),
        ("NVIDIA-A100-PCIE-40GB", 40960, None, "a100-40gb"),
        ("A100-SXM4-40GB", None, "1g.10gb", "a100-40gb"),
        ("NVIDIA-H100-PCIe", 81559, None, "h100-80gb"),
        ("NVIDIA-H100-NVL", 95830, None, "h100-94gb"),
        ("NVIDIA-H100-NVL", None, "1g.12gb", "h100-94gb"),
        ("NVIDIA-H200-NVL", 143771, None, "h200"),
        ("NVIDIA-GH200-480GB", 97871, None, "gh200-96gb"),
        ("NVIDIA-H20-3e", 143771, None, "h20-141gb"),
        ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", 97887, None, "rtx-pro-6000"),
        ("Tesla-T4", 15360, None, "t4"),
        ("Tesla-V100S-PCIE-32GB", 32768, None, "v100-32gb"),
        ("NVIDIA-L40S", 46068, None, "l40s"),
        ("NVIDIA-L4", 23034, None, "l4"),
        ("NVIDIA-A10", 23028, None, "a10"),
        ("GRID-A100D-40C", 40960, None, "a100-80gb"),
        ("NVIDIA-A10G", 23028, None, None),
        ("NVIDIA-GeForce-RTX-4090", 24564, None, None),
    ],
)
def test_the_board_is_found_from_the_labels(product, memory_mib, slice_name, board):
    found = board_of_product(product, memory_mib, slice_name)

    assert (found and found.name) == board


@pytest.mark.parametrize(
    "gpus",
    [
        Gpus([SEVEN], "single"),
        Gpus([["7g.80gb"]], "single"),
        Gpus([SEVEN], "mixed"),
        Gpus([SEVEN], "none"),
        Gpus([SEVEN, WHOLE], "single"),
        Gpus([WHOLE], replicas={GPU: 4}),
        Gpus([WHOLE], replicas={GPU: 4}, rename=True),
        Gpus([WHOLE], sharing="mps", replicas={GPU: 2}),
        Gpus([WHOLE], product="GRID-A100D-20C"),
        Gpus([WHOLE], product="GRID-A100D-2-20C"),
    ],
    ids=lambda gpus: f"{gpus.product} {gpus.strategy} {gpus.resources()}",
)
def test_a_whole_gpu_is_never_a_slice_a_replica_or_a_small_vgpu(gpus):
    assert "gpu1 offers" in refusal(WHOLE_GPU, gpus.read())


def test_the_largest_vgpu_is_a_whole_gpu():
    (assignment,) = assign(WHOLE_GPU, Gpus([WHOLE], product="GRID-A100D-80C").read())

    assert assignment.request.resources == {GPU: 1}


@pytest.mark.parametrize("labels", [{}, Gpus([WHOLE]).labels()], ids=["no labels", "labels of another configuration"])
def test_units_for_which_no_label_accounts_are_not_used(labels):
    assert "GPU feature discovery" in refusal(WHOLE_GPU, read_node_gpus("gpu1", labels, {GPU: "4"}))


def test_replicas_from_before_the_strategy_had_a_label_are_time_sliced():
    gpus = Gpus([WHOLE], replicas={GPU: 2})
    labels = {key: value for key, value in gpus.labels().items() if "sharing-strategy" not in key}

    assert read_node_gpus("gpu1", labels, gpus.resources()).offers[0].sharing == "time-slice"


def test_a_resource_that_the_plugin_has_withdrawn_is_not_offered():
    gpus = Gpus([SPLIT])

    node = read_node_gpus("gpu1", gpus.labels(), gpus.resources() | {GPU: "0", "nvidia.com/mig-3g.40gb": "0"})

    assert node.offered == "1 × 1g.10gb as nvidia.com/mig-1g.10gb, 3 × 2g.20gb as nvidia.com/mig-2g.20gb"


def test_a_node_that_is_being_changed_offers_nothing():
    gpus = Gpus([WHOLE])
    node = read_node_gpus("gpu1", gpus.labels() | {"nvidia.com/mig.config.state": "pending"}, gpus.resources())

    assert "the MIG manager is changing its GPUs" in refusal(WHOLE_GPU, node)


def test_the_slices_of_a_split_must_be_those_of_one_gpu():
    eight_alike = Gpus([BALANCED] * 8, entry="all-balanced").read()

    assert len(assign(scenario_of(BALANCED), eight_alike)) == 4
    assert "One GPU has 2 × 1g.10gb + 2g.20gb + 3g.40gb" in refusal(scenario_of(SEVEN), eight_alike)


def test_tenants_that_share_must_fit_on_one_device():
    node = Gpus([WHOLE] * 2, replicas={GPU: 2}).read()

    assert "2 × whole GPU in 2 time-sliced replicas" in refusal(scenario_of(["whole"] * 4, sharing="time-slice"), node)


def test_a_slice_with_other_engines_is_not_taken_for_the_plain_one():
    for strategy in ("single", "mixed"):
        assert "offers only 1 × 1g.10gb" in refusal(scenario_of(["1g.10gb"]), Gpus([["1g.10gb+me"]], strategy).read())


def test_another_board_is_refused_with_the_flag_that_runs_on_it():
    node = Gpus([WHOLE], product="NVIDIA-H200", memory_mib=143771).read()

    assert refusal(WHOLE_GPU, node) == "gpu1 has the H200, not the A100 80 GB. `--gpu h200` runs the scenario on it"


def test_without_a_board_a_slice_gets_its_size_from_the_node():
    known = Gpus([["1g.20gb", "1g.10gb"]]).read()
    unknown = Gpus([["1g.24gb", "1g.12gb"]], product="NVIDIA-Unlisted").read()

    assert assign(scenario_of(["1g"], gpu=None), known)[0].profile.name == "1g.10gb"
    assert assign(scenario_of(["1g"], gpu=None), unknown)[0].profile.name == "1g.12gb"
    assert "does not fit the A100 80 GB" in refusal(scenario_of(["4g", "4g"], gpu=None), known)


@pytest.mark.parametrize("replicas", [2, 3, 7, 28, 48])
def test_under_mps_the_part_that_is_recorded_is_the_plugins(replicas):
    node = Gpus([WHOLE], sharing="mps", replicas={GPU: replicas}).read()

    assignments = assign(scenario_of([{"profile": "whole", "count": replicas}], sharing="mps"), node)

    part = assignments[0].profile.sharing
    assert part.thread_percent == 100 // replicas
    assert part.compute_share * replicas == pytest.approx(1)
    assert assignments[0].request.brings_shared_memory


def test_under_mps_no_other_part_than_the_plugins_can_be_had():
    node = Gpus([WHOLE], sharing="mps", replicas={GPU: 4}).read()
    two_quarters = {"profile": "whole", "count": 2, "thread_percent": 25, "memory_percent": 25}

    assert len(assign(scenario_of([two_quarters], sharing="mps"), node)) == 2
    assert "gives each MPS client 25% of the threads" in refusal(scenario_of(["whole"] * 2, sharing="mps"), node)
    assert "4 MPS replicas" in refusal(scenario_of(["whole"] * 4, sharing="time-slice"), node)
