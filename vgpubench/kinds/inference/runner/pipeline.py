"""Carries LoadGen's queries to Triton and the replies back, in batches of whatever is waiting.

The requests go over one gRPC stream, and their tensors through shared memory. This code runs for every query, so
`make bench` should follow any change.
"""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.common.runner.filler import Filler
from vgpubench.kinds.inference.runner.backlog import Backlog, BacklogByLength
from vgpubench.kinds.inference.runner.job import HarnessCounters, InferenceJob
from vgpubench.kinds.inference.runner.library import Array, SampleLibrary
from vgpubench.kinds.inference.runner.passes import PassBacklog
from vgpubench.kinds.inference.runner.references import ReferenceOutputs
from vgpubench.kinds.inference.runner.responder import Responder
from vgpubench.kinds.inference.runner.shared_library import SampleRange, SharedLibrary
from vgpubench.kinds.inference.runner.slots import SharedMemorySlots, SlotRequest

_UNTIMED_ID = 0
"""The response id of a sample that is not LoadGen's. LoadGen's ids are addresses, so never 0."""
_GROUPING_SHARE_OF_BOUND = 1 / 8
"""The part of the latency bound for which fuller groups of another length may overtake a sequence."""

_Batch = tuple[Sequence[int], SampleRange | Array]
"""The response ids, and either a range of the shared library or the indices of the samples to gather."""


@dataclass
class _Counters:
    """What the pipeline has carried so far. Times are on the monotonic clock, and 0 until they have come."""

    loaded_from: float = 0
    first_query: float = 0
    last_timed_reply: float = 0
    timed_requests: int = 0
    timed_samples: int = 0
    untimed_samples: int = 0
    """Those that were answered since the filler started."""
    untimed_before_first_query: int = 0
    idle_since: float | None = None
    """Since when Triton has had no request. None while it has one."""
    longest_idle_s: float = 0


class Pipeline:
    """LoadGen's system under test. Three threads work on it, under one lock:

    - LoadGen's adds queries to the backlog, in `issue_queries`.
    - gRPC's takes a batch whenever a slot is free, and sends the request, in `_requests`. The request points at
      the samples in the shared library, or else they are first gathered into the slot.
    - One of ours reads each reply, responds to LoadGen and frees the slot, in `_receive_replies`.

    Filler is sent until LoadGen's first query, and again once its last is answered. So timed and untimed samples never
    wait together, and a batch is wholly one or the other.
    """

    streams_tokens = False

    def __init__(
        self,
        job: InferenceJob,
        library: SampleLibrary,
        references: ReferenceOutputs,
        slots: SharedMemorySlots,
        shared_library: SharedLibrary | None,
    ) -> None:
        self._batch_size = job.serving.batch_size
        self._slot_count = job.serving.in_flight
        self._stall_s = job.stall_s
        self._library = library
        self._references = references
        self._slots = slots
        self._backlog = _backlog_for(job, library)
        """The samples that wait to be gathered."""
        self._passes = None if shared_library is None else PassBacklog(shared_library, leftovers=self._backlog)
        self._filler = Filler(job.loadgen, library.size, self._batch_size, in_passes=shared_library is not None)
        self._responder = Responder(job.loadgen.answers, self._batch_size, library.lengths, job.signature.fixed_outputs)

        self._lock = threading.Lock()
        self._wake_sender = threading.Condition(self._lock)
        self._free_slots = list(range(self._slot_count))
        self._in_flight: dict[int, tuple[Sequence[int], Array, SlotRequest]] = {}
        """By slot: the batch's response ids, its library indices, and its request."""
        self._sending_filler = False
        self._all_queries_issued = False
        self._closed = False
        self._unanswered_samples = 0
        """Of LoadGen's."""
        self._last_progress = time.monotonic()
        """When Triton last replied, or was given work after it had none."""
        self._counters = _Counters()
        self._wall_clock_offset_s = time.time() - time.monotonic()
        self._failure: JobFailed | None = None

    def connect(self, channel: Any) -> None:
        """Open the stream to Triton, and begin to send and receive."""
        # Unlike Triton's own stub, this takes requests that are already serialized.
        stream_infer = channel.stream_stream(
            "/inference.GRPCInferenceService/ModelStreamInfer",
            response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
        )
        replies = stream_infer(self._requests())
        threading.Thread(target=self._receive_replies, args=(replies,), daemon=True).start()

    def issue_queries(self, ids: list[int], indices: list[int]) -> None:
        """Take samples from LoadGen. The first ones displace the filler."""
        now = time.monotonic()
        with self._lock:
            counters = self._counters
            if not counters.first_query:
                counters.first_query = now
                counters.untimed_before_first_query = counters.untimed_samples
            if self._sending_filler:
                self._stop_filler()
            self._all_queries_issued = False  # LoadGen flushes after each part of a library that it loads in parts
            self._unanswered_samples += len(ids)
            self._add(ids, indices, now)
            if self._free_slots:
                self._wake_sender.notify()

    def flush_queries(self) -> None:
        """Learn that LoadGen has issued its last query."""
        with self._lock:
            self._all_queries_issued = True
            if self._unanswered_samples == 0:
                self._resume_filler()

    def send_untimed(self, indices: list[int]) -> None:
        """Send these samples once, without LoadGen."""
        with self._lock:
            self._add_untimed(indices, time.monotonic())
            self._wake_sender.notify()

    def start_filler(self) -> None:
        """Put the tenant under load. The `HarnessCounters` begins here."""
        with self._lock:
            self._counters = _Counters(loaded_from=time.monotonic())
            self._resume_filler()

    def pause_filler(self) -> None:
        """Send no more filler until LoadGen's last query is answered."""
        with self._lock:
            self._stop_filler()

    def filler_samples_answered(self) -> int:
        """How many since `start_filler`."""
        return self._counters.untimed_samples

    def is_idle(self) -> bool:
        """Whether no sample is waiting or in flight."""
        with self._lock:
            return self._waiting_samples() == 0 and len(self._free_slots) == self._slot_count

    def fail(self, failure: JobFailed) -> None:
        """Note a failure for `raise_if_failed`, from any thread. The first one is kept, as it causes the others."""
        if self._failure is None:
            self._failure = failure

    def raise_if_failed(self) -> None:
        """Raise `JobFailed` if one of the threads has met an error, or if Triton has stalled."""
        if self._in_flight and time.monotonic() - self._last_progress > self._stall_s:
            self.fail(JobFailed(f"Triton gave no reply for {self._stall_s:g} s"))
        if self._failure is not None:
            raise self._failure

    def close(self) -> HarnessCounters:
        """Send nothing more, and say when the tenant was under load. Requests in flight are still answered."""
        with self._lock:
            now = time.monotonic()
            self._end_idle_time(now)
            self._stop_filler()
            self._closed = True
            self._wake_sender.notify()
            counters = self._counters
            return HarnessCounters(
                loaded_from=counters.loaded_from + self._wall_clock_offset_s,
                first_query=counters.first_query + self._wall_clock_offset_s,
                last_reply=counters.last_timed_reply + self._wall_clock_offset_s,
                loaded_until=now + self._wall_clock_offset_s,
                longest_idle_s=counters.longest_idle_s,
                filler_before=counters.untimed_before_first_query,
                filler_after=counters.untimed_samples - counters.untimed_before_first_query,
                samples=counters.timed_samples,
                requests=counters.timed_requests,
            )

    # The sending thread

    def _requests(self) -> Iterator[bytes]:
        """Each request to send, with its inputs already in shared memory. It ends when the pipeline is closed."""
        try:
            while True:
                work = self._wait_for_slot_and_batch()
                if work is None:
                    return
                slot, (ids, samples) = work
                if isinstance(samples, SampleRange):
                    yield self._request_in_place(slot, ids, samples)
                else:
                    yield self._gathered_request(slot, ids, samples)
        except Exception as error:  # gRPC would only cancel the stream and hide the cause
            self.fail(JobFailed.from_error(error, f"the harness could not send a batch: {error!r}"))

    def _request_in_place(self, slot: int, ids: Sequence[int], samples: SampleRange) -> bytes:
        request = self._slots.request(slot, len(ids), samples.length)
        self._in_flight[slot] = (ids, samples.indices, request)
        return request.message_without_inputs + samples.inputs_message

    def _gathered_request(self, slot: int, ids: Sequence[int], indices: Array) -> bytes:
        request = self._slots.request(slot, len(ids), self._library.padded_length(indices))
        self._library.copy_batch(indices, into=request.inputs)
        self._in_flight[slot] = (ids, indices, request)
        return request.message

    def _wait_for_slot_and_batch(self) -> tuple[int, _Batch] | None:
        """Take a free slot and the next batch, as soon as there are both. None once the pipeline is closed."""
        with self._lock:
            while not self._closed:
                now = time.monotonic()
                timeout_s = None
                if self._free_slots and self._sending_filler:
                    timeout_s = self._add_due_filler(now)
                batch = self._take_batch(now) if self._free_slots else None
                if batch is not None:
                    self._end_idle_time(now)
                    return self._free_slots.pop(), batch
                self._wake_sender.wait(timeout_s)
        return None

    # The receiving thread

    def _receive_replies(self, replies: Iterator[Any]) -> None:
        try:
            for reply in replies:
                self._handle_reply(reply)
            if not self._closed:
                self.fail(JobFailed("Triton closed the stream"))
        except JobFailed as error:
            self.fail(error)
        except grpc.RpcError as error:
            self.fail(JobFailed(f"the connection to Triton broke: {error.details()}"))
        except Exception as error:
            self.fail(JobFailed.from_error(error, f"the harness could not read a reply: {error!r}"))

    def _handle_reply(self, reply: Any) -> None:
        if reply.error_message:
            raise JobFailed(f"a request failed: {reply.error_message}")
        slot = int(reply.infer_response.id)
        ids, indices, request = self._in_flight.pop(slot)
        shapes = {output.name: list(output.shape) for output in reply.infer_response.outputs}
        if not request.output_shapes.items() <= shapes.items():
            raise JobFailed(f"a reply had the shapes {shapes}, not {request.output_shapes}")

        is_timed = ids[0] != _UNTIMED_ID
        if is_timed:
            self._responder.respond(ids, indices, request.outputs)
        self._references.compare(indices, request.outputs)  # afterwards, so that it adds no latency

        with self._lock:
            now = time.monotonic()
            self._free_slot(slot, now)
            if is_timed:
                self._count_timed_reply(len(ids), now)
            else:
                self._counters.untimed_samples += len(ids)
            self._wake_sender.notify()

    # With the lock held

    def _add(self, ids: list[int], indices: list[int], now: float) -> None:
        if self._passes is None:
            self._backlog.add(ids, indices, now)
        else:
            self._passes.add(ids, indices, now)

    def _waiting_samples(self) -> int:
        return len(self._backlog) + len(self._passes or ())

    def _take_batch(self, now: float) -> _Batch | None:
        """The whole passes go first, and then the samples that must be gathered."""
        if self._passes is not None:
            in_place = self._passes.take(now)
            if in_place is not None:
                return in_place
        if not self._backlog:
            return None
        ids, indices = self._backlog.take(self._batch_size, now)
        return ids, np.frombuffer(indices, np.int32)

    def _free_slot(self, slot: int, now: float) -> None:
        # If the whole tenant was frozen, `raise_if_failed` was too, and only the late reply shows the stall.
        silence_s = now - self._last_progress
        if silence_s > self._stall_s:
            raise JobFailed(f"Triton gave no reply for {silence_s:.0f} s")
        self._last_progress = now
        self._free_slots.append(slot)
        if len(self._free_slots) == self._slot_count:
            self._counters.idle_since = now

    def _count_timed_reply(self, samples: int, now: float) -> None:
        counters = self._counters
        counters.last_timed_reply = now
        counters.timed_requests += 1
        counters.timed_samples += samples
        self._unanswered_samples -= samples
        if self._all_queries_issued and self._unanswered_samples == 0:
            self._resume_filler()

    def _end_idle_time(self, now: float) -> None:
        counters = self._counters
        if counters.idle_since is not None:
            counters.longest_idle_s = max(counters.longest_idle_s, now - counters.idle_since)
            counters.idle_since = None
            self._last_progress = now

    def _add_due_filler(self, now: float) -> float | None:
        """Returns the seconds until more is due, or None if only a reply can make it so."""
        requests_in_flight = self._slot_count - len(self._free_slots)
        indices = self._filler.due_samples(now, self._waiting_samples(), requests_in_flight)
        if indices:
            self._add_untimed(indices, now)
        if self._filler.next_arrival is None:
            return None
        return self._filler.next_arrival - now

    def _add_untimed(self, indices: list[int], now: float) -> None:
        self._add([_UNTIMED_ID] * len(indices), indices, now)

    def _resume_filler(self) -> None:
        self._sending_filler = True
        self._filler.resume(time.monotonic())
        self._wake_sender.notify()

    def _stop_filler(self) -> None:
        self._sending_filler = False
        self._backlog.clear()
        if self._passes is not None:
            self._passes.clear()


def _backlog_for(job: InferenceJob, library: SampleLibrary) -> Backlog:
    if library.lengths is None:
        return Backlog()
    bound_s = (job.loadgen.latency_bound_ms or math.inf) / 1000
    return BacklogByLength(library.lengths, age_limit_s=bound_s * _GROUPING_SHARE_OF_BOUND)
