"""The controller's connection to one agent."""

import threading
import time

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import AgentEnded, AgentLink, ClockOffset, Unreachable
from vgpubench.schema.control import AgentStatus, Control, Stage
from vgpubench.schema.jobs import Job, JobOutcome

_MIN_ATTEMPTS = 3
"""Silence is judged by attempts as well as by time, since the controller itself may have been suspended."""


class AgentConnection:
    """Keeps sending an agent its control file and fetching its status.

    It does so on a thread of its own, so that one slow host delays no other.
    """

    def __init__(self, link: AgentLink) -> None:
        self.status = AgentStatus()
        self.clock: ClockOffset | None = None
        """The most exact clock reading since the job began."""
        self.lost: JobOutcome | None = None
        """Once the agent can no longer be reached, the outcome that says why."""
        self._link = link
        self._control = Control(beat=0)
        self._control_changed = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def send_job(self, number: int, job: Job) -> None:
        """Give the agent its next job, which it may take as far as the first stage."""
        self.clock = None
        self._change_control(number=number, job=job, stage=Stage.STARTED, abort=False)

    def allow(self, stage: Stage) -> None:
        """Let the job go on to this stage."""
        self._change_control(stage=stage)

    def abort(self) -> None:
        self._change_control(abort=True)

    def close(self) -> None:
        self._closing = True
        self._control_changed.set()
        self._thread.join(self._link.patience_s)

    def _change_control(self, **changes: object) -> None:
        self._control = self._control.model_copy(update=changes)
        self._control_changed.set()

    def _poll(self) -> None:
        beat = 0
        silent_attempts = 0
        last_heard = time.monotonic()
        while not self._closing:
            self._control_changed.clear()
            beat += 1
            silent_attempts += 1
            trouble = "it gave no sign of life"
            try:
                is_alive = self._exchange(beat)
            except Unreachable as error:
                is_alive = False
                trouble = str(error)
            except Exception as error:  # whatever it is, the barrier must hear of it and not wait for ever
                self.lost = _outcome_after(error)
                return

            if is_alive:
                silent_attempts = 0
                last_heard = time.monotonic()
            elif silent_attempts > _MIN_ATTEMPTS and time.monotonic() - last_heard > self._link.patience_s:
                self.lost = JobOutcome(error=f"the tenant was lost for {self._link.patience_s:g} s: {trouble}")
                return
            self._control_changed.wait(self._link.poll_s)

    def _exchange(self, beat: int) -> bool:
        """Send the control file and take the status. Returns whether the agent has written a new one."""
        answer = self._link.exchange(self._control.model_copy(update={"beat": beat}))
        if self.clock is None or answer.clock.error_s < self.clock.error_s:
            self.clock = answer.clock
        if answer.status is None or answer.status.beat == self.status.beat:
            return False
        self.status = answer.status
        return True


def _outcome_after(error: Exception) -> JobOutcome:
    """The outcome of a job whose agent was lost through this error."""
    if isinstance(error, AgentEnded):
        return JobOutcome(error=str(error), cause=error.cause)
    if isinstance(error, VgpubenchError | OSError):
        return JobOutcome(error=str(error))
    return JobOutcome(error=repr(error))
