"""One HTTP connection to the engine, which carries one streamed completion after another.

httptools parses the replies. This code runs for every token, so `make bench` should follow any change.
"""

import asyncio
from http import HTTPStatus
from typing import Protocol, cast

import httptools

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.llm.runner.stream import Stream, error_message

_REQUEST_HEAD = (
    b"POST /v1/completions HTTP/1.1\r\n"
    b"Host: %s\r\n"
    b"Accept: text/event-stream\r\n"
    b"Content-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n"
)


class Listener(Protocol):
    """Is told what becomes of a connection's stream."""

    def stream_advanced(self, stream: Stream) -> None:
        """More of its tokens have come."""

    def stream_ended(self, stream: Stream, free_connection: "Connection | None") -> None:
        """It is whole. The connection is None if it cannot carry another."""

    def stream_unsent(self, stream: Stream) -> None:
        """The engine closed an idle connection just as its request set out, so it needs another."""

    def fail(self, failure: JobFailed) -> None:
        """It has failed."""


class Connection(asyncio.Protocol):
    """Sends its first request as soon as it is made. The parser calls the methods whose names begin with `on_`."""

    def __init__(self, address: str, listener: Listener, first_stream: Stream) -> None:
        self._address = address.encode()
        self._listener = listener
        self._parser = httptools.HttpResponseParser(self)
        self._stream: Stream | None = first_stream
        self._body_parts: list[bytes] = []
        self._status = 0
        """That of the reply's head, or 0 until it has come."""
        self._reply_began = False
        self._reply_ended = False
        self._keeps_alive = False
        """Whether the last reply has left the connection open."""
        self.is_open = False

    def send(self, stream: Stream) -> None:
        """Send the stream's request. The connection must be open and free."""
        self._stream = stream
        self._status = 0
        self._reply_began = False
        self._reply_ended = False
        body = stream.request.body
        self._transport.write(_REQUEST_HEAD % (self._address, len(body)) + body)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert self._stream is not None
        self._transport = cast(asyncio.Transport, transport)
        self.is_open = True
        self.send(self._stream)

    def data_received(self, data: bytes) -> None:
        self._reply_began = True
        try:
            self._parser.feed_data(data)
            if self._stream is not None:
                self._read_reply(self._stream)
        except httptools.HttpParserError as error:
            self._listener.fail(JobFailed(f"the engine's reply is not HTTP: {error}"))
        except JobFailed as error:
            self._listener.fail(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        stream = self._stream
        if stream is None:
            return
        if self._keeps_alive and not self._reply_began:
            self._listener.stream_unsent(stream)
            return
        # A reply that states no length ends with its connection.
        if not stream.is_done and self._status in (0, HTTPStatus.OK):
            self._listener.fail(JobFailed("the engine broke off a stream"))
            return
        self._keeps_alive = False
        try:
            self._end_reply(stream)
        except JobFailed as error:
            self._listener.fail(error)

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, part: bytes) -> None:
        self._body_parts.append(part)

    def on_message_complete(self) -> None:
        self._reply_ended = True
        self._keeps_alive = self._parser.should_keep_alive()

    def _read_reply(self, stream: Stream) -> None:
        if self._status == HTTPStatus.OK:
            chunks_before = stream.chunks
            stream.feed(b"".join(self._body_parts))
            self._body_parts.clear()
            if stream.chunks > chunks_before:
                self._listener.stream_advanced(stream)
        if self._reply_ended:
            self._end_reply(stream)

    def _end_reply(self, stream: Stream) -> None:
        self._stream = None
        if self._status != HTTPStatus.OK:
            raise JobFailed(f"a request failed with status {self._status}: {error_message(b''.join(self._body_parts))}")
        stream.raise_unless_whole()
        if not self._keeps_alive:
            self._transport.close()
        self._listener.stream_ended(stream, self if self._keeps_alive else None)
