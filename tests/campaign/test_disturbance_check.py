"""The rule by which a reading disturbs a measurement, and what follows from that."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.product import vgpubench
from tests.support.records import DISTURBED, INVALID, compared_result, measurement, trained
from vgpubench.campaign.disturbance import disturbance_check, with_disturbance_check
from vgpubench.errors import InputError
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.counting import Status, assess
from vgpubench.schema.jobs import Disturbance, JobOutcome
from vgpubench.schema.records import TimedRun
from vgpubench.spec.disturbance import LIMIT_VARIABLE, limit_in_force
from vgpubench.spec.files import load_lab


def reading(others, steal=0, resolution=0.001):
    return Disturbance(others_share=others, steal_share=steal, resolution_share=resolution)


def checked(job, limit, **readings):
    ended = [SimpleNamespace(tenant=name, outcome=JobOutcome(disturbance=each)) for name, each in readings.items()]
    return with_disturbance_check(job, ended, limit)


@pytest.mark.parametrize(
    ("measured", "outcome"),
    [
        (reading(0.1), "pass"),
        (reading(0.11), "fail"),
        (reading(0, steal=0.11), "fail"),
        (reading(0.06, steal=0.06), "fail"),
        (reading(0.14, resolution=0.05), "pass"),
        (reading(0.5, resolution=0.2), "fail"),
        (reading(0.2, resolution=0.2), "unverified"),
        (Disturbance(missing="no counters"), "unverified"),
    ],
)
def test_a_reading_fails_only_above_the_limit_and_its_own_error(measured, outcome):
    assert disturbance_check(measured, limit=0.1).outcome == outcome


def test_a_job_keeps_the_readings_of_all_its_tenants_and_names_the_disturbed_one():
    untimed = trained("pair", nodes=2, rate=1).jobs[0]
    timed = untimed.model_copy(update={"timed": TimedRun(began=0, ended=1)})
    readings = {"tenant1": reading(0), "tenant2": reading(0.5)}

    job = checked(timed, 0.1, **readings, tenant3=reading(0.9))

    assert job.disturbance == readings
    (failed,) = [check.detail for check in job.checks if check.outcome == "fail"]
    assert failed.startswith("other processes took 50% of the time of tenant2's cores")
    for unchecked in (checked(timed, None, **readings), checked(untimed, 0.1, **readings)):
        assert (unchecked.disturbance, unchecked.checks) == (readings, ())


@pytest.mark.parametrize(
    "other",
    [
        INVALID,
        Check(name="neighbours", outcome="fail"),
        Check(name="completed", outcome="fail", cause=Cause.OUT_OF_MEMORY),
    ],
)
def test_a_disturbed_repeat_is_that_whatever_else_failed_and_lowers_no_rate(other):
    repeats = [measurement("whole", [9], mode="server", qps=9, checks=checks) for checks in ([], [other, DISTURBED])]

    quiet, disturbed = assess(repeats)

    assert (quiet.status, disturbed.status) == (Status.COUNTS, Status.DISTURBED)
    assert disturbed.went_wrong


@pytest.mark.parametrize(
    ("in_lab", "variable", "limit"),
    [
        ("rehearsal: false", "", 0.1),
        ("disturbance_limit: 25%", "", 0.25),
        ("disturbance_limit: 5", "", 0.05),
        ("disturbance_limit: Off", "", None),
        ("disturbance_limit: off", "30%", 0.3),
        ("disturbance_limit: 25%", "off", None),
    ],
)
def test_the_limit_is_the_environments_or_else_the_labs(in_lab, variable, limit, monkeypatch):
    Path("lab.yaml").write_text(in_lab)
    monkeypatch.setenv(LIMIT_VARIABLE, variable)

    assert limit_in_force(load_lab(Path("lab.yaml")).disturbance_limit) == limit


@pytest.mark.parametrize("wrong", ["0.1", "101%", "nan", "low"])
def test_a_limit_that_is_no_percentage_is_refused(wrong):
    Path("wrong.yaml").write_text(f"disturbance_limit: {wrong}")

    with pytest.raises(InputError, match=r"wrong.yaml:1.*from 1 to 100"):
        load_lab(Path("wrong.yaml"))
    assert LIMIT_VARIABLE in vgpubench("run", "local-cpu-whole", status=2, variables={LIMIT_VARIABLE: wrong}).stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("share", "notes"),
    [
        (0.09, ()),
        (0.64, ("other work took up to 64% of the cores' time, which the disturbance limit in force allowed",)),
    ],
)
def test_a_result_says_so_if_it_counts_only_without_the_usual_limit(share, notes):
    record = measurement("whole", [100])
    job = checked(record.jobs[0], None, tenant1=reading(share))

    compared = compared_result("whole", [record.model_copy(update={"jobs": (job,)})])

    assert compared.result.evidence.notes == notes
