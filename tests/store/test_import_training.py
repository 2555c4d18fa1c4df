"""Importing MLPerf Training's published runs."""

import json
import re
from pathlib import Path

import pytest

from tests.support.product import csv_rows, shared_data, vgpubench
from vgpubench.errors import InputError
from vgpubench.store.mlperf_system import describe_system
from vgpubench.store.mlperf_training_log import read_training_log

ROUND = Path("training_results_v2.0")
BEGAN_MS = 1_650_000_000_000


def event(key, minutes=0, value=None, **metadata):
    fields = {"time_ms": BEGAN_MS + round(60_000 * minutes), "key": key, "value": value, "metadata": metadata}
    return f":::MLLOG {json.dumps(fields)}\n"


def run(minutes, status="success", quality=0.759, benchmark="resnet", epoch=40):
    """A run's log. Without a status it is cut short."""
    events = [
        event("submission_benchmark", -2, benchmark),
        event("run_start"),
        event("eval_accuracy", minutes / 2, 0.5, epoch_num=epoch / 2),
        event("eval_accuracy", minutes, quality, epoch_num=epoch),
    ]
    if status:
        events.append(event("run_stop", minutes, status=status))
    return "".join(events)


def submit(logs, benchmark="resnet", system="box", gpus=8, nodes=1):
    """Write a system's file and its logs, and return their folder."""
    folder = ROUND / "Lab/results" / system / benchmark
    folder.mkdir(parents=True)
    for number, log in enumerate(logs):
        (folder / f"result_{number}.txt").write_text(log)
    entries = {"accelerator_model_name": "A100-SXM4-80GB", "accelerators_per_node": gpus, "number_of_nodes": nodes}
    (ROUND / "Lab/systems").mkdir(exist_ok=True)
    (ROUND / f"Lab/systems/{system}.json").write_text(json.dumps(entries))
    return folder


def imported_row():
    vgpubench("import", ROUND)
    (row,) = csv_rows()
    return row


def test_inspurs_resnet50_takes_its_published_minutes():
    folder = shared_data("mlperf-training")

    assert "Added 5 training runs" in vgpubench("import", folder).stdout
    assert "Added 0 results" in vgpubench("import", folder).stdout

    (row,) = csv_rows()
    assert round(float(row["value"]), 2) == 27.38
    assert (row["model"], row["mode"], row["unit"], row["gpus"]) == ("resnet50", "time-to-quality", "min", "8")
    assert (row["epochs_to_target"], row["repeats"]) == ("35", "5")
    assert "imported from MLPerf Training logs" in row["label"]
    assert "27.38 min  " in vgpubench("report").stdout
    assert re.search(r"27\.38 min.*the time to reach top-1 75\.9%", vgpubench("report", "--format", "md").stdout)


@pytest.mark.parametrize(
    ("fifth", "minutes"),
    [
        (run(50), (12 + 13 + 17) / 3),
        (run(1), (10 + 12 + 13) / 3),
        (run(1, status="aborted"), (12 + 13 + 17) / 3),
        (run(1, status=None), (12 + 13 + 17) / 3),
        (run(1, quality=0.7589), (12 + 13 + 17) / 3),
    ],
    ids=["slowest", "fastest", "aborted", "cut short", "below the target"],
)
def test_the_fastest_and_the_slowest_are_dropped_and_a_failed_run_is_the_slowest(fifth, minutes):
    submit([run(10), run(12), run(13), run(17), fifth])

    assert float(imported_row()["value"]) == pytest.approx(minutes)


def test_two_failed_runs_leave_no_figure():
    submit([run(10), run(12), run(13), run(14, status="aborted"), run(15, status="aborted")])

    vgpubench("import", ROUND)

    assert [row["value"] for row in csv_rows()] == [""]


def test_four_runs_are_dropped_at_each_end_of_forty():
    submit([run(number**2, quality=0.91, benchmark="unet3d") for number in range(1, 41)], "unet3d")

    assert float(imported_row()["value"]) == pytest.approx(sum(number**2 for number in range(5, 37)) / 32)


def test_the_reviews_scaling_factor_enters_the_figure_and_is_stated():
    folder = submit([run(minutes) for minutes in (9, 10, 11, 12, 13)])
    (folder / "scaling.json").write_text('{"scaling_factor": 1.05}')

    assert float(imported_row()["value"]) == pytest.approx(11.55)
    assert "multiplied by 1.05" in vgpubench("report").stdout

    (folder / "scaling.json").write_text("{}")

    assert "The runs beside it are left out" in vgpubench("import", ROUND, status=2).stderr


def test_a_language_model_needs_three_runs_and_has_neither_epochs_nor_a_rising_quality():
    logs = [run(minutes, quality=2.68, benchmark="gpt3", epoch=1_207_959_552) for minutes in (3, 4, 8)]
    submit(logs, "gpt3", nodes=16)

    row = imported_row()

    assert (row["value"], row["gpus"], row.get("epochs_to_target", "")) == ("4", "128", "")
    assert "that the method asks for" not in vgpubench("report").stdout


def test_the_largest_published_system_keeps_its_count_of_gpus():
    scenario, tenants = describe_system("eos", {"accelerators_per_node": "8", "number_of_nodes": "1452"})

    assert scenario.gpus == len(tenants) == 11_616


def test_a_damaged_log_is_named_and_the_result_says_that_it_lacks_a_run():
    submit([run(10), run(11), run(12), run(13), run(14)[:-30]])

    assert "result_4.txt:5: this event is damaged" in vgpubench("import", ROUND).stderr
    assert "rests on 4 of the 5 runs" in vgpubench("report").stdout


def test_two_systems_are_compared_and_drawn():
    submit([run(minutes) for minutes in (9, 10, 11, 12, 13)], system="old")
    submit([run(minutes / 2) for minutes in (9, 10, 11, 12, 13)], system="new")
    vgpubench("import", ROUND)

    assert {row["scenario"]: row["ratio"] for row in csv_rows("--baseline", "old")} == {"old": "1", "new": "0.5"}
    assert "Quality against time" in vgpubench("report", "--format", "html").stdout


def test_systems_whose_logs_count_no_epochs_are_compared():
    for system, minutes in (("old", 20), ("new", 10)):
        submit([run(minutes + number / 10, benchmark="bert", epoch=3e6) for number in range(10)], "bert", system)
    vgpubench("import", ROUND)

    assert "takes 49% less time" in vgpubench("report", "--baseline", "old").stdout


def test_one_log_outside_the_layout_is_judged_by_its_own_word():
    Path("train.log").write_text(run(7, quality=0.6))

    vgpubench("import", "train.log", "--name", "mine")

    assert [(row["scenario"], row["model"], row["value"]) for row in csv_rows()] == [("mine", "resnet50", "7")]


def test_folders_of_one_name_outside_the_layout_are_not_averaged_together():
    for folder, minutes in (("a/logs", 7), ("b/logs", 9)):
        Path(folder).mkdir(parents=True)
        Path(folder, "result_0.txt").write_text(run(minutes))
        vgpubench("import", folder)

    assert sorted(row["value"] for row in csv_rows()) == ["7", "9"]


@pytest.mark.parametrize(
    "text",
    [
        run(7).replace("\n", "\r\n"),
        run(7).replace(":::MLLOG", " 0: caf\xe9 :::MLLOG"),
        run(7).replace("\n", ""),
        event("run_start", -1) + run(7) + event("run_stop", 8, status="success"),
        ':::MLL 1650000000.000 run_start: {"value": null, "metadata": {}}\n'
        ':::MLL 1650000420.000 run_stop: {"value": null, "metadata": {"status": "success"}}\n',
    ],
    ids=["Windows", "a launcher's prefix", "joined lines", "several ranks", "v0.6"],
)
def test_a_log_is_read_as_jobs_write_it(text):
    Path("log").write_bytes(text.encode("latin-1"))

    log = read_training_log(Path("log"))

    assert (log.ended - log.began, log.succeeded) == (420, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (event("run_continued") + event("run_stop", 5, status="success"), "has no `run_start`"),
        (":::MLPv0.5.0 resnet 1541638706.7 (main.py:1) run_start\n", "v0.6 or later"),
        (event("run_start", 5) + event("run_stop", 1, status="success"), "not later than its `run_start`"),
        (event("run_start", 1e15), "time is no date"),
    ],
)
def test_a_log_without_a_whole_timed_run_gives_no_time(text, message):
    Path("log").write_text(text)

    with pytest.raises(InputError, match=message):
        read_training_log(Path("log"))
