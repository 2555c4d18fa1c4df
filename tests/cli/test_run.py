"""Whole runs through real Triton and LoadGen, with tiny models."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import tiny
from tests.support.product import (
    Footprint,
    busy_loops,
    csv_rows,
    descendants,
    harnesses,
    measurements,
    reasons_against_results,
    running,
    vgpubench,
    wait_for,
    wait_for_step,
    write_scenario,
)
from vgpubench.kinds.inference.details import details_of
from vgpubench.schema.counting import Status, assess
from vgpubench.spec.disturbance import LIMIT_VARIABLE
from vgpubench.spec.rulesets import RULESETS

pytestmark = pytest.mark.usefixtures("triton", "brisk")

SPLIT = [{"profile": "cpu", "count": 2}]


def offline(weights):
    return [{"model": "distilbert", "weights": weights, "modes": ["offline"]}]


def logged_offline_rates(campaign, scenario):
    """The samples per second in LoadGen's own summaries, for each tenant of each Offline result that counts."""
    rates = []
    for assessment in assess(measurements(campaign)):
        record = assessment.measurement
        if assessment.counts and (record.scenario.name, record.mode, record.purpose) == (scenario, "offline", "result"):
            for summary in campaign.glob(f"measurements/{record.id}/*/mlperf_log_summary.txt"):
                text = summary.read_text()
                assert "Result is : VALID" in text
                rates.append(float(re.search(r"Samples per second: (\S+)", text)[1]))
    return rates


def wait_for_timed_run(run, title):
    """Wait until LoadGen is timing the measurement whose title ends so."""
    wait_for_step(run, title)
    wait_for(lambda: any(Path(harness.cwd(), "mlperf_log_detail.txt").exists() for harness in harnesses(run)))


def test_whole_against_split_gives_the_figures_of_loadgens_logs(tmp_path, monkeypatch):
    Path("scenarios").mkdir()
    weights = tiny.distilbert(tmp_path / "weights", width=192, layers=3)  # any smaller would be harness-bound
    workloads = [{"model": "distilbert", "weights": weights, "latency_bound_ms": 300}]
    for name, keys in {
        "whole": {},
        "split": {"tenants": SPLIT},
        "gpu": {"tenants": {"profile": "whole"}},
    }.items():
        write_scenario(name, workloads=workloads, repeats=2, **keys).rename(f"scenarios/{name}.yaml")
    hostile = {
        "grpc_proxy": "http://127.0.0.1:1",
        "no_proxy": "",
        "CUDA_VISIBLE_DEVICES": "",
        "TZ": "Asia/Tokyo",
        "TMPDIR": str(tmp_path / ("long" * 25)),
    }
    Path(hostile["TMPDIR"]).mkdir()
    monkeypatch.setattr("tempfile.tempdir", None)  # this process has already chosen its own

    done = vgpubench("run", "--all", variables=hostile)

    assert "Skipped gpu: this computer has no NVIDIA GPU" in done.stderr
    assert "CPU; quick ruleset; synthetic inputs; measured with MLPerf LoadGen, unverified" in done.stdout
    report = Path(re.search(r"Report: (.*)", done.stdout)[1])
    assert '<div class="plot"' in report.read_text()
    rows = {(row["scenario"], row["mode"]): row for row in csv_rows()}
    assert set(rows) == {(name, mode) for name in ("whole", "split") for mode in ("offline", "server")}
    assert {(row["valid"], row["repeats"], row["baseline"]) for row in rows.values()} == {("true", "2", "whole")}
    assert {row["harness_bound"] for row in rows.values()} == {"false"}
    for name, tenants in (("whole", 1), ("split", 2)):
        logged = logged_offline_rates(report.parent, name)
        assert len(logged) == 2 * tenants
        assert float(rows[name, "offline"]["value"]) == pytest.approx(sum(logged) / 2)
    split = rows["split", "offline"]
    assert float(split["ratio"]) == pytest.approx(float(split["value"]) / float(rows["whole", "offline"]["value"]))
    assert float(split["ratio_low"]) < float(split["ratio"]) < float(split["ratio_high"])
    assert split["p99_ms"] == split["gpus"] == ""
    jobs = [job for m in measurements(purpose="result") for job in m.jobs]
    assert len({details_of(job).settings.seeds for job in jobs}) == len(jobs) >= 12
    halves = next(record.jobs for record in measurements(purpose="result") if record.scenario.name == "split")
    assert len({check.detail for job in halves for check in job.checks if check.name == "device"}) == 2


def test_the_fast_tenant_stays_loaded_until_the_slow_one_ends(tiny_resnet, tmp_path):
    slow = tiny.distilbert(tmp_path / "slow", width=512, layers=8)
    scenario = write_scenario(
        "uneven",
        tenants=[{"profile": "cpu", "model": "distilbert"}, {"profile": "cpu", "model": "resnet50"}],
        workloads=[{"model": "distilbert", "weights": slow}, {"model": "resnet50", "weights": tiny_resnet}],
    )

    vgpubench("run", scenario, "--mode", "single-stream")

    (result,) = measurements(purpose="result")
    slow, fast = (details_of(job) for job in result.jobs)
    overhang_s = slow.loadgen.ended - fast.loadgen.ended
    assert overhang_s > 0.5
    assert fast.trace.loaded_from < slow.loadgen.began
    assert fast.trace.loaded_until > slow.loadgen.ended
    timed_rate = fast.trace.samples / (fast.loadgen.ended - fast.loadgen.began)
    assert fast.trace.filler_after > timed_rate * overhang_s / 4
    assert [(row["model"], row["better"]) for row in csv_rows()] == [
        ("distilbert", "lower"),
        ("resnet50", "lower"),
    ]


def test_a_bound_that_no_rate_can_meet_is_a_result(tiny_resnet):
    workload = {"model": "resnet50", "weights": tiny_resnet, "modes": "server", "latency_bound_ms": 0.01}

    done = vgpubench("run", write_scenario("hopeless", workloads=[workload]))

    assert "cannot meet the latency bound at any rate" in done.stdout
    (row,) = csv_rows()
    assert (row["value"], row["valid"], row["ratio"]) == ("0", "true", "")
    assert details_of(measurements(purpose="result")[-1].jobs[0]).unmet_bound.limit_ms == 0.01


def test_a_process_killed_mid_run_gives_a_measurement_that_does_not_count(tiny_bert):
    footprint = Footprint()
    with running("run", write_scenario("killed", tenants=SPLIT, workloads=offline(tiny_bert), repeats=3)) as run:
        for repeat, victim in enumerate(["tritonserver", "vgpubench.agent"], start=1):
            wait_for_timed_run(run, f"repeat {repeat} of 3")
            footprint.add(run)
            descendants(run, victim)[0].kill()
        assert run.wait(120) == 0

    first, second, *_, last = reasons_against_results()
    report = vgpubench("report").stdout
    for reasons, cause in ((first, "Triton was killed"), (second, "agent ended")):
        assert cause in reasons
        assert cause in report
    assert last == ""
    assert [each.status for each in assess(measurements(purpose="result"))[:2]] == [Status.OUT_OF_MEMORY] * 2
    assert csv_rows()[0]["repeats"] == "1"
    assert footprint.left_behind() == []


def test_an_interrupt_leaves_nothing_behind_and_keeps_finished_measurements(tiny_bert):
    """The three runs add to one campaign, so that only the first has to calibrate."""
    scenario = write_scenario("cut", tenants=SPLIT, workloads=offline(tiny_bert), repeats=9)

    def interrupt_second_repeat(how):
        footprint = Footprint()
        with running("run", scenario, "--results", "results/cut") as run:
            wait_for_timed_run(run, "repeat 2 of 9")
            footprint.add(run)
            run.send_signal(how)
            return run.wait(60), footprint

    for repeats, how in enumerate([signal.SIGINT, signal.SIGTERM], start=1):
        status, footprint = interrupt_second_repeat(how)
        assert status == 130, how
        assert footprint.left_behind() == [], how
        assert csv_rows()[0]["repeats"] == str(repeats), how

    _, footprint = interrupt_second_repeat(signal.SIGKILL)
    wait_for(lambda: footprint.left_behind() == [], limit_s=30)  # the agents notice, and clear up by themselves
    assert csv_rows()[0]["repeats"] == "3"


def test_on_a_busy_machine_no_trial_steers_the_tuner_and_the_run_ends_with_the_mend(tiny_bert, brisk, monkeypatch):
    monkeypatch.setitem(RULESETS, "quick", brisk.model_copy(update={"tuning_trials": 3}))

    with busy_loops():
        scenario = write_scenario("busy", workloads=offline(tiny_bert))
        done = vgpubench("run", scenario, status=1, variables={LIMIT_VARIABLE: "10%"})

    assert re.search(r"no measurement counts. It was disturbed: other processes took \d+%.*--resume", done.stderr)
    trials = assess(measurements())
    assert [(each.measurement.purpose, each.status) for each in trials] == [("tuning", Status.DISTURBED)] * 4
    jobs = [each.measurement.jobs[0] for each in trials]
    assert len({details_of(job).serving for job in jobs}) == 1
    assert all(job.disturbance["tenant1"].others_share > 0 for job in jobs)


@pytest.mark.slow
def test_resuming_removes_what_a_run_left_whose_processes_were_all_killed(tiny_bert, tmp_path):
    scenario = write_scenario("dead", tenants=SPLIT, workloads=offline(tiny_bert))
    Path("tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    environment.pop("ORT_DISABLE_TELEMETRY", None)  # the run must set it, or ONNX Runtime leaves a file
    footprint = Footprint()
    with running("run", scenario, env=environment) as run:
        wait_for_timed_run(run, "calibration")
        footprint.add(run)
        processes = [run, *run.children(recursive=True)]
        for how in (signal.SIGSTOP, signal.SIGKILL):  # so that none has the time to clear up
            for process in processes:
                process.send_signal(how)
    assert len(list(Path("tmp").iterdir())) == 2
    assert any(isinstance(left, Path) for left in footprint.left_behind())

    vgpubench("run", "--resume", env=environment)

    assert list(Path("tmp").iterdir()) == footprint.left_behind() == []


def test_a_later_run_adds_repeats_without_calibrating_again(tiny_bert):
    scenario = write_scenario("again", workloads=offline(tiny_bert))

    for _ in range(2):
        vgpubench("run", scenario, "--results", "my results")

    assert len(measurements("my results", "calibration")) == 1
    assert csv_rows("--results", "my results")[0]["repeats"] == "2"


def test_a_named_gpu_scenario_fails_rather_than_use_the_cpu():
    done = vgpubench("run", "local-gpu", status=1, variables={"CUDA_VISIBLE_DEVICES": ""})

    assert "no NVIDIA GPU" in done.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "or give --all"),
        (("local-cpu-hole",), "Did you mean 'local-cpu-whole'?"),
        (("--all", "--mode", "ofline"), "Did you mean 'offline'?"),
        (("--all", "--repeats", "0"), "--repeats must be from 1"),
        (("--all", "--lab", "none.yaml"), "none.yaml: cannot be read"),
    ],
)
def test_bad_arguments_exit_2_with_the_cause(arguments, message):
    assert message in vgpubench("run", *arguments, status=2).stderr
