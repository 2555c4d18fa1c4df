"""A kind of work and a platform that the package has never heard of run to a report.

They are installed as any plug-in is: `toys/` holds their packages, and the entry points that name them.
"""

import csv
import io
import os
from pathlib import Path

import pytest

from tests.support.product import csv_rows, measurements, vgpubench, write_scenario
from vgpubench.report.columns import COLUMNS

TOYS = Path(__file__).parent / "toys"
WORKLOAD = {"model": "SHA-256", "modes": "hashing", "block_kb": 256}


def with_toys(*arguments, status=0):
    search_path = os.pathsep.join(filter(None, [str(TOYS), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1"}
    return vgpubench(*arguments, status=status, env=environment)


def write_toy_scenario(name, tenants, workload=WORKLOAD):
    write_scenario(
        name, platform="sandbox", tenants={"profile": "cpu", "count": tenants}, workloads=workload, repeats=2
    )


def test_a_toy_kind_on_a_toy_platform_runs_to_a_report():
    write_toy_scenario("whole", tenants=1)
    write_toy_scenario("split", tenants=2)

    run = with_toys("run", "whole", "split")

    records = measurements()
    assert [record.scenario.name for record in records] == ["whole", "split", "split", "whole"]
    assert [record.repeat for record in records] == [1, 1, 2, 2]
    for job in records[1].jobs:
        outcomes = {check.name: check.outcome for check in job.checks}
        assert outcomes == {"completed": "pass", "device": "pass", "neighbours": "pass"}
        assert job.details["blocks"] > 0

    whole, split = csv.DictReader(io.StringIO(with_toys("report", "--format", "csv").stdout))
    totals = [sum(job.metric.value for job in record.jobs) for record in records]
    assert list(whole) == [*COLUMNS, "slowest_block_ms", "block_time_p100_ms", "block_time_p100_bound_ms"]
    assert (split["platform"], split["mode"], split["unit"]) == ("sandbox", "hashing", "blocks/s")
    assert min(totals[1:3]) * 0.999 <= float(split["value"]) <= max(totals[1:3]) * 1.001
    assert float(split["ratio"]) == pytest.approx(float(split["value"]) / float(whole["value"]), rel=0.001)
    assert split["paired_rounds"] == "2"
    assert float(split["slowest_block_ms"]) > 0
    (report,) = Path("results").glob("*/report.html")
    for text in (run.stdout, report.read_text()):
        assert "SHA-256" in text
        assert "Slowest block" in text

    # The records say all that a report needs, so they still open where the plug-ins are not installed.
    assert [row["value"] for row in csv_rows()] == [whole["value"], split["value"]]


def test_a_toy_kind_has_its_own_keys_and_a_toy_platform_its_own_status():
    write_toy_scenario("wrong", tenants=1, workload=WORKLOAD | {"seconds": "long"})

    assert "seconds must be a number" in with_toys("validate", "wrong", status=2).stderr
    assert "The sandbox is empty." in with_toys("status").stdout
    assert "'sandbox'" in vgpubench("validate", "wrong", status=2).stderr


def test_a_toy_platform_has_its_own_section_in_the_lab_file():
    Path("lab.yaml").write_text("sandbox:\n  name: Playpen\n")
    Path("misspelt.yaml").write_text("sandbox:\n  nmae: Playpen\n")

    assert with_toys("status").stdout == "Playpen is empty.\n"
    assert "misspelt.yaml:2" in with_toys("validate", "misspelt.yaml", status=2).stderr
    assert "SandboxSection" in with_toys("schema", "lab").stdout
    assert "sandbox" in vgpubench("validate", "lab.yaml", status=2).stderr
