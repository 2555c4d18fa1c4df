"""Checks a document against a model, and words what is wrong."""

from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vgpubench.errors import InputError
from vgpubench.spec.document import Document, Location
from vgpubench.spec.fields import Section, nearest

M = TypeVar("M", bound=Section)

_MAX_PROBLEMS = 10
_EXPECTED = {
    "model_type": "keys with values",
    "dict_type": "keys with values",
    "tuple_type": "a list",
    "string_type": "text",
    "path_type": "a path",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


class Located(ValueError):
    """A problem that a model finds with one of its values."""

    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(problem)
        self.location = location


def parse(model: type[M], document: Document) -> M:
    if not document.data and any(field.is_required() for field in model.model_fields.values()):
        raise InputError(document.message((), "the file is empty."))
    try:
        return model.model_validate(document.data, context={"folder": document.path.absolute().parent})
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key is also a missing one, and a list whose items are wrong is also too short.
        misspelt = {p["loc"][:-1] for p in problems if p["type"] == "extra_forbidden"}
        lines = [
            _word(model, document, problem)
            for problem in problems
            if not (problem["type"] == "missing" and problem["loc"][:-1] in misspelt)
            and not (problem["type"] == "too_short" and problem["input"])
        ]
        raise InputError("\n".join(lines[:_MAX_PROBLEMS])) from error


def _word(model: type[Section], document: Document, problem: ErrorDetails) -> str:
    location, kind, value = problem["loc"], problem["type"], problem["input"]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, Located):
        location = (*location, *cause.location)
    key = next((step for step in reversed(location) if isinstance(step, str)), "the file")
    if kind == "extra_forbidden":
        text = f"unknown key {key!r}. {nearest(key, _keys(model, location[:-1]))}"
    elif kind == "missing":
        text = f"the key {key!r} is missing."
    elif cause is not None:
        text = f"{key}: {cause}"
    elif value is None or kind in ("too_short", "string_too_short"):
        text = f"{key} is empty."
    elif kind in _EXPECTED:
        text = f"{key} must be {_EXPECTED[kind]}, not {_shown(value)}."
    else:
        text = f"{key}: {problem['msg'].removeprefix('Input ')}, not {_shown(value)}."
    return document.message(location, text)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return repr(value)[:80]


def _keys(model: type[Section], location: Location) -> list[str]:
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_in(model.model_fields[step].annotation) or model
    return model.known_keys()


def _model_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
