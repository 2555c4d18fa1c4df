import csv
import itertools
import json
from collections import Counter
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.product import shared_data, vgpubench, write_scenario
from vgpubench.gpus.boards import BOARDS, board_of_card, mmio_size_gb
from vgpubench.gpus.placement import full_layouts, place, power_on_order
from vgpubench.gpus.profiles import ProfileError, on_other_board, parse_profile
from vgpubench.gpus.vgpu_names import parse_vgpu_type

MIG_BOARDS = [board for board in BOARDS.values() if board.slices]
GEOMETRIES = list({tuple((s.compute, s.starts, s.size) for s in board.slices): board for board in MIG_BOARDS}.values())
"""One board for each way in which slices can be placed."""
A100 = BOARDS["a100-80gb"]


@cache
def brute_force(board):
    """Every set of places that do not overlap, by walking the board's units from left to right."""

    def walk(unit):
        if unit >= board.placement_units:
            return [()]
        here = [((one, unit), *rest) for one in board.slices if unit in one.starts for rest in walk(unit + one.size)]
        return here + walk(unit + 1)

    return {frozenset(p) for p in walk(0) if sum(one.compute for one, _ in p) <= board.compute_slices}


def names(slices):
    return tuple(sorted(one.name for one in slices))


@pytest.mark.parametrize("board", GEOMETRIES, ids=lambda board: board.name)
@settings(max_examples=200)
@given(data=st.data())
def test_the_solver_agrees_with_brute_force(board, data):
    slices = data.draw(st.lists(st.sampled_from(board.slices[::-1]), min_size=1, max_size=8))

    placed = place(board, slices)

    assert (placed is not None) == (names(slices) in {names(s for s, _ in p) for p in brute_force(board)})


@pytest.mark.parametrize("board", GEOMETRIES, ids=lambda board: board.name)
def test_every_layout_that_fits_gets_a_real_placement_and_a_whole_power_on_order(board):
    layouts = {tuple(sorted((s for s, _ in p), key=board.slices.index)) for p in brute_force(board)}

    assert len(layouts) > len(board.slices)
    for slices in layouts:
        placed = place(board, slices)
        assert frozenset((one.slice, one.start) for one in placed) in brute_force(board)
        assert Counter(one.slice for one in placed) == Counter(power_on_order(board, slices)) == Counter(slices)


@pytest.mark.parametrize("board", GEOMETRIES, ids=lambda board: board.name)
def test_full_layouts_are_those_that_brute_force_cannot_extend(board):
    every = brute_force(board)
    full = {names(s for s, _ in p) for p in every if not any(p < other for other in every)}

    assert sorted(map(names, full_layouts(board))) == sorted(full)


@pytest.mark.parametrize(("board", "count"), [("a100-80gb", 38), ("a30", 4), ("l40s", 0)])
def test_layouts_command(board, count):
    assert len(json.loads(vgpubench("layouts", "--gpu", board, "--json").stdout)) == count
    drawn = vgpubench("layouts", "--gpu", board).stdout.splitlines()
    assert len([line for line in drawn if "[" in line]) == count


def test_the_slice_with_one_place_is_powered_on_first():
    slices = [parse_profile(name, A100).slice for name in ("1g", "2g", "4g")]

    assert power_on_order(A100, slices)[0].name == "4g.40gb"


def test_the_catalogue_restates_the_published_geometry():
    published = json.loads(shared_data("gpus/geometry.json").read_text())["gpus"].values()

    assert published
    for theirs in published:
        board = board_of_card(int(theirs["pci_device_ids"][0], 16), "")
        assert {int(one, 16) for one in theirs["pci_device_ids"]} <= set(board.pci_ids)
        assert {(s.name, s.compute, s.memory_slices, s.starts, s.size) for s in board.slices} == {
            (
                p["name"],
                p["compute_slices"],
                p["memory_slices"],
                tuple(p["placement_starts"]),
                p["placement_size"],
            )
            for p in theirs["profiles"]
            if p["name"].endswith("gb")
        }


def test_every_published_vgpu_type_is_understood():
    with shared_data("gpus/vgpu_types.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))

    of_mig_boards = [
        (row, board)
        for row, board in itertools.product(rows, MIG_BOARDS)
        if int(row["pci_device_id"], 16) in board.pci_ids
    ]

    assert of_mig_boards
    for row, board in of_mig_boards:
        vgpu = parse_vgpu_type(row["name"])
        compute = int(row["compute_slices"]) if row["compute_slices"] else None
        assert vgpu.board in board.vgpu_boards
        assert (vgpu.compute, vgpu.memory_gb) == (compute, int(row["framebuffer_gb"]))
        assert vgpu.compute or vgpu.memory_gb in board.vgpu_sizes_gb


@pytest.mark.parametrize(
    "spelling", ["2g.20gb", "2g", "MIG 2g.20gb", "nvidia-2-20c", "grid_a100d-2-20c", "GRID A100D-2-20C"]
)
def test_spellings_of_one_profile(spelling):
    assert {parse_profile(case(spelling), A100).name for case in (str.lower, str.upper)} == {"2g.20gb"}


@given(st.text("0127gbcqme.+-_ nvidaGRID", max_size=14), st.sampled_from(list(BOARDS.values())))
@example("MIG_2g", A100)
@example("grid-20Q", A100)
def test_any_text_is_refused_or_has_a_canonical_name(text, board):
    try:
        profile = parse_profile(text, board)
    except ProfileError as refusal:
        assert repr(text) in str(refusal) or "has no MIG" in str(refusal)
    else:
        assert parse_profile(profile.name, board) == profile


@pytest.mark.parametrize("board", BOARDS.values(), ids=lambda board: board.name)
def test_every_canonical_name_of_a_board_spells_itself(board):
    canonical = ["passthrough", "whole", "cpu", *names(board.slices)]
    canonical += [f"nvidia-{size_gb}c" for size_gb in board.vgpu_sizes_gb]

    assert [parse_profile(name, board).name for name in canonical] == canonical


def test_a_type_of_another_board_is_refused():
    with pytest.raises(ProfileError, match="belongs to a100-40gb"):
        parse_profile("grid_a100-20c", A100)


@pytest.mark.parametrize(
    ("profile", "board", "expected"),
    [
        ("1g.10gb", "a100-40gb", "1g.5gb"),
        ("1g.20gb", "h200", "1g.35gb"),
        ("nvidia-20c", "l40s", "nvidia-12c"),
    ],
)
def test_a_profile_moves_to_the_same_part_of_another_board(profile, board, expected):
    assert on_other_board(parse_profile(profile, A100), A100, BOARDS[board]).name == expected


def test_mmio_sizes_are_nvidias():
    assert [mmio_size_gb(BOARDS[name]) for name in ("a30", "a100-40gb", "a100-80gb", "h200")] == [
        64,
        128,
        256,
        512,
    ]


@pytest.mark.parametrize(
    ("tenants", "message"),
    [
        (
            [{"profile": "4g", "count": 2}],
            "needs 8 compute slices, and the board has 7. The nearest that fit: 4g.40gb",
        ),
        ([{"profile": "3g", "count": 2}, {"profile": "1g"}], "needs 9 memory slices"),
        ([{"profile": "nvidia-20c", "count": 5}], "The nearest that fits: 4 × nvidia-20c"),
        ([{"profile": "nvidia-20c"}, {"profile": "1g"}], "cannot be mixed"),
    ],
)
def test_validate_refuses_a_split_that_cannot_fit(tenants, message):
    file = write_scenario("bad", platform="vsphere", gpu="a100-80gb", tenants=tenants, workloads={"model": "bert"})

    assert message in vgpubench("validate", file, status=2).stderr


def test_gpu_moves_a_scenario_only_where_its_slices_exist():
    moved = json.loads(vgpubench("validate", "scenario7", "--gpu", "h200", "--json").stdout)[0]

    assert moved["tenants"] == [{"profile": "2g.35gb", "count": 3}, {"profile": "1g.18gb", "count": 1}]
    assert "has nothing like 7g.80gb" in vgpubench("validate", "scenario1", "--gpu", "a30", status=2).stderr


@pytest.mark.parametrize(
    ("gpu", "pci_id", "vgpu_type", "profile", "capability"),
    [
        ("a800-40gb", 0x20F6, "A800-3-20C", "3g.20gb", (8, 0)),
        ("a800-80gb", 0x20F3, "A800DX-1-20C", "1g.20gb", (8, 0)),
        ("h800", 0x2324, "H800XM-2-20C", "2g.20gb", (9, 0)),
        ("h800-94gb", 0x233A, "H800L-4-47C", "4g.47gb", (9, 0)),
        ("h20", 0x2329, "H20-1-12C", "1g.12gb", (9, 0)),
        ("h20-141gb", 0x232C, "H20X-70C", "nvidia-70c", (9, 0)),
        ("gh200", 0x2342, "GH200-96C", "nvidia-96c", (9, 0)),
        ("b300", 0x3182, "B300X-7-269C", "7g.269gb", (10, 3)),
        ("v100-32gb", 0x1DB6, "V100D-8C", "nvidia-8c", (7, 0)),
    ],
)
def test_a_board_is_found_by_its_card_and_takes_its_vgpu_types(gpu, pci_id, vgpu_type, profile, capability):
    tenants = {"profile": vgpu_type}
    file = write_scenario("one", platform="vsphere", gpu=gpu, tenants=tenants, workloads={"model": "bert"})

    (resolved,) = json.loads(vgpubench("validate", file, "--json").stdout)

    board = board_of_card(pci_id, "")
    assert (resolved["gpu"], resolved["tenants"][0]["profile"]) == (board.name, profile)
    assert board.compute_capability == capability


def test_boards_that_share_a_pci_id_are_told_apart_by_name():
    assert board_of_card(0x25B6, "NVIDIA A16").name == "a16"
    assert board_of_card(0x25B6, "NVIDIA A2").name == "a2"


def test_a_board_with_no_published_vgpu_type_is_not_given_one():
    refusal = vgpubench("validate", "baseline-vgpu", "--gpu", "gh200-144gb", status=2).stderr
    keys = {"platform": "vsphere", "gpu": "gh200-144gb", "tenants": {"profile": "whole"}}
    file = write_scenario("whole", workloads={"model": "bert"}, **keys)

    assert "has nothing like nvidia-80c" in refusal
    assert "no vGPU type of the GH200 144 GB is published" in vgpubench("validate", file, status=2).stderr
