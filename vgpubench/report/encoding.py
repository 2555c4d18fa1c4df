"""Turns a report's blocks into JSON, for the templates that are not written in Python."""

import json
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass

from vgpubench.analysis.result import Result
from vgpubench.wording import printable


def as_json(value: object, describe_result: Callable[[Result], object] = lambda _: None) -> str:
    """A dataclass becomes an object whose `type` is the name of its class. Text becomes printable."""

    def plain(part: object) -> object:
        if isinstance(part, str):
            return printable(part)
        if isinstance(part, list | tuple):
            return [plain(item) for item in part]
        if isinstance(part, Result):
            return describe_result(part)
        if is_dataclass(part):
            return plain({"type": type(part).__name__, **vars(part)})
        if isinstance(part, Mapping):
            return {key: plain(item) for key, item in part.items()}
        return part

    return json.dumps(plain(value), ensure_ascii=False, separators=(",", ":"), allow_nan=False)
