"""Reads YAML into lists, dictionaries and text, and remembers each value's line.

Every scalar stays text. The model that receives it knows whether it is a number, so nothing
is retyped by YAML's own guesses (`no`, `010`, `TRUE`).
"""

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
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
"""The keys and list positions that lead to a value, such as `("tenants", 0, "profile")`."""

_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = (":str", ":int", ":float", ":bool", ":seq", ":map")
_MERGE_KEY = "<<"
_UNSEEN_CHARACTER = re.compile("[\x00-\x1f\x7f-\xa0\u2028\u2029]")
"""Control characters, and the no-break space that a backslash makes of an underscore."""
_BACKSLASH_PROBLEM = (
    "in double quotes a backslash starts an escape, such as \\n. "
    "For a Windows user or path, use single quotes, as in 'CORP\\alice'."
)
_KEY_WITHOUT_SPACE = re.compile(r"[ -]*[a-z_]+:[\w.-]+$")
_PLAIN_KEY = re.compile(r"[ -]*[a-z_]+:( [^'\"\[{]*)?$")
_QUOTE_IT = "If it is text, put it in single quotes."


@dataclass(frozen=True)
class _Node:
    """A value and its line. A mapping's value has the line of its key."""

    value: "str | list[_Node] | dict[str, _Node] | None"
    line: int
    size: int = 1
    """How many values it holds once aliases are expanded."""
    depth: int = 0
    """How many levels of lists and mappings it has."""

    def child(self, step: str | int) -> "_Node | None":
        """The value with this key or at this position, if there is one."""
        if isinstance(self.value, dict) and isinstance(step, str):
            return self.value.get(step)
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            return self.value[step]
        return None

    def without_lines(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.without_lines() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.without_lines() for node in self.value]
        return self.value


@dataclass(frozen=True)
class Document:
    """A YAML file's contents."""

    path: Path
    root: _Node

    @property
    def data(self) -> Any:
        """The contents as dictionaries, lists, text and None."""
        return self.root.without_lines()

    def message(self, location: Location, problem: str) -> str:
        """The problem after `file:line:`. For a value that is missing, the line is that of the nearest parent."""
        node = self.root
        for step in location:
            child = node.child(step)
            if child is None:
                break
            node = child
        return f"{self.path}:{node.line}: {problem}"


def read_document(path: Path) -> Document:
    """Read a YAML file. Every error names the file and the line."""
    lines = [line.rstrip(" \t") for line in read_text(path, MAX_BYTES).split("\n")]  # YAML refuses a trailing tab
    text = "\n".join(lines)
    try:
        with warnings.catch_warnings(action="ignore"):
            parser_events = YAML(typ="safe", pure=True).parse(text)
            return Document(path, _TreeBuilder(path, text, parser_events).root())
    except MarkedYAMLError as error:
        line, problem = _syntax_problem(error, lines)
        raise InputError(f"{path}:{line}: {problem}") from None  # YAML's message quotes the line, with any password
    except (YAMLError, AssertionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}:{line}: not valid YAML: {cause}.") from error


def _syntax_problem(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    """A syntax error's line number and wording. White space that cannot be seen gets a message of its own."""
    mark = error.problem_mark or error.context_mark
    number = min(mark.line + 1, len(lines))
    line = lines[number - 1]
    indentation = line.removesuffix(line.lstrip())
    if "\t" in indentation:
        return number, "a tab is used for indentation. YAML needs spaces."
    for suspect in range(max(number - 1, 1), number + 1):  # YAML may notice it only on the next line
        if "\N{NO-BREAK SPACE}" in lines[suspect - 1]:
            return suspect, "a no-break space, as web pages have, is not a space to YAML. Type a plain one."
        if _KEY_WITHOUT_SPACE.match(lines[suspect - 1]):
            return suspect, "a key's colon needs a space after it."
    if (error.problem or "").startswith("expected <block end>") and _PLAIN_KEY.match(line):
        return number, "this line's indentation fits none of the lines above it. Line it up with the keys beside it."
    if "escape" in (error.problem or "") and "double-quoted" in (error.context or ""):
        return number, _BACKSLASH_PROBLEM
    if "tag" in f"{error.problem} {error.context}".split():  # its message would quote what may be a password
        return number, f"a value that starts with ! is a tag, which is not supported. {_QUOTE_IT}"
    if error.context and error.context_mark:
        return number, f"not valid YAML: {error.problem} ({error.context}, from line {error.context_mark.line + 1})."
    return number, f"not valid YAML: {error.problem}."


class _TreeBuilder:
    """Builds nodes from the parser's events, and stops as soon as a file is too deep or its aliases too large."""

    def __init__(self, path: Path, text: str, parser_events: Iterator[Any]) -> None:
        self._path = path
        self._text = text
        self._events = parser_events
        self._anchors: dict[str, _Node] = {}
        self._values_so_far = 0

    def root(self) -> _Node:
        """The file's one document that is not empty, or else an empty mapping."""
        root = None
        for event in self._events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            document = self._node(next(self._events), depth=0)
            if document.value is None:
                continue
            if root is not None:
                raise self._error(document.line, "a second YAML document starts here. Give it its own file.")
            root = document
        return root or _Node({}, line=1)

    def _node(self, event: Any, depth: int) -> _Node:
        """The value that starts with this event."""
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line, depth)
        self._count_values(1, line, depth)
        if event.tag and not str(event.tag).endswith(_PLAIN_TAGS):
            raise self._error(line, f"a value that starts with ! is a tag, which is not supported. {_QUOTE_IT}")
        if isinstance(event, events.ScalarEvent):
            if self._has_unmeant_escape(event):
                raise self._error(line, _BACKSLASH_PROBLEM)
            is_null = event.value in _NULLS and not event.style  # with a style, such as quotes, it is text
            node = _Node(None if is_null else event.value, line)
        elif isinstance(event, events.SequenceStartEvent):
            items = self._list(depth)
            node = _collection(items, items, line)
        else:
            mapping = self._mapping(depth)
            node = _collection(mapping, mapping.values(), line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _has_unmeant_escape(self, scalar: Any) -> bool:
        """Whether a backslash in double quotes has given a character that cannot be seen."""
        as_written = self._text[scalar.start_mark.index : scalar.end_mark.index]
        return scalar.style == '"' and "\\" in as_written and _UNSEEN_CHARACTER.search(scalar.value) is not None

    def _alias(self, anchor: str, line: int, depth: int) -> _Node:
        if anchor not in self._anchors:
            raise self._error(line, f"a value that starts with * refers to no finished anchor above it. {_QUOTE_IT}")
        node = self._anchors[anchor]
        self._count_values(node.size, line, depth + node.depth)
        return node

    def _list(self, depth: int) -> list[_Node]:
        return [self._node(event, depth + 1) for event in self._events_until(events.SequenceEndEvent)]

    def _mapping(self, depth: int) -> dict[str, _Node]:
        mapping: dict[str, _Node] = {}
        for event in self._events_until(events.MappingEndEvent):
            key = self._node(event, depth + 1)
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key must be plain text.")
            if key.value in mapping:
                first_line = mapping[key.value].line
                raise self._error(key.line, f"duplicate key {key.value!r}, first set on line {first_line}.")
            value = self._node(next(self._events), depth + 1)
            mapping[key.value] = replace(value, line=key.line)
        return self._merged(mapping)

    def _merged(self, mapping: dict[str, _Node]) -> dict[str, _Node]:
        """The mapping with the keys that its `<<` brings in. Its own keys win, and then the earlier source's."""
        merge = mapping.pop(_MERGE_KEY, None)
        if merge is None:
            return mapping
        sources = merge.value if isinstance(merge.value, list) else [merge]
        for source in sources:
            if not isinstance(source.value, dict):
                raise self._error(merge.line, "`<<` must merge a mapping or a list of mappings.")
            mapping = source.value | mapping
        return mapping

    def _events_until(self, end: type[events.Event]) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, end):
                return
            yield event

    def _count_values(self, count: int, line: int, depth: int) -> None:
        """Add values that reach down to `depth`, and refuse the file if that passes a limit."""
        self._values_so_far += count
        if depth > MAX_DEPTH:
            raise self._error(line, f"nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._values_so_far > MAX_VALUES:
            raise self._error(line, f"more than the limit of {MAX_VALUES} values, with aliases expanded.")

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path}:{line}: {problem}")


def _collection(value: list[_Node] | dict[str, _Node], children: Collection[_Node], line: int) -> _Node:
    size = 1 + sum(child.size for child in children)
    depth = 1 + max((child.depth for child in children), default=0)
    return _Node(value, line, size, depth)
