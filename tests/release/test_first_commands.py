"""Every command in the `sh` blocks of the README and the tutorial is run, or is listed here with the reason why not."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.release.test_docs import blocks
from tests.support import graphs
from tests.support.product import ROOT, csv_rows, vgpubench
from vgpubench.analysis.exploring import choosing
from vgpubench.analysis.exploring.candidates import Candidate
from vgpubench.api import study
from vgpubench.api.exploring import planning
from vgpubench.spec.files import load_scenario

README = (ROOT / "README.md").read_text(encoding="utf-8")
TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
TUTORIAL_ON_CORES, TUTORIAL_IN_A_LAB = TUTORIAL.split("\n### In a lab\n")

RUN_BY_CI = {
    "make test": {".ci/run": r"^make .* test "},
    "uv tool install .": {".ci/run": r"^make .* check-wheel$", "scripts/check-wheel.sh": r'^"\$uv" tool install '},
}
"""For each command, the scripts that run it, and a pattern for the line that does."""

NEED_A_LAB = {
    "vgpubench provision scenario7.yaml",
    "vgpubench explore --model minilm.onnx --latency-bound-ms 20 --budget 8h --detach",
}
"""These need guests or a GPU. The tests in tests/rehearsal provision and explore against stand-ins for those."""


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def commands_in(page):
    """Each command of the page's `sh` blocks, without its comment."""
    lines = "".join(blocks("sh", page)).replace("\\\n", "").splitlines()
    commands = [shlex.join(shlex.split(line, comments=True)) for line in lines]
    return [command for command in commands if command]


def recipe_of(target):
    """The one command that the Makefile holds for a target, without the environment's folder."""
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    (recipe,) = re.findall(rf"(?m)^{target}:.*\n((?:\t.*\n)+)", makefile)
    (command,) = recipe.splitlines()
    return command.strip().removeprefix("$(BIN)/")


def run(command):
    """Run one command, which must succeed, and return its output."""
    program, *arguments = shlex.split(command)
    if command == "make demo":
        return run(recipe_of("demo"))
    if program == "vgpubench":
        return vgpubench(*arguments).stdout
    if program == "curl":
        return subprocess.run([program, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    pytest.fail(f"No test runs `{command}`. Add it to `run`, `RUN_BY_CI` or `NEED_A_LAB`.")


def follow(page):
    """Run the page's commands in order, but for the listed ones. Returns all that they printed."""
    printed = []
    for command in commands_in(page):
        if command not in RUN_BY_CI and command not in NEED_A_LAB:
            printed.append(run(command))
    return "\n".join(printed)


@pytest.mark.usefixtures("triton", "brisk")
def test_the_readmes_commands_run_on_this_computer(tiny_resnet, monkeypatch):
    monkeypatch.setattr(study, "MAX_ROUNDS", 2)  # noise decides how many rounds the demo adds
    shutil.copytree(ROOT / "scenarios", "scenarios")
    workload = {"model": "resnet50", "weights": str(tiny_resnet), "modes": "single-stream"}
    for name in ("local-cpu-whole", "local-cpu-split"):
        keys = load_scenario(name).resolved() | {"workloads": workload, "repeats": 1}
        Path(f"scenarios/{name}.yaml").write_text(json.dumps(keys))
    graphs.linear("ranker.onnx")

    printed = follow(README)

    demo, whole_study = (csv_rows("--results", folder) for folder in sorted(Path("results").iterdir()))
    assert [(row["mode"], row["valid"]) for row in demo] == [("offline", "true")] * 2
    assert [(row["mode"], row["valid"]) for row in whole_study] == [("single-stream", "true")] * 2
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")
    assert "ranker (bound 20 ms" in printed


@pytest.mark.usefixtures("triton", "brisk")
def test_the_tutorial_leads_from_a_download_to_a_decision_about_this_computers_cores(monkeypatch):
    monkeypatch.setattr(choosing, "MAX_ROUNDS", 1)
    monkeypatch.setattr(planning, "_equal_shares", lambda _: [Candidate(("cpu", "cpu"))])

    printed = follow(TUTORIAL_ON_CORES.replace("--budget 5m", "--budget 1h"))  # so that a slow machine is not cut off

    assert "Recommended: " in printed
    assert {(row["model"], row["scenario"]) for row in csv_rows()} == {("minilm", "cpu"), ("minilm", "2xcpu")}
    assert load_scenario("best.yaml").name in ("cpu", "2xcpu")
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")


def test_the_tutorials_lab_commands_run_as_far_as_they_can_without_guests(simulator):
    vcenter = simulator()
    graphs.linear("minilm.onnx")

    printed = follow(TUTORIAL_IN_A_LAB)

    assert "ways to share the A100 80 GB (vsphere)" in printed
    assert "would be refused" not in printed
    assert vcenter.changes() == []


def test_the_commands_that_are_not_run_here_still_stand_in_the_pages():
    assert RUN_BY_CI.keys() | NEED_A_LAB <= {*commands_in(README), *commands_in(TUTORIAL)}


@pytest.mark.parametrize("command", RUN_BY_CI)
def test_ci_runs_the_commands_that_are_left_to_it(command):
    for script, pattern in RUN_BY_CI[command].items():
        assert re.search(pattern, (ROOT / script).read_text(encoding="utf-8"), re.MULTILINE)


def test_a_command_that_nothing_runs_fails_the_tests():
    with pytest.raises(pytest.fail.Exception, match="No test runs `make coffee`"):
        follow("```sh\nmake test\nmake coffee  # new\n```")
