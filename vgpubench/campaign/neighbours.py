"""Checks that all other tenants were loaded throughout a job's timed run."""

from collections.abc import Sequence

from vgpubench.hosts.tenants import ClockOffset
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.base import Check
from vgpubench.schema.records import JobRecord, TimedRun

_IDLE_LIMIT_S = 0.5
_IDLE_LIMIT_SHARE = 0.01
_POISSON_GAPS = 25
"""A gap of this many mean intervals between Server queries has a chance of 1e-11."""
_LOG_RESOLUTION_S = 0.002
"""LoadGen logs the ends of its timed run in whole milliseconds."""
_SAME_CLOCK = ClockOffset()


def with_neighbour_check(record: JobRecord, ended: Sequence[EndedJob]) -> JobRecord:
    """Add the check to the record of a job that was timed beside other jobs."""
    neighbours = [job for job in ended if job.tenant not in record.tenants]
    if record.timed is None or not neighbours:
        return record
    own_job = next(job for job in ended if job.tenant == record.tenants[0])
    return record.with_checks(neighbour_check(record.timed, own_job.clock, neighbours))


def neighbour_check(timed: TimedRun, clock: ClockOffset | None, neighbours: Sequence[EndedJob]) -> Check:
    """Compare a timed run with its neighbours' loads. `clock` is that of the tenant on which it was timed."""
    clock = clock or _SAME_CLOCK
    on_our_clock = TimedRun(began=timed.began - clock.offset_s, ended=timed.ended - clock.offset_s)
    problems = []
    for neighbour in neighbours:
        problem = _gap_in_load(neighbour, on_our_clock, clock.error_s)
        if problem is not None:
            problems.append(f"{neighbour.tenant} {problem}")
    return Check.that("neighbours", not problems, otherwise="; ".join(problems), detail="all were loaded throughout")


def _gap_in_load(neighbour: EndedJob, timed: TimedRun, timed_error_s: float) -> str | None:
    """How a neighbour's load fell short of a timed run, which is given on the controller's clock."""
    load = neighbour.outcome.load
    if load is None:
        return "did not keep up its load"

    clock = neighbour.clock or _SAME_CLOCK
    slack_s = timed_error_s + clock.error_s + _LOG_RESOLUTION_S
    late_s = load.loaded_from - clock.offset_s - timed.began
    if late_s > slack_s:
        return f"was loaded {late_s:.2f} s too late"
    early_s = timed.ended - (load.loaded_until - clock.offset_s)
    if early_s > slack_s:
        return f"stopped {early_s:.2f} s too early"

    idle_limit_s = max(_IDLE_LIMIT_S, _IDLE_LIMIT_SHARE * (timed.ended - timed.began))
    if load.poisson_qps:
        idle_limit_s += _POISSON_GAPS / load.poisson_qps
    if load.longest_idle_s > idle_limit_s:
        return f"was idle for {load.longest_idle_s:.1f} s"
    return None
