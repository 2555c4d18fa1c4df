"""The fast path: batches of whatever is waiting, sent over one gRPC stream through shared memory."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.backlog import Backlog
from vgpubench.kinds.inference.runner.filler import Filler
from vgpubench.kinds.inference.runner.job import InferenceJob, LoadTrace
from vgpubench.kinds.inference.runner.library import Array, Library
from vgpubench.kinds.inference.runner.slots import Frame, Slots

Complete = Callable[[Sequence[int], Sequence[Array] | None], None]

_UNTIMED = 0
"""The id of a sample that is not LoadGen's. Its own ids are addresses, so never 0."""


class Pipeline:
    """gRPC's sending thread forms and gathers batches; a thread of ours checks and completes replies.

    Timed and untimed samples never wait together, so a batch is wholly one or the other.
    """

    def __init__(self, job: InferenceJob, library: Library, backlog: Backlog, slots: Slots, complete: Complete) -> None:
        self._job = job
        self._library = library
        self._backlog = backlog
        self._slots = slots
        self._complete = complete
        self._filler = Filler(job.loadgen, library.size, job.serving.batch_size)
        self._lock = threading.Lock()
        self._work = threading.Condition(self._lock)
        self._free = list(range(job.serving.in_flight))
        self._sent: dict[int, tuple[Sequence[int], Array, Frame]] = {}
        self._filling = self._flushed = self._closed = False
        self._owed = 0
        self._idle_since: float | None = None
        self._last_activity = time.monotonic()
        self._longest_idle_s = 0.0
        self._wall_offset = time.time() - time.monotonic()
        self._loaded_from = self._first_query = self._last_reply = 0.0
        self._filler_before = self._requests = self._samples = 0
        self.untimed_done = 0
        self.error: str | None = None

    def connect(self, channel: Any) -> None:
        stream = channel.stream_stream(
            "/inference.GRPCInferenceService/ModelStreamInfer",
            response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
        )
        threading.Thread(target=self._receive, args=(stream(self._send()),), daemon=True).start()

    def issue(self, ids: list[int], indices: list[int]) -> None:
        """LoadGen's entry."""
        now = time.monotonic()
        with self._lock:
            if not self._first_query:
                self._first_query, self._filler_before = now, self.untimed_done
                self._filling = False
                self._backlog.clear()
            self._owed += len(ids)
            self._backlog.add(ids, indices, now)
            if self._free:
                self._work.notify()

    def flush(self) -> None:
        """LoadGen has issued its last query."""
        with self._lock:
            self._flushed = True
            if not self._owed:
                self._resume_filler()

    def send_untimed(self, indices: Sequence[int]) -> None:
        with self._lock:
            self._backlog.add([_UNTIMED] * len(indices), indices, time.monotonic())
            self._work.notify()

    def start_filler(self) -> None:
        with self._lock:
            self._loaded_from = time.monotonic()
            self._idle_since, self._longest_idle_s, self.untimed_done = None, 0.0, 0
            self._resume_filler()

    def pause_filler(self) -> None:
        with self._lock:
            self._filling = False
            self._backlog.clear()

    def _resume_filler(self) -> None:
        self._filling = True
        self._filler.resume(time.monotonic())
        self._work.notify()

    @property
    def idle(self) -> bool:
        with self._lock:
            return not self._backlog and len(self._free) == self._job.serving.in_flight

    def raise_if_failed(self) -> None:
        if self.error is None and self._sent and time.monotonic() - self._last_activity > self._job.stall_s:
            self.error = f"Triton gave no reply for {self._job.stall_s:g} s"
        if self.error is not None:
            raise JobFailed(self.error)

    def close(self) -> LoadTrace:
        with self._lock:
            now = time.monotonic()
            self._end_idle(now)
            self._filling, self._closed = False, True
            self._backlog.clear()
            self._work.notify()
            return LoadTrace(
                loaded_from=self._loaded_from + self._wall_offset,
                first_query=self._first_query + self._wall_offset,
                last_reply=self._last_reply + self._wall_offset,
                loaded_until=now + self._wall_offset,
                longest_idle_s=self._longest_idle_s,
                filler_before=self._filler_before,
                filler_after=self.untimed_done - self._filler_before,
                samples=self._samples,
                requests=self._requests,
            )

    def _end_idle(self, now: float) -> None:
        if self._idle_since is not None:
            self._longest_idle_s = max(self._longest_idle_s, now - self._idle_since)
            self._idle_since, self._last_activity = None, now

    def _next_batch(self) -> tuple[int, Sequence[int], Any] | None:
        with self._lock:
            while not self._closed:
                now = time.monotonic()
                timeout = None
                if self._free and self._filling:
                    in_flight = self._job.serving.in_flight - len(self._free)
                    if due := self._filler.due(now, len(self._backlog), in_flight):
                        self._backlog.add([_UNTIMED] * len(due), due, now)
                    if self._filler.next_arrival is not None:
                        timeout = self._filler.next_arrival - now
                if self._free and self._backlog:
                    self._end_idle(now)
                    return self._free.pop(), *self._backlog.take(self._job.serving.batch_size, now)
                self._work.wait(timeout)
        return None

    def _send(self) -> Iterator[bytes]:
        try:
            while (batch := self._next_batch()) is not None:
                slot, ids, packed = batch
                indices = np.frombuffer(packed, np.int32)
                frame = self._slots.frame(slot, len(ids), self._library.padded_length(indices))
                self._library.gather(indices, frame.inputs)
                self._sent[slot] = ids, indices, frame
                yield frame.request
        except Exception as error:  # gRPC would only cancel the stream and hide the cause
            self.error = f"the harness could not send a batch: {error!r}"

    def _receive(self, replies: Iterator[Any]) -> None:
        try:
            for reply in replies:
                self._accept(reply)
            if not self._closed:
                raise JobFailed("Triton closed the stream")
        except JobFailed as error:
            self.error = self.error or str(error)
        except grpc.RpcError as error:
            self.error = self.error or f"the connection to Triton broke: {error.details()}"
        except Exception as error:
            self.error = self.error or f"the harness could not read a reply: {error!r}"

    def _accept(self, reply: Any) -> None:
        if reply.error_message:
            raise JobFailed(f"a request failed: {reply.error_message}")
        slot = int(reply.infer_response.id)
        ids, indices, frame = self._sent.pop(slot)
        shapes = {output.name: list(output.shape) for output in reply.infer_response.outputs}
        if shapes != frame.output_shapes:
            raise JobFailed(f"a reply had the shapes {shapes}, not {frame.output_shapes}")
        timed = ids[0] != _UNTIMED
        if timed:
            self._complete(ids, self._library.answers(indices, frame.outputs))
        self._library.compare(indices, frame.outputs)
        with self._lock:
            now = time.monotonic()
            # A frozen tenant has requests in flight and does nothing; the stall limit must see that too.
            if now - self._last_activity > self._job.stall_s:
                raise JobFailed(f"Triton gave no reply for {now - self._last_activity:.0f} s")
            self._last_activity = now
            self._free.append(slot)
            if len(self._free) == self._job.serving.in_flight:
                self._idle_since = now
            if timed:
                self._last_reply = now
                self._requests += 1
                self._samples += len(ids)
                self._owed -= len(ids)
                if self._flushed and not self._owed:
                    self._resume_filler()
            else:
                self.untimed_done += len(ids)
            self._work.notify()
