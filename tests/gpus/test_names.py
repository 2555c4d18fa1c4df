"""Boards and profiles, as other tools print them."""

import pytest

from tests.support.product import vgpubench, write_scenario
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.mixed_sizes import first_without_a_place, starts_gb
from vgpubench.gpus.names import board_of_name, is_same_card
from vgpubench.gpus.profiles import ProfileError, on_other_board, parse_profile


@pytest.mark.parametrize(
    ("text", "board"),
    [
        ("NVIDIA H100 80GB HBM3", "h100-80gb"),
        ("NVIDIA H100 PCIe", "h100-80gb"),
        ("NVIDIA H100 NVL", "h100-94gb"),
        ("NVIDIA A100-SXM4-80GB", "a100-80gb"),
        ("NVIDIA-A100-80GB-PCIe", "a100-80gb"),
        ("GPU 0: A100-PCIE-40GB (UUID: GPU-5d5ba0d6-d33d-2b2c)", "a100-40gb"),
        ("A100 40 GB", "a100-40gb"),
        ("nvidia_l40s", "l40s"),
        ("NVIDIA L40", "l40"),
        ("Tesla T4", "t4"),
        ("Tesla V100S-PCIE-32GB", "v100-32gb"),
        ("h200-141gb", "h200"),
        ("NVIDIA H20", "h20-96gb"),
        ("NVIDIA H20-3e", "h20-141gb"),
        ("NVIDIA GH200 480GB", "gh200-96gb"),
        ("NVIDIA GH200 144G HBM3e", "gh200-144gb"),
        ("B200 192GB", "b200"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"),
    ],
)
def test_a_board_is_known_by_its_cards_name(text, board):
    assert board_of_name(text).name == board


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("a100", "Did you mean 'a100-40gb' or 'a100-80gb'?"),
        ("NVIDIA H100", "Did you mean 'h100-80gb' or 'h100-94gb'?"),
        ("a100-60gb", "Did you mean 'a100-40gb' or 'a100-80gb'?"),
        ("h200-80gb", "Did you mean 'h200'?"),
        ("2x l40s", "Did you mean 'l40s'?"),
        ("GRID A100D-2-20C", "Did you mean 'a100-80gb'?"),
        ("NVIDIA A10G", "is not in the catalogue. On bare metal, `auto`"),
        ("RTX A2000", "is not in the catalogue"),
    ],
)
def test_a_hint_never_names_other_hardware(text, hint):
    with pytest.raises(ValueError, match=r"catalogue|one board") as refusal:
        board_of_name(text)

    assert hint in str(refusal.value)


def test_the_key_and_the_flags_take_a_cards_name():
    keys = {"platform": "bare-metal", "tenants": {"profile": "1g"}, "workloads": {"model": "bert"}}
    file = write_scenario("own", gpu="NVIDIA H100 80GB HBM3", **keys)

    assert "1g.10gb of the H100 80 GB" in vgpubench("validate", file).stdout
    assert "1g.5gb of the A100 40 GB" in vgpubench("validate", file, "--gpu", "A100-PCIE-40GB").stdout
    assert "ways to fill the H200" in vgpubench("layouts", "--gpu", "NVIDIA H200 NVL").stdout


@pytest.mark.parametrize(
    ("name", "other_name", "is_same"),
    [
        ("NVIDIA H100-80C", "NVIDIA H100-PCIe-80GB", True),
        ("NVIDIA A100-SXM4-80GB", "Virtualized NVIDIA A100-SXM-80GB", True),
        ("GRID A100DX-80C", "NVIDIA A100-SXM-80GB", True),
        ("NVIDIA L40S-48C", "NVIDIA L40S", True),
        ("NVIDIA H100-80C", "NVIDIA H100-SXM-80GB", False),
        ("NVIDIA A100-PCIe-80GB", "NVIDIA A100-SXM-80GB", False),
        ("NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", False),
        ("GRID A100-40C", "NVIDIA A100-PCIe-80GB", False),
        ("NVIDIA H200", "NVIDIA H200 NVL", False),
        ("NVIDIA H100 80GB HBM3", "NVIDIA H100-80C", False),
        ("NVIDIA H200", "NVIDIA H200-141C", False),
        ("NVIDIA H100 80GB HBM3", "NVIDIA H100XM-80C", True),
        ("NVIDIA H100 80GB HBM3", "NVIDIA H100-SXM-80GB", True),
    ],
)
def test_two_names_are_of_one_card_only_if_board_and_form_agree(name, other_name, is_same):
    assert is_same_card(name, other_name) == is_same_card(other_name, name) == is_same


@pytest.mark.parametrize(
    ("text", "board", "profile"),
    [
        ("MIG nvidia-2-20c", "a100-80gb", "2g.20gb"),
        ("nvidia.com/mig-1g.10gb", "a100-80gb", "1g.10gb"),
        ("nvidia.com/gpu", "a100-80gb", "whole"),
        ("nvidia.com/GRID_A100D-2-20C", "a100-80gb", "2g.20gb"),
        ("nvidia_a100_3g.39gb", "a100-80gb", "3g.40gb"),
        ("gpu:a100_1g.5gb", "a100-40gb", "1g.5gb"),
        ("nvidia_h100_80gb_hbm3_7g.79gb", "h100-80gb", "7g.80gb"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.20gb", "a100-80gb", "1g.20gb"),
        ("NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "a100-40gb", "1g.5gb"),
        ("MIG 1g.10gb     Device  0: (UUID: MIG-5d5ba0d6-d33d)", "a100-80gb", "1g.10gb"),
        ("1g_10gb", "a100-80gb", "1g.10gb"),
        ("grid_t4-1q", "t4", "nvidia-1q"),
        ("NVIDIA L40S-3Q", "l40s", "nvidia-3q"),
        ("A16-2Q", "a16", "nvidia-2q"),
    ],
)
def test_a_profile_is_known_as_other_tools_print_it(text, board, profile):
    assert parse_profile(text, BOARDS[board]).name == profile


@pytest.mark.parametrize(
    ("text", "board", "message"),
    [
        ("1g.22gb", "h100-94gb", "Did you mean '1g.24gb'?"),
        ("1g.5gb", "a30", "Did you mean '1g.6gb'?"),
        ("nvidia-699", "a100-80gb", "That is an mdev id. Give the type's name"),
        ("nvidia_h100_1g.10gb", "a100-80gb", "belongs to h100-80gb or h100-94gb"),
        ("nvidia.com/mig-1g.10gb.me", "a100-80gb", "media or graphics engines"),
        ("nvidia.com/gpu.shared", "a100-80gb", "set `sharing`"),
        ("gpu:nvidia_a100_3g.39gb:2", "a100-80gb", "ends in a number of devices"),
        ("all-1g.10gb", "a100-80gb", "give their number as `count`"),
        ("1c.3g.40gb", "a100-80gb", "is not a profile. Use one of"),
        ("passthru", "t4", "Did you mean 'passthrough'?"),
        ("grid_t4-1c", "t4", "It has: nvidia-4c"),
        ("grid_t4-3q", "t4", "It has: nvidia-1q, nvidia-2q, nvidia-4q"),
    ],
)
def test_a_wrong_profile_is_told_what_it_means(text, board, message):
    with pytest.raises(ProfileError) as refusal:
        parse_profile(text, BOARDS[board])

    assert message in str(refusal.value)


def test_a_small_q_type_moves_to_the_same_part_of_another_board():
    t4 = BOARDS["t4"]

    assert on_other_board(parse_profile("grid_t4-2q", t4), t4, BOARDS["l4"]).name == "nvidia-3q"


@pytest.mark.parametrize(
    ("board", "size_gb", "starts"),
    [
        ("a10", 8, [0, 16]),
        ("a10", 4, [0, 8, 12, 20]),
        ("a10", 1, [0, 2, 3, 5, 6, 8, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23]),
        ("a100-80gb", 16, [0, 24, 40, 64]),
        ("h100-94gb", 11, [0, 12, 23, 36, 47, 59, 70, 83]),
    ],
)
def test_the_places_of_mixed_size_mode_are_those_that_nvidia_publishes(board, size_gb, starts):
    assert starts_gb(BOARDS[board], size_gb) == starts


def test_mixed_sizes_may_fit_the_memory_and_still_find_no_place():
    assert first_without_a_place(BOARDS["a10"], [4, 4, 6, 6]) is None
    assert first_without_a_place(BOARDS["a10"], [4, 4, 4, 6, 6]) == 4


@pytest.mark.parametrize(
    ("gpu", "counts", "status", "message"),
    [
        ("a10", {"A10-4Q": 3, "A10-6Q": 2}, 0, "is 2 × nvidia-6q + 3 × nvidia-4q of the A10"),
        ("a10", {"A10-4Q": 4, "A10-6Q": 2}, 2, "does not fit the 24 GB of the A10"),
        ("t4", {"T4-4Q": 1, "T4-8Q": 1}, 2, "the T4 has no mixed-size mode"),
    ],
)
def test_validate_takes_vgpus_of_several_sizes_where_a_gpu_can(gpu, counts, status, message):
    tenants = [{"profile": profile, "count": count} for profile, count in counts.items()]
    file = write_scenario("own", platform="vsphere", gpu=gpu, tenants=tenants, workloads={"model": "bert"})

    done = vgpubench("validate", file, status=status)

    assert message in done.stdout + done.stderr
