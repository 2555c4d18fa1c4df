"""Reads prompts and their replies from a JSONL or ShareGPT file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.common.json_records import json_records, line_at, lowered_keys, refuse_binary_table
from vgpubench.kinds.llm.keys import LlmPoint
from vgpubench.spec.lab import Lab
from vgpubench.text import read_text

MOST_EXCHANGES = 4096
"""A larger file is sampled at even steps, from its first record to its last."""

_MAX_BYTES = 2**30
"""The usual ShareGPT file has 670 MB."""
_TURNS_KEYS = ("conversations", "conversation", "messages")
_PROMPT_KEYS = ("prompt", "instruction", "question", "input", "text_input", "text", "turns")
_REPLY_KEYS = ("completion", "response", "output", "answer")
_LENGTH_KEYS = ("output_tokens", "output_length", "output_tokens_count", "max_tokens", "max_completion_tokens")
_REPLYING_ROLES = ("gpt", "assistant", "chatgpt", "bard", "bing", "model", "bot")
_ASKING_ROLES = ("human", "user")
_OTHER_ROLES = ("system", "developer", "tool", "function", "function_call", "observation")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Exchange:
    """One prompt, and what the file says of its reply."""

    prompt: str
    reply: str = ""
    reply_tokens: int | None = None


def exchanges_of(point: LlmPoint, lab: Lab) -> list[Exchange] | None:
    """Those of the point's data set. None if its prompts are synthetic."""
    path = named_data(point, lab.datasets)
    return None if path is None else read_exchanges(path)


def read_exchanges(path: Path) -> list[Exchange]:
    """The file's prompts, in its order. Raises `InputError`, with the line, if a record cannot be read."""
    refuse_binary_table(path)
    text = read_text(path, _MAX_BYTES)
    exchanges = []
    step = 1
    seen = 0
    for offset, record in json_records(text, path, "A data set is JSONL or ShareGPT's JSON."):
        try:
            exchange = _exchange(record)
        except ValueError as error:
            raise InputError(f"{path}:{line_at(text, offset)}: {error}") from error
        if not exchange.prompt.strip():
            continue
        if seen % step == 0:
            exchanges.append(exchange)
        seen += 1
        if len(exchanges) > MOST_EXCHANGES:
            exchanges = exchanges[::2]
            step *= 2
    if not exchanges:
        raise InputError(f"{path} has no prompts.")
    return exchanges


def _exchange(record: Any) -> Exchange:
    if isinstance(record, str):
        return Exchange(_text(record))
    if not isinstance(record, dict):
        raise ValueError('a record is an object, such as {"prompt": "...", "output_tokens": 128}.')
    keys = lowered_keys(record)
    if isinstance(keys.get("body"), dict):  # a request of OpenAI's batch API
        keys = lowered_keys(keys["body"])
    reply_tokens = _length(_first(keys, _LENGTH_KEYS))

    turns = _first(keys, _TURNS_KEYS)
    if turns is not None:
        prompt, reply = _first_round(turns)
        return Exchange(prompt, reply, reply_tokens)

    if not any(key in keys for key in (*_TURNS_KEYS, *_PROMPT_KEYS)):
        raise ValueError("this record has no `prompt`, `conversations` or `messages`.")
    prompt = _text(_first(keys, _PROMPT_KEYS))
    if keys.get("instruction") and not keys.get("prompt"):  # Alpaca and Dolly give its subject apart
        prompt = _joined([prompt, _text(_first(keys, ("input", "context")))])
    return Exchange(prompt, _text(_first(keys, _REPLY_KEYS)), reply_tokens)


def _first_round(turns: Any) -> tuple[str, str]:
    """All that a conversation says until the user is first answered, and that answer."""
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise ValueError('a conversation is a list of turns, such as {"from": "human", "value": "..."}.')
    said = []
    has_asked = False
    for turn in turns:
        keys = lowered_keys(turn)
        role = str(_first(keys, ("from", "role"))).strip().lower()
        content = _text(_first(keys, ("value", "content", "text")))
        if role not in (*_ASKING_ROLES, *_REPLYING_ROLES, *_OTHER_ROLES):
            raise ValueError(f"a turn is from {role[:40]!r}, which is not human, user, gpt, assistant or system.")
        if role not in _REPLYING_ROLES:
            said.append(content)
            has_asked = has_asked or role in _ASKING_ROLES
        elif has_asked:
            return _joined(said), content
    return (_joined(said) if has_asked else ""), ""


def _first(keys: dict[str, Any], names: tuple[str, ...]) -> Any:
    """The value of the first of these keys that is neither null nor empty text."""
    for name in names:
        if keys.get(name) not in (None, ""):
            return keys[name]
    return None


def _text(value: Any) -> str:
    """The text in a string, or in a list of parts as chat APIs have them."""
    if value is None:
        return ""
    if isinstance(value, list):
        if any(isinstance(part, int | list) for part in value):
            raise ValueError("a prompt is text, not token ids.")
        return _joined([_text(part) for part in value])
    if isinstance(value, dict):
        return _text(_first(value, ("text", "content", "value")))
    return _LONE_SURROGATE.sub("\ufffd", str(value))


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _length(value: Any) -> int | None:
    if value is None or str(value) == "nan":  # Python writes NaN for a table's empty cell
        return None
    whole_number = re.fullmatch(r"([0-9]{1,9})(\.0)?", str(value).strip())
    if whole_number is None:
        raise ValueError(f"the length of a reply is a whole number, and {str(value)[:40]!r} is not.")
    return int(whole_number[1])
