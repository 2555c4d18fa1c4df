"""One job's traffic, in a process of its own because LoadGen cannot be aborted.

Through a pipe, the agent sends the stage that may be reached, and gets a `AgentStatus` for each one that is.
"""

import contextlib
import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import service_pb2_grpc

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner import loadgen
from vgpubench.kinds.inference.runner.backlog import Backlog, GroupedBacklog
from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.kinds.inference.runner.library import Library
from vgpubench.kinds.inference.runner.pipeline import Pipeline
from vgpubench.kinds.inference.runner.slots import Slots
from vgpubench.kinds.inference.runner.triton import open_channel
from vgpubench.schema.base import Check
from vgpubench.schema.control import AgentStatus, Stage
from vgpubench.schema.jobs import JobOutcome, Load

JOB_FILE = "job.json"
LOG_FILE = "harness.log"

_SHORT_RUN_SAMPLES = 20_000
"""LoadGen generates this many queries in about 10 ms."""


class Harness:
    def __init__(self, job: InferenceJob, address: str, memory_name: str, folder: Path, agent: Connection) -> None:
        self._job = job
        self._agent = agent
        self._folder = folder
        self._allowed = Stage.LOADED
        self._order = threading.Event()
        self._library = Library(job, threads=len(os.sched_getaffinity(0)))
        backlog = Backlog()
        if self._library.lengths is not None:
            bound_s = (job.loadgen.latency_bound_ms or np.inf) / 1000
            backlog = GroupedBacklog(self._library.lengths, age_limit_s=bound_s / 8)
        self._channel = open_channel(address)
        stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        slots = Slots(job, self._library.max_length, memory_name, stub)
        self._pipeline = Pipeline(
            job, self._library, backlog, slots, partial(loadgen.complete, batch_size=job.serving.batch_size)
        )
        self._pipeline.connect(self._channel)

    def run(self) -> JobOutcome:
        threading.Thread(target=self._read_orders, daemon=True).start()
        self._library.page_in()
        self._send_and_wait(list(range(self._library.reference_count)))
        if self._job.on_gpu:
            self._warm_up_shapes()
        gc.collect()
        gc.disable()  # a collection would show as tail latency
        measured_qps = self._warm_up_traffic()
        settings = self._job.loadgen
        qps = settings.qps or measured_qps
        samples = loadgen.planned_samples(settings, qps)
        _say(self._agent, AgentStatus(stage=Stage.LOADED, expected_s=samples / qps))
        self._wait_for_order(Stage.FINISHED)
        self._run_loadgen(qps, drain=samples <= _SHORT_RUN_SAMPLES)
        _say(self._agent, AgentStatus(stage=Stage.FINISHED))
        self._wait_for_order(Stage.DONE)
        trace = self._pipeline.close()
        self._wait(lambda: self._job.restart or self._pipeline.idle)  # a Triton that serves again must be left idle
        closeness = f"within {self._library.worst_error:.1e} of {self._job.reference_runtime}'s"
        compared = f"{self._library.compared} outputs {closeness}"
        outputs = Check(name="outputs", outcome="pass", detail=compared)  # a wrong one has ended the job
        if not self._library.compared:
            outputs = Check(name="outputs", outcome="unverified", detail="the model has no float output to compare")
        requests = Check(name="requests", outcome="pass", detail=f"all {trace.requests} timed requests answered")
        load = Load(
            loaded_from=trace.loaded_from,
            loaded_until=trace.loaded_until,
            timed_s=trace.last_reply - trace.first_query,
            longest_idle_s=trace.longest_idle_s,
            poisson_qps=settings.qps if settings.mode == "server" else None,
        )
        return JobOutcome(checks=(requests, outputs), load=load, details=trace)

    def _warm_up_shapes(self) -> None:
        """A GPU provider prepares each shape when it first sees it."""
        lengths = self._library.lengths
        examples = [0]
        if lengths is not None:
            examples = np.unique(-(-lengths // self._job.pad_multiple), return_index=True)[1].tolist()
        largest = self._job.serving.batch_size
        sizes = {1, largest} if lengths is not None else set(range(1, largest + 1))
        for index in examples:
            for size in sorted(sizes, reverse=True):
                for _ in range(self._job.serving.instances):
                    self._send_and_wait([index] * size)

    def _warm_up_traffic(self) -> float:
        """Start the filler, and return the rate at which it is served."""
        started = time.monotonic()
        self._pipeline.start_filler()
        self._wait(lambda: self._pipeline.untimed_done > 0)
        self._wait(lambda: time.monotonic() - started >= self._job.warmup_s)
        return self._pipeline.untimed_done / (time.monotonic() - started)

    def _run_loadgen(self, qps: float, drain: bool) -> None:
        def before_timing() -> None:
            # Filler still in flight would be charged to the timed run. A long run does not feel
            # that, and needs filler while LoadGen generates queries; a short one is the opposite.
            if drain:
                self._pipeline.pause_filler()
                while not self._pipeline.idle:
                    time.sleep(0.001)

        ended = threading.Event()

        def test() -> None:
            try:
                loadgen.run_test(
                    self._job.loadgen, qps, self._library.size, self._pipeline, before_timing, self._folder
                )
            except Exception as error:
                self._pipeline.error = f"LoadGen failed: {error!r}"
            ended.set()

        threading.Thread(target=test, daemon=True).start()
        while not ended.wait(0.25):
            self._pipeline.raise_if_failed()
        self._pipeline.raise_if_failed()

    def _send_and_wait(self, indices: list[int]) -> None:
        self._pipeline.send_untimed(indices)
        self._wait(lambda: self._pipeline.idle)

    def _wait(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._pipeline.raise_if_failed()
            time.sleep(0.005)
        self._pipeline.raise_if_failed()

    def _wait_for_order(self, stage: Stage) -> None:
        while self._allowed < stage:
            self._order.wait(0.25)
            self._order.clear()
            self._pipeline.raise_if_failed()

    def _read_orders(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                self._allowed = self._agent.recv()
                self._order.set()
        os._exit(1)  # the agent is gone


def _say(agent: Connection, status: AgentStatus) -> None:
    agent.send_bytes(status.model_dump_json().encode())


def main(folder: Path, address: str, memory_name: str, agent: Connection) -> None:
    os.chdir(folder)
    os.environ["TZ"] = "UTC"  # LoadGen logs its timed window in local time
    time.tzset()
    with Path(LOG_FILE).open("wb") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        job = InferenceJob.model_validate_json((folder / JOB_FILE).read_bytes())
        outcome = Harness(job, address, memory_name, folder, agent).run()
    except (JobFailed, OSError) as error:
        outcome = JobOutcome(error=str(error))
    except grpc.RpcError as error:
        outcome = JobOutcome(error=f"Triton refused the harness: {error.details()}")
    except Exception as error:
        traceback.print_exc()
        outcome = JobOutcome(error=f"the harness failed: {error!r}")
    try:
        _say(agent, AgentStatus(stage=Stage.DONE, outcome=outcome))
    finally:
        os._exit(0)  # after a failure LoadGen's threads wait for ever
