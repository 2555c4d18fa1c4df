"""Reads YAML into lists, dictionaries and text, and remembers each value's line.

Every scalar stays text. The model that receives it knows whether it is a number, so nothing
is retyped by YAML's own guesses (`no`, `010`, `TRUE`).
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from vgpubench.errors import InputError
from vgpubench.text import read_text

MAX_BYTES = 128 * 1024
MAX_DEPTH = 20
MAX_VALUES = 5000

Location = tuple[str | int, ...]

_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class _Node:
    value: "str | list[_Node] | dict[str, _Node] | None"
    line: int
    size: int = 1
    """How many values it holds once aliases are expanded."""
    depth: int = 0


@dataclass(frozen=True)
class Document:
    path: Path
    root: _Node

    @property
    def data(self) -> Any:
        return _plain(self.root)

    def message(self, location: Location, problem: str) -> str:
        node = self.root
        for step in location:
            if isinstance(node.value, dict) and step in node.value:
                node = node.value[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
            else:
                break
        return f"{self.path}:{node.line}: {problem}"


def read_document(path: Path) -> Document:
    text = read_text(path, MAX_BYTES)
    lines = [line.rstrip(" \t") for line in text.split("\n")]
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = YAML(typ="safe", pure=True).parse("\n".join(lines))
            return Document(path, _Reader(path, parsed).document())
    except MarkedYAMLError as error:
        raise InputError(f"{path}:{_syntax_problem(error, lines)}") from error
    except (YAMLError, AssertionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InputError(f"{path}:{line}: not valid YAML: {str(error).splitlines()[0]}.") from error


def _syntax_problem(error: MarkedYAMLError, lines: list[str]) -> str:
    number = min((error.problem_mark or error.context_mark).line, len(lines) - 1)
    line = lines[number]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return f"{number + 1}: a tab is used for indentation. YAML needs spaces."
    for near in range(max(number - 1, 0), number + 1):  # YAML may notice it only on the next line
        if "\N{NO-BREAK SPACE}" in lines[near]:
            return f"{near + 1}: a no-break space, as web pages have, is not a space to YAML. Type a plain one."
    opened = error.context_mark
    context = f" ({error.context}, from line {opened.line + 1})" if error.context and opened else ""
    return f"{number + 1}: not valid YAML: {error.problem}{context}."


class _Reader:
    def __init__(self, path: Path, parsed: Iterator[Any]) -> None:
        self._path = path
        self._events = parsed
        self._anchors: dict[str, _Node] = {}
        self._count = 0

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path}:{line}: {problem}")

    def document(self) -> _Node:
        roots = []
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                root = self._node(next(self._events), depth=0)
                if root.value is not None:
                    roots.append(root)
            if len(roots) > 1:
                raise self._error(roots[1].line, "a second YAML document starts here. Give it its own file.")
        return roots[0] if roots else _Node({}, 1)

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"*{event.anchor} refers to no finished anchor above it.")
            node = self._anchors[event.anchor]
            self._within_limits(line, depth + node.depth, node.size)
            return node
        self._within_limits(line, depth, 1)
        if event.tag and not str(event.tag).endswith((":str", ":int", ":float", ":bool", ":seq", ":map")):
            raise self._error(line, f"the tag {event.tag} is not supported.")
        if isinstance(event, events.ScalarEvent):
            node = _Node(None if not event.style and event.value in _NULLS else event.value, line)
        else:
            value = self._list(depth) if isinstance(event, events.SequenceStartEvent) else self._map(depth)
            parts = list(value.values()) if isinstance(value, dict) else value
            size, height = sum(p.size for p in parts), max((p.depth for p in parts), default=0)
            node = _Node(value, line, 1 + size, 1 + height)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _within_limits(self, line: int, depth: int, added: int) -> None:
        self._count += added
        if depth > MAX_DEPTH:
            raise self._error(line, f"nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._count > MAX_VALUES:
            raise self._error(line, f"more than the limit of {MAX_VALUES} values, with aliases expanded.")

    def _list(self, depth: int) -> list[_Node]:
        items = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._node(event, depth + 1))
        return items

    def _map(self, depth: int) -> dict[str, _Node]:
        own: dict[str, _Node] = {}
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            key = self._node(event, depth + 1)
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key must be plain text.")
            if key.value in own:
                first = own[key.value].line
                raise self._error(key.line, f"duplicate key {key.value!r}, first set on line {first}.")
            value = self._node(next(self._events), depth + 1)
            own[key.value] = _Node(value.value, key.line, value.size, value.depth)
        if (merge := own.pop("<<", None)) is not None:
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise self._error(merge.line, "`<<` must merge a mapping or a list of mappings.")
                own = source.value | own
        return own


def _plain(node: _Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(value) for key, value in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    return node.value
