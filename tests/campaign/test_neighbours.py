from pathlib import Path

import pytest

from vgpubench.campaign.neighbours import neighbour_check
from vgpubench.hosts.tenants import ClockOffset
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.jobs import Job, JobOutcome, Load
from vgpubench.schema.records import TimedRun


def ended_job(load, offset_s=0.0):
    return EndedJob("tenant2", Job(runner="any"), JobOutcome(load=load), ClockOffset(offset_s), Path())


def neighbour(start, end, idle_s=0.0, offset_s=0.0):
    return ended_job(Load(loaded_from=start, loaded_until=end, timed_s=60, longest_idle_s=idle_s), offset_s)


@pytest.mark.parametrize(
    ("other", "outcome", "detail"),
    [
        (neighbour(99, 161), "pass", "all were loaded throughout"),
        (neighbour(399, 461, offset_s=300), "pass", "all were loaded throughout"),
        (neighbour(99, 161, offset_s=300), "fail", "tenant2 stopped 299.00 s too early"),
        (neighbour(101, 161), "fail", "tenant2 was loaded 1.00 s too late"),
        (neighbour(99, 161, idle_s=3), "fail", "tenant2 was idle for 3.0 s"),
        (ended_job(load=None), "fail", "tenant2 did not keep up its load"),
    ],
)
def test_a_neighbour_must_be_loaded_through_the_timed_run(other, outcome, detail):
    check = neighbour_check(TimedRun(began=100, ended=160), None, [other])

    assert (check.outcome, check.detail) == (outcome, detail)


@pytest.mark.parametrize(("idle_s", "outcome"), [(3, "pass"), (3.2, "fail")])
def test_a_neighbour_in_server_mode_may_wait_25_mean_intervals_longer(idle_s, outcome):
    load = Load(loaded_from=99, loaded_until=161, timed_s=60, longest_idle_s=idle_s, poisson_qps=10)

    assert neighbour_check(TimedRun(began=100, ended=160), None, [ended_job(load)]).outcome == outcome
