"""Reads the events of one streamed completion, and checks that it is whole. Pure.

This code runs for every token, so `make bench` should follow any change.
"""

from typing import Any

import msgspec

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.llm.runner.requests import Request

BOS_TOKENS = 1
"""An engine may put this many tokens of its own before a prompt."""

_DATA = b"data:"
_ERROR = b"error:"
"""Older builds of llama.cpp begin an error's line with this."""
_DONE = b"[DONE]"
_MAX_QUOTED_CHARACTERS = 400


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None


class _PromptDetails(msgspec.Struct, gc=False):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct, gc=False):
    completion_tokens: int | None = None
    prompt_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Event(msgspec.Struct, gc=False):
    choices: tuple[_Choice, ...] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None


_decode_event = msgspec.json.Decoder(_Event).decode


class Stream:
    """The reply to one request, as far as it has come."""

    __slots__ = ("_partial_line", "_usage", "chunks", "is_done", "request", "texts")

    def __init__(self, request: Request) -> None:
        self.request = request
        self.texts: list[str] = []
        """Each chunk's text, if it has any. A special token has none, nor has a part of a character."""
        self.chunks = 0
        """The events that carried tokens. One can carry several."""
        self.is_done = False
        """Whether the engine has said that no more follows."""
        self._usage = _Usage()
        self._partial_line = b""

    def feed(self, part: bytes) -> None:
        """Take the next bytes of the reply's body. Raises `JobFailed` at an error, or at what is no completion."""
        lines = (self._partial_line + part).split(b"\n")
        self._partial_line = lines.pop()
        for line in lines:
            if line.startswith(_DATA):
                self._read_event(line[len(_DATA) :])
            elif line.startswith(_ERROR):
                raise JobFailed(f"a request failed: {error_message(line[len(_ERROR) :])}")

    @property
    def cached_tokens(self) -> int | None:
        """The prompt's tokens that came from the engine's cache. None if the engine does not say."""
        details = self._usage.prompt_tokens_details
        return None if details is None else details.cached_tokens

    def raise_unless_whole(self) -> None:
        """Raise `JobFailed` unless the engine has read the whole prompt, and written exactly the tokens asked for."""
        request = self.request
        written = self._usage.completion_tokens
        read = self._usage.prompt_tokens
        if not self.texts and self.chunks < request.output_tokens:
            raise JobFailed("a stream was empty")
        if written is None:
            raise JobFailed(
                "a stream ended without its `usage`, so its tokens cannot be counted. "
                "The engine must honour `stream_options.include_usage`"
            )
        if written != request.output_tokens:
            raise JobFailed(
                f"a stream had {written} tokens, not {request.output_tokens}. The engine must honour `max_tokens` "
                "and `ignore_eos`, and its context must hold the prompt and the reply"
            )
        if read is not None and not 0 <= read - request.input_tokens <= BOS_TOKENS:
            raise JobFailed(f"the engine read {read} tokens of a prompt that has {request.input_tokens}")

    def _read_event(self, content: bytes) -> None:
        try:
            event = _decode_event(content)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if content.strip() != _DONE:
                raise JobFailed(f"a stream had an event that is no completion: {_quoted(content)}") from None
            self.is_done = True
            return
        if event.error is not None or event.object == "error":
            raise JobFailed(f"a request failed: {error_message(content)}")
        if event.choices:
            self.chunks += 1
            text = event.choices[0].text
            if text:
                self.texts.append(text)
        if event.usage is not None:
            self._usage = event.usage


def error_message(body: bytes) -> str:
    """What an engine says in an error's body, on one line. Engines nest their message in different ways."""
    try:
        found = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _quoted(body)
    for key in ("error", "message"):
        if isinstance(found, dict) and key in found:
            found = found[key]
    return _quoted(found.encode() if isinstance(found, str) else body)


def _quoted(text: bytes) -> str:
    return " ".join(text.decode(errors="replace").split())[:_MAX_QUOTED_CHARACTERS]
