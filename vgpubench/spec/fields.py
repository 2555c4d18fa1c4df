"""The base of the file models, and the types of value that people spell in several ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from vgpubench.spec.durations import time_in
from vgpubench.wording import without_password

T = TypeVar("T")

_MAX_SUGGESTIONS = 4


class Section(BaseModel):
    """A mapping in a scenario or lab file."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        protected_namespaces=(),
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    misplaced_keys: ClassVar[Mapping[str, str]] = {}
    """Keys of other sections that are often put here, each with a sentence that says where it belongs."""

    @classmethod
    def known_keys(cls) -> list[str]:
        """The keys from which to suggest the nearest to a misspelt one."""
        return list(cls.model_fields)


def nearest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that names the few valid spellings that begin with this one, or else the nearest, or else all."""
    known = list(known)
    completions = [repr(name) for name in known if wrong and name.lower().startswith(wrong.lower())]
    if 0 < len(completions) <= _MAX_SUGGESTIONS:
        return f"Did you mean {' or '.join(completions)}?"
    matches = get_close_matches(wrong.lower(), known, n=1, cutoff=0.55)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return f"Use one of: {', '.join(known)}."


def choose(text: str, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """The choice that `text` spells, whatever its letter case and separators. Raises `ValueError` if there is none.

    `aliases` gives further spellings, in lower case and without separators.
    """
    choices = list(choices)
    by_spelling = {_normalized(choice): choice for choice in choices}
    by_spelling.update(aliases or {})
    spelling = _normalized(text)
    if spelling not in by_spelling:
        raise ValueError(f"{text!r} is not known. {nearest(text, choices)}")
    return by_spelling[spelling]


def one_of(choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    """A validator that lets a value be any spelling of one of the choices, as `choose` does."""
    choices = tuple(choices)

    def canonical(value: Any) -> Any:
        return choose(value, choices, aliases) if isinstance(value, str) else value

    return BeforeValidator(canonical, json_schema_input_type=Literal[choices])


def with_unit(pattern: str) -> BeforeValidator:
    """A validator that lets a number carry its unit, as in `64GB`. `pattern` matches the unit."""
    unit_after_digit = re.compile(rf"(?<=[0-9])\s?({pattern})$", re.IGNORECASE)

    def without_unit(value: Any) -> Any:
        return unit_after_digit.sub("", value.strip()) if isinstance(value, str) else value

    return BeforeValidator(without_unit)


def duration_in(unit: str) -> BeforeValidator:
    """A validator for a number of `unit`, such as `ms`. It also takes a time with any unit of its own, such as `2s`."""

    def as_number(value: Any) -> Any:
        number = time_in(unit, value) if isinstance(value, str) else None
        return value if number is None else number

    return BeforeValidator(as_number)


def _plain_percentile(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number = value.strip().lower().removeprefix("p").removesuffix("%").removesuffix("th")
    if number.startswith("0."):
        raise ValueError(f"{value} is a share of 1. Give a percentage, such as 95.")
    return number


def any_spelling(choice: str) -> str:
    """A pattern for the choice in any letter case and with any separators. JSON Schema has no flag for case."""
    characters = re.sub("[ _-]", "", choice)
    return "[ _-]*".join(f"[{character}{character.upper()}]" for character in characters)


def _normalized(text: str) -> str:
    """In lower case and without separators."""
    return re.sub(r"[\s_-]", "", text.lower())


def _as_list(value: Any) -> Any:
    if value is None or isinstance(value, list | tuple):
        return value
    return [value]


def distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    """Refuse a list in which a value stands twice."""
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{without_password(str(value))} is listed twice.")
    return values


def checked_name(text: str) -> str:
    """Refuse a name that could mean something to a shell or in a path. Accents get their composed form."""
    name = unicodedata.normalize("NFC", text)
    if not re.fullmatch(r"[^\W_][\w .+×-]{0,79}", name) or ".." in name:
        raise ValueError(
            f"{name!r} cannot be a name. Start with a letter or digit, and use at most 80 letters, "
            "digits, spaces and . _ + -"
        )
    return name


def _checked_interface(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,30}", text, re.ASCII):
        raise ValueError(f"{text!r} is not the name of a network interface.")
    return text


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """The absolute form of a path that is relative to the file being read, or else to the current folder."""
    context = info.context or {}
    folder: Path = context.get("folder", Path.cwd())
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character.")
    try:
        return (folder / path.expanduser()).resolve()
    except RuntimeError as error:
        raise ValueError(f"{path} cannot be resolved: {error}") from error


PERCENTILE = BeforeValidator(_plain_percentile)
"""Lets a percentile be written as `p95`, `95th` or `95%`."""
ONE_OR_MANY = BeforeValidator(_as_list)
"""Lets a list of one be written without brackets."""
Name = Annotated[str, AfterValidator(checked_name)]
"""A name that is safe in commands and paths."""
FilePath = Annotated[Path, AfterValidator(beside_the_file)]
"""A path, relative to the file that names it."""
Interface = Annotated[str, AfterValidator(_checked_interface)]
"""The name of a network interface, such as `eth0`."""
