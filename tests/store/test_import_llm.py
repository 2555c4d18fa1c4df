"""Logs with token latencies, which LoadGen 6.0.17 wrote, in the folders of an MLPerf submission."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.support.product import ROOT, csv_rows, vgpubench
from vgpubench.store.campaign import Campaign

SUBMITTER = Path("v5.1/closed/Lab")
MODEL = SUBMITTER / "results/H100x1/llama3.1-8b"
DETAIL = ':::MLLOG {"key": "effective_target_latency_percentile", "value": 0.99, "metadata": {"is_error": false}}'


@pytest.fixture(autouse=True)
def submission():
    for mode in ("Offline", "Server", "SingleStream"):
        run = MODEL / mode / "performance/run_1"
        run.mkdir(parents=True)
        shutil.copyfile(ROOT / f"tests/kinds/common/token_logs/{mode}.txt", run / "mlperf_log_summary.txt")
        (run / "mlperf_log_detail.txt").write_text(DETAIL)


def imported_jobs():
    return {record.mode: record.jobs[0] for record in Campaign.existing(None).read().measurements}


def test_a_language_model_is_imported_with_its_token_latencies_and_bounds():
    vgpubench("import", "v5.1")

    columns = ("value", "unit", "requests_per_s", "ttft_p99_ms", "tpot_p99_ms", "p99_ms")
    assert {row["mode"]: [row[column] for column in columns] for row in csv_rows()} == {
        "offline": ["703.411", "tokens/s", "87.9264", "", "", ""],
        "server": ["762.32", "tokens/s", "93.93", "10.297074", "1.037686", "17.383554"],
        "single-stream": ["12.663305", "ms", "", "8.379021", "1.015902", "15.482293"],
    }
    jobs = imported_jobs()
    assert {job.kind for job in jobs.values()} == {"llm"}
    assert [(bound.name, bound.percentile, bound.limit_ms) for bound in jobs["server"].bounds] == [
        ("TTFT", 99, 2000),
        ("TPOT", 99, 100),
    ]
    assert jobs["offline"].bounds == ()
    assert "Added 0 results" in vgpubench("import", "v5.1").stdout


def test_a_rate_of_tokens_that_loadgen_only_inferred_stays_inference():
    summary = MODEL / "Offline/performance/run_1/mlperf_log_summary.txt"
    summary.write_text(summary.read_text().replace("Tokens per second", "Tokens per second (inferred)"))

    vgpubench("import", summary)

    job = imported_jobs()["offline"]
    assert (job.kind, job.metric.value, job.metric.unit) == ("inference", 703.411, "tokens/s")


def test_what_a_release_imported_from_these_logs_keeps_its_values_and_is_not_added_again():
    campaign = shutil.copytree(ROOT / "tests/release/imported-llm", Path("campaign"))
    with (campaign / "report.csv").open(encoding="utf-8") as file:
        released_rows = list(csv.DictReader(file))

    assert "Added 0 results" in vgpubench("import", "v5.1", "--results", campaign).stdout

    for row, released in zip(csv_rows("--results", campaign), released_rows, strict=True):
        assert {column: row[column] for column in released} == released


def test_advice_rests_on_an_imported_result_and_says_that_no_scenario_can_confirm_it():
    (SUBMITTER / "systems").mkdir()
    system = {"accelerators_per_node": 2, "accelerator_model_name": "NVIDIA H100-SXM-80GB"}
    (SUBMITTER / "systems/H100x1.json").write_text(json.dumps(system))
    vgpubench("import", "v5.1")

    advised = vgpubench("advise", "--service", "llama3.1-8b:1000:ttft=500:tpot=30", "--json")

    advice = json.loads(advised.stdout)
    assert (advice["gpus"], advice["scenario_files"]) == (4, [])
    assert "no scenario file can confirm this" in advised.stderr
