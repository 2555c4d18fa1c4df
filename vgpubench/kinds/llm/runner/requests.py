"""The bodies of the requests that the harness sends. Pure."""

from typing import NamedTuple

import msgspec

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.llm.runner.job import UNIQUE_TOKENS, Prompt, Prompts

_COMMON_OPTIONS = {"temperature": 0, "ignore_eos": True, "stream": True, "stream_options": {"include_usage": True}}


class Request(NamedTuple):
    """A request for a completion, and the lengths that its reply must confirm."""

    body: bytes
    input_tokens: int
    output_tokens: int


class Requests:
    """Makes requests of the library's prompts, each unlike all that the engine has had before.

    The tokens after the shared prefix spell the request's serial number, with the plain tokens as digits. The lowest
    digit comes first, so a request soon parts from the recent ones, which are those in a cache.
    """

    def __init__(self, prompts: Prompts, options: dict[str, object], first_serial: int) -> None:
        """`options` are further keys of each request. `first_serial` counts the engine's earlier requests."""
        self._options = _COMMON_OPTIONS | options
        self._serial = first_serial
        self._digits = [b"%d" % token for token in dict.fromkeys(prompts.plain_token_ids)]
        self._serial_limit = len(self._digits) ** UNIQUE_TOKENS
        self._templates = [self._template(prompt, prompts.shared_prefix_tokens) for prompt in prompts.library]

    def unique(self, index: int) -> Request:
        """The next request for this prompt of the library."""
        remainder = self._serial
        if remainder >= self._serial_limit:
            raise JobFailed(f"{len(self._digits)} plain tokens are too few to make every request unique")
        self._serial += 1

        digits = []
        for _ in range(UNIQUE_TOKENS):
            remainder, digit = divmod(remainder, len(self._digits))
            digits.append(self._digits[digit])
        before, after, input_tokens, output_tokens = self._templates[index]
        return Request(before + b",".join(digits) + after, input_tokens, output_tokens)

    def unchanged(self, prompt: Prompt) -> Request:
        """A request for exactly this prompt."""
        body = msgspec.json.encode(self._options | {"max_tokens": prompt.output_tokens, "prompt": prompt.token_ids})
        return Request(body, len(prompt.token_ids), prompt.output_tokens)

    def _template(self, prompt: Prompt, shared_tokens: int) -> tuple[bytes, bytes, int, int]:
        """A request's body before and after its unique tokens, and its two lengths."""
        tokens = prompt.token_ids
        if len(tokens) < shared_tokens + UNIQUE_TOKENS:
            raise JobFailed(f"a prompt of {len(tokens)} tokens is too short to be made unique")
        other_keys = msgspec.json.encode(self._options | {"max_tokens": prompt.output_tokens})
        prefix = b"".join(b"%d," % token for token in tokens[:shared_tokens])
        rest = b"".join(b",%d" % token for token in tokens[shared_tokens + UNIQUE_TOKENS :])
        before = other_keys.removesuffix(b"}") + b',"prompt":[' + prefix
        return before, rest + b"]}", len(tokens), prompt.output_tokens
