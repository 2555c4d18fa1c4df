"""A harness sends one job's traffic to a server. It is a process of its own, because LoadGen cannot be aborted.

It has a pipe to the agent. The agent sends the stage that may be reached, and gets an `AgentStatus` for each that is.
"""

import contextlib
import gc
import os
import sys
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Protocol

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.common.runner import loadgen
from vgpubench.schema.control import AgentStatus, Stage
from vgpubench.schema.jobs import JobOutcome
from vgpubench.schema.loadgen import LoadGenSettings

LOG_FILE = "harness.log"

_SHORT_RUN_SAMPLES = 20_000
"""LoadGen generates this many queries in about 10 ms."""
_DRAIN_POLL_S = 0.001
_POLL_S = 0.005
_ERROR_POLL_S = 0.25
"""How often errors are looked for while there is load. Waking more often would take the GIL from the pipeline."""


class BasePipeline(loadgen.SystemUnderTest, Protocol):
    """Carries samples to the server, on threads of its own. Its methods may be called from any thread."""

    def start_filler(self) -> None:
        """Put the tenant under load."""

    def pause_filler(self) -> None:
        """Send no more filler until LoadGen's last query is answered."""

    def filler_samples_answered(self) -> int:
        """How many since `start_filler`."""

    def is_idle(self) -> bool:
        """Whether no sample is waiting or in flight."""

    def fail(self, failure: JobFailed) -> None:
        """Note a failure for `raise_if_failed`. The first one is kept, as it causes the others."""

    def raise_if_failed(self) -> None:
        """Raise `JobFailed` if one of the threads has met an error, or if the server has stalled."""


class BaseHarness(ABC):
    """Warms a server up, runs LoadGen against it, and keeps it loaded with filler before and after."""

    def __init__(self, settings: LoadGenSettings, library_size: int, pipeline: BasePipeline) -> None:
        self._settings = settings
        self._library_size = library_size
        self._base_pipeline = pipeline
        self._allowed = {Stage.TIMED: threading.Event(), Stage.LOAD_STOPPED: threading.Event()}
        """Each is set when the agent allows that stage."""

    @abstractmethod
    def warm_up(self) -> float:
        """Put the server under load, with `fill`. Returns the samples a second at which it serves the filler."""

    @abstractmethod
    def finish(self) -> JobOutcome:
        """Stop the load, and give the job's outcome."""

    def overhead_s(self) -> float:
        """How much longer the timed run takes than its rate implies, for the filler's and its own last replies."""
        return 0

    def run(self, folder: Path, agent: Connection) -> JobOutcome:
        """Go through the stages, as far as the agent allows each. LoadGen's logs go into `folder`."""
        threading.Thread(target=self._listen_to, args=(agent,), daemon=True).start()

        warm_up_qps = self.warm_up()
        qps = self._settings.qps or warm_up_qps
        planned_samples = loadgen.planned_samples(self._settings, qps)
        expected_s = planned_samples / qps + self.overhead_s()
        _send_status(agent, AgentStatus(stage=Stage.UNDER_LOAD, expected_s=expected_s))

        self._wait_for_event(self._allowed[Stage.TIMED])
        self._run_loadgen(qps, folder, is_short=planned_samples <= _SHORT_RUN_SAMPLES)
        _send_status(agent, AgentStatus(stage=Stage.TIMED))

        self._wait_for_event(self._allowed[Stage.LOAD_STOPPED])
        return self.finish()

    def fill(self, least_s: float, least_samples: int = 1) -> float:
        """Start the filler, and wait for this long and for this many replies. Returns the seconds that it took."""
        gc.collect()
        gc.disable()  # a collection would show as tail latency

        started = time.monotonic()
        self._base_pipeline.start_filler()
        self.wait_until(lambda: self._base_pipeline.filler_samples_answered() >= least_samples)
        self.wait_until(lambda: time.monotonic() - started >= least_s)
        return time.monotonic() - started

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Raises `JobFailed` if the pipeline fails meanwhile."""
        while not condition():
            self._base_pipeline.raise_if_failed()
            time.sleep(_POLL_S)
        self._base_pipeline.raise_if_failed()

    def _run_loadgen(self, qps: float, folder: Path, is_short: bool) -> None:
        """Make the timed run. It has a thread of its own, so that this one can end the job at an error."""
        pipeline = self._base_pipeline
        ended = threading.Event()

        def before_timing() -> None:
            # Filler that is still in flight delays the first queries. A short run would feel that, so it waits.
            # A long one does not, and needs the filler for the seconds in which LoadGen generates its queries.
            if is_short and not self._settings.is_background:
                pipeline.pause_filler()
                while not pipeline.is_idle():
                    time.sleep(_DRAIN_POLL_S)

        def run_test() -> None:
            try:
                loadgen.run_test(self._settings, qps, self._library_size, pipeline, before_timing, folder)
            except Exception as error:
                pipeline.fail(JobFailed.from_error(error, f"LoadGen failed: {error!r}"))
            ended.set()

        threading.Thread(target=run_test, daemon=True).start()
        self._wait_for_event(ended)

    def _wait_for_event(self, event: threading.Event) -> None:
        while not event.wait(_ERROR_POLL_S):
            self._base_pipeline.raise_if_failed()
        self._base_pipeline.raise_if_failed()

    def _listen_to(self, agent: Connection) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                stage = agent.recv()
                self._allowed[stage].set()
        os._exit(1)  # the agent is gone


def main(
    make_harness: Callable[..., BaseHarness], arguments: tuple[object, ...], folder: Path, agent: Connection
) -> None:
    """Run a harness with its logs in the folder, send the agent its outcome, and end this process."""
    os.chdir(folder)
    os.putenv("TZ", "UTC")  # for LoadGen's C++, which logs its timed window in local time
    time.tzset()
    with Path(LOG_FILE).open("wb") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

    try:
        outcome = make_harness(*arguments).run(folder, agent)
    except (JobFailed, OSError) as error:
        outcome = JobFailed.from_error(error).outcome()
    except Exception as error:
        traceback.print_exc()
        outcome = JobFailed.from_error(error, f"the harness failed: {error!r}").outcome()

    try:
        _send_status(agent, AgentStatus(stage=Stage.LOAD_STOPPED, outcome=outcome))
    finally:
        os._exit(0)  # after a failure, LoadGen's threads wait for ever


def _send_status(agent: Connection, status: AgentStatus) -> None:
    agent.send_bytes(status.model_dump_json().encode())
