"""Checks a file's or a program's keys against a model, and words what is wrong."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vgpubench.errors import InputError
from vgpubench.spec.document import Document, Location
from vgpubench.spec.fields import Section, nearest
from vgpubench.wording import without_password

Model = TypeVar("Model", bound=Section)

_MAX_PROBLEMS = 10
_MAX_SHOWN_LENGTH = 80
_KEYS_IN_AN_EXAMPLE = 2
_WORDS_WITH_COMMAS = re.compile(r"[\w.-]+(, +[\w.-]+)+")
_EXPECTED = {
    "dict_type": "keys with values",
    "tuple_type": "a list",
    "string_type": "text",
    "path_type": "a path",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
"""By the type of pydantic's error, what the value should have been."""


class Located(ValueError):
    """A problem that a model's validator finds with one of its values. `location` leads from the model to the value."""

    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(problem)
        self.location = location


def parse(model: type[Model], document: Document) -> Model:
    """Build the model from a document, or raise an `InputError` with a `file:line: problem` for each problem."""
    has_required_keys = any(field.is_required() for field in model.model_fields.values())
    if has_required_keys and not document.data:
        raise InputError(document.message((), "the file is empty."))
    try:
        return model.model_validate(document.data, context={"folder": document.path.absolute().parent})
    except ValidationError as error:
        lines = [document.message(location, sentence) for location, sentence in _explain(model, error)]
        raise InputError("\n".join(lines)) from None  # under --debug, pydantic's message would show a password


def parse_keys(model: type[Model], keys: Mapping[str, Any]) -> Model:
    """Build the model from keys that a program gives, or raise an `InputError` with a line for each problem.

    Relative paths start from the current folder.
    """
    try:
        return model.model_validate(dict(keys))
    except ValidationError as error:
        lines = [_after_section(location, sentence) for location, sentence in _explain(model, error)]
        raise InputError("\n".join(lines)) from error


def _explain(model: type[Section], error: ValidationError) -> list[tuple[Location, str]]:
    """The first few problems: where each is, and a sentence about it."""
    explained = []
    for problem in _root_causes(error.errors())[:_MAX_PROBLEMS]:
        location = _location_of(problem)
        explained.append((location, _sentence(model, location, problem)))
    return explained


def _after_section(location: Location, sentence: str) -> str:
    """The sentence after the mapping that it is about, such as `tenants[1]:`. This stands in for a file's line."""
    steps = location[:-1] if location and isinstance(location[-1], str) else location  # the sentence names that key
    section = ""
    for step in steps:
        section += f"[{step}]" if isinstance(step, int) else f".{step}"
    if not section:
        return sentence
    return f"{section.removeprefix('.')}: {sentence}"


def _root_causes(problems: Sequence[ErrorDetails]) -> list[ErrorDetails]:
    """The problems without those that only follow from another."""
    sections_with_unknown_keys = {problem["loc"][:-1] for problem in problems if problem["type"] == "extra_forbidden"}
    sections_with_passwords = {problem["loc"][:-1] for problem in problems if _is_password_key(problem)}
    causes = []
    for problem in problems:
        is_beside_password = problem["loc"][:-1] in sections_with_passwords and not _is_password_key(problem)
        if problem["type"] == "extra_forbidden" and is_beside_password:
            continue  # it may be the password's end, which a comma has cut off
        if problem["type"] == "missing" and problem["loc"][:-1] in sections_with_unknown_keys:
            continue  # a misspelt key is also a missing one
        if problem["type"] == "too_short" and problem["input"]:
            continue  # a list whose items are all wrong is also too short
        causes.append(problem)
    return causes


def _is_password_key(problem: ErrorDetails) -> bool:
    return problem["type"] == "extra_forbidden" and "password" in _last_key(problem["loc"]).lower()


def validators_error(problem: ErrorDetails) -> Exception | None:
    """What one of our validators raised, or None if pydantic found the problem itself."""
    error: Exception | None = problem.get("ctx", {}).get("error")
    return error


def _location_of(problem: ErrorDetails) -> Location:
    error = validators_error(problem)
    if isinstance(error, Located):
        return (*problem["loc"], *error.location)
    return problem["loc"]


def _sentence(model: type[Section], location: Location, problem: ErrorDetails) -> str:
    """A problem in the user's words."""
    key = _last_key(location)
    error_type = problem["type"]
    value = problem["input"]
    own_error = validators_error(problem)
    if error_type == "extra_forbidden":
        section = _section_at(model, location[:-1])
        if "@" in key:  # the end of a password, which a comma has cut off from its URL
            return "a key holds an @. If it is the end of a value with a comma, put that value in single quotes."
        hint = section.misplaced_keys.get(key) or nearest(key, section.known_keys())
        return f"unknown key {without_password(key)!r}. {hint}"
    if error_type == "missing":
        return f"the key {key!r} is missing."
    if _is_list_without_brackets(location, value):
        return f"{key}: a list needs brackets, as in [{value}]."
    if own_error is not None:
        return f"{key}: {_hiding_password(str(own_error), value)}"
    if value is None or error_type in ("too_short", "string_too_short"):
        return f"{key} is empty."
    if error_type == "model_type":
        first_keys = _section_at(model, location).known_keys()[:_KEYS_IN_AN_EXAMPLE]
        return f"{key} must be keys with values, not {_shown(value)}. Its keys include {', '.join(first_keys)}."
    if error_type in _EXPECTED:
        return f"{key} must be {_EXPECTED[error_type]}, not {_shown(value)}."
    requirement = problem["msg"].removeprefix("Input ")
    return f"{key}: {requirement}, not {_shown(value)}."


def _is_list_without_brackets(location: Location, value: object) -> bool:
    """Whether a key that takes a list was given `8, 16`, which YAML reads as one text."""
    is_item = bool(location) and isinstance(location[-1], int)
    return is_item and isinstance(value, str) and _WORDS_WITH_COMMAS.fullmatch(value) is not None


def _hiding_password(sentence: str, value: object) -> str:
    """A validator's sentence, without the password if it quotes a value that holds one."""
    if not isinstance(value, str):
        return sentence
    return sentence.replace(repr(value.strip()), repr(without_password(value.strip())))


def _last_key(location: Location) -> str:
    keys = [step for step in location if isinstance(step, str)]
    return keys[-1] if keys else "the file"


def _shown(value: object) -> str:
    """A wrong value as a message quotes it."""
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, str):
        value = without_password(value)
    return repr(value)[:_MAX_SHOWN_LENGTH]


def _section_at(model: type[Section], location: Location) -> type[Section]:
    """The model of the mapping at this location in a file."""
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            model = _section_in(model.model_fields[step].annotation) or model
    return model


def _section_in(annotation: Any) -> type[Section] | None:
    """The section that a field's type holds, such as `Vm` in `Vm | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    for argument in get_args(annotation):
        section = _section_in(argument)
        if section is not None:
            return section
    return None
