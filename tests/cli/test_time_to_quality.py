"""Real PyTorch trains to a target on this computer's cores."""

import json
import signal
from pathlib import Path

import pytest

from tests.support import corpora
from tests.support.corpora import COLOUR_CLASSIFIER, COUNTING_TRANSLATOR
from tests.support.product import (
    csv_rows,
    measurements,
    reasons_against_results,
    running,
    vgpubench,
    wait_for,
    write_scenario,
)
from vgpubench.cache import cache_root
from vgpubench.kinds.training.details import TrainingDetails

pytestmark = pytest.mark.usefixtures("pytorch")

PAIR = {"profile": "cpu", "count": 2}


def result_of(measurement):
    return TrainingDetails.model_validate(measurement.jobs[0].details).result


def losses_of(measurement):
    return [loss for _, loss in result_of(measurement).quality.convergence.loss]


def logged(measurement):
    """The last event of each key in a run's MLPerf log."""
    (log,) = Path("results").glob(f"*/*/{measurement.id}/*/mlperf_training.log")
    events = [json.loads(line.removeprefix(":::MLLOG ")) for line in log.read_text().splitlines()]
    return {event["key"]: event for event in events}


def test_two_nodes_reach_the_target_in_the_time_that_their_log_gives():
    corpora.colours()

    vgpubench("run", write_scenario("pair", tenants=PAIR, workloads=COLOUR_CLASSIFIER | {"page_cache": "cold"}))

    (run,), (row,) = measurements(), csv_rows()
    events = logged(run)
    logged_ms = events["run_stop"]["time_ms"] - events["run_start"]["time_ms"]
    assert 60_000 * float(row["value"]) == pytest.approx(logged_ms, abs=1)
    assert (events["run_stop"]["metadata"]["status"], events["eval_accuracy"]["value"]) == ("success", 1)
    assert float(row["epochs_to_target"]) == events["epoch_stop"]["metadata"]["epoch_num"]
    assert result_of(run).items == 48 * float(row["epochs_to_target"])
    assert result_of(run).quality.evaluated_samples == 15
    assert float(row["all_reduce_gb_s"]) > 0
    assert "storage_mb_s" in row or "too few reads from storage" in row["notes"]


@pytest.mark.slow
def test_bleu_rises_to_its_target_and_too_high_a_rate_diverges():
    corpora.numbers()
    workload = COUNTING_TRANSLATOR | {"learning_rate": [0.002, 1000], "ranks": 2}

    printed = vgpubench("run", write_scenario("rates", workloads=workload)).stdout

    (learnt, diverged), (row, diverged_row) = measurements(), csv_rows()
    assert float(row["bleu_uncased"]) >= 40
    assert float(row["bleu_uncased"]) > float(row["bleu_cased"]) > 0
    assert 100 * logged(learnt)["eval_accuracy"]["value"] == pytest.approx(float(row["bleu_uncased"]), abs=0.01)
    assert result_of(learnt).quality.evaluated_samples == 21
    assert diverged.jobs[0].convergence.epochs < 2
    assert logged(diverged)["run_stop"]["metadata"]["status"] == "aborted"
    assert (diverged_row["value"], diverged_row["valid"]) == ("", "false")
    assert "1 of 1 run diverged (in epoch 1: the loss" in printed
    assert "gives no time to quality: 1 of 1 run diverged" in vgpubench("report").stdout


@pytest.mark.slow
def test_the_seed_alone_decides_a_run_and_warming_up_leaves_no_trace():
    corpora.colours()
    workload = COLOUR_CLASSIFIER | {"optimizer": "lars", "learning_rate": 1, "workers": [0, 2], "max_epochs": 2}

    vgpubench("run", write_scenario("seeds", workloads=workload, repeats=2))

    curves = [losses_of(run) for run in measurements()]
    assert curves[0] == curves[1] != curves[2] == curves[3]


@pytest.mark.slow
def test_an_interrupted_run_goes_on_from_its_checkpoint_and_gets_no_time():
    corpora.numbers()
    workload = COUNTING_TRANSLATOR | {"target": 100, "learning_rate": 1e-4, "max_epochs": 12, "checkpoint_minutes": 0}

    def checkpoints():
        return list(cache_root().glob("checkpoints/*/state.pt"))

    with running("run", write_scenario("long", workloads=workload | {"ranks": 2})) as run:
        wait_for(checkpoints)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    vgpubench("run", "--resume")

    continued, retaken = measurements()
    events = logged(continued)
    assert "it was interrupted, so it has no time" in reasons_against_results()[0]
    assert (continued.jobs[0].metric, "run_start" in events) == (None, False)
    assert 0 < result_of(continued).quality.continued_after_epoch < 12
    assert len(result_of(continued).quality.convergence.quality) == 12
    assert checkpoints() == []
    assert (retaken.jobs[0].convergence.outcome, csv_rows()[0]["repeats"]) == ("not converged", "1")
    assert losses_of(continued) == losses_of(retaken)


@pytest.mark.slow
@pytest.mark.usefixtures("brisk")
def test_dali_feeds_a_run_to_its_target_and_is_judged_against_synthetic_input():
    corpora.colours()
    synthetic = {"model": "resnet8", "modes": "training", "batch_size": 4, "threads": 1, "dataset": "synthetic"}
    decoded = synthetic | {"dataset": "colours", "pipeline": "dali", "dali_threads": 2, "dali_prefetch": 3}
    to_target = COLOUR_CLASSIFIER | {"pipeline": "dali", "augment": "off", "ranks": 2}

    vgpubench("run", write_scenario("dali", workloads=[synthetic, decoded, to_target]))

    assert ["dali" in run.jobs[0].versions for run in measurements()] == [False, True, True]
    assert measurements()[-1].jobs[0].convergence.outcome == "converged"
    assert "against the same with dataset synthetic" in vgpubench("report").stdout
