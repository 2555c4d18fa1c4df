"""Tuning through real Triton, under the quick ruleset with a few trials."""

import pytest

from tests.support.product import measurements, vgpubench, write_scenario
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.steps.serving_search import best_trial
from vgpubench.spec.rulesets import RULESETS


@pytest.mark.usefixtures("triton")
def test_every_trial_is_recorded_the_winner_is_used_and_another_campaign_reuses_it(tiny_bert, brisk, monkeypatch):
    monkeypatch.setitem(RULESETS, "quick", brisk.model_copy(update={"tuning_trials": 2, "probes": 1}))
    write_scenario("tuned", workloads={"model": "distilbert", "weights": tiny_bert, "instances": 1})

    vgpubench("run", "tuned", "--results", "first")
    vgpubench("run", "tuned", "--results", "second", "--mode", "offline")

    for mode in ("offline", "server"):
        tried = [details_of(m.jobs[0]).serving for m in measurements("first", "tuning") if m.mode == mode]
        used = [details_of(m.jobs[0]) for m in measurements("first", "result") if m.mode == mode][-1]
        assert [trial.serving for trial in used.tuning.trials] == tried
        assert (len(set(tried)), {serving.instances for serving in tried}) == (2, {1})
        assert used.serving == best_trial(used.tuning.trials).serving
        assert used.ceiling > 0
    assert not measurements("second", "tuning")
    assert (
        details_of(measurements("second", "result")[0].jobs[0]).tuning
        == details_of(measurements("first", "result")[0].jobs[0]).tuning
    )
