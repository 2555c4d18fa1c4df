"""What each platform finds in a lab, and what it tells a user who applies a layout by hand."""

import re
from collections import Counter
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.placement import full_layouts
from vgpubench.gpus.profiles import parse_profile
from vgpubench.hosts.host import ThisComputer
from vgpubench.platforms.bare_metal.finding import list_cards
from vgpubench.plugins import platform_module
from vgpubench.spec.scenario import Scenario


def instructions(platform, profiles, gpu="a100-80gb", **keys):
    tenants = [profile if isinstance(profile, dict) else {"profile": profile} for profile in profiles]
    keys |= {"name": "s", "platform": platform, "gpu": gpu, "tenants": tenants, "workloads": {"model": "bert"}}
    return platform_module(platform, "platform").PLATFORM.instructions(Scenario.model_validate(keys))


def texts(platform, profiles, **keys):
    return [instruction.text for instruction in instructions(platform, profiles, **keys) if instruction.text]


@pytest.mark.parametrize("board", [BOARDS["a100-80gb"], BOARDS["a30"], BOARDS["rtx-pro-6000"]], ids=lambda b: b.name)
def test_every_layouts_commands_place_its_slices_apart_and_mig_parted_gets_the_same(board):
    by_name = {mig_slice.name: mig_slice for mig_slice in board.slices}
    for layout in full_layouts(board):
        names = [mig_slice.name for mig_slice in layout]

        commands, config = texts("bare-metal", names, gpu=board.name)

        placed = [(name, int(start)) for name, start in re.findall(r"(\dg\.\d+gb):(\d+)", commands)]
        units = [unit for name, start in placed for unit in range(start, start + by_name[name].size)]
        assert [name for name, _ in placed] == names
        assert all(start in by_name[name].starts for name, start in placed)
        assert len(units) == len(set(units))
        assert YAML(typ="safe").load(config) == {
            "version": "v1",
            "mig-configs": {"vgpubench": [{"devices": [0], "mig-enabled": True, "mig-devices": Counter(names)}]},
        }


def test_a_3g_slice_is_put_where_it_leaves_room():
    commands, _ = texts("bare-metal", ["3g", "2g", "2g"])

    assert commands.endswith("sudo nvidia-smi mig -i 0 -cgi 3g.40gb:4,2g.20gb:0,2g.20gb:2 -C")


def test_the_driver_places_the_slices_of_a_board_outside_the_catalogue():
    commands, _ = texts("bare-metal", ["1g.12gb", "2g.24gb"], gpu="auto")

    assert commands.endswith("-cgi 2g.24gb,1g.12gb -C")


@pytest.mark.parametrize(
    ("profiles", "mode", "types"),
    [
        (["4g", "2g", "1g"], "mig-on", ["grid_a100d-4-40c", "grid_a100d-2-20c", "grid_a100d-1-10c"]),
        (["nvidia-40c"] * 2, "mig-off", ["grid_a100d-40c"] * 2),
        (["whole"], "mig-off", ["grid_a100d-80c"]),
    ],
)
def test_each_vm_is_given_its_vgpu_profile(profiles, mode, types):
    command, vms, settings = texts("vsphere", profiles)

    assert command == f"vgpubench host {mode}"
    assert vms.splitlines() == [f"VM {number}: {name}" for number, name in enumerate(types, start=1)]
    assert all(parse_profile(name, BOARDS["a100-80gb"]) for name in types)
    assert settings.endswith("pciPassthru.64bitMMIOSizeGB = 256")


def test_mps_comes_with_its_daemon_and_each_clients_limits():
    tenants = [{"profile": "3g", "thread_percent": 60, "memory_percent": 50}, {"profile": "3g", "count": 2}]

    commands, _, daemon, *limits = texts("bare-metal", tenants, sharing="mps")

    assert commands.endswith("-cgi 3g.40gb:0 -C")
    assert daemon.endswith("nvidia-cuda-mps-control -d")
    assert limits == [
        "export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=60\nexport CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=20480MB",
        "export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=34\nexport CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=10240MB",
    ]


def test_time_slicing_needs_mig_off_and_no_daemon():
    mig_off, servers = instructions("bare-metal", ["whole"] * 4, sharing="time-slice")

    assert mig_off.text.endswith("nvidia-smi -i 0 -mig 0")
    assert servers.sentence.startswith("Run 4 servers with the same CUDA_VISIBLE_DEVICES, and no MPS daemon.")


def test_a_machine_without_a_driver_still_shows_its_gpus(tmp_path, monkeypatch):
    devices = {
        "0000:31:00.0": ("0x10de", "0x030200", "0x20b5"),
        "0000:32:00.0": ("0x10de", "0x068000", "0x1af1"),
        "0000:33:00.0": ("0x1a03", "0x030000", "0x2000"),
        "0000:ca:00.0": ("0x10de", "0x030200", "0x7fff"),
    }
    for address, values in devices.items():
        Path(address).mkdir()
        for name, value in zip(("vendor", "class", "device"), values, strict=True):
            Path(address, name).write_text(f"{value}\n")
    Path("bin").mkdir()
    Path("bin/nvidia-smi").write_text("#!/bin/sh\necho NVIDIA-SMI has failed; exit 9")
    Path("bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/usr/bin:/bin")

    cards = list_cards(ThisComputer(), str(tmp_path))

    assert [(card.address, card.pci_id) for card in cards] == [("0000:31:00.0", 0x20B5), ("0000:ca:00.0", 0x7FFF)]
