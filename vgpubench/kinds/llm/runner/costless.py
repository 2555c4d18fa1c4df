"""A server of the OpenAI completions API that computes nothing, and so shows the harness's ceiling.

    python -m vgpubench.kinds.llm.runner.costless --port 8000

Each token is an event of its own, of the size of a real engine's. A reply's events are all sent at once.
"""

import argparse
import asyncio
import functools
from http import HTTPStatus
from typing import cast

import httptools
import msgspec
import uvloop

from vgpubench.kinds.common.runner.ports import LOOPBACK

MODULE = "vgpubench.kinds.llm.runner.costless"
MODEL_NAME = "costless"
TOKEN_TEXT = " token"

_LISTEN_BACKLOG = 4096
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_STREAM_END = b"0\r\n\r\n"


class _Request(msgspec.Struct):
    prompt: list[int] | str
    """Token ids, or text in which each word counts as a token."""
    max_tokens: int = 16


_decode_request = msgspec.json.Decoder(_Request).decode


class CostlessConnection(asyncio.Protocol):
    """One client's connection. The methods whose names begin with `on_` are called by the HTTP parser."""

    def __init__(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._path = b""
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._transport.close()

    def on_url(self, part: bytes) -> None:
        self._path += part

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._transport.write(_reply_to(self._path, self._body))
        self._path = b""
        self._body = b""
        if not self._parser.should_keep_alive():
            self._transport.close()


def _reply_to(path: bytes, body: bytes) -> bytes:
    if path == b"/v1/completions":
        return _completion(body)
    if path == b"/v1/models":
        return _json_reply(HTTPStatus.OK, {"object": "list", "data": [{"id": MODEL_NAME, "object": "model"}]})
    if path == b"/health":
        return _json_reply(HTTPStatus.OK, {"status": "ok"})
    return _json_reply(HTTPStatus.NOT_FOUND, {"error": {"message": "there is nothing at this path"}})


def _completion(body: bytes) -> bytes:
    try:
        request = _decode_request(body)
    except msgspec.DecodeError as error:
        return _json_reply(HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}})
    prompt = request.prompt
    input_tokens = len(prompt.split()) if isinstance(prompt, str) else len(prompt)
    tokens = _token_event(finish_reason=None) * (request.max_tokens - 1) + _token_event(finish_reason="length")
    return _STREAM_HEAD + tokens + _last_events(input_tokens, request.max_tokens)


@functools.cache
def _token_event(finish_reason: str | None) -> bytes:
    return _event(choices=[{"index": 0, "text": TOKEN_TEXT, "logprobs": None, "finish_reason": finish_reason}])


@functools.lru_cache(maxsize=16384)
def _last_events(input_tokens: int, output_tokens: int) -> bytes:
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens_details": {"cached_tokens": 0},
    }
    return _event(choices=[], usage=usage) + _http_chunk(b"data: [DONE]\n\n") + _STREAM_END


def _event(**fields: object) -> bytes:
    envelope = {"id": f"cmpl-{'0' * 32}", "object": "text_completion", "created": 1_700_000_000, "model": MODEL_NAME}
    return _http_chunk(b"data: %s\n\n" % msgspec.json.encode(envelope | fields))


def _http_chunk(content: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(content), content)


def _json_reply(status: HTTPStatus, document: object) -> bytes:
    body = msgspec.json.encode(document)
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


async def _serve(port: int) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(CostlessConnection, LOOPBACK, port, backlog=_LISTEN_BACKLOG)
    await server.serve_forever()


def main() -> None:
    """Serve until killed."""
    parser = argparse.ArgumentParser(prog=f"python -m {MODULE}", description="Streams tokens at no cost.")
    parser.add_argument("--port", type=int, required=True, help=f"it listens on {LOOPBACK}")
    uvloop.run(_serve(parser.parse_args().port))


if __name__ == "__main__":
    main()
