from types import SimpleNamespace

import pytest

from tests.support.records import DISTURBED, INVALID, measurement
from vgpubench.kinds.history import History, Repeats
from vgpubench.schema.base import Check

FAULT = Check(name="completed", outcome="fail", detail="Triton ended")


def server_repeat(qps, checks=()):
    return measurement("whole", [qps], mode="server", qps=qps, checks=checks)


def test_repeats_are_sorted_by_status_and_a_superseded_one_is_made_again():
    superseded = server_repeat(100)
    recent = [superseded, server_repeat(100, [INVALID]), server_repeat(90, [FAULT]), server_repeat(90)]
    history = History("000001", [], recent)

    assert history.count_repeats(history.assessments) == Repeats(counted=1, invalid=1, failed=1)


def test_invalid_repeats_are_held_against_the_profile_that_failed_and_once_for_its_tenants():
    def invalid_on(*positions):
        record = measurement("split", [1, 1, 1], profiles=["3g.40gb", "2g.20gb", "2g.20gb"], mode="server", qps=1)
        jobs = list(record.jobs)
        for position in positions:
            jobs[position] = jobs[position].model_copy(update={"checks": (INVALID,)})
        return record.model_copy(update={"jobs": tuple(jobs)})

    history = History("000001", [invalid_on(1)], [invalid_on(0), invalid_on(1, 2), invalid_on(2)])

    assert history.most_invalid_of_a_profile(history.assessments) == 2


def test_a_resumed_run_keeps_what_counted_and_forgets_what_failed():
    earlier = [server_repeat(100, [INVALID]), server_repeat(90, [FAULT]), server_repeat(90)]
    history = History("000001", earlier)

    assert history.count_repeats(history.assessments) == Repeats(counted=1, invalid=0, failed=0)


def test_another_runs_repeats_are_not_this_runs():
    history = History("000002", [server_repeat(90)])

    assert history.count_repeats(history.assessments).tried == 0


def test_a_step_is_given_up_after_two_recent_faults_of_its_own_purpose():
    faults = [measurement("whole", [1], purpose="calibration", checks=[FAULT]) for _ in range(2)]
    calibration = SimpleNamespace(series=faults[0].series, purpose="calibration", mode="offline")
    ceiling = SimpleNamespace(series=faults[0].series, purpose="ceiling", mode="offline")

    assert History("000001", [], faults).has_given_up(calibration)
    assert not History("000001", [], faults).has_given_up(ceiling)
    assert not History("000001", faults[:1], faults[1:]).has_given_up(calibration)


def test_a_disturbed_step_is_made_again_until_four_in_a_row_were():
    def probes(*checks_of_each):
        return [measurement("whole", [1], purpose="probe", checks=checks) for checks in checks_of_each]

    three = probes(*[[DISTURBED]] * 3)
    step = SimpleNamespace(series=three[0].series, purpose="probe", mode="offline")

    assert not History("000001", [], three + probes([], [FAULT], [DISTURBED])).has_given_up(step)
    assert History("000001", [], three + probes([DISTURBED])).has_given_up(step)
    assert not History("000001", three, probes([DISTURBED])).has_given_up(step)
    assert not History("000001", [], three + probes([DISTURBED]), before_turn=4).has_given_up(step)


@pytest.mark.parametrize(
    ("checks_of_each", "is_over"),
    [([], False), ([[DISTURBED]], False), ([[DISTURBED], []], True), ([[FAULT]], True), ([[DISTURBED]] * 4, True)],
)
def test_a_drift_check_is_made_again_only_if_it_was_disturbed(checks_of_each, is_over):
    recent = [measurement("whole", [1], purpose="drift", checks=checks) for checks in checks_of_each]
    history = History("000002", [measurement("whole", [1], purpose="drift")], recent)

    assert history.has_had_its_try(history.assessments) is is_over
