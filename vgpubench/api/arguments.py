"""Checks and converts what a program passes to the public functions. For a command, its parser has done that."""

import contextlib
import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from vgpubench.errors import InputError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

AnyPath = str | os.PathLike[str]

_WORDS_BY_TYPE: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    Mapping: "a dictionary",
    Iterable: "a list of them",
}


def checking_arguments(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Pass each of a function's arguments through `checked`, with its annotation."""
    signature = inspect.signature(function)
    annotations = get_type_hints(function)

    @wraps(function)
    def with_checked_arguments(*positional: Parameters.args, **named: Parameters.kwargs) -> Returned:
        call = signature.bind(*positional, **named)
        for name, value in call.arguments.items():
            if name in annotations:
                call.arguments[name] = checked(name, value, annotations[name])
        return function(*call.args, **call.kwargs)

    return with_checked_arguments


def checked(name: str, value: object, annotation: Any) -> Any:
    """The value in Python's plain types. Raises `InputError` if it does not suit the annotation."""
    plain_value = _plain(value)
    if not _suits(plain_value, annotation):
        raise InputError(f"{name} must be {_in_words(annotation)}, not {reprlib.repr(value)}.")
    return plain_value


def expanded_path(path: AnyPath) -> Path:
    """The path with `~` expanded, as a shell would have done."""
    if "\0" in os.fspath(path):
        raise InputError(f"{path!r}: a path cannot hold a NUL character.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - `Path.expanduser` raises for a name such as `~draft.md`


def refuse_fraction(name: str, percent: float) -> None:
    """Refuse a percentage that may have been meant as a fraction, because a row's `ratio` is one."""
    if 0 < percent < 1:
        raise InputError(f"{name} is a percentage, so {percent:g} is ambiguous. Did you mean {100 * percent:g}?")


class RememberedFolder:
    """A folder that is still found after the program has changed its current folder."""

    def __init__(self, path: Path) -> None:
        self._as_named = path
        self._absolute = path.absolute()

    @property
    def path(self) -> Path:
        """The path as it was named, while that leads to the folder. Otherwise, the absolute one."""
        with contextlib.suppress(OSError):
            if self._as_named.samefile(self._absolute):
                return self._as_named
        return self._absolute


def _plain(value: object) -> object:
    """At any depth: paths as text, NumPy's values as Python's, mappings as dictionaries, and other series as lists."""
    if hasattr(value, "tolist"):  # asked in this way so that `layouts` need not load NumPy
        return _plain(value.tolist())
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return value


def _suits(value: object, annotation: Any) -> bool:
    """Whether a plain value is of this type. A dictionary's contents are left to the model that parses them."""
    outer_type = get_origin(annotation) or annotation
    if outer_type is UnionType:
        return any(_suits(value, member) for member in get_args(annotation))
    if outer_type is Iterable:
        (item_type,) = get_args(annotation)
        return isinstance(value, list) and all(_suits(item, item_type) for item in value)
    if isinstance(value, bool):
        return outer_type is bool
    if outer_type is float:
        return isinstance(value, int | float)
    return isinstance(value, outer_type)


def _in_words(annotation: Any) -> str:
    """Such as `text or a path`."""
    members = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    words = []
    for member in members:
        outer_type = get_origin(member) or member
        if outer_type is not NoneType:
            words.append(_WORDS_BY_TYPE.get(outer_type, f"a {outer_type.__name__}"))
    return " or ".join(words)
