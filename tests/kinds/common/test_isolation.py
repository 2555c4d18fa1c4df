"""Whole isolation tests, from the real steps and a model of a queue."""

import json
import re
from pathlib import Path

import pypdf
import pytest

from tests.support.product import csv_rows, vgpubench, write_scenario
from tests.support.queues import QueueCampaign
from tests.support.records import DISTURBED, analyse, compared_result, store
from vgpubench.api.until import UntilRule
from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.estimates import TimeGuesses, estimates_s
from vgpubench.kinds.history import MAX_DISTURBED, MAX_FAULTS, MAX_RETAKES
from vgpubench.schema.base import Check
from vgpubench.schema.counting import Status, assess
from vgpubench.spec.files import load_scenario
from vgpubench.spec.overrides import Overrides
from vgpubench.store.campaign import Campaign

IDLE_NEIGHBOUR = Check(name="neighbours", outcome="fail", detail="tenant1 was idle for 3.0 s")


@pytest.fixture
def campaign(tiny_resnet):
    return QueueCampaign(tiny_resnet, slowdown=1.5)


def run(campaign, name="split", service_ms=10, **options):
    """The halves of the pairs that a run makes."""
    options = {"tenants": 2, "modes": "isolation", "latency_bound_ms": 70} | options
    return [each for each in campaign.run(name, service_ms, **options) if each.mode == "isolation"]


def purposes(measurements):
    return [each.purpose for each in measurements]


def counted(campaign):
    results = [each for each in assess(campaign.measurements) if each.measurement.purpose == "result"]
    return [each.measurement for each in results if each.counts]


def spoil(campaign, check, *, which):
    """Fail a check in the halves with these numbers, of which the first is 1."""
    halves = []

    def before_storing(measurement):
        if measurement.mode != "isolation":
            return measurement
        halves.append(measurement)
        return measurement.model_copy(update={"checks": (check,)}) if len(halves) in which else measurement

    campaign.before_storing = before_storing


def test_pairs_alternate_their_order_and_each_has_arrivals_of_its_own(campaign):
    halves = run(campaign, repeats=3)

    assert purposes(halves) == ["reference", "result", "result", "reference", "reference", "result"]
    assert [len(each.jobs) for each in halves] == [1, 2, 2, 1, 1, 2]
    sent = [details_of(each.held_job).settings for each in halves]
    assert sent[0::2] == sent[1::2]
    assert len({settings.seeds.schedule for settings in sent}) == 3


@pytest.mark.parametrize(("load", "share"), [(None, 0.5), ("25%", 0.25)])
def test_the_last_tenant_is_held_at_its_share_of_the_server_rate_and_the_others_outlast_it(campaign, load, share):
    *_, result = run(campaign, tenants=4, repeats=1, modes=["server", "isolation"], isolation_load=load)

    (server,) = [each for each in counted(campaign) if each.mode == "server"]
    held = details_of(result.held_job)
    assert result.held_job.tenants == ("tenant4",)
    assert held.settings.qps == pytest.approx(share * server.jobs[3].rate.qps)
    for neighbour in result.jobs[:3]:
        sent = details_of(neighbour).settings
        assert (sent.mode, sent.is_background) == ("offline", True)
        assert sent.min_queries / 100 > held.queries / held.settings.qps


def test_shared_tenants_are_told_from_isolated_ones(campaign):
    run(campaign, "shared", repeats=4)
    campaign.slowdown = 1
    run(campaign, "split", repeats=4)

    shared, split = analyse(campaign.measurements).compared
    assert shared.comparison.ratio.low > 1.5
    assert (shared.comparison.decision.outcome, split.comparison.decision.outcome) == ("worse", "equal")
    assert split.verdict == (
        "With its neighbours flat out, a tenant's p90 is 1.00 times as long (1.00 to 1.00), "
        "for ResNet50 (bound 70 ms) on 2 × 2 cores (split). Its p90 is equal within 3%."
    )
    assert compared_result("shared", campaign.measurements, baseline="split").comparison.ratio.value > 1.5


def test_a_broken_bound_is_the_finding_and_is_not_measured_again(campaign):
    campaign.slowdown = 5

    halves = run(campaign)

    assert len(halves) == 4
    assert [details_of(each.held_job).loadgen.valid for each in counted(campaign)] == [False, False]
    verdict = compared_result("split", campaign.measurements).verdict
    assert verdict.endswith("Its p90 broke the bound of 70 ms in 2 of 2 repeats, and in none with the neighbours idle.")


@pytest.mark.parametrize("spoilt", [1, 2, 3, 4])
def test_a_disturbed_half_has_its_whole_pair_made_again(campaign, spoilt):
    spoil(campaign, DISTURBED, which=[spoilt])

    halves = run(campaign)

    first, second = counted(campaign)
    assert halves[spoilt - 1].pair not in (first.pair, second.pair)
    assert purposes(each for each in halves if each.pair == first.pair) == ["reference", "result"]
    assert purposes(each for each in halves if each.pair == second.pair) == ["result", "reference"]


@pytest.mark.parametrize(
    ("check", "which", "halves"),
    [
        (DISTURBED, range(99), MAX_DISTURBED),
        (DISTURBED, range(2, 99, 2), 2 * (MAX_RETAKES + 1)),
        (IDLE_NEIGHBOUR, range(99), MAX_FAULTS),
        (IDLE_NEIGHBOUR, range(2, 99, 2), 4),
    ],
)
def test_a_test_that_keeps_going_wrong_ends_and_is_reported_with_its_reason(campaign, check, which, halves):
    spoil(campaign, check, which=which)

    assert len(run(campaign)) == halves
    result = compared_result("split", campaign.measurements).result
    assert (result.counts, result.evidence.notes) == (False, (check.detail,))


@pytest.mark.parametrize("purpose", ["calibration", "probe"])
def test_a_disturbed_step_of_a_mode_that_was_not_asked_for_leaves_no_row(campaign, purpose):
    def disturb_the_first(measurement):
        is_first = measurement.purpose == purpose and purpose not in purposes(campaign.measurements)
        return measurement.model_copy(update={"checks": (DISTURBED,)}) if is_first else measurement

    campaign.before_storing = disturb_the_first
    run(campaign)

    analysis = analyse(campaign.measurements)
    assert [(result.subject.mode, result.counts) for result in analysis.results] == [("isolation", True)]
    assert len(analysis.not_counted) == 1


def test_a_test_that_never_gets_past_such_a_step_has_its_failure(campaign):
    campaign.before_storing = lambda each: each.model_copy(update={"checks": (DISTURBED,)})

    run(campaign)

    (result,) = analyse(campaign.measurements).results
    assert (result.subject.mode, result.evidence.notes) == ("isolation", (DISTURBED.detail,))


@pytest.mark.parametrize("halves_made", [1, 2, 3])
def test_a_resumed_run_keeps_whole_pairs_and_makes_a_broken_one_anew(campaign, halves_made):
    def interrupt(measurement):
        if len([each for each in campaign.measurements if each.mode == "isolation"]) == halves_made:
            raise KeyboardInterrupt
        return measurement

    campaign.before_storing = interrupt
    with pytest.raises(KeyboardInterrupt):
        run(campaign)
    before = list(campaign.measurements)
    campaign.before_storing = lambda measurement: measurement

    halves = run(campaign, resume=True)

    assert campaign.measurements == before + halves
    assert len(halves) == (4 if halves_made == 1 else 2)
    assert {each.pair for each in halves}.isdisjoint(each.pair for each in before)
    assert compared_result("split", campaign.measurements).result.summary.repeats == 2
    assert (Status.UNPAIRED in [each.status for each in assess(campaign.measurements)]) == (halves_made == 3)


def test_the_held_rate_stays_when_the_server_rate_is_lowered_and_another_load_is_another_result(campaign):
    first = run(campaign, repeats=1)
    campaign.run("split", 13, tenants=2, latency_bound_ms=70)
    later = run(campaign, repeats=1)
    run(campaign, repeats=1, isolation_load=30)

    server, *tests = analyse(campaign.measurements).results
    assert server.evidence.latest_job.rate.qps < 2 * first[0].held_job.rate.qps
    assert {each.held_job.rate.qps for each in later} == {first[0].held_job.rate.qps}
    assert [result.summary.repeats for result in tests] == [2, 1]
    assert "isolation load 30% of the Server rate" in tests[1].subject.variant


def test_a_harness_bound_neighbour_leaves_the_test_without_a_verdict(campaign):
    def slow_harness_in_tenant1(measurement):
        if (measurement.purpose, measurement.mode) != ("ceiling", "offline"):
            return measurement
        job = measurement.jobs[0]
        slowed = job.model_copy(update={"metric": job.metric.model_copy(update={"value": 110})})
        return measurement.model_copy(update={"jobs": (slowed, *measurement.jobs[1:])})

    campaign.before_storing = slow_harness_in_tenant1
    run(campaign)

    compared = compared_result("split", campaign.measurements)
    assert compared.comparison.ratio is None
    assert "It gets no verdict: the harness may have kept tenant1 from running flat out." in compared.verdict
    assert compared.caveats == ("tenant1: harness-bound: a model that does nothing reaches only 110 samples/s",)


def test_a_tenant_without_a_server_rate_gets_one_record_that_says_so(campaign):
    (record,) = run(campaign, service_ms=100)

    assert "there is no rate to hold it at" in compared_result("split", campaign.measurements).caveats[0]
    assert run(campaign, service_ms=100)[0].series == record.series


def test_where_tenants_run_different_models_each_model_has_its_turn(campaign, tiny_resnet, tiny_bert):
    keys = {"modes": "isolation", "latency_bound_ms": 70}
    campaign.scenario_keys = {
        "tenants": [{"profile": "cpu", "model": "resnet50", "count": 3}, {"profile": "cpu", "model": "distilbert"}],
        "workloads": [
            {"model": "resnet50", "weights": str(tiny_resnet), **keys},
            {"model": "distilbert", "weights": str(tiny_bert), **keys},
        ],
    }

    run(campaign, tenants=4)

    tests = analyse(campaign.measurements).compared
    held = [(each.result.subject.model, each.isolation.tenant, each.result.summary.repeats) for each in tests]
    assert held == [("distilbert", "tenant1", 2), ("resnet50", "tenant4", 2)]


def test_until_adds_rounds_while_the_ratio_is_open(campaign):
    rule = UntilRule({"split": 3}, {"split": "000001"})

    def open_measurements():
        stored = []
        for each in campaign.measurements:
            stored.append(each.model_copy(update={"scenario": each.scenario.model_copy(update={"until_percent": 3})}))
        return rule.open_comparisons(analyse(stored), given_up=()).measurement_ids

    halves = run(campaign, repeats=1)
    assert open_measurements() == {each.id for each in halves}
    run(campaign, repeats=6, resume=True)
    assert open_measurements() == set()


def test_every_format_has_the_ratio(campaign):
    run(campaign, repeats=3)
    store(Campaign.for_writing(None), campaign.measurements)

    (row,) = csv_rows()
    (as_json,) = json.loads(vgpubench("report", "--format", "json").stdout)["rows"]
    for suffix in ("html", "md", "pdf"):
        vgpubench("report", "--output", f"out.{suffix}")

    (tail,) = as_json["isolation"]["tails"]
    ratios = [loaded / idle for loaded, idle in zip(tail["flat_out_ms"], tail["idle_ms"], strict=True)]
    assert float(row["isolation_ratio"]) == pytest.approx((ratios[0] * ratios[1] * ratios[2]) ** (1 / 3))
    assert float(row["isolation_ratio_low"]) < min(ratios) < max(ratios) < float(row["isolation_ratio_high"])
    assert float(row["idle_tail_ms"]) == pytest.approx(sum(tail["idle_ms"]) / 3)
    assert (row["metric"], row["tenants"], row["decision"]) == ("p90 latency", "2", "worse")
    pdf = " ".join(pypdf.PdfReader("out.pdf").pages[0].extract_text().split())
    for text in (vgpubench("report").stdout, Path("out.html").read_text(), Path("out.md").read_text(), pdf):
        assert f"times as long ({row['verdict'].split('(')[1].split(')')[0]})" in text
    assert "Flat out ms" in Path("out.md").read_text()
    assert "(50% of Server)" in Path("out.md").read_text()


def test_a_tenant_alone_is_refused_by_name_and_skipped_among_all():
    write_scenario("alone", workloads={"model": "resnet50", "modes": "isolation"})

    assert "needs neighbours" in vgpubench("validate", "alone.yaml", status=2).stderr
    planned = vgpubench("run", "--all", "--mode", "isolation", "--dry-run", variables={"CUDA_VISIBLE_DEVICES": ""})
    assert re.search("Skipped .*local-cpu-whole.*: the isolation test needs neighbours", planned.stderr)
    assert "resnet50: isolation holds tenant 2 (cpu) at 50% of its Server rate" in planned.stdout
    assert "local-isolation" not in planned.stdout


def test_the_estimate_allows_for_the_rate_search_and_two_runs_a_repeat():
    def estimate_s(mode, repeats):
        scenario = Overrides(modes=(mode,), repeats=repeats).apply(load_scenario("scenario8"))
        return estimates_s([scenario], lambda _: TimeGuesses(server_s=15))[0]

    server_repeat_s = estimate_s("server", 2) - estimate_s("server", 1)
    assert estimate_s("isolation", 2) - estimate_s("isolation", 1) == pytest.approx(2 * server_repeat_s)
    assert estimate_s("isolation", 1) == pytest.approx(estimate_s("server", 1), rel=0.1)
