"""The harness sends one job's traffic to Triton. It is a process of its own, because LoadGen cannot be aborted.

It has a pipe to the agent. The agent sends the stage that may be reached, and gets an `AgentStatus` for each that is.
"""

import contextlib
import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import grpc

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner import loadgen
from vgpubench.kinds.inference.runner.job import HarnessCounters, InferenceJob
from vgpubench.kinds.inference.runner.library import SampleLibrary
from vgpubench.kinds.inference.runner.pipeline import Pipeline
from vgpubench.kinds.inference.runner.references import ReferenceOutputs
from vgpubench.kinds.inference.runner.slots import SharedMemorySlots
from vgpubench.kinds.inference.runner.triton import open_channel
from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentStatus, Stage
from vgpubench.schema.jobs import JobOutcome, Load

LOG_FILE = "harness.log"

_SHORT_RUN_SAMPLES = 20_000
"""LoadGen generates this many queries in about 10 ms."""
_DRAIN_POLL_S = 0.001
_POLL_S = 0.005
_ERROR_POLL_S = 0.25
"""How often errors are looked for while there is load. Waking more often would take the GIL from the pipeline."""


class Harness:
    """Warms Triton up, runs LoadGen against it, and keeps it loaded with filler before and after."""

    def __init__(
        self, job: InferenceJob, folder: Path, triton_address: str, region_name: str, agent: Connection
    ) -> None:
        self._job = job
        self._folder = folder
        self._agent = agent
        self._allowed = {Stage.TIMED: threading.Event(), Stage.LOAD_STOPPED: threading.Event()}
        """Each is set when the agent allows that stage."""
        self._library = SampleLibrary(job, threads=len(os.sched_getaffinity(0)))
        self._references = ReferenceOutputs(job, self._library.lengths)
        self._channel = open_channel(triton_address)
        slots = SharedMemorySlots(job, self._library.max_length, region_name, self._channel)
        self._pipeline = Pipeline(job, self._library, self._references, slots)

    def run(self) -> JobOutcome:
        """Go through the stages, as far as the agent allows each."""
        threading.Thread(target=self._listen_to_agent, daemon=True).start()
        self._pipeline.connect(self._channel)

        warm_up_qps = self._warm_up()
        qps = self._job.loadgen.qps or warm_up_qps
        planned_samples = loadgen.planned_samples(self._job.loadgen, qps)
        _send_status(self._agent, AgentStatus(stage=Stage.UNDER_LOAD, expected_s=planned_samples / qps))

        self._wait_for_event(self._allowed[Stage.TIMED])
        self._run_loadgen(qps, is_short=planned_samples <= _SHORT_RUN_SAMPLES)
        _send_status(self._agent, AgentStatus(stage=Stage.TIMED))

        self._wait_for_event(self._allowed[Stage.LOAD_STOPPED])
        trace = self._pipeline.close()
        if not self._job.restart:
            self._wait_until(self._pipeline.is_idle)  # this Triton will serve the next job
        self._pipeline.raise_if_failed()
        return self._outcome(trace)

    def _warm_up(self) -> float:
        """Check Triton's outputs, and put it under load. Returns the rate at which it serves the filler."""
        self._library.page_in()
        self._send_and_wait(list(range(self._references.count)))
        if self._job.on_gpu:
            self._warm_up_shapes()
        gc.collect()
        gc.disable()  # a collection would show as tail latency

        started = time.monotonic()
        self._pipeline.start_filler()
        self._wait_until(lambda: self._pipeline.filler_samples_answered() > 0)
        self._wait_until(lambda: time.monotonic() - started >= self._job.warmup_s)
        return self._pipeline.filler_samples_answered() / (time.monotonic() - started)

    def _warm_up_shapes(self) -> None:
        """Send the batch shapes to each model instance, because a GPU provider prepares a shape at first sight."""
        serving = self._job.serving
        if self._library.lengths is None:
            batch_sizes = set(range(1, serving.batch_size + 1))
        else:
            batch_sizes = {1, serving.batch_size}  # every size at every length would be too many
        for index in self._library.one_of_each_padded_length():
            for batch_size in sorted(batch_sizes, reverse=True):
                for _ in range(serving.instances):
                    self._send_and_wait([index] * batch_size)

    def _run_loadgen(self, qps: float, is_short: bool) -> None:
        """Make the timed run. It has a thread of its own, so that this one can end the job at an error."""
        ended = threading.Event()

        def before_timing() -> None:
            # Filler that is still in flight delays the first queries. A short run would feel that, so it waits.
            # A long one does not, and needs the filler for the seconds in which LoadGen generates its queries.
            if is_short:
                self._pipeline.pause_filler()
                while not self._pipeline.is_idle():
                    time.sleep(_DRAIN_POLL_S)

        def run_test() -> None:
            settings = self._job.loadgen
            try:
                loadgen.run_test(settings, qps, self._library.size, self._pipeline, before_timing, self._folder)
            except Exception as error:
                self._pipeline.fail(JobFailed.from_error(error, f"LoadGen failed: {error!r}"))
            ended.set()

        threading.Thread(target=run_test, daemon=True).start()
        self._wait_for_event(ended)

    def _outcome(self, trace: HarnessCounters) -> JobOutcome:
        """The outcome of a job that got this far. A failed request or a wrong output would have ended it."""
        settings = self._job.loadgen
        requests = Check(name="requests", outcome="pass", detail=f"all {trace.requests} timed requests answered")
        load = Load(
            loaded_from=trace.loaded_from,
            loaded_until=trace.loaded_until,
            timed_s=trace.last_reply - trace.first_query,
            longest_idle_s=trace.longest_idle_s,
            poisson_qps=settings.qps if settings.mode == "server" else None,
        )
        return JobOutcome(checks=(requests, self._references.check()), load=load, details=trace)

    def _send_and_wait(self, indices: list[int]) -> None:
        self._pipeline.send_untimed(indices)
        self._wait_until(self._pipeline.is_idle)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._pipeline.raise_if_failed()
            time.sleep(_POLL_S)
        self._pipeline.raise_if_failed()

    def _wait_for_event(self, event: threading.Event) -> None:
        while not event.wait(_ERROR_POLL_S):
            self._pipeline.raise_if_failed()
        self._pipeline.raise_if_failed()

    def _listen_to_agent(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                stage = self._agent.recv()
                self._allowed[stage].set()
        os._exit(1)  # the agent is gone


def main(job: InferenceJob, folder: Path, triton_address: str, region_name: str, agent: Connection) -> None:
    """Run the job with its logs in the folder, send the agent its outcome, and end this process."""
    os.chdir(folder)
    os.putenv("TZ", "UTC")  # for LoadGen's C++, which logs its timed window in local time
    time.tzset()
    with Path(LOG_FILE).open("wb") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

    try:
        outcome = Harness(job, folder, triton_address, region_name, agent).run()
    except (JobFailed, OSError) as error:
        outcome = JobFailed.from_error(error).outcome()
    except grpc.RpcError as error:
        outcome = JobOutcome(error=f"Triton refused the harness: {error.details()}")
    except Exception as error:
        traceback.print_exc()
        outcome = JobFailed.from_error(error, f"the harness failed: {error!r}").outcome()

    try:
        _send_status(agent, AgentStatus(stage=Stage.LOAD_STOPPED, outcome=outcome))
    finally:
        os._exit(0)  # after a failure, LoadGen's threads wait for ever


def _send_status(agent: Connection, status: AgentStatus) -> None:
    agent.send_bytes(status.model_dump_json().encode())
