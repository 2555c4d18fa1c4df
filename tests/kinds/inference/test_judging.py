from pathlib import Path

import pytest

from tests.support.records import analyse, measurement
from vgpubench.kinds.common.loadgen_logs import loadgen_checks
from vgpubench.kinds.common.serving.ceiling import harness_check
from vgpubench.kinds.inference.details import was_begun_by_gathering_release
from vgpubench.kinds.inference.runner.job import GATHERED, IN_PLACE
from vgpubench.schema.base import Check
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import Metric
from vgpubench.store.campaign import Campaign


@pytest.mark.parametrize(
    ("better", "value", "ceiling", "outcome"),
    [
        ("higher", 70, 100, "pass"),
        ("higher", 71, 100, "warn"),
        ("higher", 5, 0, "warn"),
        ("higher", 5, None, "unverified"),
        ("lower", 10, 7, "pass"),
        ("lower", 10, 7.1, "warn"),
    ],
)
def test_a_result_above_70_percent_of_the_ceiling_is_harness_bound(better, value, ceiling, outcome):
    assert harness_check(Metric(name="", unit="", better=better, value=value), ceiling).outcome == outcome


def test_a_valid_run_with_a_logged_error_fails_its_checks():
    checks = loadgen_checks(LoadGenResult(valid=True, errors=("clock drift",)))

    assert [check.outcome for check in checks] == ["pass", "fail"]


def offline_run(name, value, check_name):
    return measurement(name, [value], checks=[Check(name=check_name, outcome="pass")])


def test_offline_repeats_that_were_gathered_are_not_averaged_with_those_sent_in_place():
    records = [
        offline_run("whole", 100, "requests"),
        offline_run("whole", 102, GATHERED),
        offline_run("whole", 200, IN_PLACE),
    ]

    results = analyse(records).results

    assert {each.conditions["samples"]: each.summary.repeats for each in results} == {"gathered": 2, "in place": 1}


def test_a_released_campaign_goes_on_gathering_and_a_new_one_does_not():
    released = Campaign(Path(__file__).parents[2] / "release/campaign-v3").read().measurements

    assert was_begun_by_gathering_release([*released, offline_run("whole", 100, GATHERED)])
    assert not was_begun_by_gathering_release([offline_run("whole", 100, GATHERED)])
    assert not was_begun_by_gathering_release([measurement("whole", [5], mode="single-stream")])
