"""The stages of a job in which a harness loads a server."""

import time
from abc import abstractmethod

from vgpubench.agent.errors import JobFailed
from vgpubench.agent.stages import StagedJob, WaitUntil
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.schema.control import AgentStatus, Stage
from vgpubench.schema.jobs import JobOutcome

JOB_FILE = "job.json"
"""A copy of the job, kept beside its logs."""

_SERVER_EXIT_S = 0.05
"""A crashing server breaks its connections first, and has ended this much later."""


class HarnessStages(StagedJob):
    """Passes each stage that the controller allows on to the harness. A subclass starts and stops the server."""

    def __init__(self) -> None:
        self._harness: HarnessProcess | None = None
        self._harness_status = AgentStatus()

    @abstractmethod
    def start_harness(self) -> HarnessProcess:
        """Start this job's harness. The server is ready."""

    @abstractmethod
    def raise_if_server_ended(self) -> None:
        """Fail the job if the server is not running."""

    def warm_up(self, wait_until: WaitUntil) -> float:
        self._harness = self.start_harness()
        wait_until(lambda: self._harness_status.stage >= Stage.UNDER_LOAD)
        return self._harness_status.expected_s or 0

    def run_timed(self, wait_until: WaitUntil) -> None:
        self._advance_harness(Stage.TIMED, wait_until)

    def stop_load(self, wait_until: WaitUntil) -> None:
        self._advance_harness(Stage.LOAD_STOPPED, wait_until)

    def outcome(self) -> JobOutcome:
        outcome = self._harness_status.outcome
        assert outcome is not None, "the harness's last status carries one"
        return outcome

    def poll(self) -> None:
        assert self._harness is not None, "called only from the warm-up on"
        self.raise_if_server_ended()
        status = self._harness.next_status()
        if status is None:
            return
        if status.outcome is not None and status.outcome.error:
            time.sleep(_SERVER_EXIT_S)
            self.raise_if_server_ended()  # if so, the harness's error is only a symptom
            raise JobFailed(status.outcome.error, status.outcome.cause)
        self._harness_status = status

    def overrun_error(self, limit_s: float) -> str:
        return "the harness overran its deadline"

    def close(self, failed: bool) -> None:
        if self._harness is not None:
            self._harness.stop()

    def _advance_harness(self, stage: Stage, wait_until: WaitUntil) -> None:
        assert self._harness is not None, "the warm-up has started it"
        self._harness.allow(stage)
        wait_until(lambda: self._harness_status.stage >= stage)
