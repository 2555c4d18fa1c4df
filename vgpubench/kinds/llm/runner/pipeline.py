"""Carries LoadGen's queries to the engine, and tells LoadGen of their first and last tokens.

This code runs for every request, so `make bench` should follow any change.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import mlperf_loadgen as lg
import uvloop

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.common.runner.filler import Filler
from vgpubench.kinds.common.runner.ports import LOOPBACK
from vgpubench.kinds.llm.runner.connection import Connection
from vgpubench.kinds.llm.runner.job import LlmJob
from vgpubench.kinds.llm.runner.requests import Request, Requests
from vgpubench.kinds.llm.runner.stream import Stream

_UNTIMED_ID = 0
"""The response id of a request that is not LoadGen's. LoadGen's ids are addresses, so never 0."""
_OFFLINE_DEPTH = 2
"""Offline has this many times `sequences` in flight. All sequences can end in one step, and the engine's next batch
must not depend on how fast we replace them."""
_OFFLINE_FILLER_DEPTH = 1.25
"""The same for its filler. That keeps the engine as busy, and drains sooner."""
_SERVER_QUEUE = 1024
"""In Server mode this many may wait in the engine's queue. Any further ones wait here, and LoadGen times that too."""

Result = TypeVar("Result")


@dataclass
class Counters:
    """What the pipeline has carried so far. Times are on the monotonic clock, and 0 until they have come."""

    loaded_from: float = 0
    first_query: float = 0
    last_timed_reply: float = 0
    last_untimed_reply: float = 0
    idle_since: float | None = None
    """Since when the engine has had no request. None while it has one."""
    longest_idle_s: float = 0
    untimed_replies: int = 0
    """Since the filler started."""
    sent_requests: int = 0
    timed_requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int | None = None
    most_cached_tokens: int = 0
    """Of one request. Like the three counts before it, it is of the timed requests."""


class Pipeline:
    """LoadGen's system under test. One thread does all its work, in an event loop, and the others hand theirs to it.

    Filler is sent until LoadGen's first query, and again once its last is answered.
    """

    streams_tokens = True

    def __init__(self, job: LlmJob, requests: Requests, library_size: int, port: int) -> None:
        self._requests = requests
        self._port = port
        self._stall_s = job.stall_s
        self._timed_limit = _in_flight_limit(job, _OFFLINE_DEPTH)
        self._filler_limit = _in_flight_limit(job, _OFFLINE_FILLER_DEPTH)
        self._filler = Filler(job.loadgen, library_size, batch_size=1)

        self._backlog: deque[tuple[int, int]] = deque()
        """The response id and the library index of each sample that waits."""
        self._in_flight: dict[Stream, int] = {}
        """With each one's response id."""
        self._without_first_token: set[Stream] = set()
        """Of LoadGen's."""
        self._free_connections: list[Connection] = []
        self._connecting: set[asyncio.Task[None]] = set()
        self._filler_timer: asyncio.TimerHandle | None = None
        self._sending_filler = False
        self._all_queries_issued = False
        self._unanswered_samples = 0
        """Of LoadGen's."""
        self._last_progress = time.monotonic()
        """When the engine last sent a token, or was given work after it had none."""
        self._failure: JobFailed | None = None
        self.counters = Counters()

        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(self._note_exception)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def issue_queries(self, ids: list[int], indices: list[int]) -> None:
        """Take samples from LoadGen. The first ones displace the filler."""
        self._loop.call_soon_threadsafe(self._add_timed, ids, indices, time.monotonic())

    def flush_queries(self) -> None:
        """Learn that LoadGen has issued its last query."""
        self._loop.call_soon_threadsafe(self._note_last_query)

    def send_untimed(self, request: Request) -> Stream:
        """Send one request, without LoadGen. Its stream is whole once the pipeline is idle."""
        return self._in_loop(lambda: self._send(request, _UNTIMED_ID))

    def start_filler(self) -> None:
        """Put the tenant under load."""
        self._in_loop(self._begin_load)

    def pause_filler(self) -> None:
        """Send no more filler until LoadGen's last query is answered."""
        self._in_loop(self._stop_filler)

    def filler_samples_answered(self) -> int:
        """How many since `start_filler`."""
        return self.counters.untimed_replies

    def is_idle(self) -> bool:
        """Whether no sample is waiting or in flight."""
        return not self._backlog and not self._in_flight

    def fail(self, failure: JobFailed) -> None:
        """Note a failure for `raise_if_failed`, from any thread. The first one is kept, as it causes the others."""
        if self._failure is None:
            self._failure = failure

    def raise_if_failed(self) -> None:
        """Raise `JobFailed` if a request has failed, or if the engine has stalled."""
        if self._in_flight and time.monotonic() - self._last_progress > self._stall_s:
            self.fail(JobFailed(f"the engine sent no token for {self._stall_s:g} s"))
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        """Send nothing more. The `counters` of the load and of LoadGen's queries are final."""
        self._in_loop(self._end_load)

    def _in_loop(self, work: Callable[[], Result]) -> Result:
        """Have the loop's thread do something, and wait for it."""
        done: Future[Result] = Future()

        def work_and_tell() -> None:
            try:
                done.set_result(work())
            except Exception as error:
                done.set_exception(error)

        self._loop.call_soon_threadsafe(work_and_tell)
        return done.result()

    # On the loop's thread, called by the connections

    def stream_advanced(self, stream: Stream) -> None:
        """Tell LoadGen if this is the stream's first text."""
        # If the whole tenant was frozen, `raise_if_failed` was too, and only the late token shows the stall.
        now = time.monotonic()
        silence_s = now - self._last_progress
        if silence_s > self._stall_s:
            raise JobFailed(f"the engine sent no token for {silence_s:.0f} s")
        self._last_progress = now
        if stream.texts and stream in self._without_first_token:
            self._complete_first_token(stream)

    def stream_ended(self, stream: Stream, free_connection: Connection | None) -> None:
        """Tell LoadGen, and send whatever waits."""
        now = time.monotonic()
        if self._in_flight[stream] == _UNTIMED_ID:
            self.counters.last_untimed_reply = now
            self.counters.untimed_replies += 1
        else:
            self._complete(stream, now)
        del self._in_flight[stream]
        if not self._in_flight:
            self.counters.idle_since = now
        if free_connection is not None:
            self._free_connections.append(free_connection)
        self._resume_filler_after_last_query()
        # Not at once: while a thousand connections stay busy, the loop reads them and leaves LoadGen's queries waiting.
        self._loop.call_soon(self._send_waiting)

    def stream_unsent(self, stream: Stream) -> None:
        """Send its request on a new connection."""
        self._connect_for(stream)

    # On the loop's thread

    def _add_timed(self, ids: list[int], indices: list[int], issued: float) -> None:
        if not self.counters.first_query:
            self.counters.first_query = issued
            self._stop_filler()
        self._unanswered_samples += len(ids)
        self._backlog.extend(zip(ids, indices, strict=True))
        self._send_waiting()

    def _note_last_query(self) -> None:
        self._all_queries_issued = True
        self._resume_filler_after_last_query()
        self._send_waiting()

    def _send_waiting(self) -> None:
        """Send from the backlog, and whatever filler is due, for as long as more may be in flight."""
        limit = self._filler_limit if self._sending_filler else self._timed_limit
        while len(self._in_flight) < limit:
            if self._sending_filler and not self._backlog:
                self._add_due_filler()
            if not self._backlog:
                return
            response_id, index = self._backlog[0]
            self._send(self._requests.unique(index), response_id)
            self._backlog.popleft()  # only now, so that `is_idle` is right at every moment

    def _send(self, request: Request, response_id: int) -> Stream:
        stream = Stream(request)
        if not self._in_flight:
            self._end_idle_time(time.monotonic())
        self._in_flight[stream] = response_id
        if response_id != _UNTIMED_ID:
            self._without_first_token.add(stream)
        self.counters.sent_requests += 1

        while self._free_connections:
            connection = self._free_connections.pop()
            if connection.is_open:
                connection.send(stream)
                return stream
        self._connect_for(stream)
        return stream

    def _connect_for(self, stream: Stream) -> None:
        task = self._loop.create_task(self._connect(stream))
        self._connecting.add(task)  # the loop itself holds only a weak reference
        task.add_done_callback(self._connecting.discard)

    async def _connect(self, stream: Stream) -> None:
        connection = Connection(f"{LOOPBACK}:{self._port}", self, stream)
        try:
            await self._loop.create_connection(lambda: connection, LOOPBACK, self._port)
        except OSError as error:
            self.fail(JobFailed.from_error(error, f"the harness could not connect to the engine: {error.strerror}"))

    def _complete_first_token(self, stream: Stream) -> None:
        lg.FirstTokenComplete([lg.QuerySampleResponse(self._in_flight[stream], 0, 0)])
        self._without_first_token.remove(stream)

    def _complete(self, stream: Stream, now: float) -> None:
        request = stream.request  # the stream has confirmed its lengths
        if stream in self._without_first_token:  # none of its tokens had any text
            self._complete_first_token(stream)
        lg.QuerySamplesComplete([lg.QuerySampleResponse(self._in_flight[stream], 0, 0, request.output_tokens)])
        self._unanswered_samples -= 1

        counters = self.counters
        counters.last_timed_reply = now
        counters.timed_requests += 1
        counters.input_tokens += request.input_tokens
        counters.output_tokens += request.output_tokens
        cached_tokens = stream.cached_tokens
        if cached_tokens is not None:
            counters.cached_tokens = (counters.cached_tokens or 0) + cached_tokens
            counters.most_cached_tokens = max(counters.most_cached_tokens, cached_tokens)

    def _begin_load(self) -> None:
        self.counters = Counters(loaded_from=time.monotonic(), sent_requests=self.counters.sent_requests)
        self._resume_filler()
        self._send_waiting()

    def _end_load(self) -> None:
        self._all_queries_issued = False  # so that no reply resumes the filler
        self._stop_filler()
        if not self._in_flight:
            self._end_idle_time(time.monotonic())

    def _end_idle_time(self, now: float) -> None:
        counters = self.counters
        self._last_progress = now
        if counters.idle_since is not None:
            counters.longest_idle_s = max(counters.longest_idle_s, now - counters.idle_since)
            counters.idle_since = None

    def _add_due_filler(self) -> None:
        now = time.monotonic()
        self._add_untimed(self._filler.due_samples(now, len(self._backlog), len(self._in_flight)))
        if self._filler.next_arrival is not None and self._filler_timer is None:
            self._filler_timer = self._loop.call_later(self._filler.next_arrival - now, self._filler_is_due)

    def _add_untimed(self, indices: Iterable[int]) -> None:
        self._backlog.extend((_UNTIMED_ID, index) for index in indices)

    def _filler_is_due(self) -> None:
        self._filler_timer = None
        self._send_waiting()

    def _resume_filler_after_last_query(self) -> None:
        if self._all_queries_issued and self._unanswered_samples == 0 and not self._sending_filler:
            self._resume_filler()

    def _resume_filler(self) -> None:
        self._sending_filler = True
        self._filler.resume(time.monotonic())

    def _stop_filler(self) -> None:
        self._sending_filler = False
        self._backlog.clear()
        if self._filler_timer is not None:
            self._filler_timer.cancel()
            self._filler_timer = None

    def _note_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """The loop would only log an exception, and the job would then wait for its deadline."""
        error = context.get("exception") or RuntimeError(context["message"])
        if not isinstance(error, JobFailed):
            error = JobFailed.from_error(error, f"the harness failed: {error!r}")
        self.fail(error)


def _in_flight_limit(job: LlmJob, offline_depth: float) -> int:
    """The most requests that the engine is given at once."""
    sequences = job.serving.sequences
    if job.loadgen.mode == "server":
        return sequences + _SERVER_QUEUE
    return math.ceil(sequences * offline_depth)
