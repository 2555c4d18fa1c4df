"""Advice for services that are language models."""

import json

import pytest

from tests.support.product import vgpubench
from tests.support.records import repeats, served, store
from vgpubench import InputError, Service, VgpubenchError, load
from vgpubench.spec.files import load_scenario
from vgpubench.store.campaign import Campaign

REASON = "a 1g.10gb has 9.5 GB, and the weights and one sequence need 16.6 GB"
MISFIT = served("mixed", 0, ["4g.40gb", "2g.20gb", "1g.10gb"], misfit=REASON)


def campaign_of(*records):
    return load(store(Campaign.for_writing(None), records).folder)


def test_a_service_gets_slices_the_cost_of_a_million_tokens_and_an_llm_scenario():
    campaign_of(served("four", 2500, ["4g.40gb"]), MISFIT)
    demand = ["--service", "Qwen/Qwen3-8B:4000:ttft=1500ms:tpot=50", "--price", "3.6"]

    text = vgpubench("advise", *demand).stdout
    advice = json.loads(vgpubench("advise", *demand, "--json", "--output", "check.yaml").stdout)

    (service,) = advice["services"]
    assert (advice["gpus"], service["rates"], service["unit"]) == (2, {"4g.40gb": 2500}, "tokens/s")
    assert service["cost_per_million"] == pytest.approx(0.5)
    assert "output tokens (1024 in, 128 out)" in text
    assert f"does not fit 4g.40gb + 2g.20gb + 1g.10gb (mixed): {REASON}" in text
    (workload,) = load_scenario("check.yaml").workloads
    assert (workload.KIND, workload.source) == ("llm", "Qwen/Qwen3-8B")
    assert workload.variant == "1024 in, 128 out, TTFT 1500 ms, TPOT 50 ms"
    assert (workload.modes, workload.ttft_ms, workload.tpot_ms) == (("server",), 1500, 50)


@pytest.mark.parametrize(
    ("ttft_ms", "tpot_ms", "rate"), [(2000, 100, 5000), (900, 40, 5000), (899, 100, 2000), (2000, 39, 2000)]
)
def test_a_result_is_used_only_if_it_keeps_both_bounds(ttft_ms, tpot_ms, rate):
    interactive = served("interactive", 2000, bounds_ms=(500, 30), ttft_ms=400, tpot_ms=25)
    campaign = campaign_of(served("whole", 5000, ttft_ms=900, tpot_ms=40), interactive)

    (plan,) = campaign.advise(Service("qwen3-8b", 100, ttft_ms=ttft_ms, tpot_ms=tpot_ms)).services

    assert plan.rates == {"whole": rate}


def test_batch_work_is_sized_by_the_offline_rate_at_its_own_lengths():
    campaign = campaign_of(served("whole", 5000, mode="offline"), served("whole", 9000, mode="offline", lengths=(8, 8)))

    assert campaign.advise("Qwen3-8B/1024in/128out:100").services[0].rates == {"whole": 5000}
    with pytest.raises(InputError, match=r"several lengths\. Name one of: qwen3-8b/1024in/128out, qwen3-8b/8in/8out"):
        campaign.advise("Qwen3-8B:100")


def test_a_gpu_that_two_kinds_share_gets_a_scenario_for_each_with_its_tightest_bounds():
    bert = repeats("one", [100], ["1g.10gb"], mode="server", bound_ms=15)
    campaign = campaign_of(served("two", 1000, ["2g.20gb"]), *bert)
    services = ["bert:50:130", "Qwen3-8B:500:tpot=50:ttft=2000", "Qwen3-8B:500:ttft=1000:tpot=100"]

    inference, llm = map(load_scenario, campaign.advise(services).write_scenarios("check.yaml"))

    assert (inference.kind, [profile.name for profile in inference.profiles]) == ("inference", ["1g.10gb"])
    assert (llm.kind, [profile.name for profile in llm.profiles]) == ("llm", ["2g.20gb"] * 2)
    assert (llm.workloads[0].ttft_ms, llm.workloads[0].tpot_ms) == (1000, 50)


def test_a_model_that_fits_nowhere_is_refused_with_the_reason():
    with pytest.raises(VgpubenchError, match=f"does not fit any layout that was measured. mixed: {REASON}"):
        campaign_of(MISFIT).advise("Qwen3-8B:100:ttft=2000:tpot=100")


@pytest.mark.parametrize(
    ("service", "error", "message"),
    [
        ("Qwen3-8B:100:ttft=2000:tpot=100", VgpubenchError, "Measure it with `ttft_ms: 2000` and `tpot_ms: 100`"),
        ("Qwen3-8B:100:130", InputError, "as in Qwen3-8B:100:ttft=2000:tpot=100"),
        ("bert:100:ttft=2000:tpot=100", InputError, "takes one bound, as in bert:100:130"),
        ("Qwen3-8B:100:ttft=2000", InputError, "with both bounds"),
        ("Qwen3-8B:100:ttft=2000:ttft=100", InputError, "with both bounds"),
        ("Qwen3-8B:100:ttft=0:tpot=100", InputError, "positive numbers"),
        (Service("Qwen3-8B", 100, tpot_ms=100), InputError, "with both bounds"),
        (Service("Qwen3-8B", 100, 130, 2000, 100), InputError, "with both bounds"),
    ],
)
def test_what_was_not_measured_is_not_guessed(service, error, message):
    only_p90_keeps_the_bound = served("whole", 5000, percentile=90, tpot_ms=120)
    campaign = campaign_of(only_p90_keeps_the_bound, *repeats("whole", [100], mode="server", bound_ms=15))

    with pytest.raises(error, match=message):
        campaign.advise(service)
