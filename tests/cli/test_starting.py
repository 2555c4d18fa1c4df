"""What a new user meets first."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.product import ROOT, csv_rows, vgpubench, write_scenario
from vgpubench.spec.files import load_lab

HEAVY = {"numpy", "scipy", "matplotlib", "onnx", "onnxruntime", "grpc", "pyVmomi", "paramiko", "huggingface_hub", "PIL"}


def after(setup, *arguments):
    program = f"{setup}; from vgpubench.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


def test_init_writes_files_that_load_and_never_replaces_one():
    vgpubench("init")
    assert load_lab().vsphere is None
    vgpubench("validate", *Path("scenarios").iterdir())
    uncommented = re.sub(r"(?m)^# (?=[a-z_]+:|  )", "", Path("lab.yaml").read_text())
    Path("lab.yaml").write_text(uncommented)

    assert "Kept lab.yaml" in vgpubench("init").stdout
    assert load_lab().vsphere.template == "ubuntu-2404"
    jsonschema.validate(YAML(typ="safe").load(uncommented), json.loads(Path(".schemas/lab.json").read_text()))


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["run", "--help"], ["validate", "scenario7.yaml"]])
def test_light_commands_load_no_heavy_library(arguments):
    imports = vgpubench(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}

    assert "typer" in loaded
    assert not loaded & HEAVY


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("prov", "provision"), ("run --res", "--resume"), ("run scenario7-b", "scenario7-bare-metal")],
)
def test_the_shell_completes_commands_flags_and_scenarios(typed, offered):
    asked = {
        "_VGPUBENCH_COMPLETE": "complete_bash",
        "COMP_WORDS": f"vgpubench {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }

    assert offered in vgpubench(env=os.environ | asked).stdout.split()


def test_where_the_embedded_triton_cannot_run_a_remote_lab_can_still_be_driven(simulator):
    simulator()
    elsewhere = "import os, platform, sys; platform.libc_ver = lambda: ('', ''); del os.sched_getaffinity"

    done = after(f"{elsewhere}; sys.modules['mlperf_loadgen'] = None", "run", "--all", "--dry-run")

    assert re.search(
        "Skipped .*local-cpu-whole.*: the embedded Triton needs .* It can still drive a remote lab", done.stderr
    )
    assert "scenario7: mlperf-v4.1" in done.stdout


@pytest.mark.slow
@pytest.mark.usefixtures("triton")
def test_after_fetch_a_run_needs_no_network(tmp_path, monkeypatch):
    monkeypatch.setenv("VGPUBENCH_CACHE", str(tmp_path / "cache"))  # other tests have filled the session's
    questions = [{"question": "Who?", "answers": [{"text": "Ada"}]}]
    Path("squad.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": "It was Ada.", "qas": questions}]}]})
    )
    scenario = write_scenario("cut off", workloads={"model": "distilbert", "modes": "offline", "dataset": "squad.json"})
    vgpubench("fetch", scenario)

    vgpubench("run", scenario, env=os.environ | {"HF_HOME": "empty", "HF_HUB_OFFLINE": "1", "UV_OFFLINE": "1"})

    assert [(row["accuracy_metric"], row["accuracy_percent"]) for row in csv_rows()] == [("F1", "100")]


def test_output_is_utf_8_whatever_the_systems_encoding():
    assert "3 × 2g.20gb" in vgpubench("validate", "scenario7", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


INTERRUPTED_IMPORT = """
import signal, sys
from importlib.metadata import EntryPoint

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as interrupt:
                if {is_wrapped}:  # as extension modules do
                    raise ImportError("initialization failed") from interrupt
                raise

sys.meta_path.insert(0, Interrupter())
EntryPoint("vgpubench", {entry_point!r}, "console_scripts").load()()
"""


@pytest.mark.parametrize(("module", "is_wrapped"), [("typer", False), ("pydantic", False), ("pydantic", True)])
def test_an_interrupt_during_the_imports_is_a_quiet_exit(module, is_wrapped):
    entry_point = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["vgpubench"]
    program = INTERRUPTED_IMPORT.format(module=module, is_wrapped=is_wrapped, entry_point=entry_point)

    done = subprocess.run([sys.executable, "-c", program, "validate", "scenario7"], capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_an_interrupt_that_strikes_in_a_finalizer_is_not_lost():
    setup = (
        "import signal, time, vgpubench.cli, weakref; "
        "strike = lambda: weakref.finalize(set(), signal.raise_signal, signal.SIGINT); "
        "vgpubench.cli.app = lambda *_, **__: (strike(), time.sleep(0.5))"
    )

    done = after(setup)

    assert (done.returncode, done.stderr) == (130, "")
