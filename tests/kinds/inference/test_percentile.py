"""A workload's own percentile, from the real steps and a model of a queue."""

import pytest
from pydantic import ValidationError

from tests.support.queues import QueueCampaign
from tests.support.records import analyse, compared_result
from vgpubench.kinds.common.rate_search import tolerated_late
from vgpubench.kinds.common.serving.details import percentile_ms
from vgpubench.kinds.inference.details import details_of
from vgpubench.report import tables
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.workload import parse_workload


@pytest.fixture
def campaign(tiny_resnet):
    return QueueCampaign(tiny_resnet)


@pytest.mark.parametrize("rules", RULESETS.values(), ids=RULESETS)
@pytest.mark.parametrize("percentile", [50, 90, 92.5, 95, 99, 99.5, 99.9])
def test_a_run_at_any_percentile_has_the_queries_that_early_stopping_needs(rules, percentile):
    queries = rules.at_percentile(percentile).server_queries

    assert (percentile / 100) ** queries <= 0.01
    assert tolerated_late(queries, percentile) >= 0.99 * tolerated_late(rules.server_queries, rules.percentile)


def test_loadgen_and_the_search_keep_to_it_and_the_result_names_it(campaign):
    rates = {}
    for percentile in (50, 98):
        made = campaign.run(f"p{percentile}", 10, latency_bound_ms=60, latency_percentile=percentile)
        sent = [details_of(each.jobs[0]).settings for each in made if each.jobs[0].rate]
        assert {settings.percentile for settings in sent} == {percentile}
        rates[percentile] = sent[-1].qps

    result = compared_result("p98", campaign.measurements).result
    assert sent[-1].min_queries == 230
    assert rates[98] < 0.9 * rates[50]
    assert result.subject.workload.title == "resnet50 (bound 60 ms, p98)"
    assert result.conditions["bound"] == "p98 latency of 60 ms"
    assert result.summary.metrics["p98_ms"].value < result.summary.metrics["p99_ms"].value
    (group,) = [group for group in analyse(campaign.measurements).groups if "p98" in group.title]
    assert [heading for heading in tables.results(group, None).headings if "ms" in heading] == ["p98 ms", "p99 ms"]
    assert not tables.further_metrics(group).rows


def test_another_percentile_is_another_series_with_its_own_server_tuning(campaign, monkeypatch):
    monkeypatch.setitem(RULESETS, "quick", RULESETS["quick"].model_copy(update={"tuning_trials": 1}))

    usual = campaign.run("whole", 10, repeats=1, latency_bound_ms=60)[-1]
    own = campaign.run("whole", 10, repeats=1, latency_bound_ms=60, latency_percentile=95)[-1]

    assert usual.series != own.series
    assert details_of(usual.jobs[0]).tuning.key != details_of(own.jobs[0]).tuning.key


def test_a_percentile_that_loadgen_does_not_log_lies_on_the_tail_between_its_neighbours():
    exponential_ms = {"p50": 0.693, "p90": 2.303, "p99": 4.605, "mean": 1, "max": 9}

    assert percentile_ms(exponential_ms, 75) == pytest.approx(1.386, abs=0.001)
    assert percentile_ms(exponential_ms, 90) == 2.303
    assert percentile_ms(exponential_ms, 99.9) is None


@pytest.mark.parametrize("percentile", [0.95, 49, 100])
def test_a_percentile_out_of_range_is_refused(percentile):
    with pytest.raises(ValidationError, match="latency_percentile"):
        parse_workload({"model": "bert", "latency_percentile": percentile})
