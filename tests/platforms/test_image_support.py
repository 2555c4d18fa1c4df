"""What our container images hold, and the boards on which they cannot compute."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.product import vgpubench, write_scenario
from vgpubench.gpus.boards import BOARDS
from vgpubench.hosts.image import build_context
from vgpubench.kinds.inference.software import triton_image
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.machine_setup import MachineSetup
from vgpubench.plugins import kind_names
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab


def test_a_v100_scenario_is_valid_and_run_refuses_it_before_it_contacts_the_lab():
    Path("lab.yaml").write_text(json.dumps({"bare_metal": {"address": "gpu01.invalid"}}))
    keys = {"platform": "bare-metal", "gpu": "v100-32gb", "tenants": {"profile": "whole"}}
    scenario = write_scenario("volta", workloads={"model": "bert"}, **keys)

    vgpubench("validate", scenario)

    assert "Cannot run volta: TensorRT 10.5 dropped the V100 32 GB" in vgpubench("run", scenario, status=1).stderr
    assert "dropped the V100 32 GB" in vgpubench("provision", scenario, "--dry-run").stderr


def test_doctor_says_so_with_no_vm(simulator):
    simulator()

    assert "FAULT   v100-16gb: TensorRT 10.5 dropped" in vgpubench("doctor", "--gpu", "V100 16GB", status=1).stdout


@pytest.mark.parametrize(
    ("board", "lab_keys", "scenario_name", "refused"),
    [
        ("t4", {}, "scenario1", False),
        ("gh200-96gb", {}, "scenario1", True),
        ("v100-16gb", {}, "training-multi-gpu", True),
        ("v100-16gb", {"training": {"tag": "24.12-py3"}}, "training-multi-gpu", False),
        ("v100-16gb", {"container": {"triton_tag": "24.11-py3"}}, "scenario1", True),
        ("v100-16gb", {"container": {"triton_image": "own/triton"}}, "scenario1", False),
    ],
)
def test_only_images_that_are_known_not_to_run_on_the_board_are_refused(board, lab_keys, scenario_name, refused, quiet):
    lab = Lab.model_validate(lab_keys)
    scenario = load_scenario(scenario_name)
    software = open_kinds(lab, quiet)[scenario.kind].software(scenario)

    obstacle = MachineSetup(lab, quiet, are_vms=True).image_obstacle(BOARDS[board], software)

    assert (obstacle is not None) == refused


def test_the_agent_and_every_runner_import_from_the_images_files_alone():
    for name, text in build_context(triton_image(Lab())).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    modules = ["vgpubench.agent.__main__", "vgpubench.agent.gpu_tool", "vgpubench.agent.readings"]
    modules += [f"vgpubench.kinds.{kind}.runner.runner" for kind in kind_names()]
    modules += ["vgpubench.kinds.inference.runner.harness"]

    found = subprocess.check_output(
        [sys.executable, "-c", f"import {', '.join(modules)}; print(vgpubench.__file__)"], text=True
    )

    assert found.strip() == str(Path("vgpubench/__init__.py").absolute())
