"""What `import vgpubench` gives to programs."""

import asyncio
import csv
import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import vgpubench
from tests.support.product import ROOT, csv_rows
from tests.support.records import INVALID, repeats, store
from vgpubench.progress import Progress
from vgpubench.spec.files import load_scenario
from vgpubench.store.campaign import Campaign

SEVEN = ["1g.10gb"] * 7


def stored(folder, records):
    return store(Campaign.for_writing(Path(folder)), records).folder


def run_examples():
    """Run the manual's Python examples as a notebook would. Returns their variables, and the lines they print."""
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    printed = []
    variables = {"print": lambda *values: printed.append(" ".join(map(str, values)))}

    async def run_cells():
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(example, variables)

    with ThreadPoolExecutor() as threads:
        threads.submit(asyncio.run, run_cells()).result()
    return variables, printed


@pytest.mark.usefixtures("triton", "brisk")
def test_the_manuals_examples_run_quietly_under_an_event_loop_off_the_main_thread(tiny_resnet, capfd):
    Path("scenarios").mkdir()
    workload = {"model": "resnet50", "weights": str(tiny_resnet), "batch_size": 1, "instances": 1, "in_flight": 2}
    for name in ("local-cpu-whole", "local-cpu-split"):
        keys = load_scenario(name).resolved() | {"workloads": workload, "repeats": 1}
        Path(f"scenarios/{name}.yaml").write_text(json.dumps(keys))
    environment = dict(os.environ)

    variables, printed = run_examples()

    assert capfd.readouterr() == ("", "")
    assert dict(os.environ) == environment
    campaign = variables["campaign"]
    assert campaign.problems == ()
    assert [(row.scenario, row.valid) for row in campaign.rows] == [
        ("local-cpu-whole", True),
        ("local-cpu-split", True),
    ]
    assert printed[0].startswith("ResNet50, Offline")
    assert "local-cpu-split" in Path("report.html").read_text(encoding="utf-8")
    assert variables["advice"].services[0].capacity >= 500 / 0.7
    assert load_scenario("confirm.yaml").platform == "local"
    assert "2g.12gb + 2g.12gb" in printed
    assert variables["regressions"].compared == 1
    assert re.fullmatch("halves: .*unknown key 'cuont'.*count.*", printed[-1])
    assert vgpubench.load("results/first").problems == ()


def test_quiet_progress_on_a_terminal_leaves_the_programs_own_errors_alone(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")

    with Progress(quiet=True).task("measuring"):
        print("the program's own", file=sys.stderr)

    assert capsys.readouterr().err == "the program's own\n"


def test_importing_it_loads_nothing_else():
    program = "import sys; before = set(sys.modules); import vgpubench; print(*sorted(set(sys.modules) - before))"

    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    assert loaded.split() == ["vgpubench", "vgpubench._version"]


def test_reading_rows_loads_neither_the_solver_nor_the_charts_nor_a_labs_libraries():
    program = "import sys, vgpubench; vgpubench.load(sys.argv[1]).rows; print(*sys.modules)"
    command = [sys.executable, "-c", program, ROOT / "tests/release/campaign-v1"]

    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    assert "vgpubench.report.columns" in loaded
    assert not loaded & {"scipy.optimize", "matplotlib", "onnx", "grpc", "pyVmomi", "paramiko"}


def test_every_export_exists_and_a_misspelt_one_does_not():
    assert [name for name in vgpubench.__all__ if not hasattr(vgpubench, name)] == []
    assert not hasattr(vgpubench, "lode")


def test_a_rows_attributes_are_the_columns_that_the_command_prints():
    campaign = vgpubench.load(stored("results/one", repeats("whole", [100, 102]) + repeats("split", [90, 91], SEVEN)))

    row = campaign.rows[1]
    printed = csv_rows()[1]

    assert row.as_dict() == {column: getattr(row, column) for column in printed}
    assert (row.scenario, row.valid, row.tenants, row.p99_ms) == ("split", True, 7, None)
    assert row.ratio == pytest.approx(90.5 / 101) == float(printed["ratio"])
    assert list(csv.DictReader(io.StringIO(campaign.render("csv").decode())))[1] == printed


def test_a_result_that_does_not_count_is_among_the_problems():
    campaign = vgpubench.load(stored("one", repeats("whole", [100], checks=[INVALID])))

    assert campaign.problems == ("whole, bert, offline: tenant1: LoadGen says INVALID",)
    with pytest.raises(vgpubench.VgpubenchError, match="No measurement in one counts"):
        campaign.require_a_result()


def test_advice_gives_its_layouts_and_writes_no_file():
    folder = stored("one", repeats("split", [700, 700], SEVEN, mode="server", bound_ms=15))
    files = set(Path().rglob("*"))

    advice = vgpubench.load(folder).advise("bert:1400:15", headroom=0)

    assert (advice.gpus, advice.layouts) == (2, {"7 × 1g.10gb": 2})
    assert set(Path().rglob("*")) == files


def test_a_clear_regression_is_named():
    before = stored("before", repeats("whole", [100, 101]))
    after = stored("after", repeats("whole", [80, 81]))

    regressions = vgpubench.load(after, against=before).regressions(95)

    assert (regressions.compared, regressions.unclear) == (1, ())
    assert "serves 20% less than the same in before" in regressions.clear[0]


@pytest.mark.parametrize(
    ("call", "exit_status", "message"),
    [
        (lambda: vgpubench.load("elsewhere"), 2, "elsewhere is not a campaign"),
        (lambda: vgpubench.load("x" * 300), 1, "File name too long"),
        (lambda: vgpubench.load("one", against="one"), 2, "compared with itself"),
        (lambda: vgpubench.load("one").regressions(95), 2, "needs --against"),
        (lambda: vgpubench.load("one").report("report.docx"), 2, "Cannot tell the format"),
        (lambda: vgpubench.load("one").report("one/campaign.json/report.csv"), 1, "Cannot write"),
        (lambda: vgpubench.load("one").advise([]), 2, "at least one service"),
        (lambda: vgpubench.load("one").advise(vgpubench.Service("bert", -1)), 2, "positive numbers"),
        (lambda: vgpubench.load("one").advise("bert:10:5"), 1, "no server result"),
        (lambda: vgpubench.layouts("a1000"), 2, "a1000"),
        (lambda: vgpubench.run("scenario77"), 2, "no scenario file"),
        (lambda: vgpubench.run("local-cpu-whole", resume=True, results="x" * 300), 1, "File name too long"),
    ],
)
def test_every_expected_failure_is_of_one_family(call, exit_status, message):
    stored("one", repeats("whole", [100]))

    with pytest.raises(vgpubench.VgpubenchError, match=message) as raised:
        call()

    assert raised.value.exit_status == exit_status
