"""Whole Server results and tunings, from the real steps and a model of a queue."""

import itertools

import pytest

from tests.support.queues import QueueCampaign
from tests.support.records import analyse, compared_result
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.steps.plans import DriftPlan
from vgpubench.schema.base import Check
from vgpubench.schema.records import HARNESS
from vgpubench.spec.rulesets import RULESETS


@pytest.fixture
def campaign(tiny_resnet):
    return QueueCampaign(tiny_resnet)


def change_quick(monkeypatch, **changes):
    monkeypatch.setitem(RULESETS, "quick", RULESETS["quick"].model_copy(update=changes))


def of_purpose(purpose, measurements):
    return [each for each in measurements if each.purpose == purpose]


def bounds_ms(measurements):
    return {bound.limit_ms for each in measurements for job in each.jobs for bound in job.bounds}


def result_of(name, campaign):
    return compared_result(name, campaign.measurements).result


def test_the_figure_is_the_rate_that_was_sent_and_its_interval_is_the_bracket(campaign):
    results = of_purpose("result", campaign.run("whole", service_ms=100, repeats=3))

    rate = results[-1].jobs[0].rate
    estimate = result_of("whole", campaign).summary.estimate
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((rate.qps, rate.qps, rate.limit_qps))
    assert 5 < rate.qps < rate.limit_qps / 1.1 <= 10
    logged = [details_of(result.jobs[0]) for result in results]
    assert [each.loadgen.scheduled_per_s for each in logged] == pytest.approx([rate.qps] * 3, rel=0.021)
    assert len({each.settings.seeds.schedule for each in logged}) == 3


@pytest.mark.parametrize(("service_ms", "bound_ms"), [(0.5, 15), (54, 400), (100, 800), (1000, 3000)])
def test_the_bound_is_a_round_multiple_of_the_unloaded_latency_within_limits(campaign, service_ms, bound_ms):
    assert bounds_ms(campaign.run("whole", service_ms, repeats=1)) == {bound_ms}


def test_the_first_scenarios_bound_holds_for_later_runs_and_binds_the_slower_tenants_harder(campaign):
    campaign.run("whole", service_ms=100)

    later = campaign.run("split", service_ms=200, tenants=2)
    swept = campaign.run("swept", service_ms=50, batch_size=[1, 4], repeats=1)

    assert bounds_ms(later) == bounds_ms(swept) == {800}
    assert all(each.jobs[0].rate for each in of_purpose("probe", later))
    assert compared_result("split", campaign.measurements).comparison.ratio.value < 0.8


def test_a_bound_in_the_scenario_holds_and_is_not_passed_on(campaign):
    assert bounds_ms(campaign.run("own", service_ms=100, latency_bound_ms=5000)) == {5000}
    assert bounds_ms(campaign.run("whole", service_ms=100)) == {800}


def test_a_campaign_of_the_first_release_keeps_its_bound_figure_and_rate(campaign, monkeypatch):
    with monkeypatch.context() as released:
        changes = {"server_headline": "completed", "typical_arrivals": False, "bound_factor": None}
        change_quick(released, **changes, probes=4, aim=0.5)
        earlier = campaign.run("whole", service_ms=100)

    added = campaign.run("whole", service_ms=100)
    split = campaign.run("split", service_ms=200, tenants=2)

    assert {each.jobs[0].rate.qps for each in added if each.purpose == "result"} == {earlier[-1].jobs[0].rate.qps}
    assert result_of("whole", campaign).summary.repeats == 4
    assert bounds_ms([*added, *split]) == {3000}
    assert {each.metric.name for each in analyse(campaign.measurements).results} == {"completed samples per second"}


@pytest.mark.parametrize("ruleset", ["quick", "screen"])
@pytest.mark.parametrize("bound_ms", [5, 25, 80, 20_000], ids=["unmet", "tight", "usual", "loose"])
def test_every_result_has_a_curve_from_light_load_to_past_the_bound(campaign, monkeypatch, ruleset, bound_ms):
    monkeypatch.setitem(RULESETS, "quick", RULESETS[ruleset].model_copy(update={"tuning_trials": 0}))

    campaign.run("whole", service_ms=10, latency_bound_ms=bound_ms, repeats=1)

    curve = result_of("whole", campaign).load_curve
    assert len({point.qps for point in curve}) >= 5
    assert min(point.qps for point in curve) <= 36
    assert max(curve, key=lambda point: point.qps).tail_ms > bound_ms


def test_a_curve_probe_that_passes_above_the_settled_rate_does_not_move_it(campaign):
    """The tenant becomes three times as fast just as the search ends."""
    usual = QueueCampaign(campaign.weights).run("whole", service_ms=100)

    def service_ms(job):
        return 33 if job.loadgen.mode == "server" and job.loadgen.min_queries == 10 else 100

    changed = campaign.run("whole", service_ms)

    assert changed[-1].jobs[0].rate.qps == usual[-1].jobs[0].rate.qps
    assert max(point.tail_ms for point in result_of("whole", campaign).load_curve) > 800


def test_a_calibration_that_failed_and_was_made_again_is_no_result_of_its_own(campaign):
    calibration, *_ = campaign.run("whole", service_ms=100)
    failed = calibration.model_copy(update={"id": "000000", "checks": (Check(name="placement", outcome="fail"),)})

    assert [result.counts for result in analyse([failed, *campaign.measurements]).results] == [True]


@pytest.mark.parametrize(("unloaded_ms", "counted"), [(100, 0), (2000, 2)])
def test_a_failure_at_the_lowest_rate_is_followed_by_one_unloaded_probe(campaign, unloaded_ms, counted):
    """One probe passes. Then the tenant stalls under any Server traffic, and perhaps also without it."""
    server_jobs = itertools.count()

    def service_ms(job):
        if job.loadgen.mode == "server":
            return 100 if next(server_jobs) < 2 else 2000  # the first is the ceiling run
        return unloaded_ms if job.loadgen.mode == "single-stream" else 100

    made = []
    for _ in range(3):  # one run gives up after six failures
        made += campaign.run("whole", service_ms, latency_bound_ms=1000)
        if made[-1].jobs[0].rate is None:
            break

    unloaded = [each.purpose for each in made if details_of(each.jobs[0]).settings.mode == "single-stream"]
    assert unloaded == ["probe"] + ["result"] * counted
    assert min(each.jobs[0].rate.qps for each in of_purpose("result", made) if each.jobs[0].rate) == 10 / 64


@pytest.mark.parametrize(
    ("later_ms", "notes"),
    [(101, ()), (125, ("measured again at the end of the run, its samples per second had drifted by -20.0%",))],
)
def test_server_results_alone_get_a_drift_check(campaign, later_ms, notes):
    campaign.run("whole", service_ms=100)

    (check,) = campaign.run("whole", later_ms, plan=DriftPlan)

    assert check.purpose == "drift"
    assert result_of("whole", campaign).evidence.notes == notes


def test_profiles_start_at_their_own_batch_get_equal_trials_and_an_edge_is_a_caveat(campaign, monkeypatch):
    change_quick(monkeypatch, tuning_trials=3)

    def service_ms(job):
        return 10 + 100 / job.serving.batch_size

    batches = {}
    for name, tenants in (("whole", 1), ("split", 4)):
        trials = of_purpose("tuning", campaign.run(name, service_ms, tenants, modes="offline"))
        batches[name] = [details_of(trial.jobs[0]).serving.batch_size for trial in trials]

    assert batches == {"whole": [8, 16, 32, 32, 16], "split": [2, 4, 8, 8, 4]}
    assert compared_result("split", campaign.measurements).findings[0].caveats == (
        "tuning chose the highest batch size that it tried (8), so a better setting may lie beyond",
        "whole: tuning chose the highest batch size that it tried (32), so a better setting may lie beyond",
    )


def test_server_is_tuned_apart_from_offline_and_under_the_measured_bound(campaign, monkeypatch):
    change_quick(monkeypatch, tuning_trials=2)

    trials = of_purpose("tuning", campaign.run("whole", service_ms=100))

    assert [trial.mode for trial in trials] == ["offline"] * 4 + ["server"] * 4
    assert bounds_ms(trials) == {800}


@pytest.mark.parametrize(("first_service_ms", "widens"), [(50, False), (71, True)])
def test_a_search_that_ran_at_a_bad_time_is_found_out_in_the_next_round(tiny_resnet, first_service_ms, widens):
    unslowed = QueueCampaign(tiny_resnet).run("whole", 50, repeats=1, latency_bound_ms=350)[-1].jobs[0].rate
    campaign = QueueCampaign(tiny_resnet)
    first = campaign.run("whole", first_service_ms, repeats=1, latency_bound_ms=350)[-1].jobs[0].rate

    *checks, repeat = campaign.run("whole", 50, repeats=1, latency_bound_ms=350)

    later = repeat.jobs[0].rate
    assert checks[0].jobs[0].rate.qps == first.limit_qps
    assert (first.limit_qps < unslowed.qps) == widens
    assert later.qps == first.qps <= unslowed.qps <= later.limit_qps
    assert len(campaign.run("whole", 50, repeats=1, latency_bound_ms=350)) == 1


def server_ceiling_rates(measurements):
    return [each.jobs[0].rate.qps for each in of_purpose("ceiling", measurements) if each.mode == "server"]


def harness_outcomes(measurements):
    results = of_purpose("result", measurements)
    return {check.outcome for each in results for check in each.jobs[0].checks if check.name == HARNESS}


@pytest.mark.parametrize(
    ("first_ms", "later_ms", "further_runs", "outcome"),
    [
        pytest.param(0.01, 0.01, 0, "pass", id="a fast harness"),
        pytest.param(100, 0.01, 1, "pass", id="one whose first tries were disturbed"),
        pytest.param(100, 100, 2, "warn", id="a slow one"),
    ],
)
def test_the_server_ceiling_is_sought_as_high_as_the_result_needs(campaign, first_ms, later_ms, further_runs, outcome):
    def change_speed_at_the_search(measurement):
        if measurement.purpose == "probe":
            campaign.null_model_ms = later_ms
        return measurement

    campaign.null_model_ms = first_ms
    campaign.before_storing = change_speed_at_the_search

    made = campaign.run("whole", service_ms=100, latency_bound_ms=800)

    first_probe = of_purpose("probe", made)[0]
    after_the_search = [each for each in made if each.id > first_probe.id]
    assert server_ceiling_rates(after_the_search) == [1.5 * made[-1].jobs[0].rate.qps] * further_runs
    assert harness_outcomes(made) == {outcome}
