"""Whole runs of a tiny language model in the real llama.cpp."""

import sys
from pathlib import Path

import pytest

from tests.support import tiny
from tests.support.product import (
    alive,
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
from vgpubench.kinds.llm.details import details_of
from vgpubench.kinds.llm.models.fit import Fit
from vgpubench.kinds.llm.models.prepared import PreparedLlm
from vgpubench.spec.rulesets import RULESETS

pytestmark = pytest.mark.xdist_group("llama.cpp")


def write_llm_scenario(name, model, tenants=1, repeats=1, **keys):
    workload = {"model": model, "input_tokens": 16, "output_tokens": 8, "modes": "offline"} | keys
    return write_scenario(name, tenants={"profile": "cpu", "count": tenants}, workloads=workload, repeats=repeats)


@pytest.mark.timeout(1200)  # on busy cores the search falls to rates at which a run takes minutes
@pytest.mark.usefixtures("llama_cpp", "brisk")
def test_whole_against_split_gives_loadgens_tokens_within_both_bounds(tiny_llama):
    write_llm_scenario("whole", tiny_llama, modes=["offline", "server"], ttft_ms=500, tpot_ms=500)
    write_llm_scenario("split", tiny_llama, tenants=2, ttft_ms=500, tpot_ms=500)

    vgpubench("run", "whole", "split")

    whole, split, server = csv_rows()
    offline_jobs = measurements(purpose="result")[-1].jobs
    assert (split["unit"], split["baseline"], split["provider"]) == ("tokens/s", "whole", "llama.cpp")
    assert float(split["value"]) == pytest.approx(sum(details_of(job).loadgen.tokens_per_s for job in offline_jobs))
    assert float(whole["value"]) == pytest.approx(8 * float(whole["requests_per_s"]), rel=0.01)
    assert float(server["value"]) > 0
    assert float(server["ttft_p99_ms"]) > 0 < float(server["tpot_p99_ms"])
    for job in offline_jobs:
        counts = details_of(job).counts
        assert (counts.input_tokens, counts.output_tokens) == (16 * counts.requests, 8 * counts.requests)
        assert "agree with those of whole" in job.check_named("outputs").detail
    assert len({job.rate.qps for record in measurements(purpose="probe") for job in record.jobs if job.rate}) >= 5


@pytest.mark.usefixtures("llama_cpp", "brisk")
def test_another_model_under_the_same_name_does_not_count(tiny_llama, tmp_path):
    write_llm_scenario("right", tiny_llama)
    write_llm_scenario("wrong", tiny.llama(tmp_path / tiny_llama.name, seed=1))

    vgpubench("run", "right", "wrong", status=1)

    right, wrong = csv_rows()
    assert (right["valid"], wrong["valid"]) == ("true", "false")
    assert "so it may be another model" in wrong["notes"]


@pytest.mark.usefixtures("llama_cpp")
def test_an_engine_killed_mid_stream_loses_one_measurement_and_nothing_else(tiny_llama):
    write_llm_scenario("pair", tiny_llama, tenants=2, repeats=2)

    with running("run", "pair") as process:
        wait_for_step(process, "repeat 1 of 2")
        wait_for(lambda: any(Path(each.cwd(), "mlperf_log_detail.txt").exists() for each in harnesses(process)))
        engines = descendants(process, "llama-server")
        engines[0].kill()
        assert process.wait(120) == 0

    lost, kept = [reason for reason in reasons_against_results() if "INVALID" not in reason]
    assert ("llama.cpp" in lost, kept) == (True, "")
    assert [row["repeats"] for row in csv_rows()] == ["1"]
    assert not alive(engines)


@pytest.mark.usefixtures("llama_cpp")
def test_a_model_that_does_not_fit_is_a_result(tiny_llama, monkeypatch):
    monkeypatch.setattr(PreparedLlm, "fit", lambda *_: Fit(0, "The weights take 15 GiB."))
    write_llm_scenario("small", tiny_llama, repeats=3, modes=["offline", "server"])

    done = vgpubench("run", "small")

    assert [(row["mode"], row["value"]) for row in csv_rows()] == [("offline", "0"), ("server", "0")]
    assert "does not fit" in done.stdout
    assert "The weights take 15 GiB" in done.stdout
    assert len(measurements()) == 2


def test_an_engine_of_your_own_is_tuned_and_found_harness_bound(tiny_llama, brisk, monkeypatch):
    monkeypatch.setitem(RULESETS, "quick", brisk.model_copy(update={"tuning_trials": 2}))
    costless = [sys.executable, "-m", "vgpubench.kinds.llm.runner.costless", "--port", "{port}"]
    write_llm_scenario("own", tiny_llama, engine={"command": ["env", "SEQUENCES={sequences}", *costless]})
    monkeypatch.setattr("vgpubench.kinds.common.serving.ceiling._HARNESS_BOUND_SHARE", 0.1)

    vgpubench("run", "own")

    tried = [details_of(record.jobs[0]).serving for record in measurements(purpose="tuning")]
    assert (len(tried), len({serving.sequences for serving in tried})) == (4, 2)
    assert len({serving.batched_tokens for serving in tried}) == 1
    assert [row["harness_bound"] for row in csv_rows()] == ["true"]


@pytest.mark.parametrize(("flags", "listed"), [([], False), (["--training"], False), (["--llm"], True)])
def test_run_all_takes_the_language_models_only_when_asked(flags, listed):
    printed = vgpubench("run", "--all", "--mode", "offline", "--dry-run", *flags).stdout

    assert "local-cpu-whole" in printed
    assert ("llm-local-whole" in printed) == listed
