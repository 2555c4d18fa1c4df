"""What the harness does for inference: it checks Triton's outputs, warms it up, and sums up the load."""

import os

import grpc

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.common.runner.harness import BaseHarness
from vgpubench.kinds.inference.runner.job import HarnessCounters, InferenceJob
from vgpubench.kinds.inference.runner.library import SampleLibrary
from vgpubench.kinds.inference.runner.pipeline import Pipeline
from vgpubench.kinds.inference.runner.references import ReferenceOutputs
from vgpubench.kinds.inference.runner.shared_library import share_library
from vgpubench.kinds.inference.runner.shared_memory import unregister_regions
from vgpubench.kinds.inference.runner.slots import SharedMemorySlots
from vgpubench.kinds.inference.runner.triton import open_channel
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import JobOutcome, Load


class Harness(BaseHarness):
    """Sends one job's samples to Triton."""

    def __init__(self, job: InferenceJob, triton_address: str, token: str) -> None:
        """The names of the memory that it shares with Triton begin with `token`."""
        self._job = job
        self._library = SampleLibrary(job, threads=len(os.sched_getaffinity(0)))
        self._references = ReferenceOutputs(job, self._library.lengths)
        self._channel = open_channel(triton_address)
        shared_library = None
        self._offline_checks: list[Check] = []
        try:
            unregister_regions(self._channel)
            slots = SharedMemorySlots(job, self._library.max_length, f"{token}-slots", self._channel)
            if job.loadgen.mode == "offline":
                shared_library, check = share_library(
                    job, self._library, slots.size_bytes, f"{token}-library", self._channel
                )
                self._offline_checks.append(check)
        except grpc.RpcError as error:
            raise JobFailed(f"Triton refused the harness: {error.details()}") from error
        self._pipeline = Pipeline(job, self._library, self._references, slots, shared_library)
        super().__init__(job.loadgen, self._library.size, self._pipeline)

    def warm_up(self) -> float:
        self._pipeline.connect(self._channel)
        self._library.page_in()
        self._send_and_wait(list(range(self._references.count)))
        if self._job.on_gpu:
            self._warm_up_shapes()
        filled_s = self.fill(self._job.warmup_s)
        return self._pipeline.filler_samples_answered() / filled_s

    def finish(self) -> JobOutcome:
        trace = self._pipeline.close()
        if not self._job.restart:
            self.wait_until(self._pipeline.is_idle)  # this Triton will serve the next job
        self._pipeline.raise_if_failed()
        return self._outcome(trace)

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
        checks = (requests, self._references.check(), *self._offline_checks)
        return JobOutcome(checks=checks, load=load, details=trace)

    def _send_and_wait(self, indices: list[int]) -> None:
        self._pipeline.send_untimed(indices)
        self.wait_until(self._pipeline.is_idle)
