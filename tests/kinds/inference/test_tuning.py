"""Where tuning starts, and tuning through real Triton, under the quick ruleset with a few trials."""

from types import SimpleNamespace

import pytest

from tests.support.product import measurements, vgpubench, write_scenario
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.profiles import parse_profile
from vgpubench.kinds.common.serving.serving_search import winner_of
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.rulesets import RULESETS


@pytest.mark.parametrize(
    ("profile", "options", "batch_size"),
    [
        ("1g.10gb", {}, 16),
        ("3g.40gb", {}, 64),
        ("7g.80gb", {}, 128),
        ("nvidia-20c", {}, 32),
        ("whole", {}, 128),
        ("whole", {"share": 0.25}, 32),
        ("whole", {"share": 0.25, "gpus": 4}, 128),
        ("whole", {"memory_mib": None}, 32),
        ("whole", {"largest_batch": 48}, 48),
        ("whole", {"fixed": {"batch_size": 3}}, 3),
    ],
)
def test_a_search_on_a_gpu_starts_at_a_batch_that_suits_the_tenants_memory(profile, options, batch_size):
    device = Device(kind="gpu", name="A100", memory_mib=options.get("memory_mib", 81_920))
    info = Tenant(name="tenant1", profile=profile, host="here", share=options.get("share", 1), device=device)
    metadata = SimpleNamespace(largest_batch=options.get("largest_batch"), repository=None)
    prepared = SimpleNamespace(
        on_gpu=True, metadata=metadata, fixed_serving=options.get("fixed", {}), own_percentile=None
    )
    untuned = TritonWorkload.untuned(SimpleNamespace(info=info), prepared, RULESETS["screen"])

    start = untuned.starting_serving(parse_profile(profile, BOARDS["a100-80gb"]), options.get("gpus", 1))

    assert start.batch_size == batch_size


@pytest.mark.slow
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
        assert (len(tried), len(set(tried)), {serving.instances for serving in tried}) == (4, 2, {1})
        assert used.serving == winner_of(used.tuning.trials).serving
        assert used.ceiling > 0
    assert used.settings.latency_bound_ms < brisk.models["distilbert"].bound_ms
    assert not measurements("second", "tuning")
    assert (
        details_of(measurements("second", "result")[0].jobs[0]).tuning
        == details_of(measurements("first", "result")[0].jobs[0]).tuning
    )
