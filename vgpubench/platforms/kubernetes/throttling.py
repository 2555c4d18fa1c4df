"""Checks that a tenant's CPU limit did not hold it up during a timed run. The run's result plays no part. Pure."""

from dataclasses import dataclass

from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentStatus, Control, Stage

LIMIT = 0.02
"""A tenant is pinned to as many cores as its limit allows, so it is stopped only for what the kernel miscounts."""

_NAME = "unthrottled"
_PERIOD_S = 0.1
"""The kernel counts a stop when it ends, so one from before the run may be counted in it."""


@dataclass(frozen=True)
class Reading:
    """A container's counter at one moment of its own clock."""

    clock_s: float
    throttled_s: float | None
    """Summed over its cores."""


class ThrottlingWatch:
    """Keeps the readings of the last poll before a job's timed run, and of the first after it."""

    def __init__(self) -> None:
        self._job_number = 0
        self._before: Reading | None = None
        self._after: Reading | None = None

    def note(self, control: Control, status: AgentStatus | None, reading: Reading) -> None:
        """Take the reading that came with this status, in answer to these orders."""
        if control.number != self._job_number or control.stage < Stage.TIMED:
            self._job_number = control.number
            self._before = reading
            self._after = None
            return
        is_over = status is not None and status.number == control.number and status.stage >= Stage.TIMED
        if is_over and self._after is None:
            self._after = reading

    def take_check(self, tenant: str, cores: int) -> Check | None:
        """The verdict on the timed run that has ended since the last call. None if there was none."""
        before = self._before
        after = self._after
        if before is None or after is None or after.clock_s <= before.clock_s:
            return None
        self._before = None
        if before.throttled_s is None or after.throttled_s is None:
            return Check(name=_NAME, outcome="unverified", detail="the pods' cgroups do not show CPU throttling")

        elapsed_s = after.clock_s - before.clock_s
        share = (after.throttled_s - before.throttled_s) / (cores * elapsed_s)
        is_within_the_limit = share <= LIMIT + _PERIOD_S / elapsed_s
        finding = f"its CPU limit stopped {tenant} for {share:.1%} of its cores' time"
        mend = "Something else runs in its pod, or the limit was changed"
        too_much = f"{finding}, and at most {LIMIT:.0%} is allowed. {mend}"
        return Check.that(_NAME, is_within_the_limit, too_much, finding)
