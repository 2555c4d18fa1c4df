"""Published MLPerf logs, against the values and ratios that are known for them."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.support.product import csv_rows, shared_data, vgpubench

MODES = {"Offline": "offline", "Server": "server", "SingleStream": "single-stream", "Multi Stream": "multi-stream"}
DELL = "v1.1/closed/Dell"
RUN = "results/R7525_vA100-PCIE-40GBx3_TRT/bert-99.9/Server/performance/run_1"


def table(name):
    with shared_data(f"mlperf/{name}").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def rows(*arguments):
    return {(r["variant"], r["scenario"], r["model"], r["mode"]): r for r in csv_rows(*arguments)}


@pytest.fixture
def dell():
    return shutil.copytree(shared_data(f"mlperf/{DELL}"), Path("my résults", DELL), copy_function=shutil.copyfile)


def test_every_result_run_gives_its_official_figure_once():
    first, again = (vgpubench("import", shared_data("mlperf")).stdout for _ in range(2))

    found = rows()
    results = [one for one in table("expected.tsv") if "/results/" in one["path"] and "/ranging/" not in one["path"]]
    assert len(found) == len(results) == 34
    for one in results:
        row = found[one["path"].split("/")[0], one["system"], one["model"], MODES[one["scenario"]]]
        value = float(one["early_stopping_p90_ns"] or one["value"]) / (1e6 if "(ns)" in one["metric"] else 1)
        assert float(row["value"]) == pytest.approx(value)
        assert float(row["accuracy_percent"]) == pytest.approx(float(one["accuracy_pct"]))
        if row["mode"] == "offline":
            assert row["p99_ms"] == ""
        else:
            assert float(row["p99_ms"]) == int(one["p99_latency_ns"]) / 1e6
    assert "3 ranging, accuracy or compliance runs skipped" in first
    assert "Added 0 results" in again


def test_the_known_ratios_hold_for_a_named_baseline_and_are_found_without_one():
    vgpubench("import", shared_data("mlperf"))
    columns = {"busy/idle-neighbours": "interference", "virtual/bare": "virtualization"}
    known, automatic = table("comparisons.tsv"), rows()
    named = {name: rows("--baseline", name) for name in {one["baseline"] for one in known}}

    assert known
    for one in known:
        key, column = (
            (one["round"], one["system"], one["model"], MODES[one["scenario"]]),
            columns.get(one["kind"], "whole"),
        )
        for ratio in (named[one["baseline"]][key]["ratio"], automatic[key][f"{column}_ratio"]):
            assert float(ratio) == pytest.approx(float(one["ratio"]), abs=5e-5)
    one_gpu = named["DGX-A100_A100-SXM-80GBx1_TRT"]["v1.1", "R7525_A100-PCIE-40GBx3_TRT", "bert-99", "offline"]
    assert float(one_gpu["ratio"]) == pytest.approx(8465.57 / 3 / 3614)
    assert "card (NVIDIA A100-PCIE-40GB against NVIDIA A100-SXM-80GB)" in one_gpu["verdict"]


def test_any_part_of_a_repository_can_be_imported_and_adds_nothing_twice(dell):
    shutil.copytree(dell / RUN, "loose")
    paths = [dell / RUN / "mlperf_log_summary.txt", (dell / RUN).parents[3], dell, "loose"]

    added = [int(vgpubench("import", path).stdout.split()[1]) for path in paths]

    assert added == [1, 3, 4, 0]
    assert {(row["gpus"], row["repeats"]) for row in csv_rows()} == {("3", "1")}


def test_a_damaged_file_is_named_and_an_invalid_run_enters_no_ratio(dell):
    summary = dell / RUN / "mlperf_log_summary.txt"
    summary.write_bytes(summary.read_text().replace(": VALID", ": INVALID").replace("\n", "\r\n").encode("utf-16"))
    damaged = Path(str(summary).replace("Server", "Offline"))
    damaged.write_text(damaged.read_text()[:250])

    done = vgpubench("import", dell)

    assert f"{damaged} is left out" in done.stderr
    invalid = rows()["v1.1", "R7525_vA100-PCIE-40GBx3_TRT", "bert-99.9", "server"]
    assert (len(rows()), invalid["valid"], invalid["value"], invalid["ratio"]) == (7, "false", "", "")


def test_the_worst_of_several_published_runs_is_the_result(dell):
    second = shutil.copytree(dell / RUN, (dell / RUN).with_name("run_2")) / "mlperf_log_summary.txt"
    second.write_text(second.read_text().replace("3602.11", "3500.00"))

    vgpubench("import", (dell / RUN).parent)

    assert [(row["value"], row["repeats"], row["value_low"]) for row in csv_rows()] == [("3500", "2", "")]


def test_a_folder_with_no_result_is_refused_and_makes_no_campaign():
    assert "holds no readable MLPerf result" in vgpubench("import", ".", status=2).stderr
    assert not Path("results").exists()


def test_logs_that_name_no_system_and_model_are_never_averaged(dell):
    for place, rate in {"in/a/logs": "1000.00", "in/b/logs": "2000.00", "other/a/logs": "3000.00"}.items():
        summary = shutil.copytree(dell / RUN, Path(place)) / "mlperf_log_summary.txt"
        summary.write_text(summary.read_text().replace("3602.11", rate))

    for path in ("in", "other"):
        vgpubench("import", path)

    assert sorted((row["value"], row["scenario"]) for row in csv_rows()) == [
        ("1000", "a/logs"),
        ("2000", "b/logs"),
        ("3000", "a/logs"),
    ]
