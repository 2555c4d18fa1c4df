"""The base of the file models, and the kinds of value that people spell in several ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

T = TypeVar("T")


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

    @classmethod
    def known_keys(cls) -> list[str]:
        """The keys from which to suggest the nearest to a misspelt one."""
        return list(cls.model_fields)


def nearest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest valid spelling, or all of them if none is near."""
    known = list(known)
    near = get_close_matches(wrong.lower(), known, 1, cutoff=0.55)
    return f"Did you mean {near[0]!r}?" if near else f"Use one of: {', '.join(known)}."


def choose(text: str, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """The choice that `text` spells, whatever its letter case and separators."""
    choices = list(choices)
    spellings = {_squeezed(name): name for name in choices} | dict(aliases or {})
    if _squeezed(text) not in spellings:
        raise ValueError(f"{text!r} is not known. {nearest(text, choices)}")
    return spellings[_squeezed(text)]


def one_of(choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    choices = tuple(choices)
    return BeforeValidator(
        lambda value: choose(value, choices, aliases) if isinstance(value, str) else value,
        json_schema_input_type=Literal[choices],
    )


def with_unit(pattern: str) -> BeforeValidator:
    """Lets a number carry its unit, as in `64GB`."""
    unit = re.compile(rf"(?<=[0-9])\s?({pattern})$", re.IGNORECASE)
    return BeforeValidator(lambda value: unit.sub("", value.strip()) if isinstance(value, str) else value)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if twice := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{twice[0]} is listed twice.")
    return values


def checked_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    if not re.fullmatch(r"[^\W_][\w .+×-]{0,79}", text) or ".." in text:
        raise ValueError(
            f"{text!r} cannot be a name. Start with a letter or digit, and use at most 80 letters, "
            "digits, spaces and . _ + -"
        )
    return text


def _interface(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,30}", text, re.ASCII):
        raise ValueError(f"{text!r} is not the name of a network interface.")
    return text


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character.")
    try:
        return (folder / path.expanduser()).resolve()
    except RuntimeError as error:
        raise ValueError(f"{path} cannot be resolved: {error}") from error


ONE_OR_MANY = BeforeValidator(_listed)
Name = Annotated[str, AfterValidator(checked_name)]
FilePath = Annotated[Path, AfterValidator(beside_the_file)]
"""Relative to the file that names it."""
Interface = Annotated[str, AfterValidator(_interface)]
